package pluginhost

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin/runner"

	"github.com/rbisect/rbisect/internal/base/proc"
)

// A process implements go-plugin's Runner with proc.Run. The default Runner would leave a plugin running when rbisect
// is killed, and would pass rbisect's standard input to it.
type process struct {
	program string
	command proc.Command
	stdout  *handshakeWriter
	stderr  crashRecorder

	lifetimeCtx context.Context         // cancelled when p.stop is called
	stop        context.CancelCauseFunc // terminates the process; later calls fail with the cause

	done   chan struct{} // closed after all processes have exited and status and err are set
	status proc.Status
	err    error // set if the process was stopped or the supervisor failed
}

func newProcess(program string) *process {
	p := &process{program: program, stdout: newHandshakeWriter(), done: make(chan struct{})}
	p.lifetimeCtx, p.stop = context.WithCancelCause(context.Background())
	return p
}

// prepareRunner is go-plugin's RunnerFunc. directory is private to the plugin, and cmd.Env contains only go-plugin's
// environment variables.
func (p *process) prepareRunner(_ hclog.Logger, cmd *exec.Cmd, directory string) (runner.Runner, error) {
	inheritedEnv := slices.DeleteFunc(os.Environ(), isFilteredVariable)
	env := slices.Concat(inheritedEnv, cmd.Env, []string{"TMPDIR=" + directory, "PWD=" + directory})
	// rbisect's working directory may be a repro, from which an interpreter would load code.
	p.command = proc.Command{
		Args: []string{p.program}, Dir: directory, ScratchDir: directory, Env: env, Stdout: p.stdout, Stderr: &p.stderr,
	}
	return p, nil
}

// isFilteredVariable reports whether variable is a credential of rbisect, or a go-plugin setting that was inherited
// from another program.
func isFilteredVariable(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	isSecret := strings.HasSuffix(name, "_TOKEN") || strings.HasSuffix(name, "_SECRET")
	return isSecret && strings.HasPrefix(name, "RBISECT_") || strings.HasPrefix(name, "PLUGIN_")
}

// chooseSocketRoot returns the parent directory of a plugin's private directory.
func chooseSocketRoot() string {
	// A socket's path has at most 103 bytes on macOS, and go-plugin adds up to 38.
	const maxPathBytes = 64
	directory := os.TempDir()
	info, err := os.Stat(directory)
	// The path is part of the handshake, which is one line of fields separated by "|".
	fitsHandshake := !strings.ContainsAny(directory, "|\n")
	if err != nil || !info.IsDir() || !filepath.IsAbs(directory) || len(directory) > maxPathBytes || !fitsHandshake {
		return "/tmp"
	}
	return directory
}

func (p *process) Start(context.Context) error {
	go func() {
		p.status, p.err = proc.Run(p.lifetimeCtx, p.command)
		close(p.done)
		p.stdout.close()
	}()
	return nil
}

func (p *process) Wait(context.Context) error {
	<-p.done
	return nil
}

func (p *process) Kill(ctx context.Context) error {
	p.stop(errKilled)
	return p.Wait(ctx)
}

// errKilled is the cause when go-plugin kills the process. go-plugin returns the underlying error itself.
var errKilled = errors.New("was stopped")

func (p *process) Stdout() io.ReadCloser           { return p.stdout.reader }
func (p *process) Stderr() io.ReadCloser           { return io.NopCloser(strings.NewReader("")) }
func (p *process) Name() string                    { return p.program }
func (p *process) ID() string                      { return p.program }
func (p *process) Diagnose(context.Context) string { return "" }

// PluginToHost rejects TCP, over which any local user could impersonate rbisect.
func (p *process) PluginToHost(network, address string) (string, string, error) {
	if network != "unix" {
		return "", "", fmt.Errorf("it listens on %s, not on a Unix socket", network)
	}
	return network, address, nil
}

func (p *process) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}
