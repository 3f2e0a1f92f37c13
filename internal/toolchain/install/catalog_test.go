package install

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/internal/toolchain/rocmtest"
)

// newCatalog serves three indexes for each release line, which partition the releases as AMD's do.
func newCatalog(t *testing.T) *server {
	t.Helper()
	s := newServer(t)
	addIndex := func(path string, tarballs ...string) string {
		for i, tarball := range tarballs {
			family, version, _ := strings.Cut(tarball, " ")
			tarballs[i] = rocmtest.FormatTarballName(family, version)
		}
		page := rocmtest.FormatTarballIndex(append(tarballs, "therock-dist-windows-multiarch-7.8.0.tar.gz")...)
		return s.addFile(path, []byte(page))
	}
	s.addFile("/apt/", []byte(`<a href="7.2/"><a href="/apt/6.2.1/"><a href="latest/"><a href="7.0_rc1/">`))
	s.in.TarballURL = strings.Join([]string{
		addIndex("/stable/core/", "multiarch 10.0.0", "multiarch-tests 10.0.0", "gfx950-dcgpu 10.1.0"),
		addIndex("/stable/multi-arch/", "multiarch 7.13.0", "multiarch 7.14.1", "gfx94X-dcgpu-tests 7.14.1"),
		addIndex("/stable/family/", "gfx1151 7.9.0", "gfx94X-dcgpu 7.9.0", "gfx94X-dcgpu 7.13.0"),
	}, ",")
	s.in.NightlyURL = strings.Join([]string{
		addIndex("/nightly/core/", "multiarch 10.1.0a20260823", "multiarch 10.1.0a20260811+bkc.20260814"),
		addIndex("/nightly/multi-arch/", "multiarch 7.15.0a20260701", "multiarch 7.14.0.dev0+13caf791"),
		addIndex("/nightly/family/", "gfx110X-all 7.10.0a20251101", "gfx110X-dgpu 7.9.0rc20251008"),
	}, ", ")
	return s
}

func joinNames(releases []Release) string {
	var names []string
	for _, release := range releases {
		names = append(names, release.Name)
	}
	return strings.Join(names, " ")
}

func TestAvailableMergesTheIndexes(t *testing.T) {
	s := newCatalog(t)
	for line, expected := range map[Line]string{
		ROCm:    "rocm-6.2.1 rocm-7.2.0 rocm-7.9.0 rocm-7.13.0 rocm-7.14.1 rocm-10.0.0 rocm-10.1.0",
		Nightly: "rocm-7.9.0rc20251008 rocm-7.10.0a20251101 rocm-7.15.0a20260701 rocm-10.1.0a20260823",
	} {
		if actual, err := s.in.ListReleases(t.Context(), line); err != nil || joinNames(actual) != expected {
			t.Errorf("%s: got %s, %v", line, joinNames(actual), err)
		}
	}
}

func TestUnreadableIndexIsAnError(t *testing.T) {
	for _, c := range []struct{ path, page, message, missingRelease string }{
		{"/apt/", "", "/apt/: 404", "rocm-7.2.0"},
		{"/stable/multi-arch/", "", "/multi-arch/: 404", "rocm-7.14.1"},
		{"/stable/core/", "<html>Sign in</html>", "/core/ lists no release", "rocm-10.0.0"},
	} {
		s := newCatalog(t)
		s.addFile(c.path, []byte(c.page))
		if c.page == "" {
			delete(s.files, c.path)
		}
		actual, err := s.in.ListReleases(t.Context(), ROCm)
		if !strings.Contains(fmt.Sprint(err), c.message) || errors.Is(err, ErrNotFound) {
			t.Errorf("without %s: the error is %v", c.path, err)
		}
		if !strings.Contains(joinNames(actual), "rocm-7.9.0") || strings.Contains(joinNames(actual), c.missingRelease) {
			t.Errorf("without %s: got %s", c.path, joinNames(actual))
		}
		if _, err := s.in.FindRelease(t.Context(), c.missingRelease); !strings.Contains(fmt.Sprint(err), c.message) {
			t.Errorf("without %s: finding %s gives %v", c.path, c.missingRelease, err)
		}
	}
}

func TestUnreadableIndexAffectsOnlyOverlappingRanges(t *testing.T) {
	s := newServer(t)
	for argument, expected := range map[string][3]bool{
		"rocm-5.7..7.2":          {false, false, false},
		"rocm-7.2..7.9":          {false, true, true},
		"rocm-7.14..10.0":        {true, true, true},
		"rocm-10..10.1":          {true, false, false},
		"2025-11-01..2026-08-22": {false, true, true},
		"2026-08-22..2026-08-23": {true, true, true},
		"2026-08-23..2026-09-30": {true, false, false},
	} {
		span, err := ParseSpan(argument)
		testutil.Must(t, err)
		for i, index := range map[Line][]tarballIndex{ROCm: stableIndexes, Nightly: nightlyIndexes}[span.Line] {
			index.indexURL = s.url + "/gone"
			if _, err := s.in.listTarballs(t.Context(), []tarballIndex{index}, span); (err != nil) != expected[i] {
				t.Errorf("%s, without index %d: %v", argument, i, err)
			}
		}
	}
}

