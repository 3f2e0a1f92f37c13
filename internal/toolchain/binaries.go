package toolchain

import (
	"debug/elf"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

var (
	systemLibraryDirs = []string{
		"/usr/local/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu",
		"/usr/lib64", "/usr/lib", "/lib64", "/lib",
	}
	absolutePath = regexp.MustCompile(`"(/[^"$]+)"|'(/[^']+)'|[\s=!](/[^\s"'$;:]+)`)
)

// ListDependencies returns programs and the files that they depend on: shared libraries and, for a wrapper script, the
// programs that it references, recursively.
func ListDependencies(programs ...string) []string {
	var files []string
	var visitFile func(path string, inheritedDirs []string)
	visitFile = func(path string, inheritedDirs []string) {
		if slices.Contains(files, path) {
			return
		}
		files = append(files, path)
		if binary, isELF := readLinkage(path); isELF {
			libraries, dirs := findLibraries(binary, filepath.Dir(resolveSymlinks(path)), inheritedDirs)
			for _, library := range libraries {
				visitFile(library, dirs)
			}
			return
		}
		for _, referenced := range listReferencedPrograms(path) {
			visitFile(referenced, nil)
		}
	}
	for _, program := range programs {
		visitFile(program, nil)
	}
	return files
}

// A linkage holds a binary's RPATH and RUNPATH entries, and its DT_NEEDED libraries.
type linkage struct{ paths, libraries []string }

// linkageCache caches readLinkage, which would otherwise read libLLVM's megabytes of symbol names for each tool. A key
// consists of a file's path, size and modification time.
var linkageCache sync.Map

func readLinkage(path string) (_ linkage, isELF bool) {
	info, err := os.Stat(path)
	if err != nil {
		return linkage{}, false
	}
	key := fmt.Sprint(resolveSymlinks(path), info.Size(), info.ModTime().UnixNano())
	if cachedLinkage, ok := linkageCache.Load(key); ok {
		return cachedLinkage.(linkage), true
	}
	binary, err := elf.Open(path)
	if err != nil {
		return linkage{}, false
	}
	defer func() { _ = binary.Close() }()
	var l linkage
	for _, tag := range []elf.DynTag{elf.DT_RPATH, elf.DT_RUNPATH} {
		if values, _ := binary.DynValue(tag); len(values) > 0 {
			lists, _ := binary.DynString(tag)
			l.paths = append(l.paths, lists...)
		}
	}
	l.libraries, _ = binary.ImportedLibraries()
	linkageCache.Store(key, l)
	return l, true
}

// findLibraries resolves the libraries of binary approximately as the dynamic loader does. It also returns the binary's
// search path, which the libraries inherit.
func findLibraries(binary linkage, origin string, inheritedDirs []string) (libraries, dirs []string) {
	for _, list := range binary.paths {
		expandedList := strings.NewReplacer("${ORIGIN}", origin, "$ORIGIN", origin).Replace(list)
		dirs = append(dirs, filepath.SplitList(expandedList)...)
	}
	dirs = append(dirs, inheritedDirs...)
	for _, name := range binary.libraries {
		// RPATH comes before LD_LIBRARY_PATH and RUNPATH after it, so take the first match in each list.
		for _, list := range [][]string{dirs, filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")), systemLibraryDirs} {
			if i := slices.IndexFunc(list, func(dir string) bool { return exists(filepath.Join(dir, name)) }); i >= 0 {
				libraries = append(libraries, filepath.Join(list[i], name))
			}
		}
	}
	return libraries, dirs
}

// readScript returns the content of path, or "" if it is not a script.
func readScript(path string) string {
	const maxScriptBytes = 1 << 20
	if info, err := os.Stat(path); err != nil || info.Size() > maxScriptBytes || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	if start, _ := io.ReadAll(io.LimitReader(file, 2)); string(start) != "#!" {
		return ""
	}
	return readText(path)
}

// listReferencedPrograms returns the programs that script references by absolute path.
func listReferencedPrograms(script string) []string {
	var programs []string
	for _, match := range absolutePath.FindAllStringSubmatch(readScript(script), -1) {
		if path := strings.Join(match[1:], ""); isProgram(path) {
			programs = append(programs, path)
		}
	}
	return programs
}
