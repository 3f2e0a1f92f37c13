package pass_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/simulate"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/plugins/pass"
)

func checkPass(t *testing.T, finding plugins.Finding, role plugins.Role, index int, level string) {
	t.Helper()
	expected := plugins.Pass{
		Role: role, Name: simulate.FormatPassName(index), Unit: "kernel", Index: index, Total: simulate.PassRuns,
		Level: level, Source: "t.cpp", Target: "host",
	}
	if finding.Status != plugins.Found || *finding.Pass != expected {
		t.Fatalf("got %s %+v, expected %+v; notes: %q", finding.Status, finding.Pass, expected, finding.Notes)
	}
	if len(finding.Repeat) != 2 || finding.Repeat[0].Verdict == finding.Repeat[1].Verdict {
		t.Errorf("the two sides are %+v", finding.Repeat)
	}
}

// listPassIndexes returns eight random pass indexes, the first and the last.
func listPassIndexes() []int {
	r := rand.New(rand.NewPCG(1, 5))
	return append(r.Perm(simulate.PassRuns)[:8], 0, simulate.PassRuns-1)
}

func TestBreakingPass(t *testing.T) {
	for _, before := range listPassIndexes() {
		finding := simulate.Scenario{Flags: "-O3", Compile: func(c simulate.Compilation) simulate.Result {
			return simulate.FailIf(c.Level == "O3" && c.Passes > before)
		}}.Search(t, pass.Axis{})
		checkPass(t, finding, plugins.Breaks, before+1, "O3")
	}
}

func TestRequiredPass(t *testing.T) {
	for i, before := range listPassIndexes() {
		// If -O2 also fails, the lowest good level is searched.
		goodLevel := []string{"O2", "O1", "Os"}[i%3]
		finding := simulate.Scenario{Flags: "-O0", Compile: func(c simulate.Compilation) simulate.Result {
			return simulate.FailIf(c.Level != goodLevel || c.Passes <= before)
		}}.Search(t, pass.Axis{})
		checkPass(t, finding, plugins.Required, before+1, goodLevel)
	}
}

func TestUntestableLimits(t *testing.T) {
	for name, c := range map[string]struct {
		from, to int
		found    bool
	}{"before the culprit": {90, 110, true}, "after it": {131, 160, true}, "around it": {120, 140, false}} {
		finding := simulate.Scenario{Flags: "-O2", Compile: func(compilation simulate.Compilation) simulate.Result {
			if c.from <= compilation.Passes && compilation.Passes < c.to {
				return simulate.Result{{Message: "half-optimized code", Stage: probe.StageBackEnd}}
			}
			return simulate.FailIf(compilation.Passes >= 130)
		}}.Search(t, pass.Axis{})
		if c.found {
			checkPass(t, finding, plugins.Breaks, 130, "O2")
		} else if finding.Status != plugins.Inconclusive || finding.Pass != nil ||
			!strings.Contains(finding.Notes[0], "120 to 140") {
			t.Errorf("%s: got %s %+v %q", name, finding.Status, finding.Pass, finding.Notes)
		}
	}
}

func TestNoCulpritIfFailureIsIndependentOfPasses(t *testing.T) {
	results := map[string]simulate.Result{"in the back end": simulate.Bad, "in the front end": simulate.Other}
	for name, result := range results {
		returnResult := func(simulate.Compilation) simulate.Result { return result }
		finding := simulate.Scenario{Flags: "-O2", Compile: returnResult}.Search(t, pass.Axis{})
		if finding.Status != plugins.None || finding.Pass != nil {
			t.Errorf("%s: got %s %+v", name, finding.Status, finding.Pass)
		}
	}
}
