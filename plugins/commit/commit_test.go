package commit_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rbisect/rbisect/internal/simulate"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/plugins/commit"
)

// classifyHeader returns the verdict of every scenario: Other if "broken" is on, or else Bad if either cause is on.
func classifyHeader(header string) plugins.Verdict {
	switch {
	case simulate.IsOn(header, "broken"):
		return plugins.Other
	case simulate.IsOn(header, "cause") || simulate.IsOn(header, "second"):
		return plugins.Bad
	}
	return plugins.Good
}

func newScenario(h *simulate.History) simulate.Scenario {
	return simulate.Scenario{History: h, Compile: func(c simulate.Compilation) simulate.Result {
		return simulate.SelectResult(classifyHeader(c.Read(simulate.Header)))
	}}
}

// forEachHistory runs test on count seeded histories, half of them with merges. A third of the commits make irrelevant
// changes to the header.
func forEachHistory(t *testing.T, count uint64, test func(t *testing.T, r *rand.Rand, h *simulate.History)) {
	for seed := range count {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			r := rand.New(rand.NewPCG(seed, 12))
			h := simulate.NewLinearHistory(12 + r.IntN(40))
			if seed%2 == 1 {
				h = simulate.NewRandomHistory(r, 12+r.IntN(40))
			}
			for range h.Tip() / 3 {
				h.Set(r.IntN(h.Tip()+1), fmt.Sprint("filler", r.IntN(4)), fmt.Sprint(r.Int()))
			}
			test(t, r, h)
		})
	}
}

// findCulpritsByBruteForce returns every bad commit whose parents are all good.
func findCulpritsByBruteForce(h *simulate.History) []int {
	var culprits []int
	for c, parents := range h.Parents {
		isNotGood := func(parent int) bool { return classifyHeader(h.RenderHeader(parent)) != plugins.Good }
		if classifyHeader(h.RenderHeader(c)) == plugins.Bad && !slices.ContainsFunc(parents, isNotGood) {
			culprits = append(culprits, c)
		}
	}
	return culprits
}

func checkCulprit(t *testing.T, h *simulate.History, finding plugins.Finding, culprit int, setting string) {
	t.Helper()
	if finding.Status != plugins.Found || h.FindCommit(finding.FirstBad) != culprit || len(finding.Candidates) != 1 {
		t.Fatalf("got %s at commit %d, expected commit %d of %v; notes: %q",
			finding.Status, h.FindCommit(finding.FirstBad), culprit, h.Parents, finding.Notes)
	}
	if len(finding.Hunks) != 1 || !strings.Contains(finding.Hunks[0].Patch, "+"+setting+" = on;") ||
		strings.Count(finding.Hunks[0].Patch, "\n+") != 1 {
		t.Errorf("the hunks are %q", finding.Hunks)
	}
}

func TestOneCause(t *testing.T) {
	forEachHistory(t, 12, func(t *testing.T, r *rand.Rand, h *simulate.History) {
		h.Set(1+r.IntN(h.Tip()), "cause", "on")
		scenario := newScenario(h)
		if r.IntN(2) == 0 {
			scenario.Settings.Good = simulate.FormatTag(0)
		}
		finding := scenario.Search(t, commit.Axis{})
		checkCulprit(t, h, finding, findCulpritsByBruteForce(h)[0], "cause")
		if finding.Before != plugins.Good || finding.VerdictAfterRevert != plugins.Good || len(finding.Workarounds) != 1 {
			t.Errorf("the parent is %q and the tip without the hunk %q", finding.Before, finding.VerdictAfterRevert)
		}
	})
}

