package store

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/rbisect/rbisect/internal/base/hint"
)

var blobName = regexp.MustCompile(`^([0-9a-f]{64}|` + partialPrefix + `\d+)$`)

// listBlobs returns the complete and partial blobs. The directory may also contain files that the store did not write.
func (l layout) listBlobs() ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(l.blobDir())
	return slices.DeleteFunc(entries, func(entry fs.DirEntry) bool {
		return !entry.Type().IsRegular() || !blobName.MatchString(entry.Name())
	}), err
}

// checkNameCollisions returns an error if the directory has never been a cache, and has a file that the store would
// overwrite or delete.
func (l layout) checkNameCollisions() error {
	pathExists := func(path string) bool {
		_, err := os.Lstat(path)
		return err == nil
	}
	wasOpened := func() bool {
		return pathExists(l.databasePath()) || pathExists(newUsersLock(l.dir).Path()) && pathExists(l.lockPath())
	}
	if wasOpened() {
		return nil
	}
	candidates := []string{l.stampPath(), l.inUsePath(), l.sizePath()}
	blobs, _ := l.listBlobs()
	for _, blob := range blobs {
		candidates = append(candidates, filepath.Join(l.blobDir(), blob.Name()))
	}
	for _, path := range candidates {
		// Another process may be creating the cache. The files that it writes are empty until the lock files exist.
		if info, err := os.Lstat(path); err == nil && info.Size() > 0 && !wasOpened() {
			return hint.New(fmt.Sprintf("%s cannot be the cache directory, because the cache would replace %s", l.dir, path),
				"give --cache-dir a dedicated directory")
		}
	}
	return nil
}
