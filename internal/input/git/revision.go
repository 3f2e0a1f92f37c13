package git

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/rbisect/rbisect/internal/base/hint"
)

// ResolveRevision returns the commit hash of revision, which may also be a branch of origin or a pull request's ref.
func (r *History) ResolveRevision(revision string) (string, error) {
	for _, name := range []string{revision, "origin/" + revision} {
		if out, err := r.runGit("rev-parse", "--verify", "--quiet", "--end-of-options", name+"^{commit}"); err == nil {
			return strings.TrimSpace(out), nil
		}
	}
	if pullRequestRef.MatchString(revision) {
		return r.fetchPullRequest(revision)
	}
	hintText := "name a commit, tag or branch of that repository; if it is missing, try git fetch --tags"
	if r.IsShallow() {
		hintText = "the clone is shallow; run git fetch --unshallow to get the rest of its history"
	}
	return "", hint.New(fmt.Sprintf("there is no revision %q in %s", revision, r.Dir), hintText)
}

var pullRequestRef = regexp.MustCompile(`^refs/(pull|merge-requests)/\d+/head$`)

// fetchPullRequest fetches ref into the private object directory, and updates no local ref.
func (r *History) fetchPullRequest(ref string) (string, error) {
	out, err := r.runGit("ls-remote", "--exit-code", "origin", ref)
	commit, _, _ := strings.Cut(out, "\t")
	if err == nil {
		_, err = r.runGit("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules",
			"--no-auto-gc", "--refmap=", "origin", ref)
	}
	if err != nil {
		return "", hint.WrapError(fmt.Errorf("%s cannot be fetched from the library's origin: %w", ref, err),
			"check the pull request's number")
	}
	return commit, nil
}

// IsShallow reports whether the repository is a shallow clone.
func (r *History) IsShallow() bool {
	out, _ := r.runGit("rev-parse", "--is-shallow-repository")
	return strings.TrimSpace(out) == "true"
}
