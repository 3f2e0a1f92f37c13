package commit

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/plugins"
)

// A commit after the culprit may have fixed the failure, and a later one reintroduced it. These constants limit the
// builds that check for this.
const (
	// maxRelatedTrials applies to commits that change the culprit lines, or lines with the failing code's identifiers.
	maxRelatedTrials = 8
	// maxFileTrials applies to commits that only change a suspect file, and separately to those that change a stable
	// file.
	maxFileTrials = 3
	// maxExhaustiveTrials replaces both limits if the failing revision still fails with the culprit hunks reverted.
	maxExhaustiveTrials = 40
	// A file is stable if at most maxStableFileChanges commits change it.
	maxStableFileChanges = 4
	// A text makes commits related only if at most maxRareTextMentions commits mention it.
	maxRareTextMentions = 8
)

// tryRevert builds the failing revision with cause reverted. The verdict is "" if the revert conflicts.
func (s *commitSearch) tryRevert(ctx context.Context, cause causeSet) (plugins.Trial, error) {
	revision, err := s.library.revertCause(cause, s.library.Bad)
	if err != nil || revision == "" {
		return plugins.Trial{}, err
	}
	const name = "the change reverted"
	// A partial build never yields a workaround, so a Quick trial is sufficient.
	if s.verifiedPartially {
		hints := plugins.Hints{Name: name, Extent: plugins.Quick, Urgent: true}
		trial, err := s.prober.Try(ctx, plugins.Change{Revision: revision, Hints: hints})
		if err != nil || trial.Verdict == plugins.Good && trial.Partial {
			return trial, err
		}
	}
	return s.verifyRevision(ctx, name, revision)
}

// findLaterGoodCommit returns a good commit after culprit, trying the newest first, or "" if it finds none.
func (s *commitSearch) findLaterGoodCommit(
	ctx context.Context, culprit string, cause causeSet, isExhaustive bool,
) (string, error) {
	suspects := slices.Concat(cause.listFiles(), s.library.DiagnosticFiles)
	suspects = s.library.addFormerPaths(suspects)
	files := slices.Concat(suspects, s.library.addFormerPaths(s.library.ReadFiles))
	removedLines, addedLines, err := s.library.listCulpritLines(cause)
	if err != nil {
		return "", err
	}
	texts := listRelatedTexts(s.library.Identifiers, removedLines, addedLines)
	touches, err := s.library.FindTouches(culprit, s.library.Bad, files, texts)
	if err != nil {
		return "", err
	}
	return s.findFirstGoodCommit(ctx, selectLikelyFixes(touches, suspects, isExhaustive || s.failure.NoShortcuts))
}

var identifierPattern = regexp.MustCompile(`\b[A-Za-z_]\w*`)

