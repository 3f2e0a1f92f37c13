package sandbox

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/internal/toolchain"
)

func newSandbox(t *testing.T, limits Limits) *Sandbox {
	t.Helper()
	testutil.RequirePrograms(t, "bwrap")
	s, err := New(t.Context(), limits, false)
	testutil.Must(t, err)
	return s
}

// runScript runs a bash script in dir. With a nil jail the script is not confined.
func runScript(t *testing.T, jail *proc.Jail, dir, script string) proc.Status {
	t.Helper()
	status, err := proc.Run(t.Context(), proc.Command{
		Args: []string{"bash", "-c", script}, Dir: dir, Env: append(slices.Clone(Env), testutil.NoRaceDelay),
		Timeout: testutil.WaitTimeout, Jail: jail,
	})
	testutil.Must(t, err)
	return status
}

func TestBuildAccessesOnlyAllowedResources(t *testing.T) {
	t.Parallel()
	s, dir := newSandbox(t, Limits{}), t.TempDir()
	testutil.WriteFiles(t, dir, testutil.Files{"readable/file": "x", "writable/file": "x", "hidden/file": "x"})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testutil.Must(t, err)
	defer func() { _ = listener.Close() }()
	connectScript := fmt.Sprintf(": >/dev/tcp/127.0.0.1/%d", listener.Addr().(*net.TCPAddr).Port)

	writableDir := filepath.Join(dir, "writable")
	jail := s.NewJail(writableDir, []string{filepath.Join(dir, "readable")}, []string{writableDir})
	for _, test := range []struct {
		name, script string
		isAllowed    bool
	}{
		{"reading a readable directory", "cat ../readable/file", true},
		{"writing a writable directory", "echo built >output", true},
		{"writing a readable directory", "echo x >../readable/file", false},
		{"reading another directory", "cat ../hidden/file", false},
		{"seeing the test's process", fmt.Sprintf("test -d /proc/%d", os.Getpid()), false},
		{"connecting to the test's server", connectScript, false},
	} {
		if status := runScript(t, jail, writableDir, test.script); status.OK() != test.isAllowed {
			t.Errorf("%s: the script %s", test.name, status)
		}
		// The script must succeed unconfined, so that its failure is attributable to the sandbox.
		if !test.isAllowed && !runScript(t, nil, writableDir, test.script).OK() {
			t.Errorf("%s fails outside the sandbox too", test.name)
		}
	}
	if output, err := os.ReadFile(filepath.Join(writableDir, "output")); string(output) != "built\n" {
		t.Errorf("the build's output is %q (%v)", output, err)
	}
}

func TestBuildIsStoppedAtALimit(t *testing.T) {
	t.Parallel()
	for limit, test := range map[string]struct {
		limits Limits
		script string
	}{
		"processes": {Limits{Processes: 40}, "for i in $(seq 45); do sleep 60 & done; wait"},
		"disk":      {Limits{Disk: 1 << 20}, "for i in 1 2 3; do head -c 700000 /dev/zero >$i; done; sleep 60"},
	} {
		t.Run(limit, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			jail := newSandbox(t, test.limits).NewJail(dir, nil, []string{dir})
			if status := runScript(t, jail, dir, test.script); status.Exceeded != limit {
				t.Errorf("the status is %+v", status)
			}
		})
	}
}

func TestUnsetLimitsTakeTheirDefaults(t *testing.T) {
	t.Parallel()
	expected := DefaultLimits
	expected.Memory = 1 << 30
	s := newSandbox(t, Limits{Memory: 1 << 30})
	if s.Limits != expected || s.NewJail("/", nil, nil).Memory != expected.Memory {
		t.Errorf("the limits are %+v, expected %+v", s.Limits, expected)
	}
}

func TestNewReportsWhySandboxIsUnavailable(t *testing.T) {
	for expected, bwrap := range map[string]string{
		"which is not installed":            "",
		"does not work here: no namespaces": "#!/bin/sh\necho no namespaces >&2; exit 1\n",
	} {
		bin := t.TempDir()
		t.Setenv("PATH", bin)
		if bwrap != "" {
			testutil.Must(t, proc.WriteFile(filepath.Join(bin, "bwrap"), []byte(bwrap), 0o700))
		}
		_, err := New(t.Context(), Limits{}, false)
		if err == nil || !strings.Contains(err.Error(), expected) || hint.ExtractFromError(err) == "" {
			t.Errorf("the error is %v, expected %q and a hint", err, expected)
		}
	}
}

func TestToolchainPathsExcludeHomeAndSystemDirectories(t *testing.T) {
	homeDir := files.RealPath(t.TempDir())
	t.Setenv("HOME", homeDir)
	for root, expected := range map[string][]string{
		homeDir + "/llvm":   {homeDir + "/llvm"},
		homeDir:             {homeDir + "/lib/clang", homeDir + "/bin/clang"},
		homeDir + "/.local": {homeDir + "/.local/lib/clang", homeDir + "/.local/bin/clang"},
	} {
		testutil.WriteFiles(t, root, testutil.Files{"bin/clang": "", "lib/clang/19/stddef.h": ""})
		clang := toolchain.Toolchain{Root: root, Tools: map[string]string{"clang": root + "/bin/clang"}}
		if actual := ListToolchainPaths(clang); !slices.Equal(actual, expected) {
			t.Errorf("a toolchain at %s needs %q, expected %q", root, actual, expected)
		}
	}
	if actual := ListToolchainPaths(toolchain.Toolchain{Root: "/usr"}); len(actual) > 0 {
		t.Errorf("a toolchain at /usr needs %q", actual)
	}
}
