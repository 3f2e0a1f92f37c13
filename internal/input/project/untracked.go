package project

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

// An UntrackedFile is a file, symbolic link or directory in the library checkout that git does not track. A directory
// is listed only if it is empty, or if its Kind excludes its content from the list.
type UntrackedFile struct {
	Stamp string      `json:"Stamp"`
	Mode  fs.FileMode `json:"Mode"`
	Size  int64       `json:"Size,omitempty"`
	// Large is true if the file is too large to copy for each worker, or to send to a cluster.
	Large bool          `json:"Large"`
	Link  string        `json:"Link"` // the target, if it is a symbolic link
	Kind  UntrackedKind `json:"Kind,omitempty"`
}

// An UntrackedKind identifies what created an untracked file.
type UntrackedKind int

// The values of UntrackedKind.
const (
	Ordinary UntrackedKind = iota
	// CMakeState is a CMakeCache.txt or a CMakeFiles directory. It pins the compilers, and contains absolute paths.
	CMakeState
	// CMakeOutput is any other file in a CMake build directory.
	CMakeOutput
	// ToolDirectory is a large directory that builds only read: a virtual environment, the .git of a nested repository,
	// or the build directory of a CMake project that rbisect configures elsewhere.
	ToolDirectory
)

// maxCopiedCMakeOutput is large enough for generated sources, and excludes the binaries of a large build directory.
const maxCopiedCMakeOutput = 4 << 20

// regeneratedDirectories are caches that their tools recreate when they are missing.
var regeneratedDirectories = []string{"__pycache__", ".cache"}

// An untrackedWalker lists untracked files beneath a directory.
type untrackedWalker struct {
	dir string
	// isProject makes the walker skip CMake build directories.
	isProject  bool
	shouldSkip func(name string) bool
	found      map[string]UntrackedFile
}

// enableUntracked sets up the listing of the untracked files of the library, except those for which shouldSkip returns
// true.
func (p *Project) enableUntracked(isProject bool, shouldSkip func(name string) bool) {
	listRoots := sync.OnceValues(p.Library.ListUntracked)
	p.ListUntracked = sync.OnceValues(func() (map[string]UntrackedFile, error) {
		walker := untrackedWalker{
			dir: p.Library.Dir, isProject: isProject, shouldSkip: shouldSkip, found: map[string]UntrackedFile{},
		}
		roots, err := listRoots()
		for _, root := range roots {
			walker.visitPath(root, Ordinary)
		}
		return walker.found, err
	})
	p.untrackedParents = sync.OnceValue(func() map[string]bool {
		parents := map[string]bool{}
		roots, _ := listRoots() // ListUntracked returns the error
		for _, root := range roots {
			for dir := filepath.Dir(root); !parents[dir]; dir = filepath.Dir(dir) {
				parents[dir] = true
			}
		}
		return parents
	})
}

// ContainsUntracked reports whether there is an untracked file beneath dir, a tracked directory of the library.
func (p *Project) ContainsUntracked(dir string) bool {
	return p.untrackedParents != nil && p.untrackedParents()[dir]
}

// IsUntracked reports whether name is a file in the checkout that git does not track.
func (p *Project) IsUntracked(name string) bool {
	entry, _ := p.Library.LookupEntry(p.WorkTree.Commit, name)
	return !p.OmitsUntracked && entry.ID == "" && ComputeUntrackedStamp(filepath.Join(p.Library.Dir, name)) != ""
}

// ListNonReproFiles returns, by path, the files in the repro directory that are not part of the repro: its CMake build
// directories and, for a single-file repro, the other top-level files.
func (p *Project) ListNonReproFiles() map[string]UntrackedFile {
	walker := untrackedWalker{dir: "/", found: map[string]UntrackedFile{}, shouldSkip: func(path string) bool {
		info, err := os.Lstat(path)
		isTopLevel := filepath.Dir(path) == p.ReproDir
		return err != nil || p.SharesDirectory && isTopLevel && info.IsDir() &&
			!isBuildDirectory(os.DirFS(p.ReproDir), info.Name())
	}}
	entries, _ := os.ReadDir(p.ReproDir)
	for _, entry := range entries {
		walker.visitPath(filepath.Join(p.ReproDir, entry.Name()), Ordinary)
	}
	return walker.found
}

func (w untrackedWalker) visitPath(name string, kind UntrackedKind) {
	path := filepath.Join(w.dir, name)
	info, err := os.Lstat(path)
	if err != nil || w.shouldSkip(name) || info.IsDir() && slices.Contains(regeneratedDirectories, info.Name()) {
		return
	}
	file := UntrackedFile{Mode: info.Mode(), Kind: kind}
	var entries []fs.DirEntry
	switch {
	case info.Name() == "CMakeCache.txt" || info.Name() == "CMakeFiles":
		file.Kind = CMakeState
	case info.IsDir():
		entries, _ = os.ReadDir(path)
		isBuildDirectory := hasEntry(entries, "CMakeCache.txt")
		if isBuildDirectory && w.isProject || isToolDirectory(info.Name(), entries) {
			file.Kind, entries = ToolDirectory, nil
		} else if isBuildDirectory {
			kind = CMakeOutput
		}
	case info.Mode()&fs.ModeSymlink != 0:
		file.Link, _ = os.Readlink(path)
	case info.Mode().IsRegular():
		file.Stamp, file.Size = ComputeUntrackedStamp(path), info.Size()
		file.Large = file.Size > MaxBytes || kind == CMakeOutput && file.Size > maxCopiedCMakeOutput
	default:
		return
	}
	if len(entries) == 0 {
		w.found[name] = file
	}
	for _, entry := range entries {
		w.visitPath(filepath.Join(name, entry.Name()), kind)
	}
}

func isToolDirectory(name string, entries []fs.DirEntry) bool {
	return name == ".git" || name == "node_modules" ||
		hasEntry(entries, "pyvenv.cfg") || hasEntry(entries, "conda-meta")
}

func hasEntry(entries []fs.DirEntry, name string) bool {
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == name })
}
