package rocmpath

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// buildInputPattern matches the ROCm files that affect a build: headers, device libraries, CMake packages and the
// compiler. Other files are excluded, because compilers read the version file of every installation, and tools may load
// any runtime library.
var buildInputPattern = regexp.MustCompile(`/include/|\.(bc|cmake)$|/bin/clang(-\d+)?$`)

// systemROCmPattern matches the ROCm components that a Linux distribution installs under /usr. The last group that
// matches is the component's directory in AMD's layout, relative to the root or to lib.
var systemROCmPattern = regexp.MustCompile(
	`^/usr/(include/(?:hip|hsa))/|^/usr/lib.*/(amdgcn/bitcode|cmake/(?:hip|hsa|amd|AMD)[^/]*)/`)

// FindForeignFile returns the first of paths that is a build input from a ROCm installation other than t, or "". paths
// must be resolved. It ignores the files under the directories in allowed.
func FindForeignFile(t toolchain.Toolchain, paths, allowed []string) string {
	allowedDirs := listInstallationDirs(t.Root)
	for _, dir := range allowed {
		allowedDirs = append(allowedDirs, listInstallationDirs(dir)...)
	}
	roots := map[string]string{} // caches the installation root of each directory
	for _, file := range paths {
		containsFile := func(dir string) bool { return files.ContainsPath(dir, file) }
		if !buildInputPattern.MatchString(file) || slices.ContainsFunc(allowedDirs, containsFile) {
			continue
		}
		dir := filepath.Dir(file)
		if _, isCached := roots[dir]; !isCached {
			roots[dir] = FindRoot(dir)
		}
		root := roots[dir]
		isInOtherRoot := root != "" && !isSameFile(file, t.Root+strings.TrimPrefix(file, root))
		if isInOtherRoot || isShadowedBySystem(file, t) {
			// Skip a symbolic link, because paths also contains its target.
			if info, err := os.Lstat(file); err == nil && info.Mode().IsRegular() {
				return file
			}
		}
	}
	return ""
}

// listInstallationDirs returns the real paths of the directories of the installation at root. Each may be a symbolic
// link to a location outside root.
func listInstallationDirs(root string) []string {
	dirs := []string{root}
	for _, pattern := range []string{"llvm", "lib/llvm", "amdgcn/bitcode", "include", "include/h*", "lib/cmake"} {
		matches, _ := filepath.Glob(filepath.Join(root, pattern))
		dirs = append(dirs, matches...)
	}
	for i, dir := range dirs {
		dirs[i] = files.RealPath(dir)
	}
	return dirs
}

// isShadowedBySystem reports whether file belongs to a component of the system's ROCm that t also has. A release that
// lacks the component is expected to use the system's.
func isShadowedBySystem(file string, t toolchain.Toolchain) bool {
	match := systemROCmPattern.FindStringSubmatch(file)
	if match == nil {
		return false
	}
	return slices.ContainsFunc([]string{t.Root, t.Root + "/lib"}, func(dir string) bool {
		component := filepath.Join(dir, match[1]+match[2])
		_, err := os.Stat(component)
		return err == nil && !isSameFile(file, filepath.Join(component, file[len(match[0]):]))
	})
}

func isSameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
