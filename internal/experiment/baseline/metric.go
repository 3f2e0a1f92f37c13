package baseline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sourcegraph/conc/iter"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/metric"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/internal/verdict/sampling"
	"github.com/rbisect/rbisect/plugins"
)

// evaluateMetric analyzes the candidate's build for its metric, after deriving a threshold if the settings have none.
// setupError is not nil if the build has no value for the metric.
func (c *candidate) evaluateMetric(ctx context.Context) (setupError *verdict.SetupError, err error) {
	if c.Measurement.SetupError != nil || len(c.Measurement.Samples) == 0 {
		// A build or program that fails before it yields a value is itself the failure.
		if len(c.Failures) == 0 {
			setupError = c.Measurement.SetupError
		}
		return setupError, nil
	}
	var estimate sampling.Estimate
	if !c.Metric.HasThreshold {
		if estimate, err = c.deriveThreshold(ctx); err != nil || !c.Metric.HasThreshold {
			return nil, err
		}
	} else if c.Metric.Source == metric.Compiler {
		c.Metric.SubjectFilter = c.Measurement.Samples[0].Subject
	}
	r := c.newRunner()
	c.SampledEstimate = estimate
	c.Build = r.AnalyzeRecord(c.BuildRecord, c.Metric)
	if estimate.Runs == 0 {
		if c.Build, err = r.MeasureBuild(ctx, c.Build, c.Metric, trial.ProofSamples); err != nil {
			return nil, err
		}
	}
	switch measurement := c.Measurement; {
	case measurement.SetupError != nil:
		c.logMetricNote(measurement.SetupError.Reason)
	case !c.Metric.IsBad(measurement.Value):
		c.logMetricNote(c.Metric.FormatMeasurement(measurement.Samples[0].Title(), measurement.Value))
	}
	return setupError, nil
}

func (c *candidate) logMetricNote(clause string) {
	c.workspace.Log.AddNote(english.FormatSentence("with " + c.Toolchain.Name + ", " +
		c.newRunner().ExpandPlaceholders(clause)))
}

// deriveThreshold sets the metric's threshold from the reference build with the best value. It sets none if the
// candidate is no worse. For a noisy metric, it returns the estimate from the candidate's samples.
func (c *candidate) deriveThreshold(ctx context.Context) (estimate sampling.Estimate, err error) {
	r := c.newRunner()
	bestRegression, err := selectReference(ctx, r)
	if err != nil {
		return estimate, err
	}
	m, threshold, isSignificant := c.Metric, bestRegression.goodValue, true
	m.SubjectFilter = bestRegression.subject
	if m.IsNoisy() {
		var goodEstimate sampling.Estimate
		goodEstimate, estimate, isSignificant, err = sampling.CompareSeries(
			r.NewSeries(ctx, bestRegression.build.BuildRecord, m, trial.ProofSamples), r.NewSeries(ctx, c.BuildRecord, m,
				trial.ProofSamples))
		bestRegression.goodValue, bestRegression.badValue = goodEstimate.Value, estimate.Value
		threshold = sampling.ComputeThreshold(bestRegression.goodValue, bestRegression.badValue)
	}
	if sampleErr, ok := errors.AsType[trial.SampleError](err); ok {
		return estimate, hint.WrapError(fmt.Errorf("%w: %s", ErrUnbuildable, sampleErr.Reason), sampleErr.Hint)
	}
	if err != nil {
		return estimate, err
	}
	if isWorse := bestRegression.computeExcess(m) > 0; !isSignificant || !isWorse {
		relation := "which is no worse than"
		if isWorse {
			relation = fmt.Sprintf("which %d runs could not tell from", estimate.Runs)
		}
		c.logMetricNote(fmt.Sprintf("%s, %s %s %s",
			m.FormatMeasurement(bestRegression.subject.Title(),
				bestRegression.badValue), relation, m.Unit.Format(bestRegression.goodValue), bestRegression.label))
		return estimate, nil
	}
	m.HasThreshold, m.Threshold = true, threshold
	m.GoodEndpoint, m.GoodValue = bestRegression.label, bestRegression.goodValue
	c.Metric, c.GoodMeasurement = m, bestRegression.build.Measurement
	return estimate, nil
}

// A reference is a build that the baseline's metric is compared with.
type reference struct {
	label  string // describes the reference build, such as "with rocm-6.0"
	change plugins.Change
	build  verdict.Build
}

// A regression is the difference in one subject's metric between a reference and the baseline.
type regression struct {
	reference
	subject             verdict.Subject
	goodValue, badValue float64
}

