package store

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"strings"
	"time"

	"github.com/gofrs/flock"
	bolt "go.etcd.io/bbolt"

	"github.com/rbisect/rbisect/internal/base/files"
)

// Stats contains the entry counts and the size of a cache.
type Stats struct {
	Dir     string `json:"dir"`
	Format  int    `json:"format"`
	Records int    `json:"records"`
	Blobs   int    `json:"blobs"`
	Bytes   int64  `json:"bytes"` // total size on disk
}

// An item is a record or a blob.
type item struct {
	key      string
	isBlob   bool
	size     int64
	lastUsed time.Time
}

// Stats counts the cache's records, blobs and bytes.
func (s *Store) Stats() (Stats, error) {
	stats := Stats{Dir: s.dir, Format: formatVersion}
	var items []item
	err := s.runReadTransaction(func(tx *bolt.Tx) (err error) {
		stats.Bytes = tx.Size()
		items, err = s.listItems(tx)
		return err
	})
	for _, it := range items {
		if it.isBlob {
			stats.Blobs++
			stats.Bytes += it.size
		} else {
			stats.Records++
		}
	}
	return stats, err
}

// Prune removes the records and blobs last used before cutoff, and then the least recently used ones until at most
// maxBytes remain.
func (s *Store) Prune(cutoff time.Time, maxBytes int64) error {
	return s.withLock((*flock.Flock).Lock, func() error {
		err := s.updateLocked(func(tx *bolt.Tx) error {
			items, err := s.listItems(tx)
			entries := make([]files.CacheEntry, len(items))
			for i, it := range items {
				entries[i] = files.CacheEntry{Bytes: it.size, LastUsed: it.lastUsed, Remove: func() bool {
					err = errors.Join(err, s.removeItem(tx, it))
					return true // a failure is reported, and must not evict newer items
				}}
			}
			files.EvictEntries(entries, files.EvictionPolicy{MaxBytes: maxBytes, ExpireBefore: cutoff})
			return err
		})
		if err != nil {
			return err
		}
		return s.compactDatabase()
	})
}

// Clear removes all records and blobs. It keeps other files in the cache directory.
func (s *Store) Clear() error {
	return errors.Join(s.Prune(time.Time{}, math.MinInt64), os.RemoveAll(s.databasePath()+".damaged"))
}

func (s *Store) listItems(tx *bolt.Tx) ([]item, error) {
	var items []item
	err := tx.Bucket(recordsBucket).ForEach(func(key, value []byte) error {
		items = append(items, item{key: string(key), size: int64(len(key) + len(value)), lastUsed: readUseTime(tx, key)})
		return nil
	})
	entries, readErr := s.listBlobs()
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && !isBeingWritten(info) {
			items = append(items, item{key: entry.Name(), isBlob: true, size: info.Size(), lastUsed: info.ModTime()})
		}
	}
	return items, errors.Join(err, readErr)
}

// isBeingWritten distinguishes a partial blob that another process is writing from one abandoned by a crash.
func isBeingWritten(info fs.FileInfo) bool {
	return strings.HasPrefix(info.Name(), partialPrefix) && time.Since(info.ModTime()) < time.Hour
}

func (s *Store) removeItem(tx *bolt.Tx, it item) error {
	if !it.isBlob {
		key := []byte(it.key)
		return errors.Join(tx.Bucket(recordsBucket).Delete(key), tx.Bucket(usedBucket).Delete(key))
	}
	if err := os.Remove(s.blobPath(it.key)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// compactDatabase rewrites the database, because bbolt never shrinks its file.
func (s *Store) compactDatabase() error {
	tempPath := s.databasePath() + ".compact"
	if err := os.RemoveAll(tempPath); err != nil {
		return err
	}
	err := s.withDatabase(true, func(db *bolt.DB) error {
		compactedDB, err := bolt.Open(tempPath, 0o600, nil)
		if err != nil {
			return err
		}
		return errors.Join(bolt.Compact(compactedDB, db, 16<<20), compactedDB.Close())
	})
	if errors.Is(err, errCorrupt) {
		return errors.Join(s.quarantineDatabase(err), os.RemoveAll(tempPath))
	} else if err != nil {
		return errors.Join(err, os.RemoveAll(tempPath))
	}
	if err := os.Rename(tempPath, s.databasePath()); err != nil {
		return err
	}
	s.saveStamp()
	return nil
}
