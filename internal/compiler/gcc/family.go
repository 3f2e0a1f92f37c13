// Package gcc implements the compiler family of gcc and g++: their command lines and their diagnostics.
package gcc

import (
	"path/filepath"
	"regexp"
	"strings"

	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/driver"
	"github.com/rbisect/rbisect/internal/probe"
)

// These constants are the canonical names of the gcc family's tools.
const (
	GCC = "gcc"
	GXX = "g++"
)

// toolName excludes names with a target prefix, which are cross compilers.
var toolName = regexp.MustCompile(`^(gcc|g\+\+)(?:-(\d+(?:\.\d+)*))?$`)

// ParseToolName returns the tool name and the version suffix of program: "g++" and "12" for "g++-12".
func ParseToolName(program string) (tool, version string) {
	if match := toolName.FindStringSubmatch(filepath.Base(program)); match != nil {
		return match[1], match[2]
	}
	return "", ""
}

// Family implements compiler.Family.
type Family struct{}

// ListPrograms implements compiler.Family.
func (Family) ListPrograms() []string { return []string{GCC, GXX} }

// IdentifyTool implements compiler.Family.
func (Family) IdentifyTool(program string) compiler.Tool {
	name, version := ParseToolName(program)
	return compiler.Tool{Name: name, Version: version, Compiles: name != ""}
}

// ParseCommand implements compiler.Family.
func (Family) ParseCommand(program string, args []string) compiler.Command {
	return Command{program, args}
}

// ParseProblems implements compiler.Family.
func (Family) ParseProblems(output string) []probe.Problem {
	log := NewLogReader(&probe.Log{}, Command{})
	for line := range strings.SplitSeq(output, "\n") {
		log.ReadLine([]byte(line))
	}
	return log.Problems()
}

// signatureRewrites removes the parts of a message that differ between releases.
var signatureRewrites = compiler.NewRewrites(
	` \[-(W[^\]]*|fpermissive)\]$`, "",
	` \{aka '[^']*'\}`, "",
	`^(unrecognized command) line`, "$1-line",
	` undeclared (\(first use in this function\)|here \(not in a function\))`, " undeclared",
)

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

// FindProducers implements compiler.Family. It returns nil, since gcc's processes are never run without the driver.
func (Family) FindProducers([]probe.Process, probe.Process) []probe.Process { return nil }

// FormatLimitFlags implements compiler.Family. gcc has no pass limit, so its commands implement compiler.OptionLister.
func (Family) FormatLimitFlags(int) []string { return nil }

// DescribePass implements compiler.Family.
func (Family) DescribePass(probe.Passes) (unit, function string) { return "", "" }

// IsDiagnosticPass implements compiler.Family.
func (Family) IsDiagnosticPass(string) bool { return false }
