// Package prober implements the SDK's Failure and Prober for a case. Built-in axes and plugins share these
// implementations.
package prober

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/rbisect/rbisect/internal/experiment/releases"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/experiment/workspace"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/plugins"
)

// A Prober runs the trials of one axis on one failure.
type Prober struct {
	trialCase *trial.Case
	runner    *trial.Runner
	workspace *workspace.Workspace

	lookahead *lookahead
	passes    *passInspector
	manifests *manifestCache
}

// New returns a prober for c, which must have an axis. Speculative builds are canceled with ctx, or by Close.
func New(ctx context.Context, c *trial.Case) *Prober {
	return &Prober{
		trialCase: c, runner: c.Runner(), workspace: c.Runner().Workspace(),
		lookahead: &lookahead{ctx: ctx, runner: c.Runner()},
		passes:    &passInspector{trialCase: c, runner: c.Runner(), pipelines: map[string]*limitedPipeline{}},
		manifests: &manifestCache{byName: map[string]releases.Manifest{}},
	}
}

// Close cancels the speculative builds, and waits for them.
func (p *Prober) Close() { p.lookahead.prefetcher.Close() }

// A plan is the probe for a change, with the case that classifies its outcome.
type plan struct {
	probe      probe.Probe
	classifier *trial.Case
	// pipeline is set for a change with a pass limit.
	pipeline *limitedPipeline
	// knownPasses is set if the probe suppresses the list of pass runs. It holds the pass runs that the process would
	// have printed.
	knownPasses *probe.Passes
	// isSingleProcess means that one process replaces the build, although the change has no pass limit.
	isSingleProcess bool
}

// Try implements plugins.Prober.
func (p *Prober) Try(ctx context.Context, change plugins.Change) (plugins.Trial, error) {
	if change.Hints.Extent == plugins.Preprocess {
		return p.preprocessSource(ctx, change)
	}
	release, err := p.resolveChange(ctx, &change)
	if err != nil {
		return convertFetchError(err)
	}
	defer release()
	trialPlan, err := p.planChange(ctx, change)
	if err != nil {
		return plugins.Trial{}, err
	}
	request, finishRequest := p.newRequest(ctx, change, trialPlan.probe)
	result, err := trialPlan.classifier.RunTrial(ctx, request)
	finishRequest()
	if err != nil {
		return plugins.Trial{}, err
	}
	convertedTrial := p.convertResult(result)
	if trialPlan.pipeline != nil {
		convertedTrial.LastPass = trialPlan.pipeline.recordLastPass(*change.Limit, trialPlan.knownPasses, result.Outcome)
	}
	switch {
	case change.Hints.Step || change.WithoutPass != "":
	case trialPlan.pipeline != nil:
		convertedTrial.Command = p.trialCase.FormatPointCommand(trialPlan.pipeline.BuildLimitPoint(change.Limit.Runs))
	case trialPlan.isSingleProcess:
		convertedTrial.Command, convertedTrial.Partial = p.trialCase.FormatPointCommand(trial.Point{Change: change}), true
	default:
		convertedTrial.Command = p.trialCase.FormatCommand(result)
	}
	return convertedTrial, nil
}

// convertFetchError returns an untestable trial if err is a toolchain's failed download, and otherwise err.
func convertFetchError(err error) (plugins.Trial, error) {
	if errors.Is(err, releases.ErrFetchFailed) {
		return plugins.Trial{Verdict: plugins.Untestable, Reason: err.Error()}, nil
	}
	return plugins.Trial{}, err
}

// preprocessSource returns a trial whose Build is the hash of the preprocessed source. It returns an empty trial if
// change affects more than the level and the GPU target.
func (p *Prober) preprocessSource(ctx context.Context, change plugins.Change) (plugins.Trial, error) {
	remainingChange := change
	remainingChange.Level, remainingChange.Arch = "", ""
	if !IsBaseline(remainingChange) {
		return plugins.Trial{}, nil
	}
	hash, err := p.trialCase.HashPreprocessedSource(ctx, change.Level, change.Arch)
	return plugins.Trial{Build: hash}, err
}

// resolveChange validates the revision and toolchain of change, which may come from a plugin. It downloads the
// toolchain if necessary, and protects it from eviction until release is called.
func (p *Prober) resolveChange(ctx context.Context, change *plugins.Change) (release func(), err error) {
	if err := p.resolveRevision(change); err != nil || change.Toolchain == "" {
		return func() {}, err
	}
	if release, err = p.workspace.Releases.AcquireToolchain(ctx, change.Toolchain); err == nil {
		t, _ := p.workspace.Releases.Toolchains.Get(change.Toolchain)
		p.manifests.loadManifest(t)
	}
	return release, err
}

