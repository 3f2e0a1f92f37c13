// Package sandbox confines an untrusted build with bubblewrap: the network and the home directory are inaccessible, and
// compilers are read-only.
package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/base/proc"
)

// Limits bound one step of a build. Sizes are in bytes.
type Limits struct {
	Memory, Processes, Disk, Output int64
	Time                            time.Duration
}

// DefaultLimits contains the default limits, which are enough to build a real library.
var DefaultLimits = Limits{Memory: 16 << 30, Processes: 1024, Disk: 20 << 30, Output: 4 << 30, Time: 2 * time.Hour}

// A Sandbox is a bubblewrap configuration that has been tested on this machine.
type Sandbox struct {
	Limits
	// GPUs is true if builds may open the GPU devices.
	GPUs bool

	bwrap, executablePath string
}

// Env is the environment of a confined build, excluding the GPU variables.
var Env = []string{"HOME=/tmp", "PATH=/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8"}

// New returns a sandbox, after checking that a command can run in it. A limit of zero takes its value from
// DefaultLimits.
func New(ctx context.Context, limits Limits, allowsGPUs bool) (*Sandbox, error) {
	bwrap, err := exec.LookPath("bwrap")
	if err != nil {
		return nil, hint.New("the sandbox needs bubblewrap, which is not installed",
			"install it (on Debian or Ubuntu: apt install bubblewrap)")
	}
	limits = Limits{
		Memory:    cmp.Or(limits.Memory, DefaultLimits.Memory),
		Processes: cmp.Or(limits.Processes, DefaultLimits.Processes),
		Disk:      cmp.Or(limits.Disk, DefaultLimits.Disk),
		Output:    cmp.Or(limits.Output, DefaultLimits.Output),
		Time:      cmp.Or(limits.Time, DefaultLimits.Time),
	}
	s := &Sandbox{Limits: limits, GPUs: allowsGPUs, bwrap: bwrap}
	if s.executablePath, err = proc.FindExecutable(); err != nil {
		return nil, err
	}
	var stderr bytes.Buffer
	checkCommand := proc.Command{
		Args: []string{"true"}, Env: Env, Stderr: &stderr, Timeout: time.Minute, Jail: s.NewJail("/", nil, nil),
	}
	status, err := proc.Run(ctx, checkCommand)
	if err != nil || !status.OK() {
		return nil, hint.New(fmt.Sprintf("the sandbox does not work here: %s", strings.TrimSpace(stderr.String())),
			"it needs bubblewrap 0.8 and user namespaces; Docker and Ubuntu 24.04's AppArmor forbid those by default")
	}
	return s, nil
}

// systemPaths lists the host's paths that every build can read.
var systemPaths = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64",
	"/etc/alternatives", "/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d",
	// Clang's search paths depend on the distribution.
	"/etc/os-release", "/etc/lsb-release", "/etc/debian_version", "/etc/redhat-release",
}

// NewJail returns the confinement for a command that starts in dir. The command sees the system's paths, and the
// readable and writable ones, each at the same path as on the host.
func (s *Sandbox) NewJail(dir string, readablePaths, writablePaths []string) *proc.Jail {
	const tempSize = 1 << 30
	args := []string{
		s.bwrap, "--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL",
		"--die-with-parent", "--new-session", "--as-pid-1",
		"--hostname", "rbisect", "--proc", "/proc", "--dev", "/dev",
	}
	for _, temp := range []string{"/tmp", "/dev/shm"} {
		args = append(args, "--size", strconv.FormatInt(min(tempSize, s.Memory), 10), "--tmpfs", temp)
	}
	for _, path := range systemPaths {
		if target, err := os.Readlink(path); err == nil && filepath.Dir(path) == "/" {
			args = append(args, "--symlink", target, path)
		} else {
			args = append(args, "--ro-bind-try", path, path)
		}
	}
	for _, path := range append(slices.Clone(readablePaths), s.executablePath) {
		if !IsSystemPath(path) {
			args = append(args, "--ro-bind-try", path, path)
		}
	}
	for _, path := range writablePaths {
		args = append(args, "--bind", path, path)
	}
	if s.GPUs {
		for _, device := range []string{"/dev/kfd", "/dev/dri", "/dev/dxg"} { // /dev/dxg is WSL's GPU device
			args = append(args, "--dev-bind-try", device, device)
		}
		args = append(args, "--ro-bind-try", "/sys", "/sys")
	}
	// A build that runs as root could write kernel parameters in /proc even with no capabilities.
	args = append(args, "--remount-ro", "/proc", "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", dir, "--")
	return &proc.Jail{CommandPrefix: args, Memory: s.Memory, Processes: s.Processes, Disk: s.Disk, Writable: writablePaths}
}

// IsSystemPath reports whether a path is visible in every sandbox.
func IsSystemPath(path string) bool {
	return isWithinAny(systemPaths, path)
}

func isWithinAny(dirs []string, path string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return path == dir || strings.HasPrefix(path, dir+"/") })
}
