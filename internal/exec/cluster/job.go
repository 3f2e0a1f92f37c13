package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/sourcegraph/conc"
	"github.com/sourcegraph/conc/panics"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/exec/worker"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// A job is the worker-side state of a task whose message the worker has pulled.
type job struct {
	*node
	message   jetstream.Msg
	queue     queue
	run, task string

	ctx               context.Context
	stop              context.CancelCauseFunc
	isSpeculative     atomic.Bool
	heartbeatRequests chan struct{}
}

var (
	errPreempted         = errors.New("the job was preempted")
	errCancelled         = errors.New("the run cancelled the task")
	errAssignedElsewhere = errors.New("the task is assigned to another worker")
)

// A transientError wraps an error after which a retry may succeed.
type transientError struct{ error }

func (n *node) startJob(ctx context.Context, message jetstream.Msg, q queue, jobGroup *conc.WaitGroup) {
	j := &job{node: n, message: message, queue: q, heartbeatRequests: make(chan struct{}, 1)}
	j.run, j.task = parseTaskSubject(message.Subject())
	j.ctx, j.stop = context.WithCancelCause(ctx)
	j.isSpeculative.Store(q.isSpeculative)
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.jobs[j.task] != nil {
		j.stop(nil) // the queue has redelivered a task that this worker still runs
		_ = message.NakWithDelay(n.heartbeatInterval())
		return
	}
	n.jobs[j.task] = j
	jobGroup.Go(func() {
		j.acknowledgeMessage(j.executeTask())
		j.stop(nil)
		n.updateState(func() { delete(n.jobs, j.task) })
	})
}

func (n *node) requestHeartbeat(task string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if j := n.jobs[task]; j != nil {
		select {
		case j.heartbeatRequests <- struct{}{}:
		default:
		}
	}
}

// sendReport sends r to the run. It returns an error if the run does not respond, or if the reply ends the job.
func (j *job) sendReport(ctx context.Context, r report) (reportReply, error) {
	r.Task, r.Worker, r.Sandbox = j.task, j.id, j.Sandbox != nil
	reply, err := j.conn.sendRequest[reportReply](ctx, runSubject(j.run), r)
	switch {
	case err != nil:
		return reply, transientError{err}
	case reply.IsAssignedElsewhere:
		return reply, errAssignedElsewhere
	case !reply.IsActive:
		return reply, errCancelled
	case reply.Needed:
		j.isSpeculative.Store(false)
	}
	return reply, nil
}

// executeTask requests the assignment from the run, runs it, and reports the result. It returns nil once the run has
// received the result.
func (j *job) executeTask() error {
	reply, err := j.sendReport(j.ctx, report{Stage: stageClaiming})
	_, noReply := errors.AsType[transientError](err)
	if noReply && j.ctx.Err() == nil || err == nil && reply.Assignment == nil {
		return errCancelled // if the run is still active, it re-enqueues the task
	} else if err != nil {
		return cmp.Or(context.Cause(j.ctx), err)
	}
	if reply.Assignment.Order != nil {
		// A compiler build uses every core and the only build directory, so a second compiler build is requeued for
		// another worker.
		if !j.buildsCompiler.CompareAndSwap(false, true) {
			_, _ = j.sendReport(j.ctx, report{Stage: stageRequeuing})
			return errAssignedElsewhere
		}
		defer j.buildsCompiler.Store(false)
	}
	var heartbeats conc.WaitGroup
	defer heartbeats.Wait()
	heartbeatCtx, stopHeartbeats := context.WithCancel(j.ctx)
	defer stopHeartbeats()
	heartbeats.Go(func() { j.sendHeartbeats(heartbeatCtx) })

	start, result := time.Now(), report{Stage: stageDone}
	if recoveredPanic := panics.Try(func() { err = j.runAssignment(*reply.Assignment, &result) }); recoveredPanic != nil {
		err = recoveredPanic.AsError()
	}
	if j.ctx.Err() != nil {
		return context.Cause(j.ctx)
	}
	j.finishedCount.Add(1)
	if err != nil {
		j.failedCount.Add(1)
		_, result.Retry = errors.AsType[transientError](err)
		result.Outcome, result.Error, result.Exhausted = nil, err.Error(), errors.Is(err, probe.ErrExhausted)
	} else {
		result.Reads = result.Outcome.Reads
	}
	j.Log.Info("probe", "run", j.run, "task", j.task, "toolchain", reply.Assignment.Probe.Toolchain,
		"seconds", time.Since(start).Seconds(), "error", result.Error)
	for {
		_, err := j.sendReport(j.ctx, result)
		if _, noReply := errors.AsType[transientError](err); !noReply {
			return nil
		} else if !sleepContext(j.ctx, j.heartbeatInterval()/4) {
			return context.Cause(j.ctx)
		}
	}
}

