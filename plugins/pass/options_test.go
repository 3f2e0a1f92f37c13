package pass_test

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/plugins/pass"
)

// optionCompiler simulates a compiler that has optimization options instead of a pass limit.
type optionCompiler struct {
	plugins.PassInspector
	level      string
	shouldFail func(isEnabled func(option string) bool) bool
	// fullBuildFails makes every Proof trial bad, which contradicts the search.
	fullBuildFails bool
}

func (c optionCompiler) ListOptions(_ context.Context, level string) ([]string, error) {
	all := []string{"-fivopts", "-finline", "-ftree-ccp", "-fipa-cp", "-ftree-pre", "-fgcse"}
	return all[:map[string]int{"O0": 1, "O1": 3, "O2": 6}[cmp.Or(level, c.level)]], nil
}

func (c optionCompiler) Try(ctx context.Context, change plugins.Change) (plugins.Trial, error) {
	options, _ := c.ListOptions(ctx, change.Level)
	isEnabled := func(option string) bool {
		return cmp.Or(change.Level, c.level) != "O0" && slices.Contains(options, option) &&
			!slices.Contains(change.AddFlags, "-fno-"+option[len("-f"):])
	}
	if c.shouldFail(isEnabled) || c.fullBuildFails && change.Hints.Extent == plugins.Proof {
		return plugins.Trial{Verdict: plugins.Bad}, nil
	}
	return plugins.Trial{Verdict: plugins.Good}, nil
}

func TestMinimalOptions(t *testing.T) {
	failsWith := func(option string) func(func(string) bool) bool {
		return func(isEnabled func(string) bool) bool { return isEnabled(option) }
	}
	for expected, scenario := range map[string]optionCompiler{
		"found breaks -ftree-pre; add -fno-tree-pre": {level: "O2", shouldFail: failsWith("-ftree-pre")},
		"found breaks -fivopts; add -fno-ivopts":     {level: "O2", shouldFail: failsWith("-fivopts")},
		"found required -finline -fipa-cp; ": {
			level:      "O0",
			shouldFail: func(isEnabled func(string) bool) bool { return !isEnabled("-finline") && !isEnabled("-fipa-cp") },
		},
		"none":         {level: "O2", shouldFail: func(func(string) bool) bool { return true }},
		"inconclusive": {level: "O2", shouldFail: failsWith("-fgcse"), fullBuildFails: true},
	} {
		finding, err := pass.Axis{}.Search(t.Context(), plugins.Failure{
			Kind: plugins.KindError, Stage: plugins.StageBackEnd, Level: scenario.level, Levels: []string{"O0", "O1", "O2"},
			Passes: &plugins.Passes{PassInspector: scenario, ByOptions: true},
		}, scenario)
		actual := string(finding.Status)
		if finding.Pass != nil {
			actual += " " + string(finding.Role) + " " + strings.Join(finding.Culprits, " ") + "; " +
				strings.Join(finding.Workarounds, ",")
		}
		if actual != expected || err != nil {
			t.Errorf("got %q, %v; expected %q", actual, err, expected)
		}
	}
}
