package baseline

import (
	"context"
	"fmt"
	"time"

	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/plugins"
)

// tryLevels builds the repro with the candidate's toolchain. If the recipe has no optimization level, it tries each
// level until one fails. setupError is not nil if the toolchain cannot build the repro.
func (f *finder) tryLevels(ctx context.Context) (setupError *verdict.SetupError, err error) {
	levels := []string{""}
	if f.Recipe.UsesDefaultOptLevel && f.workspace.Metric.Name == "" { // every kernel has a worse metric at some level
		levels = append(levels, "O0", "O3", "O1", "Os")
	}
	for _, f.Level = range levels {
		levelError, err := f.buildCandidate(ctx)
		switch {
		case err != nil || levelError != nil && f.Level == "":
			return levelError, err
		case levelError != nil || len(f.Failures) == 0:
			continue
		case f.Level != "":
			f.workspace.Log.AddNote(fmt.Sprintf("Nothing fails at -O2, so the baseline is -%s.", f.Level))
		}
		return setupError, nil
	}
	f.Level, f.Failures = "", nil
	return setupError, nil
}

// buildCandidate sets the candidate's Build. It extends the recipe if the build lacks a generated header or a library.
func (f *finder) buildCandidate(ctx context.Context) (setupError *verdict.SetupError, err error) {
	f.Metric, f.GoodMeasurement = f.workspace.Metric, verdict.Measurement{}
	if err := f.inferCMakeOptions(ctx); err != nil {
		return nil, err
	}
	if err := f.resolveExpectedRun(ctx); err != nil {
		return nil, err
	}
	r := f.newRunner()
	p := r.Planner().PlanBaseline()
	p.BypassCache = f.IsFlaky
	var repeatPrefetcher trial.Prefetcher
	defer repeatPrefetcher.Close()
	f.Build, err = r.BuildWithPriority(ctx, p, probe.Blocking, func() {
		r.PrefetchProbes(ctx, planAxisProbes(r, f.options), probe.Speculative)
		if r.Policy().PrefetchRepeat {
			repeatProbe := p
			repeatProbe.Sample = 1 // the first probe of detectFlakiness
			repeatPrefetcher.Start(ctx, "",
				func(ctx context.Context) { _, _ = r.ExecuteProbe(ctx, repeatProbe, probe.Speculative) })
		}
	})
	if err != nil {
		return nil, err
	}
	isExtended, err := f.extendRecipe(ctx)
	if err != nil {
		return nil, err
	}
	if isExtended {
		repeatPrefetcher.CancelExcept()
		return f.buildCandidate(ctx)
	}
	setupError, err = findSetupError(ctx, f.newRunner())
	switch {
	case setupError != nil || err != nil:
		return setupError, err
	case f.Metric.Name != "":
		return f.evaluateMetric(ctx)
	case f.IsFlaky:
		return nil, f.retryUntilFailure(ctx, p)
	}
	return nil, f.detectFlakiness(ctx, p)
}

func (f *finder) retryUntilFailure(ctx context.Context, p probe.Probe) (err error) {
	const maxBuilds = 30
	r := f.newRunner()
	for buildCount := 1; err == nil && len(f.Failures) == 0 && buildCount < maxBuilds; buildCount++ {
		f.Build, err = r.Build(ctx, p)
	}
	return err
}

// detectFlakiness repeats p if it runs a program or a script, and sets IsFlaky if the number of failures varies.
func (f *finder) detectFlakiness(ctx context.Context, p probe.Probe) error {
	const maxRepeats, maxDuration = 7, 2 * time.Second
	_, hasRun := f.Outcome.Step(probe.Run)
	_, hasScript := f.Outcome.Step(probe.Script)
	r := f.newRunner()
	for elapsed := time.Duration(0); (hasRun || hasScript) && p.Sample < maxRepeats && elapsed < maxDuration; {
		p.Sample++
		repeatedBuild, err := r.Build(ctx, p)
		if err != nil {
			return err
		}
		if len(repeatedBuild.Failures) != len(f.Failures) {
			f.workspace.Log.AddNote("Identical builds gave different results, so the failure is treated as flaky.")
			f.IsFlaky = true
			if len(repeatedBuild.Failures) > len(f.Failures) {
				f.Build = repeatedBuild
			}
			return nil
		}
		elapsed += repeatedBuild.Outcome.Elapsed()
	}
	return nil
}

// planAxisProbes returns the axes' probes that do not depend on the baseline's outcome, the most informative first.
// It returns at most one for each idle worker.
func planAxisProbes(r *trial.Runner, options Options) (probes []probe.Probe) {
	if !r.Policy().PrefetchAxes {
		return nil
	}
	planner := r.Planner()
	if options.PrefetchLevels {
		for _, level := range listWorkaroundLevels(planner.PlanBaseline()) {
			probes = append(probes, planner.PlanChange(plugins.Change{Level: level}))
		}
	}
	for _, t := range r.ListToolchains() {
		if options.PrefetchToolchains && t.Name != r.Baseline().Toolchain.Name {
			probes = append(probes, planner.PlanChange(plugins.Change{Toolchain: t.Name}))
		}
	}
	return probes[:min(len(probes), max(0, r.Workspace().Settings.Jobs-1))]
}

// listWorkaroundLevels returns the levels that the opt axis builds in full, if p is one compiler command at -O0.
func listWorkaroundLevels(p probe.Probe) []string {
	if len(p.Steps) != 1 || !family.RunsOnlyCompilers(p) {
		return nil
	}
	program, args := p.Steps[0].Args[0], p.Steps[0].Args[1:]
	switch command := family.FindByProgram(program, nil).ParseCommand(program, args).ApplyEdits(p.Edits); {
	case command.Level() != "O0":
		return nil
	case len(command.Archs()) > 1:
		return []string{"O1"}
	}
	return []string{"O2", "O1"}
}
