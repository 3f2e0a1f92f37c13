// Package compileraxis narrows the release that introduced or fixed a failure to a commit of the compiler.
//
// It runs after the other axes, reads their findings, and builds toolchains. Package axes/compiler implements the
// search algorithm.
package compileraxis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rbisect/rbisect/internal/axes"
	"github.com/rbisect/rbisect/internal/axes/compiler"
	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/experiment/compilers"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/plugins"
)

// Axis is the compiler axis. Search must be called on the value that Bind returns.
type Axis struct {
	trialCase *trial.Case
	// dependencies maps the name of each axis that this axis depends on to its finding.
	dependencies map[string]plugins.Finding
}

// Bind returns the axis for c, given the findings of the axes that it depends on.
func (Axis) Bind(c *trial.Case, dependencies map[string]plugins.Finding) plugins.Axis {
	return Axis{c, dependencies}
}

// Name implements plugins.Axis.
func (Axis) Name() string { return axes.Compiler }

// An axisSearch holds the state of one call to Axis.Search.
type axisSearch struct {
	trialCase    *trial.Case
	runner       *trial.Runner
	source       *compilers.Source
	dependencies map[string]plugins.Finding
	prober       plugins.Prober
	finding      plugins.Finding
}

func (s *axisSearch) addNote(format string, args ...any) {
	s.finding.Notes = append(s.finding.Notes, fmt.Sprintf(format, args...))
}

// Search implements plugins.Axis.
func (a Axis) Search(ctx context.Context, _ plugins.Failure, prober plugins.Prober) (plugins.Finding, error) {
	runner := a.trialCase.Runner()
	s := &axisSearch{
		trialCase: a.trialCase.WithAxis(axes.Compiler), runner: runner, source: runner.Workspace().Compilers,
		dependencies: a.dependencies, prober: prober,
	}
	s.finding.Status = plugins.Inconclusive
	err := s.run(ctx)
	return s.finding, err
}

func (s *axisSearch) run(ctx context.Context) error {
	ranges, err := s.resolveRanges(ctx)
	if err != nil {
		return err
	}
	for i, r := range ranges {
		scores, suspects, err := s.rankSuspects(r)
		if err != nil {
			return err
		} else if i == 0 {
			s.finding.Suspects = suspects
			s.addNote("There are %s between %s (good) and %s (bad).",
				english.FormatCount(r.commitCount, "commit"), r.good.name, r.bad.name)
		}
		if !s.source.CanBuild() {
			s.addNote("To find the commit, give the command that builds the compiler, with --compiler-build.")
			return nil
		} else if err := s.searchRange(ctx, r, scores); err != nil {
			return err
		}
	}
	return nil
}

// searchRange searches r with the cheapest tester that reproduces the verdicts of both endpoints.
func (s *axisSearch) searchRange(ctx context.Context, r commitRange, scores map[string]float64) error {
	testers, err := s.listTesters(ctx, r)
	if err != nil {
		return err
	}
	for i, t := range testers {
		boundary, err := t.searchBoundary(ctx, r, scores)
		if mismatch, isMismatch := errors.AsType[endpointError](err); isMismatch && i < len(testers)-1 {
			s.addNote("The IR reproducer could not be used: %s", mismatch)
			continue
		} else if isMismatch {
			s.addNote("%s", english.FormatSentence(string(mismatch)))
			return nil
		} else if err != nil {
			s.reportPartialBoundary(boundary)
			return err
		}
		return s.reportBoundary(r, t, boundary)
	}
	return nil
}

// ensureCommit returns finding.Commit, which it allocates if it is nil.
func ensureCommit(finding *plugins.Finding) *plugins.Commit {
	if finding.Commit == nil {
		finding.Commit = &plugins.Commit{Candidates: []string{}}
	}
	return finding.Commit
}

// reportPartialBoundary records the remaining candidates of an interrupted search for a regression.
func (s *axisSearch) reportPartialBoundary(b compiler.Boundary) {
	if s.finding.Commit == nil && len(b.Candidates) > 0 && !b.IsFix {
		commit := ensureCommit(&s.finding)
		commit.LastGood, commit.Candidates = b.Good, b.Candidates
	}
}

// reportBoundary records b in the finding. The verdicts of b.Good and b.Bad must have been confirmed.
func (s *axisSearch) reportBoundary(r commitRange, t *tester, b compiler.Boundary) error {
	s.finding.Repeat = append(s.finding.Repeat, t.repeats...)
	if t.reproducer != nil {
		s.addNote("The commits were tested on the IR reproducer with only %s. With --no-shortcuts, clang is built.",
			english.JoinAnd(t.plan.Needs.Tools))
	}
	result := plugins.BranchResult{Name: r.good.name, Tip: r.good.commit, Verdict: plugins.Good}
	if b.Status == plugins.Found {
		info, err := s.source.Repo.ReadCommit(b.Candidates[0])
		if err != nil {
			return err
		}
		result.FirstFixed, result.Subject, result.Author = b.Candidates[0], info.Subject, info.Author
		result.Date, result.URL = info.Date.Format(time.DateOnly), s.source.Repo.FindWebURL(b.Candidates[0])
	}
	recordBoundary(&s.finding, b, result)
	return nil
}

// recordBoundary adds b to finding, as a fix or as a regression. If b.Status is Found, result describes the commit.
func recordBoundary(finding *plugins.Finding, b compiler.Boundary, result plugins.BranchResult) {
	if finding.Status == plugins.Inconclusive {
		finding.Status = b.Status
	}
	isFound := b.Status == plugins.Found
	description := "one of " + english.FormatCount(len(b.Candidates), "commit") + " of the compiler"
	if isFound {
		finding.Suspects = nil
		description = fmt.Sprintf("the compiler's commit %s (%s)", english.AbbreviateHash(b.Candidates[0]), result.Subject)
	}
	commit, verb := ensureCommit(finding), "began with "
	if b.IsFix {
		result.Candidates = b.Candidates
		commit.Branches, verb = append(commit.Branches, result), "was fixed by "
		finding.FirstFixed = cmp.Or(result.FirstFixed, finding.FirstFixed)
	} else {
		finding.FirstBad, commit.Candidates = result.FirstFixed, b.Candidates
		commit.Subject, commit.Author = result.Subject, result.Author
		commit.Date, commit.URL = result.Date, result.URL
		if isFound {
			commit.Before = plugins.Good
		}
	}
	if finding.Summary != "" {
		verb = finding.Summary + ", and " + verb
	}
	finding.Summary = verb + description
}
