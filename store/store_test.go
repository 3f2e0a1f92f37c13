package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/testutil"
)

// openStore returns a store and the buffer that collects its warnings.
func openStore(t *testing.T, dir string) (*Store, *strings.Builder) {
	t.Helper()
	var warnings strings.Builder
	s, err := Open(dir, func(message string) { warnings.WriteString(message + "\n") })
	testutil.Must(t, err)
	return s, &warnings
}

func putRecord(t *testing.T, s *Store, key, value string) {
	t.Helper()
	testutil.Must(t, s.Put(map[string][]byte{key: []byte(value)}))
}

func putBlob(t *testing.T, s *Store, content string) string {
	t.Helper()
	hash, err := s.PutBlob(strings.NewReader(content))
	testutil.Must(t, err)
	return hash
}

func getRecord(t *testing.T, s *Store, key string) string {
	t.Helper()
	value, err := s.Get(key)
	testutil.Must(t, err)
	if value == nil {
		return "missing"
	}
	return string(value)
}

func readFile(t *testing.T, file string) []byte {
	t.Helper()
	data, err := os.ReadFile(file)
	testutil.Must(t, err)
	return data
}

func TestRoundTrip(t *testing.T) {
	s, _ := openStore(t, filepath.Join(t.TempDir(), "new/cache"))
	testutil.Must(t, s.Put(map[string][]byte{"a/2": []byte("two"), "a/1": []byte("one"), "b": nil}))
	hash := putBlob(t, s, "object")
	testutil.Must(t, s.Close())

	s, warnings := openStore(t, s.dir)
	for key, expected := range map[string]string{"a/1": "one", "b": "", "a/": "missing"} {
		if actual := getRecord(t, s, key); actual != expected {
			t.Errorf("Get(%q) = %q, expected %q", key, actual, expected)
		}
	}
	for prefix, expected := range map[string]string{"a/": `["one" "two"]`, "c": "[]", "": `["one" "two" ""]`} {
		if actual, err := s.List(prefix); err != nil || fmt.Sprintf("%q", actual) != expected {
			t.Errorf("List(%q) = %q, %v", prefix, actual, err)
		}
	}
	var blob strings.Builder
	if err := s.ReadBlob(hash, &blob); err != nil || blob.String() != "object" || putBlob(t, s, "object") != hash {
		t.Errorf("blob: %q, %v", blob.String(), err)
	}
	if stats, err := s.Stats(); err != nil || stats.Records != 3 || stats.Blobs != 1 || warnings.Len() > 0 {
		t.Errorf("%+v, %v, warnings %q", stats, err, warnings)
	}
}

func TestPutIsAtomic(t *testing.T) {
	s, _ := openStore(t, t.TempDir())
	if err := s.Put(map[string][]byte{"a": {1}, "": {2}}); err == nil || getRecord(t, s, "a") != "missing" {
		t.Errorf("a batch with an empty key: %v, and a is %q", err, getRecord(t, s, "a"))
	}
}

func TestPruneKeepsRecentlyUsedItems(t *testing.T) {
	s, _ := openStore(t, t.TempDir())
	largeValue := strings.Repeat("x", 1<<20)
	for _, key := range []string{"read", "old", "new"} {
		putRecord(t, s, key, largeValue)
	}
	staleHash := putBlob(t, s, "stale")
	testutil.Must(t, os.Chtimes(s.blobPath(staleHash), time.Time{}, time.Unix(1, 0)))
	getRecord(t, s, "read")
	testutil.Must(t, s.Close())

	testutil.Must(t, s.Prune(time.Unix(2, 0), math.MaxInt64))
	if s.HasBlob(staleHash) || getRecord(t, s, "old") != largeValue {
		t.Error("pruning by age did not remove only the stale blob")
	}
	testutil.Must(t, s.Prune(time.Time{}, 5<<19))
	if getRecord(t, s, "old") != "missing" || getRecord(t, s, "read") != largeValue ||
		getRecord(t, s, "new") != largeValue {
		t.Error("pruning by size did not remove only the least recently used")
	}
}

func TestClearLeavesOtherFiles(t *testing.T) {
	s, _ := openStore(t, t.TempDir())
	putRecord(t, s, "a", strings.Repeat("x", 1<<20))
	putBlob(t, s, "object")
	testutil.Must(t, os.WriteFile(filepath.Join(s.dir, "notes"), []byte("mine"), 0o600))
	testutil.Must(t, s.Clear())
	if stats, err := s.Stats(); err != nil || stats.Records+stats.Blobs > 0 || len(readFile(t, s.databasePath())) > 1<<18 {
		t.Errorf("after Clear: %+v, %v", stats, err)
	}
	if string(readFile(t, filepath.Join(s.dir, "notes"))) != "mine" {
		t.Error("Clear changed a file that is not the cache's")
	}
}

