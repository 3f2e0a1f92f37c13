package main

import (
	"context"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/plugins"
)

type judge struct{}

// Judge returns a problem for each distinct error of a failed julia command.
func (judge) Judge(_ context.Context, result plugins.Result) ([]plugins.Problem, error) {
	if result.Tool != tool || result.Exit == 0 && result.Signal == "" {
		return nil, nil
	}
	// These signals come from a timeout, a resource limit or the user, and rbisect classifies them itself.
	if slices.Contains([]string{"SIGKILL", "SIGTERM", "SIGINT", "SIGHUP", "SIGXCPU", "SIGXFSZ"}, result.Signal) {
		return nil, nil
	}

	diagnostics := splitDiagnostics(result.Output)
	if result.Signal != "" && !slices.ContainsFunc(diagnostics, func(d diagnostic) bool { return d.isCrash }) {
		diagnostics = append(diagnostics, diagnostic{message: result.Signal, isCrash: true})
	}
	if slices.ContainsFunc(diagnostics, func(d diagnostic) bool { return !d.isSummary() }) {
		diagnostics = slices.DeleteFunc(diagnostics, diagnostic.isSummary)
	}

	var problems []plugins.Problem
	for _, d := range diagnostics {
		message := normalizeMessage(d.message)
		i := slices.IndexFunc(problems, func(p plugins.Problem) bool { return p.Message == message })
		if i < 0 {
			i = len(problems)
			problems = append(problems, plugins.Problem{
				Message: message, Excerpt: d.formatExcerpt(), Crash: d.isCrash, IsSetupError: d.isSetUp(result.Args),
			})
		}
		if location := d.findLocation(); location != "" && !slices.Contains(problems[i].Locations, location) {
			problems[i].Locations = append(problems[i].Locations, location)
		}
	}
	return problems, nil
}

// summaryError matches the errors that only summarize other errors.
var summaryError = regexp.MustCompile(`^(TaskFailedException|InvalidIRError: compiling |GPU compilation of ` +
	`|Failed to precompile ` +
	`|The following \d+ .*failed to precompile|Some tests did not pass|There was an error during testing)`)

func (d diagnostic) isSummary() bool { return summaryError.MatchString(d.message) }

var (
	setUpPattern = regexp.MustCompile(`^(ArgumentError: Package \S+ .*(not found in|does not seem to be installed)` +
		"|unknown option `|option `.*` (is missing an|does not accept an) argument|julia: |could not load library " +
		`|Invalid CPU name|Your CPU does not support)`)
	missingFile = regexp.MustCompile(`^SystemError: opening file "(.*)": No such file`)
)

func (d diagnostic) isSetUp(args []string) bool {
	// A missing file is a setup error only if it is in args. A file that the program opens may be the bug.
	if match := missingFile.FindStringSubmatch(d.message); match != nil {
		return strings.HasPrefix(d.lines[0], "ERROR: SystemError") &&
			slices.ContainsFunc(args, func(arg string) bool { return filepath.Base(arg) == filepath.Base(match[1]) })
	}
	return setUpPattern.MatchString(d.message)
}

// normalizations map the messages that different releases print for one failure to a single message.
var normalizations = []struct {
	pattern     *regexp.Regexp
	replacement string
}{
	{regexp.MustCompile("^UndefVarError: `?([^` ]+)`? not defined.*"), "UndefVarError: $1 not defined"},
	{regexp.MustCompile("^(?:FieldError: )?(type \\S+ has no field) `?([^`, ]+).*"), "$1 $2"},
	// Julia 1.10 has a new parser, which shares no message with the old one.
	{regexp.MustCompile(`^(syntax: |(Base\.Meta\.)?ParseError\b).*`), "syntax error"},
	{regexp.MustCompile(`^(ArgumentError: Package \S+ not found in current path).*`), "$1"},
	{regexp.MustCompile(`^(Failed to precompile \S+).*`), "$1"},
	{regexp.MustCompile(`var"#[^"]*"`), "closure"},
	// Julia 1.8 renamed most of its runtime's functions.
	{regexp.MustCompile(`\bijl_`), "jl_"},

	// Neither the kernel nor the location of a callee's definition identifies a failure.
	{regexp.MustCompile(`^InvalidIRError: compiling .*`), "InvalidIRError"},
	{regexp.MustCompile(`^GPU compilation of .*`), "GPU compilation failed"},
	{regexp.MustCompile(`^(InvalidIRError: .*? \(call to [^( ]+)\(.*`), "$1)"},
	// GPUCompiler chooses between these messages by where a release defines the function.
	{regexp.MustCompile(`call to (?:the Julia runtime|an unknown function) \(call to (.*)\)$`), "call to $1"},
	{regexp.MustCompile(`^KernelError: passing and using `), "KernelError: passing "},

	{regexp.MustCompile(`^Cannot select: (?:0x[0-9a-f]+|t\d+): \S+ = ([\w:.]+).*`), "Cannot select: $1"},
}

func normalizeMessage(message string) string {
	for _, rule := range normalizations {
		message = rule.pattern.ReplaceAllString(message, rule.replacement)
	}
	return message
}
