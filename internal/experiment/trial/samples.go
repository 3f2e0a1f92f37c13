package trial

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rbisect/rbisect/internal/metric"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/internal/verdict/sampling"
)

// A SampleSet separates the samples for search steps from those that confirm the result. A search selects the points
// whose samples most strongly indicate a boundary, so the same samples would be biased evidence for that boundary.
type SampleSet int

// The values of SampleSet.
const (
	SearchSamples SampleSet = iota
	ProofSamples
)

// A sampleStore holds the samples of a noisy metric. Points with the same build share its samples. Samples bypass the
// cache, because the machine's speed varies between runs.
type sampleStore struct {
	mu         sync.Mutex
	lists      map[sampleKey]*sampleList
	probeCount atomic.Int64
}

type sampleKey struct {
	buildID string
	subject verdict.Subject
	set     SampleSet
}

type sampleList struct {
	mu     sync.Mutex
	values []float64
}

func (s *sampleStore) getList(key sampleKey) *sampleList {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lists == nil {
		s.lists = map[sampleKey]*sampleList{}
	}
	if s.lists[key] == nil {
		s.lists[key] = &sampleList{}
	}
	return s.lists[key]
}

// A SampleError is the error for a run that yielded no value, although an earlier run of the same build did.
type SampleError struct{ *verdict.SetupError }

func (e SampleError) Error() string { return e.Reason }

// MeasureBuild returns build analyzed for m. If m is noisy, it first takes samples until they decide the verdict.
func (r *Runner) MeasureBuild(
	ctx context.Context, build verdict.Build, m verdict.MetricSymptom, set SampleSet,
) (_ verdict.Build, err error) {
	if len(build.Measurement.Samples) == 0 {
		return build, nil
	}
	if m.IsNoisy() {
		build.SampledEstimate, err = r.NewSeries(ctx, build.BuildRecord, m, set).EstimateUntilConclusive(m.Threshold)
	}
	build = r.AnalyzeRecord(build.BuildRecord, m)
	if sampleErr, ok := errors.AsType[SampleError](err); ok {
		build.Measurement.SetupError, err = sampleErr.SetupError, nil
	}
	return build, err
}

// NewSeries returns the samples of m for the build in record, which are taken on demand.
func (r *Runner) NewSeries(
	ctx context.Context, record verdict.BuildRecord, m verdict.MetricSymptom, set SampleSet,
) sampling.Series {
	list := r.samples.getList(sampleKey{cmp.Or(record.Outcome.ID, record.Probe.Identity()), m.SubjectFilter, set})
	return func(count int) ([]float64, error) {
		list.mu.Lock()
		defer list.mu.Unlock()
		for len(list.values) < count {
			values, err := r.takeSamples(ctx, record, m, count-len(list.values))
			if err != nil {
				return nil, err
			}
			list.values = append(list.values, values...)
		}
		return list.values[:count], nil
	}
}

// takeSamples returns up to maxCount samples, taken with exclusive use of the machine. It builds a program once for
// all of them.
func (r *Runner) takeSamples(
	ctx context.Context, record verdict.BuildRecord, m verdict.MetricSymptom, maxCount int,
) (values []float64, err error) {
	p := record.Probe
	if m.Source == metric.Program {
		run := p.Steps[slices.IndexFunc(p.Steps, func(step probe.Step) bool { return step.Role == probe.Run })]
		p.Steps = slices.Concat(p.Steps, slices.Repeat([]probe.Step{run}, maxCount-1))
	} else if jobs := listMeasuredJobs(record.Outcome, m); len(jobs) == 1 && !dependsOnBuild(jobs[0]) {
		p = replaceStepsWithJobs(p, jobs)
	}
	p.BypassCache, p.Exclusive, p.Sample = true, true, int(r.samples.probeCount.Add(1))
	outcome, err := r.ExecuteProbe(ctx, p, probe.Blocking)
	if err != nil {
		return nil, err
	}
	samples, setupError := m.ExtractSamples(p, outcome)
	if setupError != nil {
		return nil, SampleError{setupError}
	}
	if m.Source != metric.Program {
		samples = samples[:1]
	}
	for _, sample := range samples {
		values = append(values, sample.Value)
	}
	return values, nil
}

// listMeasuredJobs returns the jobs in outcome that m, a metric of the compiler, applies to.
func listMeasuredJobs(outcome *probe.Outcome, m verdict.MetricSymptom) []probe.Job {
	isOtherSubject := func(job probe.Job) bool { return verdict.NewJobSubject(job) != m.SubjectFilter }
	return slices.DeleteFunc(slices.Clone(outcome.Jobs), isOtherSubject)
}
