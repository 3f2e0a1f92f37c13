package cluster

import (
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/testutil"
)

// A taskFixture is a run with one task. The test simulates its workers.
type taskFixture struct {
	*testing.T
	client *Client
	task   *task
}

func newTaskFixture(t *testing.T) taskFixture {
	s := startServer(t, time.Hour)
	s.announceWorkers(t, Worker{ID: "idle", Slots: 1, Sandbox: true})
	pendingTask := &task{id: "task", priority: probe.NewPriority(probe.Speculative), result: make(chan report, 1)}
	f := taskFixture{t, s.dialClient(t), pendingTask}
	f.client.tasks[pendingTask.id] = pendingTask
	return f
}

func (f taskFixture) sendReport(worker string, stage stage) reportReply {
	f.Helper()
	reply, err := f.client.handleReport(report{Task: f.task.id, Worker: worker, Stage: stage})
	testutil.Must(f.T, err)
	return reply
}

// loseWorker simulates a heartbeat timeout of the task's worker.
func (f taskFixture) loseWorker() (isRunning bool, err error) {
	f.task.lastHeartbeat = time.Now().Add(-2 * f.client.workerTimeout())
	return f.client.checkWorker(f.task)
}

func TestTaskHasOneWorkerAtATime(t *testing.T) {
	f := newTaskFixture(t)
	if reply := f.sendReport("a", stageClaiming); reply.Assignment == nil || reply.Needed {
		t.Errorf("the first worker received %+v", reply)
	}
	if reply := f.sendReport("b", stageClaiming); !reply.IsAssignedElsewhere || reply.Assignment != nil {
		t.Errorf("a second worker received %+v", reply)
	}
	f.task.priority.RaiseLevel(probe.Required)
	if reply := f.sendReport("a", stageRunning); !reply.IsActive || !reply.Needed {
		t.Errorf("after the priority is raised, the first worker received %+v", reply)
	}
	f.sendReport("a", stageRequeuing)
	if reply := f.sendReport("b", stageClaiming); reply.Assignment == nil {
		t.Errorf("after the task is returned, the second worker received %+v", reply)
	}
}

func TestResultFromLostWorkerIsAccepted(t *testing.T) {
	f := newTaskFixture(t)
	f.sendReport("slow", stageClaiming)
	if isRunning, err := f.loseWorker(); isRunning || err != nil ||
		f.sendReport("other", stageClaiming).Assignment == nil {
		t.Fatalf("the task did not go to another worker (%t, %v)", isRunning, err)
	}
	f.sendReport("slow", stageDone)
	result := testutil.ReceiveValue(t, f.task.result)
	if result.Worker != "slow" || f.sendReport("other", stageRunning).IsActive {
		t.Errorf("the result is %+v, and the other worker must be cancelled", result)
	}
}

func TestTaskFailsAfterThreeLostWorkers(t *testing.T) {
	f := newTaskFixture(t)
	var err error
	for _, worker := range []string{"a", "b", "c"} {
		testutil.Must(t, err)
		f.sendReport(worker, stageClaiming)
		_, err = f.loseWorker()
	}
	checkErrorContains(t, err, "3 workers were lost")
	if reply := f.sendReport("d", stageClaiming); reply.IsActive || reply.Assignment != nil {
		t.Errorf("a fourth worker received %+v", reply)
	}
}

func TestUnsandboxedWorkerGetsNoTaskIfSandboxIsRequired(t *testing.T) {
	f := newTaskFixture(t)
	testutil.Must(t, f.client.RequireSandboxes())
	if reply := f.sendReport("unconfined", stageClaiming); reply.Assignment != nil {
		t.Errorf("the worker received %+v", reply)
	}
}
