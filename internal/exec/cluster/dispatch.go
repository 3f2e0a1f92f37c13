package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/sourcegraph/conc"
)

// preemptDelay is the time that a busy worker waits for an idle worker to claim a non-speculative probe, before it
// preempts a speculative probe.
const preemptDelay = 150 * time.Millisecond

func (n *node) markPending(queue string) {
	n.updateState(func() {
		if _, isPending := n.pendingSince[queue]; !isPending {
			n.pendingSince[queue] = time.Now()
		}
	})
}

// updateState calls f with n.mu held, and wakes the dispatch loop.
func (n *node) updateState(f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f()
	select {
	case n.stateChanged <- struct{}{}:
	default:
	}
}

// dispatchTasks starts a job for each task that it pulls from the queues. After ctx is done or n.Drain is closed, it
// returns when all jobs have finished.
func (n *node) dispatchTasks(ctx context.Context) {
	var jobGroup conc.WaitGroup
	defer jobGroup.Wait()
	consumers := map[queue]jetstream.Consumer{}
	for {
		nextQueue, jobToPreempt, retryDelay := n.selectQueue()
		if retryDelay == 0 {
			if message := n.pullMessage(ctx, consumers, nextQueue); message != nil {
				if jobToPreempt != nil {
					jobToPreempt.stop(errPreempted)
				}
				n.markPending(nextQueue.String())
				n.startJob(ctx, message, nextQueue, &jobGroup)
			}
			continue
		}
		select {
		case <-n.stateChanged:
		case <-time.After(retryDelay):
		case <-ctx.Done():
			return
		case <-n.Drain:
			n.drainJobs(ctx)
			return
		}
	}
}

func (n *node) drainJobs(ctx context.Context) {
	n.updateState(func() {
		n.isDraining = true
		for _, j := range n.jobs {
			if j.isSpeculative.Load() {
				j.stop(errPreempted)
			}
		}
	})
	n.Log.Info("draining", "busy", n.describeWorker().Busy)
	_ = n.announceWorker(ctx)
}

// selectQueue returns the queue to pull from, and the speculative job to preempt if no slot is free. If no queue is
// ready, retryDelay is the delay before the next call.
func (n *node) selectQueue() (nextQueue queue, jobToPreempt *job, retryDelay time.Duration) {
	retryDelay = time.Hour
	select {
	case <-n.Drain:
		return nextQueue, nil, retryDelay
	default:
	}
	classes := n.inventory.Load().offer.listClasses()
	n.mu.Lock()
	defer n.mu.Unlock()
	busySlotCount := 0
	for _, j := range n.jobs {
		if j.ctx.Err() == nil {
			busySlotCount++
			if j.isSpeculative.Load() {
				jobToPreempt = j
			}
		}
	}
	if busySlotCount < n.Jobs {
		jobToPreempt = nil
	}
	var queues []queue
	for _, class := range classes {
		for _, q := range []queue{{class, false}, {class, true}} {
			_, isPending := n.pendingSince[q.String()]
			if isPending && (busySlotCount < n.Jobs || jobToPreempt != nil && !q.isSpeculative) {
				queues = append(queues, q)
			}
		}
	}
	if len(queues) == 0 {
		return nextQueue, nil, retryDelay
	}
	nextQueue = slices.MinFunc(queues, func(a, b queue) int {
		if a.isSpeculative != b.isSpeculative {
			if a.isSpeculative {
				return 1
			}
			return -1
		}
		return n.pendingSince[a.String()].Compare(n.pendingSince[b.String()])
	})
	if remainingDelay := preemptDelay - time.Since(n.pendingSince[nextQueue.String()]); jobToPreempt != nil &&
		remainingDelay > 0 {
		return nextQueue, nil, remainingDelay
	}
	delete(n.pendingSince, nextQueue.String())
	return nextQueue, jobToPreempt, 0
}

// pullMessage returns one message from q, or nil. It ignores errors, because a waiting run signals the queue again.
func (n *node) pullMessage(ctx context.Context, consumers map[queue]jetstream.Consumer, q queue) jetstream.Msg {
	if !n.conn.IsConnected() || ctx.Err() != nil {
		return nil
	}
	if consumers[q] == nil {
		consumer, err := n.conn.js.Consumer(ctx, workStream, q.String())
		if err != nil {
			return nil
		}
		consumers[q] = consumer
	}
	batch, err := consumers[q].FetchNoWait(1)
	if err != nil {
		return nil
	}
	return <-batch.Messages()
}
