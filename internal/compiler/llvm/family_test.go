package llvm

import (
	"reflect"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/probe"
)

func formatCommand(c compiler.Command) string {
	tool, args := c.CommandLine()
	return tool + " " + strings.Join(args, " ")
}

func TestApplyEdits(t *testing.T) {
	for _, c := range []struct {
		originalCommand string
		edits           probe.Edits
		expected        string
	}{
		{"clang -O2 -c a.c", probe.Edits{}, "clang -O2 -c a.c"},
		{"clang -I a -I b -Wall a.c -Wall", probe.Edits{Drop: []string{"-I a", "-Wall"}}, "clang -I b a.c"},
		{"clang -g a.c", probe.Edits{Drop: []string{"-g"}, Add: []string{"-g"}}, "clang a.c -g"},
		{"clang -O2 a.c", probe.Edits{Level: "O0", Add: []string{"-O3", "-g"}}, "clang a.c -g -O0"},
		{
			"hipcc --offload-arch=gfx906 a.hip", probe.Edits{Arch: "gfx942", Add: []string{"--offload-arch=gfx908"}},
			"hipcc a.hip --offload-arch=gfx942",
		},
		{"clang a.c", probe.Edits{Arch: "gfx942"}, "clang a.c"},
		{"opt -O2 a.ll", probe.Edits{Level: "O1", Add: []string{"-g"}}, "opt a.ll -O1"},
	} {
		originalCommand := parseCommand(c.originalCommand)
		if actual := formatCommand(originalCommand.ApplyEdits(c.edits)); actual != c.expected ||
			formatCommand(originalCommand) != c.originalCommand {
			t.Errorf("%q with %+v: got %q, expected %q; the original is now %q",
				c.originalCommand, c.edits, actual, c.expected, formatCommand(originalCommand))
		}
	}
}

func TestResolveInvocation(t *testing.T) {
	const quietHIP = "--start-no-unused-arguments --hip-path=/hip --end-no-unused-arguments"
	toolchain := compiler.Toolchain{
		Program:  func(tool string) string { return "/bin/" + tool },
		HIPFlags: []string{"--hip-path=/hip"},
	}
	for originalCommand, expected := range map[string]string{
		"clang++-16 -c a.cpp":             "/bin/clang++ -c a.cpp",
		"llc a.ll":                        "/bin/llc a.ll",
		"clang -cc1 -x hip a.hip":         "/bin/cc1 -cc1 -x hip a.hip",
		"amdclang++ -c a.hip":             "/bin/clang++ --hip-path=/hip -c a.hip",
		"hipcc -c a.hip":                  "/bin/hipcc -c a.hip",
		"clang --rocm-path=/rocm a.hip":   "/bin/clang --rocm-path=/rocm a.hip",
		"clang -nogpuinc -nogpulib a.hip": "/bin/clang -nogpuinc -nogpulib a.hip",
		"clang -nogpulib a.hip":           "/bin/clang " + quietHIP + " -nogpulib a.hip",
		"clang --cuda-host-only a.hip":    "/bin/clang " + quietHIP + " --cuda-host-only a.hip",
		"clang --hip-link a.o":            "/bin/clang " + quietHIP + " --hip-link a.o",
	} {
		if program, args := parseCommand(originalCommand).ResolveInvocation(toolchain); program+" "+strings.Join(args,
			" ") != expected {
			t.Errorf("%q: got %s %q, expected %q", originalCommand, program, args, expected)
		}
	}
	toolchain.HIPFlags = nil
	if _, args := parseCommand("clang --hip-link a.o").ResolveInvocation(toolchain); len(args) != 2 {
		t.Errorf("a toolchain that finds HIP by itself got %q", args)
	}
}

func TestFindProducers(t *testing.T) {
	parseProcess := func(line string) probe.Process {
		tokens := strings.Fields(line)
		return NewProcess(tokens[0], tokens[1:])
	}
	device := parseProcess("clang -cc1 -target-cpu gfx90a a.hip -o /tmp/device.o")
	unrelatedProcess := parseProcess("clang -cc1 b.hip -o /tmp/b.o")
	linkProcess := parseProcess("lld /tmp/device.o -o /tmp/device.out")
	bundleProcess := parseProcess("clang-offload-bundler -input=/tmp/device.out -output=/tmp/a.hipfb")
	host := parseProcess("clang -cc1 -fcuda-include-gpubinary /tmp/a.hipfb a.hip -o a.o")
	actual := Family{}.FindProducers([]probe.Process{device, unrelatedProcess, linkProcess, bundleProcess}, host)
	if !reflect.DeepEqual(actual, []probe.Process{device, linkProcess, bundleProcess}) {
		t.Errorf("the host's producers are %+v", actual)
	}
}

