package trial

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sourcegraph/conc"
)

// A Prefetcher runs speculative tasks, each identified by a key. The zero value is ready to use, and is safe for
// concurrent use.
type Prefetcher struct {
	mu           sync.Mutex
	tasks        map[string]*prefetchTask
	runningTasks conc.WaitGroup
}

type prefetchTask struct {
	startTime time.Time
	cancel    context.CancelFunc
	done      chan struct{}
}

// Start calls run in a new goroutine, unless a task with key was started and not canceled. It reports whether it did.
func (p *Prefetcher) Start(ctx context.Context, key string, run func(context.Context)) (isStarted bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.tasks[key] != nil {
		return false
	}
	if p.tasks == nil {
		p.tasks = map[string]*prefetchTask{}
	}
	ctx, cancel := context.WithCancel(ctx)
	task := &prefetchTask{startTime: time.Now(), cancel: cancel, done: make(chan struct{})}
	p.tasks[key] = task
	p.runningTasks.Go(func() {
		defer close(task.done)
		run(ctx)
	})
	return true
}

// CancelExcept cancels every task whose key is not in keys.
func (p *Prefetcher) CancelExcept(keys ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for key, task := range p.tasks {
		if !slices.Contains(keys, key) {
			task.cancel()
			delete(p.tasks, key)
		}
	}
}

func (p *Prefetcher) lookupTask(key string) *prefetchTask {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.tasks[key]
}

// Age returns the time since the task with key was started, and whether there is such a task.
func (p *Prefetcher) Age(key string) (age time.Duration, exists bool) {
	task := p.lookupTask(key)
	if task == nil {
		return 0, false
	}
	return time.Since(task.startTime), true
}

// Wait blocks until the task with key has returned, if there is one.
func (p *Prefetcher) Wait(key string) {
	if task := p.lookupTask(key); task != nil {
		<-task.done
	}
}

// Close cancels all tasks, and waits for them to return.
func (p *Prefetcher) Close() {
	p.CancelExcept()
	p.runningTasks.Wait()
}
