package llvm

import (
	"slices"
	"testing"

	"github.com/rbisect/rbisect/internal/probe"
)

func TestMallocTuning(t *testing.T) {
	knownErrors := probe.CaptureOptions{StopAt: []string{"an error"}}
	for _, c := range []struct {
		name, userTunables string
		capture            probe.CaptureOptions
		expected           []string
	}{
		{"any failure", "", probe.CaptureOptions{}, []string{hugePages}},
		{"known errors", "", knownErrors, []string{hugePages + retainFreedMemory}},
		{"time and memory", "", probe.CaptureOptions{Cost: true}, nil},
		{"user-defined tunables", "glibc.malloc.perturb=1", knownErrors, nil},
	} {
		t.Setenv("GLIBC_TUNABLES", c.userTunables)
		if actual := buildMallocEnv(c.capture); !slices.Equal(actual, c.expected) {
			t.Errorf("%s: got %q, expected %q", c.name, actual, c.expected)
		}
	}
}
