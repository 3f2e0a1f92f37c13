// Package worker runs probes on this machine, isolated so that they cannot change the user's files.
package worker

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sourcegraph/conc/panics"
	"github.com/sourcegraph/conc/pool"

	"github.com/rbisect/rbisect/internal/base/isolation"
	"github.com/rbisect/rbisect/internal/exec/sandbox"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/store"
)

// Config contains the settings that workers need to run probes.
type Config struct {
	Project    *project.Project
	Toolchains *toolchain.Set
	Store      *store.Store
	Machine    Machine
	// Tools lists additional program names for which a compiler wrapper is installed.
	Tools []string
	Dir   string // parent of the workers' directories
	Jobs  int
	// Sandbox, if set, confines every step.
	Sandbox *sandbox.Sandbox

	// ChooseIsolation is called once, before the first probe runs, unless there is a Sandbox.
	ChooseIsolation func(context.Context) (isolation.Method, error)

	busyCount *atomic.Int32 // the number of workers that are running a probe
	variables *variableScanner
	products  *productDetector
}

// A Pool is a fixed number of workers. The probe with the highest priority runs first, and preempts a speculative probe
// if no worker is idle.
type Pool struct {
	config  *Config
	workers *pool.Pool
	stop    chan struct{}
	// initMutex guards isolator and, together with mu, budget.
	initMutex   sync.Mutex
	isolator    *isolator
	isolatorErr error

	mu          sync.Mutex
	queuedTasks []*task
	slots       []*slot
	budget      copyBudget
	buildTime   time.Duration // the total duration of all probes so far, excluding checkouts
}

// A task is one call of Run. A preempted task is requeued for another attempt.
type task struct {
	ctx      context.Context
	probe    probe.Probe
	priority *probe.Priority

	cancelAttempt context.CancelCauseFunc
	attemptCtx    context.Context
	done          chan struct{}
	outcome       *probe.Outcome
	err           error
}

var errPreempted = errors.New("preempted by a probe that is needed")

// Start starts the workers.
func Start(config Config) *Pool {
	config.busyCount, config.variables, config.products = new(atomic.Int32), new(variableScanner), new(productDetector)
	p := &Pool{config: &config, workers: pool.New().WithMaxGoroutines(config.Jobs), stop: make(chan struct{})}
	for i := range config.Jobs {
		// Directory names of equal length give __FILE__ the same length on every worker, so the generated code is
		// identical.
		s := newSlot(&config, filepath.Join(config.Dir, strconv.Itoa(1000+i)))
		p.slots = append(p.slots, s)
		p.workers.Go(func() { p.runWorker(s) })
	}
	return p
}

// Close stops the workers. Call it after every call of Run has returned.
func (p *Pool) Close() {
	close(p.stop)
	p.workers.Wait()
}

// Run implements probe.Executor. All of the probe's processes have exited when it returns.
func (p *Pool) Run(ctx context.Context, pr probe.Probe, priority *probe.Priority) (*probe.Outcome, error) {
	if err := p.initializeForProbe(ctx, pr); err != nil {
		return nil, err
	}
	t := &task{ctx: ctx, probe: pr, priority: priority, done: make(chan struct{})}
	p.updateState(func() { p.queuedTasks = append(p.queuedTasks, t) })
	for cancelSignal := ctx.Done(); ; {
		select {
		case <-t.done:
			return t.outcome, t.err
		case <-priority.RaiseEvents():
			p.updateState(func() {})
		case <-cancelSignal:
			cancelSignal = nil
			p.updateState(func() {})
		}
	}
}

// initializeForProbe selects the isolation method before the first probe, and computes the copy budget before the first
// probe that has a revision.
func (p *Pool) initializeForProbe(ctx context.Context, pr probe.Probe) error {
	p.initMutex.Lock()
	defer p.initMutex.Unlock()
	if p.isolator == nil && p.isolatorErr == nil {
		// The probe may be cancelled, but all later probes use the result.
		p.isolator, p.isolatorErr = newIsolator(context.WithoutCancel(ctx), p.config)
		for _, s := range p.slots {
			s.isolator = p.isolator
		}
	}
	if p.isolatorErr != nil || pr.Revision == "" || p.budget.limit > 0 {
		return p.isolatorErr
	}
	budget, err := p.planCopies(pr.Revision)
	p.updateState(func() { p.budget = budget })
	return err
}

