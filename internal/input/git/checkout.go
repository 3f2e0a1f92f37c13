package git

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// WriteGitDir initializes a repository in dir, which contains a copy of commit's files, so that git describe works.
// WriteIndex creates its index.
func (r *WorkingCopy) WriteGitDir(dir, commit string) error {
	tags, err := r.tags()
	if err != nil {
		return err
	}
	config := "[core]\nrepositoryformatversion = 0\n"
	if len(commit) > sha1Length {
		config = "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
	}
	files := map[string]string{
		"HEAD": commit + "\n", "config": config, "packed-refs": tags, "refs/.keep": "",
		alternatesFile: r.privateObjectDir + "\n",
	}
	if r.commandDir != r.Dir {
		files["shallow"] = commit + "\n" // the coordinator did not send the history
	}
	return writeGitFiles(dir, files)
}

const alternatesFile = "objects/info/alternates"

// WriteOverlayGitDir is WriteGitDir for upperDir, the upper directory of an overlay on the checkout. It writes only the
// files that differ from the checkout's, so a build sees the user's refs and configuration.
func (r *WorkingCopy) WriteOverlayGitDir(upperDir, commit string) error {
	if info, err := os.Lstat(filepath.Join(r.Dir, ".git")); err != nil || !info.IsDir() {
		return r.WriteGitDir(upperDir, commit) // a linked worktree or a submodule, whose .git is a file
	}
	alternates, _ := os.ReadFile(filepath.Join(r.Dir, ".git", alternatesFile))
	return writeGitFiles(upperDir, map[string]string{
		"HEAD": commit + "\n", alternatesFile: r.privateObjectDir + "\n" + string(alternates),
	})
}

func writeGitFiles(dir string, files map[string]string) (err error) {
	for name, content := range files {
		path := filepath.Join(dir, ".git", name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600))
	}
	return err
}

// WriteIndex makes indexFile the index of commit. It keeps the stat data that indexFile has for unchanged files.
func (r *WorkingCopy) WriteIndex(indexFile, commit string) error {
	_, err := r.runWithIndex(indexFile, "", "read-tree", "--reset", "-i", "--no-sparse-checkout", commit)
	if err != nil && os.Remove(indexFile) == nil {
		return r.WriteIndex(indexFile, commit)
	}
	return err
}

// CopyIndex copies the checkout's index to indexFile. With its stat data, git in an overlay does not rehash files.
func (r *WorkingCopy) CopyIndex(indexFile string) {
	if index, err := os.ReadFile(filepath.Join(r.Dir, ".git/index")); err == nil {
		_ = os.WriteFile(indexFile, index, 0o600) // WriteIndex replaces a truncated index
	}
}

// runWithIndex runs a git command on a private index, with input as its standard input. Filters that the command starts
// can read the user's LFS objects, and store new ones privately.
func (r *WorkingCopy) runWithIndex(indexFile, input string, args ...string) (string, error) {
	env := append([]string{
		"GIT_INDEX_FILE=" + indexFile, "GIT_ALTERNATE_OBJECT_DIRECTORIES=" + strings.Join(r.alternateDirs, ":"),
	}, r.env...)
	options := []string{"-c", "core.splitIndex=false", "-c", "index.sparse=false", "-c", r.formatLFSStorageOption()}
	if r.commandDir != r.Dir {
		options = append(options, "--work-tree="+r.commandDir) // a worker's repository is bare
	}
	cmd := newCommand(r.ctx, r.commandDir, env, append(options, args...)...)
	cmd.Stdin = strings.NewReader(input)
	return readOutput(r.ctx, cmd, args[0])
}

// CheckOut writes the files of commit to dir. It writes only those that differ from the index file, so the others keep
// their modification times. It keeps untracked files, and does not check out submodules.
func (r *WorkingCopy) CheckOut(dir, index, commit string) error {
	// A build may have modified .git, and a killed run may have left the lock file.
	err := errors.Join(os.MkdirAll(dir, 0o700), os.RemoveAll(filepath.Join(dir, ".git")), os.RemoveAll(index+".lock"))
	if err != nil {
		return err
	}
	// git runs in the user's repository, where it can fetch the files that a partial clone lacks.
	cmd := newCommand(r.ctx, r.commandDir, append([]string{"GIT_INDEX_FILE=" + index}, r.env...),
		"-c", "core.splitIndex=false", "-c", "index.sparse=false", "--work-tree="+dir,
		"read-tree", "-u", "--reset", "--no-sparse-checkout", "--no-recurse-submodules", commit)
	if _, err := readOutput(r.ctx, cmd, "read-tree"); err != nil {
		return err
	}
	return r.WriteGitDir(dir, commit)
}
