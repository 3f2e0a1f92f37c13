package proc

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/testutil"
)

func newScriptCommand(text string) Command {
	env := []string{"PATH=" + os.Getenv("PATH"), testutil.NoRaceDelay}
	return Command{Args: []string{"sh", "-c", text}, Env: env, Timeout: time.Minute}
}

func TestStatus(t *testing.T) {
	dir := t.TempDir()
	err := WriteFile(filepath.Join(dir, "bare"), []byte("exit $1\n"), 0o700)
	testutil.Must(t, errors.Join(err, WriteFile(filepath.Join(dir, "text"), nil, 0o600)))
	for _, c := range []struct {
		args     []string
		expected string
	}{
		{[]string{"true"}, "exited with 0"},
		{[]string{"sh", "-c", "exit 139"}, "exited with 139"},
		{[]string{"sh", "-c", "kill -SEGV $$"}, "died of SIGSEGV"},
		{[]string{"./bare", "7"}, "exited with 7"},
		{[]string{"bare", "8"}, "exited with 8"},
		{[]string{"./text"}, "exited with 126"},
		{[]string{"./absent"}, "exited with 127"},
		{[]string{"rbisect-absent"}, "exited with 127"},
	} {
		command := newScriptCommand("")
		command.Args, command.Dir = c.args, dir
		command.Env[0] += ":" + dir
		actual, err := Run(t.Context(), command)
		if err != nil || actual.String() != c.expected || actual.OK() != (c.expected == "exited with 0") {
			t.Errorf("%q %s, %v; expected %s", c.args, actual, err, c.expected)
		}
	}
}

func TestCommandInheritsNoEnvironmentOrInput(t *testing.T) {
	t.Setenv("PARENT", "leaked")
	var stdout, stderr strings.Builder
	c := newScriptCommand(`cat; echo "$GIVEN$PARENT"; echo warning >&2`)
	c.Env, c.Stdout, c.Stderr = append(c.Env, "GIVEN=given"), &stdout, &stderr
	status, err := Run(t.Context(), c)
	if err != nil || !status.OK() || stdout.String() != "given\n" || stderr.String() != "warning\n" {
		t.Errorf("%s, %v, printing %q and %q", status, err, &stdout, &stderr)
	}
}

func TestMissingDirectoryIsAnError(t *testing.T) {
	c := newScriptCommand("true")
	c.Dir = filepath.Join(t.TempDir(), "absent")
	if status, err := Run(t.Context(), c); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %s, %v", status, err)
	}
}

func TestCanceledRunReturnsCause(t *testing.T) {
	errStop := errors.New("stop")
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(errStop)
	if status, err := Run(ctx, newScriptCommand("true")); !errors.Is(err, errStop) {
		t.Errorf("got %s, %v", status, err)
	}
}