func (p *Pool) runWorker(s *slot) {
	for {
		select {
		case <-p.stop:
			return
		case t := <-s.nextTask:
			start, initialFillDuration := time.Now(), s.tree.fillDuration
			if recoveredPanic := panics.Try(func() { t.outcome, t.err = s.run(t.attemptCtx, t.probe) }); recoveredPanic != nil {
				t.err = recoveredPanic.AsError()
			}
			p.updateState(func() {
				t.cancelAttempt(nil)
				p.buildTime += time.Since(start) - (s.tree.fillDuration - initialFillDuration)
				s.task = nil
				if errors.Is(t.err, errPreempted) {
					p.queuedTasks = append(p.queuedTasks, t)
				} else {
					close(t.done)
				}
			})
		}
	}
}

// updateState calls f with p.mu held, removes the cancelled tasks, and starts every runnable task.
func (p *Pool) updateState(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
	p.queuedTasks = slices.DeleteFunc(p.queuedTasks, func(t *task) bool {
		if t.err = context.Cause(t.ctx); t.err != nil {
			close(t.done)
		}
		return t.err != nil
	})
	slices.SortStableFunc(p.queuedTasks, func(a, b *task) int {
		return int(b.priority.Level() - a.priority.Level())
	})
	for i := 0; i < len(p.queuedTasks); {
		t := p.queuedTasks[i]
		s := p.selectSlot(t.probe)
		if s == nil && t.probe.Exclusive {
			break
		} else if s == nil {
			i++ // a later probe may need no copy of the library
			continue
		}
		t.attemptCtx, t.cancelAttempt = context.WithCancelCause(t.ctx)
		p.queuedTasks, s.task = slices.Delete(p.queuedTasks, i, i+1), t
		if t.probe.Repro != "" {
			s.lastProbe = t.probe
		}
		s.nextTask <- t
	}
	p.preemptSpeculative()
}

// listEligibleSlots returns the workers that may run pr. The copy budget limits the number of workers that have a copy
// of a large library.
func (p *Pool) listEligibleSlots(pr probe.Probe) []*slot {
	if pr.Revision == "" {
		return p.slots
	}
	return p.slots[:min(len(p.slots), p.budget.countCopies(p.buildTime))]
}

// selectSlot returns the idle worker with the highest affinity for pr, or nil if pr must wait.
func (p *Pool) selectSlot(pr probe.Probe) *slot {
	if slices.ContainsFunc(p.slots,
		func(s *slot) bool { return s.task != nil && (pr.Exclusive || s.task.probe.Exclusive) }) {
		return nil
	}
	var bestSlot *slot
	for _, s := range p.listEligibleSlots(pr) {
		// A probe without a repro is assigned to the last worker, which is the least likely to have a checkout.
		if s.task == nil && (bestSlot == nil || pr.Repro == "" || s.computeAffinity(pr) > bestSlot.computeAffinity(pr)) {
			bestSlot = s
		}
	}
	return bestSlot
}

// preemptSpeculative cancels one running speculative probe for each waiting non-speculative probe, and all of them for
// an exclusive probe.
func (p *Pool) preemptSpeculative() {
	reservedSlots := map[*slot]bool{}
	isEnding := func(s *slot) bool { return !reservedSlots[s] && s.task != nil && s.task.attemptCtx.Err() != nil }
	isSpeculative := func(s *slot) bool {
		return !reservedSlots[s] && s.task != nil && s.task.priority.Level() == probe.Speculative
	}
	for _, t := range p.queuedTasks {
		if t.probe.Exclusive {
			for _, s := range p.slots {
				if isSpeculative(s) {
					s.task.cancelAttempt(errPreempted)
				}
			}
			return
		} else if t.priority.Level() == probe.Speculative {
			continue
		}
		slots := p.listEligibleSlots(t.probe)
		if i := slices.IndexFunc(slots, isEnding); i >= 0 {
			reservedSlots[slots[i]] = true
		} else if i := slices.IndexFunc(slots, isSpeculative); i >= 0 {
			reservedSlots[slots[i]] = true
			slots[i].task.cancelAttempt(errPreempted)
		}
	}
}
