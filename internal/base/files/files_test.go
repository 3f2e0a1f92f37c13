package files

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func TestRemoveAllRemovesReadOnlyDirectoriesAndFollowsNoLink(t *testing.T) {
	dir, outsideDir := filepath.Join(t.TempDir(), "build"), t.TempDir()
	nestedDir := filepath.Join(dir, "a/b")
	err := errors.Join(
		os.MkdirAll(nestedDir, 0o700), os.Symlink(outsideDir, nestedDir+"/link"), os.Chmod(outsideDir, 0o500),
		os.Chmod(nestedDir, 0o500), os.Chmod(dir+"/a", 0), RemoveAll(dir))
	if _, statErr := os.Stat(dir); err != nil || !errors.Is(statErr, fs.ErrNotExist) {
		t.Errorf("got %v, and then %v", err, statErr)
	}
	if info, err := os.Stat(outsideDir); err != nil || info.Mode().Perm() != 0o500 {
		t.Errorf("the link's target was changed: %v, %v", info, err)
	}
}
