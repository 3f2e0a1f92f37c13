// Package testutil provides the helpers that the tests of every package share. It imports no other package of rbisect.
package testutil

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// WaitTimeout bounds each wait, so that a broken test fails and does not hang.
const WaitTimeout = time.Minute

// NoRaceDelay disables the race detector's sleep at exit in a test binary re-executed as a wrapper or a supervisor.
const NoRaceDelay = "GORACE=atexit_sleep_ms=0"

// Must fails the test if err is not nil.
func Must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// CheckEqual fails the test with a diff if actual does not equal expected.
func CheckEqual[T any](tb testing.TB, actual, expected T, options ...cmp.Option) {
	tb.Helper()
	if difference := cmp.Diff(expected, actual, options...); difference != "" {
		tb.Errorf("unexpected value (-expected +actual):\n%s", difference)
	}
}

// RequirePrograms skips the test if one of programs is not installed. In CI it fails the test.
func RequirePrograms(tb testing.TB, programs ...string) {
	tb.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") != "" {
			tb.Fatal(err)
		} else if err != nil {
			tb.Skip(err)
		}
	}
}

// SkipIfShort skips the test if -short is set. The make target test-slow runs it.
func SkipIfShort(tb testing.TB) {
	tb.Helper()
	if testing.Short() {
		tb.Skip("slow: make test-slow runs it")
	}
}

// WaitUntil polls condition until it returns true. After WaitTimeout it fails the test, with description in the
// message. Use it only if there is no event to wait on.
func WaitUntil(tb testing.TB, description string, condition func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(WaitTimeout); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatal("timed out waiting for " + description)
		}
	}
}

// ReceiveValue returns the next value from the channel values.
func ReceiveValue[T any](tb testing.TB, values <-chan T) T {
	tb.Helper()
	select {
	case value := <-values:
		return value
	case <-time.After(WaitTimeout):
		tb.Fatal("timed out waiting on a channel")
		panic("unreachable")
	}
}

// Files maps the paths of files to their text.
type Files map[string]string

// WriteFiles writes files beneath dir, and creates their parent directories.
func WriteFiles(tb testing.TB, dir string, files Files) {
	tb.Helper()
	for name, text := range files {
		path := filepath.Join(dir, name)
		Must(tb, os.MkdirAll(filepath.Dir(path), 0o700))
		Must(tb, os.WriteFile(path, []byte(text), 0o600))
	}
}
