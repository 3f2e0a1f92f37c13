package commit

import (
	"context"
	"slices"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/plugins/search"
)

// maxExtraTrials limits the builds that search for a good commit in a range that is unlikely to contain one.
const maxExtraTrials = 16

// A historySearch finds the commit at which the verdict changes, and verifies it with the full build.
type historySearch struct {
	*commitSearch
	// resolveRevision maps a commit of the searched graph to the library revision to build.
	resolveRevision func(commit string) (string, error)
	// findsFix inverts the verdicts, to find the commit that fixes the failure.
	findsFix bool
}

// newHistorySearch returns a search of the library's commits for the one that introduced the failure.
func (s *commitSearch) newHistorySearch() historySearch {
	return historySearch{commitSearch: s, resolveRevision: s.library.applyRenames}
}

// A boundary is a culprit with the trials that verify it. Status is Inconclusive if verification failed.
type boundary struct {
	search.Culprit
	// parentVerdict is the verdict of the culprit's first parent, if any. reason explains a verdict of Other or
	// Untestable.
	parentVerdict plugins.Verdict
	reason        string
	repeat        []plugins.Repeat
}

func (b boundary) isBracketed() bool {
	return b.Status == plugins.Found || b.Status == plugins.Ambiguous
}

// findBoundary searches the ancestors of tip. base is an ancestor that probably has the opposite verdict, or "". On
// error, the boundary holds the remaining range.
func (h historySearch) findBoundary(ctx context.Context, base, tip string) (boundary, error) {
	var previousCulprit search.Culprit
	// Search with Quick trials first. If verification contradicts them, repeat the search with Proof trials.
	for extent := plugins.Quick; ; {
		culprit, err := h.searchGraph(ctx, base, tip, extent)
		if err != nil {
			return boundary{Culprit: culprit}, err
		}
		found, isConfirmed, err := h.verifyCulprit(ctx, culprit, extent)
		switch {
		case err != nil:
			return boundary{Culprit: culprit}, err
		case isConfirmed:
			return found, nil
		case h.failure.Flaky && culprit.Bad != previousCulprit.Bad:
			previousCulprit = culprit
		case extent == plugins.Quick:
			extent, previousCulprit = plugins.Proof, search.Culprit{}
		default:
			return boundary{Status: plugins.Inconclusive}, nil
		}
	}
}

func (h historySearch) makeChange(commit string, extent plugins.Extent) (plugins.Change, error) {
	revision, err := h.resolveRevision(commit)
	change := plugins.Change{Revision: revision, Hints: plugins.Hints{Extent: extent, Urgent: true}}
	if revision != commit {
		change.Hints.Name = english.AbbreviateHash(commit)
	}
	return change, err
}

func (h historySearch) newSteps(extent plugins.Extent) *search.Steps[string] {
	// Most commits share a cached build, so an idle worker needs several candidates.
	const candidatesPerWorker = 4
	return &search.Steps[string]{
		Prober: h.prober, Lookahead: candidatesPerWorker * h.failure.Lookahead,
		MakeChange: func(commit string) (plugins.Change, error) { return h.makeChange(commit, extent) },
	}
}

func (h historySearch) searchGraph(
	ctx context.Context, base, tip string, extent plugins.Extent,
) (search.Culprit, error) {
	steps := h.newSteps(extent)
	graph := search.Graph{
		History: h.library, Try: steps.Try, MaxExtraTrials: maxExtraTrials, ReportProgress: steps.ReportProgress,
	}
	if !h.failure.NoShortcuts {
		graph.Weigh = h.library.weighCommits
	}
	if h.findsFix {
		graph.Try = search.InvertVerdicts(graph.Try)
	}
	return graph.Search(ctx, base, tip)
}

// verifySuspect builds commit and its parents, and reports whether the verdict changes at commit.
func (h historySearch) verifySuspect(ctx context.Context, commit string) (boundary, bool, error) {
	parents, err := h.library.Parents(commit)
	if err != nil || len(parents) == 0 {
		return boundary{}, false, err
	}
	suspect := search.Culprit{Status: plugins.Found, Good: parents[0], Bad: commit, Candidates: []string{commit}}
	return h.verifyCulprit(ctx, suspect, plugins.Proof)
}

// verifyCulprit builds culprit.Bad, its parents and culprit.Good. searchExtent is the extent that the search used.
func (h historySearch) verifyCulprit(
	ctx context.Context, culprit search.Culprit, searchExtent plugins.Extent,
) (found boundary, isConfirmed bool, err error) {
	parents, err := h.library.Parents(culprit.Bad)
	if err != nil {
		return found, false, err
	}
	commits := append([]string{culprit.Bad}, parents...)
	if culprit.Good != "" && !slices.Contains(commits, culprit.Good) {
		commits = append(commits, culprit.Good)
	}
	names, trials, err := h.verifyCommits(ctx, commits)
	if err != nil {
		return found, false, err
	}

	from, to := plugins.Good, plugins.Bad
	if h.findsFix {
		from, to = to, from
	}
	found.Culprit, isConfirmed = culprit, trials[0].Verdict == to
	for i, trial := range slices.Backward(trials) {
		switch {
		case i == 0:
		case commits[i] == culprit.Good || culprit.Status == plugins.Found:
			isConfirmed = isConfirmed && trial.Verdict == from
		case searchExtent == plugins.Quick && culprit.Status == plugins.NeverWorked:
			isConfirmed = isConfirmed && trial.Verdict != from && trial.Verdict != to
		default:
			isConfirmed = isConfirmed && trial.Verdict != to
		}
		if i == 0 || trial.Verdict == from || culprit.Status == plugins.NeverWorked {
			repeat := plugins.Repeat{Point: names[i], Verdict: trial.Verdict, Command: trial.Command}
			found.repeat = append(found.repeat, repeat)
		}
	}
	if len(parents) > 0 {
		found.parentVerdict, found.reason = trials[1].Verdict, trials[1].Reason
	}
	// A range that is untestable with Quick trials may be testable with the full build.
	return found, isConfirmed && (culprit.Status != plugins.Ambiguous || searchExtent != plugins.Quick), nil
}

func (h historySearch) verifyCommits(ctx context.Context, commits []string) ([]string, []plugins.Trial, error) {
	names, changes := make([]string, len(commits)), make([]plugins.Change, len(commits))
	for i, commit := range commits {
		var err error
		if changes[i], err = h.makeChange(commit, plugins.Proof); err != nil {
			return nil, nil, err
		}
		names[i] = english.AbbreviateHash(commit)
		if h.library.describeCommit(commit).Uncommitted {
			names[i], changes[i].Hints.Name = "the work tree", "the work tree"
		}
	}
	trials, err := plugins.TryAll(ctx, h.prober, changes...)
	if slices.ContainsFunc(trials, func(t plugins.Trial) bool { return t.Partial }) {
		h.verifiedPartially = true
	}
	return names, trials, err
}
