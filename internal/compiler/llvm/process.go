package llvm

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/gpu"
	"github.com/rbisect/rbisect/internal/probe"
)

// NewProcess returns the process that runs program with args, with its source file, target and initial stage.
func NewProcess(program string, args []string) probe.Process {
	process := probe.Process{Program: program, Args: args, Target: probe.Host, Reached: probe.StageLink}
	command := parseProcessCommand(process)
	if archs := command.Archs(); len(archs) > 0 {
		process.Target = archs[0]
	}
	switch inputs := command.Inputs(); {
	case command.IsCC1():
		process.Reached, process.Source = probe.StageFrontEnd, command.LastValue("-main-file-name")
		if process.Source == "" && len(inputs) > 0 {
			process.Source = filepath.Base(inputs[len(inputs)-1])
		}
	case command.Tool == LLC || command.Tool == Opt:
		process.Reached, process.Source = probe.StageBackEnd, "-"
		if len(inputs) > 0 {
			process.Source = filepath.Base(inputs[0])
		}
	case slices.Contains(args, "-cc1as") || filepath.Base(program) == "as":
		process.Reached = probe.StageBackEnd
	}
	if target := findLinkerTarget(process); target != "" {
		process.Target = target
	}
	usesLTO := len(command.Values("-flto")) > 0
	process.EmitsBitcode = command.IsCC1() && (command.Has("-emit-llvm-bc") || usesLTO && command.Has("-emit-llvm"))
	process.RunsPasses = GeneratesCode(command) ||
		process.IsCompiler() && !command.Has("-E", "-Eonly", "-fsyntax-only", "-emit-pch", "-disable-llvm-passes")
	return process
}

// deviceImage matches the name that clang-linker-wrapper gives to the output of a GPU linker.
var deviceImage = regexp.MustCompile(`\.amdg[\w.]+\.(gfx[0-9a-f]{3,4}|gfx\d+(-\d+)?-generic)[^/]*\.img$`)

// findLinkerTarget returns the GPU that p links for, or "". If the triple specifies the GPU, no option does, and only
// the output name identifies it.
func findLinkerTarget(p probe.Process) string {
	for _, arg := range p.Args {
		if cpu, ok := strings.CutPrefix(arg, "-plugin-opt=mcpu="); ok && gpu.IsTarget(cpu) {
			return cpu
		}
	}
	if match := deviceImage.FindStringSubmatch(parseProcessCommand(p).Output()); match != nil && p.IsLinker() {
		return match[1]
	}
	return ""
}

// parseProcessCommand returns the command line of p.
func parseProcessCommand(p probe.Process) Command { return NewCommand(p.Program, p.Args) }

// GeneratesCode reports whether c, the command of one process, generates machine code.
func GeneratesCode(c Command) bool {
	return c.Tool == LLC || c.IsCC1() && c.Has("-emit-obj", "-S") && !c.Has("-emit-llvm")
}

// FindProducers implements compiler.Family. For example, HIP's host process embeds the device processes' output.
func (Family) FindProducers(earlierProcesses []probe.Process, consumer probe.Process) []probe.Process {
	var producers []probe.Process
	consumerArgs := strings.Join(consumer.Args, " ")
	for _, candidate := range slices.Backward(earlierProcesses) {
		output := parseProcessCommand(candidate).LastValue("-o", "-output", "-outputs", "--output")
		if output != "" && strings.Contains(consumerArgs, output) {
			producers = slices.Insert(producers, 0, candidate)
			consumerArgs += " " + strings.Join(candidate.Args, " ")
		}
	}
	return producers
}

// actionFlags are the cc1 flags that select the kind of output.
var actionFlags = []string{"-emit-obj", "-S", "-emit-llvm", "-emit-llvm-bc", "-emit-llvm-uselists"}

// SetAction returns the cc1 command c with its action replaced by action, such as "-S", and writing to output.
func SetAction(c Command, action, output string) Command {
	return c.WithoutFlags(actionFlags...).WithArgs(action).WithOutput(output)
}

// A CodeFormat is a text format in which a process can write its code.
type CodeFormat int

// The values of CodeFormat.
const (
	Assembly CodeFormat = iota
	IRText
)

// PrintLateIR is the LLVM option that prints each function before instruction selection, preceded by lateIRBanner.
const (
	PrintLateIR  = "-print-isel-input"
	lateIRBanner = "*** Final LLVM Code input to ISel ***"
)

// EmitCode returns c, a command of cc1, llc or opt, changed to write its code in format to output and no other file.
func EmitCode(c Command, format CodeFormat, output string) Command {
	// The device code, which the host process only embeds, is deleted when the driver exits.
	c = c.WithoutFlags("-fcuda-include-gpubinary", "-fembed-offload-object", "-dependency-file", "-MT",
		"-split-dwarf-output", "-header-include-file")
	switch {
	case c.Tool == LLC:
		return c.WithoutFlags("-filetype", "--filetype").WithOutput(output)
	case c.Tool == Opt:
		return c.WithoutFlags("-S", "-disable-output", "--disable-output").WithArgs("-S").WithOutput(output)
	case format == IRText:
		return SetAction(c, "-emit-llvm", output)
	}
	return SetAction(c, "-S", output)
}

// SetIRInput returns the cc1 command c with its source file replaced by irFile.
func SetIRInput(c Command, irFile string) Command {
	// The device libraries are already linked into the IR.
	rest := c.WithoutFlags("-x", "-mlink-builtin-bitcode", "-mlink-bitcode-file", "-include",
		"-dependency-file", "-MT", "-fcuda-include-gpubinary", "-discard-value-names")
	return rest.WithoutOptions(Option.IsInput).WithArgs("-x", "ir", irFile)
}

// ParseCommandLine splits line, a command line as clang prints it for -###, into arguments.
func ParseCommandLine(line string) ([]string, bool) {
	var tokens []string
	for rest := strings.TrimRight(line, " "); rest != ""; {
		var ok bool
		if rest, ok = strings.CutPrefix(rest, ` "`); !ok {
			return nil, false
		}
		var token strings.Builder
		for ; rest != "" && rest[0] != '"'; rest = rest[1:] {
			if rest[0] == '\\' && len(rest) > 1 {
				rest = rest[1:]
			}
			token.WriteByte(rest[0])
		}
		if rest == "" {
			return nil, false
		}
		tokens, rest = append(tokens, token.String()), rest[1:]
	}
	return tokens, len(tokens) > 0
}
