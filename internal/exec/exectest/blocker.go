package exectest

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/testutil"
)

// A Blocker creates steps that signal their start, and then block until the test releases them. The steps use named
// pipes, and so work only outside a sandbox.
type Blocker struct {
	t         *testing.T
	startPipe *os.File
	lines     *bufio.Reader
	releases  map[string]*os.File
}

// NewBlocker returns a Blocker that has no steps.
func NewBlocker(t *testing.T) *Blocker {
	b := &Blocker{t: t, releases: map[string]*os.File{}}
	b.startPipe = b.newPipe()
	b.lines = bufio.NewReader(b.startPipe)
	return b
}

func (b *Blocker) newPipe() *os.File {
	path := filepath.Join(b.t.TempDir(), "pipe")
	testutil.Must(b.t, syscall.Mkfifo(path, 0o600))
	// O_RDWR opens both ends of the named pipe, so a step's open call never blocks.
	pipe, err := os.OpenFile(path, os.O_RDWR, 0)
	testutil.Must(b.t, err)
	b.t.Cleanup(func() { _ = pipe.Close() })
	return pipe
}

// NewStep returns a step that blocks until Release is called with its name.
func (b *Blocker) NewStep(name string) probe.Step {
	b.releases[name] = b.newPipe()
	startPipe, release := shell.QuoteToken(b.startPipe.Name()), shell.QuoteToken(b.releases[name].Name())
	return NewScriptStep(fmt.Sprintf("echo %s >%s; read line <%s", name, startPipe, release))
}

// ExpectStart waits for the next step to start, and fails the test unless the step's name equals name.
func (b *Blocker) ExpectStart(name string) {
	b.t.Helper()
	_ = b.startPipe.SetReadDeadline(time.Now().Add(testutil.WaitTimeout))
	line, err := b.lines.ReadString('\n')
	if startedName := strings.TrimSpace(line); startedName != name {
		b.t.Fatalf("the next step to start is %q (%v), expected %q", startedName, err, name)
	}
}

// Release unblocks the step name, which then exits with status 0.
func (b *Blocker) Release(name string) {
	b.t.Helper()
	_, err := b.releases[name].WriteString("\n")
	testutil.Must(b.t, err)
}
