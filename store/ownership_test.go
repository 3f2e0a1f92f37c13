package store

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

func TestStoreKeepsFilesThatItDidNotWrite(t *testing.T) {
	for name, isCollision := range map[string]bool{
		"blobs/data.txt": false, "blobs/partial-results": false, "blobs/sha256/data.txt": false,
		"blobs/" + strings.Repeat("a", 64): true, "stamp": true, "size": true, "in-use": true,
	} {
		dir := t.TempDir()
		if err := os.CopyFS(dir, fstest.MapFS{name: {Data: []byte("user data")}}); err != nil {
			t.Fatal(err)
		}
		s, err := Open(dir, func(message string) { t.Error(message) })
		if (err != nil) != isCollision {
			t.Fatalf("with %s, Open returns %v", name, err)
		}
		if err == nil {
			for _, err := range []error{s.Clear(), s.Close(), s.EnforceSizeLimit(0)} {
				if err != nil {
					t.Errorf("with %s: %v", name, err)
				}
			}
		}
		if content, err := os.ReadFile(filepath.Join(dir, name)); string(content) != "user data" {
			t.Errorf("%s has %q (%v)", name, content, err)
		}
	}
}
