package toolchain

import (
	"context"
	"slices"
	"sync"

	"github.com/rbisect/rbisect/plugins"
)

// A measuringProber records the metric value of each toolchain.
type measuringProber struct {
	plugins.Prober
	mu           sync.Mutex
	measurements map[string]plugins.Measurement
}

func (p *measuringProber) Try(ctx context.Context, change plugins.Change) (plugins.Trial, error) {
	trial, err := p.Prober.Try(ctx, change)
	p.mu.Lock()
	defer p.mu.Unlock()
	if trial.Measured != nil {
		p.measurements[change.Toolchain] = *trial.Measured
	}
	return trial, err
}

// listMetricSteps lists the releases that regress the metric, from the last release with the best value up to the
// baseline.
func listMetricSteps(
	failure plugins.Failure, family plugins.Points, measurements map[string]plugins.Measurement,
) []plugins.Step {
	m, index := failure.Metric, findPointIndex(family, failure.Toolchain)
	if m == nil || index < 0 {
		return nil
	}
	var steps []plugins.Step
	var best, previous *plugins.Measurement
	for _, point := range family[:index+1] {
		current, ok := measurements[point.Name]
		switch {
		case !ok:
			continue
		case best == nil || !m.IsWorse(*best, current):
			best, steps = &current, nil
		case m.IsWorse(*previous, current):
			steps = append(steps, plugins.Step{At: point.Name, From: previous.Value, To: current.Value})
		}
		previous = &current
	}
	if len(steps) > 0 {
		m.SetShares(steps, m.ComputeRegression(best.Value, previous.Value))
	}
	return slices.Clip(steps)
}
