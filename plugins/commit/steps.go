package commit

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rbisect/rbisect/plugins"
)

// maxSteps limits the searches for further commits that regress a metric.
const maxSteps = 6

// A measuredCommit is a commit with its metric value.
type measuredCommit struct {
	commit string
	value  float64
}

// A commitRange is the commits after from, up to and including to.
type commitRange struct{ from, to measuredCommit }

// A thresholdProber classifies every trial by a threshold within values.
type thresholdProber struct {
	plugins.Prober
	values plugins.ValueRange
}

func (p thresholdProber) Try(ctx context.Context, change plugins.Change) (plugins.Trial, error) {
	change.Between = &p.values
	return p.Prober.Try(ctx, change)
}

// measureCommit returns the metric value of commit, or false if the build produces none.
func (s *commitSearch) measureCommit(ctx context.Context, commit string) (measuredCommit, bool, error) {
	_, trials, err := s.newHistorySearch().verifyCommits(ctx, []string{commit})
	if err != nil || trials[0].Measured == nil {
		return measuredCommit{}, false, err
	}
	return measuredCommit{commit, trials[0].Measured.Value}, true, nil
}

// findSteps records culprit and every other commit after base that contributes a significant share of the metric's
// regression. base may be "".
func (s *commitSearch) findSteps(ctx context.Context, base string, culprit boundary) error {
	m := s.failure.Metric
	before, hasBefore, beforeErr := s.measureCommit(ctx, culprit.Good)
	after, hasAfter, afterErr := s.measureCommit(ctx, culprit.Bad)
	if !hasBefore || !hasAfter {
		return cmp.Or(beforeErr, afterErr)
	}
	start, tip := before, measuredCommit{s.library.Bad, m.Baseline.Value}
	if base != "" && s.library.isAncestor(base, culprit.Good) {
		if baseMeasurement, ok, err := s.measureCommit(ctx, base); err != nil {
			return err
		} else if ok && m.ComputeRegression(baseMeasurement.value, before.value) > 0 {
			start = baseMeasurement
		}
	}
	totalRegression, minShare := m.ComputeRegression(start.value, tip.value), 0.1
	if m.Noisy {
		minShare = 0.2
	}
	// points holds the commits on both sides of each step, oldest first. Each pair that starts at an even index is a
	// range that has not been searched.
	points := []measuredCommit{start, before, after, tip}
	defer func() { s.recordSteps(points, totalRegression) }()
	for i := 0; i < len(points) && len(points) < 2*maxSteps+2; {
		gap := commitRange{points[i], points[i+1]}
		regression := m.ComputeRegression(gap.from.value, gap.to.value)
		if gap.from.commit == gap.to.commit || regression < minShare*totalRegression {
			i += 2
		} else if step, found, err := s.findStep(ctx, gap); err != nil {
			return err
		} else if found {
			points = slices.Insert(points, i+1, step.from, step.to)
		} else {
			i += 2
		}
	}
	return nil
}

func (s *commitSearch) findStep(ctx context.Context, gap commitRange) (step commitRange, found bool, err error) {
	stepSearch := *s
	stepSearch.prober = thresholdProber{s.prober, plugins.ValueRange{Better: gap.from.value, Worse: gap.to.value}}
	// With a noisy metric, the values at the ends of gap may differ only by chance.
	_, endpointTrials, err := stepSearch.newHistorySearch().verifyCommits(ctx, []string{gap.from.commit, gap.to.commit})
	if err != nil || endpointTrials[0].Verdict != plugins.Good || endpointTrials[1].Verdict != plugins.Bad {
		return step, false, err
	}
	culprit, err := stepSearch.newHistorySearch().findBoundary(ctx, gap.from.commit, gap.to.commit)
	if err != nil || culprit.Status != plugins.Found || s.library.isAncestor(culprit.Bad, gap.from.commit) {
		return step, false, err
	}
	from, hasFrom, fromErr := stepSearch.measureCommit(ctx, culprit.Good)
	to, hasTo, toErr := stepSearch.measureCommit(ctx, culprit.Bad)
	return commitRange{from, to}, hasFrom && hasTo, cmp.Or(fromErr, toErr)
}

func (s *commitSearch) recordSteps(points []measuredCommit, totalRegression float64) {
	var steps []plugins.Step
	for i := 2; i < len(points); i += 2 {
		commit := points[i].commit
		step := plugins.Step{At: s.library.getPublicHash(commit), From: points[i-1].value, To: points[i].value}
		if revision := s.library.describeCommit(commit); !revision.Uncommitted {
			step.Subject, step.Date = revision.Subject, revision.Date.Format(time.DateOnly)
		}
		steps = append(steps, step)
	}
	s.failure.Metric.SetShares(steps, totalRegression)
	s.finding.Steps = steps
}
