package worker

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/base/isolation"
	"github.com/rbisect/rbisect/internal/base/trace"
)

// markPathTouched records that the file or directory at hostPath may have been created, modified or removed. Any code
// that writes to the tree without being traced must call it.
func (t *tree) markPathTouched(hostPath string) {
	if files.ContainsPath(t.root, hostPath) {
		if path := filepath.Join("/", hostPath[len(t.root):]); !t.touchedPaths[path] {
			t.touchedPaths[path] = false
		}
	}
}

// touchAll marks hostPath and all its descendants as possibly changed.
func (t *tree) touchAll(hostPath string) {
	if files.ContainsPath(t.root, hostPath) {
		t.touchedPaths[filepath.Join("/", hostPath[len(t.root):])] = true
	}
}

// markTouched records the tree's paths that a step may have changed, according to the step's trace.
func (e *execution) markTouched(stepTrace trace.Trace) {
	if stepTrace.Incomplete != "" && (e.mayBeDirtyOutsideRepro || e.view.inPlace) {
		e.tree.touchAll(e.tree.root)
	} else if stepTrace.Incomplete != "" {
		e.tree.touchAll(e.tree.root + e.config.Project.ReproDir)
	}
	for path := range stepTrace.Changed {
		file, _ := e.view.toPrivate(path)
		e.tree.touchAll(file)
	}
	if e.view.inPlace {
		return
	}
	// An untraced server may write outputs that the build itself only reads.
	for path := range stepTrace.Paths {
		e.tree.markPathTouched(path)
	}
}

// findChangedRoots returns paths that together contain all possible changes. None contains another, and none has a
// symbolic link as an ancestor.
func (t *tree) findChangedRoots() set {
	if t.touchedPaths["/"] {
		return set{"/": true}
	}
	changedRoots, verifiedDirs := set{}, set{"/": true}
	// isVerified reports whether path and its ancestors are managed directories that need no full scan.
	var isVerified func(path string) bool
	isVerified = func(path string) bool {
		if verifiedDirs[path] || changedRoots[path] || !isVerified(getParentDir(path)) {
			return verifiedDirs[path]
		}
		if t.fileCounts[path] > 0 && !t.touchedPaths[path] {
			info, err := os.Lstat(t.root + path)
			verifiedDirs[path] = err == nil && info.IsDir() && info.Mode()&0o700 == 0o700
		}
		if !verifiedDirs[path] {
			changedRoots[path] = true
		}
		return verifiedDirs[path]
	}
	for path := range t.touchedPaths {
		isVerified(path)
	}
	return changedRoots
}

// removeChanges removes the files that a build created or modified. It returns true if no managed file was modified or
// removed.
func (t *tree) removeChanges() (isIntact bool, err error) {
	initialFileCount, changedRoots, incompleteDirs := len(t.files), t.findChangedRoots(), set{}
	for path := range changedRoots {
		keptCount := 0
		if info, statErr := os.Lstat(t.root + path); statErr == nil {
			var removeErr error
			keptCount, removeErr = t.removeChangedEntries(path, fs.FileInfoToDirEntry(info))
			err = errors.Join(err, removeErr)
		}
		if _, isFile := t.files[path]; isFile && keptCount == 0 {
			t.forgetFile(path)
		} else if keptCount < t.fileCounts[path] {
			incompleteDirs[path] = true
		}
	}
	t.forgetMissing(incompleteDirs)
	for path := range changedRoots {
		t.removeEmptyAbove(path)
	}
	if err == nil {
		t.touchedPaths = map[string]bool{}
	}
	return len(t.files) == initialFileCount, err
}

// removeChangedEntries removes everything at or under path except the unchanged managed files, and returns their count.
func (t *tree) removeChangedEntries(path string, entry fs.DirEntry) (keptCount int, err error) {
	if recordedState, ok := t.files[path]; ok && !entry.IsDir() {
		if info, err := entry.Info(); err == nil && recordedState.matches(info) {
			return 1, nil
		}
	} else if entry.IsDir() && (t.fileCounts[path] > 0 || path == "/") {
		_ = os.Chmod(t.root+path, isolation.ReadUpperMode(path))
		var entries []fs.DirEntry
		entries, err = os.ReadDir(t.root + path)
		for _, child := range entries {
			count, childErr := t.removeChangedEntries(filepath.Join(path, child.Name()), child)
			keptCount, err = keptCount+count, errors.Join(err, childErr)
		}
	}
	if keptCount == 0 && path != "/" {
		err = errors.Join(err, files.RemoveAll(t.root+path))
	}
	return keptCount, err
}

// forgetMissing drops the records of the files under directories that no longer exist.
func (t *tree) forgetMissing(directories set) {
	if len(directories) == 0 {
		return
	}
	for path := range t.files {
		dir := getParentDir(path)
		for !directories[dir] && dir != "/" {
			dir = getParentDir(dir)
		}
		if !directories[dir] {
			continue
		} else if _, err := os.Lstat(t.root + path); err != nil {
			t.forgetFile(path)
		}
	}
}

// managedOutputID is the id of each step output that the tree has recorded as a managed file.
const managedOutputID = "adopted"

// adoptChanges records the files that a step created or modified as managed, so that removeChanges keeps them until the
// next checkout.
func (t *tree) adoptChanges() error {
	for root := range t.findChangedRoots() {
		err := filepath.WalkDir(filepath.Join(t.root, root), func(hostPath string, entry fs.DirEntry, err error) error {
			path := filepath.Join("/", strings.TrimPrefix(hostPath, t.root))
			if err != nil {
				return err
			} else if entry.IsDir() {
				t.directories[path] = isOpaque(hostPath)
				return nil
			}
			info, err := entry.Info()
			if recordedState, isManaged := t.files[path]; err == nil && (!isManaged || !recordedState.matches(info)) {
				t.recordFile(path, newFileState(managedOutputID, info))
				t.stalePaths[path] = true
			}
			return err
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
