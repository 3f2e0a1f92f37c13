package gcc

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/driver"
	"github.com/rbisect/rbisect/internal/probe"
)

// A Command is one invocation of gcc or g++. It implements compiler.Command.
type Command struct {
	// Program is the name by which the compiler is called, such as g++-12.
	Program string
	driver.Args
}

// CommandLine implements compiler.Command.
func (c Command) CommandLine() (tool string, args []string) {
	tool, _ = ParseToolName(c.Program)
	return tool, c.Args
}

var sourceSuffixes = driver.NewSet(`.c .i .cc .cp .cpp .cxx .c++ .C .CPP .ii .cppm`)

// Sources implements compiler.Command.
func (c Command) Sources() []string {
	return c.Args.Sources(func(file string) bool { return sourceSuffixes[filepath.Ext(file)] })
}

// Output implements compiler.Command.
func (c Command) Output() string { return c.LastValue("-o") }

// ListOutputFiles implements compiler.Command.
func (c Command) ListOutputFiles() []string { return c.Values("-o", "-MF") }

func setsLevel(o driver.Option) bool { return driver.ParseLevel(o[0]) != "" }

// Level implements compiler.Command.
func (c Command) Level() string {
	for _, option := range slices.Backward(c.Options()) {
		if setsLevel(option) {
			return driver.ParseLevel(option[0])
		}
	}
	return ""
}

// ListLevels implements compiler.Command.
func (c Command) ListLevels() []string { return driver.ListLevels(c.Level()) }

// Archs implements compiler.Command.
func (Command) Archs() []string { return nil }

// CountTargets implements compiler.Command.
func (Command) CountTargets() int { return 1 }

// ListStandards implements compiler.Command. The default changed from C++14 to C++17 in gcc 11, to C++20 in gcc 16, and
// from C17 to C23 in gcc 15.
func (c Command) ListStandards() []string {
	tool, _ := c.CommandLine()
	isC := func(source string) bool { return filepath.Ext(source) == ".c" || filepath.Ext(source) == ".i" }
	switch {
	case len(c.Values("-std", "--std")) > 0 || c.Has("-ansi"):
		return nil
	case tool == GCC && slices.ContainsFunc(c.Sources(), isC):
		return []string{"-std=gnu17", "-std=gnu2x"}
	}
	return []string{"-std=gnu++14", "-std=gnu++17", "-std=gnu++20"}
}

// Flags implements compiler.Command.
func (c Command) Flags() []string { return c.Args.Flags(setsLevel) }

// RunsLinker implements compiler.Command.
func (c Command) RunsLinker() bool { return !c.StopsBeforeLink() }

// IsQuery implements compiler.Command.
func (c Command) IsQuery() bool { return len(c.Inputs()) == 0 || c.Has("-###", "--version", "--help") }

// CanRunPartially implements compiler.Command.
func (Command) CanRunPartially(bool) bool { return false }

// ApplyEdits implements compiler.Command.
func (c Command) ApplyEdits(edits probe.Edits) compiler.Command {
	c.Args = c.WithoutOptions(func(o driver.Option) bool {
		return slices.Contains(edits.Drop,
			o.String())
	}).WithArgs(edits.Add...)
	if edits.Level != "" {
		c.Args = c.WithoutOptions(setsLevel).WithArgs("-" + edits.Level)
	}
	return c
}

// WithProcessFlags implements compiler.Command.
func (c Command) WithProcessFlags(flags ...string) compiler.Command {
	c.Args = c.WithArgs(flags...)
	return c
}

// ResolveInvocation implements compiler.Command. If toolchain belongs to another family, it looks up c.Program in PATH.
func (c Command) ResolveInvocation(toolchain compiler.Toolchain) (program string, args []string) {
	tool, args := c.CommandLine()
	if toolchain.Program(GCC) != "" || toolchain.Program(GXX) != "" {
		return toolchain.Program(tool), args
	}
	program, _ = exec.LookPath(c.Program)
	return program, args
}

// BuildUserCommand implements compiler.Command.
func (c Command) BuildUserCommand(options compiler.RepeatOptions) (_ compiler.Command, env []string) {
	if options.Source != "" && !options.KeepOutput && (!c.RunsLinker() || options.Capture.InspectsCode()) {
		c.Args = c.WithOnlyInput(options.Source)
	}
	switch {
	case options.KeepOutput || len(c.Inputs()) != 1:
	case options.Capture.InspectsCode():
		c = c.emitAssembly("-")
	case !c.Has("-fsyntax-only"):
		c = c.redirectOutput(os.DevNull)
	}
	return c, nil
}

func (c Command) redirectOutput(output string) Command {
	c.Args = c.WithoutFlags(driver.MakeRuleFlags...).WithoutFlags("-o").WithArgs("-o", output)
	return c
}

func (c Command) emitAssembly(output string) Command {
	c.Args = c.WithoutFlags("-c", "-S").WithArgs("-S")
	return c.redirectOutput(output)
}

// usesLTO reports whether c defers code generation to the linker.
func (c Command) usesLTO() (lto bool) {
	for _, option := range c.Options() {
		_, hasJobs := option.Value("-flto")
		lto = (lto || hasJobs || option[0] == "-flto") && option[0] != "-fno-lto"
	}
	return lto && !c.Has("-ffat-lto-objects")
}

// BuildSelfTest implements compiler.Command.
func (Command) BuildSelfTest() (compiler.SelfTest, bool) { return compiler.SelfTest{}, false }