// sendHeartbeats prevents redelivery of the task until ctx is done. It stops the job if the run cancels or reassigns
// the task, or misses heartbeatsPerTimeout replies.
func (j *job) sendHeartbeats(ctx context.Context) {
	for missedReplies := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-j.heartbeatRequests:
		case <-time.After(j.heartbeatInterval()):
		}
		_ = j.message.InProgress()
		_, err := j.sendReport(ctx, report{Stage: stageRunning})
		if _, noReply := errors.AsType[transientError](err); !noReply {
			missedReplies = 0
		} else {
			err = nil
			// While the server is unreachable, the run may also be waiting for it, so a missed reply is not counted.
			// A draining worker cannot wait for the server.
			if j.conn.IsConnected() || j.describeWorker().Draining {
				missedReplies++
			}
			if missedReplies >= heartbeatsPerTimeout {
				err = errCancelled
			}
		}
		if err != nil {
			j.stop(err)
		}
	}
}

// acknowledgeMessage removes the job's message from the queue or requeues it, depending on cause, the error that ended
// the job.
func (j *job) acknowledgeMessage(cause error) {
	switch {
	case cause == nil:
		_ = j.message.Ack()
	case errors.Is(cause, errCancelled):
		j.Log.Info("probe cancelled", "run", j.run, "task", j.task)
		_ = j.message.Term()
	case errors.Is(cause, errAssignedElsewhere):
		_ = j.message.NakWithDelay(j.heartbeatInterval())
	default:
		_, _ = j.sendReport(context.WithoutCancel(j.ctx), report{Stage: stageRequeuing})
		_ = j.message.Nak()
	}
	_ = j.conn.FlushTimeout(time.Second)
}

func (j *job) runAssignment(a assignment, result *report) (err error) {
	if a.Order != nil {
		result.Outcome = &probe.Outcome{}
		result.Compiler, err = j.buildCompiler(a)
		return err
	}
	result.Outcome, err = j.runProbe(a)
	return err
}

// runProbe runs a.Probe, and uploads its artifacts.
func (j *job) runProbe(a assignment) (*probe.Outcome, error) {
	inv := j.inventory.Load()
	if a.Probe.Toolchain != "" {
		i := slices.IndexFunc(inv.offer.Toolchains, func(t Toolchain) bool {
			return strings.HasPrefix(a.Class, t.Fingerprint)
		})
		if i < 0 {
			return nil, transientError{fmt.Errorf("%s has changed on %s", a.Probe.Toolchain, j.id)}
		}
		a.Probe.Toolchain = inv.offer.Toolchains[i].Name
	}
	openedProject, err := j.projects.acquireProject(j.ctx, j.node, inv, a)
	if err != nil {
		return nil, transientError{err}
	}
	defer j.projects.releaseProject(openedProject)
	err = errors.Join(openedProject.fetchSources(j.ctx, j.blobs, a),
		j.blobs.fetchBlobs(j.ctx, listHashes(a.Probe.Inputs)...))
	if err != nil {
		return nil, transientError{err}
	}

	var compiler toolchain.Toolchain
	if a.Compiler != nil {
		store := j.compilerStore()
		defer store.Close()
		if compiler, err = j.addCompiler(a, store, openedProject); err != nil {
			return nil, transientError{err}
		}
		a.Probe.Toolchain = compiler.Name
	}

	if a.Probe.Exclusive {
		j.exclusiveMutex.Lock()
		defer j.exclusiveMutex.Unlock()
	} else {
		j.exclusiveMutex.RLock()
		defer j.exclusiveMutex.RUnlock()
	}
	outcome, err := openedProject.pool.Run(j.ctx, a.Probe, probe.NewPriority(probe.Required))
	if err != nil {
		return nil, err
	}
	// The run's cache key for the probe already includes the hash of a built compiler's files.
	isCompilerFile := func(file string) bool {
		return compiler.Built != "" && files.ContainsPath(files.RealPath(compiler.Built), files.RealPath(file))
	}
	fingerprintedPaths, otherPaths := inv.splitByFingerprint(slices.DeleteFunc(outcome.Reads.HostFiles, isCompilerFile))
	if isChangedAfter(fingerprintedPaths, inv.updatedAt) {
		j.refreshInventory(j.ctx)
		changeErr := fmt.Errorf("a compiler or header has changed on %s", j.id)
		return nil, transientError{errors.Join(changeErr, j.announceWorker(j.ctx))}
	}
	reads := &outcome.Reads
	reads.HostFiles, reads.HostDirs, reads.HostAbsent, reads.System = nil, nil, nil, inv.offer.System
	usesSession := len(worker.SelectVariables(j.machine.Env, reads.Variables)) > 0
	reads.Volatile = reads.Volatile || len(otherPaths) > 0 || usesSession || mayLackDependency(outcome)
	reads.Variables = nil
	if err := j.blobs.sendBlobs(j.ctx, listHashes(outcome.AllArtifacts())...); err != nil {
		return nil, transientError{err}
	}
	return outcome, nil
}

// isChangedAfter reports whether a file in paths changed after since, which makes a fingerprint from that time stale.
func isChangedAfter(paths []string, since time.Time) bool {
	return slices.ContainsFunc(paths, func(file string) bool {
		info, err := os.Stat(file)
		return err == nil && info.Mode().IsRegular() && project.ChangeTime(info).After(since)
	})
}
