package proc

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const jailedEnv = "RBISECT_JAILED_ENV"

// applyLimits runs in the supervisor, inside the sandbox. It sets the environment of the command and enforces the
// limits.
func (j Jail) applyLimits(limitViolations chan<- Status) error {
	var env []string
	if err := json.Unmarshal([]byte(os.Getenv(jailedEnv)), &env); err != nil {
		return err
	}
	os.Clearenv()
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		_ = os.Setenv(name, value)
	}
	// Polling is too slow to stop a fork bomb, or unbounded growth of one file.
	setHardLimits(uint64(2*j.Processes), uint64(j.Disk))
	go j.monitorUsage(limitViolations)
	return nil
}

// A Jail runs the supervisor of a command in a sandbox, as PID 1 of a new namespace.
type Jail struct {
	// CommandPrefix is the command that runs its remaining arguments in the sandbox.
	CommandPrefix []string `json:"-"`
	// Memory, Processes and Disk limit the total of all processes. Disk is the maximum size of the Writable
	// directories.
	Memory, Processes, Disk int64
	Writable                []string
}

// monitorUsage polls resource usage, and sends the first exceeded limit to limitViolations. RLIMIT_AS is
// unsuitable for memory, since it causes spurious clang crashes and prevents ASan from starting.
func (j Jail) monitorUsage(limitViolations chan<- Status) {
	go func() {
		for interval := time.Second; ; {
			time.Sleep(interval)
			start := time.Now()
			if j.measureDiskUsage() > j.Disk {
				limitViolations <- Status{Exceeded: "disk"}
			}
			interval = max(time.Second, 20*time.Since(start))
		}
	}()
	for range time.Tick(250 * time.Millisecond) {
		if taskCount, memoryBytes := measureUsage(); memoryBytes > j.Memory {
			limitViolations <- Status{Exceeded: "memory"}
		} else if taskCount > j.Processes {
			limitViolations <- Status{Exceeded: "processes"}
		}
	}
}

func (j Jail) measureDiskUsage() (totalBytes int64) {
	for _, dir := range j.Writable {
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil {
				return nil //nolint:nilerr // path was removed during the walk
			}
			if entry.IsDir() && syscall.Access(path, 0o5) != nil {
				_ = syscall.Chmod(path, 0o700) // an unreadable directory would hide its files from the count
			}
			if info, err := entry.Info(); err == nil {
				totalBytes += max(info.Size(), 4<<10)
			}
			return nil
		})
	}
	return totalBytes
}
