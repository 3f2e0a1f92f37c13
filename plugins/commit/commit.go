// Package commit implements the axis that bisects the library's history.
package commit

import (
	"cmp"
	"context"
	"errors"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/plugins"
)

// Axis finds the commit that introduced a failure, and the hunks of that commit that cause it. It also searches the
// library's main branches for a fix.
type Axis struct {
	// Requested is true if the user requested this axis. The axis then reports even if the build reads no library file.
	Requested bool
	// Fix, if set, inverts the search: the axis searches the ancestors of this commit for the one that fixes the
	// failure.
	Fix string
}

// Name implements plugins.Axis.
func (Axis) Name() string { return "commit" }

// A commitSearch runs the trials for one failure. library reads and creates revisions, and finding collects results.
type commitSearch struct {
	failure plugins.Failure
	prober  plugins.Prober
	library *repository
	finding *findingBuilder
	// verifiedPartially is true if a boundary was verified by running only the failing process.
	verifiedPartially bool
}

func newCommitSearch(failure plugins.Failure, prober plugins.Prober, library *plugins.Library) *commitSearch {
	repo := &repository{Library: library}
	return &commitSearch{failure: failure, prober: prober, library: repo, finding: &findingBuilder{library: repo}}
}

// Search implements plugins.Axis.
func (a Axis) Search(ctx context.Context, failure plugins.Failure, prober plugins.Prober) (plugins.Finding, error) {
	library := failure.Library
	if library == nil {
		return plugins.Finding{}, plugins.ErrNotApplicable
	}
	s := newCommitSearch(failure, prober, library)
	s.finding.Status, s.finding.Commit = plugins.Inconclusive, &plugins.Commit{Candidates: []string{}}
	var err error
	switch {
	case a.Fix != "":
		err = s.findFix(ctx, a.Fix)
	case library.PinnedFile != "":
		s.finding.addNote("The sources include %s by its absolute path, so other commits cannot replace it. "+
			"Include it through -I.", library.PinnedFile)
	case !library.AffectsBuild && !a.Requested && library.Good == "":
		return plugins.Finding{}, plugins.ErrNotApplicable
	case !library.AffectsBuild && library.Good == "":
		s.finding.setLibraryUnused()
	default:
		if err = s.findCulprit(ctx); err == nil && library.AffectsBuild {
			s.tryBranches(ctx)
		}
	}
	return s.finding.Finding, err
}

// verifyRevision builds revision with extent Proof. If name is empty, the trial is named after revision.
func (s *commitSearch) verifyRevision(ctx context.Context, name, revision string) (plugins.Trial, error) {
	hints := plugins.Hints{Name: name, Extent: plugins.Proof, Urgent: true}
	return s.prober.Try(ctx, plugins.Change{Revision: revision, Hints: hints})
}

func (s *commitSearch) findCulprit(ctx context.Context) error {
	base, err := s.resolveBase()
	if err != nil {
		return err
	}
	culprit, err := s.searchHistory(ctx, base)
	if err != nil {
		s.finding.setRemainingRange(culprit)
		return err
	}
	culprit, err = s.followRenames(ctx, base, culprit)
	if err != nil || culprit.Status == plugins.Inconclusive {
		return err
	}
	if culprit.Status == plugins.NeverWorked && !s.library.AffectsBuild {
		s.finding.setLibraryUnused()
		return nil
	}
	if base != "" && s.library.isAncestor(culprit.Bad, base) {
		s.finding.addNote("%s was assumed to be good and is not, so the search went further back.",
			english.AbbreviateHash(base))
	}
	s.finding.addUntrackedNote()
	if s.verifiedPartially {
		s.finding.addNote("At other commits only the part of the build that can show the failure was run. " +
			"--no-shortcuts runs all of it.")
	}
	if s.failure.Metric == nil || culprit.Status != plugins.Found {
		return s.analyzeCulprit(ctx, culprit)
	}
	return s.analyzeMetricCulprit(ctx, base, culprit)
}

// analyzeMetricCulprit is analyzeCulprit for a metric. If several commits each regress the metric, culprit remains the
// reported commit, although reverting only that commit does not fix the regression.
func (s *commitSearch) analyzeMetricCulprit(ctx context.Context, base string, culprit boundary) error {
	err := s.finding.setCulprit(culprit)
	if err == nil {
		err = s.findSteps(ctx, base, culprit)
	}
	if err != nil {
		return err
	} else if len(s.finding.Steps) > 1 {
		cause, err := s.findCulpritHunks(ctx, culprit)
		if err == nil && len(cause.hunks) > 0 {
			s.finding.Hunks, err = s.library.renderHunks(cause)
		}
		return err
	}
	err = s.analyzeCulprit(ctx, culprit)
	if len(s.finding.Steps) > 0 && s.finding.Steps[0].At != s.finding.FirstBad {
		s.finding.Steps = nil // the metric recovered, and a later commit is the culprit
	}
	return err
}