func TestUntestableRangesDoNotChangeCulprit(t *testing.T) {
	forEachHistory(t, 24, func(t *testing.T, r *rand.Rand, h *simulate.History) {
		culprit := 1 + r.IntN(h.Tip())
		h.Set(culprit, "cause", "on")
		start := 1 + r.IntN(h.Tip()-1)
		h.Set(start, "broken", "on")
		h.Set(h.PickDescendant(r, start), "broken", "off")
		scenario := newScenario(h)
		scenario.Settings.Good = simulate.FormatTag(0)
		checkCulprit(t, h, scenario.Search(t, commit.Axis{}), culprit, "cause")
	})
}

func TestRevertedAndReappliedCause(t *testing.T) {
	forEachHistory(t, 16, func(t *testing.T, r *rand.Rand, h *simulate.History) {
		first, revert := h.Tip(), h.Tip()
		for revert == h.Tip() {
			first = 1 + r.IntN(h.Tip()-2)
			revert = h.PickDescendant(r, first)
		}
		recurrenceCommit := h.PickDescendant(r, revert)
		h.Set(first, "cause", "on")
		h.Set(revert, "cause", "off")
		h.Set(recurrenceCommit, "cause", "on")
		finding := newScenario(h).Search(t, commit.Axis{})
		checkCulprit(t, h, finding, slices.Max(findCulpritsByBruteForce(h)), "cause")
	})
}

// Many commits change the header, and the revert differs from them only in that it changes the culprit line.
func TestRevertAmongManyChangesToCulpritFile(t *testing.T) {
	for _, revert := range []int{21, 37, 58} {
		h := simulate.NewLinearHistory(80)
		for c := 1; c < 80; c++ {
			h.Set(c, "filler", fmt.Sprint(c))
		}
		h.Set(10, "cause", "on")
		h.Set(revert, "cause", "off")
		h.Set(revert+1, "cause", "on")
		scenario := newScenario(h)
		scenario.Settings.Good = simulate.FormatTag(0)
		checkCulprit(t, h, scenario.Search(t, commit.Axis{}), revert+1, "cause")
	}
}

// The error names a function, and the one commit that mentions that function may or may not be the culprit.
func TestSuspectIsTriedFirstAndVerified(t *testing.T) {
	const suspectCommit = 150
	for culprit, maxBuilds := range map[int]int64{suspectCommit: 12, 40: 22, 170: 22} {
		h := simulate.NewLinearHistory(200)
		for c := 1; c < 200; c++ {
			h.Set(c, "filler", fmt.Sprint(c))
		}
		h.Set(suspectCommit, "fence", "tidied")
		h.Set(culprit, "cause", "on")
		var buildCount atomic.Int64
		scenario := simulate.Scenario{History: h, Compile: func(c simulate.Compilation) simulate.Result {
			if buildCount.Add(1); classifyHeader(c.Read(simulate.Header)) == plugins.Good {
				return simulate.Good
			}
			result := slices.Clone(simulate.Bad)
			result[0].Message = "call to 'fence' is wrong"
			return result
		}}
		scenario.Settings.Good, scenario.Settings.Jobs = simulate.FormatTag(0), 1
		finding := scenario.Search(t, commit.Axis{})
		checkCulprit(t, h, finding, culprit, "cause")
		if buildCount.Load() > maxBuilds {
			t.Errorf("finding commit %d took %d builds", culprit, buildCount.Load())
		}
	}
}

// falseNegativeAxis is the commit axis with a prober that returns Good for every Quick trial.
type falseNegativeAxis struct{ commit.Axis }

func (a falseNegativeAxis) Search(
	ctx context.Context, f plugins.Failure, prober plugins.Prober,
) (plugins.Finding, error) {
	return a.Axis.Search(ctx, f, falseNegativeProber{prober})
}

type falseNegativeProber struct{ plugins.Prober }

func (p falseNegativeProber) Try(ctx context.Context, change plugins.Change) (plugins.Trial, error) {
	if change.Hints.Extent == plugins.Quick {
		return plugins.Trial{Verdict: plugins.Good}, nil
	}
	return p.Prober.Try(ctx, change)
}

