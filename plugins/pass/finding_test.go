package pass_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/simulate"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/plugins/pass"
)

func hasNote(finding plugins.Finding, text string) bool {
	return slices.ContainsFunc(finding.Notes, func(note string) bool { return strings.Contains(note, text) })
}

func TestNonMonotonicFailure(t *testing.T) {
	for name, c := range map[string]struct {
		earlyResult       simulate.Result
		goodFrom, badFrom int
		note              string
	}{
		"for most of the pipeline":       {simulate.Bad, 10, 150, "the build is bad too, but at limit 100 it is good"},
		"near the start":                 {simulate.Bad, 2, 5, "the build is bad too, but at limit 3 it is good"},
		"near the end":                   {simulate.Bad, 170, simulate.PassRuns, "but at limit 175 it is good"},
		"after another failure at first": {simulate.Other, 10, 150, "the build fails in another way, but at limit 100"},
	} {
		t.Run(name, func(t *testing.T) {
			finding := simulate.Scenario{Flags: "-O2", Compile: func(compilation simulate.Compilation) simulate.Result {
				if compilation.Passes < c.goodFrom {
					return c.earlyResult
				}
				return simulate.FailIf(compilation.Passes >= c.badFrom)
			}}.Search(t, pass.Axis{})
			checkPass(t, finding, plugins.Breaks, c.badFrom, "O2")
			if !hasNote(finding, c.note) {
				t.Errorf("the notes are %q", finding.Notes)
			}
		})
	}
}

func TestRequiredPassBetweenGoodEndpoints(t *testing.T) {
	finding := simulate.Scenario{Flags: "-O0", Compile: func(compilation simulate.Compilation) simulate.Result {
		return simulate.FailIf(compilation.Level == "O0" || 20 <= compilation.Passes && compilation.Passes < 60)
	}}.Search(t, pass.Axis{})
	checkPass(t, finding, plugins.Required, 60, "O2")
}

func TestNoCulpritWithoutGoodLimit(t *testing.T) {
	const note = "The failure shows with every pass skipped that can be, and no limit that was sampled is good."
	for _, between := range []simulate.Result{simulate.Bad, simulate.Other} {
		finding := simulate.Scenario{Flags: "-O2", Compile: func(compilation simulate.Compilation) simulate.Result {
			if 10 <= compilation.Passes && compilation.Passes < 150 {
				return between
			}
			return simulate.Bad
		}}.Search(t, pass.Axis{})
		if finding.Status != plugins.None || finding.Pass != nil || !hasNote(finding, note) {
			t.Errorf("got %s %+v %q, expected %q", finding.Status, finding.Pass, finding.Notes, note)
		}
	}
}

// unchangedIRAxis is the pass axis with an inspector that reports identical IR before and after the pass.
type unchangedIRAxis struct {
	pass.Axis
	plugins.PassInspector
}

func (u unchangedIRAxis) Search(
	ctx context.Context, failure plugins.Failure, p plugins.Prober,
) (plugins.Finding, error) {
	u.PassInspector = failure.Passes.PassInspector
	failure.Passes.PassInspector = u
	return u.Axis.Search(ctx, failure, p)
}

func (unchangedIRAxis) Inspect(_ context.Context, _ plugins.Change, run *plugins.Pass) (plugins.Finding, error) {
	if run == nil {
		return plugins.Finding{}, nil
	}
	inspectedPass := *run
	inspectedPass.IsDiagnosticOnly = true
	return plugins.Finding{Pass: &inspectedPass}, nil
}

func TestDiagnosticPassIsNotCulprit(t *testing.T) {
	for _, c := range []struct {
		name      string
		axis      plugins.Axis
		isCulprit bool
	}{
		{"WarnMissedTransformationsPass", pass.Axis{}, false},
		{"AnnotationRemarksPass", pass.Axis{}, false},
		{"LoopUnrollPass", unchangedIRAxis{}, false},
		{"LoopUnrollPass", pass.Axis{}, true},
	} {
		finding := simulate.Scenario{
			Flags: "-O2", PassNames: map[int]string{120: c.name},
			Compile: func(compilation simulate.Compilation) simulate.Result {
				return simulate.FailIf(compilation.Passes >= 120)
			},
		}.Search(t, c.axis)
		if (finding.Status == plugins.Found) != c.isCulprit || (finding.Pass != nil) != c.isCulprit ||
			strings.Contains(finding.Summary, c.name) != c.isCulprit ||
			hasNote(finding, c.name+" prints it, in pass run 120") == c.isCulprit {
			t.Errorf("%s: got %s, %q and %q", c.name, finding.Status, finding.Summary, finding.Notes)
		}
	}
}

// miscompiledProgram simulates a program that passes the sanitizers, and a build in which no process runs a pass.
type miscompiledProgram struct {
	unchangedIRAxis
	withFlag plugins.Trial
}

func (miscompiledProgram) Sanitize(context.Context) (string, error) {
	return plugins.SanitizersClean, nil
}

func (miscompiledProgram) ListProcesses(context.Context, string) ([]plugins.Process, error) {
	return nil, nil
}

func (w miscompiledProgram) Try(context.Context, plugins.Change) (plugins.Trial, error) {
	return w.withFlag, nil
}

func TestConservativeFlagsAreWorkaroundsOnlyIfBuildPasses(t *testing.T) {
	for trial, expected := range map[plugins.Trial]string{
		{Verdict: plugins.Good}: "add -fno-strict-aliasing;add -fno-fast-math -ffp-contract=off",

		{Verdict: plugins.Good, NewFailure: "the script fails"}: "",
		{Verdict: plugins.Bad}: "",
	} {
		scenario := miscompiledProgram{withFlag: trial}
		failure := plugins.Failure{Kind: plugins.KindRun, Passes: &plugins.Passes{PassInspector: scenario}}
		finding, err := pass.Axis{}.Search(t.Context(), failure, scenario)
		if err != nil || strings.Join(finding.Workarounds, ";") != expected ||
			finding.StrictAliasing != (trial.Verdict == plugins.Good) || finding.InexactMath != finding.StrictAliasing {
			t.Errorf("%+v: got %q, %v", trial, finding.Workarounds, err)
		}
	}
}
