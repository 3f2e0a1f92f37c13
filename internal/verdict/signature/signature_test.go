package signature

import (
	"testing"

	"github.com/rbisect/rbisect/internal/probe"
)

func TestSignature(t *testing.T) {
	// The messages of each row have the same signature.
	rows := [][]string{
		{"instruction not supported on this GPU", "instruction not supported on this GPU (gfx90a): v_dot2_f32_f16"},
		{"invalid operand for instruction"},
		{
			"local memory (80000) exceeds limit in function 'k'",
			"local memory (70000) exceeds limit (65536) in function 'other'",
			"local memory (80000) exceeds limit (65536) in 'void k<int>(int*)'",
		},
		{"stack frame size (200000) exceeds limit (131056) in 'k'"},
		{"call to f() declared with 'error' attribute: no", "call to 'f()' declared with 'error' attribute: no"},
		{"constraint 'n' expects an integer constant expression"},
		{"constraint 'i' expects an integer constant expression"},
		{"use of undeclared identifier 'lane'", "use of undeclared identifier 'lane'; did you mean 'lanes'?"},
		{"use of undeclared identifier 'lane2'"},
		{"unused variable 'x' [-Werror,-Wunused-variable]", "unused variable 'x'"},
		{"no member named 'x' in '(lambda at /a/b.h:1:2)'", "no member named 'x' in '(lambda at ../c.h:30:4)'"},
		{"Cannot select: i1 = mul", "Cannot select: i32 = mul"},
		{"Cannot select: i1 = add"},
		{"Cannot select: intrinsic %llvm.amdgcn.mfma.f32.4x4x1f32"},
		{"Cannot select: intrinsic %llvm.amdgcn.mfma.f32.32x32x1f32"},
	}
	row := map[string]int{}
	for i, messages := range rows {
		for _, message := range messages {
			row[message] = i
		}
	}
	for a, i := range row {
		for b, j := range row {
			if (ComputeFromMessage(a) == ComputeFromMessage(b)) != (i == j) {
				t.Errorf("%q and %q: expected same = %t", ComputeFromMessage(a), ComputeFromMessage(b), i == j)
			}
		}
	}
}

func TestSameSignal(t *testing.T) {
	newCrash := func(signal, pass, phase string) probe.Problem {
		return probe.Problem{Crash: true, Signal: signal, Pass: pass, Phase: phase}
	}
	knownCrash := newCrash("SIGSEGV", "InstCombinePass", probe.PhaseOptimizer)
	for _, c := range []struct {
		other    probe.Problem
		expected bool
	}{
		{newCrash("SIGSEGV", "instcombine<max-iterations=1>", probe.PhaseOptimizer), true},
		{newCrash("SIGSEGV", "", probe.PhaseOptimizer), true},
		{newCrash(probe.UnknownSignal, "", ""), true},
		{newCrash("SIGSEGV", "gvn", probe.PhaseOptimizer), false},
		{newCrash("SIGABRT", "InstCombinePass", probe.PhaseOptimizer), false},
		{newCrash("SIGSEGV", "", probe.PhaseCodegen), false},
		{probe.Problem{Message: "SIGSEGV"}, false},
	} {
		if IsSameFailure(knownCrash, c.other) != c.expected || IsSameFailure(c.other, knownCrash) != c.expected {
			t.Errorf("%+v: expected same = %t", c.other, c.expected)
		}
	}
}
