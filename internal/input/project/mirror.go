package project

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/files"
)

// A Mirror is a substitute root directory that holds private copies of the repro and the library at their original
// paths, so relative paths between them remain valid.
type Mirror struct {
	Root         string
	Mappings     []PathMapping // longest Original first
	ExcludedDirs []string      // never redirected, even beneath a mapped directory
}

// A PathMapping maps one path of a user directory to the path of its copy beneath the root. A directory that is also
// reachable through a symbolic link has several mappings.
type PathMapping struct {
	Original string `json:"Spelt"`
	Copy     string `json:"Copy"`
}

// NewMirror returns the mirror of p at root. It does not redirect excludedDirs, unless they contain a mapped directory.
func (p *Project) NewMirror(root string, excludedDirs ...string) Mirror {
	mappings := slices.Clone(p.mappings)
	slices.SortStableFunc(mappings, func(a, b PathMapping) int { return cmp.Compare(len(b.Original), len(a.Original)) })
	containsMapping := func(dir string) bool {
		return slices.ContainsFunc(mappings,
			func(mapping PathMapping) bool { return files.ContainsPath(dir, mapping.Original) })
	}
	return Mirror{root, slices.Compact(mappings), slices.DeleteFunc(slices.Clone(excludedDirs), containsMapping)}
}

const separators = " \t\n\"'=:;,()<>|&"

var joinedFlag = regexp.MustCompile(`(^|[` + separators + `])(-[A-Za-z-]+|@)$`)

// RedirectPaths rewrites the absolute paths in text, a command or script, from the user directories to their copies.
func (m Mirror) RedirectPaths(text string) string {
	var out strings.Builder
	copiedLength := 0
	for offset := 0; offset < len(text); offset++ {
		if text[offset] != '/' {
			continue
		}
		mapping := slices.IndexFunc(m.Mappings, func(mapping PathMapping) bool {
			return startsWithPath(text[offset:], mapping.Original)
		})
		if mapping < 0 ||
			slices.ContainsFunc(m.ExcludedDirs, func(dir string) bool { return startsWithPath(text[offset:], dir) }) {
			continue
		}
		if offset == 0 || strings.IndexByte(separators, text[offset-1]) >= 0 ||
			joinedFlag.MatchString(text[max(0, offset-40):offset]) {
			out.WriteString(text[copiedLength:offset] + m.Root + m.Mappings[mapping].Copy)
			copiedLength = offset + len(m.Mappings[mapping].Original)
			offset = copiedLength - 1
		}
	}
	return out.String() + text[copiedLength:]
}

func startsWithPath(text, dir string) bool {
	rest, ok := strings.CutPrefix(text, dir)
	return ok && len(dir) > 1 && (rest == "" || strings.IndexByte(separators+"/", rest[0]) >= 0)
}

// compilerPath matches a compiler that is called by its absolute path, bypassing the compiler wrappers on PATH.
// Its groups are an opening quote, the directory prefix, a closing quote, the rest of the directory, and the name.
var compilerPath = regexp.MustCompile(`(?:^|[\s=;,(\[])(["']?)` +
	`(/[\w.+@-]+|\$[({]?(?:ENV\{)?(?:ROCM|HIP)_(?:PATH|HOME|ROOT|DIR)(?::?-[^}]*)?[)}]?)("?)((?:/[\w.+@-]+)*)/` +
	`((?:amd)?clang(?:\+\+)?(?:-\d+)?|hipcc|llc(?:-\d+)?|opt-\d+|bin/opt|bin/(?:(?:gcc|g\+\+)(?:-[\d.]+)?|cc|c\+\+))`)

var (
	// systemCompiler matches the last group of compilerPath if it is not the name of an LLVM compiler.
	systemCompiler      = regexp.MustCompile(`^bin/[gc]`)
	llvmCompilerPattern = regexp.MustCompile(`\b(hipcc|(amd)?clang)\b`)
)

// dataDirPattern matches the directories in which "clang" is a subdirectory and not the compiler.
var dataDirPattern = regexp.MustCompile(`/(lib|lib64|include|share|cmake)$`)

// StripCompilerPaths replaces each absolute compiler path in text, a command or script, by its base name, so that the
// toolchain under test supplies the compiler. A compiler inside the repro or the library keeps its path.
func (m Mirror) StripCompilerPaths(text string) string {
	var out strings.Builder
	copiedLength := 0
	for _, indexes := range compilerPath.FindAllStringSubmatchIndex(text, -1) {
		getGroup := func(i int) string { return text[indexes[2*i]:indexes[2*i+1]] }
		dir := getGroup(2) + getGroup(4)
		endsToken := indexes[1] == len(text) || strings.IndexByte(" \t\n\"');", text[indexes[1]]) >= 0
		if !endsToken || m.RedirectPaths(dir) != dir || dataDirPattern.MatchString(dir) {
			continue
		}
		// No toolchain supplies gcc together with clang. In that case only /usr/bin/gcc is equivalent to its base name.
		name := getGroup(5)
		if systemCompiler.MatchString(name) && (dir != "/usr" || name[len("bin/")] == 'c') &&
			llvmCompilerPattern.MatchString(text) {
			continue
		}
		out.WriteString(text[copiedLength:indexes[2]])
		if getGroup(1) != getGroup(3) {
			out.WriteString(getGroup(1) + getGroup(3))
		}
		out.WriteString(strings.TrimPrefix(name, "bin/"))
		copiedLength = indexes[1]
	}
	return out.String() + text[copiedLength:]
}
