package worker

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sourcegraph/conc/pool"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/base/isolation"
	"github.com/rbisect/rbisect/internal/input/project"
)

// A tree is a directory that is synchronized with a list of managed files. The cost is proportional to the number of
// changes, and not to the number of files. Paths start with a slash, which denotes root.
type tree struct {
	root string
	// files contains the managed files that exist, and fileCounts their number under each directory.
	files      map[string]fileState
	fileCounts map[string]int
	// directories contains the directories that must exist even if they are empty. The value is true for an opaque one.
	directories map[string]bool
	scripts     set // paths of the managed files that are build scripts
	// stalePaths contains the paths at which the tree may differ from the expected content.
	stalePaths set
	// touchedPaths contains the paths that a build may have changed. The value true includes all descendants.
	touchedPaths map[string]bool
	// replacedPaths contains the paths at which the tree has had a version other than the user's. The writer goroutines
	// share it.
	replacedPaths *sync.Map

	revision     string   // library revision of the tree, except at the stale paths
	extraPaths   []string // the paths of the files that are not the library's
	reproPaths   set      // the extra paths that belong to the repro
	index        savedIndex
	fillDuration time.Duration // the total time spent updating stale paths
}

func newTree(root string) tree {
	return tree{
		root: root, files: map[string]fileState{}, fileCounts: map[string]int{}, directories: map[string]bool{},
		scripts: set{}, stalePaths: set{}, touchedPaths: map[string]bool{}, replacedPaths: new(sync.Map),
	}
}

// A fileState detects whether a build has changed a file since the tree wrote it.
type fileState struct {
	id    string // fileSource.id
	stamp string
}

func newFileState(id string, info fs.FileInfo) fileState {
	if isWhiteout(info) { // overlayfs makes its whiteouts hard links to one inode, whose change time keeps changing
		return fileState{id: id}
	}
	return fileState{id, project.ComputeStamp(info)}
}

func (s fileState) matches(info fs.FileInfo) bool { return s == newFileState(s.id, info) }

func (t *tree) markReplaced(path string) { t.replacedPaths.Store(path, true) }

func (t *tree) wasReplaced(path string) bool {
	_, found := t.replacedPaths.Load(path)
	return found
}

func (t *tree) recordFile(path string, state fileState) {
	if _, known := t.files[path]; !known {
		t.updateFileCounts(path, 1)
	}
	t.files[path] = state
}

// forgetFile removes path from t.files, so that the next checkout re-evaluates it.
func (t *tree) forgetFile(path string) {
	t.updateFileCounts(path, -1)
	delete(t.files, path)
	delete(t.scripts, path)
	t.stalePaths[path] = true
}

func (t *tree) updateFileCounts(path string, change int) {
	for path != "/" {
		path = getParentDir(path)
		t.fileCounts[path] += change
		if t.fileCounts[path] == 0 {
			delete(t.fileCounts, path)
		}
	}
}

// getParentDir is filepath.Dir for a path that is known to be clean.
func getParentDir(path string) string { return path[:max(1, strings.LastIndexByte(path, '/'))] }

// removeFile removes one of the tree's files, and the directories that are then empty.
func (t *tree) removeFile(path string) error {
	if err := os.Remove(t.root + path); err != nil {
		return err
	}
	t.forgetFile(path)
	t.removeEmptyAbove(path)
	return nil
}

func (t *tree) removeEmptyAbove(path string) {
	for dir := getParentDir(path); dir != "/" && t.fileCounts[dir] == 0 && os.Remove(t.root+dir) == nil; {
		dir = getParentDir(dir)
	}
}

