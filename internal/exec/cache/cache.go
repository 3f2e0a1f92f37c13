// Package cache returns stored outcomes for probes where that is safe, and runs equal probes only once.
//
// The files that a build reads are known only afterwards, so a lookup has two steps, as in ccache. The probe's key maps
// to the read sets of earlier builds: the lists of files that they read. The current state of the files in a read set
// maps to an outcome. So two commits share one build if they differ in no file that the build read.
package cache

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rbisect/rbisect/internal/probe"
)

// A Store holds records and blobs, as package store does.
type Store interface {
	Get(key string) ([]byte, error)
	List(prefix string) ([][]byte, error)
	Put(records map[string][]byte) error
	HasBlob(hash string) bool
}

// A Cache wraps an executor, and calls it only on a cache miss.
type Cache struct {
	// Verify, if set before the first call of Run, rebuilds each cache hit. After a build has differed from its hit,
	// every call of Run returns an ErrMismatch.
	Verify bool

	next     probe.Executor
	store    Store
	keys     *Keys
	warn     func(error)
	onChange func()

	pendingCount, buildCount atomic.Int64
	mismatch                 atomic.Pointer[error]
	confirmed                sync.Map // set of run names of the probes that this run has built

	mu               sync.Mutex
	inProgress       map[string]*sharedRun
	outcomes         map[string]*probe.Outcome // built or loaded outcomes, keyed by ID
	loadedCount      int
	readSets         map[string]*readSet   // keyed by the read set's JSON encoding
	unstoredReadSets map[string][]*readSet // in-memory read sets, keyed by probe key
	runGroup         sync.WaitGroup
}

// A sharedRun is a probe in progress, which one or more callers wait for.
type sharedRun struct {
	priority *probe.Priority
	callers  int
	cancel   context.CancelFunc
	done     chan struct{}
	outcome  *probe.Outcome
	err      error
}

// New returns a cache that wraps the executor next. onChange is called when a build is requested, and when it ends.
// warn is called with an UnknownInputsError, and with the store's errors, which are not fatal because the probe can
// still be built.
func New(next probe.Executor, s Store, keys *Keys, onChange func(), warn func(error)) *Cache {
	return &Cache{
		next: next, store: s, keys: keys, onChange: onChange, warn: warn,
		inProgress: map[string]*sharedRun{}, outcomes: map[string]*probe.Outcome{}, readSets: map[string]*readSet{},
		unstoredReadSets: map[string][]*readSet{},
	}
}

// Counts returns the numbers of pending builds, completed builds, and outcomes loaded from earlier runs.
func (c *Cache) Counts() (pendingCount, builtCount, loadedCount int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return int(c.pendingCount.Load()), int(c.buildCount.Load()), c.loadedCount
}

// Wait waits until every build has ended, including the builds whose callers were cancelled.
func (c *Cache) Wait() { c.runGroup.Wait() }

// Run returns the outcome of p. On a cache miss it calls onBuild before it waits for the build. Outcomes are shared,
// and must not be modified.
func (c *Cache) Run(
	ctx context.Context, p probe.Probe, level probe.PriorityLevel, onBuild func(),
) (*probe.Outcome, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	if err := c.mismatch.Load(); err != nil {
		return nil, *err
	}
	if p.BypassCache {
		return c.buildProbe(ctx, p, probe.NewPriority(level))
	}
	p = c.preferCompleteBuild(p)
	key := c.keys.computeProbeKey(p)
	name := formatRunName(key, p)
	isTrusted := func(hit *probe.Outcome) bool {
		_, confirmed := c.confirmed.Load(name)
		return hit != nil && (!c.Verify || confirmed)
	}
	if hit, err := c.lookUp(key, p); isTrusted(hit) || err != nil {
		return hit, err
	}
	currentRun := c.joinRun(ctx, name, level, func(ctx context.Context, priority *probe.Priority) (*probe.Outcome, error) {
		// An equal probe may have finished since the cache lookup.
		outcome, err := c.lookUp(key, p)
		if isTrusted(outcome) || err != nil {
			return outcome, err
		}
		if start := time.Now(); outcome != nil {
			outcome, err = c.verifyHit(ctx, p, priority, outcome)
		} else if outcome, err = c.buildProbe(ctx, p, priority); err == nil {
			err = c.saveOutcome(key, p, outcome, start)
		}
		if err == nil {
			c.confirmed.Store(name, true)
		}
		return outcome, err
	})
	defer c.leaveRun(name, currentRun)
	onBuild()
	select {
	case <-currentRun.done:
		return currentRun.outcome, currentRun.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// formatRunName returns a name that is equal for probes that can share a build in progress.
func formatRunName(key string, p probe.Probe) string { return key + p.Revision + p.Timeout.String() }

// preferCompleteBuild returns p without CaptureOptions.StopAt if that build is cached or in progress, and otherwise
// p. The output of a complete build includes that of one that stops early.
func (c *Cache) preferCompleteBuild(p probe.Probe) probe.Probe {
	if len(p.Capture.StopAt) == 0 {
		return p
	}
	completeProbe := p
	completeProbe.Capture.StopAt = nil
	key := c.keys.computeProbeKey(completeProbe)
	c.mu.Lock()
	inProgress := c.inProgress[formatRunName(key, p)] != nil
	c.mu.Unlock()
	if inProgress {
		return completeProbe
	} else if hit, _ := c.lookUp(key, completeProbe); hit != nil { // the lookup of p returns the same error
		return completeProbe
	}
	return p
}

func (c *Cache) buildProbe(ctx context.Context, p probe.Probe, priority *probe.Priority) (*probe.Outcome, error) {
	c.pendingCount.Add(1)
	c.onChange()
	defer c.onChange()
	defer c.pendingCount.Add(-1)
	outcome, err := c.next.Run(ctx, p, priority)
	if err == nil {
		c.buildCount.Add(1)
	}
	return outcome, err
}

type runFunc func(context.Context, *probe.Priority) (*probe.Outcome, error)

// joinRun adds a caller to the shared run with this name, and starts the run if there is none.
func (c *Cache) joinRun(ctx context.Context, name string, level probe.PriorityLevel, run runFunc) *sharedRun {
	c.mu.Lock()
	defer c.mu.Unlock()
	currentRun := c.inProgress[name]
	if currentRun == nil {
		// The run must outlive its first caller, so leaveRun cancels it and ctx does not.
		runCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		currentRun = &sharedRun{priority: probe.NewPriority(level), cancel: cancel, done: make(chan struct{})}
		c.inProgress[name] = currentRun
		c.runGroup.Go(func() {
			defer close(currentRun.done)
			currentRun.outcome, currentRun.err = run(runCtx, currentRun.priority)
		})
	}
	currentRun.callers++
	currentRun.priority.RaiseLevel(level)
	return currentRun
}

// leaveRun removes a caller from a shared run, and cancels the run if no caller is left.
func (c *Cache) leaveRun(name string, currentRun *sharedRun) {
	c.mu.Lock()
	defer c.mu.Unlock()
	currentRun.callers--
	if currentRun.callers == 0 {
		currentRun.cancel()
		delete(c.inProgress, name)
	}
}
