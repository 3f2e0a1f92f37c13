package trial

import (
	"context"

	"github.com/rbisect/rbisect/internal/experiment/runlog"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/internal/verdict/signature"
	"github.com/rbisect/rbisect/plugins"
)

// A Request is one trial to run.
type Request struct {
	// Label names the trial in the log. A trial with an empty label is not logged.
	Label    runlog.Label
	Probe    probe.Probe
	Priority probe.PriorityLevel
	// IsStep is true if the verdict is an intermediate search step, and will be confirmed before it is reported.
	IsStep bool
	// OnQueued, if not nil, is called once Probe is queued. It is not called for a cache hit or a cache bypass.
	OnQueued func()
}

// A Result is a verdict, with the build that it was derived from.
type Result struct {
	Verdict plugins.Verdict
	Reason  string // set for Other and Untestable
	verdict.Build
}

// RunTrial executes the probe of request, classifies the outcome and logs the trial.
func (c *Case) RunTrial(ctx context.Context, request Request) (result Result, err error) {
	if c.runner.Baseline().IsFlaky {
		result, err = c.classifyFlakyProbe(ctx, request)
	} else {
		result, err = c.classifyProbe(ctx, request)
		// Concurrent builds may have caused the timeout.
		isTimeout := err == nil && c.Kind == plugins.KindHang && result.Verdict == plugins.Bad && result.Outcome.TimedOut()
		if isTimeout && !request.IsStep {
			request.Probe.Exclusive = true
			result, err = c.classifyProbe(ctx, request)
		}
	}
	if err != nil {
		return result, err
	}
	// Hundreds of a search's commits may share one build, which is logged once.
	if !request.IsStep || result.Outcome.ID == "" || c.history.addLoggedBuild(c.axis, result.Outcome.ID) {
		c.LogTrial(request.Label, result)
	}
	return result, nil
}

// classifyProbe returns the verdict of one build.
func (c *Case) classifyProbe(ctx context.Context, request Request) (Result, error) {
	build, err := c.buildUntilConclusive(ctx, request)
	if err != nil {
		return Result{}, err
	}
	probeToolchain, _ := c.runner.workspace.Releases.Toolchains.Get(request.Probe.Toolchain)
	if probeToolchain.Name != c.runner.Baseline().Toolchain.Name {
		if compiler := c.FindExternalCompiler(probeToolchain, build.Outcome); compiler != "" {
			return Result{Verdict: plugins.Untestable, Reason: "it does not supply " + compiler, Build: build}, nil
		}
	}
	result := Result{Build: build}
	result.Verdict, result.Reason = c.ClassifyBuild(build)
	c.markIndependentErrors(result)
	found, isPresent := c.FindFailure(build)
	if isPresent && c.Kind == plugins.KindError && !signature.IsSameFailure(c.Problem, found.Problem) {
		c.history.addMessageVariant(found.Problem.Message)
	}
	return result, nil
}

// buildUntilConclusive executes the probe of request. It executes a modified probe if the toolchain selected another
// GPU target, if a compiler was terminated before it printed the failure, or if the driver skipped a front end.
func (c *Case) buildUntilConclusive(ctx context.Context, request Request) (verdict.Build, error) {
	p := request.Probe
	executeProbe := func(p probe.Probe) (verdict.Build, error) {
		return c.runner.BuildWithPriority(ctx, p, request.Priority, request.OnQueued)
	}
	build, err := executeProbe(p)
	if err == nil && p.Edits.Arch == "" && p.Toolchain != c.runner.Baseline().Toolchain.Name {
		if arch := c.findMissedArch(build.Outcome); arch != "" {
			p.Edits.Arch = arch
			build, err = executeProbe(p)
		}
	}
	if _, isPresent := c.FindFailure(build); err == nil && !isPresent && isStoppedEarly(build) {
		p.Capture.StopAt = nil // the signature matched an error on another line
		build, err = executeProbe(p)
	}
	if err == nil && c.NeedsEveryFrontEnd(build) {
		build, err = executeProbe(enableEveryFrontEnd(p))
	}
	if err != nil || c.Kind != plugins.KindMetric {
		return build, err
	}
	sampleSet := ProofSamples
	if request.IsStep {
		sampleSet = SearchSamples
	}
	return c.runner.MeasureBuild(ctx, build, c.resolveMetric(), sampleSet)
}

// markIndependentErrors marks each follow-on error whose verdict in result is the opposite of the first error's.
func (c *Case) markIndependentErrors(result Result) {
	isDecided := func(v plugins.Verdict) bool { return v == plugins.Good || v == plugins.Bad }
	if c.AnyProcess || !isDecided(result.Verdict) || isStoppedEarly(result.Build) {
		return
	}
	for i, followOn := range c.history.listFollowOnErrors() {
		matcher := verdict.FailureMatcher{Failure: followOn, BaselineFailures: c.BaselineFailures}
		_, isPresent := matcher.FindFailure(result.Build)
		if isPresent == (result.Verdict == plugins.Bad) && matcher.Stage != probe.StageSetUp {
			continue
		}
		followOnVerdict, _ := matcher.ClassifyBuild(result.Build)
		if followOnVerdict != result.Verdict && isDecided(followOnVerdict) {
			c.history.markIndependent(i)
		}
	}
}
