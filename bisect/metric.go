package bisect

import (
	"cmp"
	"slices"

	"github.com/rbisect/rbisect/internal/axes"
	"github.com/rbisect/rbisect/internal/experiment/runlog"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/internal/verdict/sampling"
	"github.com/rbisect/rbisect/plugins"
)

// A Metric is the measured value that constitutes a failure. Its values are in seconds or bytes, as Unit specifies.
type Metric struct {
	Name string `json:"name"`
	Unit string `json:"unit,omitempty"`
	// A value is bad if the expression "value Operator Threshold" is true. Operator is a comparison such as ">".
	Operator  string  `json:"operator"`
	Threshold float64 `json:"threshold"`
	// Value is the metric's value at the baseline. WithFix is its value with the fix, and is set by Verify.
	Value   float64  `json:"value"`
	WithFix *float64 `json:"with_fix,omitempty"`
	// Runs counts the baseline's runs of a noisy metric, and Confidence is the minimum probability that a verdict is
	// correct.
	Runs       int     `json:"runs,omitempty"`
	Confidence float64 `json:"confidence,omitempty"`
	// Kernels lists the kernels that exceed the threshold or have regressed, the worst first. ComparedWith names the
	// source of their earlier values, as in "with rocm-5.7.1".
	Kernels      []Kernel `json:"kernels,omitempty"`
	ComparedWith string   `json:"compared_with,omitempty"`
}

// A Kernel is the metric of one kernel for one GPU.
type Kernel struct {
	Name   string   `json:"name"`
	Target string   `json:"target"`
	Value  float64  `json:"value"`
	Before *float64 `json:"before,omitempty"`
}

// describeMetric builds the Metric of c from the current findings of failure. It returns nil for a non-metric failure.
func (s *session) describeMetric(c *trial.Case, failure *Failure) *Metric {
	baseline := s.runner.Baseline()
	m, measurement := baseline.Metric, baseline.Measurement
	if c.Kind != plugins.KindMetric || measurement.Runs == 0 {
		return nil
	}
	metric := &Metric{
		Name: m.Name, Unit: string(m.Unit), Operator: m.Operator(), Threshold: m.Threshold, Value: measurement.Value,
	}
	if m.IsNoisy() {
		metric.Runs, metric.Confidence = measurement.Runs, sampling.Confidence
		return metric
	}
	referenceSamples, referenceLabel := baseline.GoodMeasurement.Samples, m.GoodEndpoint
	if referenceLabel == "" {
		referenceSamples, referenceLabel = s.findLastGoodSamples(c, failure)
	}
	m.SubjectFilter = verdict.Subject{}
	all, _ := m.ExtractSamples(baseline.Probe, baseline.Outcome)
	metric.Kernels, metric.ComparedWith = listRegressedKernels(m, all, referenceSamples), referenceLabel
	return metric
}

// findLastGoodSamples returns the samples at the good side of the commit's boundary, or else of the toolchain's.
func (s *session) findLastGoodSamples(
	c *trial.Case, failure *Failure,
) (samples []verdict.Sample, referenceLabel string) {
	var commit, release string
	if finding := failure.Axes[axes.Commit]; finding.Status == plugins.Found && !finding.Uncommitted {
		if parents, _ := s.workspace.Project.Library.Parents(finding.FirstBad); len(parents) > 0 {
			commit = parents[0]
		}
	}
	releases := failure.Axes[axes.Toolchain]
	for i, point := range releases.Points {
		if goodReleases := releases.Points[:i].FilterNames(plugins.Good); point.Name == releases.FirstBad &&
			len(goodReleases) > 0 {
			release = goodReleases[len(goodReleases)-1]
		}
	}
	for _, t := range s.listMeasuredTrials(c.Number) {
		if t.Commit == commit && commit != "" {
			return t.Measurement.Samples, "at " + t.Name
		} else if t.Axis == axes.Toolchain && t.Key == release {
			samples, referenceLabel = t.Measurement.Samples, "with "+release
		}
	}
	return samples, referenceLabel
}

// listRegressedKernels returns the kernels that have regressed, and those that exceed an explicit threshold.
func listRegressedKernels(m verdict.MetricSymptom, samples, referenceSamples []verdict.Sample) (kernels []Kernel) {
	const maxKernels = 50
	computeExcess := func(k Kernel) float64 {
		if k.Before == nil {
			return m.ComputeExcess(k.Value, m.Threshold)
		}
		return m.ComputeExcess(k.Value, *k.Before)
	}
	for _, sample := range samples {
		kernel := Kernel{Name: sample.Name, Target: sample.Target, Value: sample.Value}
		if i := slices.IndexFunc(referenceSamples,
			func(r verdict.Sample) bool { return r.Subject == sample.Subject }); i >= 0 {
			kernel.Before = &referenceSamples[i].Value
		}
		if kernel.Before != nil && computeExcess(kernel) > 0 || m.GoodEndpoint == "" && m.IsBad(kernel.Value) {
			kernels = append(kernels, kernel)
		}
	}
	slices.SortStableFunc(kernels, func(a, b Kernel) int { return cmp.Compare(computeExcess(b), computeExcess(a)) })
	return kernels[:min(len(kernels), maxKernels)]
}

func (s *session) listMeasuredTrials(failure int) []runlog.Entry {
	return slices.DeleteFunc(s.log.Trials(), func(t runlog.Entry) bool {
		return t.Failure != failure || t.Measurement.Runs == 0
	})
}

// collectValues returns the metric values of an axis's trials, with a fix or without one. If the axis has points, only
// the trials at those points count.
func (s *session) collectValues(c *trial.Case, axis string, points plugins.Points, withFix bool) map[string]float64 {
	var values map[string]float64
	for _, t := range s.listMeasuredTrials(c.Number) {
		isPoint := slices.ContainsFunc(points, func(point plugins.Point) bool { return point.Name == t.Key })
		if t.Axis != axis || t.WithFix != withFix || len(points) > 0 && !isPoint {
			continue
		}
		if values == nil {
			values = map[string]float64{}
		}
		values[cmp.Or(t.Commit, s.runner.ExpandPlaceholders(t.Key))] = t.Measurement.Value
	}
	return values
}
