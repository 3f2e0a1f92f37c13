// Package files supplements package os with path checks, directory removal and cache eviction.
package files

import (
	"os"
	"path/filepath"
)

// RemoveAll is os.RemoveAll for a directory in which a build may have left read-only subdirectories.
func RemoveAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(dir)
}
