package verdict_test

import (
	"testing"

	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/plugins"
)

func TestVerdictsOnRejectedCommands(t *testing.T) {
	newDriverError := func(message string, isRejected bool) *probe.Outcome {
		j := newJob()
		j.Driver, j.Status.Exit = []probe.Problem{{Message: message, Rejected: isRejected}}, 1
		return newOutcome(j)
	}
	newCMakeError := func(message string) *probe.Outcome {
		output := "CMake Error at CMakeLists.txt:4 (message):\n  " + message + "\n\n\n-- Configuring incomplete\n"
		return &probe.Outcome{Steps: []probe.StepResult{newStep(probe.Configure, 1, output)}}
	}
	byDriver, byCMake := newDriverError("unknown argument: '-fold'", true), newCMakeError("no atomics")
	successOutcome, errorOutcome := newOutcome(newJob(newSuccess("a.c host"))), newOutcome(newJob(newFrontEnd("a.c host",
		"new")))

	for name, c := range map[string]struct {
		baseline, trial *probe.Outcome
		expected        plugins.Verdict
	}{
		"the driver rejects the flag":  {byDriver, byDriver, bad},
		"the driver accepts the flag":  {byDriver, successOutcome, good},
		"a later error occurs":         {byDriver, errorOutcome, good},
		"another flag is rejected":     {byDriver, newDriverError("unknown argument: '-fnew'", true), other},
		"the toolchain lacks the tool": {byDriver, newDriverError("clang-14 has no hipcc", false), untestable},
		"CMake stops before the job":   {byDriver, byCMake, other},
		"CMake rejects the project":    {byCMake, byCMake, bad},
		"CMake passes its check":       {byCMake, errorOutcome, good},
		"CMake stops at another check": {byCMake, newCMakeError("no threads"), other},
		"the probe cannot run":         {byCMake, &probe.Outcome{Untestable: "--prepare failed"}, untestable},
	} {
		baseline := verdict.AnalyzeBuild(verdict.BuildRecord{Outcome: c.baseline}, nil)
		if len(baseline.Failures) > 0 || len(baseline.Rejections) != 1 {
			t.Fatalf("%s: baseline failures %v, rejections %v", name, baseline.Failures, baseline.Rejections)
		}
		matcher := verdict.FailureMatcher{Failure: baseline.Rejections[0], BaselineFailures: baseline.Rejections}
		if actual, _ := matcher.ClassifyBuild(verdict.AnalyzeBuild(verdict.BuildRecord{Outcome: c.trial},
			nil)); actual != c.expected {
			t.Errorf("%s: got %s, expected %s", name, actual, c.expected)
		}
	}
}
