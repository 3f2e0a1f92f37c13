package verdict_test

import (
	"testing"

	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/plugins"
)

// newHIPBuild returns a build of one HIP source for one GPU and the host.
func newHIPBuild(everyFrontEnd bool, processes ...probe.Process) verdict.Build {
	j := newJob(processes...)
	j.Args = []string{"--offload-arch=gfx90a", "-c", "a.hip"}
	p := probe.Probe{Edits: probe.Edits{EveryFrontEnd: everyFrontEnd}}
	return verdict.AnalyzeBuild(verdict.BuildRecord{Probe: p, Outcome: newOutcome(j)}, nil)
}

func newMatcher(baseline verdict.Build) verdict.FailureMatcher {
	return verdict.FailureMatcher{Failure: baseline.Failures[0], BaselineFailures: baseline.Failures}
}

func TestSkippedFrontEndIsInconclusive(t *testing.T) {
	matcher := newMatcher(newHIPBuild(false, newFrontEnd("a.hip gfx90a", "original")))
	stoppedProcess := newBackEnd("a.hip gfx90a", "new")
	for name, c := range map[string]struct {
		build        verdict.Build
		expected     plugins.Verdict
		needsRebuild bool
		newFailure   string
	}{
		"the host was skipped": {newHIPBuild(false, stoppedProcess), other, true, "new"},
		"the host has the error": {
			newHIPBuild(true, stoppedProcess, newFrontEnd("a.hip host", "original")), bad, false, "new",
		},
		"the host succeeds":  {newHIPBuild(true, stoppedProcess, newSuccess("a.hip host")), good, false, "new"},
		"the build succeeds": {newHIPBuild(false, newSuccess("a.hip gfx90a"), newSuccess("a.hip host")), good, false, ""},
	} {
		actual, _ := matcher.ClassifyBuild(c.build)
		needsRebuild, newFailure := matcher.NeedsEveryFrontEnd(c.build), matcher.DescribeNewFailure(c.build)
		if actual != c.expected || needsRebuild != c.needsRebuild || newFailure != c.newFailure {
			t.Errorf("%s: got %s, %t and %q", name, actual, needsRebuild, newFailure)
		}
	}
}

func TestFindFailingSide(t *testing.T) {
	onGPU, onHost := newFrontEnd("a.hip gfx90a", "original"), newFrontEnd("a.hip host", "original")
	for name, c := range map[string]struct {
		build      verdict.Build
		expected   verdict.Side
		isComplete bool
	}{
		"the driver stopped at the device": {newHIPBuild(false, onGPU), "", false},
		"the host succeeds":                {newHIPBuild(true, onGPU, newSuccess("a.hip host")), verdict.DeviceSide, true},
		"the device succeeds":              {newHIPBuild(false, newSuccess("a.hip gfx90a"), onHost), verdict.HostSide, true},
		"both have the error":              {newHIPBuild(true, onGPU, onHost), "", true},
		"a back-end error":                 {newHIPBuild(false, newBackEnd("a.hip gfx90a", "original")), "", true},
	} {
		if actual, isComplete := newMatcher(c.build).FindFailingSide(c.build); actual != c.expected ||
			isComplete != c.isComplete {
			t.Errorf("%s: got %q and %t", name, actual, isComplete)
		}
	}
}
