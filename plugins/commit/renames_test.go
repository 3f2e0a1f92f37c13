package commit_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/simulate"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/plugins/commit"
)

// newRenameScenario returns a scenario whose repro includes the header by its latest path.
func newRenameScenario(h *simulate.History) simulate.Scenario {
	return simulate.Scenario{History: h, Compile: func(c simulate.Compilation) simulate.Result {
		header := c.Read(h.FindHeaderPath(h.Tip()))
		if header == "" {
			return simulate.Result{{Message: "the header is not found", Stage: simulate.Other[0].Stage, Fatal: true}}
		}
		return simulate.SelectResult(classifyHeader(header))
	}}
}

func TestRenamedHeaderIsFollowed(t *testing.T) {
	const culprit = 6
	for name, c := range map[string]struct {
		paths           map[int]string
		editCommit      int // a commit that makes an irrelevant change to the header
		expectedRenames []string
	}{
		"a directory": {paths: map[int]string{0: "inc/x/lib.h", 14: "include/x/lib.h"},
			expectedRenames: []string{"inc -> include"}},
		"a file":             {paths: map[int]string{14: "lib.hpp"}, expectedRenames: []string{"lib.h -> lib.hpp"}},
		"into a directory":   {paths: map[int]string{14: "include/lib.h"}, expectedRenames: []string{". -> include"}},
		"out of a directory": {paths: map[int]string{0: "src/lib.h", 14: "lib.h"}, expectedRenames: []string{"src -> ."}},
		"into a subdirectory": {
			paths: map[int]string{0: "a/lib.h", 14: "a/b/lib.h"}, expectedRenames: []string{"a -> a/b"},
		},
		"out of a subdirectory": {
			paths: map[int]string{0: "a/b/lib.h", 14: "a/lib.h"}, expectedRenames: []string{"a/b -> a"},
		},
		"with an edit": {
			paths: map[int]string{0: "a/lib.h", 14: "b/lib.h"}, editCommit: 14, expectedRenames: []string{"a -> b"},
		},
		"by the tip": {paths: map[int]string{0: "a/lib.h", 19: "b/lib.h"}, expectedRenames: []string{"a -> b"}},
		"by the culprit": {
			paths: map[int]string{0: "a/lib.h", culprit: "b/lib.h"}, expectedRenames: []string{"a -> b"},
		},
		"before the culprit": {paths: map[int]string{0: "a/lib.h", 3: "b/lib.h"}},
		"twice": {
			paths: map[int]string{
				0: "a/lib.h", 10: "b/lib.h", 14: "b/all.h",
			}, expectedRenames: []string{"b/lib.h -> b/all.h", "a -> b"},
		},
		"away and back": {
			paths: map[int]string{0: "a/lib.h", 3: "b/lib.h", 14: "a/lib.h"}, expectedRenames: []string{"b -> a"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := simulate.NewLinearHistory(20)
			h.Set(culprit, "cause", "on")
			h.Set(c.editCommit, "filler", "1")
			for renamingCommit, path := range c.paths {
				h.MoveHeader(renamingCommit, path)
			}
			finding := newRenameScenario(h).Search(t, commit.Axis{})
			checkCulprit(t, h, finding, culprit, "cause")
			if !slices.Equal(finding.Renames, c.expectedRenames) || finding.VerdictAfterRevert != plugins.Good {
				t.Errorf("got the moves %q, and the tip without the hunk is %q", finding.Renames, finding.VerdictAfterRevert)
			}
		})
	}
}

func TestCauseOnBranchForkedBeforeRename(t *testing.T) {
	for _, merged := range [][]int{{2, 4}, {4, 2}} {
		h := &simulate.History{Parents: [][]int{nil, {0}, {1}, {0}, {3}, merged, {5}}}
		h.MoveHeader(1, "include/lib.h")
		h.Set(3, "cause", "on")
		checkCulprit(t, h, newRenameScenario(h).Search(t, commit.Axis{}), 3, "cause")
	}
}

func TestRenameAtAnyCommitDoesNotChangeCulprit(t *testing.T) {
	forEachHistory(t, 6, func(t *testing.T, r *rand.Rand, h *simulate.History) {
		culprit := 1 + r.IntN(h.Tip())
		h.Set(culprit, "cause", "on")
		h.MoveHeader(0, "old/lib.h")
		h.MoveHeader(1+r.IntN(h.Tip()), "new/lib.h")
		scenario := newRenameScenario(h)
		if r.IntN(2) == 0 {
			scenario.Settings.Good = simulate.FormatTag(0)
		}
		checkCulprit(t, h, scenario.Search(t, commit.Axis{}), culprit, "cause")
	})
}

func TestNeverWorkedReportsOldestTestableCommit(t *testing.T) {
	const lowerBoundSummary = "has been there at least since "
	const sinceRootSummary = "shows as far back as the library's first commit"
	for name, c := range map[string]struct {
		change         func(h *simulate.History)
		firstBadCommit int
		summary        string
	}{
		"all commits are testable": {func(*simulate.History) {}, 0, sinceRootSummary},
		"the older ones are broken": {func(h *simulate.History) {
			h.Set(0, "broken", "on")
			h.Set(9, "broken", "off")
		}, 9, lowerBoundSummary},
		"only the first is broken": {func(h *simulate.History) {
			h.Set(0, "broken", "on")
			h.Set(1, "broken", "off")
		}, 1, lowerBoundSummary},
		"a move is followed to the first": {func(h *simulate.History) { h.MoveHeader(9, "all.h") }, 0, sinceRootSummary},
		"a move is followed to broken ones": {func(h *simulate.History) {
			h.Set(0, "broken", "on")
			h.Set(4, "broken", "off")
			h.MoveHeader(9, "all.h")
		}, 4, lowerBoundSummary},
		"a new name with new content is no move": {func(h *simulate.History) {
			h.MoveHeader(9, "all.h")
			h.Set(9, "filler", "1")
		}, 9, lowerBoundSummary},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := simulate.NewLinearHistory(16)
			h.Set(0, "cause", "on")
			c.change(h)
			finding := newRenameScenario(h).Search(t, commit.Axis{})
			if finding.Status != plugins.NeverWorked || h.FindCommit(finding.FirstBad) != c.firstBadCommit ||
				!strings.HasPrefix(finding.Summary, c.summary) || (finding.Before == plugins.Other) != (c.firstBadCommit > 0) {
				t.Errorf("got %s at commit %d, after one that is %q: %s",
					finding.Status, h.FindCommit(finding.FirstBad), finding.Before, finding.Summary)
			}
			reportText := finding.Summary + strings.Join(finding.Notes, " ")
			if strings.Contains(reportText, "never worked") || strings.Contains(reportText, "no regression") {
				t.Errorf("unexpected claim in %q", reportText)
			}
		})
	}
}
