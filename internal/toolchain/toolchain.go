// Package toolchain finds the compilers on this machine.
package toolchain

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/probe"
)

// These constants are the built-in values of Toolchain.Family.
const (
	ROCm  = "rocm"
	Clang = "clang"
	GCC   = "gcc"
)

// A Toolchain supplies every tool that a build invokes.
type Toolchain struct {
	Name    string `json:"name"`
	Family  string `json:"family"`
	Version string `json:"version,omitempty"`
	Root    string `json:"root"`
	// SameAs names a previously discovered toolchain that is the same installation.
	SameAs string `json:"same_as,omitempty"`

	// Tools maps tool names to program paths. Any other tool is searched for in BinDirs.
	Tools   map[string]string `json:"tools"`
	BinDirs []string          `json:"bin_dirs,omitempty"`
	Env     []string          `json:"env,omitempty"`
	// SetupEnv is the subset of Env that the user specified at install time. A command in a report must also set it.
	SetupEnv []string `json:"-"`
	// HIPFlags lists the flags that specify HIP's location, for a clang that cannot detect it.
	HIPFlags []string `json:"hip_flags,omitempty"`
	// HIPLangDir is the directory of CMake's hip-lang package, if that is outside CMake's search path.
	HIPLangDir string `json:"hip_lang_dir,omitempty"`

	// Built is the installation prefix of a compiler that was built from source, or "". Release then names the
	// toolchain that supplies the other components, such as HIP's headers.
	Built   string `json:"built,omitempty"`
	Release string `json:"release,omitempty"`

	// Dialect is set for a toolchain of a plugin's family. Files lists the other files that its results depend on.
	Dialect *probe.Dialect `json:"dialect,omitempty"`
	Files   []string       `json:"files,omitempty"`
}

// FindProgram returns the path of tool, or "".
func (t Toolchain) FindProgram(tool string) string {
	if program, ok := t.Tools[tool]; ok {
		return program
	} else if t.Built != "" && (llvm.IsCompiler(tool) || tool == llvm.CC1) {
		return "" // never fall back to the release's compiler for a source build
	}
	return findProgram(t.BinDirs, tool)
}

// FindDialect returns the dialect of the program called name, or nil.
func (t Toolchain) FindDialect(name string) *probe.Dialect {
	if t.Dialect != nil && t.Dialect.Tool == name {
		return t.Dialect
	}
	return nil
}

// containsProgram reports whether program resolves to one of the toolchain's programs.
func (t Toolchain) containsProgram(program string) bool {
	resolvedPath := resolveSymlinks(program)
	return slices.ContainsFunc(slices.Collect(maps.Values(t.Tools)), newPathMatcher(resolvedPath)) ||
		slices.ContainsFunc(t.BinDirs, newPathMatcher(filepath.Dir(resolvedPath)))
}

// newPathMatcher returns a predicate that reports whether a path resolves to resolvedPath. One stat call rejects most
// paths, and is much faster than resolving each symbolic link.
func newPathMatcher(resolvedPath string) func(path string) bool {
	expected, expectedErr := os.Stat(resolvedPath)
	return func(path string) bool {
		info, err := os.Stat(path)
		return (expectedErr != nil || err == nil && os.SameFile(info, expected)) && resolveSymlinks(path) == resolvedPath
	}
}

// ToCompilerToolchain returns the subset of t that a compiler family needs to run a command.
func (t Toolchain) ToCompilerToolchain() compiler.Toolchain {
	return compiler.Toolchain{Program: t.FindProgram, HIPFlags: t.HIPFlags}
}

// ResourceDir returns the directory of clang's built-in headers and runtimes, or "" if the toolchain has no clang.
func (t Toolchain) ResourceDir() string {
	clang, err := filepath.EvalSymlinks(t.FindProgram(llvm.CC1))
	if err != nil {
		return ""
	}
	return filepath.Join(filepath.Dir(clang), "../lib/clang")
}

// Compare orders toolchains by family, and then from oldest to newest.
func Compare(a, b Toolchain) int {
	return cmp.Or(
		cmp.Compare(a.Family, b.Family), CompareVersions(a.Version, b.Version), compareNaturally(a.Name, b.Name))
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// findProgram returns the path of the first of names that is executable in one of dirs, or "".
func findProgram(dirs []string, names ...string) string {
	for _, name := range names {
		for _, dir := range dirs {
			if path := filepath.Join(dir, name); isProgram(path) {
				return path
			}
		}
	}
	return ""
}

func resolveSymlinks(path string) string {
	if resolvedPath, err := filepath.EvalSymlinks(path); err == nil {
		return resolvedPath
	}
	return path
}
