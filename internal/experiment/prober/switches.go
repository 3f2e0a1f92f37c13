package prober

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/plugins"
)

// ListSwitches queries the first command that has a source file. For a noisy metric it omits the passes that need a
// modified pipeline, because that does not measure the user's compile job.
func (p *passInspector) ListSwitches(ctx context.Context) (switches []plugins.Switch, err error) {
	target := append(p.trialCase.ListArchs(), probe.Host)[0]
	for _, command := range p.trialCase.ListCommands() {
		if switcher, ok := command.(compiler.PassSwitcher); ok && len(command.Sources()) > 0 && switches == nil {
			for _, passSwitch := range switcher.ListSwitches(target) {
				switches = append(switches, plugins.Switch(passSwitch))
			}
		}
	}
	if !p.trialCase.IsIsolated() || p.runner.Baseline().Metric.IsNoisy() {
		return switches, nil
	}
	failingPipeline, err := p.getFailingPipeline(ctx, "")
	if err != nil {
		return nil, err
	}
	for _, pass := range failingPipeline.ListRemovablePasses() {
		switches = append(switches, plugins.Switch{Pass: pass})
	}
	return switches, nil
}

func (p *passInspector) planPassRemoval(ctx context.Context, pass string) (plan, error) {
	if !p.trialCase.IsIsolated() {
		return plan{}, errors.New("the failure has no process whose pipeline could be changed")
	}
	failingPipeline, err := p.getFailingPipeline(ctx, "")
	if err != nil {
		return plan{}, err
	}
	withoutPass, err := failingPipeline.PlanPassRemoval(ctx, pass)
	return plan{probe: withoutPass, classifier: failingPipeline.Case}, err
}

// MeasurePassTimes runs the failure's first job again, with exclusive use of the machine.
func (p *passInspector) MeasurePassTimes(ctx context.Context) ([]plugins.PassTime, error) {
	const outputFile = probe.ScratchDir + "/times" // a step's captured output is truncated
	jobs := p.trialCase.ListJobs()
	if len(jobs) == 0 || jobs[0].NeedsBuild {
		return nil, nil
	}
	timer, canTime := family.ParseJobCommand(jobs[0]).(compiler.PassTimer)
	if !canTime {
		return nil, nil
	}
	step := jobs[0].AsStep()
	step.Args = append([]string{"sh", "-c", `"$@" 2>"$0"`, outputFile}, step.Args...)
	change := plugins.Change{AddFlags: timer.TimingFlags()}
	timingProbe := trial.ExcludeLibraryFromEdits(p.runner.Planner().PlanChange(change))
	timingProbe.Steps, timingProbe.Inputs = []probe.Step{step}, jobs[0].Generated
	timingProbe.Outputs = []string{outputFile}
	timingProbe.Capture, timingProbe.BypassCache, timingProbe.Exclusive = probe.CaptureOptions{Cost: true}, true, true
	outcome, err := p.runner.ExecuteProbe(ctx, timingProbe, probe.Blocking)
	if err != nil {
		return nil, err
	}
	artifact, exists := outcome.FindArtifact(outputFile)
	if !exists || len(outcome.Jobs) == 0 || outcome.Jobs[0].HasFailed() {
		return nil, nil
	}
	report, err := p.runner.Workspace().Executor.ReadArtifact(artifact)
	return selectSlowestPasses(timer.ParsePassTimes(string(report)), outcome.Jobs[0].Cost.CPU.Seconds()), err
}

// selectSlowestPasses returns the up to 5 slowest passes that take at least 1% of totalSeconds, the slowest first.
func selectSlowestPasses(secondsByPass map[string]float64, totalSeconds float64) (times []plugins.PassTime) {
	const maxPasses, minShare = 5, 0.01
	slowestFirst := func(a, b string) int {
		return cmp.Or(cmp.Compare(secondsByPass[b], secondsByPass[a]), cmp.Compare(a, b))
	}
	for _, pass := range slices.SortedFunc(maps.Keys(secondsByPass), slowestFirst) {
		if share := min(1, secondsByPass[pass]/totalSeconds); len(times) < maxPasses && share >= minShare {
			times = append(times, plugins.PassTime{Pass: pass, Seconds: secondsByPass[pass], Share: share})
		}
	}
	return times
}