func TestBuildUserCommand(t *testing.T) {
	limitPasses := func(process probe.ProcessID) compiler.RepeatOptions {
		return compiler.RepeatOptions{ProcessFlags: []probe.ProcessFlags{{Process: process, Flags: []string{"-n=3"}}}}
	}
	keepOutput := func(options compiler.RepeatOptions) compiler.RepeatOptions {
		options.KeepOutput = true
		return options
	}
	var (
		defaultOptions = compiler.RepeatOptions{}
		asm            = compiler.RepeatOptions{Capture: probe.CaptureOptions{Asm: []string{"v_mov"}}}
		ir             = compiler.RepeatOptions{Capture: probe.CaptureOptions{IR: []string{"alloca"}}}
		inC            = limitPasses(probe.ProcessID{File: "/src/a.c", Target: probe.Host})
		inIR           = limitPasses(probe.ProcessID{File: "/src/a.ll", Target: probe.Host})
		host           = limitPasses(probe.ProcessID{File: "/src/a.hip", Target: probe.Host})
		device         = limitPasses(probe.ProcessID{File: "/src/a.hip", Target: "gfx90a"})
		linkProcess    = limitPasses(probe.ProcessID{File: "/src/app", Target: probe.Host, Linker: true})
		gpuLink        = limitPasses(probe.ProcessID{File: "/src/app", Target: "gfx90a", Linker: true})
	)
	for _, c := range []struct {
		originalCommand string
		options         compiler.RepeatOptions
		expected        string
	}{
		{"clang -MD -MF a.d -c a.c -o a.o", defaultOptions, "clang -c a.c -o /dev/null"},
		{"clang -MD -c a.c -o a.o", keepOutput(defaultOptions), "clang -MD -c a.c -o a.o"},
		{"clang -c a.c b.c", defaultOptions, "clang -c a.c b.c"},
		{"clang -fsyntax-only a.c", defaultOptions, "clang -fsyntax-only a.c"},

		{"clang -MD -c a.c -o a.o", asm, "clang a.c -S -o -"},
		{"hipcc -c a.hip", asm, "hipcc a.hip -S --cuda-device-only -o -"},
		{"hipcc --offload-device-only -c a.hip", asm, "hipcc --offload-device-only a.hip -S -o -"},
		{"llc -filetype=obj a.ll", ir, "llc a.ll -print-isel-input -o /dev/null"},

		{"clang -c a.c", inC, "clang -c a.c -mllvm -n=3 -o /dev/null"},
		{"clang a.c", inC, "clang a.c -Xclang -mllvm -Xclang -n=3 -o /dev/null"},
		{"clang -c b.c", inC, "clang -c b.c -o /dev/null"},
		{"llc a.ll", inIR, "llc a.ll -n=3 -o /dev/null"},
		{"hipcc -c a.hip", host, "hipcc -c a.hip -Xarch_host -mllvm=-n=3 -o /dev/null"},
		{"hipcc -c a.hip", keepOutput(device), "hipcc -c a.hip -Xarch_gfx90a -mllvm=-n=3"},
		{
			"hipcc --offload-arch=gfx906,gfx90a -c a.hip", device,
			"hipcc -c a.hip --offload-arch=gfx90a --cuda-device-only -mllvm -n=3 -o /dev/null",
		},
		{"clang a.o b.o", linkProcess, "clang a.o b.o -Xlinker -plugin-opt=jobs=1 -Xlinker -plugin-opt=-n=3"},
		{
			"hipcc a.o b.o", gpuLink,
			"hipcc a.o b.o --offload-arch=gfx90a -Xoffload-linker --lto-partitions=1 -Xoffload-linker -plugin-opt=-n=3",
		},
	} {
		if actual, env := parseCommand(c.originalCommand).BuildUserCommand(c.options); formatCommand(actual) != c.expected ||
			env != nil {
			t.Errorf("%q with %+v: got %q and %q, expected %q", c.originalCommand, c.options, formatCommand(actual), env,
				c.expected)
		}
	}
}
