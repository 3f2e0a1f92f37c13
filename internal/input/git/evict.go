package git

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/rbisect/rbisect/internal/base/files"
)

// EvictClones removes the clones under dir that were last used before cutoff, and then the least recently used ones
// that do not fit in maxBytes. It skips the clones that a run is using, and returns the size of the remaining clones.
func EvictClones(dir string, cutoff time.Time, maxBytes int64) (remainingBytes int64) {
	var clones []files.CacheEntry
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && isCloneFile(entry.Name(), ".stamp") {
			root := filepath.Join(dir, strings.TrimSuffix(entry.Name(), ".stamp"))
			clones = append(clones, files.CacheEntry{
				Bytes: measureClone(root), LastUsed: info.ModTime(), Remove: func() bool { return removeIfUnused(root) },
			})
		}
	}
	return files.EvictEntries(clones, files.EvictionPolicy{MaxBytes: maxBytes, ExpireBefore: cutoff, FirstFit: true})
}

// ClearClones removes the clones under dir that no run is using, with their lock files, and then dir if it is empty.
func ClearClones(dir string) (err error) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		// CloneRepository creates the lock file first, so it identifies an interrupted clone too.
		root := filepath.Join(dir, strings.TrimSuffix(entry.Name(), ".lock"))
		if isCloneFile(entry.Name(), ".lock") && removeIfUnused(root) {
			err = errors.Join(err, os.RemoveAll(root+".partial"), os.RemoveAll(root+".users"), os.RemoveAll(root+".lock"))
		}
	}
	_ = syscall.Rmdir(dir) // Rmdir fails if dir is not empty
	return err
}

var cloneName = regexp.MustCompile(`^[0-9a-f]{16}$`)

// isCloneFile reports whether name is that of a clone, followed by suffix.
func isCloneFile(name, suffix string) bool {
	stem, hasSuffix := strings.CutSuffix(name, suffix)
	return hasSuffix && cloneName.MatchString(stem)
}

// measureClone returns the size of the clone at root and its quarantined copy. The size is cached until CloneRepository
// next updates the clone.
func measureClone(root string) int64 {
	text, _ := os.ReadFile(root + ".size")
	if cachedSize, err := strconv.ParseInt(string(text), 10, 64); err == nil {
		return cachedSize
	}
	size := files.MeasureSize(root) + files.MeasureSize(root+".damaged")
	_ = os.WriteFile(root+".size", strconv.AppendInt(nil, size, 10), 0o600)
	return size
}

func removeIfUnused(root string) bool {
	usersLock := flock.New(root + ".users")
	defer func() { _ = usersLock.Close() }()
	if isUnused, _ := usersLock.TryLock(); !isUnused {
		return false
	}
	// A partly removed clone no longer matches its stamp, and is cloned again.
	return errors.Join(os.RemoveAll(root), os.RemoveAll(root+".damaged")) == nil &&
		errors.Join(os.RemoveAll(root+".size"), os.RemoveAll(root+".stamp")) == nil
}
