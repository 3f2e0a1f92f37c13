// Package saved stores the files that a report refers to, such as IR, reproducers and patches.
package saved

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/experiment/runlog"
)

const (
	// hashPrefixLength is the number of hexadecimal digits in the name of a saved file's directory.
	hashPrefixLength = 10
	// partialPrefix is the name prefix of a file that is being written.
	partialPrefix = "partial-"
)

// DefaultDir returns the default output directory under cacheDir.
func DefaultDir(cacheDir string) string { return filepath.Join(cacheDir, "findings") }

// A Directory is an output directory for saved files.
type Directory struct {
	// Dir is "" if there is no output directory, and os.DevNull if the user has disabled saving.
	Dir string
	Log *runlog.Log
}

// IsEnabled reports whether files can be saved.
func (d Directory) IsEnabled() bool { return d.Dir != "" && d.Dir != os.DevNull }

// SaveFile writes content to a file called name, and returns its path, or "" if it was not saved.
func (d Directory) SaveFile(name string, content []byte) string {
	return d.SaveFrom(name, fmt.Sprintf("%x", sha256.Sum256(content)), func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}

// SaveFrom is Save for content that write supplies. hash is the SHA-256 of the content, and names the file's directory,
// so that runs can share Dir. A copy that the user has edited is never replaced.
func (d Directory) SaveFrom(name, hash string, write func(io.Writer) error) string {
	if d.Dir == "" {
		d.Log.AddNote("With --no-cache, IR and reproducers are saved only if --out names a directory.")
	}
	if !d.IsEnabled() {
		return ""
	}
	dir := filepath.Join(d.Dir, hash[:hashPrefixLength])
	for suffix := 2; isEdited(filepath.Join(dir, name), hash); suffix++ {
		dir = filepath.Join(d.Dir, fmt.Sprintf("%s-%d", hash[:hashPrefixLength], suffix))
	}
	path := filepath.Join(dir, name)
	err := errors.Join(os.MkdirAll(dir, 0o750), writeAtomically(path, write), os.Chtimes(dir, time.Time{}, time.Now()))
	if err != nil {
		d.Log.WarnAndNote("a file of the report could not be saved: " + english.ExtractFirstLine(err.Error()))
		return ""
	}
	return path
}

// isEdited reports whether a file exists at path whose content does not have the SHA-256 hash.
func isEdited(path, hash string) bool {
	_, err := os.Lstat(path)
	return err == nil && !matchesHash(path, hash)
}

// matchesHash compares the first hashPrefixLength digits of hash with those of the SHA-256 of the file at path.
func matchesHash(path, hash string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	actual := sha256.New()
	_, err = io.Copy(actual, file)
	return errors.Join(err, file.Close()) == nil &&
		strings.HasPrefix(fmt.Sprintf("%x", actual.Sum(nil)), hash[:hashPrefixLength])
}

// writeAtomically uses a temporary name with partialPrefix, so that eviction recognizes an interrupted write.
func writeAtomically(path string, write func(io.Writer) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), partialPrefix)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	if err := errors.Join(write(file), file.Chmod(0o644), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
