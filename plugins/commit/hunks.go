package commit

import (
	"cmp"
	"context"
	"slices"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/plugins/search"
)

// A causeSet is a minimal set of hunks that makes a good revision bad.
type causeSet struct {
	base   string // the good revision
	hunks  []plugins.Edit
	result string // base with hunks applied
}

func (c causeSet) listFiles() []string {
	var files []string
	for _, hunk := range c.hunks {
		files = append(files, hunk.File)
	}
	return slices.Compact(files)
}

// findCauseBetween calls findCause for endpoints.Good and endpoints.Bad, with the known renames applied.
func (s *commitSearch) findCauseBetween(ctx context.Context, endpoints boundary) (causeSet, error) {
	good, goodErr := s.library.applyRenames(endpoints.Good)
	bad, badErr := s.library.applyRenames(endpoints.Bad)
	if err := cmp.Or(goodErr, badErr); err != nil {
		return causeSet{}, err
	}
	return s.findCause(ctx, good, bad)
}

// findCause minimizes the diff from good to bad, first by file and then by hunk.
func (s *commitSearch) findCause(ctx context.Context, good, bad string) (causeSet, error) {
	files, err := s.library.Diff(good, bad)
	if err != nil {
		return causeSet{}, err
	}
	// Search with Quick trials first. If verification contradicts them, repeat the search with DefaultExtent.
	for _, extent := range []plugins.Extent{plugins.Quick, plugins.DefaultExtent} {
		h := hunkSearch{commitSearch: s, good: good, bad: bad, extent: extent}
		found, err := h.minimizeDiff(ctx, files)
		if err != nil {
			return causeSet{}, err
		}
		// If Quick trials never reproduce the failure, no hunk is removed and verification still passes.
		if extent == plugins.Quick && found.result == bad && len(found.hunks) > 1 {
			if isReproduced, err := h.newFailurePredicate("file")(ctx, files); err != nil {
				return causeSet{}, err
			} else if !isReproduced {
				continue
			}
		}
		trial, err := s.verifyRevision(ctx, "only the culprit hunks", found.result)
		if err != nil || trial.Verdict == plugins.Bad {
			return found, err
		}
	}
	return causeSet{}, nil
}

type hunkSearch struct {
	*commitSearch
	good, bad string
	extent    plugins.Extent
}

func (h hunkSearch) minimizeDiff(ctx context.Context, files []plugins.Edit) (causeSet, error) {
	culpritFiles, err := search.Smallest(ctx, files, h.newFailurePredicate("file"))
	if err != nil {
		return causeSet{}, err
	}
	var hunks []plugins.Edit
	for _, file := range culpritFiles {
		fileHunks, err := h.library.Split(file)
		if err != nil {
			return causeSet{}, err
		}
		hunks = append(hunks, fileHunks...)
	}
	found := causeSet{base: h.good, result: h.bad}
	if found.hunks, err = search.Smallest(ctx, hunks, h.newFailurePredicate("hunk")); err != nil {
		return causeSet{}, err
	}
	if len(culpritFiles) < len(files) || len(found.hunks) < len(hunks) {
		found.result, err = h.library.Apply(h.good, found.hunks)
	}
	return found, err
}

// newFailurePredicate returns a function that reports whether h.good fails with edits applied. noun names the edits in
// the trial's name.
func (h hunkSearch) newFailurePredicate(noun string) func(context.Context, []plugins.Edit) (bool, error) {
	return func(ctx context.Context, edits []plugins.Edit) (bool, error) {
		if len(edits) == 0 {
			return false, nil
		}
		revision, err := h.library.Apply(h.good, edits)
		if err != nil {
			return false, err
		}
		hints := plugins.Hints{Name: "only " + english.FormatCount(len(edits), noun), Extent: h.extent, Step: true}
		trial, err := h.prober.Try(ctx, plugins.Change{Revision: revision, Hints: hints})
		return trial.Verdict == plugins.Bad, err
	}
}
