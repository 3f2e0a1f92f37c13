package built

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"
	"time"
)

func TestEvictionKeepsOtherDirectories(t *testing.T) {
	store, files := &Store{Dir: t.TempDir()}, fstest.MapFS{}
	entry := filepath.Base(store.entryDir(BuildRequest{Commit: "0123abcd"}))
	receivedEntry := "received-" + computeShortHash("")
	for _, name := range []string{entry, "work-" + Recipe{}.Key(), receivedEntry, "gcc", "work-notes"} {
		files[name+"/data.txt"] = &fstest.MapFile{}
	}
	if err := os.CopyFS(store.Dir, files); err != nil {
		t.Fatal(err)
	}
	EvictEntries(store.Dir, time.Now().Add(time.Hour), 0)
	remainingPaths, _ := fs.Glob(os.DirFS(store.Dir), "*/*")
	if !slices.Equal(remainingPaths, []string{"gcc/data.txt", "work-notes/data.txt"}) {
		t.Errorf("the store has %q", remainingPaths)
	}
}
