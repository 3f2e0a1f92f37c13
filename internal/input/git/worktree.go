package git

import (
	"cmp"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sourcegraph/conc"
)

// A WorkingCopy reads the user's working tree, and checks commits out into other directories.
type WorkingCopy struct {
	*TreeStore
	tags func() (string, error) // returns the tags in the format of packed-refs
	// attributeFiles records for each .gitattributes blob whether it may convert a file.
	attributeFiles   objectCache[bool]
	convertsByConfig func() bool
}

// A WorkTree is the state of a checkout's tracked files.
type WorkTree struct {
	Head string
	// Commit has the current content of the tracked files. It is Head, or a child of Head with the uncommitted changes.
	Commit string
	// Sparse lists, sorted, the files of Commit that a sparse checkout omits.
	Sparse []string
}

// ReadWorkTree reads the state of the working tree. It ignores changes to the paths for which shouldSkip returns true.
func (r *WorkingCopy) ReadWorkTree(shouldSkip func(path string) bool) (WorkTree, error) {
	var index string
	var indexErr error
	var indexReader conc.WaitGroup
	indexReader.Go(func() {
		index, indexErr = runCommand(r.ctx, r.Dir, nil, "ls-files", "-z", "-v", "--recurse-submodules")
	})
	tree, err := r.readStatus("", shouldSkip)
	indexReader.Wait()
	if err = cmp.Or(err, indexErr); err != nil {
		return WorkTree{}, err
	}

	// git status does not check a file that is marked skip-worktree (S) or assume-unchanged (lower case).
	edits := map[string]Entry{}
	for _, line := range splitNUL(index) {
		tag, file := line[0], line[2:]
		if tag != 'S' && tag < 'a' || shouldSkip(file) {
			continue
		}
		if _, err := os.Lstat(filepath.Join(r.Dir, file)); err != nil && (tag == 'S' || tag == 's') {
			tree.Sparse = append(tree.Sparse, file)
		} else if err := r.recordEdit(edits, r.Dir, file, tree.Commit); err != nil {
			return WorkTree{}, err
		}
	}
	slices.Sort(tree.Sparse)
	if len(edits) == 0 {
		return tree, nil
	}
	changes, err := r.DiffCommits(tree.Head, tree.Commit)
	if err != nil {
		return WorkTree{}, err
	}
	for _, change := range changes {
		if _, isEdited := edits[change.Path]; !isEdited {
			edits[change.Path] = change.To
		}
	}
	tree.Commit, err = r.CommitEdits(tree.Head, uncommittedSubject, edits)
	return tree, err
}

const uncommittedSubject = "Uncommitted changes"

// readStatus reads the changes that git status reports for the checkout or submodule at prefix.
func (r *WorkingCopy) readStatus(prefix string, shouldSkip func(string) bool) (WorkTree, error) {
	dir := filepath.Join(r.Dir, prefix)
	head, err := runCommand(r.ctx, dir, nil, "rev-parse", "--verify", "HEAD")
	if err != nil {
		return WorkTree{}, err
	}
	cmd := newCommand(r.ctx, dir, nil, "-c", r.formatLFSStorageOption(),
		"status", "--porcelain", "-z", "--no-renames", "--untracked-files=no", "--ignore-submodules=untracked")
	status, err := readOutput(r.ctx, cmd, "status")
	if err != nil {
		return WorkTree{}, err
	}
	tree := WorkTree{Head: strings.TrimSpace(head), Commit: strings.TrimSpace(head)}
	edits := map[string]Entry{}
	for _, line := range splitNUL(status) {
		file := strings.TrimSuffix(line[3:], "/")
		if shouldSkip(path.Join(prefix, file)) {
			continue
		}
		if _, err := os.Stat(filepath.Join(dir, file, ".git")); err != nil {
			if err := r.recordEdit(edits, dir, file, tree.Head); err != nil {
				return WorkTree{}, err
			}
			continue
		}
		submodule, err := r.readStatus(path.Join(prefix, file), shouldSkip)
		if err != nil {
			return WorkTree{}, err
		}
		if old, _ := r.LookupEntry(tree.Head, file); old.ID != submodule.Commit {
			edits[file] = NewRootEntry(submodule.Commit)
		}
	}
	if len(edits) > 0 {
		tree.Commit, err = r.CommitEdits(tree.Head, uncommittedSubject, edits)
	}
	return tree, err
}

// recordEdit adds the file of the working tree at dir to edits, if the file differs from its version in commit.
func (r *WorkingCopy) recordEdit(edits map[string]Entry, dir, file, commit string) error {
	currentEntry, err := r.snapshotFile(filepath.Join(dir, file), commit)
	if old, _ := r.LookupEntry(commit, file); err == nil && (old.ID != currentEntry.ID || old.Mode != currentEntry.Mode) {
		edits[file] = currentEntry
	}
	return err
}

// ListUntracked returns the untracked paths, including ignored ones. An untracked directory is listed without its
// contents.
func (r *WorkingCopy) ListUntracked() ([]string, error) { return r.listUntrackedFiles(r.Dir) }

func (r *WorkingCopy) listUntrackedFiles(dir string) ([]string, error) {
	out, err := runCommand(r.ctx, dir, nil, "ls-files", "-z", "--others", "--directory")
	var paths []string
	for _, name := range splitNUL(out) {
		relativePath, _ := filepath.Rel(r.Dir, filepath.Join(dir, name))
		paths = append(paths, relativePath)
	}
	for _, submodule := range listCheckedOutSubmodules(r.ctx, dir) {
		submoduleFiles, submoduleErr := r.listUntrackedFiles(submodule)
		paths, err = append(paths, submoduleFiles...), errors.Join(err, submoduleErr)
	}
	return paths, err
}

// snapshotFile stores the current content of file as a blob.
func (r *WorkingCopy) snapshotFile(file, sampleID string) (Entry, error) {
	info, err := os.Lstat(file)
	if err != nil || info.IsDir() {
		return Entry{}, nil //nolint:nilerr // it was deleted
	}
	if target, err := os.Readlink(file); err == nil {
		return r.WriteFile([]byte(target), Symlink, sampleID)
	}
	content, err := os.ReadFile(file)
	if err != nil {
		return Entry{}, err
	}
	if info.Mode()&0o100 != 0 {
		return r.WriteFile(content, Executable, sampleID)
	}
	return r.WriteFile(content, File, sampleID)
}
