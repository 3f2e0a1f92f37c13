package llvm

import (
	"path/filepath"
	"regexp"
	"slices"

	"github.com/rbisect/rbisect/internal/base/gpu"
	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/driver"
	"github.com/rbisect/rbisect/internal/probe"
)

// The canonical names of the tools whose commands rbisect can parse and edit.
const (
	Clang   = "clang"
	ClangXX = "clang++"
	Hipcc   = "hipcc"
	LLC     = "llc"
	Opt     = "opt"
	CC1     = "cc1" // the clang binary, without a wrapper that would insert arguments before -cc1
)

var toolName = regexp.MustCompile(`^(?:amd)?(clang\+\+|clang|hipcc|llc|opt|lld|ld\.lld|llvm-[a-z-]*[a-z])(?:-(\d+))?$`)

// ParseToolName returns the tool name and the version suffix of program: "clang++" and "16" for "clang++-16".
func ParseToolName(program string) (tool, version string) {
	switch name := filepath.Base(program); name {
	case "cc":
		return Clang, ""
	case "c++":
		return ClangXX, ""
	default:
		if match := toolName.FindStringSubmatch(name); match != nil {
			return match[1], match[2]
		}
		return "", ""
	}
}

// IsCompiler reports whether tool is a compiler, whose invocations rbisect edits and records.
func IsCompiler(tool string) bool {
	return slices.Contains([]string{Clang, ClangXX, Hipcc, LLC, Opt}, tool)
}

// A Command is one invocation of a compiler. It implements compiler.Command. Conversions that are specific to LLVM,
// such as ConvertToLLC, are functions of this package.
type Command struct {
	Tool string
	driver.Args
}

// IsCC1 reports whether c bypasses clang's driver, as a crash reproducer does.
func (c Command) IsCC1() bool { return len(c.Args) > 0 && c.Args[0] == "-cc1" }

// IsDriver reports whether c is a compiler driver, which starts other processes.
func (c Command) IsDriver() bool {
	return (c.Tool == Clang || c.Tool == ClangXX || c.Tool == Hipcc) && !c.IsCC1()
}

// An Option is a flag with its separate value, if it has one, or an input file.
type Option = driver.Option

// WithoutOptions returns c without the options for which match returns true.
func (c Command) WithoutOptions(match func(Option) bool) Command {
	return Command{c.Tool, c.Args.WithoutOptions(match)}
}

// WithoutFlags returns c without the flags in names and their values.
func (c Command) WithoutFlags(names ...string) Command {
	return Command{c.Tool, c.Args.WithoutFlags(names...)}
}

// WithArgs returns c with args appended.
func (c Command) WithArgs(args ...string) Command { return Command{c.Tool, c.Args.WithArgs(args...)} }

// WithLLVMFlags returns c with flags passed to LLVM's option parser. A driver passes them only to its compiler
// processes.
func (c Command) WithLLVMFlags(flags ...string) Command {
	for _, flag := range flags {
		switch {
		case c.IsDriver():
			c = c.WithArgs("-Xclang", "-mllvm", "-Xclang", flag)
		case c.IsCC1():
			c = c.WithArgs("-mllvm", flag)
		default:
			c = c.WithArgs(flag)
		}
	}
	return c
}

var sourceSuffixes = driver.NewSet(`.c .cc .cpp .cxx .c++ .C .cu .hip .cl .i .ii .hipi .cui .cppm .ll .bc`)

// IsSource reports whether file has a suffix that clang compiles.
func IsSource(file string) bool { return sourceSuffixes[filepath.Ext(file)] }

// Sources returns the inputs that are compiled, not only assembled or linked.
func (c Command) Sources() []string {
	if !c.IsDriver() {
		return c.Inputs()
	}
	return c.Args.Sources(IsSource)
}

// Output returns the value of -o, or "".
func (c Command) Output() string { return c.LastValue("-o") }

// WithOutput returns c with -o set to file.
func (c Command) WithOutput(file string) Command { return c.WithoutFlags("-o").WithArgs("-o", file) }

// RunsLinker reports whether c is a driver that runs a linker.
func (c Command) RunsLinker() bool {
	return c.IsDriver() && !c.StopsBeforeLink() && !c.Has("--genco") && !isDeviceOnly(c)
}

func isDeviceOnly(c Command) bool { return c.Has("--cuda-device-only", "--offload-device-only") }

