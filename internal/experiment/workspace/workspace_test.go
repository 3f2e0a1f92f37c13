package workspace

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/repro"
)

func TestParseFixRange(t *testing.T) {
	for value, expected := range map[string][2]string{
		"abc": {"abc^", "abc"}, "a..b": {"a", "b"}, "a...b": {"a", "b"}, "a..": {"a", "HEAD"}, "..b": {"HEAD", "b"},
	} {
		revisionBefore, revisionAfter, isRange := parseFixRange(value)
		if [2]string{revisionBefore, revisionAfter} != expected || isRange != strings.Contains(value, "..") {
			t.Errorf("parseFixRange(%q) = %q, %q, %t; expected %q", value, revisionBefore, revisionAfter, isRange, expected)
		}
	}
}

func TestParseSymptomSettings(t *testing.T) {
	for _, test := range []struct {
		settings      repro.Settings
		expectedError string
	}{
		{repro.Settings{}, ""},
		{repro.Settings{Metric: "spills>0", Kernel: "gemm"}, ""},
		{repro.Settings{Metric: "printed>", MetricPattern: `(\d+)`, Run: "./a"}, ""},
		{repro.Settings{ExpectStdout: "1"}, "--expect-stdout needs a program"},
		{repro.Settings{Kernel: "gemm"}, "--kernel needs a metric"},
		{repro.Settings{Metric: "spills>0", Kernel: "("}, "missing closing"},
		{repro.Settings{Metric: "spills>0", MetricPattern: "(a)"}, "is for the metric printed"},
		{repro.Settings{Metric: "printed>", MetricPattern: "a", Run: "./a"}, "a group that captures"},
		{repro.Settings{Metric: "printed>", MetricPattern: "(a)"}, "needs a program to run"},
		{repro.Settings{Metric: "spills>0", Flaky: true}, "--flaky cannot be combined"},
	} {
		_, err := parseSymptomSettings(test.settings)
		if (err == nil) != (test.expectedError == "") || err != nil && !strings.Contains(err.Error(), test.expectedError) {
			t.Errorf("%+v: the error is %v, expected %q", test.settings, err, test.expectedError)
		}
	}
}

// A fakeJudge reports a problem for the output "match", and fails for the output "fail".
type fakeJudge struct{}

func (fakeJudge) Judge(_ context.Context, result plugins.Result) ([]plugins.Problem, error) {
	switch result.Output {
	case "match":
		return []plugins.Problem{{Message: "matched"}}, nil
	case "fail":
		return nil, errors.New("the plugin crashed")
	}
	return nil, nil
}

func TestFailingJudgeIsDisabledOnlyBeforeItsFirstMatch(t *testing.T) {
	for outputs, expected := range map[string]string{"fail match": "warning", "match fail": "matched error"} {
		var events []string
		judges := newJudgeSet([]plugins.Judge{fakeJudge{}}, func(string) { events = append(events, "warning") })
		for output := range strings.FieldsSeq(outputs) {
			originalOutcome := &probe.Outcome{Steps: []probe.StepResult{{Role: probe.Run, Output: output}}}
			outcome, err := judges.applyTo(t.Context(), originalOutcome)
			if err != nil {
				events = append(events, "error")
			} else if len(outcome.JudgeProblems) > 0 {
				events = append(events, outcome.JudgeProblems[0].Message)
			}
			testutil.CheckEqual(t, len(originalOutcome.JudgeProblems), 0)
		}
		testutil.CheckEqual(t, strings.Join(events, " "), expected)
	}
}