func TestFalseNegativeQuickBuildsFallBackToFullBuilds(t *testing.T) {
	h := simulate.NewLinearHistory(20)
	h.Set(7, "cause", "on")
	h.Set(7, "harmless", "on")
	checkCulprit(t, h, newScenario(h).Search(t, falseNegativeAxis{}), 7, "cause")
}

func TestTwoCauses(t *testing.T) {
	forEachHistory(t, 16, func(t *testing.T, r *rand.Rand, h *simulate.History) {
		first := 1 + r.IntN(h.Tip()-1)
		second := h.PickDescendant(r, first)
		h.Set(first, "cause", "on")
		h.Set(second, "second", "on")
		finding := newScenario(h).Search(t, commit.Axis{})
		checkCulprit(t, h, finding, first, "cause")
		if h.FindCommit(finding.AlsoCausedBy) != second || finding.VerdictAfterRevert != plugins.Bad ||
			len(finding.Workarounds) > 0 {
			t.Errorf("the second cause is commit %d, expected %d of %v; without the first the tip is %q",
				h.FindCommit(finding.AlsoCausedBy), second, h.Parents, finding.VerdictAfterRevert)
		}
	})
}

func TestSecondCauseSupersedesRevertedFirstCause(t *testing.T) {
	h := simulate.NewLinearHistory(40)
	h.Set(5, "cause", "on")
	h.Set(20, "second", "on")
	h.Set(30, "cause", "off")
	finding := newScenario(h).Search(t, commit.Axis{})
	checkCulprit(t, h, finding, 20, "second")
	if !slices.Equal(finding.EarlierCulprits, []string{h.Hash(5)}) {
		t.Errorf("the earlier causes are %q", finding.EarlierCulprits)
	}
}

func TestFailureAtRootCommit(t *testing.T) {
	forEachHistory(t, 4, func(t *testing.T, _ *rand.Rand, h *simulate.History) {
		h.Set(0, "cause", "on")
		finding := newScenario(h).Search(t, commit.Axis{})
		if finding.Status != plugins.NeverWorked || finding.FirstBad != h.Hash(0) {
			t.Errorf("got %s at commit %d", finding.Status, h.FindCommit(finding.FirstBad))
		}
	})
}

func TestFixingCommit(t *testing.T) {
	forEachHistory(t, 8, func(t *testing.T, r *rand.Rand, h *simulate.History) {
		bad := r.IntN(h.Tip())
		fix := h.PickDescendant(r, bad)
		h.Set(0, "cause", "on")
		h.Set(fix, "cause", "off")
		scenario := newScenario(h)
		scenario.Settings.Bad = simulate.FormatTag(bad)
		finding := scenario.Search(t, tipFixAxis{h})
		if finding.Status != plugins.Found || h.FindCommit(finding.FirstFixed) != fix || finding.Before != plugins.Bad {
			t.Errorf("got %s at commit %d, expected %d of %v", finding.Status, h.FindCommit(finding.FirstFixed), fix, h.Parents)
		}
	})
}

// tipFixAxis searches for the fix up to the tip of history, whose hash is known only after the repository is created.
type tipFixAxis struct{ history *simulate.History }

func (tipFixAxis) Name() string { return "commit" }

func (f tipFixAxis) Search(
	ctx context.Context, failure plugins.Failure, prober plugins.Prober,
) (plugins.Finding, error) {
	return commit.Axis{Fix: f.history.Hash(f.history.Tip())}.Search(ctx, failure, prober)
}

