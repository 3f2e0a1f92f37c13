package compiler

import (
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/testutil"
)

func TestSelectProcessFlags(t *testing.T) {
	for _, test := range []struct {
		process       probe.ProcessID
		expectedCount int
	}{
		{probe.ProcessID{File: "/src/a.c"}, 1},
		{probe.ProcessID{File: "/other/b.c"}, 1},
		{probe.ProcessID{File: "/other/a.c"}, 0},
		{probe.ProcessID{File: "/src/a.c", Linker: true}, 0},
	} {
		run := Run{Job: &probe.Job{Dir: "/src"}}
		run.Edits.ProcessFlags = []probe.ProcessFlags{{Process: test.process}}
		if count := len(run.SelectProcessFlags([]string{"./a.c", "/other/b.c"})); count != test.expectedCount {
			t.Errorf("%+v: got %d entries, expected %d", test.process, count, test.expectedCount)
		}
	}
}

func TestListTempDirs(t *testing.T) {
	for args, expected := range map[string][]string{
		"-o /tmp/a-1/a.o /src/a.c":         {"/tmp/a-1"},
		"-output=/tmp/b-2/b.out":           {"/tmp/b-2"},
		"-inputs=/tmp/a/a.o,/tmp/b/b.o -c": nil,
	} {
		testutil.CheckEqual(t, ListTempDirs(strings.Fields(args), "/tmp"), expected)
	}
}
