package project

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/testutil"
)

func formatDiff(path string) string {
	return "--- " + path + "\n+++ " + path + "\n@@ -1 +1 @@\n-old\n+new\n"
}

// applyPatch returns the files that a patch changes, each as "repro:name=content" or "library:name=content".
func applyPatch(t *testing.T, p *Project, patch string) (string, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "given.patch")
	testutil.Must(t, os.WriteFile(file, []byte(patch), 0o600))
	patchResult, err := p.ApplyPatch(t.Context(), file, p.WorkTree.Commit, t.TempDir())
	var changedFiles string
	for _, file := range p.Repro(patchResult.Repro) {
		if string(file.Data) != "old\n" {
			changedFiles += "repro:" + file.Name + "=" + string(file.Data)
		}
	}
	if patchResult.Revision != "" {
		changes, err := p.Library.DiffCommits(p.WorkTree.Commit, patchResult.Revision)
		testutil.Must(t, err)
		for _, change := range changes {
			content, err := p.Library.Read(change.To.ID)
			testutil.Must(t, err)
			changedFiles += "library:" + change.Path + "=" + string(content)
		}
	}
	return changedFiles, err
}

func TestApplyPatchResolvesPaths(t *testing.T) {
	p := openCheckout(t)
	const header = "library:include/a.h=new\n"
	gitPatch := formatDiff("a/include/a.h")
	for name, c := range map[string]struct{ patch, expected string }{
		"from git":               {gitPatch, header},
		"from another directory": {formatDiff("home/me/lib/include/a.h"), header},
		"from a subdirectory":    {formatDiff("a.h"), header},
		"no last line end":       {strings.TrimSuffix(gitPatch, "\n"), header},
		"UTF-16 with CRLF":       {string(encodeUTF16(t, strings.ReplaceAll(gitPatch, "\n", "\r\n"))), header},
		"of a CRLF file": {
			"--- a/include/dos.h\n+++ b/include/dos.h\n@@ -1 +1 @@\n-old\r\n+new\r\n", "library:include/dos.h=new\r\n",
		},
		"of both":               {formatDiff("a/t.c") + gitPatch, "repro:t.c=new\n" + header},
		"a name that both use":  {formatDiff("a/CMakeLists.txt"), "library:CMakeLists.txt=new\n"},
		"the repro's directory": {formatDiff("a/repro/CMakeLists.txt"), "repro:CMakeLists.txt=new\n"},
		"a new file":            {"--- /dev/null\n+++ b/b.h\n@@ -0,0 +1 @@\n+new\n", "library:b.h=new\n"},
	} {
		if actual, err := applyPatch(t, p, c.patch); err != nil || actual != c.expected {
			t.Errorf("%s: got %q, %v", name, actual, err)
		}
	}
}

func TestInvalidPatchErrorHasHint(t *testing.T) {
	p := openCheckout(t)
	for patch, expected := range map[string]string{
		formatDiff("a/absent.h"):                                  "neither the repro nor the library has absent.h",
		strings.Replace(formatDiff("a/t.c"), "-old", "-other", 1): "does not apply",
		"no patch": "git apply",
	} {
		if _, err := applyPatch(t, p, patch); hint.ExtractFromError(err) == "" || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q: got %v", patch, err)
		}
	}
}
