package git

import (
	"cmp"
	"regexp"
	"strings"
)

// FindWebURL returns the URL of commit's web page. It returns "" unless a remote on a known hosting service has the
// commit.
func (r *History) FindWebURL(commit string) string {
	// In a clone of a fork, the remote "upstream" is by convention the original repository.
	for _, remote := range []string{"upstream", "origin"} {
		remoteURL, _ := r.runGit("config", "--get", "remote."+remote+".url")
		if prefix := formatCommitURLPrefix(strings.TrimSpace(remoteURL)); prefix != "" {
			if unpushedCommit, err := r.runGit("rev-list", "-1", commit, "--not", "--remotes="+remote); err == nil &&
				unpushedCommit == "" {
				return prefix + commit[:min(len(commit), 12)]
			}
		}
	}
	return ""
}

var (
	// The groups are an HTTP URL's scheme and host with port, the host of either form of SSH URL, and the repository
	// path.
	webRemote = regexp.MustCompile(`^(?:(https?://)(?:[^/]*@)?([\w.-]+(?::\d+)?)/|` +
		`(?:ssh|git)://(?:[^/]*@)?([\w.-]+)(?::\d+)?/|[\w.-]+@([\w.-]+):/?)([\w./-]+?)(?:\.git)?/?$`)
	knownHost = regexp.MustCompile(`(^|\.)(github|gitlab|gitea|forgejo|codeberg)\.\w`)
)

// formatCommitURLPrefix returns the part of a commit's URL before the hash, or "". It omits any credentials in remote.
func formatCommitURLPrefix(remote string) string {
	match := webRemote.FindStringSubmatch(remote)
	if match == nil {
		return ""
	}
	host := strings.TrimPrefix(match[2]+match[3]+match[4], "ssh.")
	prefix := cmp.Or(match[1], "https://") + host + "/" + match[5]
	switch {
	case host == "bitbucket.org":
		return prefix + "/commits/"
	case !knownHost.MatchString(host):
		return ""
	case strings.Contains(host, "gitlab."):
		return prefix + "/-/commit/"
	}
	return prefix + "/commit/"
}
