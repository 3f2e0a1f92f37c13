// Package git reads a library's history through the git command. It never writes to the user's repository: new objects
// go to a private object directory that has the user's as an alternate.
package git

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// A Repo is an open checkout. It is safe for concurrent use. Its methods are grouped into the embedded types.
type Repo struct {
	*ObjectDatabase
	*TreeStore
	*HunkEditor
	*History
	*WorkingCopy
}

// FindRoot returns the root of the working tree that contains dir.
func FindRoot(ctx context.Context, dir string) (string, error) {
	out, err := runCommand(ctx, dir, nil, "rev-parse", "--show-toplevel")
	return strings.TrimSuffix(out, "\n"), err
}

// shutdownGracePeriod is how long commits stay readable after a run stops, so that its report can list the remaining
// candidates.
const shutdownGracePeriod = 2 * time.Second

// Open opens the checkout at root. objectDir is a private directory for the objects that rbisect creates.
func Open(ctx context.Context, root, objectDir string) (*Repo, error) {
	database, err := openObjectDatabase(ctx, root, objectDir)
	if err != nil {
		return nil, err
	}
	trees := &TreeStore{
		ObjectDatabase: database, editParents: map[string]string{},
		trees: objectCache[[]Entry]{capacity: 500_000, cost: func(entries []Entry) int { return 1 + len(entries) }},
	}
	history := &History{TreeStore: trees, queries: queryCache{
		records: func() Records { return nil }, minTime: minStoredQueryTime, results: map[string]func() ([]byte, error){},
	}}
	history.mainBranches = sync.OnceValues(history.readMainBranches)
	workingCopy := &WorkingCopy{TreeStore: trees, attributeFiles: newCountedCache[bool]()}
	workingCopy.convertsByConfig = sync.OnceValue(workingCopy.readConversionConfig)
	workingCopy.tags = sync.OnceValues(func() (string, error) {
		return database.runGit("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
	})
	return &Repo{database, trees, &HunkEditor{trees}, history, workingCopy}, nil
}

func openObjectDatabase(parent context.Context, root, objectDir string) (*ObjectDatabase, error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	context.AfterFunc(parent, func() { time.AfterFunc(shutdownGracePeriod, cancel) })
	alternateDirs, err := listObjectDirs(ctx, root)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Join(objectDir, "info"), 0o700); err != nil {
		return nil, err
	}
	alternatesText := strings.Join(alternateDirs, "\n") + "\n"
	if err := os.WriteFile(filepath.Join(objectDir, "info/alternates"), []byte(alternatesText), 0o600); err != nil {
		return nil, err
	}
	r := &ObjectDatabase{
		Dir: root, commandDir: root, ctx: ctx, cancel: cancel, privateObjectDir: objectDir, alternateDirs: alternateDirs,
		env:     []string{"GIT_OBJECT_DIRECTORY=" + objectDir},
		commits: newCountedCache[Commit](), commitStores: newCountedCache[Store](),
	}
	r.reader, err = startReader(newCommand(ctx, root, r.env, "cat-file", "--batch"))
	return r, err
}

// Close stops the git process that reads objects.
func (r *ObjectDatabase) Close() {
	r.reader.close()
	r.cancel()
}

// listObjectDirs lists the object directories of the checkout at root and of its submodules, including removed ones.
func listObjectDirs(ctx context.Context, root string) ([]string, error) {
	out, err := runCommand(ctx, root, nil, "rev-parse", "--git-common-dir", "--git-dir")
	if err != nil {
		return nil, err
	}
	var alternateDirs []string
	for i, dir := range strings.Split(strings.TrimSuffix(out, "\n"), "\n") {
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(root, dir)
		}
		if i == 0 {
			alternateDirs = append(alternateDirs, filepath.Join(dir, "objects"))
		}
		_ = filepath.WalkDir(filepath.Join(dir, "modules"), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() && entry.Name() == "objects" {
				alternateDirs = append(alternateDirs, path)
				return filepath.SkipDir
			}
			return nil
		})
	}
	// A submodule that was added from an existing clone keeps its .git directory.
	for _, submodule := range listCheckedOutSubmodules(ctx, root) {
		submoduleDirs, err := listObjectDirs(ctx, submodule)
		if err != nil {
			return nil, err
		}
		alternateDirs = append(alternateDirs, submoduleDirs...)
	}
	return slices.Compact(alternateDirs), nil
}

func listCheckedOutSubmodules(ctx context.Context, root string) []string {
	if _, err := os.Stat(filepath.Join(root, ".gitmodules")); err != nil {
		return nil
	}
	out, _ := runCommand(ctx, root, nil, "config", "-z", "--file", ".gitmodules", "--get-regexp", `^submodule\..*\.path$`)
	var dirs []string
	for _, item := range splitNUL(out) {
		_, path, _ := strings.Cut(item, "\n")
		_, err := os.Stat(filepath.Join(root, path, ".git"))
		if err == nil && filepath.IsLocal(path) && filepath.Clean(path) != "." {
			dirs = append(dirs, filepath.Join(root, path))
		}
	}
	return dirs
}

// FindRepositoryRoot is FindRoot that also accepts a bare repository, whose root is its git directory.
func FindRepositoryRoot(ctx context.Context, dir string) (string, error) {
	if out, _ := runCommand(ctx, dir, nil, "rev-parse", "--is-bare-repository"); strings.TrimSpace(out) == "true" {
		out, err := runCommand(ctx, dir, nil, "rev-parse", "--absolute-git-dir")
		return strings.TrimSuffix(out, "\n"), err
	}
	return FindRoot(ctx, dir)
}
