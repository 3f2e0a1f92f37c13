//go:build amd64 || arm64

package trace

import (
	"cmp"
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/rbisect/rbisect/internal/base/files"
)

// A rejection makes an intercepted call fail with this errno, instead of running.
type rejection unix.Errno

func (r rejection) Error() string { return unix.Errno(r).Error() }

var errRemounted = errors.New("a program changed its view of the file system")

// libuvPrograms set up io_uring only to batch epoll_ctl, and behave the same if the kernel lacks it.
var libuvPrograms = []string{"cmake", "ctest", "cpack", "julia", "node"}

// recordCall records an intercepted call. It returns a rejection if the call must fail, and any other error if the
// trace is incomplete.
func (t *tracer) recordCall(n *notification) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	caller := thread(n.thread)
	c, isIntercepted := interceptedCalls[n.number]
	if !isIntercepted || n.arch != nativeArch {
		return errors.New("a program was built for another architecture")
	}
	switch c.action {
	case changeMounts:
		return errRemounted
	case setUpRing:
		if slices.Contains(libuvPrograms, caller.readProgramName()) {
			return rejection(unix.ENOSYS)
		}
		return errors.New("a program uses io_uring, which opens files without a system call")
	case setHandler:
		t.signals.recordHandler(caller, unix.Signal(n.args[0]), n.args[1])
	case sendSignal:
		t.signals.recordSend(caller, thread(int32(n.args[c.arg-1])), unix.Signal(n.args[c.arg]))
	case setAlarm, setIntervalTimer, createTimer:
		t.signals.recordTimer(caller, c.action, n.args)
	case connectSocket:
		return t.recordConnection(n)
	case listDirectory:
		dir, err := caller.resolveDescriptor(int32(n.args[0]))
		t.recordList(dir)
		return err
	case alterDescriptor:
		return t.recordDescriptorChange(caller, n.args[0])
	default:
		return t.recordPathCall(n, c)
	}
	return nil
}

func (t *tracer) recordPathCall(n *notification, c call) error {
	caller := thread(n.thread)
	path, err := t.readPath(n, c.arg, c.hasDirFD)
	if path == "" && err == nil && c.action == alterFile && c.hasDirFD {
		return t.recordDescriptorChange(caller, n.args[c.arg-1]) // the call is futimens, or uses AT_EMPTY_PATH
	} else if path == "" {
		return err
	}
	switch c.action {
	case openFile:
		t.recordOpen(caller, path, n.args[c.arg+1])
	case openHow:
		const resolveOffset = 16 // byte offset of resolve in struct open_how, which starts with the flags
		flags, flagsErr := caller.readUint64(n.args[c.arg+1])
		resolveFlags, resolveErr := caller.readUint64(n.args[c.arg+1] + resolveOffset)
		if resolveFlags&unix.RESOLVE_IN_ROOT != 0 {
			return errRemounted
		}
		t.recordOpen(caller, path, flags)
		return cmp.Or(flagsErr, resolveErr)
	case createFile:
		t.recordOpen(caller, path, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC)
	case executeFile:
		t.recordExecute(caller, path)
	case makeEntry:
		t.recordCreate(caller, path)
	case removeEntry:
		t.recordAlter(caller, path, false)
	case alterFile:
		followsLink := !c.noFollow && (c.flagsArg == 0 || n.args[c.flagsArg]&unix.AT_SYMLINK_NOFOLLOW == 0)
		return t.checkWritable(t.recordAlter(caller, path, followsLink))
	case moveEntry:
		destinationArg := c.arg + 1
		if c.hasDirFD {
			destinationArg++
		}
		destination, err := t.readPath(n, destinationArg, c.hasDirFD)
		if destination == "" {
			return err
		}
		return t.recordMove(caller, path, destination)
	default:
		t.recordStat(caller, path)
	}
	return nil
}

func (t *tracer) recordDescriptorChange(caller thread, fd uint64) error {
	path, err := caller.resolveDescriptor(int32(fd))
	if path == "" {
		return err
	}
	return t.checkWritable(t.recordAlter(caller, path, false))
}

// checkWritable enforces Options.Writable.
func (t *tracer) checkWritable(path string) error {
	containsPath := func(dir string) bool { return files.ContainsPath(dir, path) }
	if path == "" || len(t.options.Writable) == 0 || isVirtual(path) ||
		slices.ContainsFunc(t.options.Writable, containsPath) {
		return nil
	}
	return rejection(unix.EACCES)
}

// readPath returns the absolute path in argument arg of n. It returns "" if the call refers to a descriptor, which was
// recorded when it was opened, or is certain to fail.
func (t *tracer) readPath(n *notification, arg int, hasDirFD bool) (string, error) {
	caller := thread(n.thread)
	path, err := caller.readString(n.args[arg])
	if path == "" || path[0] == '/' {
		return path, err
	}
	fd := int32(unix.AT_FDCWD)
	if hasDirFD {
		fd = int32(n.args[arg-1])
	}
	dir, err := caller.resolveDescriptor(fd)
	if err != nil && !t.hasStarted.Load() {
		dir, err = os.Getwd() // before exec, the first child is non-dumpable if this process is
	}
	if dir == "" {
		return "", err
	}
	return dir + "/" + path, nil
}
