// Package proc runs a command so that none of its descendants outlives it, or outlives rbisect.
//
// The command is a child of a supervisor, which is a second instance of this executable. The supervisor is the
// subreaper of the command's descendants, and kills them all when the command exits or when a pipe from rbisect closes.
package proc

import (
	"cmp"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rbisect/rbisect/internal/base/isolation"
	"github.com/rbisect/rbisect/internal/base/trace"
)

// A Command is a program to run.
type Command struct {
	Args           []string // Args[0] is looked up in the PATH of Env
	Dir            string
	Env            []string
	Stdout, Stderr io.Writer
	Timeout        time.Duration // 0 disables the timeout
	// ScratchDir is a directory to remove after every process has exited, even if rbisect has been killed by then.
	ScratchDir string
	Jail       *Jail
	// Isolation, if set, restricts where the command writes.
	Isolation *isolation.Policy
	// Interactive makes the command inherit the standard input, process group and terminal of this process. Otherwise
	// its standard input is empty.
	Interactive bool
}

// ErrIsolation matches the error for a command that did not start because the kernel rejected its Isolation.
var ErrIsolation = errors.New("the command could not be isolated")

// A supervisorReport is the result that the supervisor sends. It is encoded as gob, which preserves non-UTF-8 paths.
type supervisorReport struct {
	Completed bool // the command was not stopped, and Status is valid
	Status    Status
	Trace     trace.Trace
	// IsolationError is the reason that the command did not start, if Isolation could not be applied.
	IsolationError string
}

// A Status describes how a process terminated.
type Status struct {
	Exit     int    `json:"Exit,omitempty"`
	Signal   string `json:"Signal,omitempty"`
	TimedOut bool   `json:"TimedOut,omitempty"`
	// Exceeded is the name of the Jail limit for which the process was killed.
	Exceeded string `json:"Exceeded,omitempty"`
}

// OK reports whether the process succeeded.
func (s Status) OK() bool { return s == Status{} }

func (s Status) String() string {
	switch {
	case s.TimedOut:
		return "did not finish in time"
	case s.Signal != "":
		return "died of " + s.Signal
	}
	return fmt.Sprintf("exited with %d", s.Exit)
}

// ShellExitCode returns the value of $? in a shell after the process terminates.
func (s Status) ShellExitCode() int {
	if signalNumber := unix.SignalNum(s.Signal); signalNumber != 0 {
		return 128 + int(signalNumber)
	}
	return s.Exit
}

// ConvertWaitStatus converts a wait status to a Status.
func ConvertWaitStatus(status syscall.WaitStatus) Status {
	if status.Signaled() {
		return Status{Signal: unix.SignalName(status.Signal())}
	}
	return Status{Exit: status.ExitStatus()}
}

// FindExecutable returns the path of this executable, and caches it.
var FindExecutable = sync.OnceValues(os.Executable)

// Run runs c until it exits or times out. A program that cannot be started exits with 126 or 127, as in a shell.
func Run(ctx context.Context, c Command) (Status, error) {
	result, err := runSupervised(ctx, c, nil)
	return result.Status, err
}

// RunTraced is Run, and also returns the files that the command accessed. A command that cannot be traced still runs.
// The trace is valid even if there is an error.
func RunTraced(ctx context.Context, c Command, options trace.Options) (Status, trace.Trace, error) {
	result, err := runSupervised(ctx, c, &options)
	return result.Status, result.Trace, err
}

func runSupervised(ctx context.Context, c Command, traceOptions *trace.Options) (supervisorReport, error) {
	timeoutCtx, cancel := context.WithTimeout(ctx, cmp.Or(c.Timeout, math.MaxInt64))
	defer cancel()
	cmd, err := newSupervisorCommand(timeoutCtx, c, traceOptions)
	if err != nil {
		return supervisorReport{}, err
	}
	reportReader, reportWriter, reportErr := os.Pipe()
	stopReader, stopWriter, stopErr := os.Pipe()
	defer func() { _, _ = reportReader.Close(), stopWriter.Close() }()
	cmd.ExtraFiles, cmd.Cancel = []*os.File{reportWriter, stopReader}, stopWriter.Close
	if err = errors.Join(reportErr, stopErr); err == nil {
		err = startWithSlack(cmd, supervisorSlack)
	}
	_, _ = reportWriter.Close(), stopReader.Close()
	if err != nil && timeoutCtx.Err() == nil && c.Isolation != nil {
		return supervisorReport{}, fmt.Errorf("%w: %w", ErrIsolation, err)
	}

	// A trace can exceed the pipe buffer, so the supervisor cannot exit until its report is read.
	var result supervisorReport
	decodeResult := make(chan error, 1)
	go func() { decodeResult <- gob.NewDecoder(reportReader).Decode(&result) }()
	if err == nil {
		err = cmd.Wait()
	}
	_ = reportReader.SetReadDeadline(time.Now().Add(cmd.WaitDelay))
	if <-decodeResult != nil {
		result = supervisorReport{Trace: trace.Trace{Incomplete: "a step's processes could not be ended"}}
	}
	switch {
	case ctx.Err() != nil:
		return supervisorReport{Trace: result.Trace}, context.Cause(ctx)
	case result.IsolationError != "":
		return supervisorReport{}, fmt.Errorf("%w: %s", ErrIsolation, result.IsolationError)
	case result.Completed:
		return result, nil
	case timeoutCtx.Err() != nil:
		result.Status = Status{TimedOut: true}
		return result, nil
	}
	return supervisorReport{Trace: result.Trace}, fmt.Errorf("running %s: its supervisor process died: %w", c.Args[0], err)
}

// newSupervisorCommand returns the command that starts c's supervisor. It creates the directories of c's overlays.
func newSupervisorCommand(ctx context.Context, c Command, traceOptions *trace.Options) (*exec.Cmd, error) {
	executablePath, err := FindExecutable()
	if err != nil {
		return nil, err
	}
	config := supervisorConfig{Trace: traceOptions, Scratch: c.ScratchDir, Jail: c.Jail, Interactive: c.Interactive}
	attributes := &syscall.SysProcAttr{Setpgid: !c.Interactive}
	if policy := c.Isolation; policy != nil {
		if err := policy.CreateOverlayDirs(); err != nil {
			return nil, err
		}
		policy.SetAttributes(attributes)
		config.Isolation, config.Dir, c.Dir = *policy, c.Dir, "/" // the directory may exist only in an overlay
		if policy.Method == isolation.Landlock {
			guardOptions := *cmp.Or(traceOptions, &trace.Options{GuardOnly: true})
			guardOptions.Writable = policy.Writable
			config.Trace = &guardOptions
		}
	}
	configJSON, _ := json.Marshal(config) // encoding numbers and strings cannot fail
	args := append([]string{executablePath, superviseArg, string(configJSON)}, c.Args...)
	if c.Jail != nil {
		// The environment is untrusted too. If it were set directly, an LD_PRELOAD would apply to the sandbox program.
		envJSON, _ := json.Marshal(c.Env)
		args, c.Dir, c.Env = slices.Concat(c.Jail.CommandPrefix, args), "/", []string{jailedEnv + "=" + string(envJSON)}
	}
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = c.Dir, c.Env, c.Stdout, c.Stderr
	cmd.SysProcAttr, cmd.WaitDelay = attributes, 10*time.Second
	if c.Interactive {
		cmd.Stdin = os.Stdin
	}
	return cmd, nil
}
