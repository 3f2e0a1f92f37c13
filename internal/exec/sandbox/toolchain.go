package sandbox

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/toolchain"
)

// ListToolchainPaths lists the paths, other than the system's, that a build must be able to read to use a toolchain.
func ListToolchainPaths(t toolchain.Toolchain) []string {
	var paths []string
	add := func(path string) {
		resolvedPath, err := filepath.EvalSymlinks(path)
		for _, candidate := range []string{path, resolvedPath} {
			if err == nil && !isWithinAny(paths, candidate) && !IsSystemPath(candidate) {
				paths = append(paths, candidate)
			}
		}
	}
	for _, dir := range append([]string{t.Root}, t.ListReferencedDirs()...) {
		if filepath.Base(dir) == "bin" {
			dir = filepath.Dir(dir)
		}
		// For a compiler in ~/bin or ~/.local/bin, the parent directory is not a toolchain root.
		containsHome := strings.HasPrefix(os.Getenv("HOME")+"/", dir+"/")
		if dir == "/" || containsHome || filepath.Base(dir) == ".local" {
			add(filepath.Join(dir, "lib/clang"))
		} else if dir != "" && (dir == t.Root || t.Dialect == nil) {
			add(dir)
		}
	}
	for _, tool := range slices.Sorted(maps.Keys(t.Tools)) {
		for _, file := range toolchain.ListDependencies(t.Tools[tool]) {
			add(file)
		}
	}
	return paths
}
