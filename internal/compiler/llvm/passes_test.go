package llvm

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/probe"
)

var passLines = []struct{ name, unit, description string }{
	{"InstCombinePass", "_Z1kPi", "k(int*)"},
	{"instcombine", "k", "k"},
	{"InlinerPass", "(_Z1av, b)", "a(), b"},
	{"IPSCCPPass", "[module]", "[module]"},
	{"AMDGPU DAG->DAG Pattern Instruction Selection", "function (k)", "k"},
	{"AMDGPU Preload Kernel Arguments", "module (k.hip)", "[module]"},
	{"Fold loads on demand", "function (k)", "k"},
	{"Loop Strength Reduction", "loop", "a loop in before"},
	{"LICMPass", "Loop at depth 1 containing: %3<header><exiting>,%12<latch>", "a loop in before"},
	{"LICMPass", "<unnamed loop>", "a loop in before"},
	{"LoopRotatePass", "for.body", "a loop in before"},
	{"LICMPass", "loop %<unnamed loop> in function k", "a loop in k"},
	{"SROAPass", "loop_kernel", "loop_kernel"},
}

func TestBisectLines(t *testing.T) {
	for _, c := range passLines {
		log := parseLog("opt t.ll", fmt.Sprintf("BISECT: running pass (21) SROAPass on before\n"+
			"BISECT: running pass (22) %s on %s\nBISECT: NOT running pass (23) GVNPass on after\n", c.name, c.unit), 0, "")
		actual := log.Processes[0].Passes
		if actual.Last != (probe.PassRun{Index: 22, Name: c.name, Unit: c.unit}) || describeUnit(actual) != c.description {
			t.Errorf("%s on %s: got %+v, described as %q", c.name, c.unit, actual, describeUnit(actual))
		}
	}
	for _, line := range []string{"", "BISECT: running pass (x) A on k", "BISECT: running pass (3) cut short"} {
		if run, ok := parsePassRun([]byte(line)); ok {
			t.Errorf("%q was read as %+v", line, run)
		}
	}
}

func FuzzParsePassRun(f *testing.F) {
	for _, c := range passLines {
		f.Add("BISECT: running pass (1) " + c.name + " on " + c.unit)
	}
	f.Fuzz(func(t *testing.T, line string) {
		run, ok := parsePassRun([]byte(line))
		if ok && (!strings.Contains(line, ") "+run.Name+" on ") || !strings.HasSuffix(strings.TrimSpace(line), run.Unit)) {
			t.Errorf("got %+v, described as %q", run, describeUnit(probe.Passes{Last: run}))
		}
	})
}
