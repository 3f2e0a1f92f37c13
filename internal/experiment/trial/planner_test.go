package trial

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/input/recipe"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/repro"
)

var (
	failingProcess = probe.ProcessID{File: "a.hip", Target: "gfx90a"}
	testFailure    = verdict.Failure{
		Kind: plugins.KindError, Stage: probe.StageBackEnd,
		Problem: probe.Problem{Message: "invalid operand"}, Processes: []probe.ProcessID{failingProcess},
	}
)

func newTestJob(file string, args ...string) probe.Job {
	return probe.Job{
		Role: probe.Build, Name: "clang++", Args: append(args, "-c", file), Product: file + ".o",
		Processes: []probe.Process{
			{File: file, Source: file, Target: "gfx90a", RunsPasses: true},
			{File: file, Source: file, Target: probe.Host, RunsPasses: true},
		},
	}
}

// newTestPlanner returns the planner for a make build that compiles a.hip, which fails, and b.hip. The Makefile is
// modified at the revision "other-makefile".
func newTestPlanner(settings repro.Settings, elapsed time.Duration) *Planner {
	outcome := &probe.Outcome{
		Steps: []probe.StepResult{{Role: probe.Build, Elapsed: elapsed}}, BuildFiles: []string{"Makefile"},
		Jobs: []probe.Job{newTestJob("a.hip", "-O0", "--offload-arch=gfx90a"), newTestJob("b.hip", "-O2")},
	}
	planner := &Planner{
		settings: settings, reproDigest: "digest",
		isSameFile: func(_, revision, _ string) bool { return revision != "other-makefile" },
	}
	planner.baseline.Toolchain.Name, planner.baseline.Revision = "rocm-6.0", "bad"
	planner.baseline.Recipe = recipe.Recipe{Steps: []probe.Step{{Role: probe.Build, Args: []string{"make"}}}}
	planner.baseline.Outcome, planner.baseline.Failures = outcome, []verdict.Failure{testFailure}
	planner.policy = newPolicy(settings, planner.baseline, false)
	planner.baseline = planner.FinalizeBaseline()
	return planner
}

// describeExtent returns the programs that p runs, and the shortcuts that it uses.
func describeExtent(p probe.Probe) string {
	var parts []string
	for _, step := range p.Steps {
		parts = append(parts, step.Args[0], step.Args[len(step.Args)-1])
	}
	if len(p.Capture.StopAt) > 0 {
		parts = append(parts, "stop")
	}
	for _, id := range p.Edits.Only {
		parts = append(parts, "only:"+id.Target)
	}
	return strings.Join(slices.Compact(parts), " ")
}

func TestPlanSelectsTheSmallestValidBuild(t *testing.T) {
	const slowDuration, fastDuration = time.Minute, time.Millisecond
	for name, test := range map[string]struct {
		settings repro.Settings
		elapsed  time.Duration
		point    Point
		expected string
	}{
		"baseline":              {point: Point{}, expected: "make"},
		"the baseline's level":  {point: Point{Level: "O0"}, expected: "make"},
		"the baseline's target": {point: Point{Arch: "gfx90a"}, expected: "make"},
		"another level":         {point: Point{Level: "O2"}, expected: "clang++ a.hip stop"},
		"full build":            {point: Point{Level: "O2", FullBuild: true}, expected: "make"},
		"run to completion":     {point: Point{Level: "O2", RunToCompletion: true}, expected: "clang++ a.hip"},
		"another toolchain":     {point: Point{Toolchain: "rocm-5.7"}, expected: "make"},
		"another environment":   {point: Point{Level: "O2", Env: []string{"A=1"}}, expected: "make"},
		"another revision":      {point: Point{Revision: "older"}, expected: "clang++ a.hip stop"},
		"a modified build file": {point: Point{Revision: "other-makefile"}, expected: "make"},
		"partial, fast build": {
			elapsed: fastDuration, point: Point{Level: "O2", Partial: true}, expected: "clang++ a.hip stop",
		},
		"partial, slow build": {
			elapsed: slowDuration, point: Point{Level: "O2", Partial: true}, expected: "clang++ a.hip stop only:gfx90a",
		},
		"no shortcuts, revision": {
			settings: repro.Settings{NoShortcuts: true}, point: Point{Revision: "older"}, expected: "make",
		},
		"no shortcuts, partial": {
			settings: repro.Settings{NoShortcuts: true}, elapsed: slowDuration, point: Point{Level: "O2", Partial: true},
			expected: "clang++ a.hip",
		},
	} {
		t.Run(name, func(t *testing.T) {
			planner := newTestPlanner(test.settings, test.elapsed)
			scope := newScope(planner.baseline, testFailure, planner.baseline.Failures)
			testutil.CheckEqual(t, describeExtent(planner.PlanPoint(scope, test.point)), test.expected)
		})
	}
}

func TestPlanFullBuildAppliesChoicesBeforeAddedFlags(t *testing.T) {
	settings := repro.Settings{Prepare: "make lib", Choices: []repro.Choice{{Name: "tile", Options: []repro.Option{
		{Name: "small", Flags: []string{"-DTILE=1"}}, {Name: "large", Flags: []string{"-DTILE=8"}},
	}}}}
	planner := newTestPlanner(settings, 0)
	for option, expected := range map[string]string{"": "-DTILE=1", "small": "-DTILE=1", "large": "-DTILE=8"} {
		edits := planner.PlanChange(plugins.Change{Choices: map[string]string{"tile": option},
			AddFlags: []string{"-g"}}).Edits
		testutil.CheckEqual(t, edits.Add, []string{expected, "-g"})
		testutil.CheckEqual(t, edits.SelectLibraryEdits().Add, []string{"-g"})
	}
}

func TestFindMissedArch(t *testing.T) {
	baseline := newTestPlanner(repro.Settings{}, 0).baseline
	scope := newScope(baseline, testFailure, baseline.Failures)
	for built, expected := range map[string]string{"gfx90a": "", "gfx90a:xnack+": "", "gfx906": "gfx90a", probe.Host: ""} {
		job := probe.Job{Name: "clang++", Processes: []probe.Process{{Target: built}}}
		testutil.CheckEqual(t, scope.findMissedArch(&probe.Outcome{Jobs: []probe.Job{job}}), expected)
	}
}

func TestMatchLocation(t *testing.T) {
	files := []string{"src/lib/include/a.h", "b.h"}
	for location, expected := range map[string]string{
		"{rbisect:library}/src/lib/include/a.h:9:1": files[0],
		"{rbisect:repro}/../include/a.h:9:1":        files[0],
		"../include/a.h:9":                          files[0],
		"../b.h:9:1":                                files[1],
		"a.h:9:1":                                   "",
	} {
		if file, line := matchLocation(location, files); file != expected || expected != "" && line != 9 {
			t.Errorf("%s: got %q and line %d, expected %q", location, file, line, expected)
		}
	}
}
