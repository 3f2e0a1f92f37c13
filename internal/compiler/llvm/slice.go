package llvm

import (
	"bytes"
	"errors"
	"os"

	"github.com/rbisect/rbisect/internal/probe"
)

// MaxHelperSize is the maxSize argument of Module.WithHelpers for the smallest slice.
const MaxHelperSize = 4

// SelectSlice slices only at -O0, where each function is compiled independently, and there are thousands because
// nothing is inlined. At any other level, removing a function changes how the others are optimized.
//
// Only inline assembly is guaranteed to be in the front end's IR. An intrinsic in an error may come from a pass.
func (c Command) SelectSlice(problem probe.Problem) string {
	// Match only the message, since the quoted source may contain the same tokens.
	if c.Level() != "O0" || !problem.AtInlineAsm || !inlineAsmError.MatchString(problem.Message) {
		return ""
	}
	return asmCall
}

// runSliced runs the cc1 process as a front end and a back end, and reduces the IR between them to Edits.Slice. The log
// records one process.
func (j *compilation) runSliced(process probe.Process) error {
	command, file := parseProcessCommand(process), j.TempPrefix+".ll"
	defer func() { _ = os.Remove(file) }()
	j.log.BeginProcess(process.Program, process.Args)
	err := j.executeProgram(process.Program, EmitCode(command, IRText, file).WithArgs("-disable-llvm-passes").Args, false)
	if err != nil || !j.Job.Status.OK() {
		return err
	}
	text, err := os.ReadFile(file)
	if err = errors.Join(err, os.WriteFile(file, sliceIR(text, j.Edits.Slice), 0o600)); err != nil {
		return err
	}
	j.isSliced = true
	return j.executeProgram(process.Program, SetIRInput(command, file).Args, false)
}

func sliceIR(text []byte, construct string) []byte {
	module := Module{Construct: construct}
	for line := range bytes.SplitSeq(text, []byte("\n")) {
		module.ReadLine(line)
	}
	var slice bytes.Buffer
	write := module.NewSliceWriter(module.WithHelpers(module.WithCallers(module.FindConstructUsers()...), MaxHelperSize),
		&slice)
	for line := range bytes.SplitSeq(text, []byte("\n")) {
		write(line)
	}
	return slice.Bytes()
}

// clearLocations removes the source locations from the problems of process, which compiled IR. They are offsets into a
// source file that it did not read.
func clearLocations(process *probe.Process) {
	for i := range process.Problems {
		process.Problems[i].Locations, process.Problems[i].SourceLine = nil, ""
	}
}
