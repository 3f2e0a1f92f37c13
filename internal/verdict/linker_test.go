package verdict_test

import (
	"testing"

	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/plugins"
)

func newBitcodeProcess() probe.Process {
	p := newSuccess("a.hip gfx90a")
	p.EmitsBitcode = true
	return p
}

// newDeviceLinker returns the process that links the GPU code of a.hip, and reports messages at stage.
func newDeviceLinker(generatesCode bool, stage probe.Stage, messages ...string) probe.Process {
	p := newFailingProcess("a.hip gfx90a", stage, messages)
	p.Program, p.Source, p.GeneratesCode = "ld.lld", "", generatesCode
	return p
}

func TestVerdictsWhereALinkerGeneratesTheCode(t *testing.T) {
	const gpu = "a.hip gfx90a"
	newLinkOutcome := func(stage probe.Stage, messages ...string) *probe.Outcome {
		return newOutcome(newJob(newBitcodeProcess(), newDeviceLinker(true, stage, messages...)))
	}
	programLinker := newLinker()
	programLinker.Target = "gfx90a"
	inOptimizer := newCrash(gpu, probe.StageBackEnd)
	inOptimizer.EmitsBitcode = true
	inCompiler, inLinker := newOutcome(newJob(newBackEnd(gpu, "original"))), newLinkOutcome(probe.StageBackEnd, "original")
	undefinedSymbolOutcome := newOutcome(newJob(newSuccess(gpu),
		newDeviceLinker(false, probe.StageLink, "undefined symbol: f")))

	for _, c := range []struct {
		name              string
		baseline, outcome *probe.Outcome
		expected          plugins.Verdict
	}{
		{"the linker reports it", inCompiler, inLinker, bad},
		{"the compiler reports it", inLinker, inCompiler, bad},
		{"the linker succeeds", inCompiler, newLinkOutcome(probe.StageBackEnd), good},
		{"the compiler succeeds", inLinker, newOutcome(newJob(newSuccess(gpu))), good},
		{"another error in the linker's back end", inCompiler, newLinkOutcome(probe.StageBackEnd, "different"), other},
		{"a link error after the back end", inCompiler, newLinkOutcome(probe.StageLink, "undefined symbol: f"), good},
		{
			"the job stops before its linker", inCompiler,
			newOutcome(newJob(newBitcodeProcess(), newBackEnd("a.hip host", "x"))), other,
		},
		{"only bitcode is made", inCompiler, newOutcome(newJob(newBitcodeProcess())), other},
		{"a later job links the bitcode", inCompiler, newOutcome(newJob(newBitcodeProcess()), newJob(programLinker)), good},
		{"the failure needs no linker", newOutcome(newJob(inOptimizer)), newOutcome(newJob(newBitcodeProcess())), good},
		{
			"a link error in either linker", undefinedSymbolOutcome, newLinkOutcome(probe.StageLink, "undefined symbol: f"), bad,
		},
		{"the back end hides a link error", undefinedSymbolOutcome, inLinker, other},
	} {
		if actual := classifyRecord(t, c.baseline, verdict.BuildRecord{Outcome: c.outcome}); actual != c.expected {
			t.Errorf("%s: got %s, expected %s", c.name, actual, c.expected)
		}
	}
}

func TestBuildWithAnotherROCmHasNoVerdict(t *testing.T) {
	baseline := newOutcome(newJob(newFrontEnd("a.hip host", "original")))
	for _, outcome := range []*probe.Outcome{newOutcome(newJob(newSuccess("a.hip host"))), newOutcome(baseline.Jobs...)} {
		outcome.Untestable, outcome.OtherROCm = "the build used another ROCm", "/opt/rocm/include/a.h"
		if actual := classifyRecord(t, baseline, verdict.BuildRecord{Outcome: outcome}); actual != untestable {
			t.Errorf("got %s", actual)
		}
	}
}