// A clearingReader clears the cache while a blob is partly written, as another process might.
type clearingReader struct{ s *Store }

func (c clearingReader) Read([]byte) (int, error) {
	if err := c.s.Clear(); err != nil {
		return 0, err
	}
	return strings.NewReader("").Read(nil)
}

func TestClearSkipsBlobBeingWritten(t *testing.T) {
	s, _ := openStore(t, t.TempDir())
	if hash, err := s.PutBlob(clearingReader{s}); err != nil || !s.HasBlob(hash) {
		t.Errorf("PutBlob: %v", err)
	}
}

func TestClearRemovesAnAbandonedBlob(t *testing.T) {
	s, _ := openStore(t, t.TempDir())
	file := s.blobPath(partialPrefix + "1")
	testutil.Must(t, errors.Join(os.WriteFile(file, nil, 0o600), os.Chtimes(file, time.Time{}, time.Unix(1, 0))))
	testutil.Must(t, s.Clear())
	if _, err := os.Stat(file); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("after Clear: %v", err)
	}
}

func TestProcessesShareADirectory(t *testing.T) {
	const processes, recordsPerProcess = 4, 8
	if dir := os.Getenv("STORE_TEST_DIR"); dir != "" {
		s, warnings := openStore(t, dir)
		for i := range recordsPerProcess {
			key := fmt.Sprint(os.Getpid(), "/", i)
			putRecord(t, s, key, putBlob(t, s, "shared"))
			if i%4 == 0 {
				testutil.Must(t, s.Prune(time.Time{}, math.MaxInt64)) // replaces the database file
			}
			if !s.HasBlob(getRecord(t, s, key)) || warnings.Len() > 0 {
				t.Fatalf("lost %s; warnings %q", key, warnings)
			}
		}
		testutil.Must(t, s.Close())
		return
	}
	dir, done := t.TempDir(), make(chan error)
	for range processes {
		go func() {
			cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
			cmd.Env = append(os.Environ(), "STORE_TEST_DIR="+dir)
			out, err := cmd.CombinedOutput()
			if err != nil {
				err = fmt.Errorf("%w: %s", err, out)
			}
			done <- err
		}()
	}
	for range processes {
		if err := <-done; err != nil {
			t.Error(err)
		}
	}
	s, _ := openStore(t, dir)
	if stats, err := s.Stats(); err != nil || stats.Records != processes*recordsPerProcess || stats.Blobs != 1 {
		t.Errorf("got %+v, %v", stats, err)
	}
}

// createDatabase returns the records and the file content of a database with several pages.
func createDatabase(t *testing.T) (map[string][]byte, []byte) {
	t.Helper()
	s, _ := openStore(t, t.TempDir())
	records := map[string][]byte{}
	for i := range 60 {
		records[fmt.Sprint("key", i)] = fmt.Appendf(nil, "%0200d", i)
	}
	testutil.Must(t, s.Put(records))
	stats, err := s.Stats()
	testutil.Must(t, err)
	return records, readFile(t, s.databasePath())[:stats.Bytes]
}

func TestCorruptDatabaseIsQuarantined(t *testing.T) {
	_, content := createDatabase(t)
	headers := 2 * os.Getpagesize()
	for name, data := range map[string][]byte{
		"a few bytes":     content[:100],
		"only headers":    content[:headers],
		"half":            content[:len(content)/2],
		"garbage":         bytes.Repeat([]byte("garbage"), 9000),
		"garbage beneath": append(content[:headers:headers], bytes.Repeat([]byte{0xa5}, len(content)-headers)...),
	} {
		t.Run(name, func(t *testing.T) {
			file := filepath.Join(t.TempDir(), "cache.db")
			testutil.Must(t, os.WriteFile(file, data, 0o600))
			s, warnings := openStore(t, filepath.Dir(file))
			putRecord(t, s, "a", "1")
			warnedOnce := strings.Count(warnings.String(), file+".damaged") == 1
			if getRecord(t, s, "a") != "1" || !warnedOnce || !bytes.Equal(readFile(t, file+".damaged"), data) {
				t.Errorf("warnings %q", warnings)
			}
		})
	}
}

