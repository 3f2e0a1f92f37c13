//go:build amd64 || arm64

package trace

import (
	"cmp"
	"errors"
	"math"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A tracer responds to the calls that the filter intercepts.
type tracer struct {
	listener   int
	hasStarted atomic.Bool

	mu sync.Mutex
	recorder
}

// Start calls startProcesses, and traces the processes that it creates. Call finishTrace after they have all exited.
// Start changes Go runtime settings and leaks a thread, so it is for a dedicated process.
func Start(options Options, startProcesses func()) (finishTrace func() Trace) {
	// Until a child calls exec, its parent thread cannot be preempted, and the child waits for the tracer. The tracer
	// therefore needs a second processor, and stop-the-world garbage collection must be disabled.
	runtime.GOMAXPROCS(max(2, runtime.GOMAXPROCS(0)))
	debug.SetMemoryLimit(math.MaxInt64)
	defer debug.SetGCPercent(debug.SetGCPercent(-1))

	t := &tracer{recorder: newRecorder(options)}
	installResult, done := make(chan error), make(chan struct{})
	go func() {
		runtime.LockOSThread() // never unlocked, so that the thread and its filter end with this goroutine
		defer close(done)
		var err error
		t.listener, err = installFilter(options.GuardOnly)
		installResult <- err
		if err == nil {
			startProcesses()
		}
	}()
	if err := <-installResult; err != nil {
		startProcesses()
		return func() Trace { return Trace{Incomplete: err.Error()} }
	}
	go t.serveNotifications()
	<-done
	t.hasStarted.Store(true)
	return func() Trace {
		t.mu.Lock()
		defer t.mu.Unlock()
		return t.buildTrace()
	}
}

func (t *tracer) serveNotifications() {
	// From Linux 6.6, this switches the CPU directly between the caller and the tracer.
	_ = unix.IoctlSetInt(t.listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	for {
		var n notification
		switch errno := callIoctl(t.listener, unix.SECCOMP_IOCTL_NOTIF_RECV, &n); {
		case errno == unix.ENOENT && t.haveAllExited():
			return
		case errno == unix.EINTR || errno == unix.ENOENT:
			continue
		case errno != 0:
			t.markIncomplete("the tracer failed: " + errno.Error())
			_ = unix.Close(t.listener) // suspended calls then fail, and do not hang
			return
		}
		// A caller that has exited makes no call, so a failure to read its arguments is harmless.
		reply := response{id: n.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
		err := t.recordCall(&n)
		if rejectionErrno, ok := errors.AsType[rejection](err); ok {
			reply = response{id: n.id, errno: -int32(rejectionErrno)}
		} else if err != nil && t.isWaiting(&n) {
			t.markIncomplete(err.Error())
		}
		for callIoctl(t.listener, unix.SECCOMP_IOCTL_NOTIF_SEND, &reply) == unix.EINTR {
			continue
		}
	}
}

func (t *tracer) haveAllExited() bool {
	listener := []unix.PollFd{{Fd: int32(t.listener)}}
	_, _ = unix.Poll(listener, 0)
	return listener[0].Revents&unix.POLLHUP != 0
}

func (t *tracer) isWaiting(n *notification) bool {
	return callIoctl(t.listener, unix.SECCOMP_IOCTL_NOTIF_ID_VALID, &n.id) != unix.ENOENT
}

func (t *tracer) markIncomplete(reason string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.incompleteReason = cmp.Or(t.incompleteReason, reason)
}
