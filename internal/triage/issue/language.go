package issue

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/compiler/llvm"
)

const (
	cmakeFile = "CMakeLists.txt"
	makefile  = "Makefile"
)

// languages detects a language from the code, because a fence's label is often missing or wrong. The first match
// applies.
var languages = []struct {
	suffix  string
	pattern *regexp.Regexp
}{
	{cmakeFile, regexp.MustCompile(`(?im)^\s*(cmake_minimum_required|add_executable|add_library)\s*\(`)},
	{makefile, regexp.MustCompile(`(?m)^[\w./%$()-]+:( [^;{}\n]*)?\n[ \t]+[@$\w]*(\$[({]|clang|hipcc|g?cc|[gc]\+\+)`)},
	{".ll", regexp.MustCompile(`(?m)^(define .*@.*\{|target (triple|datalayout) =)`)},
	{".jl", regexp.MustCompile(`(?m)^using [A-Z]\w*(, *\w+)*\s*$|^function \w+!?\(.*\n(?s:.*)^end\b`)},
	{".hip", regexp.MustCompile(`__global__|__device__|#\s*include\s*[<"]hip/|__attribute__\(\((global|device)`)},
	{".cpp", regexp.MustCompile(`(?m)^\s*(template\s*<|namespace\s+\w*\s*\{|class \w+[^;]*\{|using namespace |` +
		`#\s*include\s*<\w+>|#\s*include\s*".*\.hpp")|std::|\b(constexpr|auto \w+ =)`)},
	{".c", regexp.MustCompile(`(?m)^\s*#\s*(include\s*[<"]|pragma once|define )|` +
		`^[A-Za-z_][^\n:]*\)\s*\{|^(struct|typedef|enum) .*[{;]`)},
}

var logLine = regexp.MustCompile(`(?m)^(\S+:\d+(:\d+)?: (fatal )?(error|warning|note): |` +
	`(\S+: )?(fatal )?error: |LLVM ERROR: |Stack dump:|PLEASE submit|ERROR: LoadError|` +
	`\s*#?\d+ +(\S+ +)?0x[0-9a-f]{8}|.*: Assertion .*failed|Assertion failed: |UNREACHABLE executed|` +
	`[\s\d.]*Program arguments:|ERROR: (Value|Source is|Target is|Mismatch)|=>$)`)

func isLog(text string) bool { return logLine.MatchString(text) }

var (
	fenceSuffixes = map[string]string{
		"c": ".c", "cpp": ".cpp", "c++": ".cpp", "cxx": ".cpp", "cc": ".cpp", "hip": ".hip",
	}
	statementPattern = regexp.MustCompile(`(?m)[;}]\s*(//.*)?$`)
)

// chooseSuffix returns the file suffix for b. It uses the fence's label only if detectedSuffix is empty or ambiguous.
func (b block) chooseSuffix(detectedSuffix string) string {
	labelSuffix := fenceSuffixes[strings.ToLower(b.language)]
	if detectedSuffix == ".c" && labelSuffix == ".cpp" || detectedSuffix == "" && !isLog(b.text) &&
		statementPattern.MatchString(b.text) {
		return labelSuffix
	}
	return detectedSuffix
}

// detectLanguage returns the file suffix for text, the file name if text is a build file, or "" if it is not code.
func detectLanguage(text string) string {
	if isLog(text) {
		return ""
	}
	for _, language := range languages {
		if language.pattern.MatchString(text) {
			return language.suffix
		}
	}
	return ""
}

func isCFamily(suffix string) bool {
	const suffixes = ".c .cc .cpp .cxx .C .cu .hip .cl .i .ii .h .hh .hpp .hxx .cuh .inc .inl"
	return slices.Contains(strings.Fields(suffixes), suffix)
}

// matchesLanguage reports whether name is a valid file name for the language that suffix identifies.
func matchesLanguage(name, suffix string) bool {
	return suffix == "" || path.Base(name) == suffix || path.Ext(name) == suffix ||
		isCFamily(path.Ext(name)) && isCFamily(suffix) || suffix == makefile && path.Ext(name) == ".mk"
}

var (
	localInclude = regexp.MustCompile(`(?m)^\s*#\s*include\s*"([^"]+)"`)
	headerGuard  = regexp.MustCompile(`(?m)^\s*#\s*(pragma once|ifndef \w+_H\w*$)`)
)

