package store

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/gofrs/flock"
)

// newUsersLock returns the lock that every open store of dir holds in shared mode.
func newUsersLock(dir string) *flock.Flock { return flock.New(filepath.Join(dir, "users")) }

// EnforceSizeLimit prunes a closed store to maxBytes on disk. Other processes that have the directory open may be about
// to read any record, so only the last process prunes, unless the cache exceeds twice maxBytes.
func (s *Store) EnforceSizeLimit(maxBytes int64) (err error) {
	// Computing the size lists every blob, so a process that has stored nothing uses the saved size.
	sizePath := s.sizePath()
	text, _ := os.ReadFile(sizePath)
	savedSize, parseErr := strconv.ParseInt(string(text), 10, 64)
	if parseErr == nil && savedSize <= maxBytes && !s.hasWritten.Load() {
		return nil
	}
	size := s.measureDiskUsage()
	// On failure, the next process recomputes the size.
	_ = os.WriteFile(sizePath, strconv.AppendInt(nil, size, 10), 0o600)
	if size <= maxBytes {
		return nil
	}
	usersLock := newUsersLock(s.dir)
	defer func() { err = errors.Join(err, usersLock.Close()) }()
	if isExclusive, _ := usersLock.TryLock(); !isExclusive && size/2 <= maxBytes {
		return nil
	}
	err = os.RemoveAll(s.databasePath() + ".damaged")
	// Prune counts only the bytes of records and blobs. The database has overhead, so the target is below maxBytes.
	const minTargetBytes = 8 << 10
	for targetBytes := maxBytes / 4 * 3; err == nil && s.measureDiskUsage() > maxBytes; targetBytes /= 2 {
		err = s.Prune(time.Time{}, targetBytes)
		if targetBytes < minTargetBytes {
			break
		}
	}
	return err
}

func (l layout) measureDiskUsage() (size int64) {
	blobs, _ := l.listBlobs()
	for _, blob := range blobs {
		if info, err := blob.Info(); err == nil {
			size += info.Size()
		}
	}
	for _, suffix := range []string{"", ".damaged", ".compact"} {
		if info, err := os.Lstat(l.databasePath() + suffix); err == nil {
			size += info.Size()
		}
	}
	return size
}
