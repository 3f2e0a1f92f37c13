package install

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/testutil"
)

func computeChecksum(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

// A server serves files on loopback, with ranges and ETags. Every URL of its installer refers to it.
type server struct {
	url string
	in  *Installer

	mu     sync.Mutex
	files  map[string][]byte
	faults []http.HandlerFunc // each handles one request, before files are served again
	ranges []string           // the Range header of each request
}

func newServer(t *testing.T, faults ...http.HandlerFunc) *server {
	t.Helper()
	s := &server{files: map[string][]byte{}, faults: faults}
	listener := httptest.NewServer(s)
	t.Cleanup(listener.Close)
	s.url = listener.URL
	s.in = New(Config{
		Dir:    filepath.Join(t.TempDir(), "toolchains"),
		AptURL: s.url + "/apt", AptKey: s.url + "/key", TarballURL: s.url + "/stable", NightlyURL: s.url + "/nightly",
		CondaChannel: s.url + "/conda",
	}, func(string) {})
	return s
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ranges = append(s.ranges, r.Header.Get("Range"))
	content, found := s.files[r.URL.Path]
	serveFile := func(w http.ResponseWriter, r *http.Request) { serveContent(w, r, content) }
	if len(s.faults) > 0 {
		serveFile, s.faults = s.faults[0], s.faults[1:]
	} else if !found {
		serveFile = http.NotFound
	}
	serveFile(w, r)
}

func serveContent(w http.ResponseWriter, r *http.Request, content []byte) {
	w.Header().Set("ETag", `"`+computeChecksum(content)+`"`)
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}

// addFile serves content at path, and returns its URL.
func (s *server) addFile(path string, content []byte) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files[path] = content
	return s.url + path
}

func (s *server) requestedRanges() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.ranges)
}

// createTar archives entries of the form "name=content", "name -> symlink target" or "name == hard link target".
func createTar(t *testing.T, entries ...string) []byte {
	t.Helper()
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, entry := range entries {
		name, content, _ := strings.Cut(entry, "=")
		header := &tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}
		for arrow, kind := range map[string]byte{" -> ": tar.TypeSymlink, " == ": tar.TypeLink} {
			if name, target, isLink := strings.Cut(entry, arrow); isLink {
				header, content = &tar.Header{Name: name, Typeflag: kind, Linkname: target}, ""
			}
		}
		testutil.Must(t, w.WriteHeader(header))
		_, err := w.Write([]byte(content))
		testutil.Must(t, err)
	}
	testutil.Must(t, w.Close())
	return archive.Bytes()
}
