package workspace

import (
	"fmt"

	"github.com/rbisect/rbisect/internal/base/hint"
)

const libraryHint = "put the repro inside the library's git checkout, or name the checkout with --library"

func (w *Workspace) resolveRevisions(requiresLibrary bool) (err error) {
	s, library := w.Settings, w.Project.Library
	if library == nil {
		if requiresLibrary || s.Good != "" || s.Bad != "" || s.Prepare != "" {
			return hint.New("there is no library whose commits could be searched", libraryHint)
		}
		return nil
	}
	w.BadRevision = w.Project.WorkTree.Commit
	if s.Bad != "" {
		if w.BadRevision, err = library.ResolveRevision(s.Bad); err != nil {
			return err
		}
	}
	if s.Good != "" {
		w.GoodRevision, err = library.ResolveRevision(s.Good)
	}
	return err
}

// checkRevisionOrder rejects a GoodRevision that is not older than BadRevision. It runs after the cache is open,
// because the cache may hold the result of the history traversal.
func (w *Workspace) checkRevisionOrder() error {
	library, good, bad := w.Project.Library, w.GoodRevision, w.BadRevision
	if good == "" {
		return nil
	}
	// The commit axis needs this second traversal, which can run concurrently.
	w.backgroundTasks.Go(func() { _, _ = library.Path(good, bad) })
	mergeBase, err := library.MergeBase(good, bad)
	if err == nil && mergeBase == bad {
		return hint.New(fmt.Sprintf("the good revision %s is not older than the bad one", w.Settings.Good),
			"swap --good and --bad; to find the commit that fixed a failure, use rbisect verify --fix")
	}
	return err
}

// IsSameFile reports whether a library file has the same content and mode at two revisions, or is absent from both.
func (w *Workspace) IsSameFile(file, revision, otherRevision string) bool {
	entry, _ := w.Project.Library.LookupEntry(revision, file)
	otherEntry, _ := w.Project.Library.LookupEntry(otherRevision, file)
	return entry == otherEntry
}
