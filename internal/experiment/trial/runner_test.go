package trial_test

import (
	"testing"

	"github.com/rbisect/rbisect/internal/experiment/runlog"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/simulate"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/plugins"
)

func TestRunTrialClassifiesAndLogs(t *testing.T) {
	verdicts := map[string]plugins.Verdict{
		"O0": plugins.Bad, "O1": plugins.Other, "O2": plugins.Good, "O3": plugins.Untestable, "Os": plugins.Bad,
	}
	simulateCompile := func(c simulate.Compilation) simulate.Result { return simulate.SelectResult(verdicts[c.Level]) }
	c := simulate.Scenario{Flags: "-O0", Compile: simulateCompile}.OpenCase(t)
	for level, expected := range verdicts {
		for _, test := range []struct {
			axis           string
			isStep         bool
			expectedLogged int
		}{{"steps", true, 1}, {"proofs", false, 2}} {
			log := c.Runner().Workspace().Log
			loggedBefore := len(log.Trials())
			// Two points have the same build, which a search logs only once.
			for _, name := range []string{"first", "second"} {
				result, err := c.WithAxis(test.axis).RunTrial(t.Context(), trial.Request{
					Label: runlog.Label{Name: name}, Probe: c.PlanPoint(trial.Point{Level: level}),
					Priority: probe.Blocking, IsStep: test.isStep,
				})
				testutil.Must(t, err)
				testutil.CheckEqual(t, result.Verdict, expected)
			}
			if loggedCount := len(log.Trials()) - loggedBefore; loggedCount != test.expectedLogged {
				t.Errorf("%s at %s: %d trials are logged, expected %d", test.axis, level, loggedCount, test.expectedLogged)
			}
		}
	}
}

func TestWithBaselineDoesNotChangeTheOriginalRunner(t *testing.T) {
	originalRunner := simulate.Scenario{Compile: func(simulate.Compilation) simulate.Result { return simulate.Bad }}.
		OpenCase(t).Runner()
	baseline := originalRunner.Baseline()
	baseline.Level, baseline.IsFlaky = "O3", true
	derivedRunner := originalRunner.WithBaseline(baseline)
	for runner, isDerived := range map[*trial.Runner]bool{originalRunner: false, derivedRunner: true} {
		testutil.CheckEqual(t, runner.Planner().PlanBaseline().Edits.Level == "O3", isDerived)
		testutil.CheckEqual(t, runner.Policy().PrefetchSteps, !isDerived)
	}
}
