package trial

import (
	"context"
	"math"
	"sync"

	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/plugins"
)

// classifyFlakyProbe executes the probe of request, without the cache, until the runs decide its verdict.
func (c *Case) classifyFlakyProbe(ctx context.Context, request Request) (Result, error) {
	key, classifier := request.Probe.Identity(), &c.history.flakyClassifier
	decideVerdict := classifier.ConfirmVerdict
	if request.IsStep {
		decideVerdict = classifier.EstimateVerdict
	}
	finalVerdict, err := decideVerdict(ctx, key, func(ctx context.Context) (plugins.Verdict, error) {
		result, err := c.classifyUncached(ctx, request.Probe, request.Priority)
		if err == nil {
			c.history.storeResult(key, result)
		}
		return result.Verdict, err
	})
	if finalVerdict == plugins.Good && !request.IsStep {
		c.errorChance.addProbability(1 - classifier.Confidence(key))
	}
	result := c.history.loadResult(key)
	result.Verdict, result.Probe = finalVerdict, request.Probe
	return result, err
}

func (c *Case) classifyUncached(ctx context.Context, p probe.Probe, priority probe.PriorityLevel) (Result, error) {
	// One failing run decides that a point is bad, so a flaky hang needs exclusive use of the machine in every run.
	p.BypassCache, p.Exclusive = true, c.Kind == plugins.KindHang
	return c.classifyProbe(ctx, Request{Probe: p, Priority: priority})
}

// estimateFailureRate repeats a flaky baseline until it has failed minFailures times, or for maxRuns runs.
func (c *Case) estimateFailureRate(ctx context.Context) error {
	const minFailures, maxRuns = 3, 100
	baseline, classifier := c.runner.Baseline(), &c.history.flakyClassifier
	if !baseline.IsFlaky {
		return nil
	}
	// The baseline is bad, regardless of the results of the following runs.
	key := baseline.Probe.Identity()
	_, err := classifier.EstimateVerdict(ctx, key,
		func(context.Context) (plugins.Verdict, error) { return plugins.Bad, nil })
	c.history.storeResult(key, Result{Verdict: plugins.Bad, Build: baseline.Build})
	for failures, runCount := 0, 0; err == nil && failures < minFailures && runCount < maxRuns; runCount++ {
		var result Result
		result, err = c.classifyUncached(ctx, baseline.Probe, probe.Blocking)
		classifier.RecordBadPointRun(result.Verdict == plugins.Bad)
		if result.Verdict == plugins.Bad {
			failures++
		}
	}
	return err
}

// EstimateConfidence returns the probability that all verdicts which this axis confirmed are correct, to three
// decimals. It returns 0 if the failure is not flaky.
func (c *Case) EstimateConfidence() float64 {
	// The failure rate is estimated mostly at points that failed early, so it is too high. Simulated searches for a rare
	// failure are correct at most this often.
	const maxConfidence = 0.98
	if !c.runner.Baseline().IsFlaky {
		return 0
	}
	return math.Floor(min(maxConfidence, max(0.001, 1-c.errorChance.addProbability(0)))*1000) / 1000
}

// A probabilitySum is safe for concurrent use.
type probabilitySum struct {
	mu  sync.Mutex
	sum float64
}

// addProbability increases the sum by probability, and returns the new sum.
func (s *probabilitySum) addProbability(probability float64) float64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sum += probability
	return s.sum
}
