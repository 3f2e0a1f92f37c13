package llvm

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/compiler/driver"
)

// StopAfterFrontEnd returns the cc1 command c changed to stop before the first pass and write bitcode to output.
func StopAfterFrontEnd(c Command, output string) Command {
	return SetAction(c, "-emit-llvm-bc", output).WithArgs("-emit-llvm-uselists", "-disable-llvm-passes")
}

// DifferOnlyInLevel reports whether the cc1 commands c and other are equal except for their level and output. It also
// ignores -cuid, which the driver derives from its arguments.
func DifferOnlyInLevel(c, other Command) bool {
	listOtherArgs := func(c Command) []string { return c.WithoutOptions(setsLevel).WithoutFlags("-o", "-cuid").Args }
	return slices.Equal(listOtherArgs(c), listOtherArgs(other))
}

// DisableLTO returns the cc1 command c changed to run the full optimizer, with no work deferred to a linker.
func DisableLTO(c Command) Command { return c.WithoutFlags("-flto", "-flto-unit") }

var (
	summaryEntry   = regexp.MustCompile(`^\^\d+ = `)
	hiddenFunction = regexp.MustCompile(`^define ((linkonce|weak)(_odr)? )?hidden `)
)

// NewLinkedIRWriter returns a function that takes each line of IR, and writes it to out as the linker of one source
// file's GPU code sees it, with hidden functions internalized. It omits the module summary, which would prevent the
// removal of any function.
func NewLinkedIRWriter(out *bytes.Buffer) func(line []byte) {
	return func(line []byte) {
		if !summaryEntry.Match(line) {
			out.Write(hiddenFunction.ReplaceAllLiteral(line, []byte("define internal ")))
			out.WriteByte('\n')
		}
	}
}

// listLLVMOptions returns the options that c, the command of one process, passes to LLVM's option parser.
func listLLVMOptions(c Command) []string {
	if c.IsCC1() {
		return c.Values("-mllvm")
	}
	return slices.DeleteFunc(c.Flags(), func(flag string) bool {
		isPipeline := strings.HasPrefix(strings.TrimLeft(flag, "-"), "passes=")
		return strings.Contains(flag, " ") || isPipeline || flag == "-disable-output"
	})
}

func formatProcessorFlags(c Command) []string {
	if cpu := c.LastValue(processorFlags...); cpu != "" {
		return []string{"-mcpu=" + cpu}
	}
	return nil
}

// ConvertToLLC returns the llc command that is equivalent to the back end of c, without an input or output.
func ConvertToLLC(c Command) Command {
	llc := Command{Tool: LLC, Args: slices.Concat(formatProcessorFlags(c), listLLVMOptions(c))}
	for _, flag := range []string{"-mtriple", "--mtriple"} {
		if triple := c.LastValue(flag); triple != "" {
			llc = llc.WithArgs("-mtriple=" + triple)
		}
	}
	if c.LastValue("-mrelocation-model") == "pic" {
		llc = llc.WithArgs("-relocation-model=pic")
	}
	if c.Has("-emit-obj") || c.LastValue("-filetype", "--filetype") == "obj" {
		llc = llc.WithArgs("-filetype=obj") // inline assembly is assembled only for an object file
	}
	switch level := c.Level(); {
	case level != "":
		return replaceLevel(llc, level)
	case c.IsCC1():
		return replaceLevel(llc, "O0")
	}
	return llc
}

// ConvertToBackEnd is like ConvertToLLC, for a toolchain without llc: clang compiles the IR and skips its optimizer. c
// must be a cc1 command.
func ConvertToBackEnd(c Command) Command {
	backEndFlags := driver.NewSet(`-cc1 -triple -target-cpu -target-feature -mrelocation-model -pic-level
		-mllvm -emit-obj -S`)
	c = c.WithoutOptions(func(o Option) bool { return !backEndFlags[o[0]] && !setsLevel(o) })
	c.Tool = Clang
	return c.WithArgs("-disable-llvm-passes", "-x", "ir")
}

// ConvertToOpt returns the opt command that runs the pipeline passes with the options of c, without an input or output.
func ConvertToOpt(c Command, passes string) Command {
	opt := Command{Tool: Opt, Args: slices.Concat(formatProcessorFlags(c), listLLVMOptions(c))}
	return opt.WithArgs("-passes="+passes, "-S")
}
