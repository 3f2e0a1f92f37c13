package trial

import (
	"context"

	"github.com/rbisect/rbisect/internal/experiment/runlog"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/internal/verdict/sampling"
	"github.com/rbisect/rbisect/plugins"
)

// A Case classifies builds for one failure and its follow-on errors. It is safe for concurrent use.
type Case struct {
	Scope
	// Number is the failure's 1-based index in the report.
	Number int

	runner  *Runner
	history *history // shared by all axes
	axis    string
	// errorChance is the sum of the probabilities that a point which this axis confirmed as good is bad.
	errorChance *probabilitySum
	// thresholdRange, if not nil, replaces the metric's threshold with one between its two values.
	thresholdRange *plugins.ValueRange
}

// NewCase returns the case for group, which was seen in a build with buildFailures.
func (r *Runner) NewCase(group verdict.Group, number int, buildFailures []verdict.Failure) *Case {
	return &Case{
		Scope: newScope(r.Baseline(), group[0], buildFailures), Number: number,
		runner: r, history: newHistory(group[1:]), errorChance: &probabilitySum{},
	}
}

// Runner returns the runner that executes the case's probes.
func (c *Case) Runner() *Runner { return c.runner }

// WithAxis returns a copy of c that logs its trials under axis, and accumulates a separate errorChance.
func (c *Case) WithAxis(axis string) *Case {
	derivedCase := *c
	derivedCase.axis, derivedCase.errorChance = axis, &probabilitySum{}
	return &derivedCase
}

// WithAnyProcess returns a copy of c for probes that run a single process, possibly on another file than the build's.
func (c *Case) WithAnyProcess() *Case {
	derivedCase := *c
	derivedCase.AnyProcess = true
	return &derivedCase
}

// WithThreshold returns a copy of c whose metric has a threshold between the two values.
func (c *Case) WithThreshold(values plugins.ValueRange) *Case {
	derivedCase := *c
	derivedCase.thresholdRange = &values
	return &derivedCase
}

// PlanPoint returns the cheapest probe that decides the failure at point.
func (c *Case) PlanPoint(point Point) probe.Probe { return c.runner.planner.PlanPoint(c.Scope, point) }

func (c *Case) resolveMetric() verdict.MetricSymptom {
	m, values := c.runner.Baseline().Metric, c.thresholdRange
	if values == nil {
		return m
	}
	m.Threshold, m.Inclusive = (values.Better+values.Worse)/2, false
	if m.IsNoisy() {
		m.Threshold = sampling.ComputeThreshold(values.Better, values.Worse)
	}
	return m
}

// ExtractMeasurement returns the metric's value in build, or nil if the failure is not a metric or build has no value.
func (c *Case) ExtractMeasurement(build verdict.Build) *plugins.Measurement {
	measurement := build.Measurement
	if c.Kind != plugins.KindMetric || measurement.Runs == 0 {
		return nil
	}
	return &plugins.Measurement{Value: measurement.Value, Low: measurement.Low, High: measurement.High}
}

// DetectFailingSide returns the side, host or device, to which a front-end error is confined, or "" if there is none.
func (c *Case) DetectFailingSide(ctx context.Context) (verdict.Side, error) {
	baseline := c.runner.Baseline()
	side, isComplete := c.FindFailingSide(baseline.Build)
	if isComplete {
		return side, nil
	}
	p := baseline.Probe
	if c.hasStandaloneJobs() {
		p = replaceStepsWithJobs(p, c.ListJobs())
	}
	build, err := c.runner.BuildWithPriority(ctx, enableEveryFrontEnd(p), probe.Required, nil)
	if err != nil {
		return "", err
	}
	side, _ = c.FindFailingSide(build)
	return side, nil
}

// Group returns the failure, followed by the follow-on errors that no trial has shown to be independent.
func (c *Case) Group() verdict.Group {
	return append(verdict.Group{c.Failure}, c.history.listFollowOnErrors()...)
}

// ListMessageVariants returns the other messages with which trials have reported the failure at its location.
func (c *Case) ListMessageVariants() []string { return c.history.listMessageVariants() }

// SetReproducer stores p, a probe of llc and opt that reproduces the failure, unless one is stored already.
func (c *Case) SetReproducer(p probe.Probe) { c.history.reproducer.CompareAndSwap(nil, &p) }

// Reproducer returns the probe of SetReproducer, or nil.
func (c *Case) Reproducer() *probe.Probe { return c.history.reproducer.Load() }

// ReportProgress reports the number of points that remain in the axis's search.
func (c *Case) ReportProgress(remainingCount int) {
	c.runner.workspace.Log.ReportRemaining(c.Number, c.axis, remainingCount)
}

// LogTrial adds a trial to the log.
func (c *Case) LogTrial(label runlog.Label, result Result) {
	if c.thresholdRange != nil && result.Measurement.Runs > 0 {
		// The report shows only the baseline's threshold.
		result.Verdict, result.Reason = c.ClassifyBuild(c.runner.AnalyzeRecord(result.BuildRecord,
			c.runner.Baseline().Metric))
	}
	entry := runlog.Entry{
		Failure: c.Number, Axis: c.axis, Label: label,
		Verdict: result.Verdict, Reason: result.Reason, Probe: result.Probe, Outcome: result.Outcome,
	}
	if c.Kind == plugins.KindMetric {
		entry.Measurement = result.Measurement
	}
	c.runner.workspace.Log.AddTrial(entry)
}
