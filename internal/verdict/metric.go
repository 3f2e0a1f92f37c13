package verdict

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/metric"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/verdict/sampling"
	"github.com/rbisect/rbisect/plugins"
)

// MetricSymptom is the symptom of a metric that violates a threshold. The zero value detects nothing.
type MetricSymptom struct {
	metric.Limit
	// Kernels, if set, selects the kernels to measure. Pattern captures the number that the program prints.
	Kernels *regexp.Regexp
	Pattern string
	// SubjectFilter, if set, is the only kernel or compile job to measure.
	SubjectFilter Subject
	// GoodEndpoint describes the source of GoodValue, as in "with clang-15", if the threshold is derived from it.
	GoodEndpoint string
	GoodValue    float64
}

// A Subject is the entity that a metric measures: a kernel for one GPU, a compile job, or the program.
type Subject struct{ Name, Target string }

// A Sample is the metric value of one subject in one build.
type Sample struct {
	Subject
	Value        float64
	Processes    []probe.ProcessID
	scratchBytes float64
}

// A Measurement holds the metric values of a build.
type Measurement struct {
	// Samples has the selected subjects, sorted from worst to best.
	Samples []Sample
	// Estimate is the value of the worst subject. Its Runs is 0 if the value is unknown.
	sampling.Estimate
	// SetupError is the reason that a completed build is neither good nor bad.
	SetupError *SetupError
}

// ConfigureCapture implements Symptom.
func (m MetricSymptom) ConfigureCapture(capture *probe.CaptureOptions) {
	if m.Name != "" {
		capture.Kernels, capture.Cost = m.Source == metric.Kernel, m.Source == metric.Compiler
		capture.NumberPattern = m.Pattern
	}
}

func (m MetricSymptom) measureBuild(record BuildRecord) (measurement Measurement) {
	if m.Name == "" {
		return measurement
	}
	measurement.Samples, measurement.SetupError = m.ExtractSamples(record.Probe, record.Outcome)
	if measurement.SetupError != nil {
		return measurement
	}
	measurement.Estimate = sampling.NewExactEstimate(measurement.Samples[0].Value)
	if m.IsNoisy() {
		measurement.Estimate = record.SampledEstimate // a single run is not significant
	}
	if measurement.Runs > 0 && m.HasThreshold && !measurement.IsConclusive(m.Threshold) {
		measurement.SetupError = &SetupError{wasTestable: true,
			Reason: fmt.Sprintf("%s, which %d runs could not tell from %s",
				m.FormatMeasurement(measurement.Samples[0].Title(),
					measurement.Value), measurement.Runs, m.Unit.Format(m.Threshold))}
	}
	return measurement
}

// Title returns the name of s for use in a message.
func (s Subject) Title() string {
	if s.Target == "" {
		return path.Base(s.Name)
	}
	return "kernel " + english.TruncateText(s.Name, 120)
}

// FindFailures implements Symptom.
func (m MetricSymptom) FindFailures(build Build) []Failure {
	measurement := build.Measurement
	if measurement.Runs == 0 || measurement.SetupError != nil || !m.IsBad(measurement.Value) {
		return nil
	}
	worstSample := measurement.Samples[0]
	failure := Failure{Kind: plugins.KindMetric, Stage: probe.StageBackEnd, worstSample: worstSample}
	if m.Source == metric.Program {
		failure.Stage = probe.StageRun
	}
	for i, sample := range measurement.Samples {
		for _, id := range sample.Processes {
			if (i == 0 || !m.IsNoisy() && m.IsBad(sample.Value)) && !slices.Contains(failure.Processes, id) {
				failure.Processes = append(failure.Processes, id)
			}
		}
	}
	phrasesByOperator := map[string]string{">": "more than", ">=": "at least", "<": "less than", "<=": "at most"}
	comparison := "which is " + phrasesByOperator[m.Operator()] + " " + m.Unit.Format(m.Threshold)
	if m.GoodEndpoint != "" {
		comparison = "against " + m.Unit.Format(m.GoodValue) + " " + m.GoodEndpoint
	}
	failure.Problem.Message = m.FormatMeasurement(worstSample.Title(), measurement.Value) + ", " + comparison
	return []Failure{failure}
}

// ExtractSamples returns the metric values in outcome, sorted from worst to best, or the reason that there are none.
func (m MetricSymptom) ExtractSamples(
	p probe.Probe, outcome *probe.Outcome,
) (samples []Sample, setupError *SetupError) {
	switch m.Source {
	case metric.Kernel:
		samples, setupError = m.extractKernelSamples(outcome)
	case metric.Compiler:
		samples, setupError = m.extractJobSamples(outcome)
	case metric.Program:
		samples, setupError = m.extractRunSamples(outcome)
	}
	if setupError != nil {
		return nil, setupError
	}
	if filter := m.SubjectFilter; filter.Name != "" {
		samples = slices.DeleteFunc(samples, func(r Sample) bool {
			return !filter.MatchesName(r.Name) || r.Target != filter.Target && p.Edits.Arch == ""
		})
		if len(samples) == 0 {
			return nil, &SetupError{Reason: "the build has no " + filter.Title()}
		}
	}
	slices.SortStableFunc(samples, func(a, b Sample) int { return cmp.Compare(0, m.ComputeExcess(a.Value, b.Value)) })
	return samples, nil
}

// MatchesName reports whether name is s.Name or an instantiation of the template s.Name.
func (s Subject) MatchesName(name string) bool {
	return name == s.Name || strings.HasPrefix(name, s.Name+"<")
}

