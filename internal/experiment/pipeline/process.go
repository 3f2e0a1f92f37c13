package pipeline

import (
	"context"
	"slices"

	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/plugins"
)

// A Process is one compiler process that runs without its driver.
type Process struct {
	// Base runs the processes that produce this one's inputs. Step is the template for its step; Args is replaced.
	Base    probe.Probe
	Step    probe.Step
	Program string
	Command compiler.Command
	// WithLinker is non-nil if the process defers code generation to a linker. It runs only those two processes.
	WithLinker *probe.Probe
}

// IsolateProcess queries the driver for the command line of the process id at level. It returns nil if there is no such
// process, or if its job cannot run outside the build.
func IsolateProcess(
	ctx context.Context, c *trial.Case, id probe.ProcessID, level string,
) (isolatedProcess *Process, err error) {
	runner := c.Runner()
	job, ok := c.FindStandaloneJob(id)
	if !ok {
		return nil, nil
	}
	step := job.AsStep()
	plan := runner.Planner().PlanChange(plugins.Change{Level: level})
	plan.Edits.ToLibrary, plan.Edits.ReproFlags = false, 0
	plan.Steps, plan.Inputs, plan.Outputs, plan.Capture = []probe.Step{step}, job.Generated, nil, probe.CaptureOptions{}
	plan.Steps[0].Role = probe.Plan
	outcome, err := runner.ExecuteProbe(ctx, plan, probe.Immediate)
	if err != nil || len(outcome.Jobs) != 1 {
		return nil, err
	}

	// The planned command lines already include the edits.
	base := runner.Planner().CaptureSymptoms(plan)
	base.Edits, base.Steps, step.Independent = probe.Edits{}, nil, false
	plannedJob, compilerFamily := outcome.Jobs[0], family.FindByProgram(job.Name, nil)
	for i, process := range plannedJob.Processes {
		if !process.RunsPasses || plannedJob.IdentifyProcess(process) != id {
			continue
		}
		isolatedProcess = &Process{
			Base: base, Step: step, Program: process.Program,
			Command: compilerFamily.ParseCommand(process.Program, process.Args),
		}
		for _, producer := range compilerFamily.FindProducers(plannedJob.Processes[:i], process) {
			producerStep := step
			producerStep.Role, producerStep.Args = probe.Tool, append([]string{producer.Program}, producer.Args...)
			isolatedProcess.Base.Steps = append(isolatedProcess.Base.Steps, producerStep)
		}
	}
	if isolatedProcess != nil && job.DefersCodegenToLinker(id) {
		linkerProbe := runner.Planner().CaptureSymptoms(plan)
		linkerProbe.Steps, linkerProbe.Edits.Only = []probe.Step{job.AsStep()}, []probe.ProcessID{id}
		isolatedProcess.WithLinker = &linkerProbe
	}
	return isolatedProcess, nil
}

// PlanCommand returns the probe that runs the process with the arguments of command.
func (p *Process) PlanCommand(command compiler.Command) probe.Probe {
	_, args := command.CommandLine()
	run, step := p.Base, p.Step
	step.Args = append([]string{p.Program}, args...)
	run.Steps = append(slices.Clone(run.Steps), step)
	return run
}

// PlanWithLimit returns the probe that runs the process with a limit of runs. For compiler.NoLimit, the probe also
// lists the pass runs.
func (p *Process) PlanWithLimit(c *trial.Case, runs int) probe.Probe {
	flags := family.FindByProgram(p.Program, nil).FormatLimitFlags(runs)
	return addLimitCapture(c, p.PlanCommand(p.Command.WithProcessFlags(flags...)), runs)
}

func addLimitCapture(c *trial.Case, run probe.Probe, runs int) probe.Probe {
	if runs == compiler.NoLimit {
		run.Capture.PassRuns, run.Outputs = true, []string{probe.RunsFile}
	} else {
		run.Capture.StopAt = c.Runner().Planner().ListStopSignatures(c.Scope)
	}
	return run
}
