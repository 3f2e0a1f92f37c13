package proc

import (
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/base/isolation"
	"github.com/rbisect/rbisect/internal/base/trace"
)

// superviseArg is the supervisor's first argument. A supervisorConfig as JSON and the command follow.
const superviseArg = "--rbisect-supervise"

// The supervisor writes its report to reportFD, and terminates the command when the pipe at stopFD closes.
const reportFD, stopFD = 3, 4

// A supervisorConfig holds the fields of a Command that the supervisor applies.
type supervisorConfig struct {
	Trace       *trace.Options
	Scratch     string
	Jail        *Jail
	Isolation   isolation.Policy
	Dir         string // the working directory, set after Isolation applies
	Interactive bool
}

// gracePeriod is the time between SIGTERM and SIGKILL, in which the compiler wrapper records a compiler that hangs.
const gracePeriod = 700 * time.Millisecond

// While a supervisor traces, the Go runtime wakes every 20 µs to monitor its threads, which takes a third of the
// supervisor's CPU time. A larger timer slack makes that rare. The command gets the Linux default.
const (
	supervisorSlack = 2 * time.Millisecond
	defaultSlack    = 50 * time.Microsecond
)

// init makes any program that links this package its own supervisor, including tests and users of the Go API.
func init() {
	if len(os.Args) <= 3 || os.Args[1] != superviseArg {
		return
	}
	var config supervisorConfig
	limitViolations := make(chan Status)
	if json.Unmarshal([]byte(os.Args[2]), &config) != nil ||
		config.Jail != nil && config.Jail.applyLimits(limitViolations) != nil {
		syscall.Exit(1)
	}
	syscall.CloseOnExec(reportFD)
	syscall.CloseOnExec(stopFD)
	_ = gob.NewEncoder(os.NewFile(reportFD, "report")).Encode(superviseCommand(config, os.Args[3:], limitViolations))
	if config.Scratch != "" {
		_ = files.RemoveAll(config.Scratch)
	}
	syscall.Exit(0)
}

func superviseCommand(config supervisorConfig, args []string, limitViolations <-chan Status) (result supervisorReport) {
	adoptOrphans()
	_ = syscall.Setrlimit(syscall.RLIMIT_CORE, &syscall.Rlimit{})
	if config.Interactive {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGQUIT) // the command handles these signals
	}
	if config.Isolation.Method != "" {
		if err := config.Isolation.ApplyToProcess(); err != nil {
			return supervisorReport{IsolationError: err.Error()}
		}
	}

	var pid int
	var err error
	if config.Trace != nil {
		finishTrace := trace.Start(*config.Trace, func() { pid, err = startCommand(config, args) })
		defer func() { result.Trace = finishTrace() }()
	} else {
		pid, err = startCommand(config, args)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		status := Status{Exit: 126}
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, os.ErrNotExist) {
			status.Exit = 127
		}
		return supervisorReport{Completed: true, Status: status}
	}

	exitStatuses, allReaped, stopRequested := make(chan Status, 1), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(allReaped)
		reapChildren(pid, exitStatuses)
	}()
	go func() {
		defer close(stopRequested)
		_, _ = io.Copy(io.Discard, os.NewFile(stopFD, "stop"))
	}()
	select {
	case status := <-exitStatuses:
		result = supervisorReport{Completed: true, Status: status}
	case status := <-limitViolations:
		return supervisorReport{Completed: true, Status: status} // the kernel kills the namespace when its PID 1 exits
	case <-stopRequested:
	}

	stopSignal, killTime := syscall.SIGTERM, time.After(gracePeriod)
	_ = syscall.Kill(-pid, stopSignal)
	for {
		select {
		case <-allReaped:
			return result
		case <-killTime:
			stopSignal = syscall.SIGKILL
			_ = syscall.Kill(-pid, stopSignal)
		case <-time.After(20 * time.Millisecond):
			for _, child := range listChildren() {
				_ = syscall.Kill(child, stopSignal)
			}
		}
	}
}

func startCommand(config supervisorConfig, args []string) (int, error) {
	runtime.LockOSThread() // capabilities belong to a thread
	defer runtime.UnlockOSThread()
	if config.Dir != "" {
		if err := os.Chdir(config.Dir); err != nil {
			return 0, err
		}
	}
	if err := config.Isolation.DropCapabilities(); err != nil {
		return 0, err
	}
	cmd := exec.Command(args[0], args[1:]...) //nolint:noctx // superviseCommand terminates it
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: !config.Interactive}
	err := startWithSlack(cmd, defaultSlack)
	if errors.Is(err, syscall.ENOEXEC) && args[0] != "sh" {
		return startCommand(config, append([]string{"sh", cmd.Path}, args[1:]...)) // a script with no #! line
	} else if err != nil {
		return 0, err
	}
	return cmd.Process.Pid, nil
}

// reapChildren waits for every child, and sends the status of commandPID to exitStatuses.
func reapChildren(commandPID int, exitStatuses chan<- Status) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if pid == commandPID {
			exitStatuses <- ConvertWaitStatus(status)
		} else if err != nil && !errors.Is(err, syscall.EINTR) {
			return
		}
	}
}