// listRelatedTexts returns the texts that make a later commit related: names, a sample of the removed and added
// lines, and the identifiers in those lines.
func listRelatedTexts(names, removedLines, addedLines []string) []string {
	const maxLines = 40
	texts := slices.Clone(names)
	for _, line := range slices.Concat(sampleEvenly(removedLines, maxLines), sampleEvenly(addedLines, maxLines)) {
		texts = append(append(texts, strings.TrimSpace(line)), identifierPattern.FindAllString(line, -1)...)
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}

// selectLikelyFixes returns the commits to build, in the order of touches. It prefers commits related to the failing
// code, then those that change a file in suspects, then those that change a stable file.
func selectLikelyFixes(touches []plugins.Touch, suspects []string, isExhaustive bool) []string {
	changes, mentionCounts := countTouches(touches)
	isStable := func(file string) bool { return changes[file] <= maxStableFileChanges }
	isRare := func(text string) bool { return mentionCounts[text] <= maxRareTextMentions }
	// Lines inside a submodule are not read, so any update of a submodule that contains a suspect file is related.
	containsSuspect := func(path string) bool {
		return slices.ContainsFunc(suspects, func(file string) bool { return strings.HasPrefix(file, path+"/") })
	}
	var relatedCommits, inSuspects, inStable, otherCommits []string
	for _, touch := range touches {
		switch {
		case slices.ContainsFunc(touch.Texts, isRare) || slices.ContainsFunc(touch.Files, containsSuspect):
			relatedCommits = append(relatedCommits, touch.Commit)
		case slices.ContainsFunc(touch.Files, func(file string) bool { return slices.Contains(suspects, file) }):
			inSuspects = append(inSuspects, touch.Commit)
		case slices.ContainsFunc(touch.Files, isStable):
			inStable = append(inStable, touch.Commit)
		default:
			otherCommits = append(otherCommits, touch.Commit)
		}
	}
	sampledCommits := slices.Concat(
		sampleEvenly(relatedCommits, maxRelatedTrials),
		sampleEvenly(inSuspects, maxFileTrials),
		sampleEvenly(inStable, maxFileTrials),
	)
	if isExhaustive {
		sampledCommits = nil
		for _, tier := range [][]string{relatedCommits, inSuspects, inStable, otherCommits} {
			sampledCommits = append(sampledCommits, sampleEvenly(tier, maxExhaustiveTrials-len(sampledCommits))...)
		}
	}
	var orderedCommits []string
	for _, touch := range touches {
		if slices.Contains(sampledCommits, touch.Commit) {
			orderedCommits = append(orderedCommits, touch.Commit)
		}
	}
	return orderedCommits
}

// sampleEvenly returns up to n evenly spaced items.
func sampleEvenly(items []string, n int) []string {
	var samples []string
	for i := range min(n, len(items)) {
		samples = append(samples, items[i*len(items)/min(n, len(items))])
	}
	return samples
}

func (s *commitSearch) findFirstGoodCommit(ctx context.Context, commits []string) (string, error) {
	steps := s.newHistorySearch().newSteps(plugins.Quick)
	for i, commit := range commits {
		step, err := steps.Try(ctx, commit, func(n int) []string { return commits[i+1 : min(len(commits), i+1+n)] })
		if err != nil {
			return "", err
		} else if step.Verdict != plugins.Good {
			continue
		}
		_, trials, err := s.newHistorySearch().verifyCommits(ctx, []string{commit})
		if err != nil || trials[0].Verdict == plugins.Good {
			return commit, err
		}
	}
	return "", nil
}

// findSecondCause searches the commits after culprit, each with cause reverted. It returns a result only if that result
// is now the sole cause. A commit that causes the failure in addition to culprit is recorded in AlsoCausedBy.
func (s *commitSearch) findSecondCause(
	ctx context.Context, culprit string, cause causeSet,
) (boundary, causeSet, error) {
	secondCulprit, secondCauseSet, err := s.searchWithCauseReverted(ctx, culprit, cause)
	if err != nil || len(secondCauseSet.hunks) == 0 {
		return boundary{}, causeSet{}, err
	}
	revertTrial, err := s.tryRevert(ctx, secondCauseSet)
	if err != nil || revertTrial.Verdict != plugins.Good {
		s.finding.AlsoCausedBy = s.library.getPublicHash(secondCulprit.Bad)
		s.finding.Summary += ", and " + s.library.formatCommit(secondCulprit.Bad) + " causes it too"
		return boundary{}, causeSet{}, err
	}
	for i, repeat := range secondCulprit.repeat {
		secondCulprit.repeat[i].Point = repeat.Point + " without the change of " + english.AbbreviateHash(culprit)
	}
	parent, err := s.verifyRevision(ctx, "", secondCulprit.Good)
	secondCulprit.parentVerdict = parent.Verdict
	return secondCulprit, secondCauseSet, err
}

// searchWithCauseReverted finds the commit after culprit that fails even with cause reverted, and that commit's hunks.
// It returns no hunks if there is no such commit.
func (s *commitSearch) searchWithCauseReverted(
	ctx context.Context, culprit string, cause causeSet,
) (boundary, causeSet, error) {
	start, err := s.library.revertCause(cause, culprit)
	if err != nil || start == "" {
		return boundary{}, causeSet{}, err
	}
	trial, err := s.verifyRevision(ctx, "the culprit without its culprit hunks", start)
	if trial.Verdict == plugins.Bad {
		s.finding.addNote("The commit's other hunks make the repro fail too.")
	}
	if err != nil || trial.Verdict != plugins.Good {
		return boundary{}, causeSet{}, err
	}
	history := s.newHistorySearch()
	history.resolveRevision = func(commit string) (string, error) {
		revision, err := s.library.revertCause(cause, commit)
		return cmp.Or(revision, commit), err
	}
	secondCulprit, err := history.findBoundary(ctx, culprit, s.library.Bad)
	if err != nil || secondCulprit.Status != plugins.Found {
		return boundary{}, causeSet{}, err
	}
	good, goodErr := s.library.revertCause(cause, secondCulprit.Good)
	bad, badErr := s.library.revertCause(cause, secondCulprit.Bad)
	// A commit that only rewrites the culprit lines is a false positive, because the revert conflicts there.
	err = cmp.Or(goodErr, badErr)
	if err != nil || good == "" || bad == "" || s.library.isAncestor(secondCulprit.Bad, culprit) {
		return boundary{}, causeSet{}, err
	}
	secondCauseSet, err := s.findCause(ctx, good, bad)
	return secondCulprit, secondCauseSet, err
}
