package git

import (
	"io/fs"
	"os"
	"slices"
	"testing"
	"testing/fstest"
	"time"
)

func TestRemovingClonesKeepsOtherFiles(t *testing.T) {
	const clone = "0123456789abcdef"
	expected := []string{"fedcba9876543210", "zlib", "zlib.stamp"}
	files := fstest.MapFS{"fedcba9876543210/data.txt": {}, "zlib/data.txt": {}, "zlib.stamp": {}}
	for _, suffix := range []string{"/a.c", ".damaged/a.c", ".partial/a.c", ".stamp", ".size", ".users", ".lock"} {
		files[clone+suffix] = &fstest.MapFile{}
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, files); err != nil {
		t.Fatal(err)
	}
	EvictClones(dir, time.Now().Add(time.Hour), 0)
	err := ClearClones(dir)
	if remainingFiles, _ := fs.Glob(os.DirFS(dir), "*"); err != nil || !slices.Equal(remainingFiles, expected) {
		t.Errorf("the directory has %q (%v)", remainingFiles, err)
	}
}
