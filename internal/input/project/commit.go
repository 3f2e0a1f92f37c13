package project

import "github.com/rbisect/rbisect/internal/input/git"

// NewFromCommit returns a project that has only the tracked files of repo, at commit.
func NewFromCommit(repo *git.Repo, commit string) *Project {
	return &Project{
		ReproDir: repo.Dir, Library: repo, WorkTree: git.WorkTree{Head: commit, Commit: commit}, OmitsUntracked: true,
		ListUntracked: func() (map[string]UntrackedFile, error) { return map[string]UntrackedFile{}, nil },
	}
}
