package cli

import (
	"errors"
	"io/fs"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rbisect/rbisect/internal/experiment/saved"
)

// maxSavedBytes limits the size of the default output directory. The oldest files are evicted first.
const maxSavedBytes = 2e9

// prepareDefaultOutDir evicts old files from the default output directory and returns its path, or "" if it is not
// writable. It is in the data directory, so that a report's commands still work after the cache is cleared.
func (s *settings) prepareDefaultOutDir() string {
	if s.installDir() == "" {
		return ""
	}
	dir := filepath.Join(filepath.Dir(s.installDir()), "findings")
	err := unix.Access(dir, unix.W_OK)
	for parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist); parent = filepath.Dir(parent) {
		err = unix.Access(parent, unix.W_OK)
	}
	if err != nil {
		return ""
	}
	saved.EvictFiles(dir, maxSavedBytes, time.Now())
	return dir
}
