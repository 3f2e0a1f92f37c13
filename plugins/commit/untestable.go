package commit

import (
	"cmp"
	"context"
	"slices"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/plugins"
)

// searchUntestableRange searches a range of commits that are untestable without modification. It finds the culprit
// hunks between the ends of the range, then builds the good end with only each commit's changes to those lines.
func (s *commitSearch) searchUntestableRange(
	ctx context.Context, untestableRange boundary,
) (boundary, causeSet, error) {
	cause, err := s.findCauseBetween(ctx, untestableRange)
	if err != nil || len(cause.hunks) == 0 {
		return untestableRange, cause, err
	}
	history := s.newHistorySearch()
	history.resolveRevision = func(commit string) (string, error) { return s.library.applyCulpritLines(commit, cause) }
	lineCulprit, err := history.findBoundary(ctx, untestableRange.Good, untestableRange.Bad)
	isOutside := func(commit string) bool { return !slices.Contains(untestableRange.Candidates, commit) }
	if err != nil || !lineCulprit.isBracketed() || slices.ContainsFunc(lineCulprit.Candidates, isOutside) {
		return untestableRange, cause, err
	}
	if lineCulprit.Status == plugins.Ambiguous {
		untestableRange.Candidates = lineCulprit.Candidates
		return untestableRange, cause, nil
	}
	parents, err := s.library.Parents(lineCulprit.Bad)
	if err != nil {
		return untestableRange, cause, err
	}
	if hasMovedLines, err := s.library.movesCulpritLines(parents[0], lineCulprit.Bad, cause); hasMovedLines || err != nil {
		s.finding.addNote("%s moved culprit lines from another location, so they may have caused the failure earlier.",
			english.AbbreviateHash(lineCulprit.Bad))
		untestableRange.Candidates, _ = s.library.Between(untestableRange.Good, lineCulprit.Bad)
		return untestableRange, cause, err
	}
	parent, err := s.verifyRevision(ctx, "", parents[0])
	lineCulprit.parentVerdict = parent.Verdict
	good, bad := english.AbbreviateHash(untestableRange.Good), english.AbbreviateHash(untestableRange.Bad)
	for i, repeat := range lineCulprit.repeat {
		lineCulprit.repeat[i].Point = good + " with the culprit lines of " + repeat.Point
	}
	s.finding.addNote("The repro cannot be judged between %s and %s. This commit was found by building "+
		"the first of those with each commit's change to the culprit lines.", good, bad)
	return lineCulprit, cause, err
}

// applyCulpritLines returns cause.base with the culprit lines as they are in commit.
func (r *repository) applyCulpritLines(commit string, cause causeSet) (string, error) {
	commit, err := r.applyRenames(commit)
	if err != nil {
		return "", err
	}
	files, err := r.diffFiles(cause.listFiles(), cause.base, commit)
	if err != nil {
		return "", err
	}
	var hunks []plugins.Edit
	for _, file := range files {
		fileHunks, err := r.Split(file)
		if err != nil {
			return "", err
		}
		for _, hunk := range fileHunks {
			if slices.ContainsFunc(cause.hunks, func(other plugins.Edit) bool { return editsOverlap(hunk, other) }) {
				hunks = append(hunks, hunk)
			}
		}
	}
	if len(hunks) == 0 {
		return cause.base, nil
	}
	return r.Apply(cause.base, hunks)
}

// editsOverlap reports whether a and b, two edits of the same version, change the same lines. An insertion overlaps the
// adjacent lines.
func editsOverlap(a, b plugins.Edit) bool {
	switch {
	case a.File != b.File || a.IsFullFile || b.IsFullFile:
		return a.File == b.File
	case a.Start == a.End || b.Start == b.End:
		return a.Start <= b.End && b.Start <= a.End
	}
	return a.Start < b.End && b.Start < a.End
}

// movesCulpritLines reports whether commit moves culprit lines from another location, where they were added after
// cause.base. applyCulpritLines does not detect them at that location.
func (r *repository) movesCulpritLines(parent, commit string, cause causeSet) (bool, error) {
	const minLineLength = 12 // a shorter line can match by coincidence
	removedLines, _, removedErr := r.listChangedLines(parent, commit)
	_, addedEarlier, earlierErr := r.listChangedLines(cause.base, parent)
	_, culpritLines, culpritErr := r.listChangedLines(cause.base, cause.result)
	for line := range culpritLines {
		if len(line) >= minLineLength && removedLines[line] && addedEarlier[line] {
			return true, nil
		}
	}
	return false, cmp.Or(removedErr, earlierErr, culpritErr)
}
