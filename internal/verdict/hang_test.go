package verdict_test

import (
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/verdict"
)

func TestHangRequiresOneProcessToConsumeTimeout(t *testing.T) {
	// newTimedOutBuild returns a build with a one-minute timeout whose last job had run for the duration stalled.
	newTimedOutBuild := func(stallDuration time.Duration, needsBuild bool) *probe.Outcome {
		lastJob := newJob(newSuccess("z.c host"))
		lastJob.Unfinished, lastJob.StallDuration, lastJob.NeedsBuild = true, stallDuration, needsBuild
		return newOutcome(newJob(newSuccess("a.c host")), lastJob)
	}
	finishedOutcome, hangOutcome := newOutcome(newJob(newSuccess("z.c host"))), newHang(newSuccess("z.c host"))
	for name, c := range map[string]struct {
		outcome, isolatedOutcome *probe.Outcome
		isSuspected, isHang      bool
	}{
		"one process consumed the timeout":      {newTimedOutBuild(58*time.Second, false), nil, false, true},
		"the last process had just started":     {newTimedOutBuild(time.Second, false), nil, true, false},
		"the process finishes in isolation":     {newTimedOutBuild(40*time.Second, false), finishedOutcome, true, false},
		"the process hangs in isolation":        {newTimedOutBuild(time.Second, false), hangOutcome, true, true},
		"a slow job that needs the build":       {newTimedOutBuild(40*time.Second, true), nil, false, true},
		"a job that needs the build just began": {newTimedOutBuild(time.Second, true), nil, false, false},
	} {
		_, isSuspected := verdict.FindSuspectedHang(c.outcome)
		build := verdict.AnalyzeBuild(verdict.BuildRecord{Outcome: c.outcome, IsolatedOutcome: c.isolatedOutcome}, nil)
		if isHang := len(build.Failures) > 0; isSuspected != c.isSuspected || isHang != c.isHang {
			t.Errorf("%s: suspected is %t, and hangs is %t", name, isSuspected, isHang)
		}
	}
}
