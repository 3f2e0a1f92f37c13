package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/testutil"
)

// A window is a real terminal, in tmux.
type window struct {
	testing.TB
	socket string
}

func (f *testbed) openWindow(width int, command string) window {
	dir, err := os.MkdirTemp("", "tmux") // a socket's path must be short
	testutil.Must(f, err)
	w := window{f.TB, filepath.Join(dir, "socket")}
	f.Cleanup(func() {
		_, _ = exec.Command("tmux", "-S", w.socket, "kill-server").Run(), os.RemoveAll(dir)
	})
	// The trap keeps the shell running after SIGINT.
	script := "trap : INT; export HOME=$PWD; echo before; " + command + "; echo exit $?; read end"
	w.runTmux("new-session", "-d", "-x", fmt.Sprint(width), "-y", "30", "-c", f.dir, "sh", "-c", script)
	return w
}

func (w window) runTmux(args ...string) string {
	out, err := exec.Command("tmux", append([]string{"-u", "-f", os.DevNull, "-S", w.socket}, args...)...).CombinedOutput()
	if err != nil {
		w.Fatalf("tmux %s: %v: %s", args, err, out)
	}
	return string(out)
}

// waitForScreen waits until the terminal matches pattern, and returns its content with colors and scrollback.
func (w window) waitForScreen(pattern string) (screen string) {
	w.Helper()
	waitUntil(w, pattern, func() bool {
		screen = w.runTmux("capture-pane", "-p", "-e", "-J", "-S", "-")
		found := regexp.MustCompile(pattern).MatchString(screen)
		if !found && strings.Contains(screen, "\nexit ") {
			w.Fatalf("the screen lacks %s:\n%s", pattern, screen)
		}
		return found
	})
	return screen
}

func TestLiveView(t *testing.T) {
	t.Parallel()
	requirePath(t, "tmux", "tmux")
	// The search blocks at one commit until the file "go" exists. With shortcuts enabled, it would skip that commit.
	// An overlay would cache the absence of the file.
	const searchCommand = `rbisect run repro --isolation none --library lib --good start --axes commit,opt ` +
		`--no-shortcuts --script '` +
		`while [ $(cat $RBISECT_LIBRARY/count) = 47 -a ! -e '$PWD'/go ]; do sleep 0.1; done; ` +
		`grep -q works $RBISECT_LIBRARY/state'`
	colorPattern := regexp.MustCompile(`\x1b\[3[12]m`)

	f := newTestbed(t, 64)
	w := f.openWindow(100, searchCommand)
	const midSearchPattern = `commit +█+░+ 32 of 63 left; .*good.*: \w+(?s:.*)` +
		`[12] running, \d+ built, 0 cached; \d+s, about \d+s left`
	if screen := w.waitForScreen(midSearchPattern); !colorPattern.MatchString(screen) {
		t.Errorf("the live view has no color:\n%q", screen)
	}
	f.writeFile("go", "")
	screen := w.waitForScreen("exit 0")
	isReport := strings.HasPrefix(screen, "before\nrepro has 1 failure") && strings.Contains(screen, f.culprit[:9])
	if !isReport || strings.Contains(screen, "running") {
		t.Errorf("unexpected final screen:\n%s", screen)
	}

	w = newTestbed(t, 64).openWindow(44, "NO_COLOR=1 "+searchCommand)
	screen = w.waitForScreen(`commit +32 left; good: \w+`)
	if colorPattern.MatchString(screen) || strings.Count(screen, "commit") != 1 {
		t.Errorf("unexpected narrow screen with NO_COLOR:\n%q", screen)
	}
	w.runTmux("send-keys", "C-c")
	screen = w.waitForScreen("exit 3")
	if !strings.Contains(screen, "was stopped early") || strings.Contains(screen, "running") {
		t.Errorf("unexpected screen after Ctrl-C:\n%s", screen)
	}
}
