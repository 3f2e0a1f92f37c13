package worker

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rbisect/rbisect/internal/base/gpu"
	"github.com/rbisect/rbisect/internal/base/isolation"
	"github.com/rbisect/rbisect/internal/exec/sandbox"
	"github.com/rbisect/rbisect/internal/input/git"
)

// A Machine describes the properties of this machine, other than files, that affect every build.
type Machine struct {
	Env    []string
	Limits []uint64 // the resource limits of this process
	GPUs   []string
	// Untraced disables the tracer, for a build that the tracer breaks.
	Untraced bool
	// Isolation is the method that the user requested, if any. It is used only in cache keys.
	Isolation isolation.Method
}

const noTraceVariable = "RBISECT_NO_TRACE"

// jobServerOption matches the options in MAKEFLAGS that contain the jobserver file descriptors of a parent make
// process.
var jobServerOption = regexp.MustCompile(` ?--jobserver-\S+`)

const (
	// overrideVariable makes ROCm's runtime report a different target for every GPU. With the suffix "_N", it applies to
	// node N.
	overrideVariable = "HSA_OVERRIDE_GFX_VERSION"
	// gpuVariables matches the variables without which the runtime cannot use some GPUs. HSA_ENABLE_DXG_DETECTION is
	// for WSL.
	gpuVariables = overrideVariable + `(?:_\d+)?|HSA_ENABLE_DXG_DETECTION`
)

var setsGPUVariable = regexp.MustCompile(`^(` + gpuVariables + `)=`)

// DetectMachine returns the machine properties that are visible to builds, inside the sandbox box if it is not nil.
func DetectMachine(box *sandbox.Sandbox) Machine {
	m, env := Machine{Untraced: os.Getenv(noTraceVariable) != ""}, os.Environ()
	if box == nil || box.GPUs {
		m.GPUs = detectGPUs("/", env)
	}
	if box != nil {
		env = slices.DeleteFunc(env, func(entry string) bool { return !box.GPUs || !setsGPUVariable.MatchString(entry) })
		env = append(env, sandbox.Env...)
	}
	for _, entry := range env {
		// Each trial has its own PWD and TMPDIR. rbisect's own variables include its credentials.
		switch name, _, _ := strings.Cut(entry, "="); {
		case name == "PWD" || name == "TMPDIR" || strings.HasPrefix(name, "RBISECT_") || git.IsRepositoryOverride(name):
		case name == "MAKEFLAGS" || name == "MFLAGS":
			m.Env = append(m.Env, jobServerOption.ReplaceAllString(entry, ""))
		default:
			m.Env = append(m.Env, entry)
		}
	}
	slices.Sort(m.Env)
	m.Env = append(m.Env, "LANGUAGE=C") // rbisect parses the untranslated messages of gcc, linkers and make
	resources := []int{
		syscall.RLIMIT_STACK, syscall.RLIMIT_AS, syscall.RLIMIT_DATA, syscall.RLIMIT_CPU, syscall.RLIMIT_FSIZE,
	}
	for _, resource := range resources {
		var limit syscall.Rlimit
		_ = syscall.Getrlimit(resource, &limit)
		m.Limits = append(m.Limits, limit.Cur)
	}
	return m
}

// StableEnv returns Env without the session variables, which are part of a cache key only if the build mentions them.
func (m Machine) StableEnv() []string {
	return slices.DeleteFunc(slices.Clone(m.Env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return isSessionVariable(name)
	})
}

var targetVersion = regexp.MustCompile(`(?m)^gfx_target_version ([1-9]\d*)$`)

// detectGPUs lists the targets of the AMD GPUs that this user can open, as ROCm's runtime reports them under env. root
// is the directory that holds dev and sys.
func detectGPUs(root string, env environment) []string {
	canOpen := func(device string) bool { return unix.Access(filepath.Join(root, device), unix.R_OK|unix.W_OK) == nil }
	if !canOpen("dev/kfd") {
		if canOpen("dev/dxg") {
			return []string{gpu.WSL}
		}
		return nil
	}
	nodes, _ := filepath.Glob(filepath.Join(root, "sys/class/kfd/kfd/topology/nodes/*/properties"))
	var targets []string
	for _, node := range nodes {
		text, _ := os.ReadFile(node)
		match := targetVersion.FindSubmatch(text)
		if match == nil {
			continue
		}
		override := cmp.Or(env.get(overrideVariable+"_"+filepath.Base(filepath.Dir(node))), env.get(overrideVariable))
		var major, minor, stepping int
		if _, err := fmt.Sscanf(override, "%d.%d.%d", &major, &minor, &stepping); err != nil {
			version, _ := strconv.Atoi(string(match[1])) // 90010 is gfx90a
			major, minor, stepping = version/10000, version/100%100, version%100
		}
		targets = append(targets, fmt.Sprintf("gfx%d%x%x", major, minor, stepping))
	}
	slices.Sort(targets)
	return slices.Compact(targets)
}
