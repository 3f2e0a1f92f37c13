// Package compiler implements the policy of the compiler axis: which compiler commits to build, and how to rank
// suspects. It does no I/O.
package compiler

import (
	"context"
	"errors"
	"math/bits"
	"slices"

	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/plugins/search"
)

// A Search finds the commit that changes the verdict between a good compiler and a bad one.
//
// Releases are on branches, so neither endpoint need be an ancestor of the other. The search treats the path from the
// good endpoint back to the merge base and on to the bad endpoint as one line. A boundary before the merge base is a
// commit that fixed the failure, and one after it is a commit that introduced the failure.
type Search struct {
	History search.History
	Try     search.TryFunc[string]
	// IsBuilt reports whether commit can be tried without building the compiler.
	IsBuilt func(commit string) bool
	// Scores maps suspect commits to their scores. They affect the build order, and exclude no commit.
	Scores map[string]float64
	// ReportProgress is called with the number of remaining commits.
	ReportProgress func(remainingCount int)
}

// A Boundary is the result of a Search.
type Boundary struct {
	// Status is Found, Ambiguous, or for a search that failed, Inconclusive.
	Status plugins.Status
	// Good and Bad are the commits on either side. If one is an endpoint of the search, its verdict is assumed.
	Good, Bad string
	// IsFix is true if Good is a later commit than Bad.
	IsFix bool
	// Candidates lists the commits that may have changed the verdict.
	Candidates []string
}

// ErrUnrelated is returned if the endpoints have no merge base.
var ErrUnrelated = errors.New("the two commits have no common ancestor")

// EstimateBuildCount estimates the number of builds that bisecting commitCount commits takes.
func EstimateBuildCount(commitCount int) int { return bits.Len(uint(max(1, commitCount) - 1)) }

// maxExtraTrials limits the builds inside a range of commits that fail to build.
const maxExtraTrials = 4

// A commitLine lists the commits from the good endpoint to the bad one. The indexes good and bad bound the remaining
// range.
type commitLine struct {
	Search
	commits   []string
	base      int // the index of the merge base
	good, bad int
	verdicts  map[string]search.Trial
}

// Run searches between good and bad, which must differ. On error, it returns the narrowest boundary reached.
func (s Search) Run(ctx context.Context, good, bad string) (Boundary, error) {
	l, err := s.newCommitLine(good, bad)
	if err != nil {
		return Boundary{Status: plugins.Inconclusive}, err
	}
	var builtIndexes []int
	for i, commit := range l.commits {
		if s.IsBuilt(commit) {
			builtIndexes = append(builtIndexes, i)
		}
	}
	if err = l.bisectIndexes(ctx, builtIndexes); err == nil {
		err = l.bisectIndexes(ctx, []int{l.base})
	}
	if err == nil {
		err = l.bisectIndexes(ctx, l.listWeightedIndexes())
	}
	boundary, boundaryErr := l.computeBoundary()
	err = errors.Join(err, boundaryErr)
	if err == nil && boundary.Status == plugins.Found {
		boundary, err = l.searchMergedBranch(ctx, boundary)
	}
	if err != nil {
		boundary.Status = plugins.Inconclusive
	}
	return boundary, err
}

func (s Search) newCommitLine(good, bad string) (*commitLine, error) {
	base, err := s.History.MergeBase(good, bad)
	if err != nil {
		return nil, err
	} else if base == "" {
		return nil, ErrUnrelated
	}
	toGood, goodErr := s.History.Path(base, good)
	toBad, badErr := s.History.Path(base, bad)
	if err := errors.Join(goodErr, badErr); err != nil {
		return nil, err
	}
	slices.Reverse(toGood)
	commits := slices.Concat(toGood, toBad[1:])
	return &commitLine{
		Search: s, commits: commits, base: len(toGood) - 1, bad: len(commits) - 1,
		verdicts: map[string]search.Trial{good: {Verdict: plugins.Good}, bad: {Verdict: plugins.Bad}},
	}, nil
}

// tryCommit calls l.Try at most once for each commit.
func (l *commitLine) tryCommit(ctx context.Context, commit string, lookahead func(int) []string) (search.Trial, error) {
	trial, isCached := l.verdicts[commit]
	if !isCached {
		var err error
		if trial, err = l.Try(ctx, commit, lookahead); err != nil {
			return trial, err
		}
		trial.Build = commit
		l.verdicts[commit] = trial
	}
	return trial, nil
}

