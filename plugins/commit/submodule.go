package commit

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/rbisect/rbisect/plugins"
)

// searchSubmodule bisects the submodule that contains all files of cause, if there is one. It returns the submodule's
// culprit and the hunks within that commit.
func (s *commitSearch) searchSubmodule(
	ctx context.Context, cause causeSet, bad string,
) (*plugins.Submodule, causeSet, error) {
	files := cause.listFiles()
	path, to, toErr := s.library.FindSubmodule(bad, files[0])
	pathBefore, from, fromErr := s.library.FindSubmodule(cause.base, files[0])
	isOutside := func(file string) bool { return !strings.HasPrefix(file, path+"/") }
	if path == "" || pathBefore != path || slices.ContainsFunc(files, isOutside) {
		return nil, cause, errors.Join(toErr, fromErr)
	}
	base, err := s.library.MergeBase(from, to)
	if err != nil || base == "" || base == to {
		return nil, cause, context.Cause(ctx) // the submodule's history is missing, or the update is a downgrade
	}
	history := s.newHistorySearch()
	history.resolveRevision = func(commit string) (string, error) {
		return s.library.UpdateSubmodule(cause.base, path, commit)
	}
	culprit, err := history.findBoundary(ctx, base, to)
	if err != nil || culprit.Status != plugins.Found {
		return nil, cause, err
	}
	revision, describeErr := s.library.Describe(culprit.Bad)
	goodRevision, beforeErr := history.resolveRevision(culprit.Good)
	badRevision, afterErr := history.resolveRevision(culprit.Bad)
	if err := errors.Join(describeErr, beforeErr, afterErr); err != nil {
		return nil, cause, err
	}
	found := &plugins.Submodule{
		Path: path, FirstBad: culprit.Bad, Subject: revision.Subject, Date: revision.Date.Format(time.DateOnly),
	}
	submoduleCause, err := s.findCause(ctx, goodRevision, badRevision)
	if err != nil || len(submoduleCause.hunks) == 0 {
		return found, cause, err
	}
	return found, submoduleCause, nil
}
