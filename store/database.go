package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/rbisect/rbisect/internal/base/hint"
)

// formatVersion is the version of the on-disk cache layout.
const formatVersion = 1

// lockTimeout bounds the wait for bbolt's file lock, which only another program can hold for long.
const lockTimeout = time.Minute

var (
	metaBucket    = []byte("meta")
	recordsBucket = []byte("records")
	usedBucket    = []byte("used")
	formatKey     = []byte("format")

	errCorrupt       = errors.New("the cache is damaged")
	errUninitialized = errors.New("the cache is not initialized")
)

// withLock runs f while it holds the lock file. bbolt's file lock would not cover replacing the database.
func (s *Store) withLock(acquireLock func(*flock.Flock) error, f func() error) error {
	lock := flock.New(s.lockPath())
	if err := acquireLock(lock); err != nil {
		return fmt.Errorf("cannot lock the cache: %w", err)
	}
	return errors.Join(f(), lock.Close())
}

// runReadTransaction runs f in a read transaction, or in a write transaction if the database must first be initialized
// or replaced.
func (s *Store) runReadTransaction(f func(*bolt.Tx) error) error {
	err := s.withLock((*flock.Flock).RLock, func() error {
		if info, err := os.Stat(s.databasePath()); err != nil || info.Size() == 0 {
			return errUninitialized
		}
		return s.withDatabase(true, func(db *bolt.DB) error {
			return db.View(func(tx *bolt.Tx) error {
				if err := checkFormat(tx); err != nil {
					return err
				}
				return f(tx)
			})
		})
	})
	if errors.Is(err, errUninitialized) || errors.Is(err, errCorrupt) {
		return s.runWriteTransaction(f)
	}
	return err
}

func (s *Store) runWriteTransaction(f func(*bolt.Tx) error) error {
	return s.withLock((*flock.Flock).Lock, func() error { return s.updateLocked(f) })
}

// updateLocked runs f in a write transaction. If the database is corrupt, f runs again on a new database.
func (s *Store) updateLocked(f func(*bolt.Tx) error) error {
	writeDatabase := func(db *bolt.DB) error {
		return db.Update(func(tx *bolt.Tx) error {
			err := checkFormat(tx)
			if errors.Is(err, errUninitialized) {
				err = initializeBuckets(tx)
			}
			if err != nil {
				return err
			}
			return f(tx)
		})
	}
	err := s.withDatabase(false, writeDatabase)
	if !errors.Is(err, errCorrupt) {
		return err
	}
	if err := s.quarantineDatabase(err); err != nil {
		return err
	}
	return s.withDatabase(false, writeDatabase)
}

func (s *Store) quarantineDatabase(cause error) error {
	quarantinePath := s.databasePath() + ".damaged"
	if err := os.Rename(s.databasePath(), quarantinePath); err != nil {
		return err
	}
	s.warn(fmt.Sprintf("%v; it was moved to %s and a new cache was started", cause, quarantinePath))
	return nil
}

// corruptionErrors are bbolt's errors about keys, values and buckets that the store never writes.
var corruptionErrors = []error{
	bolterrors.ErrKeyRequired, bolterrors.ErrKeyTooLarge, bolterrors.ErrValueTooLarge, bolterrors.ErrIncompatibleValue,
	bolterrors.ErrBucketExists, bolterrors.ErrBucketNameRequired, bolterrors.ErrBucketNotFound,
}

// withDatabase opens the database and calls f. It converts a failed check, and the errors, panics and memory faults
// that a corrupt file causes in bbolt, into errCorrupt. The caller holds the lock file.
func (s *Store) withDatabase(readOnly bool, f func(*bolt.DB) error) (err error) {
	if err := s.checkIfChanged(); err != nil {
		return err
	}
	var file *os.File
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			// The file is still mapped, so closing it would not release bbolt's lock.
			_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN)
			_ = file.Close()
			err = fmt.Errorf("%w (%v)", errCorrupt, cause)
		}
	}()
	db, err := bolt.Open(s.databasePath(), 0o600, &bolt.Options{
		ReadOnly: readOnly,
		Timeout:  lockTimeout,
		OpenFile: func(name string, flag int, perm fs.FileMode) (_ *os.File, err error) {
			file, err = os.OpenFile(name, flag, perm)
			return file, err
		},
	})
	if isSystemError(err) {
		return fmt.Errorf("cannot open the cache: %w", err)
	} else if err != nil {
		return fmt.Errorf("%w (%w)", errCorrupt, err)
	}
	err = errors.Join(f(db), db.Close())
	if slices.ContainsFunc(corruptionErrors, func(target error) bool { return errors.Is(err, target) }) {
		return fmt.Errorf("%w (%w)", errCorrupt, err)
	}
	if !readOnly && !errors.Is(err, errCorrupt) {
		s.saveStamp()
	}
	return err
}

// isSystemError reports whether err has a cause other than the file's content, such as a full disk or a lock timeout.
func isSystemError(err error) bool {
	_, ok := errors.AsType[syscall.Errno](err)
	return ok || errors.Is(err, bolterrors.ErrTimeout)
}

func checkFormat(tx *bolt.Tx) error {
	metadataBucket := tx.Bucket(metaBucket)
	if metadataBucket == nil {
		return errUninitialized
	}
	found, err := strconv.Atoi(string(metadataBucket.Get(formatKey)))
	switch {
	case found > formatVersion:
		return hint.New(fmt.Sprintf("the cache has format %d, and this rbisect reads only up to %d", found, formatVersion),
			"upgrade rbisect, or give it a cache of its own with --cache-dir")
	case err != nil || tx.Bucket(recordsBucket) == nil || tx.Bucket(usedBucket) == nil:
		return errCorrupt
	}
	return nil
}

func initializeBuckets(tx *bolt.Tx) error {
	for _, name := range [][]byte{metaBucket, recordsBucket, usedBucket} {
		if _, err := tx.CreateBucketIfNotExists(name); err != nil {
			return err
		}
	}
	return tx.Bucket(metaBucket).Put(formatKey, []byte(strconv.Itoa(formatVersion)))
}
