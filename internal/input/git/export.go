package git

import (
	"encoding/json"
	"os"
	"path/filepath"
)

// An exportedCommit describes a commit that CommitEdits created, as changes to Base, a commit in the user's repository.
// The cache stores it as JSON.
type exportedCommit struct {
	Base  string
	Files map[string]Entry
	// Contents maps blob IDs to contents, for the blobs that the user's repository lacks.
	Contents map[string][]byte
}

// ExportCommit serializes a commit that CommitEdits created, so that ImportCommit can recreate its files after the Repo
// is closed.
func (r *Repo) ExportCommit(commit string) ([]byte, error) {
	e := exportedCommit{Base: commit, Files: map[string]Entry{}, Contents: map[string][]byte{}}
	for r.FindEditParent(e.Base) != "" {
		e.Base = r.FindEditParent(e.Base)
	}
	changes, err := r.DiffCommits(e.Base, commit)
	if err != nil {
		return nil, err
	}
	for _, change := range changes {
		e.Files[change.Path] = change.To
		if change.To.ID != "" && r.isPrivate(change.To.ID) {
			if e.Contents[change.To.ID], err = r.Read(change.To.ID); err != nil {
				return nil, err
			}
		}
	}
	return json.Marshal(e)
}

func (r *ObjectDatabase) isPrivate(id string) bool {
	_, err := os.Stat(filepath.Join(r.privateObjectDir, id[:2], id[2:]))
	return err == nil
}

// ImportCommit returns a commit with the files of data, which is a result of ExportCommit.
func (r *Repo) ImportCommit(data []byte) (string, error) {
	var e exportedCommit
	if err := json.Unmarshal(data, &e); err != nil {
		return "", err
	}
	base, err := r.ResolveRevision(e.Base)
	if err != nil {
		return "", err
	}
	for _, content := range e.Contents {
		if _, err := r.WriteFile(content, File, base); err != nil {
			return "", err
		}
	}
	return r.CommitEdits(base, "Replayed changes", e.Files)
}
