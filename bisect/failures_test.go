package bisect_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/simulate"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/repro"
)

// createErrors returns one error for each letter. Messages that differ only in digits would count as one failure.
func createErrors(letters string, stage probe.Stage) (result simulate.Result) {
	for _, letter := range letters {
		result = append(result, probe.Problem{Message: fmt.Sprintf("error %c", letter), Stage: stage})
	}
	return result
}

func extractLetters(messages ...string) string {
	return strings.ReplaceAll(strings.Join(messages, ""), "error ", "")
}

func TestFollowOnErrorsAreSplitWhenATrialSeparatesThem(t *testing.T) {
	for name, test := range map[string]struct {
		errors   []string // the error letters of each release; the last release is the baseline
		expected []string // each failure's errors, and its first bad release
	}{
		"never separated":           {[]string{"", "abc", "abc"}, []string{"abc sim-2"}},
		"the first is older":        {[]string{"", "a", "abc"}, []string{"a sim-2", "bc sim-3"}},
		"the follow-on is older":    {[]string{"", "c", "abc"}, []string{"ab sim-3", "c sim-2"}},
		"separate causes":           {[]string{"", "a", "ab", "abc"}, []string{"a sim-2", "b sim-3", "c sim-4"}},
		"a new error may hide some": {[]string{"", "ax", "abc"}, []string{"abc sim-2"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			report := prepareScenario(t, simulate.Scenario{
				Toolchains: releases[:len(test.errors)], Settings: repro.Settings{Axes: []string{"toolchain"}},
				Compile: func(compilation simulate.Compilation) simulate.Result {
					return createErrors(test.errors[slices.Index(releases, compilation.Toolchain)], probe.StageFrontEnd)
				},
			})(bisect.Run)
			var actual []string
			for _, failure := range report.Failures {
				letters := extractLetters(failure.Message) + extractLetters(failure.FollowOn...)
				actual = append(actual, letters+" "+failure.Axes["toolchain"].FirstBad)
			}
			if !slices.Equal(actual, test.expected) {
				t.Errorf("got %q, expected %q", actual, test.expected)
			}
		})
	}
}

// excessErrors has a letter for each of trial.MaxCases+2 errors.
var excessErrors = "abcdefghijklmnopqrstuvwxyz"[:trial.MaxCases+2]

func TestFailuresPastTheLimitAreListedAsUnsearched(t *testing.T) {
	const limit = trial.MaxCases
	for name, test := range map[string]struct {
		errors, unsearchedErrors string
		stage                    probe.Stage
		failures                 int
	}{
		"at the limit":     {excessErrors[:limit], "", probe.StageBackEnd, limit},
		"over the limit":   {excessErrors, excessErrors[limit:], probe.StageBackEnd, limit},
		"follow-on errors": {excessErrors, "", probe.StageFrontEnd, 1},
	} {
		report := prepareScenario(t, simulate.Scenario{
			Settings: repro.Settings{Axes: []string{"opt"}},
			Compile:  func(simulate.Compilation) simulate.Result { return createErrors(test.errors, test.stage) },
		})(bisect.Run)
		hasNote := slices.Contains(report.Notes,
			fmt.Sprintf("The build has %d different errors. Only the first %d are searched.", len(test.errors), limit))
		if len(report.Failures) != test.failures || extractLetters(report.Unsearched...) != test.unsearchedErrors ||
			hasNote != (test.unsearchedErrors != "") {
			t.Errorf("%s: got %d failures, %q and %q", name, len(report.Failures), report.Unsearched, report.Notes)
		}
	}
}

func TestVerifyClassifiesEveryError(t *testing.T) {
	lastError := excessErrors[len(excessErrors)-1:]
	for name, test := range map[string]struct {
		stage probe.Stage
		// atBaseline and atO0 are the errors that occur with the fix.
		atBaseline, atO0 string
		expected         []string // the failures that are not fixed
	}{
		"all are fixed": {stage: probe.StageBackEnd},
		"one past the limit remains": {
			stage: probe.StageBackEnd, atBaseline: lastError, expected: []string{lastError + " remains"},
		},
		"one past the limit occurs at O0": {
			stage: probe.StageBackEnd, atO0: lastError, expected: []string{lastError + " remains"},
		},
		"a new error occurs":             {stage: probe.StageBackEnd, atO0: "z", expected: []string{"z new"}},
		"all follow-on errors are fixed": {stage: probe.StageFrontEnd},
		"a follow-on error remains": {
			stage: probe.StageFrontEnd, atBaseline: lastError, expected: []string{lastError + " remains"},
		},
		"a follow-on error occurs at O0": {
			stage: probe.StageFrontEnd, atO0: lastError, expected: []string{lastError + " remains"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			settings := repro.Settings{Axes: []string{"opt"}}
			scenario := newFixScenario(settings, func(compilation simulate.Compilation, isFixApplied bool) simulate.Result {
				switch {
				case isFixApplied:
					errorsByLevel := map[string]string{"O2": test.atBaseline, "O0": test.atO0}
					return createErrors(errorsByLevel[compilation.Level], test.stage)
				case compilation.Level == "O0":
					return simulate.Good
				}
				return createErrors(excessErrors, test.stage)
			})
			scenario.Flags = "-O2"
			report := prepareScenario(t, scenario)(bisect.Verify)
			var actual []string
			for _, failure := range report.Failures {
				if failure.Outcome != bisect.Gone {
					actual = append(actual, extractLetters(failure.Message)+" "+string(failure.Outcome))
				}
			}
			if !slices.Equal(actual, test.expected) || (report.Status == bisect.Fixed) != (len(test.expected) == 0) {
				t.Errorf("got %s with %q, expected %q", report.Status, actual, test.expected)
			}
		})
	}
}

func TestHangIsConfirmedByExclusiveBuild(t *testing.T) {
	for _, flaky := range []bool{false, true} {
		var runCount atomic.Int32
		report := prepareScenario(t, simulate.Scenario{
			Flags: "-O2", Settings: repro.Settings{Axes: []string{"opt"}, Flaky: flaky},
			Compile: func(compilation simulate.Compilation) simulate.Result {
				// Every level times out unless its build runs exclusively.
				if !compilation.Exclusive || compilation.Level == "O2" && (!flaky || runCount.Add(1)%2 == 0) {
					return simulate.Hang
				}
				return simulate.Good
			},
		})(bisect.Run)
		if len(report.Failures) != 1 || report.Failures[0].Kind != plugins.KindHang {
			t.Fatalf("flaky %t: got %+v", flaky, report.Failures)
		}
		points := report.Failures[0].Axes["opt"].Points
		if !slices.Equal(points.FilterNames(plugins.Bad), []string{"O2"}) ||
			len(points.FilterNames(plugins.Good)) != len(points)-1 {
			t.Errorf("flaky %t: got %v", flaky, points)
		}
	}
}