func (m MetricSymptom) extractKernelSamples(outcome *probe.Outcome) (samples []Sample, _ *SetupError) {
	var unmatchedKernels []string
	for _, job := range outcome.Jobs {
		for _, kernel := range job.Kernels {
			value, exists := kernel.Metrics[m.Name]
			switch {
			case job.Role == probe.Configure:
			case m.Kernels != nil && !m.Kernels.MatchString(kernel.Name) && !m.Kernels.MatchString(kernel.Symbol):
				unmatchedKernels = append(unmatchedKernels, kernel.Name)
			case !exists:
				isAvailable := func(other metric.Metric) bool {
					_, exists := kernel.Metrics[other.Name]
					return exists || other.IsNoisy()
				}
				return nil, &SetupError{
					Reason: fmt.Sprintf("the compiler does not give %s for %s", m.Name, kernel.Process.Target),
					Hint:   "the metrics available for this build are " + strings.Join(metric.ListNames(isAvailable), ", "),
				}
			default:
				samples = append(samples, Sample{
					Subject: Subject{kernel.Name, kernel.Process.Target}, Value: float64(value),
					Processes: []probe.ProcessID{kernel.Process}, scratchBytes: float64(kernel.Metrics[metric.Scratch]),
				})
			}
		}
	}
	unmatchedKernels = slices.Compact(slices.Sorted(slices.Values(unmatchedKernels)))
	switch {
	case len(samples) > 0:
		return samples, nil
	case len(unmatchedKernels) > 0:
		return nil, &SetupError{
			Reason: fmt.Sprintf("no kernel matches /%s/", m.Kernels),
			Hint:   "the kernels are " + english.TruncateText(strings.Join(unmatchedKernels, ", "), 600),
		}
	}
	return nil, &SetupError{
		Reason: "the build generates the code of no kernel for an AMD GPU, so it has no " + m.Name,
		Hint: "with -fgpu-rdc, the build must also link; the metrics available without a kernel are " +
			strings.Join(metric.ListNames(metric.Metric.IsNoisy), ", "),
	}
}

// NewJobSubject identifies a compile job by its first source, and a link job by its output.
func NewJobSubject(job probe.Job) Subject {
	for _, process := range job.Processes {
		if process.IsCompiler() {
			return Subject{Name: process.File}
		}
	}
	return Subject{Name: job.Product}
}

func (m MetricSymptom) extractJobSamples(outcome *probe.Outcome) (samples []Sample, _ *SetupError) {
	for _, job := range outcome.Jobs {
		if job.Role == probe.Configure || job.Cost.CPU == 0 || job.HasFailed() || family.ParseJobCommand(job).IsQuery() {
			continue
		}
		sample := Sample{Subject: NewJobSubject(job), Value: job.Cost.CPU.Seconds()}
		if m.Name == metric.CompileMemory {
			sample.Value = float64(job.Cost.Memory)
		}
		for _, process := range job.Processes {
			if id := job.FindOwner(process); id.File == sample.Name {
				sample.Processes = append(sample.Processes, id)
			}
		}
		samples = append(samples, sample)
	}
	if len(samples) == 0 {
		return nil, &SetupError{
			Reason: "the build runs no compiler that rbisect can measure",
			Hint:   "the metrics available without one are run-time and printed",
		}
	}
	return samples, nil
}

// extractRunSamples returns one sample for each run of the program.
func (m MetricSymptom) extractRunSamples(outcome *probe.Outcome) (samples []Sample, _ *SetupError) {
	for _, step := range outcome.Steps {
		if step.Role != probe.Run {
			continue
		} else if !step.Status.OK() {
			return nil, &SetupError{Reason: "the program " + step.Status.String(), wasTestable: true}
		}
		value, err := step.Elapsed.Seconds(), error(nil)
		if m.Name == metric.Printed {
			value, err = strconv.ParseFloat(strings.TrimSpace(step.Number), 64)
		}
		if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
			reason := fmt.Sprintf("/%s/ captures %q, which is not a number", m.Pattern, step.Number)
			if step.Number == "" {
				reason = fmt.Sprintf("the program prints no line that matches /%s/", m.Pattern)
			}
			return nil, &SetupError{
				Reason: reason, Hint: "check --metric-pattern against the program's output", wasTestable: true,
			}
		}
		samples = append(samples, Sample{Name: "the program", Value: value})
	}
	if len(samples) == 0 {
		return nil, &SetupError{Reason: "the program was not run"}
	}
	return samples, nil
}

// describeScratchGrowth returns a message if build lowered a kernel metric by moving data to scratch memory, which is
// slower. Otherwise it returns "".
func (f Failure) describeScratchGrowth(build Build) string {
	for _, sample := range build.Measurement.Samples {
		if f.Kind == plugins.KindMetric && sample.Name == f.worstSample.Name &&
			sample.scratchBytes > f.worstSample.scratchBytes {
			return fmt.Sprintf("the scratch of %s grows from %s to %s", sample.Title(),
				metric.Bytes.Format(f.worstSample.scratchBytes), metric.Bytes.Format(sample.scratchBytes))
		}
	}
	return ""
}

// isFullyMeasured reports whether f is a metric failure and build has a sample for each of f.Processes.
func (f Failure) isFullyMeasured(build Build) bool {
	return f.Kind == plugins.KindMetric && len(f.Processes) > 0 && build.Measurement.SetupError == nil &&
		!slices.ContainsFunc(f.Processes, func(id probe.ProcessID) bool {
			return !slices.ContainsFunc(build.Measurement.Samples, func(r Sample) bool {
				return slices.Contains(r.Processes, id) ||
					build.Probe.Edits.Arch != "" && slices.ContainsFunc(r.Processes, id.IsSameJob)
			})
		})
}
