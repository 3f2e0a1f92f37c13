package git

import (
	"cmp"
	"slices"
	"strings"
)

// A Branch is a branch's short name, such as origin/main, and its tip commit.
type Branch struct{ Name, Tip string }

// ListMainBranches lists the branches that a fix would be merged into: the upstream of the current branch, and the
// default branches. It fetches nothing.
func (r *History) ListMainBranches() ([]Branch, error) { return r.mainBranches() }

func (r *History) readMainBranches() ([]Branch, error) {
	out, err := r.runGit("for-each-ref", "--format=%(refname)%00%(objectname)%00%(symref)%00%(HEAD)%00%(upstream)",
		"refs/heads", "refs/remotes")
	var candidateRefs []string
	byRef := map[string]Branch{}
	for line := range strings.Lines(out) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\x00")
		ref, tip, target, isCheckedOut, upstream := fields[0], fields[1], fields[2], fields[3] == "*", fields[4]
		name := strings.TrimPrefix(strings.TrimPrefix(cmp.Or(target, ref), "refs/heads/"), "refs/remotes/")
		byRef[ref] = Branch{name, tip}
		if isCheckedOut {
			candidateRefs = append(candidateRefs, upstream)
		}
	}
	// In a clone of a fork, the remote "upstream" is by convention the original repository.
	for _, name := range []string{"HEAD", "main", "master", "develop"} {
		candidateRefs = append(candidateRefs, "refs/remotes/upstream/"+name, "refs/remotes/origin/"+name, "refs/heads/"+name)
	}
	var branches []Branch
	for _, ref := range candidateRefs {
		branch, exists := byRef[ref]
		if exists &&
			!slices.ContainsFunc(branches, func(listedBranch Branch) bool { return listedBranch.Tip == branch.Tip }) {
			branches = append(branches, branch)
		}
	}
	return branches, err
}
