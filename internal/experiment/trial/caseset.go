package trial

import (
	"context"

	"github.com/rbisect/rbisect/internal/experiment/runlog"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/plugins"
)

// MaxCases is the maximum number of failures that are searched. It excludes follow-on errors.
const MaxCases = 10

// A CaseSet numbers the cases of one run. The zero value is empty.
type CaseSet struct {
	caseCount int
	// Unsearched lists the groups that have no case, because the set already had MaxCases cases.
	Unsearched []verdict.Group
}

// AddGroups returns a new case for each of groups, which are failures of the baseline of r, up to MaxCases in total.
func (s *CaseSet) AddGroups(ctx context.Context, r *Runner, groups []verdict.Group) (cases []*Case, err error) {
	baseline := r.Baseline()
	for _, group := range groups {
		if s.caseCount == MaxCases {
			s.Unsearched = append(s.Unsearched, group)
			continue
		}
		s.caseCount++
		c := r.NewCase(group, s.caseCount, baseline.Failures)
		cases = append(cases, c)
		if err := c.estimateFailureRate(ctx); err != nil {
			return cases, err
		}
		label := runlog.Label{Name: baseline.Toolchain.Name}
		c.WithAxis("baseline").LogTrial(label, Result{Verdict: plugins.Bad, Build: baseline.Build})
	}
	return cases, nil
}

// ExtractIndependentErrors removes from cases the follow-on errors that trials have shown to be independent of the
// first error, and returns them as one group for each case. No trial of cases may be running.
func ExtractIndependentErrors(cases []*Case) (groups []verdict.Group) {
	for _, c := range cases {
		if independentErrors := c.history.extractIndependentErrors(); len(independentErrors) > 0 {
			groups = append(groups, independentErrors)
		}
	}
	return groups
}
