package worker

import (
	"context"
	"slices"
	"time"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/base/trace"
	"github.com/rbisect/rbisect/internal/exec/wrapper"
	"github.com/rbisect/rbisect/internal/probe"
)

// maxOutput is the output size in bytes at which a step is terminated. The sandbox has its own limit.
const maxOutput = 8e9

var errTooMuchOutput = hint.New("a build printed more than 8 GB",
	"make the build print less, or send its output to a file")

// runStep runs one step, and adds its result and its jobs to the outcome.
func (e *execution) runStep(ctx context.Context, step probe.Step) (probe.StepResult, error) {
	if step.CMake != nil {
		cmake := &cmakeRunner{workspace: e.workspace, execution: e, dirs: e.cmakeDirs}
		return cmake.runStep(ctx, step)
	} else if step.Role == probe.Run {
		checker := &gpuChecker{workspace: e.workspace, commands: e.commands, records: e.records, runStep: e.runUnrecorded}
		if err := checker.checkProgram(ctx, step, &e.outcome); err != nil || e.outcome.Untestable != "" {
			return probe.StepResult{}, err
		}
	}
	r, err := e.runCommand(ctx, step)
	if err == nil {
		e.fileUsage.add(r.fileUsage)
		e.addStep(step, r.result, r.records)
	}
	return r.result, err
}

func (e *execution) addStep(step probe.Step, result probe.StepResult, records []wrapper.Record) {
	e.outcome.Steps = append(e.outcome.Steps, result)
	e.addJobs(records, step.Role == probe.Plan)
}

func (e *execution) addJobs(records []wrapper.Record, withProcessArgs bool) {
	e.records = append(e.records, records...)
	for _, record := range records {
		job := record.Job
		if !withProcessArgs {
			job.Processes = slices.Clone(job.Processes)
			for i := range job.Processes {
				job.Processes[i].Args = nil
			}
		}
		e.outcome.Jobs = append(e.outcome.Jobs, job)
	}
}

// A commandResult contains the result, the compiler jobs and the file usage of one command.
type commandResult struct {
	result    probe.StepResult
	records   []wrapper.Record
	fileUsage usage
}

func (e *execution) runCommand(ctx context.Context, step probe.Step) (commandResult, error) {
	command, err := e.commands.createCommand(step)
	if err != nil {
		return commandResult{}, err
	}

	output := e.newCapture(step.Role)
	command.Stdout, command.Stderr = &output.stdout, &output.stderr
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	output.bytesLeft, output.onOverflow = maxOutput, func() { stop(errTooMuchOutput) }
	if box := e.config.Sandbox; box != nil {
		output.bytesLeft, output.onOverflow = box.Output, func() { stop(newLimitError("output")) }
	}
	start := time.Now()
	status, stepTrace, err := e.runTraced(ctx, step, command)
	if err != nil {
		return commandResult{}, err
	}
	result := output.buildResult()
	result.Role, result.Status, result.Elapsed, result.Timeout = step.Role, status, time.Since(start), command.Timeout
	e.outcome.UsedToolchain = e.outcome.UsedToolchain || e.wrappers.UsedToolchain()
	records, err := e.wrappers.CollectRecords()
	for i, record := range records {
		records[i].Read = stepTrace.Groups[record.PID]
	}
	if err == nil {
		checker := &interferenceChecker{workspace: e.workspace, markDenied: e.markDenied}
		err = checker.checkStep(ctx, step, result, stepTrace)
	}
	return commandResult{result, records, e.newUsage(step, stepTrace)}, err
}

// runTraced runs the command of step under the tracer, if possible. Each compiler wrapper starts a trace group when it
// reads the wrappers' configuration file.
func (e *execution) runTraced(
	ctx context.Context, step probe.Step, command proc.Command,
) (status proc.Status, stepTrace trace.Trace, err error) {
	switch {
	case e.config.Machine.Untraced:
		stepTrace.Incomplete = noTraceVariable + " is set"
	case slices.Contains(e.adjustments.untracedRoles, step.Role):
		stepTrace.Incomplete = "a program handles signals, which could interrupt traced system calls"
	}
	if stepTrace.Incomplete != "" {
		status, err = proc.Run(ctx, command)
	} else {
		options := trace.Options{Marker: e.wrappers.ConfigFile(), Offline: step.Offline}
		status, stepTrace, err = proc.RunTraced(ctx, command, options)
	}
	e.markTouched(stepTrace)
	return status, stepTrace, err
}

// runUnrecorded runs a step that the outcome does not list. The files that it reads are still dependencies of the
// outcome.
func (e *execution) runUnrecorded(ctx context.Context, step probe.Step) (_ proc.Status, output string, _ error) {
	command, err := e.commands.createCommand(step)
	if err != nil {
		return proc.Status{}, "", err
	}
	capture := e.newCapture(step.Role)
	capture.onOverflow = func() {} // only an excerpt is kept, and the timeout ends the step
	command.Stdout, command.Stderr = &capture.stdout, &capture.stderr
	status, stepTrace, err := e.runTraced(ctx, step, command)
	e.fileUsage.add(e.newUsage(step, stepTrace))
	return status, capture.buildResult().Output, err
}
