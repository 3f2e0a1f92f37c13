package gcc

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/lines"
	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/driver"
	"github.com/rbisect/rbisect/internal/probe"
)

// WithLogFlags returns c with flags that change its log but not its output files.
//
// -v prints each process, and -H each header. The same message can come from the front end and from the back end, so
// the memory report marks the start of the back end. -pipe would interleave the output of two processes.
func (c Command) WithLogFlags() Command {
	c.Args = c.WithoutFlags("-pipe", "-fdiagnostics-format").
		WithArgs("-v", "-H", "-fpre-ipa-mem-report", "-fmax-errors=0", "-fmessage-length=0")
	return c
}

// CompileJob implements compiler.Command.
func (c Command) CompileJob(run *compiler.Run) (err error) {
	job := run.Job
	if job.Role == probe.Plan {
		return nil // gcc's processes are never run without the driver
	} else if slices.Contains(c.Inputs(), "-") {
		if _, err := run.SaveStdin(); err != nil {
			return err
		}
	}
	if selectedProcesses := run.Edits.Only; len(selectedProcesses) == 1 && !selectedProcesses[0].Linker &&
		len(c.Inputs()) > 1 {
		// To distinguish a hang from a long job, a single source file must get the full timeout.
		if singleSource := c.withOnlyInput(run, selectedProcesses[0].File); len(singleSource.Inputs()) == 1 {
			singleSource.Args = singleSource.WithArgs("-c")
			c = singleSource.redirectOutput(os.DevNull)
		}
	}
	log := NewLogReader(&job.Log, c)
	path, args := run.ResolveInvocation(c.WithLogFlags())
	job.Status, err = run.ExecuteProgram(compiler.Program{Path: path, Args: args, Stdout: os.Stdout,
		Stderr: func(line []byte) {
			if log.ReadLine(line) {
				run.RelayLine(line)
			}
		}})
	if run.RecordCompletion() {
		log.End(job.Status.Exit, job.Status.Signal)
	}
	run.Headers = slices.Concat(log.Headers(), c.Values("-include", "-imacros")) // -H omits these headers
	for i, process := range job.Processes {
		if process.IsCompiler() {
			job.Processes[i].File = run.Abs(process.File)
		}
	}
	// gcc has no LLVM IR. Job.Inspected stays empty, so a search for an IR pattern gets no verdict.
	if err != nil || job.HasFailed() || len(run.Capture.Asm) == 0 || len(run.Capture.IR) > 0 {
		return err
	}
	for _, process := range job.Processes {
		if process.IsCompiler() && process.Reached == probe.StageBackEnd && !process.EmitsBitcode {
			err = errors.Join(err, c.inspectAssembly(run, process))
		}
	}
	return err
}

func (c Command) withOnlyInput(run *compiler.Run, file string) Command {
	c.Args = c.WithoutOptions(func(o driver.Option) bool { return o.IsInput() && run.Abs(o[0]) != file })
	return c
}

// inspectAssembly recompiles the source of process, and searches its assembly for the patterns in run.Capture.Asm.
func (c Command) inspectAssembly(run *compiler.Run, process probe.Process) error {
	c = c.withOnlyInput(run, process.File)
	if len(c.Sources()) == 0 {
		return nil // the input is assembly
	}
	id := run.Job.IdentifyProcess(process)
	matcher := probe.NewMatcher(probe.Asm, id, run.Capture.Asm)
	assemblyWriter := &lines.Writer{Line: matcher.Add}
	var stderr lines.Excerpt
	path, args := run.ResolveInvocation(c.emitAssembly(run.TempPrefix + ".s"))
	status, err := run.ExecuteProgram(compiler.Program{Path: path, Args: args, Stderr: stderr.Add})
	if text, readErr := os.ReadFile(run.TempPrefix + ".s"); status.OK() && readErr == nil {
		_, _ = assemblyWriter.Write(text)
		assemblyWriter.Flush()
		run.Job.Matches = append(run.Job.Matches, matcher.Matches...)
		run.Job.Inspected = append(run.Job.Inspected, id)
		return errors.Join(err, os.Remove(run.TempPrefix+".s"))
	}
	// Without this problem, code that was never printed would count as code that does not match.
	reason := fmt.Sprintf("the code of %s could not be printed: %s", process.Source, strings.TrimSpace(stderr.String()))
	run.Job.Driver = append(run.Job.Driver, probe.Problem{Message: reason, Stage: probe.StageSetUp})
	return err
}
