package worker

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/rbisect/rbisect/internal/base/isolation"
)

// findUnmappedPaths returns the paths that the worker must copy into the tree so that a write to path can succeed. It
// returns nil unless the write has failed for a file or an ancestor with an unmapped owner or group, as in a shared
// directory.
func (c *interferenceChecker) findUnmappedPaths(path string) []string {
	var unmappedPaths []string
	// A successful write triggers an overlayfs copy-up of each ancestor directory.
	for current := path; c.view.isOverlaid(current); current = filepath.Dir(current) {
		if _, err := os.Lstat(c.tree.root + current); err == nil {
			break
		}
		info, err := os.Lstat(current)
		if err == nil && isolation.HasUnmappedOwner(info) && !slices.Contains(c.adjustments.copiedPaths, current) {
			unmappedPaths = append(unmappedPaths, current)
		}
	}
	if len(unmappedPaths) == 0 || !canUserChange(path) {
		return nil
	}
	return append(unmappedPaths, listUnmappedSiblings(filepath.Dir(path), !isDir(unmappedPaths[0]))...)
}

// listUnmappedSiblings returns the unmapped directories beneath dir and, with includesFiles, its small unmapped files.
// The build is likely to write to those next, and each failed write costs another attempt.
func listUnmappedSiblings(dir string, includesFiles bool) (paths []string) {
	const maxVisits, maxFileSize = 5000, 1 << 20
	visitCount := 0
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		visitCount++
		if visitCount > maxVisits {
			return filepath.SkipAll
		} else if err != nil || entry.Name() == ".git" && entry.IsDir() {
			return filepath.SkipDir
		}
		info, err := entry.Info()
		if err != nil || !isolation.HasUnmappedOwner(info) || !canUserChange(path) {
			return nil //nolint:nilerr // the file has just been removed
		}
		if entry.IsDir() || includesFiles && filepath.Dir(path) == dir && info.Size() <= maxFileSize {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}
