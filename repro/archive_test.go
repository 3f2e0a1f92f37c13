package repro

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/rbisect/rbisect/internal/testutil"
)

func createTar(t *testing.T, names ...string) []byte {
	t.Helper()
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, name := range names {
		err := w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len("axes: opt"))})
		if _, writeErr := io.WriteString(w, "axes: opt"); errors.Join(err, writeErr) != nil {
			t.Fatal(err, writeErr)
		}
	}
	testutil.Must(t, w.Close())
	return archive.Bytes()
}

func loadArchiveBytes(t *testing.T, name string, content []byte) (*Repro, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	testutil.Must(t, os.WriteFile(path, content, 0o600))
	return Load(path)
}

func TestCompressedArchives(t *testing.T) {
	for name, compressor := range map[string]func(io.Writer) (io.WriteCloser, error){
		"r.tgz":     func(w io.Writer) (io.WriteCloser, error) { return gzip.NewWriterLevel(w, gzip.BestSpeed) },
		"r.tar.xz":  func(w io.Writer) (io.WriteCloser, error) { return xz.NewWriter(w) },
		"r.tar.zst": func(w io.Writer) (io.WriteCloser, error) { return zstd.NewWriter(w) },
	} {
		var archive bytes.Buffer
		w, err := compressor(&archive)
		testutil.Must(t, err)
		_, err = w.Write(createTar(t, "./bug/rbisect.yaml", "./bug/src/t.hip", "__MACOSX/bug/._t.hip"))
		testutil.Must(t, errors.Join(err, w.Close()))
		r, err := loadArchiveBytes(t, name, archive.Bytes())
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if _, err := fs.Stat(r.Files, "src/t.hip"); err != nil || filepath.Base(r.Dir) != "bug" || len(r.Settings.Axes) != 1 {
			t.Errorf("%s: Load returned %+v, %v", name, r, err)
		}
	}
}

func TestArchiveRejectsPathTraversal(t *testing.T) {
	if _, err := loadArchiveBytes(t, "r.tar", createTar(t, "a/../../t.c")); err == nil ||
		!strings.Contains(err.Error(), "outside") {
		t.Errorf("unexpected result: %v", err)
	}
}
