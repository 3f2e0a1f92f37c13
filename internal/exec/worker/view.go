package worker

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/rbisect/rbisect/internal/base/files"
)

// A view translates between the paths that a trial sees and the files that the worker, outside the trial's namespace,
// can open. A trial runs in one of two layouts.
//
// In place, the trial sees the user's files at their own paths. The worker's tree is the upper directory of the
// overlays: root+path covers path.
//
// In a copy, the trial sees the host's paths unchanged, and the tree holds the copy of path at root+path.
type view struct {
	root       string // root directory of the tree
	scratchDir string
	slotDir    string // parent of the root and scratch directories
	inPlace    bool
	// overlays lists the directories that the tree covers. It is empty in a copy.
	overlays []string
}

// prefix returns the string that precedes the user's project paths in the trial.
func (v view) prefix() string {
	if v.inPlace {
		return ""
	}
	return v.root
}

// toOriginal returns the user's path that corresponds to a trial's path, if there is one.
func (v view) toOriginal(path string) (original string, ok bool) {
	if v.inPlace {
		return path, !files.ContainsPath(v.slotDir, path)
	}
	return filepath.Join("/", strings.TrimPrefix(path, v.root)), files.ContainsPath(v.root, path)
}

func (v view) isOverlaid(path string) bool {
	containsPath := func(dir string) bool { return files.ContainsPath(dir, path) }
	return slices.ContainsFunc(v.overlays, containsPath) && !containsPath(v.slotDir)
}

// toPrivate returns the file in the slot that a write to path creates. path must be resolved.
func (v view) toPrivate(path string) (file string, ok bool) {
	if v.isOverlaid(path) {
		return v.root + path, true
	}
	return path, files.ContainsPath(v.root, path) || files.ContainsPath(v.scratchDir, path)
}

// resolvePrivate is toPrivate for a path whose ancestors may be symbolic links. The worker has the user's permissions,
// so it must not open a path from a probe or a build in any other way.
func (v view) resolvePrivate(path string) (file string, ok bool) {
	if !filepath.IsAbs(path) || filepath.Clean(path) != path {
		return "", false
	}
	return v.toPrivate(filepath.Join(v.resolvePath(filepath.Dir(path)), filepath.Base(path)))
}

// locateFile returns the file that the trial sees at path, or "" if the tree hides the user's file. The parent of path
// must be resolved.
func (v view) locateFile(path string) string {
	if !v.isOverlaid(path) {
		return path
	}
	info, err := os.Lstat(v.root + path)
	switch {
	case err == nil && !isWhiteout(info):
		return v.root + path
	case err == nil || errors.Is(err, syscall.ENOTDIR) || v.hidesLower(filepath.Dir(path)):
		return ""
	}
	return path
}

// hidesLower reports whether the tree has replaced dir or one of its ancestors, instead of merging with it.
func (v view) hidesLower(dir string) bool {
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if isOpaque(v.root + dir) {
			return true
		}
	}
	return false
}

// resolvePath returns an absolute path with its symbolic links resolved as the trial would resolve them.
func (v view) resolvePath(path string) string {
	const maxLinks = 40
	resolvedPath := "/"
	for linkCount := 0; path != ""; {
		var name string
		name, path, _ = strings.Cut(path, "/")
		nextPath := filepath.Join(resolvedPath, name)
		target, err := os.Readlink(v.locateFile(nextPath))
		if err != nil || linkCount == maxLinks {
			resolvedPath = nextPath
			continue
		}
		linkCount, path = linkCount+1, target+"/"+path
		if filepath.IsAbs(target) {
			resolvedPath = "/"
		}
	}
	return resolvedPath
}

// newResolver returns a memoizing function that resolves the symbolic links in a path. It resolves each directory once,
// so no symbolic link may change while it is in use.
func (v view) newResolver() func(path string) string {
	resolvedDirs := map[string]string{}
	return func(path string) string {
		dir, name := filepath.Split(path)
		if resolvedDirs[dir] == "" {
			resolvedDirs[dir] = v.resolvePath(dir)
		}
		path = filepath.Join(resolvedDirs[dir], name)
		if info, err := os.Lstat(v.locateFile(path)); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			return v.resolvePath(path)
		}
		return path
	}
}

// listDirectory returns the sorted names that the trial sees in the resolved directory dir.
func (v view) listDirectory(dir string) []string {
	if !v.isOverlaid(dir) {
		return ListEntries(dir)
	}
	names := slices.Concat(ListEntries(dir), ListEntries(v.root+dir))
	names = slices.DeleteFunc(names, func(name string) bool { return v.locateFile(filepath.Join(dir, name)) == "" })
	slices.Sort(names)
	return slices.Compact(names)
}

// privateFiles provides access to only the regular files inside the worker directory dir.
type privateFiles struct{ dir string }

func (p privateFiles) Open(name string) (fs.File, error) {
	if !isRegular(filepath.Join(p.dir, name)) {
		return nil, fs.ErrNotExist
	}
	return os.OpenInRoot(p.dir, name)
}

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
