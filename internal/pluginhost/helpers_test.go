package pluginhost

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/plugins"
)

type proberFunc func(context.Context, plugins.Change) (plugins.Trial, error)

func (f proberFunc) Try(ctx context.Context, c plugins.Change) (plugins.Trial, error) {
	return f(ctx, c)
}

func newGoodProber() plugins.Prober {
	return proberFunc(func(context.Context, plugins.Change) (plugins.Trial, error) {
		return plugins.Trial{Verdict: plugins.Good}, nil
	})
}

// linkTestBinary creates a symbolic link to the test binary. TestMain selects its behaviour by name.
func linkTestBinary(t testing.TB, name string) string {
	t.Helper()
	executable, err := proc.FindExecutable()
	testutil.Must(t, err)
	path := filepath.Join(t.TempDir(), name)
	testutil.Must(t, os.Symlink(executable, path))
	return path
}

func writeScript(t *testing.T, directory, name, body string) string {
	t.Helper()
	path := filepath.Join(directory, name)
	testutil.Must(t, proc.WriteFile(path, []byte("#!/bin/sh\n"+body+"\n"), 0o755))
	return path
}

// makeShortTempDir is t.TempDir with a path that is short enough for sockets.
func makeShortTempDir(t *testing.T) string {
	t.Helper()
	directory, err := os.MkdirTemp("/tmp", "host")
	testutil.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(directory) })
	return directory
}

func startFakePlugin(t *testing.T, timeouts timeouts) *Host {
	t.Helper()
	host := startWithTimeouts(t.Context(), []string{linkTestBinary(t, "rbisect-fake")}, timeouts)
	t.Cleanup(host.Close)
	testutil.Must(t, host.Plugins[0].Err)
	return host
}

func findAxis(host *Host, name string) plugins.Axis {
	axes := host.Plugins[0].Axes
	return axes[slices.IndexFunc(axes, func(axis plugins.Axis) bool { return axis.Name() == name })]
}

func checkErrorMessage(t *testing.T, err error, expected string) {
	t.Helper()
	if err == nil || err.Error() != expected {
		t.Errorf("got error %v\nexpected  %s", err, expected)
	}
}

// checkSameError fails the test unless actual == expected. An error that wraps expected does not match.
func checkSameError(t *testing.T, actual, expected error) {
	t.Helper()
	if actual != expected { //nolint:errorlint // the identity is under test
		t.Errorf("got error %v, expected %v", actual, expected)
	}
}

func isEmpty(directory string) bool {
	entries, err := os.ReadDir(directory)
	return err == nil && len(entries) == 0
}
