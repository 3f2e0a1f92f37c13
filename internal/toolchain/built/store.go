package built

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/base/packed"
)

// A Store is a directory of entries, which several processes may share. An entry is a directory with one compiler, or
// with the source tree and build directory of one recipe. A shared lock on its lock file prevents its eviction.
type Store struct {
	Dir string

	mu    sync.Mutex
	locks map[string]*flock.Flock
}

// StoreDir returns the store's directory under cacheDir.
func StoreDir(cacheDir string) string { return filepath.Join(cacheDir, "compilers") }

// These constants name the files in an entry's directory. The record is written last, so an entry that has one is
// complete.
const (
	recordFile = "record.json"
	sizeFile   = "size"
	logFile    = "build.log"
	prefixDir  = "install"
)

// A Compiler is a build in a Store.
type Compiler struct {
	Record
	// Prefix is the directory in which the compiler is installed, unless its build failed.
	Prefix string
}

func (s *Store) entryDir(request BuildRequest) string {
	return filepath.Join(s.Dir, request.Recipe.Key()+"-"+filepath.Base(request.Commit)+"-"+request.Needs.Key())
}

func readEntry(entry string) (Compiler, bool) {
	c := Compiler{Prefix: filepath.Join(entry, prefixDir)}
	data, err := os.ReadFile(filepath.Join(entry, recordFile))
	return c, err == nil && json.Unmarshal(data, &c.Record) == nil && c.Format == recordFormat
}

func writeEntry(entry string, record Record) error {
	data, err := json.Marshal(record)
	if err := errors.Join(err, saveSize(entry)); err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(entry, recordFile), data, 0o600, renameio.WithTempDir(entry))
}

// ListRecords lists the records of the local builds with recipe.
func (s *Store) ListRecords(recipe Recipe) (records []Record) {
	entries, _ := fs.Glob(os.DirFS(s.Dir), recipe.Key()+"-*-*")
	for _, entry := range entries {
		if c, ok := readEntry(filepath.Join(s.Dir, entry)); ok {
			records = append(records, c.Record)
		}
	}
	return records
}

// Get returns the build for exactly request, and prevents its eviction until Close.
func (s *Store) Get(ctx context.Context, request BuildRequest) (_ Compiler, found bool, err error) {
	entry := s.entryDir(request)
	if err := s.acquireEntry(ctx, entry); err != nil {
		return Compiler{}, false, err
	}
	c, found := readEntry(entry)
	return c, found, nil
}

const lockRetryDelay = 100 * time.Millisecond

// acquireEntry prevents other processes from evicting entry until Close, and updates its last-use time.
func (s *Store) acquireEntry(ctx context.Context, entry string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.locks[entry] == nil {
		if err := os.MkdirAll(s.Dir, 0o700); err != nil {
			return err
		}
		lock := flock.New(entry + ".lock")
		if _, err := lock.TryRLockContext(ctx, lockRetryDelay); err != nil {
			return err
		}
		if s.locks == nil {
			s.locks = map[string]*flock.Flock{}
		}
		s.locks[entry] = lock
	}
	_ = os.Chtimes(entry, time.Time{}, time.Now()) // the entry may not exist yet
	return nil
}

// withWriteLock calls write while no other goroutine or process writes to entry.
func (s *Store) withWriteLock(ctx context.Context, entry string, write func() error) error {
	if err := s.acquireEntry(ctx, entry); err != nil {
		return err
	}
	lock := flock.New(entry + ".writing")
	if _, err := lock.TryLockContext(ctx, lockRetryDelay); err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	return write()
}

// Close releases the locks that prevent the eviction of entries.
func (s *Store) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, lock := range s.locks {
		_ = lock.Close()
	}
	s.locks = nil
}

// saveSize caches the size of entry, because a build directory has too many files to measure after every run.
func saveSize(entry string) error {
	return os.WriteFile(filepath.Join(entry, sizeFile), strconv.AppendInt(nil, files.MeasureSize(entry), 10), 0o600)
}

// entryName matches the names of entries. The store's directory may also contain the user's directories.
var entryName = regexp.MustCompile(`^(work|received|[0-9a-f]{16}-.+)-[0-9a-f]{16}$`)

// EvictEntries removes the entries of dir that were last used before cutoff, and then the least recently used ones that
// do not fit in maxBytes. It skips the entries in use, and returns the size of the remaining entries.
func EvictEntries(dir string, cutoff time.Time, maxBytes int64) (remainingBytes int64) {
	var entries []files.CacheEntry
	children, _ := os.ReadDir(dir)
	for _, child := range children {
		if info, err := child.Info(); err == nil && info.IsDir() && entryName.MatchString(info.Name()) {
			entry := filepath.Join(dir, info.Name())
			text, _ := os.ReadFile(filepath.Join(entry, sizeFile))
			size, _ := strconv.ParseInt(string(text), 10, 64)
			entries = append(entries, files.CacheEntry{
				Bytes: size, LastUsed: info.ModTime(), Remove: func() bool { return removeIfUnused(entry) },
			})
		}
	}
	return files.EvictEntries(entries, files.EvictionPolicy{MaxBytes: maxBytes, ExpireBefore: cutoff, FirstFit: true})
}

func removeIfUnused(entry string) bool {
	lock := flock.New(entry + ".lock")
	defer func() { _ = lock.Close() }()
	if isUnused, _ := lock.TryLock(); !isUnused {
		return false
	}
	_ = os.Remove(filepath.Join(entry, recordFile))
	return files.RemoveAll(entry) == nil
}

// WriteArchive writes the compiler's installed files to w as a tar archive.
func (c Compiler) WriteArchive(w io.Writer) error {
	root, err := os.OpenRoot(c.Prefix)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(w)
	return errors.Join(archive.AddFS(root.FS()), archive.Close(), root.Close())
}

// ReceiveCompiler stores a compiler that another machine has built, unless it is already stored, and prevents its
// eviction until Close. openArchive returns the archive that Pack wrote.
func (s *Store) ReceiveCompiler(
	ctx context.Context, record Record, openArchive func() (io.ReadCloser, error),
) (Compiler, error) {
	entry := filepath.Join(s.Dir, "received-"+computeShortHash(record.Archive))
	c := Compiler{record, filepath.Join(entry, prefixDir)}
	return c, s.withWriteLock(ctx, entry, func() error {
		if _, found := readEntry(entry); found {
			return nil
		} else if err := errors.Join(files.RemoveAll(entry), os.MkdirAll(c.Prefix, 0o700)); err != nil {
			return err
		}
		archive, err := openArchive()
		if err != nil {
			return err
		} else if err := errors.Join(extractArchive(archive, c.Prefix), archive.Close()); err != nil {
			return err
		}
		return writeEntry(entry, record)
	})
}

func extractArchive(archive io.Reader, dir string) (err error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, root.Close()) }()
	for reader := tar.NewReader(archive); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		} else if err := packed.ExtractEntry(root, path.Clean(header.Name), header, reader); err != nil {
			return err
		}
	}
}
