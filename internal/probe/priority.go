package probe

import "sync/atomic"

// PriorityLevel orders the probes that wait for a worker. Higher values run first.
type PriorityLevel int32

// The priority levels, in ascending order.
const (
	Speculative PriorityLevel = iota // the outcome may be unused: the probe needs an idle worker, and is preemptible
	Required                         // the probe is one of several that can run in any order
	Blocking                         // a search is blocked until the outcome is known
	Immediate                        // the probe is very short, or is likely to find a workaround
)

// A Priority holds a probe's priority level, which is raised when the outcome of a speculative probe becomes required.
type Priority struct {
	level       atomic.Int32
	raiseEvents chan struct{}
}

// NewPriority returns a Priority that starts at level.
func NewPriority(level PriorityLevel) *Priority {
	p := &Priority{raiseEvents: make(chan struct{}, 1)}
	p.level.Store(int32(level))
	return p
}

// Level returns the current priority level.
func (p *Priority) Level() PriorityLevel { return PriorityLevel(p.level.Load()) }

// RaiseLevel increases the priority level to at least level. It must not be called concurrently.
func (p *Priority) RaiseLevel(level PriorityLevel) {
	if level > p.Level() {
		p.level.Store(int32(level))
		select {
		case p.raiseEvents <- struct{}{}:
		default:
		}
	}
}

// RaiseEvents returns a channel that receives a value after the priority level increases.
func (p *Priority) RaiseEvents() <-chan struct{} { return p.raiseEvents }
