package toolchain

import (
	"path/filepath"
	"testing"

	"github.com/rbisect/rbisect/internal/probe"
)

func TestDiscoverGCC(t *testing.T) {
	root := createLayout(t,
		"usr/bin/x86_64-linux-gnu-gcc-12", "usr/bin/gcc-12 -> x86_64-linux-gnu-gcc-12", "usr/bin/gcc -> gcc-12",
		"usr/bin/x86_64-linux-gnu-g++-12", "usr/bin/g++-12 -> x86_64-linux-gnu-g++-12", "usr/bin/g++ -> g++-12",
		"usr/bin/c++ -> g++", "usr/bin/gcc-11", "usr/bin/gcc-ar-12", "usr/bin/aarch64-linux-gnu-gcc-13",
		"ccache/ccache", "ccache/gcc -> ccache",
		"store/site/bin/gcc", "store/site/bin/g++", "store/site/lib/gcc/x86_64-pc-linux-gnu/14.2.0/include/a.h",
	)
	s := discoverToolchains(t, root, "usr/bin", "ccache")
	if actual := joinNames(s.ListFamily(GCC)); actual != "gcc-11 gcc-12 site" {
		t.Errorf("found %s", actual)
	}
	if old, _ := s.Get("gcc-11"); old.FindProgram("g++") != "" {
		t.Errorf("gcc-11 has taken %s", old.FindProgram("g++"))
	}
	if defaultGCC, _ := s.FindDefault(GCC, "c++"); defaultGCC.Name != "gcc-12" {
		t.Errorf("c++ is %q", defaultGCC.Name)
	}
	for path, expected := range map[string]string{
		"usr/bin/c++": "gcc-12", "usr/bin/g++-12": "gcc-12", "usr/bin/gcc-11": "gcc-11", "store/site/bin/g++": "site",
		"usr/bin/aarch64-linux-gnu-gcc-13": "", "ccache/gcc": "",
	} {
		if actual, _ := s.ResolveName(filepath.Join(root, path)); actual.Name != expected {
			t.Errorf("%s is of %q", path, actual.Name)
		}
	}
}

func TestCompilerSubstitution(t *testing.T) {
	for _, c := range []struct {
		family, invokedName string
		clangForGCC         bool
		resolvedName        string
		isProvider          bool
	}{
		{GCC, "c++", false, "g++", true},
		{GCC, "clang-19", false, "gcc", true},
		{GCC, "g++-11", true, "g++-11", true},
		{GCC, "/repro/bin/gcc", true, "/repro/bin/gcc", false},
		{Clang, "g++", true, "clang++", true},
		{Clang, "g++", false, "g++", false},
		{ROCm, "gcc", true, "gcc", false},
		{ROCm, "cc", true, "cc", true},
	} {
		toolchain := Toolchain{Family: c.family}
		resolvedName := toolchain.ResolveCompiler(c.invokedName, probe.Edits{ClangForGCC: c.clangForGCC})
		if isProvider := toolchain.IsCompilerProvider(probe.Job{Name: resolvedName}); resolvedName != c.resolvedName ||
			isProvider != c.isProvider {
			t.Errorf("%+v: got %s, %t", c, resolvedName, isProvider)
		}
	}
}
