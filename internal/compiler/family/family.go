// Package family lists the compiler families, and finds the family of a program. It also implements the family of the
// programs that plugins define.
package family

import (
	"regexp"
	"slices"

	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/gcc"
	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/probe"
)

// builtIn lists the built-in families. The first is the default for a program that no family recognizes.
var builtIn = []compiler.Family{
	llvm.Family{},
	gcc.Family{},
}

// FindByProgram returns the family of program. dialect is nil unless a plugin defines the program.
func FindByProgram(program string, dialect *probe.Dialect) compiler.Family {
	if dialect != nil {
		return dialectFamily{Dialect: dialect}
	}
	recognizesProgram := func(f compiler.Family) bool { return f.IdentifyTool(program).Name != "" }
	return builtIn[max(0, slices.IndexFunc(builtIn, recognizesProgram))]
}

// IdentifyTool returns the tool for program in a built-in family, or the zero Tool.
func IdentifyTool(program string) compiler.Tool {
	return FindByProgram(program, nil).IdentifyTool(program)
}

// ParseJobCommand returns the unedited command of job.
func ParseJobCommand(job probe.Job) compiler.Command {
	return FindByProgram(job.Name, job.Dialect).ParseCommand(job.Name, job.Args)
}

// ListPrograms returns the usual program names of the built-in families' compilers.
func ListPrograms() []string {
	var names []string
	for _, f := range builtIn {
		names = append(names, f.ListPrograms()...)
	}
	return names
}

// RunsOnlyCompilers reports whether p runs no script or build system, so that every file it reads is known.
func RunsOnlyCompilers(p probe.Probe) bool {
	return p.Prepare == "" && !slices.ContainsFunc(p.Steps, func(step probe.Step) bool {
		return step.Role != probe.Tool && !IdentifyTool(step.Args[0]).Compiles
	})
}

// nvccError matches the prefix of an nvcc error, which has the line number in parentheses.
var nvccError = regexp.MustCompile(`(?m)^(\S+)\((\d+)\): error: `)

// ParseProblems parses the output of a build whose compilers are unknown. It returns the problems from the first family
// that finds any.
func ParseProblems(output string) []probe.Problem {
	output = nvccError.ReplaceAllString(output, "$1:$2: error: ")
	for _, f := range builtIn {
		if problems := f.ParseProblems(output); len(problems) > 0 {
			return problems
		}
	}
	return nil
}

// NormalizeMessage applies every family's normalization to message, since a stored message does not record its family.
func NormalizeMessage(message string) string {
	for _, f := range builtIn {
		message = f.NormalizeMessage(message)
	}
	return message
}

// FindMissingHeader returns the header that problem reports as not found, or "".
func FindMissingHeader(problem probe.Problem) string {
	for _, f := range builtIn {
		if header := f.FindMissingHeader(problem.Message); header != "" {
			return header
		}
	}
	return ""
}
