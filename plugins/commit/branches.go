package commit

import (
	"cmp"
	"context"
	"slices"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/plugins"
)

// tryBranches records in the finding whether the failure is already fixed on the library's main branches.
func (s *commitSearch) tryBranches(ctx context.Context) {
	var fixes, stillBad []string
	for _, branch := range s.library.listNewerBranches() {
		result, err := s.tryBranch(ctx, branch)
		if err != nil {
			// The culprit is valid without this search, so err becomes a note and does not fail the axis.
			s.finding.addNote("The search for a fix on %s could not be finished: %v",
				branch.Name, cmp.Or(context.Cause(ctx), err))
			break
		}
		isSameFix := func(recordedResult plugins.BranchResult) bool { return recordedResult.FirstFixed == result.FirstFixed }
		switch {
		case result.Verdict == "":
			continue
		case result.Verdict == plugins.Bad:
			stillBad = append(stillBad, branch.Name)
		case result.FirstFixed == "":
			fixes = append(fixes, "is fixed on "+branch.Name)
		case !slices.ContainsFunc(s.finding.Branches, isSameFix):
			fixes = append(fixes, "is fixed on "+branch.Name+" by "+s.library.formatCommit(result.FirstFixed))
		}
		s.finding.Branches = append(s.finding.Branches, result)
		s.finding.FirstFixed = cmp.Or(s.finding.FirstFixed, result.FirstFixed)
	}
	if len(stillBad) > 0 {
		fixes = append(fixes, "still shows at the newest commit of "+english.JoinAnd(stillBad))
	}
	for _, clause := range fixes {
		if s.finding.Summary != "" {
			s.finding.Summary += "; it "
		}
		s.finding.Summary += clause
	}
}

// tryBranch searches branch for a fix. The result has no verdict if branch.Tip is untestable, or if its merge base with
// the failing revision is not bad.
func (s *commitSearch) tryBranch(ctx context.Context, branch plugins.Branch) (plugins.BranchResult, error) {
	result := plugins.BranchResult{Name: branch.Name, Tip: branch.Tip}
	base, err := s.library.MergeBase(s.library.Bad, branch.Tip)
	if err != nil || base == "" {
		return result, err
	}
	tip, err := s.verifyRevision(ctx, "", branch.Tip)
	if tip.Verdict == plugins.Bad {
		result.Verdict = plugins.Bad
	}
	if err != nil || tip.Verdict != plugins.Good {
		return result, err
	}
	if trial, err := s.verifyRevision(ctx, "", base); err != nil || trial.Verdict != plugins.Bad {
		return result, err
	}
	found, err := s.findFixBetween(ctx, s.library.History, base, branch.Tip)
	if err == nil && len(found.Candidates) == 0 {
		// The search entered a merged branch that never had the failure, so the merge commit itself is the fix.
		found, err = s.findFixBetween(ctx, descendantHistory{s.library.History, base}, base, branch.Tip)
	}
	if err != nil {
		return result, err
	}
	result.Verdict, result.Candidates = plugins.Good, found.Candidates
	result.FirstFixed, result.Subject, result.Date = found.FirstFixed, found.Subject, found.Date
	s.finding.Repeat = append(s.finding.Repeat, found.Repeat...)
	if tip.Works() {
		s.finding.Workarounds = append(s.finding.Workarounds, "update to "+branch.Name)
	}
	return result, nil
}

// findFixBetween searches history from base to tip for a fix. It uses a separate commitSearch, which shares neither the
// finding nor the renames of s.
func (s *commitSearch) findFixBetween(
	ctx context.Context, history plugins.History, base, tip string,
) (plugins.Finding, error) {
	library := *s.library.Library
	library.History = history
	fix := newCommitSearch(s.failure, s.prober, &library)
	fix.finding.Commit = &plugins.Commit{}
	err := fix.searchFix(ctx, base, tip)
	// A candidate at or before base is the fix of an earlier failure.
	if found := fix.finding.Candidates; len(found) > 0 && s.library.isAncestor(found[0], base) {
		return plugins.Finding{Commit: &plugins.Commit{}}, err
	}
	return fix.finding.Finding, err
}

// A descendantHistory omits every parent that does not descend from base.
type descendantHistory struct {
	plugins.History
	base string
}

func (d descendantHistory) Parents(commit string) ([]string, error) {
	parents, err := d.History.Parents(commit)
	return slices.DeleteFunc(parents, func(parent string) bool {
		mergeBase, _ := d.MergeBase(d.base, parent)
		return mergeBase != d.base
	}), err
}
