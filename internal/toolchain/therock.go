package toolchain

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/compiler/llvm"
)

// TheRock's wheels install ROCm in these directories of site-packages. The core wheel has the compiler. "rocm-sdk init"
// unpacks the devel wheel into a complete ROCm, whose files are mostly links to the core wheel's.
const (
	coreWheel  = "_rocm_sdk_core"
	develWheel = "_rocm_sdk_devel"
)

// resolveInstallationRoot returns the root of the ROCm that dir redirects to, or else dir.
func resolveInstallationRoot(dir string) string {
	if root := resolveConsoleScript(filepath.Join(dir, "bin", llvm.Hipcc)); root != "" {
		return root
	}
	if develDir := findSiblingWheel(dir, coreWheel, develWheel); develDir != "" {
		return develDir
	}
	// With TheRock's system packages, /opt/rocm contains symbolic links into one /opt/rocm/core-X.Y.
	linkedRoot := filepath.Dir(resolveSymlinks(filepath.Join(dir, "bin")))
	sharesHeaders := resolveSymlinks(filepath.Join(dir, "include")) == resolveSymlinks(filepath.Join(linkedRoot,
		"include"))
	if sharesHeaders && !exists(filepath.Join(dir, ".info/version")) &&
		exists(filepath.Join(linkedRoot, ".info/version")) {
		return linkedRoot
	}
	return dir
}

// findSiblingWheel returns the directory of siblingName next to dir, if dir is the wheel wheelName, or else "". Both
// names may have a build-specific suffix.
func findSiblingWheel(dir, wheelName, siblingName string) string {
	suffix, isWheel := strings.CutPrefix(filepath.Base(dir), wheelName)
	sibling := filepath.Join(filepath.Dir(dir), siblingName+suffix)
	if isWheel && exists(filepath.Join(sibling, "bin")) {
		return sibling
	}
	return ""
}

var pythonPath = regexp.MustCompile(`/[^\s"']*/python[\d.]*\b`)

// resolveConsoleScript returns the root of the ROCm that program runs if it is a console script of the core wheel, or
// else "".
func resolveConsoleScript(program string) string {
	script := readScript(program)
	if !strings.Contains(script, "rocm_sdk_core._cli") {
		return ""
	}
	prefix := filepath.Dir(filepath.Dir(resolveSymlinks(program)))
	coreBinDirs := globUnder(prefix, "lib*/python*/*-packages/"+coreWheel+"*/bin")
	if len(coreBinDirs) == 0 {
		return ""
	}
	// Several versions of Python may share a prefix such as ~/.local.
	python := filepath.Base(resolveSymlinks(pythonPath.FindString(script)))
	i := slices.IndexFunc(coreBinDirs,
		func(coreBinDir string) bool { return strings.Contains(coreBinDir[len(prefix):], "/"+python+"/") })
	coreBinDir := resolveSymlinks(filepath.Dir(coreBinDirs[max(i, 0)]))
	if develDir := findSiblingWheel(coreBinDir, coreWheel, develWheel); develDir != "" {
		return develDir
	}
	return coreBinDir
}

// readWheelVersion returns the version of the wheel that root belongs to, or "".
func readWheelVersion(root string) string {
	if name := filepath.Base(root); !strings.HasPrefix(name, coreWheel) && !strings.HasPrefix(name, develWheel) {
		return ""
	}
	for _, metadata := range globUnder(filepath.Dir(root), "rocm_sdk_core-*.dist-info") {
		return versionNumber.FindString(filepath.Base(metadata))
	}
	return ""
}

// globUnder is filepath.Glob for a pattern relative to dir. Metacharacters in dir are literal.
func globUnder(dir, pattern string) []string {
	paths, _ := fs.Glob(os.DirFS(dir), pattern)
	for i, path := range paths {
		paths[i] = filepath.Join(dir, path)
	}
	return paths
}
