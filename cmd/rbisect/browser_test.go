package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
)

// testdata/browser.html loads the report in a frame, interacts with it, and writes any failed checks to its output
// element.
func TestPageInChromium(t *testing.T) {
	p := newProject(t)
	chromium := requirePath(t, "Chromium", "chromium")
	p.writeFile("repro/stage.c", stageSource)
	p.runGit("reset", "--hard", p.culprit)
	p.runGit("commit", "--amend", "-m", `<img src=x onerror="document.title='ran'">`)
	p.startLocal("rbisect", "run", "repro", "--library", "lib", "--toolchains", "clang-19",
		"--html", "report.html", "--", "clang-19", "-I../lib/include", "-c", "stage.c").checkExitCode(0)

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/":
			http.ServeFile(w, r, "testdata/browser.html")
		case "/report.html":
			http.ServeFile(w, r, p.dir+"/report.html")
		case "/favicon.ico":
		default:
			t.Errorf("the report loads %s", r.URL)
		}
	}))
	defer server.Close()
	// Chromium's sockets need a short path.
	args := strings.Fields("TMPDIR=/tmp " + chromium + ` --headless --disable-gpu --disable-quic --no-first-run
		--disable-background-networking --disable-component-update --disable-sync --dump-dom
		--user-data-dir=` + t.TempDir())
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	browser := p.startProcess(append(args, server.URL)...)
	browser.checkExitCode(0)
	match := regexp.MustCompile(`(?s)<output>(.*)</output>`).FindStringSubmatch(browser.out.String())
	if match == nil || match[1] != "nothing is wrong" {
		t.Errorf("the browser reported %q", match)
	}
}
