package bisect_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/simulate"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/repro"
)

// newFixScenario returns a scenario with a failing commit and a candidate fix. simulateCompilation gives the result
// before and after the fix.
func newFixScenario(
	settings repro.Settings, simulateCompilation func(c simulate.Compilation, isFixApplied bool) simulate.Result,
) simulate.Scenario {
	history := simulate.NewLinearHistory(8)
	history.Set(5, "fixed", "on")
	settings.Bad, settings.Fix = simulate.FormatTag(2), simulate.FormatTag(7)
	return simulate.Scenario{
		History: history, Settings: settings, Flags: "-O2 --offload-arch=gfx90a",
		Compile: func(c simulate.Compilation) simulate.Result {
			return simulateCompilation(c, simulate.IsOn(c.Read(simulate.Header), "fixed"))
		},
	}
}

// isFixed is the reference implementation of the status. The fix must work at the baseline, and at every failing point
// if isExplicit is true. It must not break any point.
func isFixed(verdictsBefore, verdictsAfter map[string]plugins.Verdict, isExplicit bool) bool {
	for arch := range verdictsBefore {
		isRegressed := verdictsBefore[arch] == plugins.Good && verdictsAfter[arch] != plugins.Good
		isUnfixed := verdictsBefore[arch] == plugins.Bad && verdictsAfter[arch] != plugins.Good ||
			verdictsAfter[arch] == plugins.Bad
		newError := verdictsAfter[arch] == plugins.Other && verdictsBefore[arch] != plugins.Other
		if isRegressed || (isExplicit || arch == "gfx90a") && (isUnfixed || newError) {
			return false
		}
	}
	return true
}

func TestStatusAgreesWithBruteForce(t *testing.T) {
	archs := []string{"gfx90a", "gfx906", "gfx908", "gfx942", "gfx1030", "gfx1100", "gfx1201"}
	for seed := range uint64(32) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			r := rand.New(rand.NewPCG(seed, 7))
			// The fix makes every bad point good, and then one point gets a random verdict.
			verdictsBefore, verdictsAfter := simulate.GenerateVerdicts(r, archs, archs[0]), map[string]plugins.Verdict{}
			for arch, verdict := range verdictsBefore {
				verdictsAfter[arch] = verdict
				if verdict == plugins.Bad {
					verdictsAfter[arch] = plugins.Good
				}
			}
			verdictsAfter[archs[r.IntN(len(archs))]] = simulate.GenerateVerdicts(r, archs, "")[archs[0]]
			settings := repro.Settings{Axes: []string{"arch", "commit"}}
			if seed%2 == 1 {
				settings.Archs = archs
			}
			scenario := newFixScenario(settings, func(c simulate.Compilation, isFixApplied bool) simulate.Result {
				if isFixApplied {
					return simulate.SelectResult(verdictsAfter[c.Arch])
				}
				return simulate.SelectResult(verdictsBefore[c.Arch])
			})
			report := prepareScenario(t, scenario)(bisect.Verify)
			failure := report.Failures[0]
			if expected := isFixed(verdictsBefore, verdictsAfter, seed%2 == 1); (report.Status == bisect.Fixed) != expected {
				t.Errorf("got %s (%s) from\n%v to\n%v", report.Status, failure.Summary, verdictsBefore, verdictsAfter)
			}
			actual := failure.Axes["arch"]
			if !slices.Equal(actual.PointsBefore, simulate.BuildPoints(archs, verdictsBefore)) ||
				!slices.Equal(actual.Points, simulate.BuildPoints(archs, verdictsAfter)) {
				t.Errorf("got %v to %v", actual.PointsBefore, actual.Points)
			}
			fixCommit := failure.Axes["commit"].FirstFixed
			if (fixCommit == scenario.History.Hash(5)) != (verdictsAfter[archs[0]] == plugins.Good) {
				t.Errorf("the baseline is %s with the fix, and the fixing commit is %q", verdictsAfter[archs[0]], fixCommit)
			}
		})
	}
}

func TestVerifyReportsOutcomeOfEachFailure(t *testing.T) {
	for expected, withFix := range map[bisect.Outcome]simulate.Result{
		bisect.Gone: simulate.Good, bisect.Remains: simulate.Bad, bisect.Hidden: simulate.Other,
	} {
		settings := repro.Settings{Axes: []string{"opt"}}
		report := prepareScenario(t, newFixScenario(settings,
			func(_ simulate.Compilation, isFixApplied bool) simulate.Result {
				if isFixApplied {
					return withFix
				}
				return simulate.Bad
			}))(bisect.Verify)
		var actual []bisect.Outcome
		for _, failure := range report.Failures {
			actual = append(actual, failure.Outcome)
		}
		expectedOutcomes := []bisect.Outcome{expected}
		if expected == bisect.Hidden {
			expectedOutcomes = append(expectedOutcomes, bisect.New)
		}
		if !slices.Equal(actual, expectedOutcomes) || (report.Status == bisect.Fixed) != (expected == bisect.Gone) {
			t.Errorf("got %s with %q, expected %q", report.Status, actual, expectedOutcomes)
		}
	}
}

func TestVerifyComparesPluginAxesAndIsolatesTheirErrors(t *testing.T) {
	// The fix moves the failure from the default mode to MODE=safe.
	settings := repro.Settings{Axes: []string{"mode", "failing"}}
	scenario := newFixScenario(settings, func(c simulate.Compilation, isFixApplied bool) simulate.Result {
		return simulate.FailIf(isFixApplied == slices.Contains(c.Env, "MODE=safe"))
	})
	plugin := plugins.Plugin{
		Axes: []plugins.Axis{modeAxis{"mode", []string{"fast", "safe"}}, modeAxis{name: "failing"}},
	}
	report := prepareScenario(t, scenario, plugin)(bisect.Verify)
	failure := report.Failures[0]
	if report.Status != bisect.NotFixed || !strings.Contains(failure.Summary, "now shows with MODE=safe") {
		t.Errorf("got %s: %s", report.Status, failure.Summary)
	}
	if mode := failure.Axes["mode"]; mode.PointsBefore[1].Verdict != plugins.Good ||
		mode.Points[1].Verdict != plugins.Bad {
		t.Errorf("got %v to %v", mode.PointsBefore, mode.Points)
	}
	if failure.Axes["failing"].Status != plugins.Inconclusive {
		t.Errorf("the axis that failed has %+v", failure.Axes["failing"])
	}
}
