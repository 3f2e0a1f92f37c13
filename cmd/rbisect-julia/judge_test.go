package main

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/plugins"
)

// runJudge returns one line for each problem in result.
func runJudge(t *testing.T, result plugins.Result) []string {
	t.Helper()
	problems, err := judge{}.Judge(t.Context(), result)
	testutil.Must(t, err)
	var lines []string
	for _, p := range problems {
		line := p.Message
		if p.Crash {
			line = "crash: " + line
		} else if p.IsSetupError {
			line = "set-up: " + line
		}
		lines = append(lines, strings.Join(append([]string{line}, p.Locations...), " @ "))
	}
	return lines
}

// testdata/record generates the logs. Every release must produce the same problems, unless expected has an entry for
// that release.
func TestRealLogs(t *testing.T) {
	expected := map[string][]string{
		"abort":             {"crash: SIGABRT @ /repro/main.jl:1"},
		"bad-option-value":  {"set-up: julia: invalid argument to --check-bounds={yes|no|auto} (maybe)"},
		"bounds":            {"BoundsError: attempt to access 2-element Vector{Int64} at index [3] @ /repro/main.jl:1"},
		"bounds-flag":       {"invalid kernel IR: call to jl_f_apply_type @ /repro/main.jl:9"},
		"bounds-flag/1.8.5": nil,
		"cannot-select":     {"crash: Cannot select: intrinsic %llvm.amdgcn.workitem.id.x @ /repro/main.jl:2"},
		"colour":            {"wrong result @ /repro/main.jl:1"},
		"exit":              nil,
		"failed-test":       {"test failed: 1 + 1 == 3 @ /repro/main.jl:3"},
		"included":          {"AssertionError: 1 + 1 == 3 @ /repro/inner.jl:1"},
		"missing-package":   {"set-up: ArgumentError: Package AMDGPU not found in current path @ /repro/main.jl:1"},
		"no-method":         {"MethodError: no method matching scale(::Vector{Float64}, ::String) @ /repro/main.jl:2"},
		"segfault":          {"crash: SIGSEGV @ /repro/main.jl:1"},
		"syntax":            {"syntax error @ /repro/main.jl:1"},
		"task":              {"lost the device @ /repro/main.jl:1"},
		"throwing-test":     {"no device @ /repro/main.jl:3", "no queue @ /repro/main.jl:2"},
		"undefined":         {"UndefVarError: lane_id not defined @ /repro/main.jl:1"},
		"unknown-option":    {"set-up: unknown option `--no-such-option`"},
	}
	logs, err := filepath.Glob("testdata/*/*.log")
	testutil.Must(t, err)
	testutil.CheckEqual(t, len(logs) > 0, true)
	for _, log := range logs {
		name := strings.TrimSuffix(strings.TrimPrefix(log, "testdata/"), ".log")
		t.Run(name, func(t *testing.T) {
			data, err := os.ReadFile(log)
			testutil.Must(t, err)
			status, output, _ := strings.Cut(string(data), "\n")
			exitCode, err := strconv.Atoi(status)
			testutil.Must(t, err)
			lines, isSpecific := expected[name]
			if !isSpecific {
				lines = expected[filepath.Dir(name)]
			}
			testutil.CheckEqual(t, runJudge(t, plugins.Result{Tool: tool, Exit: exitCode, Output: output}), lines)
		})
	}
}