func TestFind(t *testing.T) {
	s := newCatalog(t)
	for _, c := range []struct{ name, gpuFamily, expected string }{
		{"rocm-7.9.0", "", "/stable/family/therock-dist-linux-gfx94X-dcgpu-7.9.0.tar.gz"},
		{"rocm-7.9", "gfx1151", "/stable/family/therock-dist-linux-gfx1151-7.9.0.tar.gz"},
		{"rocm-7.13", "", "/stable/family/therock-dist-linux-gfx94X-dcgpu-7.13.0.tar.gz"},
		{"rocm-7.14.1", "", "/stable/multi-arch/therock-dist-linux-multiarch-7.14.1.tar.gz"},
		{"rocm-10.0", "gfx1151", "/stable/core/therock-dist-linux-multiarch-10.0.0.tar.gz"},
		{"rocm-10.1", "", "/stable/core/therock-dist-linux-gfx950-dcgpu-10.1.0.tar.gz"},
		{"rocm-10.1", "gfx1151", "there is no release"},
		{"rocm-10.1.0a20260823", "", "/nightly/core/therock-dist-linux-multiarch-10.1.0a20260823.tar.gz"},
		{"rocm-7.9.0rc20251008", "", "/nightly/family/therock-dist-linux-gfx110X-dgpu-7.9.0rc20251008.tar.gz"},
		{"clang-18", "", "clangxx=18"},
		{"rocm-6.2.1", "", "there is no release"}, // its directory is listed, but has no packages
		{"rocm-7.10.0a20251103", "", "there is no release"},
		{"gcc-14", "", "gxx=14"},
		{"icc-14", "", "no release is called"},
	} {
		s.in.GPUFamily = c.gpuFamily
		release, err := s.in.FindRelease(t.Context(), c.name)
		if actual := fmt.Sprint(release.Source, err); !strings.Contains(actual, c.expected) {
			t.Errorf("%s: got %s", c.name, actual)
		}
	}
}

func TestSourceTypeDetection(t *testing.T) {
	s, dir, checksum := newServer(t), t.TempDir(), strings.Repeat("a", 64)
	for _, c := range []struct {
		from, checksum, expected string
	}{
		{"", "", "install.directory"},
		{"file://" + dir, "", "install.directory"},
		{dir + "/t.tar", checksum, "install.tarball"},
		{"apt:" + s.url, "", "install.aptRelease"},
		{"conda:clangxx=18 lld", "", "install.condaPackages"},
		{dir, checksum, "<nil>"},
		{dir + "/t.tar", "abc", "<nil>"},
	} {
		source, err := s.in.ParseSource(c.from, c.checksum)
		if fmt.Sprintf("%T", source) != c.expected || (err != nil) != (source == nil) {
			t.Errorf("%q with the sum %q: got %T, %v", c.from, c.checksum, source, err)
		}
	}
}

// fakeConda prints the parts of conda's output that the installer parses. The real conda would need the network.
const fakeConda = `#!/bin/sh
case "$*" in
search*) echo '[{"version": "18.1.8"}, {"version": "17.0.6"}, {"version": "18.1.0"}]' ;;
*clangxx=99*) echo 'clangxx 99 does not exist' >&2; exit 1 ;;
*--dry-run*) echo '{"actions": {"FETCH": [{"size": 3}, {"size": 4}]}}' ;;
esac
`

func TestCondaOutputIsParsed(t *testing.T) {
	s, program := newServer(t), filepath.Join(t.TempDir(), "micromamba")
	testutil.Must(t, os.WriteFile(program, []byte(fakeConda), 0o700))
	t.Setenv("MAMBA_EXE", program)
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	releases, err := s.in.ListReleases(t.Context(), Clang)
	if err != nil || joinNames(releases) != "clang-17 clang-18" {
		t.Fatalf("got %s, %v", joinNames(releases), err)
	}
	if size, err := releases[0].Source.Size(t.Context()); err != nil || size != 7 {
		t.Errorf("the size is %d, %v", size, err)
	}
	if _, err := s.in.newCondaRelease(Clang, "99").Source.Size(t.Context()); !errors.Is(err, ErrNotFound) {
		t.Errorf("a version that does not exist: %v", err)
	}
}
