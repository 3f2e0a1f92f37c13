package opt_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/simulate"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/plugins/opt"
)

var levels = []string{"O0", "O1", "O2", "O3", "Os"}

func TestEachLevelHasSeparateVerdict(t *testing.T) {
	for seed := range uint64(20) {
		r := rand.New(rand.NewPCG(seed, 1))
		baselineLevel := levels[r.IntN(len(levels))]
		verdicts := simulate.GenerateVerdicts(r, levels, baselineLevel)
		finding := simulate.Scenario{Flags: "-" + baselineLevel, Compile: func(c simulate.Compilation) simulate.Result {
			return simulate.SelectResult(verdicts[c.Level])
		}}.Search(t, opt.Axis{})
		if !slices.Equal(finding.Points, simulate.BuildPoints(levels, verdicts)) {
			t.Errorf("seed %d: got %v, expected %v", seed, finding.Points, verdicts)
		}
		for _, level := range levels {
			isWorkaround := strings.Contains(strings.Join(finding.Workarounds, ""), level)
			if isWorkaround != (verdicts[level] == plugins.Good) {
				t.Errorf("seed %d: %s is %s, with workarounds %q", seed, level, verdicts[level], finding.Workarounds)
			}
		}
	}
}

// partialBuildProber fails only at -O0, and marks every Quick trial as partial.
type partialBuildProber struct{}

func (partialBuildProber) Try(_ context.Context, change plugins.Change) (plugins.Trial, error) {
	trial := plugins.Trial{Verdict: plugins.Good, Partial: change.Hints.Extent == plugins.Quick}
	if change.Level == "O0" {
		trial.Verdict = plugins.Bad
	}
	return trial, nil
}

func TestOnlyFullBuildIsWorkaround(t *testing.T) {
	for _, test := range []struct {
		archs            []string
		workaround, note string
	}{
		{[]string{"gfx90a"}, "build at -O1 or -O2", "At -O3 and -Os only"},
		{[]string{"gfx90a", "gfx942"}, "build at -O1", "At -O2, -O3 and -Os only"},
	} {
		// With no baseline level, -O1 is first built partially.
		failure := plugins.Failure{Levels: levels, Archs: test.archs}
		finding, err := opt.Axis{}.Search(t.Context(), failure, partialBuildProber{})
		if err != nil || !slices.Equal(finding.Workarounds, []string{test.workaround}) ||
			len(finding.Notes) != 1 || !strings.HasPrefix(finding.Notes[0], test.note) {
			t.Errorf("for %s got %q and %q, %v", test.archs, finding.Workarounds, finding.Notes, err)
		}
	}
}
