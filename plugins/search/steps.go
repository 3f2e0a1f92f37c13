package search

import (
	"context"

	"github.com/rbisect/rbisect/plugins"
)

// Steps connects one search to a prober. Pass its methods Try and ReportProgress to the search.
//
// Its trials set plugins.Hints.Step, so confirm the resulting boundary before reporting it.
type Steps[P comparable] struct {
	Prober plugins.Prober
	// Lookahead is the value of plugins.Failure.Lookahead.
	Lookahead int
	// MakeChange returns the change for point. Its result is cached for each point.
	MakeChange func(point P) (plugins.Change, error)

	changes        map[P]plugins.Change
	remainingCount int
}

// Try implements TryFunc.
func (s *Steps[P]) Try(ctx context.Context, point P, lookahead func(n int) []P) (Trial, error) {
	change, err := s.getChange(point)
	if err != nil {
		return Trial{}, err
	}
	change.Hints.Step, change.Hints.Left = true, s.remainingCount
	for _, later := range lookahead(s.Lookahead) {
		// Ignore the error: it recurs if the search requests this point.
		if nextChange, err := s.getChange(later); err == nil {
			change.Hints.Next = append(change.Hints.Next, nextChange)
		}
	}
	trial, err := s.Prober.Try(ctx, change)
	return Trial{Verdict: trial.Verdict, Build: trial.Build}, err
}

// ReportProgress records the number of remaining points, which the next trial passes in plugins.Hints.Left.
func (s *Steps[P]) ReportProgress(remainingCount int) { s.remainingCount = remainingCount }

func (s *Steps[P]) getChange(point P) (plugins.Change, error) {
	if change, isCached := s.changes[point]; isCached {
		return change, nil
	}
	change, err := s.MakeChange(point)
	if err != nil {
		return change, err
	}
	if s.changes == nil {
		s.changes = map[P]plugins.Change{}
	}
	s.changes[point] = change
	return change, nil
}
