package sampling

import (
	"context"
	"sync"

	"github.com/rbisect/rbisect/plugins"
)

// A FlakyClassifier classifies points for a failure that is intermittent at bad points and absent at good points.
//
// One failing run proves that a point is bad. A search accepts a point as good after a few passing runs, which is often
// wrong. That is safe because a boundary is correct if its good side is: ConfirmVerdict runs that point until the
// probability that a bad point would have passed every run is at most maxConfirmError. If the point fails, the search
// is repeated with the recorded results.
//
// Each bad point that a search visits can be misclassified, so ConfirmVerdict divides maxConfirmError among them.
//
// The failure rate of bad points has a uniform prior, updated with all their runs. The zero value is ready to use and
// safe for concurrent use.
type FlakyClassifier struct {
	mu          sync.Mutex
	runsByPoint map[string]*pointRuns
	// failCount and passCount count the runs at points that are known to be bad.
	failCount, passCount int
	badPointCount        int
}

type pointRuns struct {
	passedRuns int
	isBad      bool
}

// With these values, a search of 1,000 points for a failure with a rate of 50% is correct 99.6% of the time, in 58
// runs. The run count is lowest near this value of maxSearchError.
const (
	maxConfirmError = 0.0015
	maxSearchError  = 0.1
	maxRuns         = 400 // per point; only a failure rate below about 1 in 25 reaches it
)

// A RunFunc executes one new, uncached run.
type RunFunc func(ctx context.Context) (plugins.Verdict, error)

// RecordBadPointRun records a run at a point that is known to be bad.
func (o *FlakyClassifier) RecordBadPointRun(hasFailed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if hasFailed {
		o.failCount++
	} else {
		o.passCount++
	}
}

// EstimateVerdict classifies point with enough confidence to continue a search.
func (o *FlakyClassifier) EstimateVerdict(ctx context.Context, point string, run RunFunc) (plugins.Verdict, error) {
	return o.classifyPoint(ctx, point, run, false)
}

// ConfirmVerdict classifies point with enough confidence to report it.
func (o *FlakyClassifier) ConfirmVerdict(ctx context.Context, point string, run RunFunc) (plugins.Verdict, error) {
	return o.classifyPoint(ctx, point, run, true)
}

func (o *FlakyClassifier) classifyPoint(
	ctx context.Context, point string, run RunFunc, mustConfirm bool,
) (plugins.Verdict, error) {
	for isFirstIteration := true; ; isFirstIteration = false {
		runs, probability, totalError := o.computeError(point)
		// A point keeps the verdict of its first estimate, so that a repeated search runs only new points.
		isConfident := mustConfirm && totalError <= maxConfirmError ||
			!mustConfirm && (isFirstIteration || probability <= maxSearchError)
		switch {
		case runs.isBad:
			return plugins.Bad, nil
		case runs.passedRuns > 0 && isConfident || runs.passedRuns >= maxRuns:
			return plugins.Good, nil
		}
		verdict, err := run(ctx)
		if err != nil || verdict != plugins.Good && verdict != plugins.Bad {
			return verdict, err
		}
		o.recordRun(point, verdict == plugins.Bad)
	}
}

// Confidence returns 1 minus the probability that a visited bad point would have passed as many runs as point.
func (o *FlakyClassifier) Confidence(point string) float64 {
	if runs, _, totalError := o.computeError(point); !runs.isBad {
		return 1 - totalError
	}
	return 1
}

// computeError returns the runs of point, the probability that a bad point would pass that many runs, and that
// probability summed over point and the known bad points.
func (o *FlakyClassifier) computeError(point string) (runs pointRuns, probability, totalError float64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if recordedRuns := o.runsByPoint[point]; recordedRuns != nil {
		runs = *recordedRuns
	}
	probability = 1
	for i := range runs.passedRuns {
		probability *= float64(o.passCount+1+i) / float64(o.failCount+o.passCount+2+i)
	}
	return runs, probability, min(1, probability*float64(o.badPointCount+1))
}

func (o *FlakyClassifier) recordRun(point string, hasFailed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.runsByPoint == nil {
		o.runsByPoint = map[string]*pointRuns{}
	}
	if o.runsByPoint[point] == nil {
		o.runsByPoint[point] = &pointRuns{}
	}
	switch runs := o.runsByPoint[point]; {
	case runs.isBad:
	case hasFailed:
		runs.isBad, o.failCount, o.passCount = true, o.failCount+1, o.passCount+runs.passedRuns
		o.badPointCount++
	default:
		runs.passedRuns++
	}
}
