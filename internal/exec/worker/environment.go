package worker

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
)

func (b *commandBuilder) buildEnvironment(step probe.Step) environment {
	machine, t, rocm := Machine{Env: slices.Clone(b.config.Machine.Env)}, b.toolchain, b.selectROCmRedirector(step)
	for i, entry := range machine.Env {
		if name, _, _ := strings.Cut(entry, "="); name != "HOME" && name != "PATH" {
			machine.Env[i] = b.mirror.RedirectPaths(entry)
		}
	}
	env := environment(BuildEnvironment(machine, t))
	for i, entry := range env {
		if name, _, _ := strings.Cut(entry, "="); name != "HOME" && name != "PATH" && !slices.Contains(t.SetupEnv, entry) {
			env[i] = rocm.RedirectPaths(entry)
		}
	}
	if t.Family == toolchain.ROCm && t.Root != "/usr" {
		env = env.prependDirs("CMAKE_PREFIX_PATH", rocm.To)
		if step.Role == probe.Run || step.Role == probe.Script {
			env = env.prependDirs("LD_LIBRARY_PATH", filepath.Join(t.Root, "lib"))
		}
	}
	if t.HIPLangDir != "" {
		env = env.prependDirs("CMAKE_PREFIX_PATH", filepath.Dir(t.HIPLangDir))
	}
	for _, entry := range slices.Concat(b.probe.Env, step.Env) {
		env = append(env, b.placeholders.expandText(b.mirror.RedirectPaths(entry)))
	}
	if b.probe.Revision != "" {
		env = append(env, "RBISECT_LIBRARY="+b.placeholders.expandText(probe.LibraryDir))
	}
	if step.Role == probe.Build && env.get("CXX") == "" && t.FindProgram(family.IdentifyTool("c++").Name) != "" {
		env = append(env, "CXX=c++") // make defaults to g++, which ROCm does not supply
	}
	// A ccache hit would skip the compiler, and so the edits. The private socket stops sccache from using a server
	// outside the trial.
	env = append(env, "CCACHE_DISABLE=1", "SCCACHE_SERVER_UDS="+filepath.Join(b.view.scratchDir, "sccache"))
	env = append(env, "TMPDIR="+b.view.scratchDir, "PWD="+filepath.Clean(b.placeholders.expandText(step.Dir)))
	return env.prependDirs("PATH", b.wrappers.Bin())
}

// rocmLocationVariable matches the variables that would point hipcc to the files of a different ROCm installation.
var rocmLocationVariable = regexp.MustCompile(`^(ROCM_PATH|ROCM_HOME|HIP_PATH|HIP_CLANG_PATH|HIP_CLANG_INCLUDE_PATH|` +
	`HSA_PATH|HIP_LIB_PATH|HIP_ROCCLR_HOME|(HIP_)?DEVICE_LIB_PATH)=`)

// BuildEnvironment returns the environment in which toolchain t runs on machine m.
func BuildEnvironment(m Machine, t toolchain.Toolchain) []string {
	env := environment(slices.Clone(m.Env))
	rocmPath := env.get("ROCM_PATH")
	if t.Family == toolchain.ROCm && (rocmPath == "" || files.RealPath(rocmPath) != files.RealPath(t.Root)) {
		env = slices.DeleteFunc(env, rocmLocationVariable.MatchString)
	}
	return append(env, t.Env...).prependDirs("PATH", slices.Clone(t.BinDirs)...)
}

// An environment is a list of NAME=value entries. The last entry for a name takes precedence.
type environment []string

func (e environment) get(name string) string {
	for _, entry := range slices.Backward(e) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

func (e environment) prependDirs(name string, dirs ...string) environment {
	dirs = append(dirs, filepath.SplitList(e.get(name))...)
	dirs = slices.DeleteFunc(dirs, func(dir string) bool { return dir == "" })
	return append(e, name+"="+strings.Join(dirs, string(os.PathListSeparator)))
}
