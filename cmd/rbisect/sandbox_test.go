package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

// Each script exits with 1 only if it reaches something outside the sandbox. rbisect then finds a failure and exits
// with 0, and otherwise exits with 1.
func TestSandboxConfinesAndLimitsBuilds(t *testing.T) {
	t.Parallel()
	f := newTestbed(t, 2)
	f.writeFile("secret.h", "planted")
	var isServerReached atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter,
		*http.Request) {
		isServerReached.Store(true)
	}))
	defer server.Close()
	port := server.URL[strings.LastIndex(server.URL, ":")+1:]
	runScript := func(script string, flags ...string) *process {
		args := []string{"RBISECT_CLUSTER=", "PLANTED=planted", "rbisect", "run", "repro", "--axes", "opt"}
		return f.startProcess(slices.Concat(args, []string{"--script", script}, flags)...)
	}
	f.writeFile("repro/where", f.dir)
	for _, script := range []string{
		`! grep -q planted "$(cat where)/secret.h"`, `! grep -q planted ../secret.h`, `test -z "$PLANTED"`,
		`! bash -c 'printf "GET / HTTP/1.0\r\n\r\n" >/dev/tcp/127.0.0.1/` + port + `'`,
	} {
		runScript(script, "--sandbox").checkExitCode(1)
		if isServerReached.Load() {
			t.Fatal("the server was reached")
		}
		runScript(script).checkExitCode(0) // control: the script detects access outside the sandbox
	}
	runScript(`touch "$(cat where)/written"; ! test -w /usr`, "--sandbox").checkExitCode(1)
	if _, err := os.Stat(filepath.Join(f.dir, "written")); err == nil {
		t.Error("a file was written outside")
	}

	for limit, flagAndScript := range map[string][]string{
		"memory":    {"--max-memory=50MB", `x=$(head -c 100000000 /dev/zero | tr '\0' x); sleep 60`},
		"processes": {"--max-processes=30", `for i in $(seq 35); do sleep 60 & done; wait`},
		"disk":      {"--max-disk=3MB", `for i in 1 2 3; do head -c 2000000 /dev/zero >$i; done; sleep 60`},
		"output":    {"--max-output=1MB", `yes`},
	} {
		rejectedRun := runScript(flagAndScript[1], "--sandbox", flagAndScript[0])
		rejectedRun.checkExitCode(2)
		rejectedRun.waitForLog("limit on " + limit)
	}
	report := runScript("sleep 60", "--sandbox", "--max-time=1s", "--json").waitForReport(0)
	if report.Failures[0].Kind != "hang" {
		t.Errorf("after --max-time, the failure is %+v", report.Failures[0])
	}
}
