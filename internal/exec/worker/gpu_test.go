package worker

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/exec/exectest"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/testutil"
)

// hipProgram always fails, as a miscompiled program does.
const hipProgram = `#include <hip/hip_runtime.h>
__global__ void nothing() {}
int main() { nothing<<<1, 1>>>(); return hipDeviceSynchronize() == hipSuccess ? 7 : 8; }
`

// fakeGPU replaces the calls that need a GPU. Its kernels set the integer that their first argument points to.
const fakeGPU = `#include <stdio.h>
#include <stdlib.h>
#include <string.h>
typedef struct { unsigned x, y, z; } dim3;
static int *allocated;
int hipMalloc(void **p, size_t size) { *p = allocated = calloc(1, size); return 0; }
int hipMemcpy(void *to, void *from, size_t size, int kind) { memcpy(to, from, size); return 0; }
int hipLaunchKernel(void *f, dim3 grid, dim3 block, void **args) { if (allocated) **(int **)args[0] = 1; return 0; }
int hipGetLastError(void) { return 0; }
int hipDeviceSynchronize(void) { return 0; }
int __hipPushCallConfiguration(void) { return 0; }
int __hipPopCallConfiguration(void) { return 0; }
`

// deviceLibrary defines the symbols that HIP's headers require from the device libraries, whose older releases lack the
// generic targets.
const deviceLibrary = `long __ockl_fprintf_stderr_begin(void) { return 0; }
long __ockl_fprintf_append_string_n(void) { return 0; }
long __ockl_fprintf_append_args(void) { return 0; }
`

// The compiler and HIP's runtime are real. The runtime detects no GPU unless fakeGPU is preloaded.
func TestProgramRunsOnlyWhereAGPUCanRunIt(t *testing.T) {
	testutil.SkipIfShort(t)
	testutil.RequirePrograms(t, "hipcc")
	testutil.RequirePrograms(t, exectest.ClangName)
	dir := t.TempDir()
	testutil.WriteFiles(t, dir, testutil.Files{"gpu.c": fakeGPU, "device.c": deviceLibrary})
	for _, args := range []string{
		"-shared -fPIC gpu.c -o gpu.so", "--target=amdgcn-amd-amdhsa -nogpulib -O1 -c -emit-llvm device.c " +
			"-Xclang -mcode-object-version=none",
	} {
		compileCommand := exec.CommandContext(t.Context(), exectest.ClangName, strings.Fields(args)...)
		compileCommand.Dir = dir
		testutil.Must(t, compileCommand.Run())
	}

	const override = "HSA_OVERRIDE_GFX_VERSION=10.3.0 "
	for name, c := range map[string]struct {
		device, target, setting string
		hasWorkingGPU           bool
		untestableReason        string
	}{
		"named":                {"gfx1030", "gfx1030", "", true, ""},
		"another GPU":          {"gfx1031", "gfx1030", "", true, "needs a gfx1030 GPU to run, and this machine has gfx1031"},
		"generic":              {"gfx1031", "gfx10-3-generic", "", true, ""},
		"generic, old runtime": {"gfx1031", "gfx10-3-generic", "", false, "a test kernel for gfx10-3-generic exited"},
		"override":             {"gfx1031", "gfx1030", override, true, ""},
		"WSL with no AMD GPU":  {"wsl", "gfx1030", "", false, "a test kernel for gfx1030 exited"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, testutil.Files{"t.hip": hipProgram}, nil)
			f.config.Project, f.config.Machine = f.userDir.Open(), DetectMachine(nil)
			f.config.Machine.GPUs = []string{c.device}
			f.config.Machine.Env = []string{"PATH=/usr/bin:/bin", testutil.NoRaceDelay, "HIP_VISIBLE_DEVICES=-1"}
			f.pool = Start(f.config)
			t.Cleanup(f.pool.Close)

			build := exectest.NewCompileStep("--offload-arch="+c.target, "t.hip",
				"--hip-device-lib-path="+dir, "--hip-device-lib=device.bc")
			if strings.HasSuffix(c.target, "-generic") {
				build.Args = append(build.Args, "-mcode-object-version=6")
			}
			run := exectest.NewScriptStep(c.setting + "./a.out")
			run.Role = probe.Run
			if c.hasWorkingGPU {
				run.Env = []string{"LD_PRELOAD=" + filepath.Join(dir, "gpu.so")}
			}
			outcome := f.run(f.probe(build, run))
			result, hasRun := outcome.Step(probe.Run)
			if hasRun != (c.untestableReason == "") || hasRun && result.Status.Exit != 7 || len(outcome.Jobs) != 1 ||
				!strings.Contains(outcome.Untestable, c.untestableReason) || hasRun == (len(outcome.NeedsGPU) > 0) {
				t.Errorf("the steps are %+v, and the outcome is untestable for %q", outcome.Steps, outcome.Untestable)
			}
		})
	}
}

func TestListGPUTargets(t *testing.T) {
	host, device := probe.Process{Target: probe.Host}, probe.Process{Target: "gfx90a"}
	spirv := probe.Process{Target: probe.Host, Args: []string{"-cc1", "-triple", "spirv64-amd-amdhsa"}}
	for _, c := range []struct {
		commandTarget, edit string
		process             probe.Process
		expected            []string
	}{
		{"gfx90a", "", host, nil},
		{"native", "", device, []string{"gfx90a"}},
		{"gfx90a:xnack+,gfx90a:xnack-", "", device, []string{"gfx90a:xnack+", "gfx90a:xnack-"}},
		{"gfx90a:xnack+", "gfx90a", device, []string{"gfx90a"}},
		{"amdgcnspirv", "", spirv, []string{"amdgcnspirv"}},
	} {
		checker := gpuChecker{workspace: &workspace{probe: probe.Probe{Edits: probe.Edits{Arch: c.edit}}}}
		job := probe.Job{
			Name: "clang++", Args: []string{"--offload-arch=" + c.commandTarget, "t.hip"},
			Processes: []probe.Process{c.process, host},
		}
		if actual := checker.listGPUTargets(job); !slices.Equal(actual, c.expected) {
			t.Errorf("%+v gives %q", c, actual)
		}
	}
}
