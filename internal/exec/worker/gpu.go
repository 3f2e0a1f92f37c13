package worker

import (
	"context"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/gpu"
	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/exec/wrapper"
	"github.com/rbisect/rbisect/internal/probe"
)

// A gpuChecker determines whether this machine can run the program that a probe has built.
type gpuChecker struct {
	*workspace
	commands *commandBuilder
	records  []wrapper.Record // the jobs that built the program
	runStep  func(ctx context.Context, step probe.Step) (status proc.Status, output string, err error)
}

// checkProgram marks outcome as untestable if the program of the step run cannot run on this machine. A program that
// finds no GPU, or no code for its GPU, fails like a miscompiled one, so its exit status cannot distinguish the two.
func (g *gpuChecker) checkProgram(ctx context.Context, run probe.Step, outcome *probe.Outcome) error {
	var targets []string
	var compiler wrapper.Record // record of a job that compiled for a GPU target
	for _, record := range g.records {
		for _, target := range g.listGPUTargets(record.Job) {
			compiler = record
			if !slices.Contains(targets, target) {
				targets = append(targets, target)
			}
		}
	}
	// A HIP program that never calls the HIP runtime does not require a GPU.
	if len(targets) == 0 || !slices.ContainsFunc(g.records, g.linksHIPCalls) {
		return nil
	}

	devices, inCommand := g.config.Machine.GPUs, parseGPUSettings(run.Args)
	run.Env = slices.Concat(run.Env, inCommand)
	isOverride := func(entry string) bool { return strings.HasPrefix(entry, overrideVariable) }
	isOverridden := slices.ContainsFunc(g.commands.buildEnvironment(run), isOverride)
	isTarget := func(device string) bool { return slices.Contains(targets, device) }
	var reason string
	switch {
	case !isOverridden && slices.ContainsFunc(devices, isTarget):
		return nil
	case len(devices) == 0:
		reason = "the program needs " + describeGPU(targets[0]) + " to run, and this machine has none"
	case !isOverridden && len(gpu.FindCompatibleDevices(devices, targets)) == 0:
		reason = "the program needs " + describeGPU(targets[0]) + " to run, and this machine has " + english.JoinAnd(devices)
	default:
		failure, err := g.runTestKernel(ctx, compiler, targets, run)
		if failure == "" || err != nil {
			return err
		}
		reason = fmt.Sprintf("the program cannot run on this machine with %s: a test kernel for %s %s",
			g.toolchain.Name, english.JoinAnd(targets), failure)
	}
	for _, target := range targets {
		outcome.NeedsGPU = append(outcome.NeedsGPU, gpu.StripFeatures(target))
	}
	outcome.NeedsGPU, outcome.Untestable = slices.Compact(outcome.NeedsGPU), reason
	return nil
}

func describeGPU(target string) string {
	if target == gpu.SPIRV {
		return "an AMD GPU"
	}
	return "a " + gpu.StripFeatures(target) + " GPU"
}

// listGPUTargets returns the GPU targets that a job compiled for, with their features, as in "gfx90a:xnack+".
func (g *gpuChecker) listGPUTargets(job probe.Job) []string {
	requestedTargets := family.ParseJobCommand(job).Archs()
	if g.probe.Edits.Arch != "" {
		requestedTargets = []string{g.probe.Edits.Arch}
	}
	var targets []string
	for _, process := range job.Processes {
		isOther := func(target string) bool { return gpu.StripFeatures(target) != gpu.StripFeatures(process.Target) }
		if withFeatures := slices.DeleteFunc(slices.Clone(requestedTargets), isOther); len(withFeatures) > 0 {
			targets = append(targets, withFeatures...)
		} else if process.Target != probe.Host {
			targets = append(targets, process.Target)
		} else if slices.Contains(process.Args, "spirv64-amd-amdhsa") { // a SPIR-V process has no target processor
			targets = append(targets, gpu.SPIRV)
		}
	}
	return targets
}

