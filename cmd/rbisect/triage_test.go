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

	"github.com/rbisect/rbisect/bisect"
)

// Each program exits with an error, and so "reproduces", only if it escapes the sandbox.
func TestIssueReproIsSandboxed(t *testing.T) {
	p := newProject(t)
	var isServerReached atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter,
		*http.Request) {
		isServerReached.Store(true)
	}))
	defer server.Close()
	p.writeFile("secret", "planted")
	p.writeFile("lib/untracked", "planted")
	startRbisect := func(args ...string) *process {
		return p.startProcess(slices.Concat(
			[]string{"RBISECT_CLUSTER=", "RBISECT_TRACKER_TOKEN=planted", "rbisect"}, args,
			strings.Fields("--axes toolchain --toolchain clang-19 --toolchains clang-19 --library lib --json"),
		)...)
	}
	writeIssue := func(script string) {
		p.writeFile("issue.md", "```\n$ cat t.c\n#include <stdlib.h>\n"+
			"int main(void) { return system(\""+script+"\") == 0; }\n$ clang-19 t.c && ./a.out\n```\n")
	}
	for _, script := range []string{
		"grep -q planted " + p.dir + "/secret", "cat /proc/*/environ $RBISECT_LIBRARY/untracked | grep -q plant[e]d",
		"touch " + p.dir + "/written && test -e " + p.dir + "/secret",
		"bash -c 'echo GET / HTTP/1.0 >/dev/tcp/127.0.0.1/" + server.URL[strings.LastIndex(server.URL, ":")+1:] + "'",
	} {
		writeIssue(script)
		_ = os.RemoveAll(p.dir + "/saved")
		actual := startRbisect("triage", "issue.md", "--save", "saved").waitForReport(1)
		if actual.Status != bisect.NotReproduced {
			t.Fatalf("%s: unexpected report %+v", script, actual)
		}
		if _, err := os.Stat(p.dir + "/written"); err == nil || isServerReached.Load() {
			t.Fatalf("%s escaped the sandbox", script)
		}
		startRbisect("run", "saved").checkExitCode(1)
		// Control: outside the sandbox, the same program succeeds.
		startRbisect("run", "saved", "--trust").checkExitCode(0)
		_ = os.Remove(p.dir + "/written")
	}

	const marker = "31415.9"
	writeIssue("setsid sleep " + marker + " & sleep " + marker)
	if actual := startRbisect("triage", "issue.md", "--budget", "3s").waitForReport(3); actual.Status != bisect.Stopped {
		t.Errorf("after the budget, the report is %+v", actual)
	}
	commands, _ := filepath.Glob("/proc/*/cmdline")
	for _, file := range commands {
		if line, _ := os.ReadFile(file); string(line) == "sleep\x00"+marker+"\x00" {
			t.Errorf("%s outlives the budget", file)
		}
	}
}

func TestTriageSendsTheTokenOnlyToItsTracker(t *testing.T) {
	p := newProject(t)
	var hasReceivedToken atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.Header.Get("Authorization"), botToken) {
			hasReceivedToken.Store(true)
		}
		http.NotFound(w, r)
	}))
	defer server.Close()
	for trackerURL, expected := range map[string]bool{"": false, "https://git.invalid": false, server.URL: true} {
		hasReceivedToken.Store(false)
		p.startProcess("RBISECT_CLUSTER=", "RBISECT_TRACKER_TOKEN="+botToken, "RBISECT_TRACKER_URL="+trackerURL,
			"rbisect", "triage", server.URL+"/owner/lib/issues/1").checkExitCode(2)
		if hasReceivedToken.Load() != expected {
			t.Errorf("with the tracker URL %q, hasReceivedToken is not %t", trackerURL, expected)
		}
	}
}
