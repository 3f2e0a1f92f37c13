package git

import "testing"

func TestFormatCommitURLPrefix(t *testing.T) {
	const github = "https://github.com/ROCm/hip/commit/"
	for remote, expected := range map[string]string{
		"https://github.com/ROCm/hip.git":           github,
		"https://github.com/ROCm/hip/":              github,
		"https://me:secret@github.com/ROCm/hip.git": github,
		"git@github.com:ROCm/hip.git":               github,
		"ssh://git@ssh.github.com:443/ROCm/hip.git": github,
		"git@gitlab.example.org:a/b/c.git":          "https://gitlab.example.org/a/b/c/-/commit/",
		"http://gitea.example.org:3000/a/b":         "http://gitea.example.org:3000/a/b/commit/",
		"git@bitbucket.org:a/b.git":                 "https://bitbucket.org/a/b/commits/",
		"https://git.example.org/a.git":             "",
		"git@github-work:ROCm/hip.git":              "",
		"https://github.com/a/b)[x](y":              "",
		"/srv/github.com/a":                         "",
	} {
		if actual := formatCommitURLPrefix(remote); actual != expected {
			t.Errorf("%s: got %q, expected %q", remote, actual, expected)
		}
	}
}