// The inputs use the formats that GPUCompiler prints under an older and a newer Julia.
func TestInvalidIR(t *testing.T) {
	olderOutput := `ERROR: LoadError: InvalidIRError: compiling kernel #fill!(Ptr{Float32}) resulted in invalid LLVM IR
Reason: unsupported call to the Julia runtime (call to jl_new_structv)
Stacktrace:
 [1] Val
   @ ./essentials.jl:801
 [2] fill!
   @ /repro/my kernels.jl:5
Reason: unsupported dynamic function invocation (call to getproperty(x, f::Symbol) in Base at Base.jl:38)
Stacktrace:
 [1] fill!
   @ /repro/my kernels.jl:6
Reason: unsupported call to the Julia runtime (call to jl_new_structv)
Stacktrace:
 [1] fill!
   @ /repro/my kernels.jl:7
in expression starting at /repro/main.jl:20
`
	newerOutput := strings.NewReplacer(
		"kernel #fill!(Ptr{Float32})", "MethodInstance for other!(::Ptr{Float32})",
		"the Julia runtime (call to jl_", "an unknown function (call to ijl_",
		"in Base at Base.jl:38", "@ Base Base_compiler.jl:49",
	).Replace(olderOutput)
	for _, output := range []string{olderOutput, newerOutput} {
		testutil.CheckEqual(t, runJudge(t, plugins.Result{Tool: tool, Exit: 1, Output: output}), []string{
			"InvalidIRError: unsupported call to jl_new_structv @ /repro/my kernels.jl:5 @ /repro/my kernels.jl:7",
			"InvalidIRError: unsupported dynamic function invocation (call to getproperty) @ /repro/my kernels.jl:6",
		})
	}
}

func TestMessageVariants(t *testing.T) {
	for _, d := range []struct{ output, expected string }{
		{"ERROR: LoadError: UndefVarError: `x` not defined in `Main`", "UndefVarError: x not defined"},
		{"ERROR: FieldError: type Dim has no field `w`, available fields: `x`", "type Dim has no field w"},
		{"working...ERROR: LoadError: LoadError: InitError: no device", "no device"},
		{"ERROR: LoadError: On worker 2:\nno device\nStacktrace:", "no device"},
		{"ERROR: LoadError: \nStacktrace:", "an error with no message"},
		{"ERROR: InvalidIRError: compiling k() resulted in invalid LLVM IR", "InvalidIRError"},
		{
			"ERROR: GPU compilation of k() failed\nKernelError: recursion is currently not supported",
			"KernelError: recursion is currently not supported",
		},
		{"ERROR: LoadError: bad\nERROR: LoadError: Failed to precompile P [1-2] to \"/x/jl_a\".", "bad"},
		{
			"LLVM ERROR: Cannot select: 0x5581: i64,ch = AtomicLoadFAdd<(load store)> 0x55, 0x56",
			"crash: Cannot select: AtomicLoadFAdd",
		},
		{"[77] signal 11 (1): Segmentation fault", "crash: SIGSEGV"},
		{
			`ERROR: SystemError: opening file "/repro/main.jl": No such file or directory`,
			`set-up: SystemError: opening file "/repro/main.jl": No such file or directory`,
		},
		{
			`ERROR: LoadError: SystemError: opening file "out": No such file or directory`,
			`SystemError: opening file "out": No such file or directory`,
		},
	} {
		result := plugins.Result{Tool: tool, Args: []string{"main.jl"}, Exit: 1, Output: d.output}
		testutil.CheckEqual(t, runJudge(t, result), []string{d.expected})
	}
}

func TestCrashWithoutOutput(t *testing.T) {
	testutil.CheckEqual(t, runJudge(t, plugins.Result{Tool: tool, Signal: "SIGILL"}), []string{"crash: SIGILL"})
}

func TestIgnoresOtherResults(t *testing.T) {
	for _, result := range []plugins.Result{{Tool: "clang", Exit: 1}, {Tool: tool}, {Tool: tool, Signal: "SIGKILL"}} {
		result.Output = "ERROR: LoadError: caught and printed"
		testutil.CheckEqual(t, runJudge(t, result), nil)
	}
}

func FuzzJudge(f *testing.F) {
	f.Add("ERROR: LoadError: InvalidIRError: compiling kernel #k() resulted in invalid LLVM IR\n" +
		"Reason: unsupported call\nStacktrace:\n [1] k\n   @ ./t.jl:3\n\nsignal (11): Segmentation fault\n")
	f.Fuzz(func(t *testing.T, output string) {
		for _, d := range splitDiagnostics(output) {
			d.isSetUp(nil)
			message, firstLine := normalizeMessage(d.message), strings.SplitN(d.formatExcerpt(), "\n", 2)[0]
			if strings.Contains(d.findLocation(), "\n") || !strings.Contains(output, firstLine) {
				t.Errorf("%q has the location %q and the excerpt %q", message, d.findLocation(), d.formatExcerpt())
			}
		}
	})
}
