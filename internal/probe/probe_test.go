package probe

import (
	"testing"

	"github.com/rbisect/rbisect/internal/testutil"
)

func TestDigestIgnoresTrailingWhiteSpace(t *testing.T) {
	for text, expected := range map[string]bool{
		"a\nb": true, "a \t\r\nb\n\n": true, "a\n\nb": false, " a\nb": false, "ab": false,
	} {
		if isEqual := ComputeDigest(text) == ComputeDigest("a\nb\n"); isEqual != expected {
			t.Errorf("%q: digests are equal: %t, expected %t", text, isEqual, expected)
		}
	}
}

func TestSelectLibraryEdits(t *testing.T) {
	flags := []string{"-repro", "-added"}
	for _, test := range []struct{ edits, expected Edits }{
		{Edits{Level: "O0", ClangForGCC: true}, Edits{ClangForGCC: true}},
		{Edits{ToLibrary: true, Level: "O0", Add: flags, ReproFlags: 1}, Edits{Level: "O0", Add: flags[1:]}},
		{Edits{ToLibrary: true, Add: flags, ReproFlags: 3}, Edits{Add: []string{}}},
	} {
		testutil.CheckEqual(t, test.edits.SelectLibraryEdits(), test.expected)
	}
}

func TestLinkerCodeGenerationIsOwnedByCompiler(t *testing.T) {
	job := Job{Product: "app"}
	for _, test := range []struct {
		process  Process
		expected ProcessID
	}{
		{Process{Source: "a.hip", File: "a.hip"}, ProcessID{File: "a.hip"}},
		{Process{File: "a.hip", GeneratesCode: true, Reached: StageBackEnd}, ProcessID{File: "a.hip"}},
		{Process{File: "a.hip", GeneratesCode: true, Reached: StageLink}, ProcessID{File: "a.hip", Linker: true}},
		{Process{Reached: StageLink}, ProcessID{File: "app", Linker: true}},
	} {
		testutil.CheckEqual(t, job.FindOwner(test.process), test.expected)
	}
}