// updateStalePaths updates the stale paths. removeChanges must have run first. getSource is called concurrently.
func (t *tree) updateStalePaths(getSource func(path string) (fileSource, error)) error {
	defer func(start time.Time) { t.fillDuration += time.Since(start) }(time.Now())
	// In sorted order, a file precedes any path that has it as an ancestor.
	paths := t.stalePaths.listSorted()
	ids := make([]string, len(paths))
	for i, path := range paths {
		file, err := getSource(path)
		if known, ok := t.files[path]; err == nil && ok && known.id != file.id {
			err = t.removeFile(path)
		}
		ids[i] = file.id
		if err != nil {
			return err
		}
	}
	var missingPaths []string
	blockedPaths, pendingPaths := set{}, set{}
	for i, path := range paths {
		if _, exists := t.files[path]; exists || ids[i] == "" {
			continue
		} else if t.isBeneathFile(path, pendingPaths) {
			blockedPaths[path] = true
			continue
		}
		if err := t.clearDirectory(path, blockedPaths); err != nil {
			return err
		}
		missingPaths, pendingPaths[path] = append(missingPaths, path), true
	}
	if err := t.writeAll(missingPaths, getSource); err != nil {
		return err
	}
	t.stalePaths = blockedPaths
	return nil
}

// isBeneathFile reports whether an ancestor of path is a managed or pending file, which may be a symbolic link out
// of the tree.
func (t *tree) isBeneathFile(path string, pendingPaths set) bool {
	for dir := getParentDir(path); dir != "/"; dir = getParentDir(dir) {
		if _, ok := t.files[dir]; ok || pendingPaths[dir] {
			return true
		}
	}
	return false
}

// clearDirectory removes the files under dir, which a file will replace, and adds their paths to blockedPaths.
func (t *tree) clearDirectory(dir string, blockedPaths set) error {
	if t.fileCounts[dir] == 0 {
		return nil
	}
	for path := range t.files {
		if files.ContainsPath(dir, path) {
			blockedPaths[path] = true
			if err := t.removeFile(path); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *tree) writeAll(paths []string, getSource func(path string) (fileSource, error)) error {
	const chunkSize, maxWriters = 256, 8
	var mu sync.Mutex
	writers := pool.New().WithErrors().WithFirstError().WithMaxGoroutines(min(maxWriters, runtime.GOMAXPROCS(0)))
	for chunk := range slices.Chunk(paths, chunkSize) {
		writers.Go(func() error {
			for i, path := range chunk {
				file, err := getSource(path)
				if err == nil && (i == 0 || getParentDir(path) != getParentDir(chunk[i-1])) {
					err = isolation.CreateUpperDirectory(t.root, getParentDir(path))
				}
				var state fileState
				var isScript bool
				if err == nil {
					state, isScript, err = file.writeTo(t.root + path)
				}
				mu.Lock()
				if err != nil {
					t.touchedPaths[path] = true // the file may be partially written
					mu.Unlock()
					return err
				}
				t.recordFile(path, state)
				if isScript {
					t.scripts[path] = true
				}
				mu.Unlock()
			}
			return nil
		})
	}
	return writers.Wait()
}

// makeDirectory creates the directory at path until the next removeChanges. It replaces any whiteout among its
// ancestors.
func (t *tree) makeDirectory(path string) error {
	if path == "/" {
		return os.MkdirAll(t.root, 0o700)
	}
	info, err := os.Lstat(t.root + path)
	if err == nil && info.IsDir() {
		return nil
	}
	t.markPathTouched(t.root + path)
	if err == nil && isWhiteout(info) {
		t.touchAll(t.root + path)
		return errors.Join(os.Remove(t.root+path), os.Mkdir(t.root+path, 0o755), makeOpaque(t.root+path))
	}
	if err := t.makeDirectory(getParentDir(path)); err != nil {
		return err
	}
	return isolation.CreateUpperDirectory(t.root, path)
}

// restoreDirectories creates those of t.directories that removeChanges has removed for being empty.
func (t *tree) restoreDirectories() (err error) {
	for _, path := range slices.Sorted(maps.Keys(t.directories)) {
		if _, isFile := t.files[path]; t.fileCounts[path] > 0 || isFile || t.isBeneathFile(path, nil) {
			continue
		}
		err = errors.Join(err, t.makeDirectory(path))
		if t.directories[path] {
			err = errors.Join(err, makeOpaque(t.root+path))
		}
	}
	return err
}

// removeScripts removes the build scripts, so that the next checkout writes them again.
func (t *tree) removeScripts() (err error) {
	for path := range t.scripts {
		err = errors.Join(err, t.removeFile(path))
	}
	return err
}
