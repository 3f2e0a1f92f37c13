package repro

import (
	"archive/tar"
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/testutil"
)

func FuzzSettings(f *testing.F) {
	f.Add([]byte("version: 1\nbuild: [cc, t.c]\ngood: 6.10\nchoices: {a: {b: &b {env: {X: y}}, c: *b}}\ntimeout: 3s"))
	f.Add([]byte("&a {choices: *a}"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if _, err := loadSettings(fstest.MapFS{settingsFile: {Data: text}}, "."); err != nil &&
			hint.ExtractFromError(err) == "" {
			t.Errorf("%v has no hint", err)
		}
	})
}

func FuzzArchive(f *testing.F) {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	entries := fstest.MapFS{"top/a/t.c": {Data: []byte("int x;")}, "top/link": {Data: []byte("a"), Mode: fs.ModeSymlink}}
	testutil.Must(f, errors.Join(writer.AddFS(entries), writer.Close()))
	f.Add(archive.Bytes())
	f.Add([]byte("PK\x05\x06" + string(make([]byte, 18))))
	f.Fuzz(func(t *testing.T, content []byte) {
		file := filepath.Join(t.TempDir(), "repro.tar")
		testutil.Must(t, os.WriteFile(file, content, 0o600))
		if r, err := Load(file); err == nil && !files.ContainsPath(filepath.Dir(file), r.Dir) {
			t.Errorf("Dir %s is outside the archive's directory", r.Dir)
		}
	})
}
