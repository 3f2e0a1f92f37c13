package pluginhost

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/plugins"
)

func TestFind(t *testing.T) {
	firstDir, secondDir, thirdDir := t.TempDir(), t.TempDir(), t.TempDir()
	a, b := writeScript(t, firstDir, "rbisect-a", ""), writeScript(t, secondDir, "rbisect-b", "")
	explicitPlugin := writeScript(t, thirdDir, "custom", "")
	for _, name := range []string{"rbisect-a", "rbisect", "rbisect-", "other"} {
		writeScript(t, secondDir, name, "")
	}
	testutil.Must(t, os.WriteFile(filepath.Join(firstDir, "rbisect-b"), nil, 0o644))
	testutil.Must(t, os.Mkdir(filepath.Join(firstDir, "rbisect-directory"), 0o755))
	testutil.Must(t, os.Symlink("nowhere", filepath.Join(firstDir, "rbisect-dangling")))
	writeScript(t, thirdDir, "rbisect-repro", "")
	t.Chdir(thirdDir)

	selfLink := linkTestBinary(t, "rbisect-linux-amd64")
	paths := []string{
		"", ".", "rbisect-repro", filepath.Join(firstDir, "missing"), firstDir, secondDir, explicitPlugin, a, selfLink,
	}
	testutil.CheckEqual(t, FindExecutables(paths), []string{a, b, explicitPlugin})
}

func TestStartupErrorMessages(t *testing.T) {
	directory, tempDir := t.TempDir(), makeShortTempDir(t)
	cases := []struct{ program, expected string }{
		{
			writeScript(t, directory, "dies", "echo loading >&2; echo 'libfoo.so is missing' >&2; exit 7"),
			"crashed at start (exited with 7): libfoo.so is missing",
		},
		{writeScript(t, directory, "signal", "kill -SEGV $$"), "crashed at start (died of SIGSEGV)"},
		{linkTestBinary(t, "rbisect-panics"), "crashed at start (exited with 2): panic: no settings"},
		{writeScript(t, directory, "quits", "true"), "is not a plugin: it sent no handshake"},
		{
			writeScript(t, directory, "prints", "echo hello; sleep 600"),
			`is not a plugin: it printed "hello" instead of a handshake`,
		},
		{
			writeScript(t, directory, "floods", "yes | tr -d '\\n'"),
			`is not a plugin: it printed "` + strings.Repeat("y", 57) + `..." instead of a handshake`,
		},
		{
			writeScript(t, directory, "newer", `echo "1|2|unix|$TMPDIR/s|grpc|"; sleep 600`),
			"uses protocol version 2 and this rbisect uses 1",
		},
		{linkTestBinary(t, "rbisect-duplicates"), `has the axis name "duplicate" twice`},
		{filepath.Join(directory, "gone"), "cannot be run: stat " + directory + "/gone: no such file or directory"},
	}
	programs := []string{linkTestBinary(t, "rbisect-fake")}
	for _, c := range cases {
		programs = append(programs, c.program)
	}
	t.Setenv("TMPDIR", tempDir)
	host := Start(t.Context(), programs)
	defer host.Close()
	for i, c := range cases {
		checkErrorMessage(t, host.Plugins[i+1].Err, c.expected)
		testutil.CheckEqual(t, host.Plugins[i+1].Plugin, plugins.Plugin{})
	}
	testutil.Must(t, host.Plugins[0].Err)
	host.Close()
	testutil.CheckEqual(t, isEmpty(tempDir), true)
}

func TestStartupTimeoutsRunConcurrently(t *testing.T) {
	t.Parallel()
	timeouts := defaultTimeouts
	timeouts.start = time.Second
	programs := []string{linkTestBinary(t, "rbisect-hangs")}
	for range 9 {
		programs = append(programs, writeScript(t, t.TempDir(), "sleeps", "trap '' TERM; sleep 600"))
	}
	startTime := time.Now()
	host := startWithTimeouts(t.Context(), programs, timeouts)
	defer host.Close()
	testutil.CheckEqual(t, time.Since(startTime) < 9*timeouts.start, true)
	for _, loaded := range host.Plugins {
		checkErrorMessage(t, loaded.Err, "hung at start: no response in 1s")
	}
}

func TestContextAppliesOnlyToStartup(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	host := Start(ctx, []string{linkTestBinary(t, "rbisect-fake")})
	defer host.Close()
	cancel()
	cancelledHost := Start(ctx, []string{writeScript(t, t.TempDir(), "sleeps", "sleep 600")})
	defer cancelledHost.Close()
	checkSameError(t, cancelledHost.Plugins[0].Err, context.Canceled)
	_, err := findAxis(host, "levels").Search(t.Context(), twoLevels, newGoodProber())
	testutil.Must(t, err)
}

func TestUnusualTemporaryDirectories(t *testing.T) {
	baseDir := makeShortTempDir(t)
	makePath := func(n int) string { return filepath.Join(baseDir, strings.Repeat("x", n-len(baseDir)-1)) }
	directories := []string{
		makePath(64), makePath(65), makePath(250), filepath.Join(baseDir, "a|b"),
	}
	for _, directory := range directories {
		testutil.Must(t, os.Mkdir(directory, 0o700))
	}
	program := linkTestBinary(t, "rbisect-fake")
	for _, directory := range append(directories, filepath.Join(baseDir, "missing"), ".") {
		t.Setenv("TMPDIR", directory)
		host := Start(t.Context(), []string{program})
		testutil.Must(t, host.Plugins[0].Err)
		_, err := findAxis(host, "levels").Search(t.Context(), twoLevels, newGoodProber())
		host.Close()
		testutil.Must(t, err)
		_, err = os.Stat(host.remotes[0].process.command.ScratchDir)
		testutil.CheckEqual(t, os.IsNotExist(err), true)
	}
}

func TestDirectExecutionPrintsUsage(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), linkTestBinary(t, "rbisect-fake"))
	output, _ := cmd.CombinedOutput()
	testutil.CheckEqual(t, cmd.ProcessState.ExitCode(), 2)
	toolchains := makeExample[plugins.Dialect]().Tool + " toolchains"
	for _, expected := range []string{
		"rbisect-fake is a plugin for rbisect", "the echo axis", toolchains + " and 2 judges",
	} {
		if !strings.Contains(string(output), expected) {
			t.Errorf("%q lacks %q", output, expected)
		}
	}
}
