package cache

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/exec/exectest"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/testutil"
)

type executorFunc func(context.Context, probe.Probe, *probe.Priority) (*probe.Outcome, error)

func (f executorFunc) Run(ctx context.Context, p probe.Probe, priority *probe.Priority) (*probe.Outcome, error) {
	return f(ctx, p, priority)
}

// newConstantExecutor returns an executor that returns a copy of outcome for every probe.
func newConstantExecutor(outcome probe.Outcome) executorFunc {
	return func(context.Context, probe.Probe, *probe.Priority) (*probe.Outcome, error) { return new(outcome), nil }
}

type fakeHost struct{ fingerprint, system string }

func (h fakeHost) Fingerprint(probe.Probe) string           { return h.fingerprint }
func (h fakeHost) CanRun(_ probe.Probe, system string) bool { return system == h.system }

// A fixture is the state that persists between runs of rbisect: the user's directory, the store and the host.
type fixture struct {
	*testing.T
	user  exectest.UserDir
	first string // the library's first commit
	store Store
	host  Host
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	user := exectest.NewUserDir(t, testutil.Files{"t.c": ""})
	first := user.Commit(testutil.Files{"include/a.h": "1", "README": "1"})
	return &fixture{T: t, user: user, first: first, store: exectest.OpenStore(t), host: fakeHost{}}
}

// newRun returns the cache of a new run.
func (f *fixture) newRun(next probe.Executor) *Cache {
	c := New(next, f.store, NewKeys(f.user.Open(), f.host), func() {}, func(err error) { f.Error(err) })
	f.Cleanup(c.Wait)
	return c
}

func (f *fixture) run(c *Cache, p probe.Probe) *probe.Outcome {
	f.Helper()
	outcome, err := c.Run(f.Context(), p, probe.Required, func() {})
	testutil.Must(f.T, err)
	return outcome
}

// isCacheHit runs p through c, and reports whether the build count is unchanged.
func (f *fixture) isCacheHit(c *Cache, p probe.Probe) bool {
	f.Helper()
	_, buildCountBefore, _ := c.Counts()
	f.run(c, p)
	_, buildCountAfter, _ := c.Counts()
	return buildCountAfter == buildCountBefore
}

func newProbe(revision string) probe.Probe {
	return probe.Probe{Revision: revision, Steps: []probe.Step{exectest.NewCompileStep("-c", "t.c")}, Timeout: time.Minute}
}

// A blockedBuild is a call of the executor, which ends when the test closes finish or the call is cancelled.
type blockedBuild struct {
	ctx          context.Context
	priority     *probe.Priority
	finishSignal chan struct{}
}

