package repeat

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestWrapperRunsEditedCommand(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ from, to, expected string }{
		{from: "-O2 -c a.c", to: "-O2 -c a.c"},
		{from: "-O2 -c a.c", to: "-c a.c -O0"},
		{from: "-c -O2 a.c", to: "-c -O0 a.c", expected: "-c a.c -O0"},
		{from: "-c a.c", to: "--rocm-path=/r -c a.c"},
		{from: "-mllvm -a -mllvm -b a.c", to: "-mllvm -b a.c"},
		{from: "-mllvm -a -mllvm -b a.c", to: "-mllvm -a a.c"},
		{from: `-DA=* -DB="$x" -DA=1 a.c`, to: `-DA=1 a.c -DC='y'`},
	} {
		w := &wrapperWriter{layout: &layout{replacer: strings.NewReplacer(), locator: &locator{}}}
		line := w.formatExecLine("echo", strings.Fields(test.from), strings.Fields(test.to), nil)
		args := slices.Concat([]string{"-c", line, "sh"}, strings.Fields(test.from))
		actual, err := exec.CommandContext(t.Context(), "sh", args...).Output()
		if test.expected == "" {
			test.expected = test.to
		}
		if err != nil || string(actual) != test.expected+"\n" {
			t.Errorf("%s turns %s into %s (%v), expected %s", line, test.from, actual, err, test.expected)
		}
	}
}

func TestQuotingExpandsOnlyPlaceholders(t *testing.T) {
	t.Parallel()
	command := "t='a b'; printf '[%s]' " + joinArgs("-I"+scratchDir+"/x y", "", "$t", scratchDir+scratchDir, "it's")
	actual, err := exec.CommandContext(t.Context(), "sh", "-c", command).Output()
	if expected := "[-Ia b/x y][][$t][a ba b][it's]"; err != nil || string(actual) != expected {
		t.Errorf("%s prints %s (%v), expected %s", command, actual, err, expected)
	}
}