func TestFlippedBitsNeverChangeAValue(t *testing.T) {
	records, content := createDatabase(t)
	random, pageSize := rand.New(rand.NewPCG(1, 1)), os.Getpagesize()
	for round := range 30 {
		offset, bit := random.IntN(len(content)), random.IntN(8)
		if round%2 == 0 {
			offset = offset/pageSize*pageSize + random.IntN(48) // in the page header or first elements
		}
		dir, data := t.TempDir(), bytes.Clone(content)
		data[offset] ^= 1 << bit
		testutil.Must(t, os.WriteFile(filepath.Join(dir, "cache.db"), data, 0o600))
		s, _ := openStore(t, dir)
		for key, expected := range records {
			if actual := getRecord(t, s, key); actual != string(expected) && actual != "missing" {
				t.Fatalf("bit %d of byte %d: %s is %q", bit, offset, key, actual)
			}
		}
		putRecord(t, s, "key1", "1")
		if err := errors.Join(s.Close(), s.Prune(time.Time{}, math.MaxInt64)); err != nil {
			t.Fatalf("bit %d of byte %d: %v", bit, offset, err)
		}
	}
}

func TestUncopyableRecordIsCorruption(t *testing.T) {
	_, content := createDatabase(t)
	// A leaf element stores the key length immediately before the value length. A value has a checksum and 200 digits.
	encodeSizes := func(key uint32) []byte {
		return binary.NativeEndian.AppendUint32(binary.NativeEndian.AppendUint32(nil, key), 204)
	}
	dir := t.TempDir()
	testutil.Must(t, os.WriteFile(filepath.Join(dir, "cache.db"),
		bytes.Replace(content, encodeSizes(4), encodeSizes(0), 1), 0o600))
	s, warnings := openStore(t, dir)
	testutil.Must(t, s.Prune(time.Time{}, math.MaxInt64))
	if !strings.Contains(warnings.String(), "cache.db.damaged") {
		t.Errorf("the warnings are %q", warnings)
	}
}

func TestInvalidKeyIsNotCorruption(t *testing.T) {
	s, warnings := openStore(t, t.TempDir())
	if err := s.Put(map[string][]byte{"": nil}); err == nil || warnings.Len() > 0 {
		t.Errorf("got %v and the warnings %q", err, warnings)
	}
}

func TestNewerFormatIsRejectedAndUnmodified(t *testing.T) {
	s, warnings := openStore(t, t.TempDir())
	testutil.Must(t, s.runWriteTransaction(func(tx *bolt.Tx) error {
		err := tx.Bucket(metaBucket).Put(formatKey, fmt.Append(nil, formatVersion+1))
		return errors.Join(err, tx.DeleteBucket(usedBucket))
	}))
	before := readFile(t, s.databasePath())
	_, openErr := Open(s.dir, s.warn)
	for _, err := range []error{openErr, s.Put(map[string][]byte{"a": nil}), s.Clear()} {
		if !strings.Contains(hint.ExtractFromError(err), "upgrade") {
			t.Errorf("got %v", err)
		}
	}
	if !bytes.Equal(readFile(t, s.databasePath()), before) || warnings.Len() > 0 {
		t.Errorf("the database was changed; warnings %q", warnings)
	}
}

func TestCorruptBlobIsRemoved(t *testing.T) {
	s, warnings := openStore(t, t.TempDir())
	hash := putBlob(t, s, "object")
	testutil.Must(t, os.WriteFile(s.blobPath(hash), []byte("obj"), 0o600))
	if s.HasBlob(hash) || !strings.Contains(warnings.String(), hash) {
		t.Errorf("the corruption was not detected; warnings %q", warnings)
	}
	if err := s.ReadBlob(hash, new(bytes.Buffer)); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("reading it again: %v", err)
	}
	if !s.HasBlob(putBlob(t, s, "object")) {
		t.Error("it cannot be stored again")
	}
}

// BenchmarkOpen opens a cache, reads one record and closes the cache again. The time must not grow with its size.
func BenchmarkOpen(b *testing.B) {
	for _, count := range []int{100, 200_000} {
		b.Run(fmt.Sprint(count, "-records"), func(b *testing.B) {
			dir, records := b.TempDir(), map[string][]byte{}
			for i := range count {
				records[fmt.Sprint(i)] = make([]byte, 1000)
			}
			withStore := func(action func(s *Store) error) {
				s, err := Open(dir, func(message string) { b.Error(message) })
				if err == nil {
					err = errors.Join(action(s), s.Close())
				}
				if err != nil {
					b.Fatal(err)
				}
			}
			withStore(func(s *Store) error { return s.Put(records) })
			for b.Loop() {
				withStore(func(s *Store) error { _, err := s.Get("7"); return err })
			}
		})
	}
}
