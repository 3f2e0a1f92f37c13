package issue

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/gpu"
	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/internal/compiler/llvm"
)

// This file infers the command of a report that has none, from the flags in its prose and its title.

var (
	// passesFlag matches opt's pipeline in a sentence, with the options that follow it.
	passesFlag = regexp.MustCompile(`(?:^|[\s(` + "`" + `])(?:--?passes[= ]|-p )("[^"]+"|'[^']+'|[\w<>(),;=-]*[\w>)])` +
		`((?: +--?[a-z][\w-]*(?:=[\w,+-]*\w)?| +-S\b)*)`)
	flagSequence = regexp.MustCompile(`(?:^|[\s("` + "`" + `])(` + compilerFlag + `(?: +` + compilerFlag + `)*)`)
	// levelSet matches a set of optimization levels, such as -O{s,2,3}.
	levelSet          = regexp.MustCompile(`-O\{([0-3sz](?:, ?[0-3sz])*)\}`)
	optimizationLevel = regexp.MustCompile(`(?:^|[^\w-])-?(O[1-3sz])\b`)
	runsOpt           = regexp.MustCompile(`\bopt\b`)
)

const compilerFlag = `(?:-mllvm +-[\w-]+(?:=[\w-]+)?|-O(?:[0-3szg]|fast)\b|-g\b|-[fmD][\w+=-]*\w\w|` +
	`-(?:std|-target|-offload-arch)=[\w+:-]+)`

// findProsePipelines returns opt's arguments for each pass pipeline in prose.
func findProsePipelines(prose string) (arguments []string) {
	for _, match := range passesFlag.FindAllStringSubmatch(prose, -1) {
		pipeline := strings.Trim(match[1], `"'`)
		for strings.Count(pipeline, ")") > strings.Count(pipeline, "(") { // an unmatched ")" belongs to the prose
			pipeline = strings.TrimSuffix(pipeline, pipeline[strings.LastIndex(pipeline, ")"):])
		}
		arguments = append(arguments, shell.QuoteToken("-passes="+pipeline)+match[2])
	}
	return arguments
}

// findProseFlags returns the sequences of compiler flags in title and prose, longest first, because a single
// flag is often not part of the command.
func findProseFlags(title, prose string) (arguments []string) {
	prose = levelSet.ReplaceAllStringFunc(prose, func(set string) string {
		return "-O" + strings.NewReplacer(" ", "", ",", ", -O").Replace(set[len("-O{"):len(set)-1])
	})
	for _, match := range flagSequence.FindAllStringSubmatch(prose, -1) {
		arguments = append(arguments, match[1])
	}
	for _, match := range optimizationLevel.FindAllStringSubmatch(title, -1) {
		arguments = append(arguments, "-"+match[1])
	}
	slices.SortStableFunc(arguments, func(a, b string) int { return len(strings.Fields(b)) - len(strings.Fields(a)) })
	return arguments
}

// prefersIR reports whether the commands or the pass pipelines take IR as input. It selects the source of a report that
// contains both IR and other code.
func (e *extractor) prefersIR() bool {
	takesIR := func(c command) bool { return c.compiler().Tool == llvm.Opt || c.compiler().Tool == llvm.LLC }
	return slices.ContainsFunc(e.commands, takesIR) || len(findProsePipelines(e.prose)) > 0 && e.Symptom != WrongResult
}

// inferCommands returns the command lines that the prose implies for source, most likely first. They omit the source
// argument. hasReporterFlags is true if the reporter specified all flags of the first line.
func (e *extractor) inferCommands(source string) (lines []string, hasReporterFlags bool) {
	if ext := path.Ext(source); ext == ".ll" || ext == ".bc" {
		return e.inferIRCommands(source)
	}
	tools := []string{llvm.ClangXX}
	switch detectedSuffix := detectLanguage(e.Files[source]); {
	case detectedSuffix == ".hip":
		tools = []string{llvm.Hipcc}
	case path.Ext(source) == ".c" || path.Ext(source) == ".cl":
		tools = []string{llvm.Clang}
	case detectedSuffix == ".c": // only the fence's language label indicates C++
		tools = append(tools, llvm.Clang+" -x c")
	}
	flags := slices.Concat(e.flags, findProseFlags(e.title, e.prose))
	hasReporterFlags = len(e.flags) > 0
	if e.Symptom == WrongResult {
		// Reporters mention -O0 as the level that produces the correct result.
		flags = append(slices.DeleteFunc(flags, func(run string) bool { return run == "-O0" }), "-O2", "-O3", "-O1")
	}
	target := ""
	triple := findTriple(e.title)
	isOtherCPU := strings.HasSuffix(triple, "-linux-gnu") && !strings.HasPrefix(triple, "x86")
	if isOtherCPU && e.Symptom.IsInCompiler() && tools[0] != llvm.Hipcc {
		target = " --target=" + triple
		flags = append(flags, "-O2")
	}
	for _, run := range flags {
		for _, tool := range tools {
			if !strings.Contains(run, "-target") {
				tool += target
			}
			lines = append(lines, tool+" "+run)
		}
	}
	return lines, hasReporterFlags
}

func (e *extractor) inferIRCommands(source string) (lines []string, hasReporterFlags bool) {
	for _, pipeline := range findProsePipelines(e.prose) {
		lines = append(lines, llvm.Opt+" "+pipeline)
	}
	hasReporterFlags = len(lines)+len(e.flags) > 0
	tool, passes := llvm.LLC, findPasses(e.title)
	if len(passes) == 0 && e.Symptom == WrongIR { // any pass is valid: only the pasted IR can match
		passes = findPasses(e.prose)
	}
	if len(passes) > 0 || runsOpt.MatchString(e.prose) {
		tool = llvm.Opt
	}
	target := ""
	if triple := findTriple(e.title); triple != "" && !strings.Contains(e.Files[source], "target triple") {
		target = " -mtriple=" + triple
		if strings.HasPrefix(triple, "amdgcn") {
			target += " -mcpu=" + cmp.Or(e.GPU, gpu.DefaultTarget)
		}
	}
	for _, flags := range e.flags {
		if !strings.Contains(flags, "-passes=") {
			lines = append(lines, tool+" "+flags)
		}
	}
	for _, pass := range passes {
		lines = append(lines, llvm.Opt+target+" -passes="+pass)
	}
	for _, flags := range findProseFlags(e.title, e.prose) {
		if strings.Contains(flags, "-mtriple") {
			lines = append(lines, tool+" "+flags)
		} else if !strings.HasPrefix(flags, "-f") && !strings.Contains(flags, "-mllvm") {
			lines = append(lines, tool+target+" "+flags)
		}
	}
	if target != "" && tool == llvm.LLC {
		lines = append(lines, llvm.LLC+target)
	}
	return lines, hasReporterFlags
}
