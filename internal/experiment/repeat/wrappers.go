package repeat

import (
	"cmp"
	"maps"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/probe"
)

var wrapperDir = scratchDir + "/rbisect-bin"

// A wrapperWriter writes the shell scripts that apply a probe's toolchain and edits inside a build system.
type wrapperWriter struct {
	*layout
	script *script
	// commandsByCompiler maps a compiler's name to the command that wrote its wrapper.
	commandsByCompiler map[string]string
}

// wrapCompilers prepends to PATH a directory of scripts that apply the probe's toolchain and edits to the jobs with
// these roles. It writes none for a compiler that the build already runs correctly.
func (w *wrapperWriter) wrapCompilers(edits probe.Edits, roles ...probe.Role) {
	jobs := map[string][]probe.Job{}
	for _, job := range w.Outcome.Jobs {
		if slices.Contains(roles, job.Role) && !strings.Contains(job.Name, "/") {
			jobs[job.Name] = append(jobs[job.Name], job)
		}
	}
	for _, name := range family.ListPrograms() {
		// A tool such as llvm-link has no job, and neither has a compiler that is only queried for its version.
		if w.mentions.tokens[name] && (len(w.Outcome.Jobs) == 0 || !family.IdentifyTool(name).Compiles) {
			jobs[w.toolchain.ResolveCompiler(name, edits)] = nil
		}
	}
	for _, name := range slices.Sorted(maps.Keys(jobs)) {
		program := w.toolchain.FindProgram(cmp.Or(family.IdentifyTool(name).Name, name))
		if program == "" {
			continue
		}
		lines, isEdited := w.generateScript(program, jobs[name], edits)
		aliases := slices.DeleteFunc(family.ListPrograms(), func(alias string) bool {
			return alias == name || w.toolchain.ResolveCompiler(alias, edits) != name
		})
		onPath, _ := exec.LookPath(name)
		if isEdited || len(aliases) > 0 || w.bundle != nil || w.commandsByCompiler[name] != "" ||
			files.RealPath(onPath) != files.RealPath(program) {
			w.writeWrapper(name, aliases, lines)
		}
	}
	for _, name := range []string{"CC", "CXX", "HIPCXX"} {
		if value := os.Getenv(name); w.bundle != nil && jobs[value] != nil {
			w.script.addCommand("export", name+"="+value) // the other machine's build must call the wrapper too
		}
	}
	if len(jobs["c++"])+len(jobs["g++"]) > 0 && !slices.Contains(roles, probe.Prepare) && len(w.commandsByCompiler) > 0 {
		w.script.addShellText(`export CXX="${CXX:-c++}"`) // make defaults to g++
	}
}

func (w *wrapperWriter) writeWrapper(name string, aliases, lines []string) {
	// The real compiler may be a script that calls another compiler, which must not be wrapped a second time.
	lines = slices.Concat([]string{"#!/bin/sh", "PATH=${PATH#*/rbisect-bin:}"}, lines)
	file, old := path.Join(wrapperDir, name), w.commandsByCompiler[name]
	if len(w.commandsByCompiler) == 0 {
		w.script.makeDirectory(wrapperDir)
		w.script.addShellText("export PATH=" + quoteArg(wrapperDir) + `:"$PATH"`)
	}
	w.commandsByCompiler[name] = `printf '%s\n' ` + joinArgs(lines...) + " >" + quoteArg(file)
	if w.commandsByCompiler[name] != old {
		w.script.addShellText(w.commandsByCompiler[name])
	}
	if old == "" {
		w.script.addCommand("chmod", "+x", file)
		for _, alias := range aliases {
			w.script.addCommand("ln", "-s", name, path.Join(wrapperDir, alias))
		}
	}
}

