package llvm

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/probe"
)

// Without -fgpu-rdc, HIP links the GPU code of each source file separately. Up to clang 22 the compiler process passes
// machine code to that linker. From clang 23 it passes bitcode, and the back end runs in lld, which the driver starts
// through clang-linker-wrapper. This file associates such a linker with its compiler process.

func isLinkerWrapper(p probe.Process) bool {
	return strings.HasPrefix(filepath.Base(p.Program), "clang-linker-wrapper")
}

func isDeviceLinker(p probe.Process) bool { return p.IsLinker() && p.Target != probe.Host }

// findLinkedCompiler returns the index of the compiler process whose GPU code the last of processes links separately,
// or -1.
func findLinkedCompiler(processes []probe.Process) int {
	lastIndex := len(processes) - 1
	if !isDeviceLinker(processes[lastIndex]) {
		return -1
	}
	found := -1
	for i, earlierProcess := range slices.Backward(processes[:lastIndex]) {
		switch command := parseProcessCommand(earlierProcess); {
		case earlierProcess.Target != processes[lastIndex].Target:
		case earlierProcess.IsLinker() && found >= 0:
			return found
		case !earlierProcess.IsCompiler():
		case !command.Has("-fcuda-is-device") || command.Has("-fgpu-rdc"):
			return -1
		case found < 0:
			found = i
		case earlierProcess.Source != processes[found].Source:
			return -1
		}
	}
	return found
}

// markCodeGenerator sets GeneratesCode on the current process if it is a linker that runs a source file's back end.
func (l *LogReader) markCodeGenerator() {
	if i := findLinkedCompiler(l.Processes); i >= 0 && l.Processes[i].EmitsBitcode {
		linker := l.CurrentProcess()
		linker.GeneratesCode, linker.Reached, l.Processes[i].Reached = true, probe.StageBackEnd, probe.StageBackEnd
	}
}

// linkStageError matches the errors of lld itself, as opposed to those of the back end that runs in it.
var linkStageError = regexp.MustCompile(`^(undefined|duplicate) (\w+ )?symbol|^relocation |: relocation |` +
	`is incompatible with|^incompatible |^section |^cannot (open|find|preempt)|^unable to find library`)

// wrappedLinkerFailed matches the message in which clang-linker-wrapper names the program that failed.
var wrappedLinkerFailed = regexp.MustCompile(`^'(.*)' failed$`)

// reassignHostLinkerErrors handles the final message of clang-linker-wrapper. The wrapper runs the device linker
// through clang, which logs its command line, but runs the host linker without logging it. So if the host linker
// failed, the errors since the last logged command line belong to the wrapper and not to the device linker.
func (l *LogReader) reassignHostLinkerErrors(message string) {
	match, deviceLinker := wrappedLinkerFailed.FindStringSubmatch(message), l.CurrentProcess()
	if match == nil || strings.HasPrefix(match[1], "clang") || deviceLinker == nil || !isDeviceLinker(*deviceLinker) {
		return
	}
	for _, earlierProcess := range slices.Backward(l.Processes) {
		if isLinkerWrapper(earlierProcess) {
			l.closeProblem()
			earlierProcess.Problems, deviceLinker.Problems = deviceLinker.Problems, nil
			l.Processes = append(l.Processes, earlierProcess)
			return
		}
	}
}

// findCodeGenerator returns the index of the process that compiles the bitcode of plannedProcesses[i] to machine code:
// a linker, or the wrapper that starts one. It returns -1 if there is none.
func findCodeGenerator(plannedProcesses []probe.Process, i int) int {
	command := parseProcessCommand(plannedProcesses[i])
	if !plannedProcesses[i].EmitsBitcode || !command.Has("-fcuda-is-device") || command.Has("-fgpu-rdc") {
		return -1
	}
	isCompiler := func(p probe.Process) bool { return slices.Equal(p.Args, plannedProcesses[i].Args) }
	for k := i + 1; k < len(plannedProcesses); k++ {
		runsLinker := isDeviceLinker(plannedProcesses[k]) || isLinkerWrapper(plannedProcesses[k])
		if runsLinker && slices.ContainsFunc(Family{}.FindProducers(plannedProcesses[:k], plannedProcesses[k]), isCompiler) {
			return k
		}
	}
	return -1
}

// formatDeviceLinkerOptions returns the options that make a GPU linker pass flags to LLVM. They also make the linker
// single-threaded, since threads would race on the pass run counter.
func formatDeviceLinkerOptions(flags []string) []string {
	return append([]string{"--lto-partitions=1"}, formatPluginOptions(flags)...)
}

func formatPluginOptions(flags []string) []string {
	var options []string
	for _, flag := range flags {
		options = append(options, "-plugin-opt="+flag)
	}
	return options
}

// addDeviceLinkerFlags returns the arguments of linker, which may be a linker wrapper, with flags passed to LLVM.
func addDeviceLinkerFlags(linker probe.Process, flags []string) []string {
	args := slices.Clone(linker.Args)
	for _, option := range formatDeviceLinkerOptions(flags) {
		if isLinkerWrapper(linker) {
			option = "--device-linker=" + option
		}
		args = append(args, option)
	}
	return args
}

// addLinkerFlags returns the driver command c with flags passed to LLVM in the linker for target, which runs
// single-threaded.
func addLinkerFlags(c Command, target string, flags []string) Command {
	forwardingFlag, options := "-Xlinker", formatPluginOptions(append([]string{"jobs=1"}, flags...))
	if target != probe.Host {
		c, forwardingFlag, options = RestrictToGPU(c, target), "-Xoffload-linker", formatDeviceLinkerOptions(flags)
	}
	for _, option := range options {
		c = c.WithArgs(forwardingFlag, option)
	}
	return c
}
