// Package rocmtest provides fake ROCm distributions for tests: the apt repository, and TheRock's tarballs,
// system packages and wheels. The layouts follow AMD's packaging source. The programs and headers are Debian's.
//
// Release.CreateTheRockFiles returns a complete ROCm, and Files.Write writes it to a directory.
package rocmtest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/testutil"
)

// Files maps paths to contents. A content that starts with Link is the target of a symbolic link.
type Files map[string]string

// Link marks a symbolic link in Files.
const Link = "->"

// AddPrefix returns a copy of f with prefix, such as "./opt/rocm/", before each path.
func (f Files) AddPrefix(prefix string) Files {
	prefixedFiles := Files{}
	for name, content := range f {
		prefixedFiles[prefix+name] = content
	}
	return prefixedFiles
}

// MergeFiles returns the union of f and others. For a duplicate path, the last content takes precedence.
func (f Files) MergeFiles(others ...Files) Files {
	all := maps.Clone(f)
	for _, other := range others {
		maps.Copy(all, other)
	}
	return all
}

// Write creates the files under dir. Each is executable.
func (f Files) Write(tb testing.TB, dir string) {
	tb.Helper()
	for name, content := range f {
		path := filepath.Join(dir, name)
		testutil.Must(tb, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(content, Link); isLink {
			testutil.Must(tb, os.Symlink(target, path))
		} else {
			testutil.Must(tb, proc.WriteFile(path, []byte(content), 0o755))
		}
	}
}

// CreateTarball returns the files as a .tar.gz.
func (f Files) CreateTarball(tb testing.TB) string {
	tb.Helper()
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		content := f[name]
		header := &tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}
		if target, isLink := strings.CutPrefix(content, Link); isLink {
			header.Typeflag, header.Linkname, header.Size, content = tar.TypeSymlink, target, 0, ""
		}
		testutil.Must(tb, w.WriteHeader(header))
		_, err := w.Write([]byte(content))
		testutil.Must(tb, err)
	}
	testutil.Must(tb, w.Close())
	return compressGzip(tb, archive.String())
}

// CreateDeb returns the files as a Debian package.
func (f Files) CreateDeb(tb testing.TB) string {
	tb.Helper()
	archive := bytes.NewBufferString("!<arch>\n")
	for _, member := range [][2]string{
		{"debian-binary", "2.0\n"}, {"control.tar.gz", Files{}.CreateTarball(tb)}, {"data.tar.gz", f.CreateTarball(tb)},
	} {
		size := len(member[1])
		fmt.Fprintf(archive, "%-16s%-12d%-6d%-6d%-8d%-10d`\n", member[0], 0, 0, 0, 644, size)
		archive.WriteString(member[1] + "\n"[:size%2])
	}
	return archive.String()
}

func compressGzip(tb testing.TB, content string) string {
	tb.Helper()
	var compressedArchive bytes.Buffer
	w, _ := gzip.NewWriterLevel(&compressedArchive, gzip.BestSpeed)
	_, err := w.Write([]byte(content))
	testutil.Must(tb, errors.Join(err, w.Close()))
	return compressedArchive.String()
}

// readSystemFile returns the content of an installed file.
func readSystemFile(tb testing.TB, path string) string {
	tb.Helper()
	content, err := os.ReadFile(path)
	requireInstalled(tb, err)
	return string(content)
}

// findSystemPath returns the first installed path that matches pattern.
func findSystemPath(tb testing.TB, pattern string) string {
	tb.Helper()
	paths, _ := filepath.Glob(pattern)
	if len(paths) == 0 {
		requireInstalled(tb, errors.New(pattern+" is not installed"))
	}
	return paths[0]
}

// readSystemTree returns the files under the first directory that matches pattern.
func readSystemTree(tb testing.TB, pattern string) Files {
	tb.Helper()
	dir, files := findSystemPath(tb, pattern), Files{}
	testutil.Must(tb, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if target, err := os.Readlink(filepath.Join(dir, name)); err == nil {
			files[name] = Link + target
			return nil
		}
		if err == nil && !entry.IsDir() {
			files[name] = readSystemFile(tb, filepath.Join(dir, name))
		}
		return err
	}))
	return files
}

// requireInstalled skips the test if err reports a missing dependency. In CI it fails the test instead.
func requireInstalled(tb testing.TB, err error) {
	tb.Helper()
	if err != nil && os.Getenv("CI") != "true" {
		tb.Skip(err)
	}
	testutil.Must(tb, err)
}
