package wrapper

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"github.com/rbisect/rbisect/internal/base/lines"
	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/compiler"
)

// ExecuteProgram implements compiler.Wrapper.
func (j *job) ExecuteProgram(program compiler.Program) (proc.Status, error) {
	defer func() { _ = j.stderr.Flush() }()
	// os.Pipe would register the pipe with Go's poller, which wakes at each write even while the reader sleeps.
	var pipeFDs [2]int
	if err := syscall.Pipe(pipeFDs[:]); err != nil {
		return proc.Status{}, err
	}
	syscall.CloseOnExec(pipeFDs[0])
	syscall.CloseOnExec(pipeFDs[1])
	growPipe(pipeFDs[0])
	reader, writer := os.NewFile(uintptr(pipeFDs[0]), "stderr"), os.NewFile(uintptr(pipeFDs[1]), "stderr")
	defer func() { _ = reader.Close() }()

	cmd := exec.CommandContext(j.ctx, program.Path, program.Args...)
	cmd.Env = append(os.Environ(), program.Env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, program.Stdout, writer
	if stdinFile, err := os.Open(j.stdin); err == nil {
		defer func() { _ = stdinFile.Close() }()
		cmd.Stdin = stdinFile
	}
	if err := errors.Join(cmd.Start(), writer.Close()); err != nil {
		if j.ctx.Err() != nil {
			return proc.Status{Signal: "SIGTERM"}, nil
		}
		program.Stderr([]byte("error: unable to execute command: " + err.Error()))
		return proc.Status{Exit: 127}, nil
	}
	j.updateProcessStartTime()
	lineWriter := lines.Writer{Line: program.Stderr}
	buffer := make([]byte, 1<<20)
	for readCount := 0; ; readCount++ {
		n, err := reader.Read(buffer)
		_, _ = lineWriter.Write(buffer[:n])
		j.updateProcessStartTime()
		if j.sawStopErrors {
			// If the program is a driver, the step's supervisor terminates the driver's children.
			_, _ = cmd.Process.Kill(), cmd.Wait()
			return proc.Status{Exit: 1}, nil
		} else if err != nil {
			break
		}
		// LLVM writes each token of a BISECT line separately. One read call per token would take longer than the passes
		// themselves.
		if readCount > 50 && n < 32<<10 {
			time.Sleep(4 * time.Millisecond)
		}
	}
	lineWriter.Flush()
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return proc.Status{}, err
	}
	j.addCost(cmd.ProcessState)
	status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus)
	return proc.ConvertWaitStatus(status), nil
}

// addCost adds the CPU time and peak memory of an exited program, including the children that it waited for.
func (j *job) addCost(state *os.ProcessState) {
	usage, ok := state.SysUsage().(*syscall.Rusage)
	if !ok || !j.config.Watch.Cost {
		return
	}
	memory := usage.Maxrss
	if runtime.GOOS != "darwin" {
		memory *= 1024
	}
	j.Cost.CPU, j.Cost.Memory = j.Cost.CPU+state.UserTime()+state.SystemTime(), max(j.Cost.Memory, memory)
}

// updateProcessStartTime records the current time if the job has started a new process.
func (j *job) updateProcessStartTime() {
	if len(j.Processes) > j.processCount {
		j.processCount, j.processStartTime = len(j.Processes), time.Now()
	}
}