// nameSnippets assigns to each snippet a file name that a command, a build file, an include or an error references.
func (e *extractor) nameSnippets() {
	e.unnamedSnippets = slices.DeleteFunc(e.unnamedSnippets, func(s snippet) bool {
		if s.suffix == cmakeFile || s.suffix == makefile {
			e.Files[s.suffix] = s.text
		}
		return s.suffix == cmakeFile || s.suffix == makefile
	})
	sources, headers := e.listMissingFiles()
	hasSource := e.hasFile(llvm.IsSource)
	// If there are more snippets than names, complete programs take precedence. The others are probably excerpts.
	prefersIR := e.prefersIR()
	scoreSnippet := func(s snippet) int {
		if e.Symptom == WrongIR && s.suffix == ".ll" {
			return 20 // the first IR snippet is the input, and a later one may be the output
		} else if (s.suffix == ".ll") == prefersIR && (prefersIR || e.Symptom == WrongResult) {
			return 10 + scoreCompleteness(s)
		}
		return scoreCompleteness(s)
	}
	slices.SortStableFunc(e.unnamedSnippets, func(a, b snippet) int { return scoreSnippet(b) - scoreSnippet(a) })
	for _, s := range e.unnamedSnippets {
		candidates := &sources
		includesHeader := func(header string) bool { return strings.Contains(s.text, `"`+header+`"`) }
		if headerGuard.MatchString(s.text) ||
			len(sources) == 0 && hasSource && !slices.ContainsFunc(headers, includesHeader) {
			candidates = &headers
		}
		name := ""
		if i := e.findBestName(s, *candidates); i >= 0 {
			name = (*candidates)[i]
			*candidates = slices.Delete(*candidates, i, i+1)
		} else if !hasSource && candidates == &sources {
			name = "repro" + s.suffix
		} else {
			continue
		}
		e.Files[name], hasSource = s.text, hasSource || candidates == &sources
		e.Assumptions = append(e.Assumptions, fmt.Sprintf("Code with no name is assumed to be %s.", name))
	}
}

// findBestName returns the index in names of a valid name for s, or -1. It prefers a source of a command in s.post.
func (e *extractor) findBestName(s snippet, names []string) int {
	for _, c := range e.commands {
		for _, source := range c.listSources() {
			i := slices.Index(names, toLocalName(source))
			if i >= 0 && c.postIndex == s.post && matchesLanguage(names[i], s.suffix) {
				return i
			}
		}
	}
	return slices.IndexFunc(names, func(name string) bool { return matchesLanguage(name, s.suffix) })
}

var programMarkers = regexp.MustCompile(`#\s*include|\bmain\s*\(|RUN:|target triple`)

// scoreCompleteness returns -1 if s is not recognized as code, and otherwise up to 2 for the markers of a full program.
func scoreCompleteness(s snippet) int {
	if detectLanguage(s.text) == "" {
		return -1
	}
	return min(2, len(programMarkers.FindAllString(s.text, -1)))
}

// listMissingFiles returns the files that the report references and e.Files lacks.
func (e *extractor) listMissingFiles() (sources, headers []string) {
	addMissing := func(list *[]string, names ...string) {
		for _, name := range names {
			if name = toLocalName(name); name != "" && e.Files[name] == "" && !slices.Contains(*list, name) {
				*list = append(*list, name)
			}
		}
	}
	addMissing(&sources, listInputSources(e.commands)...)
	referringText := e.Files[cmakeFile] + e.Files[makefile]
	if referringText == "" && len(sources) == 0 && !e.hasBuild() {
		referringText = e.output // the error messages contain the file name
	}
	isOther := func(arg string) bool { return !llvm.IsSource(arg) }
	addMissing(&sources, slices.DeleteFunc(fileToken.FindAllString(referringText, -1), isOther)...)
	for _, match := range localInclude.FindAllStringSubmatch(strings.Join(e.listCode(), "\n"), -1) {
		addMissing(&headers, match[1])
	}
	return sources, headers
}

// listCode returns the text of every file and snippet.
func (e *extractor) listCode() []string {
	var code []string
	for _, name := range slices.Sorted(maps.Keys(e.Files)) {
		code = append(code, e.Files[name])
	}
	for _, s := range e.unnamedSnippets {
		code = append(code, s.text)
	}
	return code
}
