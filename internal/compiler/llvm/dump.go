package llvm

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/rbisect/rbisect/internal/base/gpu"
	"github.com/rbisect/rbisect/internal/probe"
)

// DumpFlags make LLVM print the IR before and after every pass that runs.
var DumpFlags = []string{"-print-before-all", "-print-after-all"}

// OriginFlags skip all optional passes, and dump the IR before and after the others. They also make the back end print
// the names of the passes that modify the IR without a dump.
var OriginFlags = append([]string{FormatLimitFlag(0), "-debug-pass=Executions"}, DumpFlags...)

// A dumpReader tracks the IR dumps in a compiler's output.
type dumpReader struct {
	probe.Dump          // the current dump
	undumpedPass string // a pass that has changed the IR since the last dump
}

var (
	dumpHeader = regexp.MustCompile(`^(?:[;#] )?\*\*\* IR Dump (Before|After) ` +
		`(.*?)(?: \(([\w-]+)\))?(?: on \S.*?)? \*\*\*`)
	modificationPattern = regexp.MustCompile(`Made Modification '(.*?)' on `)
	definitionPattern   = regexp.MustCompile(`^(?:define [^@]*@("[^"]+"|[^(]+)\(|# Machine code for function (\S+):)`)
)

// readLine parses line, and reports whether it is part of the body of a dump.
func (d *dumpReader) readLine(line []byte) bool {
	if isDumpHeader(line) {
		if match := dumpHeader.FindSubmatch(line); match != nil {
			undumpedPass := d.undumpedPass
			*d = dumpReader{After: string(match[1]) == "After", Pass: string(match[2])}
			if !d.After && undumpedPass != "" {
				d.After, d.Pass = true, undumpedPass
			} else if len(match[3]) > 0 {
				d.Pass = string(match[3]) // the command-line name of the pass
			}
		}
		return false
	}
	if bytes.HasPrefix(line, []byte("[2")) { // the line starts with a timestamp
		if match := modificationPattern.FindSubmatch(line); match != nil && !bytes.HasSuffix(match[1], []byte("Manager")) {
			// A verifier may print the pass's output before any dump does.
			d.After, d.Pass, d.undumpedPass = true, string(match[1]), string(match[1])
		}
		return false
	}
	if function := parseDefinitionName(line); function != "" {
		d.Function = function
	}
	return d.Pass != "" && !bytes.HasPrefix(line, bisectPrefix)
}

// isDumpHeader reports whether line starts a dump.
func isDumpHeader(line []byte) bool {
	return bytes.Contains(line[:min(len(line), 16)], []byte("*** IR Dump "))
}

// parseDefinitionName returns the name of the function whose definition starts at line, in IR or machine IR, or "".
func parseDefinitionName(line []byte) string {
	if !bytes.HasPrefix(line, []byte("define ")) && !bytes.HasPrefix(line, []byte("# Machine")) {
		return ""
	}
	if match := definitionPattern.FindSubmatch(line); match != nil {
		return strings.Trim(string(match[1])+string(match[2]), `"`)
	}
	return ""
}

var (
	targetCPU      = regexp.MustCompile(`"target-cpu"="(gfx[\w-]+)"`)
	targetFeatures = regexp.MustCompile(` ?"target-features"="[^"]*"`)
	targetTriple   = regexp.MustCompile(`(?m)^target triple = ".*"`)
)

// ParseIRArch returns the GPU that the function attributes or the triple of the textual IR specify, or "".
func ParseIRArch(ir []byte) string {
	if match := targetCPU.FindSubmatch(ir); match != nil {
		return string(match[1])
	}
	return parseTripleArch(string(targetTriple.Find(ir)))
}

// retargetIR replaces the GPU in the textual IR with arch, since function attributes override -mcpu.
func retargetIR(ir []byte, arch string) []byte {
	ir = targetCPU.ReplaceAllLiteral(ir, []byte(`"target-cpu"="`+gpu.StripFeatures(arch)+`"`))
	ir = targetTriple.ReplaceAllFunc(ir, func(line []byte) []byte {
		return gpuTriple.ReplaceAllLiteral(line, []byte(formatTriplePrefix(arch)))
	})
	return targetFeatures.ReplaceAll(ir, nil)
}
