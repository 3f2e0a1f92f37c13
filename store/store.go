// Package store is rbisect's disk cache: small records in a bbolt file, and large blobs in files named by hash.
//
// Any number of processes may share one directory. The database is open only during a transaction, so that a build
// never blocks another process.
package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	bolt "go.etcd.io/bbolt"
)

// A Store is an open cache directory. It is safe for concurrent use.
type Store struct {
	layout
	warn      func(message string)
	usersLock *flock.Flock
	// spillDir receives the blobs that cannot be written to dir. It may be "".
	spillDir string
	// trustedStamp is the last stamp that this process accepted. It avoids repeated checks when the stamp cannot be saved.
	trustedStamp atomic.Pointer[string]
	// hasWritten is set once this process has stored a record or a blob.
	hasWritten atomic.Bool
	// verifiedBlobs maps each blob's hash to the stamp that its file had when the hash was last verified.
	verifiedBlobs sync.Map

	mu           sync.Mutex
	accessedKeys map[string]bool // records read since Open, whose last-use times Close updates
}

// Open opens the cache in dir, and creates it if necessary. It calls warn when it quarantines or removes a corrupt
// file.
func Open(dir string, warn func(message string)) (*Store, error) {
	s := &Store{dir: dir, warn: warn, usersLock: newUsersLock(dir), accessedKeys: map[string]bool{}}
	if err := s.checkNameCollisions(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(s.blobDir(), 0o700); err != nil {
		return nil, fmt.Errorf("cannot create the cache directory: %w", err)
	}
	if err := s.registerProcess(); err != nil {
		return nil, fmt.Errorf("cannot lock the cache: %w", err)
	}
	// An empty transaction initializes a new database, and rejects one with a newer format.
	if err := s.runReadTransaction(func(*bolt.Tx) error { return nil }); err != nil {
		s.unregisterProcess()
		return nil, err
	}
	return s, nil
}

// Close saves the last-use times of the records that were read, so that Prune keeps them.
func (s *Store) Close() error {
	defer s.unregisterProcess()
	s.mu.Lock()
	accessedKeys := s.accessedKeys
	s.accessedKeys = map[string]bool{}
	s.mu.Unlock()
	if len(accessedKeys) == 0 {
		return nil
	}
	return s.runWriteTransaction(func(tx *bolt.Tx) error {
		for key := range accessedKeys {
			if err := saveUseTime(tx, key); err != nil {
				return err
			}
		}
		return nil
	})
}

// Get returns the value stored under key, or nil. A corrupt record counts as missing.
func (s *Store) Get(key string) ([]byte, error) {
	var value []byte
	err := s.runReadTransaction(func(tx *bolt.Tx) error {
		value = verifyChecksum(key, tx.Bucket(recordsBucket).Get([]byte(key)))
		return nil
	})
	if value != nil {
		s.markUsed(key)
	}
	return value, err
}

// List returns the values of all keys that start with prefix, sorted by key.
func (s *Store) List(prefix string) ([][]byte, error) {
	found := map[string]bool{}
	var values [][]byte
	err := s.runReadTransaction(func(tx *bolt.Tx) error {
		values = nil
		cursor := tx.Bucket(recordsBucket).Cursor()
		key, storedValue := cursor.Seek([]byte(prefix))
		for ; key != nil && bytes.HasPrefix(key, []byte(prefix)); key, storedValue = cursor.Next() {
			if value := verifyChecksum(string(key), storedValue); value != nil {
				values, found[string(key)] = append(values, value), true
			}
		}
		return nil
	})
	for key := range found {
		s.markUsed(key)
	}
	return values, err
}

// Put stores records atomically.
func (s *Store) Put(records map[string][]byte) error {
	keys := slices.Sorted(maps.Keys(records))
	for _, key := range keys {
		if key == "" || len(key) > bolt.MaxKeySize {
			return fmt.Errorf("a key cannot have %d bytes", len(key)) // bbolt's error would count as corruption
		}
	}
	s.hasWritten.Store(true)
	return s.runWriteTransaction(func(tx *bolt.Tx) error {
		for _, key := range keys {
			err := tx.Bucket(recordsBucket).Put([]byte(key), prependChecksum(key, records[key]))
			if err := errors.Join(err, saveUseTime(tx, key)); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *Store) markUsed(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.accessedKeys[key] = true
}

// saveUseTime sets the last-use time of key to the current time.
func saveUseTime(tx *bolt.Tx, key string) error {
	return tx.Bucket(usedBucket).Put([]byte(key), binary.BigEndian.AppendUint64(nil, uint64(time.Now().UnixNano())))
}

func readUseTime(tx *bolt.Tx, key []byte) time.Time {
	stamp := tx.Bucket(usedBucket).Get(key)
	if len(stamp) != 8 {
		return time.Time{}
	}
	return time.Unix(0, int64(binary.BigEndian.Uint64(stamp)))
}

// prependChecksum returns value with a checksum before it, because bbolt does not detect flipped bits.
func prependChecksum(key string, value []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, computeChecksum(key, value)), value...)
}

// verifyChecksum returns a copy of storedValue without its checksum, or nil if the checksum does not match.
func verifyChecksum(key string, storedValue []byte) []byte {
	if len(storedValue) < 4 || binary.BigEndian.Uint32(storedValue) != computeChecksum(key, storedValue[4:]) {
		return nil
	}
	return append([]byte{}, storedValue[4:]...)
}

func computeChecksum(key string, value []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE([]byte(key)), crc32.IEEETable, value)
}
