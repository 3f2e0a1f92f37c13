//go:build amd64 || arm64

package trace

import (
	"slices"

	"golang.org/x/sys/unix"
)

// A signal can interrupt a call while the call waits for the tracer. If the handler lacks SA_RESTART, the call fails
// with EINTR, which stat and open never do otherwise. signalUse detects the commands in which that can happen: a
// program has such a handler, and is sent that signal.
type signalUse struct {
	handledSignals, sentSignals []programSignal
}

// A programSignal is a signal for the processes of one executable. An empty program matches every process.
type programSignal struct {
	program string
	signal  unix.Signal
}

// notificationSignals are the signals after which a program normally continues. Real-time signals are too, and are
// assumed to be handled without SA_RESTART.
var notificationSignals = []unix.Signal{
	unix.SIGALRM, unix.SIGVTALRM, unix.SIGPROF, unix.SIGUSR1, unix.SIGUSR2, unix.SIGCHLD,
}

const firstRealTimeSignal = 34 // the C library reserves 32 and 33

// restartSafePrograms handle SIGCHLD without SA_RESTART, and never depend on its interrupting a call.
var restartSafePrograms = []string{"sh", "dash", "bash", "zsh", "ksh", "busybox", "make", "gmake", "ninja"}

// recordHandler records the struct sigaction at address. For restartSafePrograms it adds SA_RESTART instead.
func (s *signalUse) recordHandler(caller thread, signal unix.Signal, address uint64) {
	const flagsOffset, ignoreSignal, restartFlag = 8, 1, 0x10000000
	if address == 0 {
		return
	}
	handler, _ := caller.readUint64(address)
	flags, err := caller.readUint64(address + flagsOffset)
	if err != nil || handler <= ignoreSignal || flags&restartFlag != 0 {
		return
	}
	use := programSignal{caller.readProgramName(), signal}
	if signal == unix.SIGCHLD && slices.Contains(restartSafePrograms, use.program) {
		caller.writeUint64(address+flagsOffset, flags|restartFlag)
	} else {
		s.handledSignals = appendDistinct(s.handledSignals, use)
	}
}

// recordSend records a signal for target, which is a thread, a process or a negated process group.
func (s *signalUse) recordSend(caller, target thread, signal unix.Signal) {
	if target != caller { // a thread handles a signal to itself before its next call
		s.sentSignals = appendDistinct(s.sentSignals, programSignal{target.readProgramName(), signal})
	}
}

func (s *signalUse) recordTimer(caller thread, kind action, args [6]uint64) {
	const signalOffset = 8 // byte offset of sigev_signo in struct sigevent
	signal := unix.SIGALRM
	switch {
	case kind == setAlarm && args[0] == 0:
		return
	case kind == setIntervalTimer && args[0] == unix.ITIMER_VIRTUAL:
		signal = unix.SIGVTALRM
	case kind == setIntervalTimer && args[0] == unix.ITIMER_PROF:
		signal = unix.SIGPROF
	case kind == createTimer && args[1] != 0:
		fields, _ := caller.readUint64(args[1] + signalOffset)
		signal = unix.Signal(uint32(fields))
	}
	s.sentSignals = appendDistinct(s.sentSignals, programSignal{caller.readProgramName(), signal})
}

func (s *signalUse) mayInterrupt() bool {
	isRealTime := func(use programSignal) bool { return use.signal >= firstRealTimeSignal }
	return slices.ContainsFunc(s.sentSignals, isRealTime) ||
		slices.ContainsFunc(s.handledSignals, func(use programSignal) bool {
			return use.signal == unix.SIGCHLD || slices.Contains(s.sentSignals, use) ||
				slices.Contains(s.sentSignals, programSignal{signal: use.signal})
		})
}

func appendDistinct(entries []programSignal, use programSignal) []programSignal {
	if slices.Contains(entries, use) {
		return entries
	}
	return append(entries, use)
}
