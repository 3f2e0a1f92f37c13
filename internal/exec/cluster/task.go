package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/probe"
)

// maxLostWorkers is the number of workers that may be lost while running one probe before the probe fails.
const maxLostWorkers = 3

// A task is a submitted probe whose result a run awaits. Client.mu guards it.
type task struct {
	id         string
	assignment assignment
	priority   *probe.Priority
	result     chan report

	worker        string // the ID of the worker that runs the task, or ""
	lastHeartbeat time.Time
	lostWorkers   []string // the IDs of the workers that were lost while they ran the task
}

// handleReport updates the task of r, and returns the reply to the worker.
func (c *Client) handleReport(r report) (reportReply, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.tasks[r.Task]
	if t == nil {
		return reportReply{}, nil
	}
	reply := reportReply{IsActive: true, Needed: t.priority.Level() > probe.Speculative}
	switch {
	case r.Stage == stageDone: // accepted even from a worker whose heartbeat timed out
		delete(c.tasks, t.id)
		t.result <- r
	case t.worker != "" && t.worker != r.Worker || c.requireSandbox && !r.Sandbox:
		reply.IsAssignedElsewhere = true
	case len(t.lostWorkers) >= maxLostWorkers:
		reply.IsActive = false
	case r.Stage == stageRequeuing:
		t.worker = ""
	default:
		t.worker, t.lastHeartbeat = r.Worker, time.Now()
		if r.Stage == stageClaiming {
			reply.Assignment = &t.assignment
		}
	}
	return reply, nil
}

// awaitResult enqueues a, and re-enqueues it as needed until a worker reports the result.
func (c *Client) awaitResult(ctx context.Context, a assignment, priority *probe.Priority) (report, error) {
	t := &task{id: rand.Text(), assignment: a, priority: priority, result: make(chan report, 1)}
	c.mu.Lock()
	c.tasks[t.id] = t
	c.mu.Unlock()
	currentQueue := queue{a.Class, priority.Level() == probe.Speculative}
	defer func() { c.cancelTask(t, currentQueue) }()

	ticker := time.NewTicker(min(time.Second, c.workerTimeout()/heartbeatsPerTimeout))
	defer ticker.Stop()
	lastServed, inQueue := time.Now(), c.enqueueTask(ctx, t, currentQueue)
	for {
		select {
		case result := <-t.result:
			return result, nil
		case <-ctx.Done():
			return report{}, context.Cause(ctx)
		case <-priority.RaiseEvents():
		case <-ticker.C:
		}
		isRunning, err := c.checkWorker(t)
		if !c.conn.IsConnected() || len(c.listWorkers(a.Class)) > 0 {
			lastServed = time.Now()
		}
		switch isPromoted := currentQueue.isSpeculative && priority.Level() > probe.Speculative; {
		case err != nil:
			return report{}, err
		case isRunning && isPromoted:
			_ = c.conn.Publish(pingSubject(t.id), nil)
		case isRunning:
		case time.Since(lastServed) > c.workerTimeout():
			return report{}, hint.New("no worker has "+cmp.Or(a.Probe.Toolchain, "a free slot")+" any more",
				"rbisect cluster status shows the workers and their toolchains")
		case isPromoted:
			c.purgeTask(t, currentQueue)
			currentQueue.isSpeculative = false
			inQueue = c.enqueueTask(ctx, t, currentQueue)
		case !inQueue || c.isMissing(ctx, t, currentQueue):
			inQueue = c.enqueueTask(ctx, t, currentQueue)
		default:
			_ = c.conn.Publish(wakeSubject(currentQueue.String()), nil)
		}
	}
}

// checkWorker marks t's worker as lost if its heartbeat has timed out, and reports whether a worker is running t.
func (c *Client) checkWorker(t *task) (isRunning bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.conn.IsConnected() {
		t.lastHeartbeat = time.Now() // heartbeats cannot arrive while this client is disconnected
	}
	if t.worker != "" && time.Since(t.lastHeartbeat) > c.workerTimeout() {
		t.worker, t.lostWorkers = "", append(t.lostWorkers, t.worker)
	}
	if len(t.lostWorkers) >= maxLostWorkers {
		message := fmt.Sprintf("a build is not tried again, since %d workers were lost while they ran it: %s",
			len(t.lostWorkers), english.JoinAnd(t.lostWorkers))
		return false, hint.New(message, "look at those workers' logs; the build may need more memory than they have")
	}
	return t.worker != "", nil
}

func (c *Client) enqueueTask(ctx context.Context, t *task, q queue) bool {
	if !c.conn.IsConnected() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := c.conn.js.Publish(ctx, q.formatSubject(c.run, t.id), nil)
	return errors.Join(err, c.conn.Publish(wakeSubject(q.String()), nil)) == nil
}

func (c *Client) withWorkStream(ctx context.Context, f func(context.Context, jetstream.Stream) error) error {
	if !c.conn.IsConnected() {
		return nats.ErrDisconnected
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	stream, err := c.conn.js.Stream(ctx, workStream)
	if err != nil {
		return err
	}
	return f(ctx, stream)
}

// isMissing reports whether the message of t is no longer in q, because the server lost it or a worker dropped it.
func (c *Client) isMissing(ctx context.Context, t *task, q queue) bool {
	return errors.Is(c.withWorkStream(ctx, func(ctx context.Context, stream jetstream.Stream) error {
		_, err := stream.GetLastMsgForSubject(ctx, q.formatSubject(c.run, t.id))
		return err
	}), jetstream.ErrMsgNotFound)
}

// purgeTask removes the message of t from q. If that fails, the first worker to pull the message drops it.
func (c *Client) purgeTask(t *task, q queue) {
	_ = c.withWorkStream(context.Background(), func(ctx context.Context, stream jetstream.Stream) error {
		return stream.Purge(ctx, jetstream.WithPurgeSubject(q.formatSubject(c.run, t.id)))
	})
}

// cancelTask removes t from q and notifies its worker, unless t has a result.
func (c *Client) cancelTask(t *task, q queue) {
	c.mu.Lock()
	isUnfinished := c.tasks[t.id] != nil
	delete(c.tasks, t.id)
	c.mu.Unlock()
	if isUnfinished {
		c.purgeTask(t, q)
		_ = c.conn.Publish(pingSubject(t.id), nil)
	}
}
