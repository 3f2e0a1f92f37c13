package rocmpath

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// createFiles creates empty files, and symbolic links for the entries of the form "NAME -> TARGET". It returns their
// directory.
func createFiles(t *testing.T, entries ...string) string {
	t.Helper()
	dir := files.RealPath(t.TempDir())
	for _, entry := range entries {
		name, target, isLink := strings.Cut(entry, " -> ")
		path := filepath.Join(dir, name)
		err := os.MkdirAll(filepath.Dir(path), 0o700)
		if err == nil && isLink {
			err = os.Symlink(filepath.Join(dir, target), path)
		} else if err == nil {
			err = os.WriteFile(path, nil, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestRedirect(t *testing.T) {
	dir := createFiles(t, "built/.info/version", "kept/.info/version")
	r := Redirector{To: "/R", ExcludedDirs: []string{dir + "/kept"}}
	for text, expected := range map[string]string{
		"/opt/rocm": "/R",
		"-I/opt/rocm-6.4.1/include -L /opt/rocm/lib":    "-I/R/include -L /R/lib",
		"--rocm-path=/opt/rocm/core-7.14":               "--rocm-path=/R",
		"-Wl,-rpath,/opt/rocm/lib":                      "-Wl,-rpath,/R/lib",
		`list(APPEND PATHS /opt/rocm "/opt/rocm/llvm")`: `list(APPEND PATHS /R "/R/llvm")`,
		"${ROCM_PATH:-/opt/rocm}/bin/hipcc":             "${ROCM_PATH:-/R}/bin/hipcc",
		"CPATH=/usr/include:/opt/rocm/include":          "CPATH=/usr/include:/R/include",
		"/env/site-packages/_rocm_sdk_devel/lib/cmake":  "/R/lib/cmake",
		"ROOT := " + dir + "/built\n":                   "ROOT := /R\n",

		"/opt/rocm-examples /opt/rocmfoo /usr/opt/rocm $(DESTDIR)/opt/rocm": "",
		"/opt/rocm-$VERSION /opt/rocm${SUFFIX}":                             "",
		"-DCMAKE_INSTALL_PREFIX=/opt/rocm --prefix /opt/rocm":               "",
		`set(CMAKE_INSTALL_PREFIX "/opt/rocm")`:                             "",
		"-I" + dir + "/kept/include -I" + dir + "/other":                    "",
	} {
		if expected == "" {
			expected = text
		}
		if actual := r.RedirectPaths(text); actual != expected {
			t.Errorf("%q: got %q, expected %q", text, actual, expected)
		}
	}
	if actual := (Redirector{}).RedirectPaths("/opt/rocm"); actual != "/opt/rocm" {
		t.Errorf("the zero value gives %q", actual)
	}
}

func TestFindForeignFile(t *testing.T) {
	dir := createFiles(t,
		"own/.info/version", "own/include/hip/a.h", "own/include/b.h -> core/include/b.h", "own/llvm -> core/llvm",
		"core/.info/version", "core/include/b.h", "core/llvm/bin/clang-23",
		"other/.info/version", "other/include/hip/a.h", "other/amdgcn/bitcode/ocml.bc", "other/llvm/bin/clang-19",
		"other/lib/cmake/hip/hip-config.cmake", "other/lib/libamdhip64.so", "project/include/c.h")
	rocm := toolchain.Toolchain{Root: dir + "/own"}
	for file, isForeign := range map[string]bool{
		"own/include/hip/a.h": false, "core/include/b.h": false, "core/llvm/bin/clang-23": false,
		"other/.info/version": false, "other/lib/libamdhip64.so": false, "project/include/c.h": false,
		"other/include/hip/a.h": true, "other/amdgcn/bitcode/ocml.bc": true, "other/llvm/bin/clang-19": true,
		"other/lib/cmake/hip/hip-config.cmake": true,
	} {
		files := []string{filepath.Join(dir, file)}
		if actual := FindForeignFile(rocm, files, nil); (actual != "") != isForeign {
			t.Errorf("%s: got %q", file, actual)
		}
		if actual := FindForeignFile(rocm, files, []string{dir + "/other"}); actual != "" {
			t.Errorf("%s is foreign though its ROCm is allowed", file)
		}
	}
}

func TestSystemHIPIsForeignOnlyIfReleaseHasHIP(t *testing.T) {
	const header = "/usr/include/hip/hip_runtime.h"
	dir := createFiles(t, "whole/include/hip/hip_runtime.h", "compiler-only/bin/amdclang")
	for root, expected := range map[string]bool{dir + "/whole": true, dir + "/compiler-only": false} {
		if actual := isShadowedBySystem(header, toolchain.Toolchain{Root: root}); actual != expected {
			t.Errorf("%s: got %t", root, actual)
		}
	}
}
