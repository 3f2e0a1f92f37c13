//go:build amd64 || arm64

package trace

import (
	"os"
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rbisect/rbisect/internal/testutil"
)

// pinStruct returns the address of a kernel struct with these fields, which stays valid until the test ends.
func pinStruct(t *testing.T, fields ...uint64) uint64 {
	t.Helper()
	var pinner runtime.Pinner
	pinner.Pin(&fields[0])
	t.Cleanup(pinner.Unpin)
	return uint64(uintptr(unsafe.Pointer(&fields[0])))
}

func TestMayInterrupt(t *testing.T) {
	type signals = []programSignal
	handledSignals := signals{{"a", unix.SIGUSR1}}
	for name, test := range map[string]struct {
		use      signalUse
		expected bool
	}{
		"no signals":              {signalUse{}, false},
		"only handled":            {signalUse{handledSignals: handledSignals}, false},
		"only sent":               {signalUse{sentSignals: handledSignals}, false},
		"handled and sent":        {signalUse{handledSignals, handledSignals}, true},
		"sent to another program": {signalUse{handledSignals, signals{{"b", unix.SIGUSR1}}}, false},
		"another signal is sent":  {signalUse{handledSignals, signals{{"a", unix.SIGUSR2}}}, false},
		"sent to a process group": {signalUse{handledSignals, signals{{"", unix.SIGUSR1}}}, true},
		"SIGCHLD is handled":      {signalUse{handledSignals: signals{{"a", unix.SIGCHLD}}}, true},
		"a real-time signal":      {signalUse{sentSignals: signals{{"a", firstRealTimeSignal}}}, true},
	} {
		if actual := test.use.mayInterrupt(); actual != test.expected {
			t.Errorf("%s: got %t, expected %t", name, actual, test.expected)
		}
	}
}

func TestRecordHandler(t *testing.T) {
	const defaultAction, ignoreSignal, handler, restartFlag = 0, 1, 0x1000, 0x10000000
	for name, test := range map[string]struct {
		address       uint64
		expectedCount int
	}{
		"query only":         {0, 0},
		"SIG_DFL":            {pinStruct(t, defaultAction, 0), 0},
		"SIG_IGN":            {pinStruct(t, ignoreSignal, 0), 0},
		"with SA_RESTART":    {pinStruct(t, handler, restartFlag), 0},
		"without SA_RESTART": {pinStruct(t, handler, 0), 1},
	} {
		t.Run(name, func(t *testing.T) {
			var use signalUse
			for range 2 { // a repeated call adds no entry
				use.recordHandler(thread(os.Getpid()), unix.SIGUSR1, test.address)
			}
			testutil.CheckEqual(t, len(use.handledSignals), test.expectedCount)
		})
	}
}

func TestRecordSendIgnoresSignalToCaller(t *testing.T) {
	currentThread := thread(os.Getpid())
	var use signalUse
	use.recordSend(currentThread, currentThread, unix.SIGUSR1)
	use.recordSend(currentThread, -currentThread, unix.SIGUSR2)
	if len(use.sentSignals) != 1 || use.sentSignals[0] != (programSignal{signal: unix.SIGUSR2}) {
		t.Errorf("got %v, expected only SIGUSR2 for every program", use.sentSignals)
	}
}

func TestRecordTimer(t *testing.T) {
	for name, test := range map[string]struct {
		kind     action
		args     [6]uint64
		expected []unix.Signal
	}{
		"alarm":                {setAlarm, [6]uint64{1}, []unix.Signal{unix.SIGALRM}},
		"canceled alarm":       {setAlarm, [6]uint64{0}, nil},
		"ITIMER_REAL":          {setIntervalTimer, [6]uint64{unix.ITIMER_REAL}, []unix.Signal{unix.SIGALRM}},
		"ITIMER_VIRTUAL":       {setIntervalTimer, [6]uint64{unix.ITIMER_VIRTUAL}, []unix.Signal{unix.SIGVTALRM}},
		"ITIMER_PROF":          {setIntervalTimer, [6]uint64{unix.ITIMER_PROF}, []unix.Signal{unix.SIGPROF}},
		"default timer_create": {createTimer, [6]uint64{}, []unix.Signal{unix.SIGALRM}},
		"timer_create with a sigevent": {
			createTimer, [6]uint64{0, pinStruct(t, 0, uint64(unix.SIGUSR2))}, []unix.Signal{unix.SIGUSR2},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var use signalUse
			use.recordTimer(thread(os.Getpid()), test.kind, test.args)
			var actual []unix.Signal
			for _, sent := range use.sentSignals {
				actual = append(actual, sent.signal)
			}
			testutil.CheckEqual(t, actual, test.expected)
		})
	}
}
