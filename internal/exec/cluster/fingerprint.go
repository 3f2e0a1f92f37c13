package cluster

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/exec/sandbox"
	"github.com/rbisect/rbisect/internal/exec/worker"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// fingerprintToolchain returns t with its fingerprint, which is the same for every installation of one release.
func fingerprintToolchain(t toolchain.Toolchain) Toolchain {
	t.Tools = maps.Clone(t.Tools)
	if reducerPath := t.FindProgram("llvm-reduce"); reducerPath != "" {
		t.Tools["llvm-reduce"] = reducerPath
	}
	sum := sha256.New()
	settings := fmt.Sprint(t.Family, t.Env, t.HIPFlags, t.Dialect)
	_, _ = fmt.Fprintln(sum, strings.ReplaceAll(settings, t.Root+"/", ""))
	paths := slices.Clone(t.Files)
	for _, tool := range slices.Sorted(maps.Keys(t.Tools)) {
		// Exclude the system libraries, which fingerprintSystem hashes.
		paths = append(paths, slices.DeleteFunc(toolchain.ListDependencies(t.Tools[tool]), func(file string) bool {
			isCompilerFile := strings.Contains(strings.ToLower(file), "llvm") || strings.Contains(file, "clang")
			return sandbox.IsSystemPath(file) && !isCompilerFile && file != t.Tools[tool]
		})...)
	}
	if !sandbox.IsSystemPath(t.Root) {
		paths = append(paths, sandbox.ListToolchainPaths(t)...)
	}
	seen := map[string]bool{}
	for _, path := range paths {
		if !seen[path] {
			writeFileMetadata(sum, path, t.Root)
			seen[path] = true
		}
	}
	return Toolchain{t, fmt.Sprintf("%.8x", sum.Sum(nil))}
}

// fingerprintSystem hashes the headers, libraries and programs that are visible to builds, excluding the toolchain.
func fingerprintSystem(machine worker.Machine, isSandboxed bool) string {
	sum := sha256.New()
	_, _ = fmt.Fprintf(sum, "%t %q %v", isSandboxed, machine.StableEnv(), machine.Limits)
	directories, _ := filepath.Glob("/usr/lib/llvm-*/lib/clang")
	directories = append(directories, "/usr/include", "/usr/local/include", "/usr/lib/gcc", "/usr/bin", "/usr/local/bin")
	for _, directory := range directories {
		writeFileMetadata(sum, directory, "/")
	}
	for _, entry := range machine.Env {
		if path, ok := strings.CutPrefix(entry, "PATH="); ok {
			for _, dir := range filepath.SplitList(path) {
				_, _ = fmt.Fprintln(sum, worker.ListEntries(dir))
			}
		}
	}
	libraries := []string{
		"/usr/lib/*-linux-gnu/*.*", "/usr/lib/*-linux-gnu/amdgcn", "/usr/lib64/*.*", "/usr/local/lib/lib*",
	}
	for _, pattern := range libraries {
		files, _ := filepath.Glob(pattern)
		for _, file := range files {
			writeFileMetadata(sum, file, "/")
		}
	}
	return fmt.Sprintf("%.8x", sum.Sum(nil))
}

// writeFileMetadata writes to w the name relative to root, the size and the modification time of each file under path.
// Packages and archives preserve all three, and hashing the gigabytes of a ROCm installation would take minutes.
func writeFileMetadata(w io.Writer, path, root string) {
	resolvedPath, err := filepath.EvalSymlinks(path)
	if err != nil {
		return
	}
	name := strings.TrimPrefix(path, root)
	_ = filepath.WalkDir(resolvedPath, func(file string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
				_, _ = fmt.Fprintln(w, name+strings.TrimPrefix(file, resolvedPath), info.Size(), info.ModTime().Unix())
			}
		}
		return nil
	})
}
