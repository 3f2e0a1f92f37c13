package search

import (
	"cmp"
	"context"
	"slices"

	"github.com/rbisect/rbisect/plugins"
)

// A History is a graph of commits.
type History interface {
	// Parents lists a commit's parents, first parent first.
	Parents(commit string) ([]string, error)
	// Path returns a chain of parents from base to tip, oldest first, preferring first parents. base is an ancestor of
	// tip, or "" for the root.
	Path(base, tip string) ([]string, error)
	// MergeBase returns a newest common ancestor, or "".
	MergeBase(a, b string) (string, error)
	// Between lists the ancestors of tip, itself included, that are not ancestors of base, newest first.
	Between(base, tip string) ([]string, error)
}

// A Graph is a search for a bad commit whose parents are all good.
//
// It bisects one chain of commits as a Line, and enters a merged branch only if the bisection ends at the merge. A
// temporarily broken branch therefore affects the result only if it introduced the failure.
type Graph struct {
	History History
	Try     TryFunc[string]
	// MaxExtraTrials limits the builds that search for a good commit in a range that is unlikely to contain one.
	MaxExtraTrials int
	ReportProgress func(remainingCount int) // see Line.ReportProgress
	// Weigh, if set, returns the Line.Weights of a chain of commits that starts with a good one, or nil.
	Weigh func(chain []string) []float64

	// remainingRange is the narrowest range that the current search has reached.
	remainingRange *Culprit
}

// A Culprit is the commit or range that introduced a failure.
type Culprit struct {
	// Status is Found, Ambiguous or NeverWorked, or Inconclusive for a search that failed.
	Status plugins.Status
	// Bad is the earliest bad commit found, and Good the last good one before it, if any.
	Good, Bad string
	// Candidates lists the commits that may be the culprit, newest first.
	Candidates []string
	// Untried counts, for NeverWorked, the commits of the searched chain that were skipped.
	Untried int
}

// Search finds the culprit among the ancestors of bad. base is an ancestor that is probably good, or "". On error, the
// result holds the remaining range, which has no Good and no Candidates if no commit was good yet.
func (g Graph) Search(ctx context.Context, base, bad string) (Culprit, error) {
	g.remainingRange = &Culprit{Status: plugins.Inconclusive, Bad: bad}
	culprit, err := g.findCulprit(ctx, base, bad)
	if err == nil {
		return culprit, nil
	}
	culprit = *g.remainingRange
	if culprit.Good != "" {
		culprit.Candidates, _ = g.History.Between(culprit.Good, culprit.Bad) // the first error is the one to report
	}
	return culprit, err
}

func (g Graph) findCulprit(ctx context.Context, base, bad string) (Culprit, error) {
	path, err := g.History.Path(base, bad)
	if err != nil {
		return Culprit{}, err
	}
	if base != "" {
		trial, err := mapIndexes(path, g.Try)(ctx, 0, g.newLine(path, 0, len(path)-1).listFirstPoints)
		if err != nil {
			return Culprit{}, err
		}
		if trial.Verdict == plugins.Good && len(path) > 1 {
			return g.bisectPath(ctx, path, 0, len(path)-1)
		}
		pathToBase, err := g.History.Path("", base)
		if err != nil {
			return Culprit{}, err
		}
		path = slices.Concat(pathToBase, path[1:])
	}
	return g.searchBackward(ctx, path)
}