func TestRevertWithNewFailureIsNotWorkaround(t *testing.T) {
	h := simulate.NewLinearHistory(12)
	h.Set(4, "cause", "on")
	h.Set(8, "later", "on")
	finding := simulate.Scenario{History: h, Compile: func(c simulate.Compilation) simulate.Result {
		header := c.Read(simulate.Header)
		if classifyHeader(header) == plugins.Good && simulate.IsOn(header, "later") {
			return simulate.LaterFailure
		}
		return simulate.SelectResult(classifyHeader(header))
	}}.Search(t, commit.Axis{})
	checkCulprit(t, h, finding, 4, "cause")
	if finding.VerdictAfterRevert != plugins.Good || len(finding.Workarounds) > 0 ||
		!strings.Contains(strings.Join(finding.Notes, " "), simulate.LaterFailure[0].Message) {
		t.Errorf("the tip without the hunk is %q, with %q and %q", finding.VerdictAfterRevert, finding.Workarounds,
			finding.Notes)
	}
}

func TestMainBranchFixIsReportedWithCulprit(t *testing.T) {
	forEachHistory(t, 24, func(t *testing.T, r *rand.Rand, h *simulate.History) {
		culprit, bad := h.Tip(), h.Tip()
		for bad == h.Tip() {
			culprit = 1 + r.IntN(h.Tip()-2)
			bad = h.PickDescendant(r, culprit)
		}
		fix := h.PickDescendant(r, bad)
		h.Set(culprit, "cause", "on")
		h.Set(fix, "cause", "off")
		scenario := newScenario(h)
		scenario.Settings.Bad = simulate.FormatTag(bad)
		finding := scenario.Search(t, commit.Axis{})
		checkCulprit(t, h, finding, culprit, "cause")
		if finding.Subject != simulate.FormatTag(culprit) || finding.Before != plugins.Good {
			t.Errorf("the culprit is %q, and its parent %s", finding.Subject, finding.Before)
		}
		if h.FindCommit(finding.FirstFixed) != fix || finding.Branches[0].Subject != simulate.FormatTag(fix) {
			t.Errorf("got %+v, expected commit %d after %d and %d of %v", finding.Branches, fix, culprit, bad, h.Parents)
		}
	})
}

func TestMainBranchResult(t *testing.T) {
	// Commits 4 and 5 are a release branch, which forks from main at 3. The failing revision is 5.
	parents := [][]int{nil, {0}, {1}, {2}, {3}, {4}, {3}, {6}, {7}, {8}}
	type setting struct {
		commit      int
		name, value string
	}
	cause := setting{2, "cause", "on"}
	for name, test := range map[string]struct {
		settings       []setting
		verdict        plugins.Verdict
		candidateCount int
		summaryEnd     string
	}{
		"fixed":          {[]setting{cause, {8, "cause", "off"}}, plugins.Good, 1, "(c8)"},
		"not fixed":      {[]setting{cause}, plugins.Bad, 0, "still shows at the newest commit of main"},
		"reintroduced":   {[]setting{cause, {7, "cause", "off"}, {9, "cause", "on"}}, plugins.Bad, 0, "of main"},
		"untestable tip": {[]setting{cause, {7, "cause", "off"}, {9, "broken", "on"}}, "", 0, "(c2)"},
		"never affected": {[]setting{{5, "cause", "on"}}, "", 0, "(c5)"},
		"fixed while broken": {
			[]setting{cause, {7, "broken", "on"}, {8, "cause", "off"}, {9, "broken", "off"}},
			plugins.Good, 3, "is fixed on main",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := &simulate.History{Parents: parents}
			for _, s := range test.settings {
				h.Set(s.commit, s.name, s.value)
			}
			scenario := newScenario(h)
			scenario.Settings.Bad = simulate.FormatTag(5)
			finding := scenario.Search(t, commit.Axis{})
			checkCulprit(t, h, finding, test.settings[0].commit, "cause")
			main := append(finding.Branches, plugins.BranchResult{})[0]
			if main.Verdict != test.verdict || len(main.Candidates) != test.candidateCount ||
				(finding.FirstFixed != "") != (test.candidateCount == 1) || !strings.HasSuffix(finding.Summary, test.summaryEnd) {
				t.Errorf("got %q, with %q and %+v", finding.Summary, finding.FirstFixed, finding.Branches)
			}
		})
	}
}
