package prober

import (
	"cmp"
	"context"
	"fmt"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/probe"
)

// listOptionJobs returns the jobs that may cause the failure, if the compiler of each has optimization options instead
// of a pass limit, as GCC does.
func (p *passInspector) listOptionJobs() []probe.Job {
	jobs := p.trialCase.FindJobs(p.runner.Baseline().Outcome)
	if len(jobs) == 0 || p.trialCase.Stage > probe.StageBackEnd {
		jobs = p.trialCase.ListJobs()
	}
	for _, job := range jobs {
		if _, listsOptions := family.ParseJobCommand(job).(compiler.OptionLister); !listsOptions {
			return nil
		}
	}
	return jobs
}

// ListOptions queries the compiler of the first job that has a source file.
func (p *passInspector) ListOptions(ctx context.Context, level string) ([]string, error) {
	const outputFile = probe.ScratchDir + "/options" // a step's captured output is truncated
	edits := p.runner.Baseline().Probe.Edits
	edits.Level = cmp.Or(level, edits.Level)
	for _, job := range p.listOptionJobs() {
		command := family.ParseJobCommand(job).ApplyEdits(edits)
		lister, listsOptions := command.(compiler.OptionLister)
		if !listsOptions || len(command.Sources()) == 0 {
			continue
		}
		args := append([]string{"sh", "-c", `"$@" >options`, "sh", job.Name}, lister.BuildOptionsQuery()...)
		query := p.runner.Planner().PlanStandalone(nil, probe.Step{Role: probe.Tool, Args: args})
		query.Outputs = []string{outputFile}
		outcome, err := p.runner.ExecuteProbe(ctx, query, probe.Blocking)
		if err != nil {
			return nil, err
		}
		artifact, exists := outcome.FindArtifact(outputFile)
		if step, _ := outcome.Step(probe.Tool); !exists || !step.Status.OK() {
			return nil, fmt.Errorf("%s does not list its options%s", job.Name, english.FormatLastLines(step.Output, 4))
		}
		text, err := p.runner.Workspace().Executor.ReadArtifact(artifact)
		return lister.ParseEnabledOptions(string(text)), err
	}
	return nil, nil
}
