package llvm

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/driver"
	"github.com/rbisect/rbisect/internal/probe"
)

// BuildUserCommand implements compiler.Command.
func (c Command) BuildUserCommand(options compiler.RepeatOptions) (_ compiler.Command, env []string) {
	if options.Source != "" && !options.KeepOutput && (!c.RunsLinker() || options.Capture.InspectsCode()) &&
		len(c.Sources()) > 1 {
		c.Args = c.WithOnlyInput(options.Source)
	}
	for _, flags := range options.ProcessFlags {
		c = addProcessFlags(c, flags, options.KeepOutput || options.LinkerGeneratesCode)
	}
	switch {
	case options.KeepOutput:
	case options.Capture.InspectsCode() && options.LinkerGeneratesCode && len(c.Inputs()) == 1:
		c = printLinkedCode(c, options.Capture.InspectsAsm())
	case options.Capture.InspectsCode():
		c = printInspectedCode(c, options.Capture.InspectsAsm())
	case len(c.Inputs()) == 1 && !c.Has("-fsyntax-only"):
		c = c.WithoutFlags(driver.MakeRuleFlags...).WithOutput(os.DevNull)
	}
	return c, nil
}

// printInspectedCode returns c changed to print its assembly if asm is true, and its IR otherwise.
func printInspectedCode(c Command, asm bool) Command {
	c = c.WithoutFlags(driver.MakeRuleFlags...).WithoutFlags("-filetype", "-c", "-S")
	if c.IsDriver() {
		c = c.WithArgs("-S")
	}
	if c.IsDriver() && c.IsHIP() {
		c = restrictToDevice(c)
	}
	if !asm {
		return c.WithLLVMFlags(PrintLateIR).WithOutput(os.DevNull)
	}
	return c.WithOutput("-")
}

// printLinkedCode is like printInspectedCode, for GPU code that a linker generates. With -S or --cuda-device-only the
// driver would run different passes, or no back end.
func printLinkedCode(c Command, asm bool) Command {
	flags := []string{PrintLateIR}
	if asm {
		flags = formatSaveAssemblyFlags("/dev/stdout")
	}
	c = c.WithoutFlags(driver.MakeRuleFlags...)
	if c.RunsLinker() {
		c = c.WithArgs("-c")
	}
	for _, option := range formatDeviceLinkerOptions(flags) {
		if !slices.Contains(c.Args, option) {
			c = c.WithArgs("-Xoffload-linker", option)
		}
	}
	return c.WithOutput(os.DevNull)
}

func restrictToDevice(c Command) Command {
	if isDeviceOnly(c) {
		return c
	}
	return c.WithArgs("--cuda-device-only")
}

// addProcessFlags returns c with flags that reach flags.Process and no other relevant process. Unless runAll is true,
// it restricts the command to that process.
func addProcessFlags(c Command, flags probe.ProcessFlags, runAll bool) Command {
	process := flags.Process
	isProcessSource := func(source string) bool { return filepath.Base(source) == filepath.Base(process.File) }
	switch {
	case process.Linker && c.IsDriver():
		return addLinkerFlags(c, process.Target, flags.Flags)
	case !slices.ContainsFunc(c.Sources(), isProcessSource):
		return c
	case !c.IsDriver() || !c.IsHIP():
		return addMLLVMFlags(c, flags.Flags)
	case process.Target != probe.Host && !runAll:
		if len(c.Archs()) > 1 {
			c = RestrictToGPU(c, process.Target)
		}
		return addMLLVMFlags(restrictToDevice(c), flags.Flags)
	}
	for _, flag := range flags.Flags {
		c = c.WithArgs("-Xarch_"+process.Target, "-mllvm="+flag)
	}
	return c
}

// addMLLVMFlags passes flags with the conventional -mllvm, unless that would also pass them to a linker.
func addMLLVMFlags(c Command, flags []string) Command {
	if !c.IsDriver() || c.RunsLinker() {
		return c.WithLLVMFlags(flags...)
	}
	for _, flag := range flags {
		c = c.WithArgs("-mllvm", flag)
	}
	return c
}
