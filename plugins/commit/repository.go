package commit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/plugins"
)

// A repository reads the library's history and creates the revisions to build. It runs no trials.
type repository struct {
	*plugins.Library
	// renames lists the renames to apply to older commits, newest first.
	renames []rename
}

// isAncestor reports whether ancestor is commit or one of its ancestors.
func (r *repository) isAncestor(ancestor, commit string) bool {
	mergeBase, _ := r.MergeBase(ancestor, commit)
	return mergeBase == ancestor
}

// describeCommit returns the zero Revision if commit cannot be read. The search has already reported that error.
func (r *repository) describeCommit(commit string) plugins.Revision {
	revision, _ := r.Describe(commit)
	return revision
}

// getPublicHash returns commit, or for uncommitted changes the all-zero hash that git blame uses.
func (r *repository) getPublicHash(commit string) string {
	if r.describeCommit(commit).Uncommitted {
		return strings.Repeat("0", len(commit))
	}
	return commit
}

// formatCommit returns the short hash and subject of commit, for use in a sentence.
func (r *repository) formatCommit(commit string) string {
	revision := r.describeCommit(commit)
	if revision.Uncommitted {
		return "the uncommitted changes"
	}
	return formatCommitSubject(commit, revision.Subject)
}

func formatCommitSubject(commit, subject string) string {
	return fmt.Sprintf("%s (%s)", english.AbbreviateHash(commit), english.TruncateText(subject, 72))
}

// listNewerBranches returns the branches whose tip is an ancestor of neither the failing revision nor another branch.
func (r *repository) listNewerBranches() []plugins.Branch {
	all := r.Branches
	return slices.DeleteFunc(slices.Clone(all), func(branch plugins.Branch) bool {
		isAhead := func(other plugins.Branch) bool { return other.Tip != branch.Tip && r.isAncestor(branch.Tip, other.Tip) }
		return r.isAncestor(branch.Tip, r.Bad) || slices.ContainsFunc(all, isAhead)
	})
}

// renderHunks returns c in git's diff format, which merges adjacent hunks.
func (r *repository) renderHunks(c causeSet) ([]plugins.Hunk, error) {
	edits, err := r.diffFiles(c.listFiles(), c.base, c.result)
	var renderedHunks []plugins.Hunk
	for _, edit := range edits {
		hunks, err := r.Show(edit)
		if err != nil {
			return nil, err
		}
		renderedHunks = append(renderedHunks, hunks...)
	}
	return renderedHunks, err
}

// diffFiles returns the edits to files between the revisions from and to.
func (r *repository) diffFiles(files []string, from, to string) ([]plugins.Edit, error) {
	edits, err := r.Diff(from, to)
	return slices.DeleteFunc(edits, func(edit plugins.Edit) bool { return !slices.Contains(files, edit.File) }), err
}

// revertCause returns commit with cause reverted, or "" if the revert conflicts.
func (r *repository) revertCause(cause causeSet, commit string) (string, error) {
	edits, err := r.diffFiles(cause.listFiles(), cause.base, cause.result)
	if err == nil {
		commit, err = r.applyRenames(commit)
	}
	if err != nil {
		return "", err
	}
	return r.Revert(commit, edits)
}

func (r *repository) listCulpritLines(cause causeSet) (removed, added []string, err error) {
	if len(cause.hunks) == 0 {
		return nil, nil, nil
	}
	edits, err := r.diffFiles(cause.listFiles(), cause.base, cause.result)
	if err != nil {
		return nil, nil, err
	}
	return r.ListChangedLines(edits)
}

// listChangedLines returns the lines removed and added between from and to, without surrounding whitespace.
func (r *repository) listChangedLines(from, to string) (removed, added map[string]bool, err error) {
	edits, err := r.Diff(from, to)
	if err != nil {
		return nil, nil, err
	}
	removedLines, addedLines, err := r.ListChangedLines(edits)
	return newTrimmedSet(removedLines), newTrimmedSet(addedLines), err
}

func newTrimmedSet(lines []string) map[string]bool {
	set := map[string]bool{}
	for _, line := range lines {
		set[strings.TrimSpace(line)] = true
	}
	return set
}
