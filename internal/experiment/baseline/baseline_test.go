package baseline

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/internal/verdict"
)

// parseToolchains returns the toolchains for names such as "clang-16 gcc-12".
func parseToolchains(names string) (toolchains []toolchain.Toolchain) {
	for name := range strings.FieldsSeq(names) {
		family, version, _ := strings.Cut(name, "-")
		toolchains = append(toolchains, toolchain.Toolchain{Name: name, Family: family, Version: version})
	}
	return toolchains
}

func TestSortNewestFirstSortsOnlyTheFirstFamily(t *testing.T) {
	for input, expected := range map[string]string{
		"": "", "clang-14 clang-19 clang-16": "clang-19 clang-16 clang-14",
		"clang-14 clang-19 gcc-12 gcc-13": "clang-19 clang-14 gcc-12 gcc-13",
	} {
		toolchains := parseToolchains(input)
		sortNewestFirst(toolchains)
		if !reflect.DeepEqual(toolchains, parseToolchains(expected)) {
			t.Errorf("%q is sorted as %v, expected %q", input, toolchains, expected)
		}
	}
}

func TestFindRejectedAttempt(t *testing.T) {
	// A name that ends in "!" is a toolchain whose driver rejects the command.
	for input, expected := range map[string]string{
		"clang-19 clang-16":            "",
		"clang-19! clang-16!":          "clang-19",
		"clang-16 clang-19!":           "clang-19",
		"clang-19 clang-16!":           "",
		"gcc-12 clang-19!":             "",
		"clang-16 clang-14! clang-19!": "clang-19",
	} {
		var attempts []attempt
		for field := range strings.FieldsSeq(input) {
			name, isRejected := strings.CutSuffix(field, "!")
			a := attempt{toolchain: parseToolchains(name)[0]}
			if isRejected {
				a.setupError, a.build.Rejections = &verdict.SetupError{}, []verdict.Failure{{}}
			}
			attempts = append(attempts, a)
		}
		if rejectedAttempt, found := findRejectedAttempt(attempts); rejectedAttempt.toolchain.Name != expected ||
			found != (expected != "") {
			t.Errorf("%q: got %q, expected %q", input, rejectedAttempt.toolchain.Name, expected)
		}
	}
}

func TestListAlternativeToolchainsStartsWithTheNearest(t *testing.T) {
	all := parseToolchains("clang-13 clang-14 clang-15 clang-16 clang-17 clang-18 clang-19")
	for tried, expected := range map[string]string{
		"clang-16":          "[with clang-17 with clang-15 with clang-18 with clang-14]",
		"clang-19 clang-17": "[with clang-18 with clang-16 with clang-15 with clang-14]",
	} {
		alternatives := listAlternativeToolchains(all, parseToolchains(tried), parseToolchains(tried)[0])
		testutil.CheckEqual(t, fmt.Sprint(alternatives), expected)
	}
}

func TestListWorkaroundLevels(t *testing.T) {
	for command, expected := range map[string]string{
		"clang -O0 -c a.c": "O2 O1", "clang -O2 -c a.c": "", "make": "",
		"clang -O0 --offload-arch=gfx906 --offload-arch=gfx90a -c a.hip": "O1",
	} {
		levels := listWorkaroundLevels(probe.Probe{Steps: []probe.Step{{Role: probe.Build, Args: strings.Fields(command)}}})
		testutil.CheckEqual(t, strings.Join(levels, " "), expected)
	}
}

func TestComputeRunTimeout(t *testing.T) {
	for elapsed, expected := range map[time.Duration]time.Duration{
		0: 10 * time.Second, time.Second / 2: 10 * time.Second, time.Second: 20 * time.Second,
		3 * time.Second: 80 * time.Second,
	} {
		testutil.CheckEqual(t, computeRunTimeout(elapsed), expected)
	}
}

func TestSelectFailingObjects(t *testing.T) {
	outcome := &probe.Outcome{}
	newFailure := func(files ...string) (failure verdict.Failure) {
		for _, file := range files {
			failure.Processes = append(failure.Processes, probe.ProcessID{File: file, Target: probe.Host})
		}
		return failure
	}
	for _, file := range []string{"a", "b", "c", "d", "unlisted"} {
		process := probe.Process{File: file, Source: file, Target: probe.Host, RunsPasses: true}
		job := probe.Job{Product: probe.BuildDir + "/" + file + ".o", Processes: []probe.Process{process}}
		outcome.Jobs = append(outcome.Jobs, job)
	}
	for _, test := range []struct {
		failures []verdict.Failure
		expected string
	}{
		{[]verdict.Failure{newFailure("b"), newFailure("a", "b")}, "a.o b.o"},
		{[]verdict.Failure{newFailure("a", "b", "c", "d")}, "a.o b.o c.o"},
		{[]verdict.Failure{newFailure("a"), newFailure("unlisted")}, ""},
		{[]verdict.Failure{newFailure("a"), newFailure()}, ""},
	} {
		paths := selectFailingObjects(test.failures, outcome, []string{"a.o", "b.o", "c.o", "d.o"})
		testutil.CheckEqual(t, strings.Join(paths, " "), test.expected)
	}
}
