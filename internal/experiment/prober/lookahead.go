package prober

import (
	"context"
	"sync"
	"time"

	"github.com/sourcegraph/conc"

	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/probe"
)

// A lookahead builds, on idle workers, the probes that a search may request next.
type lookahead struct {
	ctx        context.Context
	runner     *trial.Runner
	prefetcher trial.Prefetcher // keyed by the probe's identity
}

// attachToStep returns the functions to call when step is queued, and when it is classified. A cached step is never
// queued, so a repeated search starts no speculative build.
func (l *lookahead) attachToStep(step probe.Probe, planNext func() []probe.Probe) (onQueued, onClassified func()) {
	var startGroup conc.WaitGroup
	classifiedSignal := make(chan struct{})
	// A build that runs out of memory is queued a second time.
	onQueued = sync.OnceFunc(func() {
		// Concurrently started builds finish at about the same time, and each verdict makes half of the newer builds
		// unnecessary. New builds are therefore delayed if step itself was speculative.
		age, _ := l.prefetcher.Age(step.Identity())
		probes := planNext()
		var identities []string
		for _, p := range probes {
			identities = append(identities, p.Identity())
		}
		l.prefetcher.CancelExcept(identities...)
		startGroup.Go(func() {
			select {
			case <-time.After(age / 4):
				l.startBuilds(probes)
			case <-classifiedSignal:
			}
		})
	})
	return onQueued, func() {
		close(classifiedSignal)
		startGroup.Wait()
	}
}

func (l *lookahead) startBuilds(probes []probe.Probe) {
	for _, p := range probes {
		l.prefetcher.Start(l.ctx, p.Identity(), func(ctx context.Context) {
			_, _ = l.runner.ExecuteProbe(ctx, p, probe.Speculative)
		})
	}
}
