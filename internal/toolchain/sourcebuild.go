package toolchain

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/compiler/llvm"
)

// deviceLibDirs lists the locations of the device libraries, relative to a release's root.
var deviceLibDirs = []string{
	"amdgcn/bitcode", "lib/llvm/amdgcn/bitcode", "lib/llvm/lib/clang/*/lib/amdgcn/bitcode",
	"llvm/lib/clang/*/amdgcn/bitcode",
}

// DescribeSourceBuild describes the compiler that was built from source and installed in prefix. release supplies the
// missing parts: hipcc, HIP's headers, the device libraries and helper programs. It never supplies a compiler.
func DescribeSourceBuild(prefix string, release Toolchain) Toolchain {
	t, _ := DescribeRoot(prefix)
	bin := filepath.Join(prefix, "bin")
	if !slices.Contains(t.BinDirs, bin) {
		t.BinDirs = append(t.BinDirs, bin)
	}
	t.Built, t.Release, t.Version = prefix, release.Name, ""
	if t.Family != Clang || release.Family != Clang && release.Family != ROCm {
		return t
	}
	t.Tools, t.BinDirs = maps.Clone(t.Tools), slices.Concat(t.BinDirs, release.BinDirs)
	t.Env, t.SetupEnv = slices.Clone(release.Env), release.SetupEnv
	t.HIPFlags, t.HIPLangDir = slices.Clone(release.HIPFlags), release.HIPLangDir
	if release.Family != ROCm {
		return t
	}
	t.Family, t.Root, t.Version = ROCm, release.Root, release.Version
	if clang := t.Tools[llvm.CC1]; clang != "" && release.Tools[llvm.Hipcc] != "" {
		t.Tools[llvm.Hipcc] = release.Tools[llvm.Hipcc]
		t.Env = append(t.Env, "HIP_CLANG_PATH="+filepath.Dir(clang))
	}
	// The release's clang derives these paths from its location, so a clang in prefix needs them as flags.
	if !slices.ContainsFunc(t.HIPFlags, func(flag string) bool { return strings.HasPrefix(flag, "--rocm-path=") }) {
		t.HIPFlags = append(t.HIPFlags, "--rocm-path="+t.Root)
		for _, pattern := range deviceLibDirs {
			if dirs := globUnder(t.Root, pattern); len(dirs) > 0 {
				t.HIPFlags = append(t.HIPFlags, deviceLibsFlag+dirs[0])
				break
			}
		}
	}
	return t
}
