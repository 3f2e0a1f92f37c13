package commit

import (
	"context"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/plugins"
)

// findFix searches the ancestors of tip for the commit that fixes the failure. It clears the finding if tip is not
// good.
func (s *commitSearch) findFix(ctx context.Context, tip string) error {
	inconclusiveFinding := s.finding.Finding
	s.finding.Finding = plugins.Finding{}
	if tip == s.library.Bad {
		return nil
	}
	if trial, err := s.verifyRevision(ctx, "", tip); err != nil || trial.Verdict != plugins.Good {
		return err
	}
	s.finding.Finding = inconclusiveFinding
	base, err := s.library.MergeBase(s.library.Bad, tip)
	if err != nil || base == "" {
		return err
	}
	if trial, err := s.verifyRevision(ctx, "", base); err != nil {
		return err
	} else if trial.Verdict != plugins.Bad {
		s.finding.addNote("The fix's history forks from the failing revision's at %s, which %s. "+
			"It may never have had the failure.", english.AbbreviateHash(base), english.DescribeVerdict(trial.Verdict))
		return nil
	}
	return s.searchFix(ctx, base, tip)
}

// searchFix records the commit that fixes the failure, between base, which is bad, and tip, which is good.
func (s *commitSearch) searchFix(ctx context.Context, base, tip string) error {
	history := s.newHistorySearch()
	history.findsFix = true
	found, err := history.findBoundary(ctx, base, tip)
	if err != nil || !found.isBracketed() {
		return err
	}
	s.finding.FirstFixed, err = s.finding.setBoundary(found)
	if s.finding.FirstFixed != "" {
		s.finding.Summary = "by " + s.library.formatCommit(found.Bad)
	}
	return err
}
