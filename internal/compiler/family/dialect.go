package family

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/probe"
)

// dialectFamily is the compiler family of a program that a plugin defines, such as julia. The plugin describes the
// program's flags in Dialect. Such a program embeds LLVM, so it has the diagnostics and the pass limit of LLVM.
type dialectFamily struct {
	llvm.Family
	Dialect *probe.Dialect
}

// ListPrograms implements compiler.Family.
func (f dialectFamily) ListPrograms() []string { return []string{f.Dialect.Tool} }

// SuggestFlags implements compiler.Family. It returns nil, since the program does not accept clang's flags.
func (dialectFamily) SuggestFlags(_, _ string) []string { return nil }

// IdentifyTool implements compiler.Family.
func (f dialectFamily) IdentifyTool(program string) compiler.Tool {
	if program != f.Dialect.Tool {
		return compiler.Tool{}
	}
	return compiler.Tool{Name: program, Compiles: true}
}

// ParseCommand implements compiler.Family.
func (f dialectFamily) ParseCommand(_ string, args []string) compiler.Command {
	return parseDialectCommand(f.Dialect, args)
}

// parseDialectCommand splits args into the program's flags, and the source file with its arguments.
func parseDialectCommand(d *probe.Dialect, args []string) dialectCommand {
	c := dialectCommand{dialect: d}
	for len(args) > 0 && strings.HasPrefix(args[0], "-") && args[0] != "-" && args[0] != "--" {
		n := 1
		if len(args) > 1 && slices.Contains(d.ValueFlags, args[0]) {
			n = 2
		}
		c.flags, args = append(c.flags, dialectFlag(args[:n:n])), args[n:]
	}
	c.operands = args
	return c
}

// A dialectFlag is a flag with its separate value, if it has one.
type dialectFlag []string

func (f dialectFlag) String() string { return strings.Join(f, " ") }

type dialectCommand struct {
	dialect  *probe.Dialect
	flags    []dialectFlag
	operands []string // the source file and its arguments
}

func (c dialectCommand) CommandLine() (tool string, args []string) {
	return c.dialect.Tool, append([]string(slices.Concat(c.flags...)), c.operands...)
}

func (c dialectCommand) Inputs() []string {
	operands := slices.DeleteFunc(slices.Clone(c.operands), func(arg string) bool { return arg == "--" })
	return operands[:min(1, len(operands))]
}

func (c dialectCommand) Sources() []string                      { return c.Inputs() }
func (c dialectCommand) ListLevels() []string                   { return c.dialect.Levels }
func (dialectCommand) Output() string                           { return "" }
func (dialectCommand) ListOutputFiles() []string                { return nil }
func (dialectCommand) Archs() []string                          { return nil }
func (dialectCommand) CountTargets() int                        { return 1 }
func (dialectCommand) ListStandards() []string                  { return nil }
func (dialectCommand) RunsLinker() bool                         { return false }
func (dialectCommand) CanRunPartially(bool) bool                { return false }
func (dialectCommand) BuildSelfTest() (compiler.SelfTest, bool) { return compiler.SelfTest{}, false }

// WithProcessFlags returns c unchanged. The program reads process flags from an environment variable, which Compile
// sets.
func (c dialectCommand) WithProcessFlags(...string) compiler.Command { return c }

func (c dialectCommand) IsQuery() bool {
	return slices.ContainsFunc(c.flags, func(f dialectFlag) bool { return f[0] == "--version" || f[0] == "--help" })
}

// parseLevel returns the level that f sets. The level is "" if f sets one that Dialect.Levels does not list.
func (c dialectCommand) parseLevel(f dialectFlag) (level string, setsLevel bool) {
	for _, name := range c.dialect.LevelFlags {
		value, ok := strings.CutPrefix(strings.Join(f, ""), name)
		if !ok {
			continue
		}
		isNamed := func(level string) bool { return level[1:] == strings.TrimPrefix(value, "=") }
		if i := slices.IndexFunc(c.dialect.Levels, isNamed); i >= 0 {
			return c.dialect.Levels[i], true
		} else if value == "" {
			return "", true
		}
	}
	return "", false
}

func (c dialectCommand) setsLevel(f dialectFlag) bool {
	_, isLevelFlag := c.parseLevel(f)
	return isLevelFlag
}

func (c dialectCommand) Level() (level string) {
	for _, f := range c.flags {
		if requestedLevel, isLevelFlag := c.parseLevel(f); isLevelFlag {
			level = requestedLevel
		}
	}
	return level
}

func (c dialectCommand) Flags() []string {
	var flags []string
	for _, f := range c.flags {
		name, _, _ := strings.Cut(f[0], "=")
		if !slices.Contains(c.dialect.Structural, name) && !c.setsLevel(f) && !slices.Contains(flags, f.String()) {
			flags = append(flags, f.String())
		}
	}
	return flags
}

func (c dialectCommand) ApplyEdits(edits probe.Edits) compiler.Command {
	isDropped := func(f dialectFlag) bool { return slices.Contains(edits.Drop, f.String()) }
	c.flags = slices.DeleteFunc(slices.Clone(c.flags), isDropped)
	_, args := c.CommandLine()
	c = parseDialectCommand(c.dialect, slices.Insert(args, len(args)-len(c.operands), edits.Add...))
	if edits.Level != "" {
		c.flags = append(slices.DeleteFunc(c.flags, c.setsLevel), dialectFlag{"-" + edits.Level})
	}
	return c
}

func (c dialectCommand) ResolveInvocation(toolchain compiler.Toolchain) (program string, args []string) {
	tool, args := c.CommandLine()
	return toolchain.Program(tool), args
}

func (c dialectCommand) BuildUserCommand(options compiler.RepeatOptions) (_ compiler.Command, env []string) {
	for _, flags := range options.ProcessFlags {
		env = append(env, c.formatLLVMEnv("", flags.Flags))
	}
	return c, env
}

// formatLLVMEnv returns the NAME=value assignment that passes the inherited options, followed by flags, to LLVM.
func (c dialectCommand) formatLLVMEnv(inheritedOptions string, flags []string) string {
	return c.dialect.LLVMArgs + "=" + strings.TrimSpace(inheritedOptions+" "+strings.Join(flags, " "))
}

// CompileJob runs the program as one process. Its output does not mark the end of the front end, so every problem is
// attributed to the back end.
func (c dialectCommand) CompileJob(run *compiler.Run) error {
	source := append(c.Inputs(), "-")[0]
	program, args := run.ResolveInvocation(c)
	run.Job.Processes = []probe.Process{{
		Program: program, Source: filepath.Base(source), File: run.Abs(source), Target: probe.Host,
		Reached: probe.StageBackEnd, RunsPasses: c.dialect.LLVMArgs != "",
	}}
	log := llvm.NewLogReader(&run.Job.Log)
	process := compiler.Program{Path: program, Args: args, Env: llvm.LogEnv, Stdout: os.Stdout}
	process.Stderr = log.NewRelay(run)
	for _, flags := range run.SelectProcessFlags([]string{source}) {
		process.Env = append(slices.Clone(llvm.LogEnv), c.formatLLVMEnv(os.Getenv(c.dialect.LLVMArgs), flags.Flags))
		process.Stderr = llvm.SeparateBisectLines(log.NewRelay(run))
	}
	var err error
	run.Job.Status, err = run.ExecuteProgram(process)
	if run.RecordCompletion() {
		log.End(run.Job.Status.Exit, run.Job.Status.Signal)
	}
	return err
}