// resolveBase returns the merge base of --good and the failing revision, or "" if there is none. The two can differ
// because release tags are often not on the main branch.
func (s *commitSearch) resolveBase() (string, error) {
	library := s.library
	if library.Good == "" {
		return "", nil
	}
	base, err := library.MergeBase(library.Good, library.Bad)
	switch {
	case err != nil:
	case base == "":
		s.finding.addNote("%s shares no history with the failing revision.", library.GoodName)
	case base != library.Good:
		s.finding.addNote("%s is no ancestor of the failing revision, so the search starts at their merge base, %s.",
			library.GoodName, english.AbbreviateHash(base))
	}
	return base, err
}

// searchHistory finds the culprit after base. Before bisecting, it verifies the commit that wrote the error's line and
// the commit most related to the failing code. That often takes two builds in total.
func (s *commitSearch) searchHistory(ctx context.Context, base string) (boundary, error) {
	if !s.failure.NoShortcuts && !s.failure.Flaky {
		for _, suspect := range s.library.listSuspects(base) {
			if culprit, isConfirmed, err := s.newHistorySearch().verifySuspect(ctx, suspect); isConfirmed || err != nil {
				return culprit, err
			}
		}
	}
	return s.newHistorySearch().findBoundary(ctx, base, s.library.Bad)
}

// analyzeCulprit finds the hunks of culprit that cause the failure. If the failure was later fixed and reintroduced, it
// continues with the commit that reintroduced it.
func (s *commitSearch) analyzeCulprit(ctx context.Context, culprit boundary) error {
	var cause causeSet
	for {
		// Record the culprit first, so that a canceled run still reports it.
		err := s.finding.setCulprit(culprit)
		if err != nil || culprit.Status == plugins.NeverWorked {
			return err
		}
		noteCount := len(s.finding.Notes)
		if culprit.Status == plugins.Ambiguous {
			culprit, cause, err = s.searchUntestableRange(ctx, culprit)
			err = errors.Join(err, s.finding.setCulprit(culprit))
		} else if len(cause.hunks) == 0 {
			cause, err = s.findCulpritHunks(ctx, culprit)
		}
		if err != nil {
			return err
		}
		laterCulprit, laterCause, err := s.findSupersedingCulprit(ctx, culprit, cause)
		if err != nil || laterCulprit.Status == "" {
			s.finding.addBoundaryNote(culprit)
			return err
		}
		s.finding.Notes, s.finding.Workarounds = s.finding.Notes[:noteCount], nil
		s.finding.addNote("The same failure began earlier with %s, which no longer causes it.",
			s.library.formatCommit(culprit.Bad))
		s.finding.Commit = &plugins.Commit{
			EarlierCulprits: append(s.finding.EarlierCulprits, culprit.Bad), Renames: s.finding.Renames,
		}
		culprit, cause = laterCulprit, laterCause
	}
}

// findCulpritHunks returns the hunks of culprit that cause the failure. If culprit only updates a submodule, it returns
// those of the submodule's culprit.
func (s *commitSearch) findCulpritHunks(ctx context.Context, culprit boundary) (causeSet, error) {
	cause, err := s.findCauseBetween(ctx, culprit)
	if err != nil || len(cause.hunks) == 0 {
		return cause, err
	}
	s.finding.Submodule, cause, err = s.searchSubmodule(ctx, cause, culprit.Bad)
	if submodule := s.finding.Submodule; submodule != nil {
		s.finding.Summary += ", which brings in " + formatCommitSubject(submodule.FirstBad, submodule.Subject) + " of " +
			submodule.Path
	}
	return cause, err
}

// findSupersedingCulprit returns the commit after culprit that now causes the failure, with its hunks if they are
// known. If there is none, it records the result of reverting cause at the failing revision.
func (s *commitSearch) findSupersedingCulprit(
	ctx context.Context, culprit boundary, cause causeSet,
) (laterCulprit boundary, laterCause causeSet, err error) {
	var revertTrial plugins.Trial
	if len(cause.hunks) > 0 {
		if s.finding.Hunks, err = s.library.renderHunks(cause); err != nil {
			return laterCulprit, laterCause, err
		}
		if revertTrial, err = s.tryRevert(ctx, cause); err != nil {
			return laterCulprit, laterCause, err
		}
	}
	laterCulprit, err = s.findRecurrence(ctx, culprit, cause, revertTrial.Verdict != plugins.Good)
	if err != nil || laterCulprit.Status != "" || len(cause.hunks) == 0 {
		return laterCulprit, laterCause, err
	}
	s.finding.setRevertResult(revertTrial)
	if revertTrial.Verdict == plugins.Good {
		return laterCulprit, laterCause, nil
	}
	return s.findSecondCause(ctx, culprit.Bad, cause)
}

// findRecurrence returns the boundary after culprit at which the failure was reintroduced. Its Status is "" if none was
// found.
func (s *commitSearch) findRecurrence(
	ctx context.Context, culprit boundary, cause causeSet, isExhaustive bool,
) (boundary, error) {
	good, err := s.findLaterGoodCommit(ctx, culprit.Bad, cause, isExhaustive)
	if err != nil || good == "" || good == s.library.Bad {
		return boundary{}, err
	}
	laterCulprit, err := s.newHistorySearch().findBoundary(ctx, good, s.library.Bad)
	if !laterCulprit.isBracketed() || s.library.isAncestor(cmp.Or(laterCulprit.Bad, good), good) {
		return boundary{}, err // the search was inconclusive, or ended at or before good
	}
	return laterCulprit, err
}
