package proc

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

func adoptOrphans() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// startWithSlack starts cmd with its timer slack set to slack.
func startWithSlack(cmd *exec.Cmd, slack time.Duration) error {
	runtime.LockOSThread() // a process inherits the slack of the thread that starts it
	defer runtime.UnlockOSThread()
	if previousSlack, err := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0); err == nil {
		_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(slack), 0, 0, 0)
		defer func() { _ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(previousSlack), 0, 0, 0) }()
	}
	return cmd.Start()
}

// listChildren returns the PIDs of the children of this process, including any that left their process group.
func listChildren() []int {
	entries, _ := os.ReadDir("/proc")
	currentPID := strconv.Itoa(os.Getpid())
	var pids []int
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// The state and the parent PID follow the command name, which may contain any character.
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
		if len(fields) > 1 && string(fields[1]) == currentPID {
			pids = append(pids, pid)
		}
	}
	return pids
}

// setHardLimits sets resource limits that the command inherits, and prevents it from tracing its supervisor.
func setHardLimits(taskCount, fileSize uint64) {
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
	_ = unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: taskCount, Max: taskCount})
	_ = unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: fileSize, Max: fileSize})
}

// measureUsage returns the thread count and the anonymous memory of all processes in the PID namespace.
func measureUsage() (taskCount, memoryBytes int64) {
	statusFiles, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, file := range statusFiles {
		status, _ := os.ReadFile(file)
		for line := range bytes.Lines(status) {
			name, fieldText, _ := bytes.Cut(line, []byte(":"))
			fieldValue, _ := strconv.ParseInt(string(bytes.Trim(fieldText, " \tkB\n")), 10, 64)
			switch string(name) {
			case "Threads":
				taskCount += fieldValue
			case "RssAnon", "RssShmem", "VmSwap":
				memoryBytes += fieldValue << 10
			}
		}
	}
	return taskCount, memoryBytes
}
