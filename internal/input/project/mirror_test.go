package project

import (
	"testing"

	"github.com/rbisect/rbisect/internal/base/files"
)

func newTestMirror() Mirror {
	p := Project{mappings: []PathMapping{{"/u/lib", "/u/lib"}, {"/link", "/u/lib"}, {"/link/repro", "/u/repro"}}}
	return p.NewMirror("/m", "/u/lib/cache", "/u") // "/u" contains a mapping, so it is not excluded
}

func TestRedirectPaths(t *testing.T) {
	for text, expected := range map[string]string{
		"/u/lib":                            "/m/u/lib",
		"cc -I/u/lib/inc -isystem/u/lib":    "cc -I/m/u/lib/inc -isystem/m/u/lib",
		`cc "/u/lib/a b.c" @/u/lib/flags`:   `cc "/m/u/lib/a b.c" @/m/u/lib/flags`,
		"P=/u/lib:/link/bin -Wl,-R,/u/lib;": "P=/m/u/lib:/m/u/lib/bin -Wl,-R,/m/u/lib;",
		"include(/link/repro/a.cmake)":      "include(/m/u/repro/a.cmake)",
		"/u/lib/u/lib /u/lib/cached":        "/m/u/lib/u/lib /m/u/lib/cached",
	} {
		if actual := newTestMirror().RedirectPaths(text); actual != expected ||
			newTestMirror().RedirectPaths(actual) != actual {
			t.Errorf("RedirectPaths(%q) = %q, and then %q", text, actual, newTestMirror().RedirectPaths(actual))
		}
	}
	for _, text := range []string{
		"", "/", "/u/library", "/u/lib-2", "/x/u/lib", "../u/lib", "$TOP/u/lib", "-I/x/u/lib", "/u/lib/cache/clang",
	} {
		if actual := newTestMirror().RedirectPaths(text); actual != text {
			t.Errorf("RedirectPaths(%q) = %q", text, actual)
		}
	}
}

func TestStripCompilerPaths(t *testing.T) {
	for text, expected := range map[string]string{
		"/opt/rocm-6.4.3/bin/hipcc a.hip":                 "hipcc a.hip",
		`CXX="/usr/bin/clang++-16" make`:                  `CXX="clang++-16" make`,
		"$(ROCM_PATH)/llvm/bin/amdclang++ -c":             "amdclang++ -c",
		"set(CMAKE_CXX_COMPILER $ENV{HIP_PATH}/hipcc)":    "set(CMAKE_CXX_COMPILER hipcc)",
		"/usr/bin/opt a.ll | /usr/lib/llvm-19/bin/llc":    "opt a.ll | llc",
		"-DC=/usr/bin/clang -DCXX=${ROCM_HOME}/clang++":   "-DC=clang -DCXX=clang++",
		"CC=/opt/gcc-9/bin/gcc CXX=/usr/bin/g++-12":       "CC=gcc CXX=g++-12",
		"/usr/bin/cc a.c; /usr/bin/c++ a.cpp":             "cc a.c; c++ a.cpp",
		"/usr/bin/gcc a.c; /opt/bin/gcc b.c; hipcc c.hip": "gcc a.c; /opt/bin/gcc b.c; hipcc c.hip",
		`"$ROCM_PATH"/bin/hipcc -c`:                       "hipcc -c",
		`"${ROCM_PATH:-/opt/rocm}/bin/hipcc"`:             `"hipcc"`,
		"for c in /usr/bin/clang /usr/bin/clang-19; do":   "for c in clang clang-19; do",
	} {
		if actual := newTestMirror().StripCompilerPaths(text); actual != expected {
			t.Errorf("StripCompilerPaths(%q) = %q", text, actual)
		}
	}
	for _, text := range []string{
		"/u/lib/build/bin/clang a.c", "./bin/clang", "$BUILD/bin/clang", "/usr/bin/clang-format", "-I /usr/lib/clang/19",
		"ls /var/opt", `"$BUILD"/bin/clang`, "-I /usr/lib/clang",
		"/usr/bin/aarch64-linux-gnu-gcc", "/usr/bin/gcc-ar", "-L /usr/lib/gcc", "-I /usr/include/c++", "/usr/bin/ccache",
	} {
		if actual := newTestMirror().StripCompilerPaths(text); actual != text {
			t.Errorf("StripCompilerPaths(%q) = %q", text, actual)
		}
	}
}

func TestDirectoryContainsPath(t *testing.T) {
	for pair, expected := range map[[2]string]bool{
		{"/a", "/a"}: true, {"/a", "/a/b"}: true, {"/", "/a"}: true,
		{"/a", "/ab"}: false, {"/a/b", "/a"}: false, {"", "/a"}: false,
	} {
		if files.ContainsPath(pair[0], pair[1]) != expected {
			t.Errorf("files.Contains(%q, %q) is not %t", pair[0], pair[1], expected)
		}
	}
}
