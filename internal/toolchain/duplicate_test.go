package toolchain

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/toolchain/rocmtest"
)

func TestDistinct(t *testing.T) {
	a, b, c := Toolchain{Name: "a"}, Toolchain{Name: "b", SameAs: "a"}, Toolchain{Name: "c", SameAs: "a"}
	other := Toolchain{Name: "other"}
	for _, test := range []struct {
		all, preferredToolchains []Toolchain
		expected                 string
	}{
		{[]Toolchain{b, a, c, other}, nil, "a other"},
		{[]Toolchain{b, a, c, other}, []Toolchain{other}, "a other"},
		{[]Toolchain{b, a, c, other}, []Toolchain{b}, "b other"},
		{[]Toolchain{b, a, c, other}, []Toolchain{a, b}, "b a other"},
		{[]Toolchain{b, other}, nil, "b other"},
	} {
		if actual := joinNames(RemoveDuplicates(test.all, test.preferredToolchains...)); actual != test.expected {
			t.Errorf("%s, keeping %q: got %s", joinNames(test.all), joinNames(test.preferredToolchains), actual)
		}
	}
}

func TestSymlinkedDirectoryIsDuplicate(t *testing.T) {
	root := createLayout(t, "store/a/bin/hipcc", "store/a/.info/version=7.2.0", "store/latest -> a",
		"store/copy/bin/hipcc", "store/copy/.info/version=7.2.0",
		"store/set-up/"+RecordFile+`={"root": "$ROOT/store/a", "env": ["HIPCC_COMPILE_FLAGS_APPEND=-O1"]}`)
	if actual := joinNames(RemoveDuplicates(discoverToolchains(t, root,
		"absent").ListFamily(ROCm))); actual != "a copy set-up" {
		t.Errorf("the distinct ones are %s", actual)
	}
}

func TestCopyOfTheDistributionsROCm(t *testing.T) {
	t.Setenv("PATH", "/usr/bin")
	for name, c := range map[string]struct {
		change func(rocmtest.Files)
		isSame bool
	}{
		"unchanged": {func(rocmtest.Files) {}, true},
		"version":   {func(f rocmtest.Files) { f[".info/version"] = "10.0.0" }, false},
		"header":    {func(f rocmtest.Files) { f["include/hip/hip_runtime.h"] += "\n" }, false},
		"library":   {func(f rocmtest.Files) { f["include/rocprim/own.hpp"] = "" }, false},
		"bitcode":   {func(f rocmtest.Files) { f["amdgcn/bitcode/ocml.bc"] = "" }, false},
		"hipcc":     {func(f rocmtest.Files) { f["libexec/hipcc.pl"] += "\n" }, false},
		"config":    {func(f rocmtest.Files) { f["llvm/bin/clang.cfg"] = "-O1" }, false},
		"clang":     {func(f rocmtest.Files) { f["llvm/bin/clang"] = rocmtest.Link + "/usr/lib/llvm-19/bin/clang" }, false},
		"flag": {func(f rocmtest.Files) {
			f["bin/amdclang++"] = strings.Replace(f["bin/amdclang++"], `"$@"`, `--offload-new-driver "$@"`, 1)
		}, false},
		"variable": {func(f rocmtest.Files) {
			f["bin/hipcc"] = strings.Replace(f["bin/hipcc"], "export", "export HIPCC_VERBOSE=1", 1)
		}, false},
	} {
		store := resolveSymlinks(t.TempDir())
		root := filepath.Join(store, "copy")
		files := rocmtest.CopyDebianROCm(t, root)
		c.change(files)
		files.Write(t, root)
		systemROCm, found := DiscoverToolchains([]string{store}).FindDefault(ROCm, "hipcc")
		if !found || systemROCm.Root != systemRoot || (systemROCm.SameAs == "copy") != c.isSame {
			t.Errorf("%s: the default ROCm is %+v", name, systemROCm)
		}
	}
}
