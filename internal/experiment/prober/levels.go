package prober

import (
	"context"
	"slices"

	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/plugins"
)

// shareLevelBuild returns a plan that decides a level with a build that the pass axis needs too, or else fallback.
// For a failure at -O0, that axis builds the failing process at -O2.
func (p *passInspector) shareLevelBuild(ctx context.Context, change plugins.Change, fallback plan) (plan, error) {
	c := p.trialCase
	isSameProcess := c.IsIsolated() && slices.Equal(fallback.probe.Edits.Only, p.listFailingProcesses())
	// With one GPU target, -O2 is built in full, and waiting for the pass axis would only delay -O3.
	canShare := p.runner.Workspace().SearchesPasses && isSameProcess && c.FindLevel() == "O0" && len(c.ListArchs()) > 1
	if !canShare || !changesOnlyLevel(change) || change.Level != "O2" && change.Level != "O3" || change.Hints.Step {
		return fallback, nil
	}
	noLimit := &plugins.PassLimit{Process: p.convertProcess(c.Processes[0]), Runs: plugins.NoLimit}
	atO2, err := p.planLimit(ctx, plugins.Change{Level: "O2", Limit: noLimit})
	if err != nil || atO2.pipeline.Standalone == nil {
		return fallback, err
	}
	sharedProbe := atO2.probe
	if change.Level != "O2" {
		// The front end's output is the same at both levels.
		atLevel, err := p.getPipeline(ctx, plugins.Change{Level: change.Level, Limit: noLimit})
		if err != nil {
			return fallback, err
		}
		var found bool
		if sharedProbe, found, err = atLevel.PlanWithSharedIR(ctx, atO2.pipeline.Inspector); err != nil || !found {
			return fallback, err
		}
	}
	// A single process is classified without the locations of its errors, so only the verdict good is reliable.
	result, err := atO2.classifier.RunTrial(ctx, trial.Request{Probe: sharedProbe, Priority: probe.Blocking, IsStep: true})
	if err != nil || result.Verdict != plugins.Good {
		return fallback, err
	}
	return plan{probe: sharedProbe, classifier: atO2.classifier, isSingleProcess: true}, nil
}
