package worker

import (
	"errors"
	"os"
	"path/filepath"
	"time"
)

// A savedIndex describes git's index for the library's copy. It is reused between probes, because a new index requires
// a listing of the entire revision, and makes git describe --dirty read every file.
type savedIndex struct {
	inTree bool
	// revision is the revision that the index was written for, and modTime is the index's modification time.
	revision string
	modTime  time.Time
}

func (s *slot) gitDir() string {
	return filepath.Join(s.tree.root, s.config.Project.Library.Dir, ".git")
}

// saveIndex moves the index out of the tree, before the rest of .git is removed with a build's other changes.
func (s *slot) saveIndex() {
	wasInTree := s.tree.index.inTree
	// git runs outside the sandbox, and must not read an index that a confined build has written.
	s.tree.index.inTree = false
	if !wasInTree || s.config.Sandbox != nil {
		return
	}
	index := filepath.Join(s.gitDir(), "index")
	_, isAdopted := s.tree.files[index[len(s.tree.root):]]
	if resolvedPath, err := filepath.EvalSymlinks(index); err == nil && resolvedPath == index && isRegular(index) &&
		!isAdopted {
		_ = os.Rename(index, filepath.Join(s.dir, "index"))
	}
}

// makeGitDir creates a .git directory whose HEAD is revision, in the library that the trial sees.
func (b *treeBuilder) makeGitDir(revision string) error {
	proj, dir := b.config.Project, b.gitDir()
	library, pointAt := proj.Library, proj.Library.WriteGitDir
	if b.view.inPlace && revision == proj.WorkTree.Commit {
		return nil // the user's .git already describes this working tree
	} else if b.view.inPlace {
		pointAt = library.WriteOverlayGitDir
	}
	b.tree.touchAll(dir)
	if err := errors.Join(b.tree.makeDirectory(library.Dir), pointAt(filepath.Dir(dir), revision)); err != nil {
		return err
	}
	index := filepath.Join(dir, "index")
	if os.Rename(filepath.Join(b.dir, "index"), index) != nil && b.view.inPlace {
		library.CopyIndex(index)
	}
	info, err := os.Lstat(index)
	if err != nil || b.tree.index.revision != revision || !info.ModTime().Equal(b.tree.index.modTime) {
		if err := library.WriteIndex(index, revision); err != nil {
			return err
		} else if info, err = os.Lstat(index); err != nil {
			return err
		}
	}
	b.tree.index = savedIndex{inTree: true, revision: revision, modTime: info.ModTime()}
	return nil
}
