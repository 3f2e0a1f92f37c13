package main

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// A diagnostic is one error in Julia's output: a header line, and the lines up to the next header.
type diagnostic struct {
	message string
	isCrash bool
	lines   []string
}

var (
	colourPattern = regexp.MustCompile("\x1b\\[[0-9;]*m")

	// Script output without a trailing newline may precede "ERROR: LoadError:".
	exceptionPattern   = regexp.MustCompile(`(?:^ERROR: |ERROR: LoadError: |^\s*nested task error: )(.*)`)
	wrapperPrefix      = regexp.MustCompile(`^(?:(?:LoadError|InitError|On worker \d+): *)+`)
	reasonPattern      = regexp.MustCompile(`^\s*Reason: (unsupported .*)`)
	kernelErrorPattern = regexp.MustCompile(`^\s*(KernelError: .*)`)
	failedTestPattern  = regexp.MustCompile(`(?:^|: )(Test Failed|Error During Test) at \S`)
	llvmErrorPattern   = regexp.MustCompile(`LLVM ERROR: (.*)`)
	signalPattern      = regexp.MustCompile(
		`^(?:\[\d+\] )?signal (?:\d+ )?\([-\d.]+\): (Segmentation|Abort|Illegal|Bus|Floating|Trace)`)

	// Signals are matched by their descriptions, since their numbers differ between systems.
	signalNames = map[string]string{
		"Segmentation": "SIGSEGV", "Abort": "SIGABRT", "Illegal": "SIGILL", "Bus": "SIGBUS",
		"Floating": "SIGFPE", "Trace": "SIGTRAP",
	}
)

// splitDiagnostics splits Julia's output into diagnostics.
func splitDiagnostics(output string) []diagnostic {
	var diagnostics []diagnostic
	lines := strings.Split(colourPattern.ReplaceAllString(strings.ReplaceAll(output, "\r\n", "\n"), ""), "\n")
	for i, line := range lines {
		d, isHeader := parseHeader(line, lines[i+1:])
		lastIndex := len(diagnostics) - 1
		// LLVM aborts after it prints an error, so the SIGABRT is not a separate failure.
		isAbortAfterError := d.message == "SIGABRT" && lastIndex >= 0 && diagnostics[lastIndex].isCrash
		if isHeader && !isAbortAfterError {
			diagnostics = append(diagnostics, d)
			lastIndex++
		}
		if lastIndex >= 0 {
			diagnostics[lastIndex].lines = append(diagnostics[lastIndex].lines, line)
		}
	}
	return diagnostics
}

// parseHeader returns the diagnostic that line begins, if any. Some messages are read from nextLines.
func parseHeader(line string, nextLines []string) (diagnostic, bool) {
	if match := llvmErrorPattern.FindStringSubmatch(line); match != nil {
		return diagnostic{message: match[1], isCrash: true}, true
	} else if match := signalPattern.FindStringSubmatch(line); match != nil {
		return diagnostic{message: signalNames[match[1]], isCrash: true}, true
	} else if match := exceptionPattern.FindStringSubmatch(line); match != nil {
		return diagnostic{message: cmp.Or(trimWrappers(match[1]), findFirstMessage(nextLines))}, true
	} else if match := reasonPattern.FindStringSubmatch(line); match != nil {
		return diagnostic{message: "InvalidIRError: " + match[1]}, true
	} else if match := kernelErrorPattern.FindStringSubmatch(line); match != nil {
		return diagnostic{message: match[1]}, true
	} else if match := failedTestPattern.FindStringSubmatch(line); match != nil && match[1] == "Test Failed" {
		expression := strings.TrimPrefix(findFirstMessage(nextLines), "Expression: ")
		return diagnostic{message: "test failed: " + expression}, true
	} else if match != nil {
		isAfterPreamble := func(line string) bool { return !testPreamble.MatchString(line) }
		start := max(0, slices.IndexFunc(nextLines, isAfterPreamble))
		return diagnostic{message: findFirstMessage(nextLines[start:])}, true
	}
	return diagnostic{}, false
}

var testPreamble = regexp.MustCompile(`^\s*(Test threw exception|Got exception outside of a @test|Expression: )`)

func trimWrappers(message string) string {
	return strings.TrimSpace(wrapperPrefix.ReplaceAllString(strings.TrimSpace(message), ""))
}

// findFirstMessage returns the first non-empty line before the stack trace.
func findFirstMessage(lines []string) string {
	for _, line := range lines {
		if message := trimWrappers(line); message == "Stacktrace:" {
			break
		} else if message != "" {
			return message
		}
	}
	return "an error with no message"
}

func (d diagnostic) formatExcerpt() string {
	const maxLines = 12
	return strings.TrimSpace(strings.Join(d.lines[:min(len(d.lines), maxLines)], "\n"))
}

var (
	// These patterns match only absolute paths, because frames in Julia's Base have relative paths.
	framePattern     = regexp.MustCompile(`(?:^\s+@ (?:\S+ )??|^# Error @ | at )(~?/.*?\.jl:\d+)`)
	statementPattern = regexp.MustCompile(`^in expression starting at (.*\.jl:\d+)`)
)

// findLocation returns the innermost stack frame outside Julia's standard library, or else the location of the
// top-level statement.
func (d diagnostic) findLocation() string {
	var topLevel string
	for _, line := range d.lines {
		if match := statementPattern.FindStringSubmatch(line); match != nil {
			topLevel = cmp.Or(topLevel, match[1])
			continue
		}
		match := framePattern.FindStringSubmatch(line)
		if match != nil && !strings.Contains(match[1], "/share/julia/") && !reasonPattern.MatchString(line) {
			return match[1]
		}
	}
	return topLevel
}
