package main

import (
	"strings"
	"testing"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/testutil"
)

// The test library simulates a compiler's source tree. Starting at the culprit, the compiler rejects VLAs.
func TestClusterBuildsCompilers(t *testing.T) {
	t.Parallel()
	testutil.RequirePrograms(t, "clang-19")
	const installScript = `sleep 1; mkdir "$RBISECT_PREFIX/bin"; grep -q works state || flag=-Werror=vla
		printf '#!/bin/sh\nexec /usr/bin/clang-19 %s "$@"\n' "$flag" >"$RBISECT_PREFIX/bin/clang"
		chmod +x "$RBISECT_PREFIX/bin/clang"`
	f := newTestbed(t, 16).startServer()
	workers := []*process{f.startWorker(), f.startWorker()}
	f.writeFile("first/t.c", "int f(int n) { int a[n]; return sizeof a; }\n")
	f.writeFile("second/t.c", "int g(int n) { char b[n + 1]; return sizeof b; }\n")
	startSearch := func(repro string) *process {
		return f.startProcess("rbisect", "run", repro, "--json", "--axes", "compiler", "--compiler-source", "lib",
			"--compiler-build", installScript, "--compiler-good", "start", "--compiler-bad", "main", "--", "clang", "-c", "t.c")
	}
	checkCulprit := func(report bisect.Report) {
		t.Helper()
		if actual := report.Failures[0].Axes["compiler"]; actual.FirstBad != f.culprit {
			t.Fatalf("the culprit is not %s: %+v", f.culprit, actual)
		}
	}
	checkCulprit(startSearch("first").waitForReport(0))
	for _, worker := range workers {
		if !strings.Contains(worker.readStderr(), `"msg":"compiler"`) {
			t.Error("a worker has built no compiler")
		}
	}

	// This submitter has an empty local cache, so it must get the compilers from the cluster's cache.
	secondSearch := startSearch("second")
	checkCulprit(secondSearch.waitForReport(0))
	if strings.Contains(secondSearch.readStderr(), "building the compiler") {
		t.Errorf("a commit was built again:\n%s", secondSearch.readStderr())
	}
}
