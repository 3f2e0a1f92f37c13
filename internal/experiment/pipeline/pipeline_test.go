package pipeline

import (
	"testing"

	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/testutil"
)

var (
	compilerID = probe.ProcessID{File: "a.hip", Target: "gfx90a"}
	linkerID   = compilerID.DeviceLinker()
)

func newOutcome(processes ...probe.Process) *probe.Outcome {
	return &probe.Outcome{Jobs: []probe.Job{{Product: "a.hip", Processes: processes}}}
}

func TestProcessesThatRunPassesAreListed(t *testing.T) {
	optimizer := probe.Process{Source: "a.hip", Target: "gfx90a", RunsPasses: true}
	emitter := probe.Process{Source: "a.hip", Target: "gfx90a", RunsPasses: true, EmitsBitcode: true}
	linker := probe.Process{Program: "ld.lld", Target: "gfx90a"}
	otherLinker := probe.Process{Program: "ld.lld", Target: "gfx942"}
	for name, test := range map[string]struct {
		outcome  *probe.Outcome
		expected []probe.ProcessID
	}{
		"preprocessor":             {newOutcome(probe.Process{Source: "a.hip"}), nil},
		"duplicate process":        {newOutcome(optimizer, optimizer), []probe.ProcessID{compilerID}},
		"linker of objects":        {newOutcome(optimizer, linker), []probe.ProcessID{compilerID}},
		"linker of bitcode":        {newOutcome(emitter, linker), []probe.ProcessID{compilerID, linkerID}},
		"linker of another target": {newOutcome(emitter, otherLinker), []probe.ProcessID{compilerID}},
	} {
		t.Run(name, func(t *testing.T) { testutil.CheckEqual(t, ListOptimizers(test.outcome), test.expected) })
	}
}

func TestPassRunsAreSelectedByProcessID(t *testing.T) {
	outcome := newOutcome(
		probe.Process{Source: "a.hip", Target: "gfx90a", Passes: probe.Passes{Last: probe.PassRun{Index: 3}}},
		probe.Process{Source: "a.hip", Target: "gfx90a"},
		probe.Process{Program: "clang-linker-wrapper", Passes: probe.Passes{Last: probe.PassRun{Index: 7}}},
	)
	for name, test := range map[string]struct {
		id            probe.ProcessID
		expectedIndex int
	}{
		"compiler":            {compilerID, 3},
		"linker in a wrapper": {linkerID, 7},
		"another target":      {probe.ProcessID{File: "a.hip", Target: "gfx942"}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			testutil.CheckEqual(t, (&Pipeline{ID: test.id}).FindPasses(outcome).Last.Index, test.expectedIndex)
		})
	}
}
