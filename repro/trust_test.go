package repro

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/rbisect/rbisect/internal/testutil"
)

func TestLoadDetectsAnUntrustedRepro(t *testing.T) {
	const legacyComment = "# From issue.md. This repro is untrusted: run it with --sandbox.\n"
	for settings, expected := range map[string]bool{
		"untrusted: true\n":                  true,
		"{untrusted: true}\n":                true,
		legacyComment + "build: make\n":      true,
		legacyComment + "untrusted: false\n": false,
		"build: echo untrusted\n":            false,
	} {
		root := t.TempDir()
		err := os.CopyFS(root, fstest.MapFS{
			"saved/rbisect.yaml":        {Data: []byte(settings)},
			"saved/t.c":                 {},
			"saved/nested/rbisect.yaml": {Data: []byte("untrusted: false\n")},
			"link":                      {Data: []byte("saved/nested"), Mode: os.ModeSymlink},
		})
		testutil.Must(t, err)
		archive := exec.CommandContext(t.Context(), "tar", "-C", root, "-cf", filepath.Join(root, "saved.tar"), "saved")
		if output, err := archive.CombinedOutput(); err != nil {
			t.Fatalf("tar: %v: %s", err, output)
		}
		for _, path := range []string{"saved", "saved/t.c", "saved/nested", "link", "saved.tar"} {
			r, err := Load(filepath.Join(root, path))
			if err != nil || r.Untrusted != expected {
				t.Errorf("with the settings %q, %s is %+v (%v)", settings, path, r, err)
			}
		}
	}
}