var gpuSetting = regexp.MustCompile(`\b(` + gpuVariables + `)=["']?([\d.]+)`)

// parseGPUSettings returns the assignments to gpuVariables in a command such as "HSA_OVERRIDE_GFX_VERSION=10.3.0
// ./a.out".
func parseGPUSettings(command []string) []string {
	var settings []string
	for _, match := range gpuSetting.FindAllStringSubmatch(strings.Join(command, " "), -1) {
		settings = append(settings, match[1]+"="+match[2])
	}
	return settings
}

const testKernel = `#include <hip/hip_runtime.h>
#include <stdio.h>
__global__ void set(int *flag) { *flag = 1; }
int main() {
  int *flag, copy = 0;
  hipError_t error = hipMalloc((void **)&flag, sizeof copy);
  if (error == hipSuccess) {
    set<<<1, 1>>>(flag);
    error = hipGetLastError();
  }
  if (error == hipSuccess) error = hipMemcpy(&copy, flag, sizeof copy, hipMemcpyDeviceToHost);
  if (error != hipSuccess) puts(hipGetErrorString(error));
  return copy != 1;
}
`

// hipSetUpFlag matches the compiler flags that locate HIP, or affect how the runtime loads the code.
var hipSetUpFlag = regexp.MustCompile(
	`^(-mcode-object-version=|--(rocm|hip)-(path|version|device-lib|device-lib-path)=|-std=(c|gnu)\+\+|-nogpulib$|-L.)`)

// runTestKernel builds a trivial kernel with the flags of compiler but without the probe's edits, and runs it in the
// environment of run. failure describes the error, or is "".
func (g *gpuChecker) runTestKernel(
	ctx context.Context, compiler wrapper.Record, targets []string, run probe.Step,
) (failure string, err error) {
	args := []string{compiler.Name}
	for _, arg := range compiler.Args {
		if hipSetUpFlag.MatchString(arg) {
			args = append(args, arg)
		}
	}
	for _, target := range targets {
		args = append(args, "--offload-arch="+target)
	}
	key := fmt.Sprintf("%q %q %q %q", g.toolchain.Name, args, g.probe.Env, run.Env)
	if slices.Contains(g.passedKernelTests, key) {
		return "", nil
	}
	dir, err := os.MkdirTemp(g.view.scratchDir, "test-kernel")
	if err != nil {
		return "", err
	}
	source, program := filepath.Join(dir, "test.hip"), filepath.Join(dir, "test")
	if err := os.WriteFile(source, []byte(testKernel), 0o600); err != nil {
		return "", err
	}
	// The wrappers neither edit nor record a compiler in a step with the role Run.
	for i, step := range []probe.Step{
		{Role: probe.Run, Dir: compiler.Dir, Env: compiler.Env, Args: append(args, source, "-o", program)},
		{Role: probe.Run, Dir: run.Dir, Env: run.Env, Args: []string{program}},
	} {
		status, output, err := g.runStep(ctx, step)
		if err != nil || !status.OK() {
			return []string{"does not compile", status.String()}[i] + english.FormatLastLines(output, 4), err
		}
	}
	g.passedKernelTests = append(g.passedKernelTests, key)
	return "", nil
}

// linksHIPCalls reports whether a job linked a program that calls the HIP runtime, beyond registering its kernels.
func (g *gpuChecker) linksHIPCalls(record wrapper.Record) bool {
	command, program := family.ParseJobCommand(record.Job), record.Product
	if command.Output() == "" {
		program = filepath.Join(record.Dir, "a.out")
	}
	program = g.view.locateFile(g.view.resolvePath(program))
	if !command.RunsLinker() || !isRegular(program) {
		return false
	}
	binary, err := elf.Open(program)
	if err != nil {
		return false
	}
	defer func() { _ = binary.Close() }()
	symbols, _ := binary.ImportedSymbols()
	return slices.ContainsFunc(symbols, func(symbol elf.ImportedSymbol) bool {
		return strings.HasPrefix(symbol.Name, "hip")
	})
}
