package issue

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/internal/compiler/llvm"
)

// completeCommands names the snippets, and infers a command if the report has no explicit one. Commands that contain a
// file name are parsed before nameSnippets, and RUN lines, which need a file name, after it.
func (e *extractor) completeCommands() {
	if !e.hasBuild() {
		e.addCommandsInComments()
	}
	isExplicit := e.hasBuild()
	if !isExplicit {
		e.commands = append(e.commands, parseCrashCommands(e.output)...)
	}
	e.nameSnippets()
	e.renameOnlySource()
	e.HasReporterCommand = e.hasBuild()
	if isExplicit {
		return
	}
	names := slices.Sorted(maps.Keys(e.Files))
	var tests []command
	for _, name := range names {
		tests = append(tests, parseRunLines(name, e.Files[name])...)
	}
	if len(tests) > 0 {
		e.commands, e.HasReporterCommand = tests, true
		return
	}
	e.IsInferred = true
	sources := slices.DeleteFunc(names, func(name string) bool { return !llvm.IsSource(name) })
	if len(sources) > 1 { // for example, C and the IR generated from it
		sources = slices.DeleteFunc(sources, func(name string) bool { return (path.Ext(name) == ".ll") != e.prefersIR() })
	}
	if len(sources) == 1 {
		e.applyOnlySource(sources[0])
	}
}

// renameOnlySource renames a file to match the commands' only input, if it is the only file with that extension.
func (e *extractor) renameOnlySource() {
	inputs := slices.Compact(listInputSources(e.commands))
	if len(inputs) != 1 {
		return
	}
	name := toLocalName(inputs[0])
	isOther := func(file string) bool { return path.Ext(file) != path.Ext(name) }
	sameExtension := slices.DeleteFunc(slices.Collect(maps.Keys(e.Files)), isOther)
	if name != "" && len(sameExtension) == 1 && path.Base(sameExtension[0]) != path.Base(name) {
		e.Files[name] = e.Files[sameExtension[0]]
		delete(e.Files, sameExtension[0])
		e.Assumptions = append(e.Assumptions, fmt.Sprintf("The command's %s is assumed to be %s.", name, sameExtension[0]))
	}
}

func (e *extractor) hasBuild() bool {
	isBuildFile := func(s snippet) bool { return buildFile.MatchString(s.suffix) }
	hasBuildFile := e.hasBuildFile() || slices.ContainsFunc(e.unnamedSnippets, isBuildFile)
	isBuildCommand := func(c command) bool { return c.compilesFile() || c.isBuildSystem() && hasBuildFile }
	return slices.ContainsFunc(e.commands, isBuildCommand)
}

var commentedCommand = regexp.MustCompile(
	`(?m)^\s*(?://|;|/?\*)\s*(?:(?i:compile|build|run it|command)[\w ]*:\s*)?(.*?)\s*(?:\*/)?$`)

// addCommandsInComments parses the commands in source code comments.
func (e *extractor) addCommandsInComments() {
	for _, code := range e.listCode() {
		for _, match := range commentedCommand.FindAllStringSubmatch(code, -1) {
			e.addIfCommand(match[1])
		}
	}
}

var crashCommand = regexp.MustCompile(`Program arguments: +(\S.*)`)

// parseCrashCommands returns the commands in the stack dumps in output, without Compiler Explorer's arguments.
func parseCrashCommands(output string) (commands []command) {
	for _, match := range crashCommand.FindAllStringSubmatch(output, -1) {
		args := strings.Fields(match[1])
		c := command{args: []string{path.Base(args[0])}}
		for _, option := range (llvm.Command{Args: args[1:]}).Options() {
			if text := option.String(); text == "<source>" || strings.Contains(text, "/opt/compiler-explorer/") {
				continue
			}
			for _, arg := range option {
				c.args = append(c.args, shell.QuoteToken(arg))
			}
		}
		c = c.stripLauncher()
		if llvm.IsCompiler(c.compiler().Tool) {
			commands = append(commands, c)
		}
	}
	return commands
}

var onlyFlags = regexp.MustCompile(
	`^(-(O[0-3szg]|Ofast|g|[fmD]\S\S+|(std|passes|-target|-offload-arch)=\S+)( +|$))+$`)

// applyOnlySource adds source to each command that has no input file, and infers commands from standalone flags.
func (e *extractor) applyOnlySource(source string) {
	isIR := path.Ext(source) == ".ll" || path.Ext(source) == ".bc"
	// At this point, each of e.commands comes from a stack dump or lacks only its source argument.
	lines, hasReporterFlags := e.inferCommands(source)
	e.HasReporterCommand = hasReporterFlags || slices.ContainsFunc(e.commands, command.isCompiler)
	var inferredCommands []command
	for _, line := range lines {
		for _, candidate := range parseCommands(line) {
			if !slices.ContainsFunc(slices.Concat(inferredCommands, e.commands), candidate.isSubsetOf) {
				inferredCommands = slices.Insert(inferredCommands, 0, candidate) // later commands are tried first
			}
		}
	}
	isRun := e.hasProgramRun() || e.Symptom == WrongResult
	e.commands = append(inferredCommands, e.commands...)
	for i, c := range e.commands {
		compiler := c.compiler()
		hasInput := c.compilesFile() || i > 0 && e.commands[i-1].isPiped
		acceptsSource := llvm.IsCompiler(compiler.Tool) && (isIR || compiler.Tool != llvm.LLC && compiler.Tool != llvm.Opt)
		isQuery := len(c.args) == 1 || c.args[1] == "version" || compiler.Has("-v", "--version", "-version", "--help")
		if hasInput || !acceptsSource || isQuery {
			continue
		}
		if compiler.RunsLinker() && !isRun {
			c.args = append(c.args, "-c")
		}
		e.commands[i] = c.replaceStdinWithFile(source)
	}
}

// replaceStdinWithFile returns a copy of c that reads the file name instead of stdin.
func (c command) replaceStdinWithFile(name string) command {
	c.args = slices.Concat(c.args[:1], c.compiler().WithoutFlags("-").Args, []string{shell.QuoteToken(name)})
	return c
}

var (
	runLine         = regexp.MustCompile(`(?m)^\s*(?://|;|#)\s*RUN:(.*)`)
	litSubstitution = regexp.MustCompile(`%(clang_cc1|clangxx|clang|s|t)\b`)
)

// parseRunLines returns the commands in the RUN lines of a lit test.
func parseRunLines(name, text string) []command {
	substitutions := map[string]string{
		"%clang_cc1": "clang -cc1", "%clangxx": "clang++", "%clang": "clang", "%s": shell.QuoteToken(name), "%t": "./t.tmp",
	}
	substituteToken := func(token string) string { return substitutions[token] }
	var script strings.Builder
	for _, match := range runLine.FindAllStringSubmatch(text, -1) {
		script.WriteString(litSubstitution.ReplaceAllStringFunc(strings.TrimSpace(match[1]), substituteToken) + "\n")
	}
	return parseCommands(script.String())
}