// searchBackward searches for a good commit at exponentially growing distances from the end of path, which is bad, and
// then between those points.
func (g Graph) searchBackward(ctx context.Context, path []string) (Culprit, error) {
	lastIndex := len(path) - 1
	var exponentialPoints []int
	for distance := 1; distance < lastIndex; distance *= 2 {
		exponentialPoints = append(exponentialPoints, lastIndex-distance)
	}
	if lastIndex > 0 {
		exponentialPoints = append(exponentialPoints, 0)
	}

	try, budget := mapIndexes(path, g.Try), newTrialBudget(g.MaxExtraTrials)
	triedPoints, bad := bracket{-1, lastIndex}, []int{lastIndex}
	for step := 0; ; step++ {
		point, kind := triedPoints.selectNextPoint(weightScale{})
		lookahead := func(n int) []int { return triedPoints.withVerdict(point, plugins.Other).listUntestablePoints(n) }
		if step < len(exponentialPoints) {
			remainingPoints := exponentialPoints[step+1:]
			point, lookahead = exponentialPoints[step], func(n int) []int {
				return remainingPoints[:min(n, len(remainingPoints))]
			}
		} else if kind == stepFinished || budget.isExhausted() {
			break
		}
		trial, err := try(ctx, point, lookahead)
		if err != nil {
			return Culprit{}, err
		}
		switch trial.Verdict {
		case plugins.Good:
			laterBadPoints := slices.DeleteFunc(bad, func(i int) bool { return i < point })
			return g.bisectPath(ctx, path, point, slices.Min(laterBadPoints))
		case plugins.Bad:
			bad = append(bad, point)
			if g.remainingRange.Good == "" {
				g.remainingRange.Bad = path[slices.Min(bad)]
			}
		default:
		}
		budget.recordTrial(trial, step >= len(exponentialPoints))
		triedPoints = triedPoints.withVerdict(point, plugins.Other)
	}
	culprit, err := g.bisectPath(ctx, path, -1, slices.Min(bad))
	if culprit.Status == plugins.NeverWorked {
		culprit.Untried += len(path) - (len(triedPoints) - 1)
	}
	return culprit, err
}

// newLine returns the search of path between the indexes good, which is -1 if no commit is good, and bad.
func (g Graph) newLine(path []string, good, bad int) Line {
	line := Line{
		Good: good, Bad: bad, Try: mapIndexes(path, g.Try), MaxExtraTrials: g.MaxExtraTrials,
		ReportProgress: g.ReportProgress,
	}
	if good < 0 {
		line.MaxExtraTrials = 0 // searchBackward has already used MaxExtraTrials
	} else if g.Weigh != nil && bad-good > 2 {
		line.Weights = g.Weigh(path[good : bad+1])
	}
	return line
}

// bisectPath bisects path between the indexes good and bad, and continues into a merged branch if necessary.
func (g Graph) bisectPath(ctx context.Context, path []string, good, bad int) (Culprit, error) {
	gap, err := g.newLine(path, good, bad).Search(ctx)
	if gap.Good >= 0 {
		g.remainingRange.Good, g.remainingRange.Bad = path[gap.Good], path[gap.Bad]
	}
	if err != nil {
		return Culprit{}, err
	}
	culprit := Culprit{Status: plugins.NeverWorked, Bad: path[gap.Bad], Candidates: []string{path[gap.Bad]}}
	if gap.Good >= 0 {
		culprit.Status, culprit.Good = plugins.Found, path[gap.Good]
	}
	if gap.Bad == 0 {
		return culprit, nil
	}

	return g.searchMergeParents(ctx, culprit, path[gap.Bad-1], gap.IsExact())
}

// searchMergeParents tries each parent of culprit.Bad except triedParent, and continues the search in the first bad
// one. allParentsGood is initially true if triedParent is good.
func (g Graph) searchMergeParents(
	ctx context.Context, culprit Culprit, triedParent string, allParentsGood bool,
) (Culprit, error) {
	parents, err := g.History.Parents(culprit.Bad)
	if err != nil {
		return Culprit{}, err
	}
	for _, parent := range parents {
		if parent == triedParent {
			continue
		}
		trial, err := g.Try(ctx, parent, NoLookahead)
		if err != nil {
			return Culprit{}, err
		}
		switch trial.Verdict {
		case plugins.Bad:
			mergeBase, err := g.History.MergeBase(triedParent, parent)
			if err != nil {
				return Culprit{}, err
			}
			return g.findCulprit(ctx, mergeBase, parent)
		case plugins.Good:
			culprit.Good = cmp.Or(culprit.Good, parent)
		default:
			allParentsGood = false
		}
	}
	if culprit.Good != "" && !allParentsGood {
		culprit.Status = plugins.Ambiguous
		culprit.Candidates, err = g.History.Between(culprit.Good, culprit.Bad)
	}
	return culprit, err
}
