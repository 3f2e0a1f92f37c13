// Package llvm implements the compiler family of clang, hipcc, llc and opt: their command lines and their diagnostics.
package llvm

import (
	"cmp"
	"strings"

	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/driver"
	"github.com/rbisect/rbisect/internal/probe"
)

// Family implements compiler.Family.
type Family struct{}

// ListPrograms implements compiler.Family.
func (Family) ListPrograms() []string {
	return []string{Clang, ClangXX, "amdclang", "amdclang++", Hipcc, "cc", "c++", LLC, Opt}
}

// IdentifyTool implements compiler.Family.
func (Family) IdentifyTool(program string) compiler.Tool {
	name, version := ParseToolName(program)
	return compiler.Tool{Name: name, Version: version, Compiles: IsCompiler(name)}
}

// ParseCommand implements compiler.Family.
func (Family) ParseCommand(program string, args []string) compiler.Command {
	return NewCommand(program, args)
}

// NewCommand returns the command that runs program with args. If program is not a known tool, Tool is program itself.
func NewCommand(program string, args []string) Command {
	tool, _ := ParseToolName(program)
	return Command{Tool: cmp.Or(tool, program), Args: args}
}

// ParseProblems implements compiler.Family.
func (Family) ParseProblems(output string) []probe.Problem {
	log := NewLogReader(&probe.Log{})
	for line := range strings.SplitSeq(output, "\n") {
		log.ReadLine([]byte(line))
	}
	log.flushPendingLine()
	log.closeProblem()
	return log.Problems()
}

// NormalizeMessage implements compiler.Family.
func (Family) NormalizeMessage(message string) string {
	return signatureRewrites.RewriteMessage(message)
}

// FindMissingHeader implements compiler.Family.
func (Family) FindMissingHeader(message string) string {
	return messagePatterns.FindMissingHeader(message)
}

// SuggestFlags implements compiler.Family.
func (Family) SuggestFlags(message, target string) []string {
	return driver.SuggestFlags(message, target)
}

// FormatLimitFlags implements compiler.Family.
func (Family) FormatLimitFlags(limit int) []string { return []string{FormatLimitFlag(limit)} }

// DescribePass implements compiler.Family.
func (Family) DescribePass(passes probe.Passes) (unit, function string) {
	return describeUnit(passes), DemangleSymbol(passes.Function)
}

// diagnosticPasses holds the keys of the passes that only print warnings and remarks, or only check the code.
var diagnosticPasses = driver.NewSet(`warnmissedtransformations transformwarning annotationremarks lint`)

// IsDiagnosticPass implements compiler.Family.
func (Family) IsDiagnosticPass(name string) bool {
	return diagnosticPasses[compiler.NormalizePassName(name)]
}