// bisectIndexes bisects the commits at indexes, which is sorted and may contain duplicates.
func (l *commitLine) bisectIndexes(ctx context.Context, indexes []int) error {
	indexes = slices.DeleteFunc(slices.Clone(indexes), func(i int) bool { return i < l.good || i > l.bad })
	indexes = slices.Concat([]int{l.good}, indexes, []int{l.bad})
	try := func(ctx context.Context, i int, lookahead func(int) []int) (search.Trial, error) {
		l.ReportProgress(l.bad - l.good)
		trial, err := l.tryCommit(ctx, l.commits[indexes[i]], func(n int) (nextCommits []string) {
			for _, j := range lookahead(4 * n) { // several indexes may refer to one commit
				commit := l.commits[indexes[j]]
				_, isCached := l.verdicts[commit]
				if !isCached && indexes[j] != indexes[i] && !slices.Contains(nextCommits, commit) {
					nextCommits = append(nextCommits, commit)
				}
			}
			return nextCommits[:min(n, len(nextCommits))]
		})
		if err == nil && trial.Verdict == plugins.Good {
			l.good = indexes[i]
		} else if err == nil && trial.Verdict == plugins.Bad {
			l.bad = indexes[i]
		}
		return trial, err
	}
	_, err := search.Line{Bad: len(indexes) - 1, Try: try, MaxExtraTrials: maxExtraTrials}.Search(ctx)
	return err
}

// getCommitAfter returns the commit whose diff separates commits[i] from commits[i+1].
func (l *commitLine) getCommitAfter(i int) string {
	if i < l.base {
		return l.commits[i]
	}
	return l.commits[i+1]
}

// listWeightedIndexes lists the remaining indexes, and repeats those on either side of a suspect, so that bisection
// reaches likely commits sooner. Suspects take at most half of the list, so a wrong suspect costs about one build.
func (l *commitLine) listWeightedIndexes() (indexes []int) {
	totalScore := 0.0
	for i := l.good; i < l.bad; i++ {
		totalScore += l.Scores[l.getCommitAfter(i)]
	}
	for i := l.good; i < l.bad; i++ {
		repeatCount := 1
		if totalScore > 0 {
			repeatCount += int(float64(l.bad-l.good) * l.Scores[l.getCommitAfter(i)] / totalScore)
		}
		indexes = append(indexes, slices.Repeat([]int{i}, repeatCount)...)
		indexes = append(indexes, slices.Repeat([]int{i + 1}, repeatCount)...)
	}
	return indexes
}

func (l *commitLine) computeBoundary() (b Boundary, err error) {
	b = Boundary{Status: plugins.Ambiguous, Good: l.commits[l.good], Bad: l.commits[l.bad], IsFix: l.bad <= l.base}
	if l.bad-l.good == 1 {
		b.Status, b.Candidates = plugins.Found, []string{l.getCommitAfter(l.good)}
		return b, nil
	}
	causeCandidates, causesErr := l.History.Between(b.Good, b.Bad)
	fixCandidates, fixesErr := l.History.Between(b.Bad, b.Good)
	b.Candidates = slices.Concat(causeCandidates, fixCandidates)
	return b, errors.Join(causesErr, fixesErr)
}

// searchMergedBranch continues the search in the merged branch if b.Candidates[0] is a merge.
func (l *commitLine) searchMergedBranch(ctx context.Context, b Boundary) (Boundary, error) {
	if parents, err := l.History.Parents(b.Candidates[0]); err != nil || len(parents) < 2 {
		return b, err
	}
	graph := search.Graph{
		History: l.History, Try: l.tryCommit, MaxExtraTrials: maxExtraTrials, ReportProgress: l.ReportProgress,
	}
	before, after := b.Good, b.Bad
	if b.IsFix {
		graph.Try, before, after = search.InvertVerdicts(l.tryCommit), b.Bad, b.Good
	}
	found, err := graph.Search(ctx, before, after)
	if found.Good == "" {
		// No commit of the branch has the opposite verdict, so the merge itself is the result.
		return b, err
	}
	b.Status, b.Good, b.Bad, b.Candidates = found.Status, found.Good, found.Bad, found.Candidates
	if b.IsFix {
		b.Good, b.Bad = b.Bad, b.Good
	}
	return b, err
}
