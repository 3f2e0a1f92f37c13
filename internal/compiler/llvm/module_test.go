package llvm

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/probe"
)

const sampleIR = `@table = global ptr @stored
@other = alias void (), ptr @aliased
define internal void @fence(i32 %0) #0 {
  call void asm sideeffect "# $0", "n"(i32 %0), !srcloc !3
  ret void
}
define linkonce_odr i32 @"one (1)"(ptr byval({ i32 }) %0) addrspace(1) #2 comdat !dbg !7 {
  ret i32 1
}
define void @kernel() {
  %1 = call i32 @"one (1)"(ptr null)
  call void @fence(i32 %1)
  ret void
}
define internal void @stored() {
  ret void
}
define void @aliased() {
  ret void
}
define void @unrelated() {
  call void @unrelated()
  ret void
}`

func feedLines(text string, read func([]byte)) {
	for line := range strings.SplitSeq(text, "\n") {
		read([]byte(line))
	}
}

func parseModule(text string) *Module {
	m := &Module{Construct: " asm "}
	feedLines(text, m.ReadLine)
	return m
}

func TestSliceKeepsReferencedFunctions(t *testing.T) {
	m := parseModule(sampleIR)
	retainedSet := m.WithCallers(m.FindConstructUsers()...)
	if actual := slices.Sorted(maps.Keys(retainedSet)); !slices.Equal(actual, []string{"fence", "kernel"}) {
		t.Fatalf("the callers are %q", actual)
	}
	var slice bytes.Buffer
	feedLines(sampleIR, m.NewSliceWriter(retainedSet, &slice))
	for text, expected := range map[string]bool{
		"define internal void @fence(": true, "define void @aliased(": true,
		"declare void @stored()\n": true, "unrelated": false,
		`declare i32 @"one (1)"(ptr byval({ i32 }) %0) addrspace(1) #2` + "\n": true,
	} {
		if strings.Contains(slice.String(), text) != expected {
			t.Errorf("slice contains %q: expected %t:\n%s", text, expected, &slice)
		}
	}
	if extendedSet := m.WithHelpers(retainedSet, 1); !extendedSet["one (1)"] || len(extendedSet) != 3 {
		t.Errorf("with its helpers the slice has %v", extendedSet)
	}
}

func TestChangedIgnoresRenumbering(t *testing.T) {
	edits := strings.NewReplacer("!3", "!4", "#0", "#1", "ret i32 1", "ret i32 2", "@unrelated", "@renamed")
	actual := parseModule(sampleIR).ListChanged(parseModule(edits.Replace(sampleIR)))
	if !slices.Equal(actual, []string{"one (1)", "unrelated", "renamed"}) {
		t.Errorf("the changed functions are %q", actual)
	}
}

func TestListPipelineNames(t *testing.T) {
	const pipeline = "function(simplifycfg<bonus=1>,instcombine<no-verify-fixpoint>,loop(indvars)," +
		"simplifycfg<bonus=1;sink>),cgscc(inline)"
	for name, expected := range map[string]string{
		"SimplifyCFGPass": "simplifycfg<bonus=1> simplifycfg<bonus=1;sink>", "instcombine": "instcombine<no-verify-fixpoint>",
		"IndVarSimplifyPass": "indvars", "InlinerPass": "inline", "PromotePass": "mem2reg",
		"amdgpu-attributor": "amdgpu-attributor",
	} {
		if actual := strings.Join(ListPipelineNames(name, pipeline), " "); actual != expected {
			t.Errorf("%s has the pipeline names %q", name, actual)
		}
	}
}

func TestMachineVerifierNamesThePass(t *testing.T) {
	log := NewLogReader(&probe.Log{})
	log.BeginProcess("llc", []string{"t.ll"})
	feedLines("# After Machine Common Subexpression Elimination\n# Machine code for function f: IsSSA\n\n"+
		"*** Bad machine code: Using an undefined physical register ***", func(line []byte) { log.ReadLine(line) })
	expected := probe.VerifierError{
		After: "Machine Common Subexpression Elimination", Reason: "Using an undefined physical register",
	}
	if actual := log.Processes[0].VerifierError; actual != expected {
		t.Errorf("the verifier error is %+v", actual)
	}
}

func TestDepthsCountFromTheOutermostCaller(t *testing.T) {
	actual := parseModule(sampleIR).ComputeDepths(FunctionSet{"kernel": true, "fence": true, "unrelated": true})
	if expected := map[string]int{"kernel": 0, "fence": 1, "unrelated": 0}; !maps.Equal(actual, expected) {
		t.Errorf("got %v, expected %v", actual, expected)
	}
}

func TestSliceIRKeepsConstructAndCallers(t *testing.T) {
	slice := parseModule(string(sliceIR([]byte(sampleIR), " asm ")))
	for name, expected := range map[string]bool{"fence": true, "kernel": true, "one (1)": true, "unrelated": false} {
		if slice.HasDefinition(name) != expected {
			t.Errorf("%s is defined: %t", name, !expected)
		}
	}
}

func TestOnlyAnErrorInInlineAssemblyIsSliced(t *testing.T) {
	for _, test := range []struct{ level, message, expected string }{
		{"-O0", "constraint 'n' expects an integer constant expression", " asm "},
		{"-O0", "Cannot select: intrinsic %llvm.amdgcn.if", ""},
		{"-O0", "call to 'f' declared with 'error' attribute", ""},
		{"-O1", "constraint 'n' expects an integer constant expression", ""},
	} {
		problem := probe.Problem{Message: test.message, Excerpt: "f(); // not asm", AtInlineAsm: true}
		if actual := NewCommand("clang", []string{test.level, "-c", "t.c"}).SelectSlice(problem); actual != test.expected {
			t.Errorf("%s at %s: got %q", test.message, test.level, actual)
		}
	}
}

func TestPreprocessFlagsRequireSourceOnlyError(t *testing.T) {
	for message, dependsOnlyOnSource := range map[string]bool{
		"no member named 'load' in 'Tile'":                                 true,
		"static assertion failed due to requirement 'N > 2'":               true,
		"'__builtin_amdgcn_fdot2' needs target feature dot10-insts":        false,
		"invalid output constraint '=a' in asm":                            false,
		"_Float16 is not supported on this target":                         false,
		"loop not unrolled [-Werror,-Wpass-failed=transform-warning]":      false,
		"stack frame size (900) exceeds limit (8) [-Wframe-larger-than=8]": false,
	} {
		problem := probe.Problem{Message: message, Locations: []string{"t.hip:1:1"}}
		flags := NewCommand("clang", []string{"-c", "t.hip"}).BuildPreprocessFlags(problem, "out", "/")
		if (flags != nil) != dependsOnlyOnSource {
			t.Errorf("%s: got %q", message, flags)
		}
	}
}
