package family

import (
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/probe"
)

func TestIdentifyTool(t *testing.T) {
	for program, expected := range map[string]compiler.Tool{
		"/usr/bin/clang++-16":   {Name: "clang++", Version: "16", Compiles: true},
		"amdclang":              {Name: "clang", Compiles: true},
		"c++":                   {Name: "clang++", Compiles: true},
		"ld.lld-19":             {Name: "ld.lld", Version: "19"},
		"llvm-ar":               {Name: "llvm-ar"},
		"/usr/bin/g++-12":       {Name: "g++", Version: "12", Compiles: true},
		"aarch64-linux-gnu-gcc": {},
		"gcc-ar-12":             {},
		"clang-format":          {},
		"make":                  {},
	} {
		if actual := IdentifyTool(program); actual != expected {
			t.Errorf("%s: got %+v, expected %+v", program, actual, expected)
		}
	}
}

func TestEveryWrappedProgramCompiles(t *testing.T) {
	if !slices.Contains(ListPrograms(), "hipcc") {
		t.Errorf("hipcc is not among %q", ListPrograms())
	}
	for _, program := range ListPrograms() {
		if !IdentifyTool(program).Compiles {
			t.Errorf("%s gets a compiler wrapper, and is no compiler", program)
		}
	}
}

func TestParseJobCommand(t *testing.T) {
	args := []string{"a.c", "b.c"}
	for _, c := range []struct {
		job          probe.Job
		tool, inputs string
	}{
		{probe.Job{Name: "/usr/bin/clang-19", Args: args}, "clang", "a.c b.c"},
		{probe.Job{Name: "unknown-cc", Args: args}, "unknown-cc", "a.c b.c"},
		// In a dialect, the arguments after the source file belong to the source file.
		{probe.Job{Name: "julia", Args: args, Dialect: &probe.Dialect{Tool: "julia"}}, "julia", "a.c"},
	} {
		command := ParseJobCommand(c.job)
		if tool, _ := command.CommandLine(); tool != c.tool || strings.Join(command.Inputs(), " ") != c.inputs {
			t.Errorf("%s: got %s with inputs %q", c.job.Name, tool, command.Inputs())
		}
	}
}

func TestRunsOnlyCompilers(t *testing.T) {
	newStep := func(role probe.Role, program string) probe.Step {
		return probe.Step{Role: role, Args: []string{program}}
	}
	compileStep := newStep(probe.Build, "clang-19")
	for name, c := range map[string]struct {
		probe    probe.Probe
		expected bool
	}{
		"a compiler":            {probe.Probe{Steps: []probe.Step{compileStep}}, true},
		"a compiler and a tool": {probe.Probe{Steps: []probe.Step{compileStep, newStep(probe.Tool, "llvm-extract")}}, true},
		"a compiler and make":   {probe.Probe{Steps: []probe.Step{compileStep, newStep(probe.Build, "make")}}, false},
		"a linker":              {probe.Probe{Steps: []probe.Step{newStep(probe.Build, "ld.lld")}}, false},
		"a prepare command":     {probe.Probe{Prepare: "./generate", Steps: []probe.Step{compileStep}}, false},
	} {
		if actual := RunsOnlyCompilers(c.probe); actual != c.expected {
			t.Errorf("%s: got %t", name, actual)
		}
	}
}

func TestParseProblems(t *testing.T) {
	for output, expected := range map[string][]string{
		"a.c:1:1: warning: unused\nmake: Nothing to be done\n":             nil,
		"k.cu(3): error: identifier \"f\" is undefined\n":                  {`identifier "f" is undefined`},
		"a.c: Assembler messages:\na.c:1: Error: no such instruction\n":    {"no such instruction"},
		"cc -c a.c\na.c:1:1: error: one\n\nmake: *** [a.o] Error 1\n":      {"one"},
		"a.c:(.text+0x5): undefined reference to `f'\nLLVM ERROR: no room": {"undefined symbol: f", "no room"},
	} {
		var actual []string
		for _, problem := range ParseProblems(output) {
			actual = append(actual, problem.Message)
		}
		if !slices.Equal(actual, expected) {
			t.Errorf("%q: got %q, expected %q", output, actual, expected)
		}
	}
}

func TestNormalizeMessageAndFindMissingHeader(t *testing.T) {
	for _, c := range []struct{ message, normalizedMessage, missingHeader string }{
		{"'tile/a.h' file not found", "'tile/a.h' file not found", "tile/a.h"},
		{"unused variable 'x' [-Werror,-Wunused-variable]", "unused variable 'x'", ""},
		{"undefined hidden symbol: f()", "undefined symbol: f()", ""},
	} {
		normalizedMessage, header := NormalizeMessage(c.message), FindMissingHeader(probe.Problem{Message: c.message})
		if normalizedMessage != c.normalizedMessage || header != c.missingHeader {
			t.Errorf("%q: normalized to %q, with the missing header %q", c.message, normalizedMessage, header)
		}
	}
}
