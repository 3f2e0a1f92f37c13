package toolchain

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sourcegraph/conc"

	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/plugins/search"
)

// maxExtraTrials limits the releases that are fetched inside an untestable range.
const maxExtraTrials = 2

// prefetchDelay is how long a build must run before the next candidate release is downloaded speculatively.
const prefetchDelay = 5 * time.Second

// tryReleases tries every installed toolchain, then bisects each range. The finding has a point for each release tried.
func tryReleases(ctx context.Context, failure plugins.Failure, prober plugins.Prober) (plugins.Finding, error) {
	releases := failure.Releases
	trials := &memoizingProber{prober: prober, known: map[string]plugins.Trial{}}
	installedOptions := listReleaseOptions(releases, func(r plugins.Release) bool { return r.Installed })
	_, err := plugins.Sweep(ctx, trials, "with", installedOptions)
	for _, names := range releases.Ranges {
		if err == nil {
			bisection := &rangeSearch{releases: releases, names: names, baseline: failure.Toolchain, trials: trials}
			err = bisection.narrowBoundaries(ctx)
		}
	}
	triedOptions := listReleaseOptions(releases,
		func(r plugins.Release) bool { return trials.known[r.Name].Verdict != "" })
	unfetchedCount := 0
	for _, option := range triedOptions {
		if trial := trials.known[option.Name]; trial.Command == "" {
			unfetchedCount++
			if unfetchedCount > maxExtraTrials {
				trials.known[option.Name] = plugins.Trial{Verdict: trial.Verdict} // omit Reason after maxExtraTrials
			}
		}
	}
	finding, _ := plugins.Sweep(ctx, trials, "with", triedOptions) // every trial is cached, so none can fail
	return finding, err
}

func listReleaseOptions(releases *plugins.Releases, isSelected func(plugins.Release) bool) []plugins.Option {
	var options []plugins.Option
	for _, release := range releases.All {
		if isSelected(release) {
			options = append(options, plugins.Option{Name: release.Name, Change: plugins.Change{Toolchain: release.Name}})
		}
	}
	return options
}

// A memoizingProber tries each toolchain once.
type memoizingProber struct {
	prober plugins.Prober
	mu     sync.Mutex
	known  map[string]plugins.Trial
}

func (m *memoizingProber) Try(ctx context.Context, change plugins.Change) (plugins.Trial, error) {
	m.mu.Lock()
	trial, known := m.known[change.Toolchain]
	m.mu.Unlock()
	if known {
		return trial, nil
	}
	trial, err := m.prober.Try(ctx, change)
	if err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.known[change.Toolchain] = trial
	}
	return trial, err
}

// A rangeSearch bisects one range, and fetches only the releases that it tries. Its points are indexes into names.
type rangeSearch struct {
	releases       *plugins.Releases
	names          []string
	baseline       string
	trials         *memoizingProber
	remainingCount int
	prefetches     conc.WaitGroup
}

// narrowBoundaries bisects each end of the bad range that has a good release beyond it.
func (r *rangeSearch) narrowBoundaries(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer r.prefetches.Wait()
	defer cancel()
	if r.findAnchorIndex() < 0 {
		if err := r.tryEndpoint(ctx, len(r.names)-1, -1); err != nil {
			return err
		}
	}
	if bad := r.findAnchorIndex(); bad < 0 || r.findNearestIndex(plugins.Good, bad, -1) < 0 {
		if firstBadIndex := r.findNearestIndex(plugins.Bad, 0, 1); firstBadIndex > 1 {
			r.prefetchRelease(ctx, firstBadIndex/2, 0) // the first midpoint, unless the oldest release is also bad
		}
		if err := r.tryEndpoint(ctx, 0, 1); err != nil {
			return err
		}
	}
	bad := r.findAnchorIndex()
	if bad < 0 {
		return nil
	}
	if good := r.findNearestIndex(plugins.Good, bad, -1); good >= 0 {
		if err := r.bisectRange(ctx, good, r.findNearestIndex(plugins.Bad, good, 1), r.tryRelease); err != nil {
			return err
		}
	}
	if good := r.findNearestIndex(plugins.Good, bad, 1); good >= 0 {
		return r.bisectRange(ctx, r.findNearestIndex(plugins.Bad, good, -1), good, search.InvertVerdicts(r.tryRelease))
	}
	return nil
}

// findAnchorIndex returns the index to search around: the baseline, or else the newest bad release, or else -1.
func (r *rangeSearch) findAnchorIndex() int {
	if i := slices.Index(r.names, r.baseline); i >= 0 {
		return i
	}
	return r.findNearestIndex(plugins.Bad, len(r.names)-1, -1)
}

func (r *rangeSearch) bisectRange(ctx context.Context, from, to int, try search.TryFunc[int]) error {
	line := search.Line{Good: from, Bad: to, Try: try, MaxExtraTrials: maxExtraTrials}
	line.ReportProgress = func(remainingCount int) { r.remainingCount = remainingCount }
	_, err := line.Search(ctx)
	return err
}

func (r *rangeSearch) getVerdict(i int) plugins.Verdict {
	return r.trials.known[r.names[i]].Verdict
}

func (r *rangeSearch) tryRelease(ctx context.Context, i int, lookahead func(int) []int) (search.Trial, error) {
	name := r.names[i]
	if r.getVerdict(i) == "" {
		unavailableReason, err := r.releases.Fetch(ctx, name)
		if err != nil {
			return search.Trial{}, err
		} else if unavailableReason != "" {
			r.trials.known[name] = plugins.Trial{Verdict: plugins.Untestable, Reason: unavailableReason}
		}
	}
	if r.getVerdict(i) != "" {
		return search.Trial{Verdict: r.getVerdict(i), Build: "known"}, nil // a shared Build is not an extra trial
	}
	buildCtx, cancelPrefetch := context.WithCancel(ctx)
	defer cancelPrefetch()
	for _, next := range lookahead(1) {
		r.prefetchRelease(buildCtx, next, prefetchDelay)
	}
	hints := plugins.Hints{Point: name, Left: r.remainingCount}
	trial, err := r.trials.Try(ctx, plugins.Change{Toolchain: name, Hints: hints})
	return search.Trial{Verdict: trial.Verdict}, err
}

// prefetchRelease downloads names[i] after delay, unless ctx is canceled first.
func (r *rangeSearch) prefetchRelease(ctx context.Context, i int, delay time.Duration) {
	r.prefetches.Go(func() {
		select {
		case <-ctx.Done():
		case <-time.After(delay):
			_, _ = r.releases.Fetch(ctx, r.names[i]) // the error recurs if the release is needed
		}
	})
}

// findNearestIndex returns the first index with verdict, starting at from and advancing by step, or -1.
func (r *rangeSearch) findNearestIndex(verdict plugins.Verdict, from, step int) int {
	for i := from; i >= 0 && i < len(r.names); i += step {
		if r.getVerdict(i) == verdict {
			return i
		}
	}
	return -1
}

// tryEndpoint tries releases starting at end and advancing by step, until one is good or bad.
func (r *rangeSearch) tryEndpoint(ctx context.Context, end, step int) error {
	for i := end; i >= 0 && i < len(r.names) && (i-end)*step <= maxExtraTrials; i += step {
		trial, err := r.tryRelease(ctx, i, search.NoLookahead)
		if err != nil || trial.Verdict == plugins.Good || trial.Verdict == plugins.Bad {
			return err
		}
	}
	return nil
}
