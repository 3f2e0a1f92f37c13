package compiler

import (
	"slices"
	"strings"
	"testing"
)

func TestExtractSignals(t *testing.T) {
	for expected, symptoms := range map[string]Symptoms{
		"SLPVectorizerPass::run(|SLPVectorizer": {Passes: []string{"SLPVectorizerPass"}},
		`"SI Fold Operands"`:                    {Passes: []string{"SI Fold Operands"}},
		"tree-pre":                              {Passes: []string{"-ftree-pre"}},
		"Cannot select":                         {Message: "Cannot select: t5: i32 = add t1, t2"},
		"use of undeclared identifier":          {Message: "use of undeclared identifier 'some_long_user_defined_name'"},
		"unused variable":                       {Message: "unused variable [-Werror,-Wunused-variable]"},
		"":                                      {Message: "SIGSEGV in the optimizer"},
		"Not a register operand|MachineOperand": {
			Message: "Assertion `isReg() && \"Not a register operand\"' failed",
			Log:     "llc: /src/llvm/CodeGen/MachineOperand.h:370: unsigned getReg(): Assertion `isReg()' failed.\n",
		},
		"SelectionDAGISel::CannotYetSelect(|LiveIntervals::handleMove(|SIFoldOperands": {Log: `t.cpp:3:1: note: A::b() is here
0  libLLVM.so 0x00007f01 llvm::sys::PrintStackTrace(llvm::raw_ostream&, int) + 54
4  libLLVM.so 0x00007f02 llvm::SelectionDAGISel::CannotYetSelect(llvm::SDNode*) + 870
5  libLLVM.so 0x00007f03 _ZN4llvm13LiveIntervals10handleMoveERNS_12MachineInstrEb + 4
 #6 0x00007f04 llvm::Directory::fold(int) /src/llvm/lib/Target/AMDGPU/SIFoldOperands.cpp:12:3
7  libLLVM.so 0x00007f05 llvm::FPPassManager::runOnFunction(llvm::Function&) + 9
`},
	} {
		var actual []string
		for _, signal := range symptoms.ExtractSignals() {
			actual = append(actual, signal.Text+signal.Name)
		}
		if strings.Join(actual, "|") != expected {
			t.Errorf("got %q, expected %q", actual, expected)
		}
	}
}

func TestResolveTableGenSignal(t *testing.T) {
	const table = "def err_one : Error<\"first text\">;\ndef err_two : Error<\n  \"second text of %0\">;\n"
	for text, expected := range map[string]string{
		"first text": "diag::err_one", "second text": "diag::err_two", "third": "",
	} {
		if actual, ok := ResolveTableGenSignal(Signal{Text: text}, table); ok != (expected != "") || ok &&
			actual.Text != expected {
			t.Errorf("%s: got %+v, %t", text, actual, ok)
		}
	}
}

func TestRankSuspects(t *testing.T) {
	changes := []Change{
		{"target", "Tune a cost", []string{"llvm/lib/Target/AMDGPU/AMDGPUTargetTransformInfo.cpp"}},
		{"target too", "Add an instruction", []string{"llvm/lib/Target/AMDGPU/VOP3Instructions.td"}},
		{"other target", "[LoopUnroll] Tune X86", []string{"llvm/lib/Target/X86/X86TargetTransformInfo.cpp"}},
		{"only tests", "[LoopUnroll] Add a test", []string{"llvm/test/Transforms/LoopUnroll/LoopUnrollPass.cpp"}},
		{"clean-up", "Rename a variable (NFC)", []string{"llvm/lib/Transforms/Scalar/LoopUnrollPass.cpp"}},
		{"pass", "Unroll more", []string{"llvm/lib/Transforms/Scalar/LoopUnrollPass.cpp"}},
		{"unrelated", "Fix the linker", []string{"lld/ELF/Driver.cpp"}},
	}
	symptoms := Symptoms{Passes: []string{"LoopUnrollPass"}, Targets: []string{"AMDGPU"}}
	filesByText := map[string][]string{"LoopUnrollPass::run(": {"llvm/lib/Transforms/Scalar/LoopUnrollPass.cpp"}}
	suspects := RankSuspects(changes, symptoms, symptoms.ExtractSignals(), filesByText)
	var actual []string
	for _, suspect := range suspects {
		actual = append(actual, suspect.Commit)
	}
	if expected := []string{"pass", "target", "target too", "clean-up"}; !slices.Equal(actual, expected) {
		t.Fatalf("got %q, expected %q", actual, expected)
	}
	if expected := "changes LoopUnrollPass.cpp, which has the source of LoopUnrollPass"; suspects[0].Reason != expected {
		t.Errorf("the reason is %q", suspects[0].Reason)
	}
}
