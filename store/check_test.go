package store

import (
	"bytes"
	"encoding/binary"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/testutil"
)

// Offsets in a branch page of bbolt's file format, which has a 16-byte header before its first element.
const (
	pageKindOffset, pageOverflowOffset   = 8, 12
	firstKeySizeOffset, firstChildOffset = 20, 24
	branchKind                           = 1
)

func corruptBranchPages(data []byte, corruptPage func(page []byte)) []byte {
	data = bytes.Clone(data)
	for page := range slices.Chunk(data, os.Getpagesize()) {
		if binary.NativeEndian.Uint16(page[pageKindOffset:]) == branchKind {
			corruptPage(page)
		}
	}
	return data
}

func createCycle(page []byte) { copy(page[firstChildOffset:], page[:8]) }

func TestUnrecoverableCorruptionIsQuarantined(t *testing.T) {
	_, content := createDatabase(t)
	for name, corruptPage := range map[string]func(page []byte){
		"a cycle":              createCycle,
		"a huge length":        func(page []byte) { binary.NativeEndian.PutUint32(page[pageOverflowOffset:], 1<<31) },
		"a huge key":           func(page []byte) { binary.NativeEndian.PutUint32(page[firstKeySizeOffset:], 1<<30) },
		"a child out of range": func(page []byte) { binary.NativeEndian.PutUint64(page[firstChildOffset:], 1<<30) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("GOTRACEBACK", "crash")
			dir := t.TempDir()
			testutil.Must(t, os.WriteFile(filepath.Join(dir, "cache.db"), corruptBranchPages(content, corruptPage), 0o600))
			s, warnings := openStore(t, dir)
			if !strings.Contains(warnings.String(), "cache.db.damaged") || getRecord(t, s, "key0") != "missing" {
				t.Errorf("the warnings are %q", warnings)
			}
		})
	}
}

func TestCorruptionOfOpenStoreIsQuarantined(t *testing.T) {
	_, content := createDatabase(t)
	s, warnings := openStore(t, t.TempDir())
	testutil.Must(t, os.WriteFile(s.databasePath(), corruptBranchPages(content, createCycle), 0o600))
	if getRecord(t, s, "key0") != "missing" || !strings.Contains(warnings.String(), "multiple references") {
		t.Errorf("the warnings are %q", warnings)
	}
}

func TestDatabaseWithoutStampKeepsRecords(t *testing.T) {
	records, content := createDatabase(t)
	dir := t.TempDir()
	testutil.Must(t, os.WriteFile(filepath.Join(dir, "cache.db"), content, 0o600))
	s, warnings := openStore(t, dir)
	if values, err := s.List(""); err != nil || len(values) != len(records) || warnings.Len() > 0 {
		t.Errorf("got %d records, %v, and the warnings %q", len(values), err, warnings)
	}
	if string(readFile(t, s.stampPath())) != s.computeDatabaseStamp() {
		t.Error("the check left no stamp, so the next Open would check again")
	}
}

func TestWritesUpdateStamp(t *testing.T) {
	s, _ := openStore(t, t.TempDir())
	for name, write := range map[string]func() error{
		"Put":   func() error { return s.Put(map[string][]byte{"a": make([]byte, 1<<20)}) },
		"Prune": func() error { return s.Prune(time.Time{}, math.MaxInt64) },
	} {
		testutil.Must(t, write())
		if string(readFile(t, s.stampPath())) != s.computeDatabaseStamp() {
			t.Errorf("%s would cause a check", name)
		}
	}
}

// The corrupt file has a matching stamp, as after a disk failure, so only a check after a crash detects it.
func TestOpenChecksOnlyAfterCrash(t *testing.T) {
	_, content := createDatabase(t)
	for name, c := range map[string]struct {
		shutdown  func(*Store) error
		isChecked bool
	}{
		"closed":     {(*Store).Close, false},
		"still open": {func(*Store) error { return nil }, false},
		"crashed":    {func(s *Store) error { return s.usersLock.Close() }, true},
	} {
		s, _ := openStore(t, t.TempDir())
		testutil.Must(t, os.WriteFile(s.databasePath(), corruptBranchPages(content, createCycle), 0o600))
		s.saveStamp()
		testutil.Must(t, c.shutdown(s))
		if _, warnings := openStore(t, s.dir); (warnings.Len() > 0) != c.isChecked {
			t.Errorf("%s: the warnings are %q", name, warnings)
		}
		testutil.Must(t, s.Close())
	}
}

func TestUnreadableFileIsNotCorruption(t *testing.T) {
	err := checkInChild(filepath.Join(t.TempDir(), "absent"))
	if err == nil || !strings.Contains(err.Error(), errNotChecked.Error()) {
		t.Errorf("got %v", err)
	}
}
