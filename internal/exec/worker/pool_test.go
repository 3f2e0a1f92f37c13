package worker

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rbisect/rbisect/internal/exec/exectest"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/testutil"
)

// A poolFixture runs probes that block until the test releases them.
type poolFixture struct {
	*fixture
	*exectest.Blocker
	results map[string]<-chan exectest.Result
}

func newPoolFixture(t *testing.T, jobs int) *poolFixture {
	f := newFixture(t, nil, nil)
	f.config.Jobs = jobs
	return &poolFixture{f.startPool(), exectest.NewBlocker(t), map[string]<-chan exectest.Result{}}
}

func (f *poolFixture) submitProbe(ctx context.Context, name string, p probe.Probe, priority *probe.Priority) {
	f.results[name] = exectest.RunAsync(func() (*probe.Outcome, error) { return f.pool.Run(ctx, p, priority) })
}

func (f *poolFixture) submitBlockingProbe(name string, priorityLevel probe.PriorityLevel) *probe.Priority {
	priority := probe.NewPriority(priorityLevel)
	f.submitProbe(f.Context(), name, f.probe(f.NewStep(name)), priority)
	return priority
}

// waitForQueueLength waits until length probes are queued.
func (f *poolFixture) waitForQueueLength(length int) {
	f.Helper()
	testutil.WaitUntil(f.T, "a queue of "+strconv.Itoa(length), func() bool {
		f.pool.mu.Lock()
		defer f.pool.mu.Unlock()
		return len(f.pool.queuedTasks) == length
	})
}

// finishProbe releases a running probe, and checks that it succeeds.
func (f *poolFixture) finishProbe(name string) {
	f.Helper()
	f.Release(name)
	if result := testutil.ReceiveValue(f.T, f.results[name]); result.Err != nil || !result.Outcome.Steps[0].Status.OK() {
		f.Fatalf("%s gave %+v and %v", name, result.Outcome, result.Err)
	}
}

func (f *poolFixture) expectInOrder(names ...string) {
	f.Helper()
	for _, name := range names {
		f.ExpectStart(name)
		f.finishProbe(name)
	}
}

func TestProbesRunInPriorityThenSubmissionOrder(t *testing.T) {
	f := newPoolFixture(t, 1)
	f.submitBlockingProbe("running", probe.Required)
	f.ExpectStart("running")
	for i, waiting := range []struct {
		name          string
		priorityLevel probe.PriorityLevel
	}{
		{"speculative", probe.Speculative},
		{"first", probe.Required},
		{"second", probe.Required},
		{"blocking", probe.Blocking},
	} {
		f.submitBlockingProbe(waiting.name, waiting.priorityLevel)
		f.waitForQueueLength(i + 1)
	}
	f.finishProbe("running")
	f.expectInOrder("blocking", "first", "second", "speculative")
}

func TestNeededProbePreemptsASpeculativeOneWhichRunsAgainLater(t *testing.T) {
	f := newPoolFixture(t, 2)
	f.submitBlockingProbe("running", probe.Required)
	f.ExpectStart("running")
	f.submitBlockingProbe("speculative", probe.Speculative)
	f.ExpectStart("speculative")
	f.submitBlockingProbe("needed", probe.Required)
	f.expectInOrder("needed", "speculative")
	f.finishProbe("running")
}

func TestWaitingProbePreemptsOnceItsPriorityIsRaised(t *testing.T) {
	f := newPoolFixture(t, 1)
	f.submitBlockingProbe("speculative", probe.Speculative)
	f.ExpectStart("speculative")
	priority := f.submitBlockingProbe("raised", probe.Speculative)
	f.waitForQueueLength(1)
	priority.RaiseLevel(probe.Required)
	f.expectInOrder("raised", "speculative")
}

func TestRunningProbeIsNotPreemptedOnceItsPriorityIsRaised(t *testing.T) {
	f := newPoolFixture(t, 1)
	priority := f.submitBlockingProbe("raised", probe.Speculative)
	f.ExpectStart("raised")
	priority.RaiseLevel(probe.Required)
	f.submitBlockingProbe("blocking", probe.Blocking)
	f.waitForQueueLength(1)
	f.finishProbe("raised")
	f.expectInOrder("blocking")
}

func TestExclusiveProbeBlocksOtherProbes(t *testing.T) {
	f := newPoolFixture(t, 2)
	f.submitBlockingProbe("before", probe.Required)
	f.ExpectStart("before")
	exclusiveProbe := f.probe(f.NewStep("alone"))
	exclusiveProbe.Exclusive = true
	f.submitProbe(t.Context(), "alone", exclusiveProbe, probe.NewPriority(probe.Required))
	f.waitForQueueLength(1)
	f.finishProbe("before")
	f.ExpectStart("alone")
	f.submitBlockingProbe("after", probe.Blocking)
	f.waitForQueueLength(1)
	f.finishProbe("alone")
	f.expectInOrder("after")
}

func TestCancelledProbeLeavesTheQueueOrEndsItsProcesses(t *testing.T) {
	f := newPoolFixture(t, 1)
	pidFile := filepath.Join(t.TempDir(), "pid")
	step := f.NewStep("running")
	step.Args[2] = "sleep 600 & echo $! >'" + pidFile + "'; " + step.Args[2]
	runningCtx, cancelRunning := context.WithCancel(t.Context())
	f.submitProbe(runningCtx, "running", f.probe(step), probe.NewPriority(probe.Required))
	f.ExpectStart("running")
	waitingCtx, cancelWaiting := context.WithCancel(t.Context())
	f.submitProbe(waitingCtx, "waiting", f.probe(f.NewStep("waiting")), probe.NewPriority(probe.Required))
	f.waitForQueueLength(1)

	cancelWaiting()
	waiting := testutil.ReceiveValue(t, f.results["waiting"])
	cancelRunning()
	runningResult := testutil.ReceiveValue(t, f.results["running"])
	if !errors.Is(waiting.Err, context.Canceled) || !errors.Is(runningResult.Err, context.Canceled) {
		t.Errorf("the probes gave %v and %v", waiting, runningResult)
	}
	text, readErr := os.ReadFile(f.pool.slots[0].tree.root + pidFile)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	testutil.Must(t, errors.Join(readErr, err))
	if err := syscall.Kill(pid, 0); !errors.Is(err, syscall.ESRCH) {
		t.Errorf("the probe's child is still there (%v)", err)
	}
}