// IsHIP reports whether c compiles or links GPU code through HIP.
func (c Command) IsHIP() bool {
	return c.Tool == Hipcc || slices.ContainsFunc(c.Options(), func(o Option) bool {
		language, _ := o.Language()
		return language == "hip" || o[0] == "--hip-link" || o.IsInput() && filepath.Ext(o[0]) == ".hip"
	})
}

// Flags implements compiler.Command.
func (c Command) Flags() []string {
	return c.Args.Flags(func(o Option) bool { return setsLevel(o) || len(parseArchs(o)) > 0 })
}

// CountTargets implements compiler.Command.
func (c Command) CountTargets() int {
	usesOffloading := c.IsHIP() || len(c.Values(offloadFlags...)) > 0 || slices.Contains(c.Values("-x"), "cuda") ||
		slices.ContainsFunc(c.Sources(), func(source string) bool { return filepath.Ext(source) == ".cu" })
	switch gpuCount := max(1, len(c.Archs())); {
	case !c.IsDriver() || !usesOffloading || c.Has("--cuda-host-only", "--offload-host-only"):
		return 1
	case isDeviceOnly(c) || c.Has("--genco"):
		return gpuCount
	default:
		return gpuCount + 1
	}
}

// ListStandards implements compiler.Command. The default changed from C++14 to C++17 in clang 16, and older hipcc
// passes C++11. The default for C is the same in every release.
func (c Command) ListStandards() []string {
	isC := func(source string) bool {
		return slices.Contains([]string{".c", ".i", ".cl", ".ll", ".bc"}, filepath.Ext(source))
	}
	if !c.IsDriver() || len(c.Values("-std", "--std")) > 0 || slices.ContainsFunc(c.Sources(), isC) {
		return nil
	}
	return []string{"-std=gnu++11", "-std=gnu++14", "-std=gnu++17", "-std=gnu++20"}
}

// CommandLine implements compiler.Command.
func (c Command) CommandLine() (tool string, args []string) { return c.Tool, c.Args }

// ListOutputFiles implements compiler.Command.
func (c Command) ListOutputFiles() []string { return c.Values("-o", "-MF", "-dependency-file") }

// IsQuery implements compiler.Command.
func (c Command) IsQuery() bool {
	return c.IsDriver() && (len(c.Inputs()) == 0 || c.Has("-###")) || c.Has("--version", "--help")
}

// CanRunPartially implements compiler.Command.
func (c Command) CanRunPartially(frontEndOnly bool) bool {
	return c.IsDriver() && (frontEndOnly || c.IsHIP() || len(c.Sources()) > 1)
}

// ApplyEdits implements compiler.Command.
func (c Command) ApplyEdits(edits probe.Edits) compiler.Command {
	c = c.WithoutOptions(func(option Option) bool { return slices.Contains(edits.Drop, option.String()) })
	if c.Tool != Opt {
		c = c.WithArgs(edits.Add...)
	}
	if edits.Arch != "" {
		c = ReplaceArch(c, edits.Arch)
	}
	if edits.Level != "" {
		c = replaceLevel(c, edits.Level)
	}
	return c
}

// WithProcessFlags implements compiler.Command.
func (c Command) WithProcessFlags(flags ...string) compiler.Command { return c.WithLLVMFlags(flags...) }

// ResolveInvocation implements compiler.Command.
func (c Command) ResolveInvocation(toolchain compiler.Toolchain) (program string, args []string) {
	if c.IsCC1() {
		return toolchain.Program(CC1), c.Args
	}
	findsHIP := c.Tool == Hipcc || len(c.Values("--rocm-path")) > 0 || c.Has("-nogpuinc") && c.Has("-nogpulib")
	if !c.IsDriver() || !c.IsHIP() || findsHIP || len(toolchain.HIPFlags) == 0 {
		return toolchain.Program(c.Tool), c.Args
	}
	flags := toolchain.HIPFlags
	if len(c.Sources()) == 0 || c.Has("-nogpulib", "-nogpuinc", "--cuda-host-only") {
		flags = slices.Concat([]string{"--start-no-unused-arguments"}, flags, []string{"--end-no-unused-arguments"})
	}
	return toolchain.Program(c.Tool), slices.Concat(flags, c.Args)
}

// BuildSelfTest implements compiler.Command. Clang often cannot compile the headers of a much older or newer HIP.
func (c Command) BuildSelfTest() (compiler.SelfTest, bool) {
	return compiler.SelfTest{
		Subject: "HIP", File: "empty.hip", Source: "#include <hip/hip_runtime.h>\n",
		Args: []string{"-std=c++17", "--offload-arch=" + gpu.DefaultTarget, "-fsyntax-only"},
	}, c.IsHIP()
}