func (r regression) computeExcess(m verdict.MetricSymptom) float64 {
	return m.ComputeExcess(r.badValue, r.goodValue)
}

// selectReference returns the largest regression of the baseline against any reference.
func selectReference(ctx context.Context, r *trial.Runner) (largestRegression regression, err error) {
	references, err := buildReferences(ctx, r)
	m := r.Baseline().Metric
	for _, ref := range references {
		currentRegression, found := findLargestRegression(m, r.Baseline().Measurement.Samples, ref)
		if found && m.IsNoisy() && len(references) > 1 && err == nil {
			// These samples only select the reference. Reusing them would count the selection bias as a difference.
			var estimate sampling.Estimate
			m.SubjectFilter = currentRegression.subject
			estimate, err = r.NewSeries(ctx, ref.build.BuildRecord, m, trial.SearchSamples).EstimateQuickly()
			currentRegression.goodValue = estimate.Value
		}
		if found &&
			(largestRegression.label == "" || currentRegression.computeExcess(m) > largestRegression.computeExcess(m)) {
			largestRegression = currentRegression
		}
	}
	if err == nil && largestRegression.label == "" {
		err = hint.New("the failing build and its good end have no kernel or source in common",
			"give a threshold, as in --metric '"+m.Name+m.Operator()+"N'")
	}
	return largestRegression, err
}

// buildReferences returns the build at --good, or else the builds with the other toolchains that yield a value.
func buildReferences(ctx context.Context, r *trial.Runner) (references []reference, err error) {
	w, b := r.Workspace(), r.Baseline()
	var requestedReferences []reference
	if w.GoodRevision != "" {
		requestedReferences = []reference{{label: "at " + w.Settings.Good, change: plugins.Change{Revision: w.GoodRevision}}}
	}
	for _, t := range r.ListToolchains() {
		if w.GoodRevision == "" && t.Name != b.Toolchain.Name {
			requestedReferences = append(requestedReferences,
				reference{label: "with " + t.Name, change: plugins.Change{Toolchain: t.Name}})
		}
	}
	builds, err := iter.MapErr(requestedReferences, func(ref *reference) (verdict.Build, error) {
		return r.Build(ctx, r.Planner().PlanChange(ref.change))
	})
	if err != nil {
		return nil, err
	}
	var reasons strings.Builder
	for i, ref := range requestedReferences {
		ref.build = builds[i]
		switch build := ref.build; {
		case len(build.Measurement.Samples) > 0:
			references = append(references, ref)
		case len(build.Failures) > 0:
			reasons.WriteString("\n  " + ref.label + ": " + english.ExtractFirstLine(build.Failures[0].Problem.Message))
		default:
			setupError := cmp.Or(build.Measurement.SetupError, build.SetupError)
			reasons.WriteString("\n  " + ref.label + ": " + english.ExtractFirstLine(setupError.Reason))
		}
	}
	if len(references) == 0 {
		err = hint.New("there is no good end to compare "+b.Metric.Name+" with"+r.ExpandPlaceholders(reasons.String()),
			fmt.Sprintf("name a revision with --good or releases with --toolchains, or give a threshold in quotes, "+
				"as in --metric '%s%sN'", b.Metric.Name, b.Metric.Operator()))
	}
	return references, err
}

// findLargestRegression returns the subject among the baseline's samples whose metric is worst relative to ref.
func findLargestRegression(
	m verdict.MetricSymptom, samples []verdict.Sample, ref reference,
) (largestRegression regression, found bool) {
	referenceSamples := ref.build.Measurement.Samples
	for _, sample := range samples {
		// A kernel's template arguments may differ between revisions, so they are ignored if the name stays unique.
		subject := verdict.Subject{Name: strings.Split(sample.Name, "<")[0], Target: sample.Target}
		isOtherInstance := func(otherSample verdict.Sample) bool {
			return subject.MatchesName(otherSample.Name) && otherSample.Name != sample.Name
		}
		if slices.ContainsFunc(samples, isOtherInstance) {
			subject = sample.Subject
		}
		i := slices.IndexFunc(referenceSamples, func(otherSample verdict.Sample) bool {
			return subject.MatchesName(otherSample.Name) && otherSample.Target == sample.Target
		})
		if i < 0 {
			continue
		}
		currentRegression := regression{ref, subject, referenceSamples[i].Value, sample.Value}
		if !found || currentRegression.computeExcess(m) > largestRegression.computeExcess(m) {
			largestRegression, found = currentRegression, true
		}
	}
	return largestRegression, found
}
