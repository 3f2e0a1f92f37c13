package toolchain

import (
	"cmp"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/compiler/gcc"
	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/probe"
)

// ResolveCompiler returns the name of the compiler that runs when a build with edits invokes the program name. A gcc
// toolchain replaces clang, and a clang toolchain replaces gcc if edits.ClangForGCC is set.
func (t Toolchain) ResolveCompiler(name string, edits probe.Edits) string {
	llvmTool, _ := llvm.ParseToolName(name)
	gccTool, _ := gcc.ParseToolName(name)
	switch {
	case strings.ContainsRune(name, filepath.Separator):
	case t.Family == GCC:
		return cmp.Or(map[string]string{llvm.Clang: gcc.GCC, llvm.ClangXX: gcc.GXX}[llvmTool], name)
	case t.Family == Clang && edits.ClangForGCC:
		return cmp.Or(map[string]string{gcc.GCC: llvm.Clang, gcc.GXX: llvm.ClangXX}[gccTool], name)
	}
	return name
}

// IsCompilerProvider reports whether the compiler of job, which ran with t, belongs to t's family.
func (t Toolchain) IsCompilerProvider(job probe.Job) bool {
	if tool, _ := gcc.ParseToolName(job.Name); tool == "" {
		return t.Family != GCC
	}
	return t.Family == GCC && !strings.ContainsRune(job.Name, filepath.Separator)
}

// IsClang reports whether program, such as c++, resolves through PATH to a clang toolchain.
func (s *Set) IsClang(program string) bool {
	path, err := exec.LookPath(program)
	_, isGCC := describeGCCProgram(path)
	ownsPath := func(t Toolchain) bool { return t.containsProgram(path) }
	return err == nil && !isGCC && slices.ContainsFunc(s.ListFamily(Clang), ownsPath)
}

// realGCCName matches the target of gcc's symbolic links, such as x86_64-linux-gnu-g++-12. Its group is the version.
var realGCCName = regexp.MustCompile(`(?:^|-)(?:gcc|g\+\+)(?:-(\d+(?:\.\d+)*))?$`)

// describeGCCProgram describes the gcc toolchain that program belongs to. program may be a symbolic link, as c++ often
// is. It returns false for a link named gcc that resolves to clang or ccache.
func describeGCCProgram(program string) (Toolchain, bool) {
	resolvedPath := resolveSymlinks(program)
	match := realGCCName.FindStringSubmatch(filepath.Base(resolvedPath))
	if match == nil || !isProgram(resolvedPath) {
		return Toolchain{}, false
	}
	tool, suffix := gcc.ParseToolName(program)
	root := filepath.Dir(filepath.Dir(resolvedPath))
	t := Toolchain{Family: GCC, Root: root, Tools: map[string]string{}}
	t.Version = cmp.Or(match[1], suffix, readGCCVersion(root))
	t.Name = strings.TrimSuffix(GCC+"-"+t.Version, "-")
	// If several versions share a directory, only the suffix distinguishes them.
	dirs, versionSuffix := []string{filepath.Dir(resolvedPath), filepath.Dir(program)}, cmp.Or(match[1], suffix)
	for _, name := range []string{gcc.GCC, gcc.GXX} {
		t.Tools[name] = findProgram(dirs, strings.TrimSuffix(name+"-"+versionSuffix, "-"))
	}
	if tool != "" && t.Tools[tool] == "" {
		t.Tools[tool] = program
	}
	maps.DeleteFunc(t.Tools, func(_, path string) bool { return path == "" })
	// A cross compiler's tools have a target prefix, so the tools found above would belong to another compiler.
	isDefault := slices.Contains([]string{"cc", "c++"}, filepath.Base(program)) && len(t.Tools) > 0
	return t, tool != "" || isDefault || t.containsProgram(program)
}

// describeGCCRoot describes the gcc in root/bin. Of several, it selects the one without a suffix, or else the newest.
func describeGCCRoot(root string) (Toolchain, bool) {
	bin := filepath.Join(root, "bin")
	programs := globUnder(bin, "gcc-[0-9]*")
	slices.SortFunc(programs, func(a, b string) int { return compareNaturally(b, a) })
	for _, program := range slices.Insert(programs, 0, filepath.Join(bin, gcc.GCC)) {
		if t, ok := describeGCCProgram(program); ok {
			t.Root = root
			if resolveSymlinks(root) != systemRoot {
				t.BinDirs = []string{bin}
			}
			return t, true
		}
	}
	return Toolchain{}, false
}

// readGCCVersion reads the major version from the name of gcc's library directory under root.
func readGCCVersion(root string) string {
	var versions []string
	for _, file := range globUnder(root, "lib*/gcc/*/[0-9]*/include") {
		major, _, _ := strings.Cut(filepath.Base(filepath.Dir(file)), ".")
		versions = append(versions, major)
	}
	return slices.MaxFunc(append(versions, ""), compareNaturally)
}
