// Package pipeline plans the probes that limit the pass runs of one compiler process, for any compiler family.
package pipeline

import (
	"cmp"
	"context"
	"path"
	"slices"

	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/plugins"
)

// A Pipeline is the sequence of pass runs of the process ID, in one build.
type Pipeline struct {
	Case *trial.Case
	// Change is applied to the baseline to get the build. Its Limit and Hints are ignored.
	Change plugins.Change
	ID     probe.ProcessID
	// DisabledProcesses lists other processes, which get a pass limit of 0.
	DisabledProcesses []probe.ProcessID
	// Standalone is non-nil if the process runs without the rest of the build. If ID is a linker that generates code, it
	// is the compiler process that emits the linker's bitcode.
	Standalone *Process
}

// IsolateFailure returns the pipeline that runs c.Processes[0] at level, without the rest of the build. It returns nil
// if IsolateProcess does.
func IsolateFailure(ctx context.Context, c *trial.Case, level string) (*Pipeline, error) {
	standalone, err := IsolateProcess(ctx, c, c.Processes[0], level)
	if standalone == nil {
		return nil, err
	}
	return &Pipeline{
		Case: c.WithAnyProcess(), Change: plugins.Change{Level: level}, ID: c.Processes[0], Standalone: standalone,
	}, nil
}

// findFamily returns the compiler family of the baseline job that contains p.ID.
func (p *Pipeline) findFamily() compiler.Family {
	jobs := verdict.Failure{Processes: []probe.ProcessID{p.ID}}.FindJobs(p.Case.Runner().Baseline().Outcome)
	if len(jobs) == 0 {
		return family.FindByProgram("", nil) // the baseline stopped before that job
	}
	return family.FindByProgram(jobs[0].Name, jobs[0].Dialect)
}

// BuildFlagsPoint returns the point of the full build with flags added to this process.
func (p *Pipeline) BuildFlagsPoint(flags ...string) trial.Point {
	point := trial.Point{Change: p.Change}
	for _, id := range p.DisabledProcesses {
		point.ProcessFlags = append(point.ProcessFlags,
			probe.ProcessFlags{Process: id, Flags: p.findFamily().FormatLimitFlags(0)})
	}
	point.ProcessFlags = append(point.ProcessFlags, probe.ProcessFlags{Process: p.ID, Flags: flags})
	return point
}

// BuildLimitPoint returns the point of the full build with this process limited to runs pass runs.
func (p *Pipeline) BuildLimitPoint(runs int) trial.Point {
	return p.BuildFlagsPoint(p.findFamily().FormatLimitFlags(runs)...)
}

// PlanWithFlags returns the probe that compiles from source with flags added to this process.
func (p *Pipeline) PlanWithFlags(flags ...string) probe.Probe {
	switch {
	case p.HasLinker():
		linkerProbe := *p.Standalone.WithLinker
		linkerProbe.Edits.ProcessFlags = p.BuildFlagsPoint(flags...).ProcessFlags
		return linkerProbe
	case p.Standalone != nil:
		return p.Standalone.PlanCommand(p.Standalone.Command.WithProcessFlags(flags...))
	}
	return p.Case.PlanPoint(p.BuildFlagsPoint(flags...))
}

// HasLinker reports whether the process runs standalone as one of a pair: a compiler, and the linker that generates its
// code.
func (p *Pipeline) HasLinker() bool { return p.Standalone != nil && p.Standalone.WithLinker != nil }

// PlanWithLimit returns the probe that compiles from source with a limit of runs.
func (p *Pipeline) PlanWithLimit(runs int) probe.Probe {
	if p.Standalone != nil {
		return addLimitCapture(p.Case, p.PlanWithFlags(p.findFamily().FormatLimitFlags(runs)...), runs)
	}
	return p.Case.PlanPoint(p.BuildLimitPoint(runs))
}

// FindPasses returns the pass runs that this process printed in outcome.
func (p *Pipeline) FindPasses(outcome *probe.Outcome) probe.Passes {
	var passes probe.Passes
	for _, job := range outcome.Jobs {
		for _, process := range job.Processes {
			// A linker may run inside a wrapper, in which case the wrapper is the recorded process.
			id := job.IdentifyProcess(process)
			if process.Passes.Last.Index > 0 && (id == p.ID || id.Linker && p.ID.Linker) {
				passes = process.Passes
			}
		}
	}
	return passes
}

// DescribeLastPass converts passes.Last to its representation in a report.
func (p *Pipeline) DescribeLastPass(passes probe.Passes) plugins.Pass {
	pass := plugins.Pass{
		Name: passes.Last.Name, Index: passes.Last.Index,
		Level: cmp.Or(p.Change.Level, p.Case.FindLevel()), Source: path.Base(p.ID.File), Target: p.ID.Target,
	}
	if passes.Last.Index > 0 {
		pass.Unit, pass.Function = p.findFamily().DescribePass(passes)
		pass.IsDiagnosticOnly = p.findFamily().IsDiagnosticPass(pass.Name)
	}
	return pass
}

// ListOptimizers lists the processes in outcome that run passes, including each linker that receives bitcode.
func ListOptimizers(outcome *probe.Outcome) []probe.ProcessID {
	var ids []probe.ProcessID
	hasBitcode := map[string]bool{}
	for _, job := range outcome.Jobs {
		for _, process := range job.Processes {
			hasBitcode[process.Target] = hasBitcode[process.Target] || process.EmitsBitcode
			isOptimizer := process.RunsPasses || process.IsLinker() && hasBitcode[process.Target]
			if id := job.IdentifyProcess(process); isOptimizer && !slices.Contains(ids, id) {
				ids = append(ids, id)
			}
		}
	}
	return ids
}
