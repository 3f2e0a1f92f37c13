package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// ObjectDirs lists the repository's object directories, the private one first.
func (r *ObjectDatabase) ObjectDirs() []string {
	return append([]string{r.privateObjectDir}, r.alternateDirs...)
}

// WritePackfile writes to w a packfile with the objects of commit's files, except those in sentIDs, and returns the IDs
// that it wrote. It omits the commit's ancestors.
func (r *TreeStore) WritePackfile(commit string, sentIDs map[string]bool, w io.Writer) (map[string]bool, error) {
	var ids []string
	addedIDs := map[string]bool{}
	isNew := func(id string) bool {
		if sentIDs[id] || addedIDs[id] {
			return false
		}
		ids, addedIDs[id] = append(ids, id+"\n"), true
		return true
	}
	var visitEntry func(entry Entry) error
	visitEntry = func(entry Entry) error {
		if entry.Mode == Submodule {
			info, err := r.ReadCommit(entry.ID)
			if errors.Is(err, errMissingObject) {
				return nil // the submodule was never fetched
			} else if err != nil || !isNew(entry.ID) {
				return err
			}
			entry = Entry{Mode: Directory, ID: info.Tree}
		}
		if !isNew(entry.ID) {
			return nil
		}
		children, err := r.ListChildren(entry)
		for _, child := range children {
			err = errors.Join(err, visitEntry(child))
		}
		return err
	}
	if err := visitEntry(NewRootEntry(commit)); err != nil {
		return nil, err
	}
	// Without delta compression, equal objects produce an identical packfile, which a worker may have cached.
	cmd := newCommand(r.ctx, r.commandDir, r.env, "pack-objects", "--quiet", "--stdout", "--window=0", "--no-reuse-delta")
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(strings.Join(ids, "")), w, &stderr
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("git pack-objects: %w: %s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	return addedIDs, nil
}

// OpenWorkerRepo creates an empty repository in gitDir, for the packfiles of a library that is at dir on another
// machine. sampleID is one of the library's commits, and selects SHA-1 or SHA-256.
func OpenWorkerRepo(ctx context.Context, gitDir, dir, sampleID string) (*Repo, error) {
	args := []string{"init", "--quiet", "--bare", "--template="}
	if len(sampleID) > sha1Length {
		args = append(args, "--object-format=sha256")
	}
	if err := os.MkdirAll(gitDir, 0o700); err != nil {
		return nil, err
	}
	if _, err := runCommand(ctx, gitDir, nil, args...); err != nil {
		return nil, err
	}
	r, err := Open(ctx, gitDir, filepath.Join(gitDir, "received"))
	if err == nil {
		r.Dir, err = dir, os.MkdirAll(filepath.Join(r.privateObjectDir, "pack"), 0o700)
	}
	return r, err
}

// ImportPackfile adds the objects of pack to the private object directory.
func (r *ObjectDatabase) ImportPackfile(pack io.Reader) error {
	cmd := newCommand(r.ctx, r.commandDir, r.env, "index-pack", "--stdin")
	cmd.Stdin = pack
	_, err := readOutput(r.ctx, cmd, "index-pack")
	return err
}
