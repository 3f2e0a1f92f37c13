package saved

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/rbisect/rbisect/internal/base/files"
)

var (
	entryName       = regexp.MustCompile(`^[0-9a-f]{10}(-\d+)?$`)
	partialFileName = regexp.MustCompile(`^` + partialPrefix + `\d+$`)
)

// An entry is a subdirectory that is named by the hash of its content.
type entry struct {
	dir        string
	paths      []string
	totalBytes int64
	modTime    time.Time
}

// listEntries returns the entries of dir.
func listEntries(dir string) (entries []entry) {
	children, _ := os.ReadDir(dir)
	for _, child := range children {
		if !child.IsDir() || !entryName.MatchString(child.Name()) {
			continue
		}
		e := entry{dir: filepath.Join(dir, child.Name())}
		children, _ := os.ReadDir(e.dir)
		for _, file := range children {
			if info, err := file.Info(); err == nil && info.Mode().IsRegular() {
				e.paths = append(e.paths, filepath.Join(e.dir, file.Name()))
				e.totalBytes += info.Size()
				e.modTime = slices.MaxFunc([]time.Time{e.modTime, info.ModTime()}, time.Time.Compare)
			}
		}
		if len(e.paths) > 0 {
			entries = append(entries, e)
		}
	}
	return entries
}

// removeFiles deletes the entry's files, except those that the user has added or edited.
func (e entry) removeFiles() (err error) {
	reproErr := VerifyRepro(e.dir)
	isRepro := reproErr == nil || errors.Is(reproErr, ErrNoChecksum)
	for _, file := range e.paths {
		if isRepro || partialFileName.MatchString(filepath.Base(file)) || matchesHash(file, filepath.Base(e.dir)) {
			if removeErr := os.Remove(file); !errors.Is(removeErr, fs.ErrNotExist) {
				err = errors.Join(err, removeErr)
			}
		}
	}
	_ = syscall.Rmdir(e.dir) // Rmdir fails if e.dir is not empty
	return err
}

// EvictFiles deletes the oldest saved files in dir until their total size is at most maxBytes, and returns that size.
// It never deletes a file that was saved after keepAfter.
func EvictFiles(dir string, maxBytes int64, keepAfter time.Time) (remainingBytes int64) {
	keepAfter = keepAfter.Add(-time.Second) // modification times come from a coarser clock
	remainingBytes, _ = evictEntries(dir, files.EvictionPolicy{MaxBytes: maxBytes, FirstFit: true}, keepAfter)
	return remainingBytes
}

// RemoveBefore deletes the files in dir that were saved before cutoff, and then dir if it is empty.
func RemoveBefore(dir string, cutoff time.Time) error {
	_, err := evictEntries(dir, files.EvictionPolicy{MaxBytes: math.MaxInt64, ExpireBefore: cutoff}, cutoff)
	_ = syscall.Rmdir(dir)
	return err
}

// evictEntries applies policy to the entries of dir, except those modified after keepAfter.
func evictEntries(dir string, policy files.EvictionPolicy, keepAfter time.Time) (remainingBytes int64, err error) {
	var entries []files.CacheEntry
	for _, e := range listEntries(dir) {
		entries = append(entries, files.CacheEntry{Bytes: e.totalBytes, LastUsed: e.modTime, Remove: func() bool {
			if e.modTime.After(keepAfter) {
				return false
			}
			err = errors.Join(err, e.removeFiles())
			return true
		}})
	}
	remainingBytes = files.EvictEntries(entries, policy)
	return remainingBytes, err
}
