package llvm

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/ianlancetaylor/demangle"

	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/driver"
	"github.com/rbisect/rbisect/internal/probe"
)

// FormatLimitFlag returns the LLVM option that runs only the first limit optional pass runs.
func FormatLimitFlag(limit int) string { return "-opt-bisect-limit=" + strconv.Itoa(limit) }

// QuietFlag is the option, in LLVM 20 and later, that stops a pass limit from printing each pass run.
const QuietFlag = "-opt-bisect-verbose=false"

// FormatSaveAtLimitFlag returns the option, in LLVM 16 and later, that writes the IR to file when the optimizer first
// skips a pass run.
func FormatSaveAtLimitFlag(file string) string { return "-opt-bisect-print-ir-path=" + file }

// FormatSaveInputFlags returns the options, in LLVM 18 and later, that write the IR before the optimizer's first pass.
// LLVM chooses the name of the file in dir.
func FormatSaveInputFlags(dir string) []string {
	return []string{"-ir-dump-directory=" + dir, "-print-before=annotation2metadata"}
}

// FormatSkipFlag returns the option, in LLVM 22 and later, that skips only the pass run at index.
func FormatSkipFlag(index int) string {
	laterRuns := fmt.Sprintf("%d-%d", index+1, math.MaxInt32)
	if index <= 2 {
		return "-opt-bisect=" + strings.Repeat("1,", index-1) + laterRuns
	}
	return fmt.Sprintf("-opt-bisect=1-%d,%s", index-1, laterRuns)
}

var bisectPrefix = []byte("BISECT: ")

// isBisectLine reports whether -opt-bisect-limit printed line for a pass that runs or is skipped.
func isBisectLine(line []byte) bool { return bytes.HasPrefix(line, bisectPrefix) }

// SeparateBisectLines wraps read for a JIT, whose BISECT lines can be interleaved in the middle of the program's output
// lines. It calls read with each BISECT line, and then with the reassembled program line.
func SeparateBisectLines(read func(line []byte)) func(line []byte) {
	var partialLine []byte
	return func(line []byte) {
		if offset := bytes.Index(line, bisectPrefix); offset >= 0 && len(partialLine) < driver.MaxMessage {
			partialLine = append(partialLine, line[:offset]...)
			read(line[offset:])
			return
		}
		read(append(partialLine, line...))
		partialLine = partialLine[:0]
	}
}

// isCommandHeader reports whether line is the header that the driver prints before each process's command line.
func isCommandHeader(line []byte) bool { return string(line) == "[Logging clang options]" }

// unitSeparators separate a pass name from its IR unit. The name may contain " on ", so that separator is tried last.
var unitSeparators = []string{
	" on function (", " on module (", " on SCC (", " on loop", " on Loop at", " on region", " on ",
}

// parsePassRun parses a "BISECT: running pass" line.
func parsePassRun(line []byte) (probe.PassRun, bool) {
	suffix, ok := bytes.CutPrefix(line, []byte("BISECT: running pass ("))
	if !ok {
		return probe.PassRun{}, false
	}
	indexText, text, _ := strings.Cut(string(suffix), ") ")
	index, err := strconv.Atoi(indexText)
	offset := -1
	for _, separator := range unitSeparators {
		if offset = strings.Index(text, separator); offset >= 0 {
			break
		}
	}
	if err != nil || offset < 0 {
		return probe.PassRun{}, false
	}
	return probe.PassRun{Index: index, Name: text[:offset], Unit: strings.TrimSpace(text[offset+len(" on "):])}, true
}

func recordPassRun(p *probe.Passes, run probe.PassRun) {
	sameUnit := run.Unit == p.Last.Unit && isLoopRun(run) == isLoopRun(p.Last)
	p.Last = run
	if sameUnit {
		return
	}
	if functions := parseUnitFunctions(run); len(functions) > 0 {
		p.Function = functions[0]
	} else if !isLoopRun(run) {
		p.Function = ""
	}
}

// codeMovingPasses holds the keys of the passes that inline, unroll, or propagate constants between functions.
var codeMovingPasses = driver.NewSet(`inliner inline ipsccp loopfullunroll loopunrollfull`)

// MovesCode reports whether pass moves code or constants into a function or a loop body. Such a pass often determines
// whether an operand is a constant.
func MovesCode(pass string) bool { return codeMovingPasses[compiler.NormalizePassName(pass)] }

var loopUnits = []string{"loop %", "Loop at ", "Parallel Loop at ", "<unnamed loop>"}

// loopPasses holds the passes that LLVM 16 to 18 print with a bare loop name, which looks like a function name.
var loopPasses = driver.NewSet(`LICMPass LoopInstSimplifyPass LoopSimplifyCFGPass LoopRotatePass SimpleLoopUnswitchPass
	LoopIdiomRecognizePass IndVarSimplifyPass LoopDeletionPass LoopFullUnrollPass LoopFlattenPass LoopInterchangePass`)

// isLoopRun reports whether the unit of r is a loop.
func isLoopRun(r probe.PassRun) bool {
	return r.Unit == "loop" || r.Unit == "region" || loopPasses[r.Name] ||
		slices.ContainsFunc(loopUnits, func(unit string) bool { return strings.HasPrefix(r.Unit, unit) })
}

// parseUnitFunctions returns the mangled names of the functions in the unit of r.
func parseUnitFunctions(r probe.PassRun) []string {
	if _, function, ok := strings.Cut(r.Unit, " in function "); ok {
		return []string{function}
	}
	if isLoopRun(r) || r.Unit == "[module]" || strings.HasPrefix(r.Unit, "module (") {
		return nil
	}
	if _, functionList, ok := strings.Cut(r.Unit, "("); ok {
		return strings.Split(strings.TrimSuffix(functionList, ")"), ", ")
	}
	return []string{r.Unit}
}

// describeUnit returns a readable description of the unit of p.Last.
func describeUnit(p probe.Passes) string {
	switch functions := parseUnitFunctions(p.Last); {
	case isLoopRun(p.Last) && p.Function != "":
		return "a loop in " + DemangleSymbol(p.Function)
	case isLoopRun(p.Last):
		return "a loop"
	case len(functions) == 0:
		return "[module]"
	default:
		for i, function := range functions {
			functions[i] = DemangleSymbol(function)
		}
		return strings.Join(functions, ", ")
	}
}

// DemangleSymbol returns symbol demangled if it is a C++ symbol, and unchanged otherwise.
func DemangleSymbol(symbol string) string { return demangle.Filter(symbol, demangle.LLVMStyle) }
