package family

import (
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/probe"
)

var juliaFamily = dialectFamily{Dialect: &probe.Dialect{
	Tool: "julia", Levels: []string{"O0", "O1", "O2", "O3"}, LevelFlags: []string{"-O", "--optimize"},
	ValueFlags: []string{"-e", "-t", "--optimize"}, Structural: []string{"-e", "--project"}, LLVMArgs: "JULIA_LLVM_ARGS",
}}

func parseJulia(args string) compiler.Command {
	return juliaFamily.ParseCommand("julia", strings.Fields(args))
}

func formatArgs(c compiler.Command) string {
	_, args := c.CommandLine()
	return strings.Join(args, " ")
}

func TestDialectIdentifiesTool(t *testing.T) {
	for program, expected := range map[string]compiler.Tool{"julia": {Name: "julia", Compiles: true}, "clang": {}} {
		if actual := juliaFamily.IdentifyTool(program); actual != expected {
			t.Errorf("%s: got %+v, expected %+v", program, actual, expected)
		}
	}
}

func TestDialectParsesCommand(t *testing.T) {
	for _, c := range []struct {
		args, level, sources, flags string
		isQuery                     bool
	}{
		{"a.jl", "", "a.jl", "", false},
		{"-O1 --optimize=3 -t 4 -q -q a.jl", "O3", "a.jl", "-t 4,-q", false},
		{"--optimize 0 --project=. a.jl", "O0", "a.jl", "", false},
		{"-O2 -O a.jl", "", "a.jl", "", false},
		{"a.jl -O3 --help b.jl", "", "a.jl", "", false},
		{"-q -- -a.jl", "", "-a.jl", "-q", false},
		{"- data", "", "-", "", false},
		{"-e f()", "", "", "", false},
		{"-t", "", "", "-t", false},
		{"--version", "", "", "--version", true},
	} {
		command := parseJulia(c.args)
		actual := []string{
			formatArgs(command), command.Level(), strings.Join(command.Sources(), ","), strings.Join(command.Flags(), ","),
		}
		expected := []string{c.args, c.level, c.sources, c.flags}
		if !slices.Equal(actual, expected) || command.IsQuery() != c.isQuery {
			t.Errorf("got %q, expected %q; IsQuery is %t", actual, expected, command.IsQuery())
		}
	}
}

func TestDialectAppliesEdits(t *testing.T) {
	for _, c := range []struct {
		originalCommand string
		edits           probe.Edits
		expected        string
	}{
		{"-O1 --optimize=3 -q a.jl -O2", probe.Edits{Level: "O0"}, "-q -O0 a.jl -O2"},
		{"-t 4 -q a.jl -q", probe.Edits{Drop: []string{"-t 4", "-q"}}, "a.jl -q"},
		{"-q -- a.jl", probe.Edits{Add: []string{"-t", "2"}}, "-q -t 2 -- a.jl"},
		{"a.jl", probe.Edits{Level: "O1", Add: []string{"-O3"}}, "-O1 a.jl"},
		{"-O2 a.jl", probe.Edits{Arch: "gfx90a"}, "-O2 a.jl"},
	} {
		originalCommand := parseJulia(c.originalCommand)
		if actual := formatArgs(originalCommand.ApplyEdits(c.edits)); actual != c.expected ||
			formatArgs(originalCommand) != c.originalCommand {
			t.Errorf("%q with %+v: got %q, expected %q; the original is now %q",
				c.originalCommand, c.edits, actual, c.expected, formatArgs(originalCommand))
		}
	}
}

func buildLimitFlags(file string) []probe.ProcessFlags {
	return []probe.ProcessFlags{
		{Process: probe.ProcessID{File: file, Target: probe.Host}, Flags: juliaFamily.FormatLimitFlags(3)},
	}
}

func TestDialectPassesProcessFlagsInEnvironment(t *testing.T) {
	options := compiler.RepeatOptions{ProcessFlags: buildLimitFlags("/src/a.jl")}
	command, env := parseJulia("-O2 a.jl").BuildUserCommand(options)
	if formatArgs(command) != "-O2 a.jl" || !slices.Equal(env, []string{"JULIA_LLVM_ARGS=-opt-bisect-limit=3"}) {
		t.Errorf("got %q with %q", formatArgs(command), env)
	}
}

// scriptedWrapper simulates a program that prints the lines in stderr and fails.
type scriptedWrapper struct {
	compiler.Wrapper
	stderr        []string
	isInterrupted bool

	startedProgram compiler.Program
	relayedLines   []string
}

func (w *scriptedWrapper) ExecuteProgram(program compiler.Program) (proc.Status, error) {
	w.startedProgram = program
	for _, line := range w.stderr {
		program.Stderr([]byte(line))
	}
	return proc.Status{Exit: 1}, nil
}

func (w *scriptedWrapper) RelayLine(line []byte) {
	w.relayedLines = append(w.relayedLines, string(line))
}
func (w *scriptedWrapper) IsInterrupted() bool { return w.isInterrupted }

func TestDialectCompile(t *testing.T) {
	t.Setenv("JULIA_LLVM_ARGS", "-user-flag")
	const limitEnv = "JULIA_LLVM_ARGS=-user-flag -opt-bisect-limit=3"
	for name, c := range map[string]struct {
		limitedSource string // the source that has a pass limit
		stderr        []string
		isInterrupted bool
		lastPass      int
		problems      int
	}{
		"another source has the limit": {limitedSource: "/src/b.jl", stderr: []string{"it failed"}, problems: 1},
		"a BISECT line splits a line": {
			limitedSource: "/src/a.jl", stderr: []string{"it BISECT: running pass (3) GVNPass on f", "failed"},
			lastPass: 3, problems: 1,
		},
		"the job is interrupted": {stderr: []string{"it failed"}, isInterrupted: true},
	} {
		wrapper := &scriptedWrapper{stderr: c.stderr, isInterrupted: c.isInterrupted}
		job := &probe.Job{Name: "julia", Dir: "/src"}
		err := parseJulia("-O2 a.jl").CompileJob(&compiler.Run{
			Job: job, Wrapper: wrapper, Edits: probe.Edits{ProcessFlags: buildLimitFlags(c.limitedSource)},
			Toolchain: compiler.Toolchain{Program: func(tool string) string { return "/bin/" + tool }},
		})
		if err != nil || len(job.Processes) != 1 {
			t.Fatalf("%s: got %+v, %v", name, job, err)
		}
		startedProgram, process := wrapper.startedProgram, job.Processes[0]
		if startedProgram.Path != "/bin/julia" ||
			slices.Contains(startedProgram.Env, limitEnv) != (c.limitedSource == "/src/a.jl") {
			t.Errorf("%s: started %s with %q", name, startedProgram.Path, startedProgram.Env)
		}
		if process.File != "/src/a.jl" || process.Passes.Last.Index != c.lastPass || len(process.Problems) != c.problems {
			t.Errorf("%s: the process is %+v", name, process)
		}
		if !slices.Equal(wrapper.relayedLines, []string{"it failed"}) || job.Unfinished != c.isInterrupted {
			t.Errorf("%s: relayed %q; Unfinished is %t", name, wrapper.relayedLines, job.Unfinished)
		}
	}
}