func newBlockingExecutor() (executorFunc, <-chan blockedBuild) {
	builds := make(chan blockedBuild, 10)
	return func(ctx context.Context, _ probe.Probe, priority *probe.Priority) (*probe.Outcome, error) {
		build := blockedBuild{ctx, priority, make(chan struct{})}
		builds <- build
		select {
		case <-build.finishSignal:
			return &probe.Outcome{}, nil
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}, builds
}

// startProbe calls c.Run in a goroutine, and returns when that call is blocked on a build.
func (f *fixture) startProbe(
	ctx context.Context, c *Cache, p probe.Probe, level probe.PriorityLevel,
) <-chan exectest.Result {
	f.Helper()
	waitSignal := make(chan struct{})
	result := exectest.RunAsync(func() (*probe.Outcome,
		error) {
		return c.Run(ctx, p, level, func() { close(waitSignal) })
	})
	testutil.ReceiveValue(f.T, waitSignal)
	return result
}

func TestConcurrentEqualProbesShareOneBuildAtHighestPriority(t *testing.T) {
	f := newFixture(t)
	executor, builds := newBlockingExecutor()
	c := f.newRun(executor)
	first := f.startProbe(t.Context(), c, newProbe(f.first), probe.Speculative)
	build := testutil.ReceiveValue(t, builds)
	second := f.startProbe(t.Context(), c, newProbe(f.first), probe.Blocking)
	if pendingCount, _, _ := c.Counts(); pendingCount != 1 || build.priority.Level() != probe.Blocking {
		t.Errorf("%d builds are in progress, at urgency %d", pendingCount, build.priority.Level())
	}
	close(build.finishSignal)
	a, b := testutil.ReceiveValue(t, first), testutil.ReceiveValue(t, second)
	if pendingCount, builtCount, _ := c.Counts(); a.Outcome == nil || a != b || pendingCount != 0 || builtCount != 1 {
		t.Errorf("the callers got %v and %v from %d builds, and %d are in progress", a, b, builtCount, pendingCount)
	}
}

func TestCompleteBuildServesProbeWithStopAt(t *testing.T) {
	f := newFixture(t)
	completeProbe, earlyStopProbe := newProbe(f.first), newProbe(f.first)
	earlyStopProbe.Capture.StopAt = []string{"an error"}
	executor, builds := newBlockingExecutor()
	c := f.newRun(executor)
	first := f.startProbe(t.Context(), c, completeProbe, probe.Speculative)
	second := f.startProbe(t.Context(), c, earlyStopProbe, probe.Required)
	close(testutil.ReceiveValue(t, builds).finishSignal)
	if a, b := testutil.ReceiveValue(t, first), testutil.ReceiveValue(t, second); a.Outcome == nil || a != b {
		t.Errorf("the callers got %v and %v", a, b)
	}

	c = f.newRun(newConstantExecutor(probe.Outcome{}))
	if !f.isCacheHit(c, earlyStopProbe) {
		t.Error("a later run did not use the build")
	}
	completeProbe.Env, earlyStopProbe.Env = []string{"A=1"}, []string{"A=1"}
	f.run(c, earlyStopProbe)
	if f.isCacheHit(c, completeProbe) {
		t.Error("a build that was stopped early answered one to the end")
	}
}

func TestDifferentRevisionsInProgressAreBuiltSeparately(t *testing.T) {
	f := newFixture(t)
	second := f.user.Commit(testutil.Files{"include/a.h": "2"})
	executor, builds := newBlockingExecutor()
	c := f.newRun(executor)
	for _, revision := range []string{f.first, second} {
		f.startProbe(t.Context(), c, newProbe(revision), probe.Required)
		testutil.ReceiveValue(t, builds)
	}
	if pendingCount, _, _ := c.Counts(); pendingCount != 2 {
		t.Errorf("%d builds are in progress, expected 2", pendingCount)
	}
}

func TestBuildIsCancelledOnlyWhenItsLastCallerIs(t *testing.T) {
	f := newFixture(t)
	executor, builds := newBlockingExecutor()
	c, p := f.newRun(executor), newProbe(f.first)
	firstCtx, cancelFirst := context.WithCancelCause(t.Context())
	secondCtx, cancelSecond := context.WithCancel(t.Context())
	first, second := f.startProbe(firstCtx, c, p, probe.Required), f.startProbe(secondCtx, c, p, probe.Required)
	build := testutil.ReceiveValue(t, builds)

	cause := errors.New("the search cancelled the probe")
	cancelFirst(cause)
	if err := testutil.ReceiveValue(t, first).Err; !errors.Is(err, cause) || build.ctx.Err() != nil {
		t.Fatalf("the first caller got %v, and the build's context has %v", err, build.ctx.Err())
	}
	cancelSecond()
	if err := testutil.ReceiveValue(t, second).Err; !errors.Is(err, context.Canceled) || build.ctx.Err() == nil {
		t.Fatalf("the second caller got %v, and the build's context has %v", err, build.ctx.Err())
	}
	c.Wait()
	if f.isCacheHit(f.newRun(newConstantExecutor(probe.Outcome{})), p) {
		t.Error("the cancelled build was stored")
	}
}

func TestErrorsAreNotCached(t *testing.T) {
	f := newFixture(t)
	c := f.newRun(executorFunc(func(context.Context, probe.Probe, *probe.Priority) (*probe.Outcome, error) {
		return nil, probe.ErrExhausted
	}))
	if _, err := c.Run(t.Context(), newProbe(f.first), probe.Required, func() {}); !errors.Is(err, probe.ErrExhausted) {
		t.Fatalf("the error is %v", err)
	}
	if f.isCacheHit(f.newRun(newConstantExecutor(probe.Outcome{})), newProbe(f.first)) {
		t.Error("the failed build was stored")
	}
}

func TestProbeCanBypassCache(t *testing.T) {
	f := newFixture(t)
	c, p := f.newRun(newConstantExecutor(probe.Outcome{})), newProbe(f.first)
	p.BypassCache = true
	f.run(c, p)
	if f.isCacheHit(c, p) {
		t.Error("a fresh probe was a cache hit")
	}
}

type brokenStore struct{ Store }

var errBroken = errors.New("the disk is broken")

func (brokenStore) List(string) ([][]byte, error) { return nil, errBroken }
func (brokenStore) Put(map[string][]byte) error   { return errBroken }

func TestStoreErrorIsOnlyAWarning(t *testing.T) {
	f := newFixture(t)
	var hasWarned atomic.Bool
	recordWarning := func(err error) { hasWarned.Store(errors.Is(err, errBroken)) }
	c := New(newConstantExecutor(probe.Outcome{}), brokenStore{f.store}, NewKeys(f.user.Open(), f.host), func() {},
		recordWarning)
	if outcome := f.run(c, newProbe(f.first)); outcome.ID == "" || !hasWarned.Load() {
		t.Errorf("the outcome is %+v, and warned is %t", outcome, hasWarned.Load())
	}
}
