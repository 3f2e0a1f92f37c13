package git

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/gofrs/flock"
)

var remoteURLPattern = regexp.MustCompile(`^((https?|ssh|git|file)://|[\w.-]+@[\w.-]+:)`)

// IsURL reports whether library is a remote URL and not a local path.
func IsURL(library string) bool { return remoteURLPattern.MatchString(library) }

// CloneCacheDir returns the directory of the clones under cacheDir.
func CloneCacheDir(cacheDir string) string { return filepath.Join(cacheDir, "libraries") }

// CloneRepository creates or updates a checkout of url, with its submodules, under dir, and returns its path. It calls
// warn if the existing clone is corrupt. EvictClones skips the clone until ctx is done.
func CloneRepository(ctx context.Context, url, dir string, warn func(message string)) (_ string, err error) {
	root := filepath.Join(dir, fmt.Sprintf("%.8x", sha256.Sum256([]byte(url))))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	lock := flock.New(root + ".lock")
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()

	usersLock := flock.New(root + ".users")
	if err := usersLock.RLock(); err != nil {
		return "", err
	}
	context.AfterFunc(ctx, func() { _ = usersLock.Close() })
	if err := quarantineIfModified(ctx, root, warn); err != nil {
		return "", err
	}
	defer func() {
		err = errors.Join(err, os.WriteFile(root+".stamp", computeStamp(root), 0o600), os.RemoveAll(root+".size"))
	}()
	if _, err := os.Stat(root); err != nil {
		partialDir := root + ".partial"
		defer func() { _ = os.RemoveAll(partialDir) }()
		if err := os.RemoveAll(partialDir); err != nil {
			return "", err
		}
		if _, err := runCommand(ctx, dir, nil, "clone", "--quiet", "--recurse-submodules", "--", url,
			partialDir); err != nil {
			return "", err
		}
		return root, os.Rename(partialDir, root)
	}
	for _, args := range [][]string{
		{"fetch", "--quiet", "--no-auto-gc", "--tags", "--force", "--prune"},
		{"reset", "--quiet", "--hard", "origin/HEAD"},
		{"submodule", "--quiet", "update", "--init", "--recursive"},
	} {
		if _, err := runCommand(ctx, root, nil, args...); err != nil {
			return "", err
		}
	}
	return root, nil
}

// quarantineIfModified renames the clone at root unless it matches its stamp. An interrupted update may leave lock
// files.
func quarantineIfModified(ctx context.Context, root string, warn func(message string)) error {
	stamp, _ := os.ReadFile(root + ".stamp")
	if _, err := os.Stat(root); err != nil || bytes.Equal(stamp, computeStamp(root)) {
		return context.Cause(ctx)
	}
	quarantinePath := root + ".damaged"
	warn("the library's clone has been changed or damaged; it was moved to " + quarantinePath + " and is cloned again")
	return errors.Join(os.RemoveAll(quarantinePath), os.Rename(root, quarantinePath))
}

// computeStamp hashes the sizes and modification times of the files in root's .git.
func computeStamp(root string) []byte {
	sum := sha256.New()
	_ = fs.WalkDir(os.DirFS(root), ".git", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return nil //nolint:nilerr // a missing file changes the hash
		}
		if info, err := entry.Info(); err == nil {
			_, _ = fmt.Fprintln(sum, name, info.Size(), info.ModTime().UnixNano())
		}
		return nil
	})
	return fmt.Appendf(nil, "%x", sum.Sum(nil))
}
