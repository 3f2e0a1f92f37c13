package main

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/toolchain/rocmtest"
)

// A mirror serves an apt repository and an index of tarballs on loopback, with the same layout as AMD's.
type mirror struct {
	*testbed
	url    string
	signer rocmtest.Key

	mu       sync.Mutex
	files    map[string][]byte
	requests []string
	// truncatedPath is the path whose next response is truncated at half its size.
	truncatedPath string
}

func newMirror(t *testing.T) *mirror {
	t.Helper()
	m := &mirror{testbed: &testbed{TB: t, dir: t.TempDir()}, files: map[string][]byte{}}
	server := httptest.NewServer(m)
	t.Cleanup(server.Close)
	m.url, m.signer = server.URL, m.newKey("key.gpg")
	return m
}

func (m *mirror) newKey(file string) rocmtest.Key {
	key, publicKey := rocmtest.NewKey(m)
	m.writeFile(file, publicKey)
	return key
}

func (m *mirror) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.requests = append(m.requests, strings.TrimSpace(r.Method+" "+r.URL.Path+" "+r.Header.Get("Range")))
	content, found := m.files[r.URL.Path]
	w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	switch {
	case !found:
		http.NotFound(w, r)
	case r.URL.Path == m.truncatedPath && r.Method == http.MethodGet:
		m.truncatedPath = ""
		w.Header().Set("Content-Length", fmt.Sprint(len(content)))
		_, _ = w.Write(content[:len(content)/2])
	default:
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}
}

func (m *mirror) putFile(path, content string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.files[path] = []byte(content)
}

func (m *mirror) appendToFile(path, text string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.files[path] = append(m.files[path], text...)
}

func (m *mirror) truncateNextDownload(path string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.truncatedPath = path
}

// countRequests counts the requests whose method, path and range contain every one of the texts.
func (m *mirror) countRequests(substrings ...string) (count int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, request := range m.requests {
		if !slices.ContainsFunc(substrings, func(text string) bool { return !strings.Contains(request, text) }) {
			count++
		}
	}
	return count
}

// buildMinimalROCm returns the files of a ROCm release that contains only a copy of Debian's clang.
func (m *mirror) buildMinimalROCm(version string, llvmVersion int) rocmtest.Files {
	clang, err := os.ReadFile(fmt.Sprintf("/usr/lib/llvm-%d/bin/clang", llvmVersion))
	if err != nil && os.Getenv("CI") != "true" {
		m.Skip(err)
	} else if err != nil {
		m.Fatal(err)
	}
	return rocmtest.Files{
		".info/version":        version,
		"lib/llvm/bin/clang":   string(clang),
		"lib/llvm/bin/clang++": rocmtest.Link + "clang",
		"lib/llvm/lib":         fmt.Sprintf("%s/usr/lib/llvm-%d/lib", rocmtest.Link, llvmVersion),
	}
}

// publishRelease adds a small release to the apt repository. If llvmVersion is 0, the release is listed but has no
// files.
func (m *mirror) publishRelease(version string, llvmVersion int) {
	if llvmVersion == 0 {
		m.publishPackages(version, nil)
		return
	}
	m.publishPackages(version, map[string]rocmtest.Files{
		"rocm-llvm": m.buildMinimalROCm(version, llvmVersion),
		"hipcc":     {"bin/amdclang": rocmtest.Link + "/opt/rocm-" + version + "/lib/llvm/bin/clang"},
		"rocblas":   {"lib/librocblas.so": "large"},
	})
}

func (m *mirror) publishPackages(version string, packages map[string]rocmtest.Files) {
	directory := strings.TrimSuffix(version, ".0")
	m.appendToFile("/apt/", fmt.Sprintf("<a href=\"%s/\">%[1]s/</a>\n", directory))
	for name, content := range rocmtest.NewAptRepository(m, m.signer, version, packages) {
		m.putFile("/apt/"+directory+"/"+name, content)
	}
}

// startRbisect runs a command with the mirror's URLs, and a data directory that all commands share.
func (m *mirror) startRbisect(args ...string) *process {
	return m.startProcess(append([]string{
		"RBISECT_CLUSTER=", "RBISECT_DATA_DIR=" + filepath.Join(m.dir, "data"),
		"RBISECT_APT_URL=" + m.url + "/apt", "RBISECT_APT_KEY=key.gpg",
		"RBISECT_TARBALL_URL=" + m.url + "/tarball", "RBISECT_NIGHTLY_URL=" + m.url + "/nightly", "rbisect",
	}, args...)...)
}

func (m *mirror) listInstalled() []string {
	entries, _ := filepath.Glob(filepath.Join(m.dir, "data/toolchains/[^.]*"))
	for i, entry := range entries {
		entries[i] = filepath.Base(entry)
	}
	return entries
}
