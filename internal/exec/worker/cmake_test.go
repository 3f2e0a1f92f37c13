package worker

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/rbisect/rbisect/internal/base/isolation"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/testutil"
)

func TestReusedBuildDirectoryFollowsRevisionAndEdits(t *testing.T) {
	testutil.RequirePrograms(t, "cmake", "make")
	forEachMethod(t, func(t *testing.T, method isolation.Method) {
		f := newFixture(t, nil, testutil.Files{
			"CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nadd_library(p OBJECT t.c)\n",
			"t.c":            `#include "a.h"`, "a.h": "",
		}).useMethod(method)
		good, bad := f.revision, f.userDir.Commit(testutil.Files{"a.h": "#ifndef FIXED\n#error broken\n#endif\n"})
		p := f.startPool().probe(probe.Step{
			Role: probe.Configure, Dir: probe.LibraryDir, CMake: &probe.CMakeStep{},
			Args: []string{"cmake", "-B", probe.BuildDir, "-G", "Unix Makefiles", "-DCMAKE_C_COMPILER=clang"},
		}, probe.Step{
			Role: probe.Build, Dir: probe.BuildDir, CMake: &probe.CMakeStep{}, Args: []string{"cmake", "--build", "."},
		})
		for index, test := range []struct {
			revision   string
			addedFlags []string
			shouldFail bool
		}{
			{good, nil, false},
			{good, nil, false}, // the job is up to date, but is still listed
			{bad, nil, true},
			{bad, []string{"-DFIXED"}, false},
			{bad, nil, true},
			{good, nil, false},
		} {
			p.Revision, p.Edits.Add = test.revision, test.addedFlags
			outcome := f.run(p)
			jobIndex := slices.IndexFunc(outcome.Jobs, func(job probe.Job) bool {
				return filepath.Base(job.Product) == "t.c.o"
			})
			if jobIndex < 0 || outcome.Jobs[jobIndex].HasFailed() != test.shouldFail {
				t.Fatalf("probe %d has the outcome %+v", index, outcome)
			}
		}
		testutil.CheckEqual(t, f.pool.slots[0].buildDirCount, 1)
	})
}
