package llvm

import (
	"regexp"
	"strings"

	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/driver"
	"github.com/rbisect/rbisect/internal/probe"
)

// unverifiedInput is llc's message for IR that parses but is invalid.
const unverifiedInput = "input module cannot be verified"

// displayRewrites produces the message that a report shows. It removes addresses and object file names.
var displayRewrites = compiler.NewRewrites(
	`^Cannot select: (?:0x[0-9a-f]+|t\d+): (\S+ = [\w:]+).*`, "Cannot select: $1",
	` at line \d+$`, "",
	`^call to (.*) marked "dontcall-error"`, "call to '$1' declared with 'error' attribute", // the back end in a linker
	`^'.*': (`+unverifiedInput+`)$`, "$1",
	`^\S+: \S+: error: (Could not open input file)`, "$1",
)

// signatureRewrites removes the parts of a message that differ between functions and between releases.
var signatureRewrites = compiler.NewRewrites(
	`^Cannot select: \S+ = `, "Cannot select: ",
	`^undefined (hidden|protected|internal) symbol`, "undefined symbol",
	` \[-W[^\]]*\]$`, "",
	`; did you mean .*\?$`, "",
	` \(aka '[^']*'\)`, "",
	` (in|into|for) (function|kernel) '[^']*'`, "",
	` of kernel '[^']*'`, "",
	`( exceeds limit.*?) in '.*`, "$1",
	`(not supported on this GPU) \(.*`, "$1",
	`^static_assert failed`, "static assertion failed",
	`^(static assertion failed(?: due to requirement '.*')?) "(.*)"$`, "$1: $2",
)

var messagePatterns = driver.MessagePatterns{
	NotFound: regexp.MustCompile(`^'([^']+)' file not found`),
	// The driver, cc1, LLVM's option parser and the linkers each reject a flag with a different message.
	BadFlag: regexp.MustCompile(`^(unknown argument|invalid value '.*' in '-|Unknown command line argument|` +
		`for the --?\S+ option: )`),
	// A toolchain may also lack support for a GPU.
	MissingDependency: regexp.MustCompile(`^(unknown target (CPU|triple)|invalid (target ID|linker name)|` +
		`unable to create target|unable to (get|load) (target|plugin)|unable to execute command|` +
		`error reading '|unable to open output file|cannot open file '.*\.bc'|Could not open input file|` +
		`cannot find (ROCm|HIP runtime|CUDA|libdevice)|unsupported (HIP|CUDA) gpu architecture|` +
		`cannot determine \S+ architecture)`),
}

var (
	inlineAsmError = regexp.MustCompile(`\basm\b|__asm|constraint '|` +
		`invalid operand for instruction|instruction not supported|invalid instruction`)
	intrinsicName = regexp.MustCompile(`%(llvm\.[\w.]+)`)
)

// asmCall is a substring of every IR line that calls inline assembly.
const asmCall = " asm "

// GuessConstruct returns a substring, such as an intrinsic's name, that the IR of the function that caused p likely
// contains, or "".
func GuessConstruct(p probe.Problem) string {
	if match := intrinsicName.FindStringSubmatch(p.Message); match != nil {
		return "@" + match[1]
	} else if inlineAsmError.MatchString(p.Message + "\n" + p.Excerpt) {
		return asmCall
	}
	return ""
}

var variablePart = regexp.MustCompile(`\d+|'[^']{2,}'`)

// BuildProblemPattern returns an extended regular expression for the line with which opt or llc reports p.
func BuildProblemPattern(p probe.Problem) string {
	switch {
	case p.Signal != "" && p.Pass != "" && strings.Contains(p.Pass, " "):
		return "Running pass ." + regexp.QuoteMeta(p.Pass)
	case p.Signal != "":
		return "Stack dump|Segmentation fault"
	}
	var parts []string
	for _, part := range variablePart.Split(strings.Replace(p.Message, "Cannot select: ", "Cannot select: 0", 1), -1) {
		parts = append(parts, regexp.QuoteMeta(part))
	}
	return strings.Join(parts, ".*")
}
