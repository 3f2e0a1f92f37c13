package store

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// An integrity check reads the entire database, so it runs only if the file has changed. After each write and each
// check, the store saves a stamp: a hash of the file's metadata. A file that does not match the stamp was copied,
// modified by another program, or partly written. A process that exits without Close also invalidates the stamp,
// because corruption that the stamp cannot detect may have crashed it.

func (l layout) computeDatabaseStamp() string { return computeStamp(l.databasePath()) }

// computeStamp returns a value that changes whenever path is written or replaced, or "" for a missing or empty file.
func computeStamp(path string) string {
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil || stat.Size == 0 {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, stat.Ino, stat.Size, stat.Mtim, stat.Ctim)))
}

// checkIfChanged returns errCorrupt if the database does not match its stamp and fails bbolt's check.
// The caller holds the lock file.
func (s *Store) checkIfChanged() error {
	stamp := s.computeDatabaseStamp()
	if stamp == "" || s.isTrusted(stamp) {
		return nil
	}
	if savedStamp, _ := os.ReadFile(s.stampPath()); string(savedStamp) != stamp {
		switch err := checkInChild(s.databasePath()); {
		case errors.Is(err, errCorrupt):
			return err
		case err == nil:
			s.saveStamp()
		}
		// After errNotChecked, this process continues and relies on the recovery in withDatabase.
	}
	s.trustedStamp.Store(&stamp)
	return nil
}

func (s *Store) isTrusted(stamp string) bool {
	trustedStamp := s.trustedStamp.Load()
	return trustedStamp != nil && *trustedStamp == stamp
}

// saveStamp marks the database as valid. If the write fails, the next process repeats the check.
func (s *Store) saveStamp() {
	stamp := s.computeDatabaseStamp()
	s.trustedStamp.Store(&stamp)
	// Stamps have a fixed length, so the file is not truncated, which would make ext4 flush it on each write.
	if file, err := os.OpenFile(s.stampPath(), os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_, _ = file.WriteString(stamp)
		_ = file.Close()
	}
}

// registerProcess takes the shared lock, and invalidates the stamp if the last process exited without Close.
func (s *Store) registerProcess() error {
	s.runIfUnused(func() {
		if os.Remove(s.inUsePath()) == nil {
			_ = os.Remove(s.stampPath())
		}
	})
	if err := s.usersLock.RLock(); err != nil {
		return err
	}
	_ = os.WriteFile(s.inUsePath(), nil, 0o600)
	return nil
}

// unregisterProcess undoes registerProcess.
func (s *Store) unregisterProcess() {
	_ = s.usersLock.Close()
	s.runIfUnused(func() { _ = os.Remove(s.inUsePath()) })
}

// runIfUnused runs f under the exclusive lock if no store has the directory open.
func (s *Store) runIfUnused(f func()) {
	lock := newUsersLock(s.dir)
	defer func() { _ = lock.Close() }()
	if isExclusive, _ := lock.TryLock(); isExclusive {
		f()
	}
}
