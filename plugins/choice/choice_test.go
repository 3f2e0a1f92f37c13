package choice_test

import (
	"slices"
	"testing"

	"github.com/rbisect/rbisect/internal/simulate"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/plugins/choice"
	"github.com/rbisect/rbisect/repro"
)

func TestOnlySearchedChoiceVaries(t *testing.T) {
	eigen := repro.Choice{Name: "eigen", Options: []repro.Option{
		{Name: "system"}, {Name: "bundled", Flags: []string{"-DBUNDLED"}}, {Name: "old", Env: []string{"OLD=1"}},
	}}
	mode := repro.Choice{Name: "mode", Options: []repro.Option{
		{Name: "fast", Flags: []string{"-DFAST"}}, {Name: "safe"},
	}}
	finding := simulate.Scenario{
		Settings: repro.Settings{Choices: []repro.Choice{eigen, mode}},
		Compile: func(c simulate.Compilation) simulate.Result {
			if slices.Contains(c.Env, "OLD=1") {
				return simulate.Other
			}
			return simulate.FailIf(slices.Contains(c.Flags, "-DFAST") && !slices.Contains(c.Flags, "-DBUNDLED"))
		},
	}.Search(t, choice.Axis{Choice: eigen})
	expected := plugins.Points{
		{Name: "system", Verdict: plugins.Bad},
		{Name: "bundled", Verdict: plugins.Good},
		{Name: "old", Verdict: plugins.Other},
	}
	testutil.CheckEqual(t, finding.Points, expected)
	testutil.CheckEqual(t, finding.Workarounds, []string{"set eigen to bundled"})
}