// generateScript returns the lines of a wrapper for program. The most common edit among jobs is the default, and each
// other job gets a separate case branch.
func (w *wrapperWriter) generateScript(
	program string, jobs []probe.Job, edits probe.Edits,
) (lines []string, isEdited bool) {
	uneditedLine := w.formatExecLine(program, nil, nil, nil)
	inputs, defaultLine := map[string][]string{}, uneditedLine
	for _, job := range jobs {
		command := family.ParseJobCommand(job)
		editedArgs, env := command.ApplyEdits(edits).BuildUserCommand(compiler.RepeatOptions{KeepOutput: true,
			ProcessFlags: edits.ProcessFlags})
		_, args := editedArgs.ResolveInvocation(w.toolchain.ToCompilerToolchain())
		line, input := w.formatExecLine(program, job.Args, args, env), ""
		if names := slices.Concat(command.Sources(), command.ListOutputFiles(), command.Inputs()); len(names) > 0 {
			input = `*[/\ ]` + quoteInScript(path.Base(names[0])) + `\ *`
		}
		inputs[line] = append(inputs[line], input)
		if len(inputs[line]) > len(inputs[defaultLine]) {
			defaultLine = line
		}
		isEdited = isEdited || line != uneditedLine
	}
	if len(edits.ProcessFlags) > 0 && len(inputs[defaultLine]) == 1 && len(inputs) == 1 && defaultLine != uneditedLine {
		defaultLine = uneditedLine // process flags apply to only one process
	}
	for _, line := range slices.Sorted(maps.Keys(inputs)) {
		patterns := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(inputs[line]))),
			func(pattern string) bool { return pattern == "" })
		if line != defaultLine && len(patterns) > 0 {
			lines = append(lines, `case " $* " in `+strings.Join(patterns, "|")+") "+line+";; esac")
		}
	}
	return append(lines, defaultLine), isEdited
}

// formatExecLine returns a script line that runs program with the script's arguments, after applying the difference
// between from and to.
func (w *wrapperWriter) formatExecLine(program string, from, to, env []string) string {
	removedIndexes, prependedArgs, appendedArgs := diffArgs(from, to)
	var patterns []string
	for _, i := range removedIndexes {
		pattern := quoteInScript(w.expandPaths(from[i])+" ") + "*"
		if i+1 < len(from) && slices.Contains(to, from[i]) { // such as -mllvm, which remains for other values
			pattern = quoteInScript(w.expandPaths(from[i]) + " " + w.expandPaths(from[i+1]))
		}
		patterns = append(patterns, pattern)
	}
	line, args := "", slices.Concat([]string{w.locator.formatProgram(program)}, w.expandAll(prependedArgs))
	if len(patterns) > 0 {
		line = `for a; do shift; case "$a $1" in ` + strings.Join(patterns, "|") + `) ;; *) set -- "$@" "$a";; esac; done; `
	}
	if len(env) > 0 {
		args = slices.Concat([]string{"env"}, w.expandAll(env), args)
	}
	line += "exec " + shell.JoinWith(quoteInScript, args) + ` "$@" ` +
		shell.JoinWith(quoteInScript, w.expandAll(appendedArgs))
	return strings.TrimSpace(line)
}

// diffArgs returns the indexes in from of the arguments that to lacks, the arguments that to adds at the start, and the
// other arguments that it adds.
func diffArgs(from, to []string) (removedIndexes []int, prependedArgs, appendedArgs []string) {
	if slices.Equal(from, to) {
		return nil, nil, nil
	}
	// common[i][j] is the length of the longest common subsequence of from[i:] and to[j:].
	lcsLengths := make([][]int32, len(from)+1)
	for i := len(from); i >= 0; i-- {
		lcsLengths[i] = make([]int32, len(to)+1)
		for j := len(to) - 1; j >= 0 && i < len(from); j-- {
			lcsLengths[i][j] = max(lcsLengths[i+1][j], lcsLengths[i][j+1])
			if from[i] == to[j] {
				lcsLengths[i][j] = lcsLengths[i+1][j+1] + 1
			}
		}
	}
	for i, j := 0, 0; i < len(from) || j < len(to); {
		switch {
		case i < len(from) && j < len(to) && from[i] == to[j]:
			i, j = i+1, j+1
		case i < len(from) && (j == len(to) || lcsLengths[i+1][j] >= lcsLengths[i][j+1]):
			removedIndexes, i = append(removedIndexes, i), i+1
		case i == 0:
			prependedArgs, j = append(prependedArgs, to[j]), j+1
		default:
			appendedArgs, j = append(appendedArgs, to[j]), j+1
		}
	}
	return removedIndexes, prependedArgs, appendedArgs
}
