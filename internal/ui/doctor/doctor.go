// Package doctor diagnoses a toolchain by compiling a small kernel, and checks the host's isolation methods.
package doctor

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/base/gpu"
	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/compiler/gcc"
	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/exec/worker"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// A Problem is a defect of a toolchain or the host, with a hint on how to fix it.
type Problem struct {
	Message string `json:"problem"`
	Hint    string `json:"hint"`
	// Fatal is set if rbisect cannot build with the toolchain.
	Fatal bool `json:"fatal"`
}

const (
	hipKernel  = "#include <hip/hip_runtime.h>\n__global__ void fill(float *p) { p[threadIdx.x] = sqrtf(p[0]); }\n"
	bareKernel = "#include <vector>\n__attribute__((global)) void fill(float *p) { *p = 1; }\n"
)

// knownErrors maps a compiler's output to a hint. The first match is used, and the last entry matches any output.
var knownErrors = []struct {
	pattern *regexp.Regexp
	hint    string
}{
	{regexp.MustCompile(`error while loading shared libraries|version .GLIBC`),
		"a shared library is missing or too old; install it, or use a toolchain built for this distribution"},
	{regexp.MustCompile(`'(cmath|vector|cstdlib|bits/.*)' file not found|standard C\+\+ header`),
		"install the C++ library of the newest installed GCC, such as libstdc++-12-dev"},
	{regexp.MustCompile(`cannot find ROCm device library`),
		"install rocm-device-libs, or set HIP_DEVICE_LIB_PATH to the directory with ocml.bc"},
	{regexp.MustCompile(`cannot find HIP runtime|'hip/.*' file not found`),
		"install hip-dev (on Debian or Ubuntu: libamdhip64-dev)"},
	{regexp.MustCompile(`Executable "(lld|ld\.lld|clang-offload-bundler).*" doesn't exist`),
		"install the lld and the clang-tools of the same version"},
	{regexp.MustCompile(`Invalid (attribute|record)|Unknown attribute kind|Producer: `),
		"its device libraries were built by another LLVM; unset HIP_DEVICE_LIB_PATH, or install those of this release"},
	{regexp.MustCompile(`Can't locate .* in @INC|perl: not found`),
		"this hipcc is a Perl script; install perl and the module that it names"},
	{regexp.MustCompile(``), "run the compiler manually for details, or reinstall it"},
}

// A checker collects the problems of one toolchain, which it runs in dir.
type checker struct {
	toolchain.Toolchain
	dir      string
	problems []Problem
}

// CheckToolchain returns the problems of a toolchain. dir is an empty directory.
func CheckToolchain(ctx context.Context, t toolchain.Toolchain, dir string) ([]Problem, error) {
	c := &checker{Toolchain: t, dir: dir, problems: []Problem{}}
	if t.Dialect != nil {
		c.checkCommand(ctx, "it does not start", t.FindProgram(t.Dialect.Tool), "--version")
		return c.problems, context.Cause(ctx)
	}
	if t.Family == toolchain.GCC {
		c.checkCommand(ctx, "gcc cannot compile C", t.FindProgram(gcc.GCC), "-include", "stdio.h", "-xc", "-c", os.DevNull)
		return c.problems, context.Cause(ctx)
	}
	source := bareKernel
	if t.Family == toolchain.ROCm {
		source = hipKernel
	}
	if err := os.WriteFile(filepath.Join(dir, "kernel.hip"), []byte(source), 0o600); err != nil {
		return nil, err
	}
	compileCommand := llvm.Command{Args: []string{
		"-x", "hip", "--offload-arch=" + gpu.DefaultTarget, "-c", "kernel.hip", "-o", "kernel.o",
	}}
	if t.Family != toolchain.ROCm {
		compileCommand = compileCommand.WithArgs("-nogpuinc", "-nogpulib", "--cuda-device-only")
	}
	for _, compileCommand.Tool = range []string{llvm.ClangXX, llvm.Hipcc} {
		if program, args := compileCommand.ResolveInvocation(t.ToCompilerToolchain()); program != "" && len(c.problems) == 0 {
			c.checkCommand(ctx, compileCommand.Tool+" cannot compile a kernel", program, args...)
		}
	}
	if t.Family == toolchain.ROCm && t.Root != "/usr" {
		c.checkHeaders(ctx)
	}
	isPresent := func(tool string) bool { return t.FindProgram(tool) != "" }
	missingTools := slices.DeleteFunc([]string{llvm.Clang, llvm.Opt}, isPresent)
	if len(missingTools) > 0 {
		c.problems = append(c.problems, Problem{
			Message: "it has no " + english.JoinOr(missingTools),
			Hint:    "a pass's stand-alone reproducer needs opt, which comes in the llvm package of the same version",
		})
	}
	return c.problems, context.Cause(ctx)
}

func (c *checker) runCommand(ctx context.Context, env []string, args ...string) (output string, ok bool) {
	var buffer bytes.Buffer
	status, err := proc.Run(ctx, proc.Command{
		Args: args, Dir: c.dir, Env: append(env, "TMPDIR="+c.dir), Stdout: &buffer, Stderr: &buffer, Timeout: 2 * time.Minute,
	})
	return buffer.String(), err == nil && status.OK()
}

var errorLine = regexp.MustCompile(`(?m)^.*(error|Can't|not found).*$`)

// checkCommand runs a program as a build would, and records a fatal problem if the program fails.
func (c *checker) checkCommand(ctx context.Context, summary, program string, args ...string) {
	env := worker.BuildEnvironment(worker.DetectMachine(nil), c.Toolchain)
	output, ok := c.runCommand(ctx, env, append([]string{program}, args...)...)
	for _, knownError := range knownErrors {
		if !ok && knownError.pattern.MatchString(output) {
			detail := english.TruncateText(cmp.Or(errorLine.FindString(output), strings.TrimSpace(output)), 300)
			c.problems = append(c.problems, Problem{Message: summary + ": " + detail, Hint: knownError.hint, Fatal: true})
			return
		}
	}
}

var hipHeader = regexp.MustCompile(`\S*/hip/hip_runtime\.h`)

// checkHeaders records a problem if another ROCm's headers shadow those in c.Root. It compiles in the user's
// environment, without the settings that rbisect adds to prioritize the toolchain's headers.
func (c *checker) checkHeaders(ctx context.Context) {
	output, _ := c.runCommand(ctx, os.Environ(), c.FindProgram(llvm.ClangXX), "-x", "hip",
		"--offload-arch="+gpu.DefaultTarget,
		"--rocm-path="+c.Root, "-nogpulib", "--cuda-host-only", "-M", "-MG", "kernel.hip")
	includeDir := filepath.Join(c.Root, "include")
	header := hipHeader.FindString(output)
	_, err := os.Stat(filepath.Join(includeDir, "hip"))
	if err == nil && filepath.IsAbs(header) && files.RealPath(header) != files.RealPath(includeDir+"/hip/hip_runtime.h") {
		c.problems = append(c.problems, Problem{
			Message: fmt.Sprintf("another ROCm's headers shadow its own: it reads %s", header),
			Hint:    "remove the other ROCm, remove it from CPATH and CPLUS_INCLUDE_PATH, or build with -I" + includeDir,
		})
	}
}