func (p *Prober) resolveRevision(change *plugins.Change) (err error) {
	library, revision := p.workspace.Project.Library, change.Revision
	if revision == "" {
		return nil
	}
	if library == nil {
		return fmt.Errorf("there is no library with a revision %q", revision)
	}
	// A search requests thousands of commits by their full hashes, which can be resolved without a git process.
	if len(revision) == len(p.workspace.BadRevision) && strings.Trim(revision, "0123456789abcdef") == "" {
		if _, err := library.ReadCommit(revision); err == nil {
			return nil
		}
	}
	change.Revision, err = library.ResolveRevision(revision)
	return err
}

func (p *Prober) planChange(ctx context.Context, change plugins.Change) (trialPlan plan, err error) {
	switch {
	case change.Limit != nil:
		trialPlan, err = p.passes.planLimit(ctx, change)
	case change.WithoutPass != "":
		trialPlan, err = p.passes.planPassRemoval(ctx, change.WithoutPass)
	default:
		trialPlan, err = p.passes.shareLevelBuild(ctx, change, plan{
			probe: p.trialCase.PlanPoint(p.selectExtent(change)), classifier: p.trialCase,
		})
	}
	if err == nil && change.Between != nil {
		trialPlan.classifier = trialPlan.classifier.WithThreshold(*change.Between)
	}
	return trialPlan, err
}

// selectExtent returns the point for change, with the extent of the build that its hints request.
func (p *Prober) selectExtent(change plugins.Change) trial.Point {
	point := trial.Point{Change: change}
	switch change.Hints.Extent {
	case plugins.Quick:
		point.Partial, point.Sliced = true, change.Revision != "" && change.Level == ""
	case plugins.Proof:
		point.FullBuild, point.Partial = true, p.runner.Planner().AllowsPartialProof(p.trialCase.Scope)
	default:
		point.FullBuild = change.Revision != ""
	}
	return point
}

// newRequest returns the request for change, and a function to call after the trial.
func (p *Prober) newRequest(
	ctx context.Context, change plugins.Change, trialPlan probe.Probe,
) (request trial.Request, finishRequest func()) {
	hints := change.Hints
	if hints.Left > 0 {
		p.trialCase.ReportProgress(hints.Left)
	}
	request = trial.Request{Label: labelChange(change), Probe: trialPlan, Priority: probe.Required, IsStep: hints.Step}
	if hints.Step {
		request.Priority = probe.Blocking
		request.OnQueued, finishRequest = p.lookahead.attachToStep(trialPlan, func() []probe.Probe {
			return p.planNextProbes(ctx, hints.Next)
		})
		return request, finishRequest
	}
	if changesOnlyLevel(change) {
		request.Priority = probe.Immediate // an optimization level is the fastest workaround to find
	} else if hints.Urgent {
		request.Priority = probe.Blocking
	}
	// The search that started the speculative builds has ended. One of them may be this probe, so they are canceled only
	// after this request has joined it.
	request.OnQueued = func() { p.lookahead.prefetcher.CancelExcept() }
	return request, request.OnQueued
}

// planNextProbes returns the probes for changes, except those that are invalid or need a download.
func (p *Prober) planNextProbes(ctx context.Context, changes []plugins.Change) (probes []probe.Probe) {
	for _, change := range changes {
		_, isInstalled := p.workspace.Releases.Toolchains.Get(change.Toolchain)
		if change.Toolchain != "" && !isInstalled || p.resolveRevision(&change) != nil {
			continue
		}
		if trialPlan, err := p.planChange(ctx, change); err == nil {
			probes = append(probes, trialPlan.probe)
		}
	}
	return probes
}

func (p *Prober) convertResult(result trial.Result) plugins.Trial {
	convertedTrial := plugins.Trial{
		Verdict: result.Verdict, Reason: p.runner.ExpandPlaceholders(result.Reason), Build: result.Outcome.ID,
		Partial: len(result.Probe.Edits.Only) > 0, Measured: p.trialCase.ExtractMeasurement(result.Build),
	}
	if result.Verdict == plugins.Good || convertedTrial.Measured != nil {
		convertedTrial.NewFailure = p.runner.ExpandPlaceholders(p.trialCase.DescribeNewFailure(result.Build))
	}
	return convertedTrial
}
