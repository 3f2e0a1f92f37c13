//go:build amd64 || arm64

package trace

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A notification is the kernel's struct seccomp_notif.
type notification struct {
	id     uint64
	thread uint32
	_      uint32
	number uint32
	arch   uint32
	_      uint64
	args   [6]uint64
}

// A response is the kernel's struct seccomp_notif_resp.
type response struct {
	id    uint64
	_     int64
	errno int32 // the negated error number, or 0
	flags uint32
}

// buildFilter returns the BPF program that intercepts the traced calls, and every call of another architecture.
func buildFilter(guardOnly bool) []unix.SockFilter {
	const (
		numberOffset, archOffset, argsOffset = 0, 4, 16 // byte offsets in struct seccomp_data
		firstX32Call                         = 0x40000000
	)
	emitLoad := func(offset uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
	}
	emitJump := func(test uint16, value uint32, ifTrue, ifFalse uint8) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: ifTrue, Jf: ifFalse}
	}
	interceptInstruction := unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF}
	allowInstruction := unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW}

	program := []unix.SockFilter{
		emitLoad(archOffset), emitJump(unix.BPF_JEQ, nativeArch, 1, 0), interceptInstruction,
		emitLoad(numberOffset), emitJump(unix.BPF_JGE, firstX32Call, 0, 1), interceptInstruction,
	}
	for number, c := range interceptedCalls {
		body := []unix.SockFilter{interceptInstruction}
		switch {
		case guardOnly && c.action != alterFile && c.action != alterDescriptor:
			continue
		case c.action == setHandler || c.action == sendSignal:
			// Filter by signal number: runtimes install dozens of handlers, and the Go runtime sends SIGURG frequently.
			body = []unix.SockFilter{emitLoad(argsOffset + 8*uint32(c.arg))}
			if c.action == sendSignal {
				body = append(body, emitJump(unix.BPF_JGE, firstRealTimeSignal, 0, 1), interceptInstruction)
			}
			for _, signal := range notificationSignals {
				body = append(body, emitJump(unix.BPF_JEQ, uint32(signal), 0, 1), interceptInstruction)
			}
			body = append(body, allowInstruction)
		}
		program = append(append(program, emitJump(unix.BPF_JEQ, number, 0, uint8(len(body)))), body...)
	}
	return append(program, allowInstruction)
}

// installFilter installs the filter for this thread and its future children, and returns the listener descriptor.
func installFilter(guardOnly bool) (listenerFD int, err error) {
	if !supportsContinue() {
		return 0, errors.New("tracing needs Linux 5.5 or later")
	}
	instructions := buildFilter(guardOnly)
	program := unix.SockFprog{Len: uint16(len(instructions)), Filter: &instructions[0]}
	// Without SPEC_ALLOW, kernels before 5.16 enable speculation mitigations that slow a filtered process down.
	flags := uintptr(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW |
		unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
	for hasNoNewPrivs := false; ; {
		fd, _, errno := unix.Syscall(
			unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
		switch {
		case errno == 0:
			return int(fd), nil
		case errno == unix.EINVAL && flags&unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV != 0:
			flags &^= unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV // this flag requires Linux 5.19
		case errno == unix.EACCES && !hasNoNewPrivs:
			hasNoNewPrivs = true
			_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		case errno == unix.EBUSY:
			return 0, errors.New("another program already traces the build's system calls")
		default:
			return 0, fmt.Errorf("the kernel rejected the seccomp filter: %w", errno)
		}
	}
}

// supportsContinue reports whether the kernel can resume an intercepted call. Linux 5.0 to 5.4 can only suspend it.
func supportsContinue() bool {
	var name unix.Utsname
	var major, minor int
	_ = unix.Uname(&name)
	_, _ = fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
	return major > 5 || major == 5 && minor >= 5
}

func callIoctl[T notification | response | uint64](fd int, request uintptr, value *T) unix.Errno {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(unsafe.Pointer(value)))
	return errno
}
