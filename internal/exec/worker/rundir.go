package worker

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/base/hint"
)

// A RunDir holds all the temporary files of one run.
type RunDir struct {
	Path string
	lock *flock.Flock
}

const runDirPrefix = "rbisect-run-"

// NewRunDir creates a run directory, and removes those of killed runs.
func NewRunDir() (RunDir, error) {
	tempDir, _ := filepath.Abs(files.RealPath(os.TempDir()))
	entries, _ := os.ReadDir(tempDir)
	for _, entry := range entries {
		if isRunDir, _ := filepath.Match(runDirPrefix+"*", entry.Name()); isRunDir && entry.IsDir() {
			removeIfAbandoned(filepath.Join(tempDir, entry.Name()))
		}
	}
	path, err := os.MkdirTemp(tempDir, runDirPrefix)
	if err != nil {
		return RunDir{}, hint.WrapError(err, "set TMPDIR to a directory that you can write to")
	}
	// The lock file is renamed only after it is locked, so that no other run considers this directory abandoned.
	d := RunDir{path, flock.New(filepath.Join(path, "new"))}
	return d, errors.Join(d.lock.Lock(), os.Rename(d.lock.Path(), filepath.Join(path, "lock")))
}

func removeIfAbandoned(dir string) {
	lock := flock.New(filepath.Join(dir, "lock"), flock.SetFlag(os.O_RDONLY))
	if isUnlocked, _ := lock.TryLock(); isUnlocked {
		_ = errors.Join(files.RemoveAll(dir), lock.Close())
	}
}

// Remove deletes d.Path recursively, and releases d.lock.
func (d RunDir) Remove() error { return errors.Join(files.RemoveAll(d.Path), d.lock.Close()) }
