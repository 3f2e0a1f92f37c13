package llvm

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/lines"
	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/driver"
	"github.com/rbisect/rbisect/internal/probe"
)

// An inspection searches the code of one process for the patterns and the kernels that Run.Capture requests.
type inspection struct {
	*compilation
	id      probe.ProcessID
	asm, ir *probe.Matcher
	kernels kernelReader
	file    string // the output path given to the process
}

func (j *compilation) newInspection(id probe.ProcessID) *inspection {
	return &inspection{
		compilation: j, id: id, file: j.TempPrefix + ".code",
		asm: probe.NewMatcher(probe.Asm, id, j.Capture.Asm), ir: probe.NewMatcher(probe.IR, id, j.Capture.IR),
	}
}

// inspectCode reruns the processes of a successful job to print their code. It does not modify the build's output
// files.
func (j *compilation) inspectCode(command Command) error {
	if !j.Capture.InspectsCode() {
		return nil
	}
	err := j.inspectProcesses(command, j.Job.Processes)
	for _, target := range listLinkTimeTargets(command, j.Job.Processes) {
		linker := probe.ProcessID{File: j.Job.Product, Target: target, Linker: true}
		err = errors.Join(err, j.newInspection(linker).inspectLinker(command))
	}
	return err
}

// inspectDeviceCode is like inspectCode, for a job whose last process failed while compiling for the host.
func (j *compilation) inspectDeviceCode(command Command) error {
	if last := j.Job.CurrentProcess(); last == nil || last.Target != probe.Host || !last.IsCompiler() {
		return nil
	}
	isHostProcess := func(process probe.Process) bool { return process.Target == probe.Host }
	return j.inspectProcesses(command, slices.DeleteFunc(slices.Clone(j.Job.Processes), isHostProcess))
}

func (j *compilation) inspectProcesses(command Command, processes []probe.Process) (err error) {
	for _, process := range processes {
		switch {
		case process.Target == probe.Host && len(j.Capture.Asm) == 0 && len(j.Capture.IR) == 0: // the host has no kernels
		case process.RunsPasses:
			err = errors.Join(err, j.newInspection(j.Job.IdentifyProcess(process)).inspectCompiler(process))
		case process.GeneratesCode:
			err = errors.Join(err, j.newInspection(j.Job.FindOwner(process)).inspectDeviceLinker(command))
		}
	}
	return err
}

// inspectCompiler inspects a compiler process. It reads the IR twice: after the optimizer, and before instruction
// selection.
func (in *inspection) inspectCompiler(process probe.Process) error {
	capture, command := in.Capture, parseProcessCommand(process)
	var errs []error
	if len(capture.IR) > 0 && command.Tool != LLC {
		errs = append(errs, in.rerunProgram(process.Program, EmitCode(command, IRText, in.file).Args, in.ir, true))
	}
	if GeneratesCode(parseProcessCommand(process)) {
		printCommand := EmitCode(command, Assembly, in.file).WithLLVMFlags(in.listLateIRFlags()...)
		errs = append(errs, in.rerunProgram(process.Program, printCommand.Args, in.asm, true))
	}
	in.recordResults(GeneratesCode(parseProcessCommand(process)) || !capture.InspectsAsm())
	return errors.Join(errs...)
}

func (in *inspection) listLateIRFlags() []string {
	if len(in.Capture.IR) == 0 {
		return nil
	}
	return []string{PrintLateIR}
}

// listLinkTimeTargets returns the targets for which a linker among processes may generate code.
func listLinkTimeTargets(command Command, processes []probe.Process) []string {
	var targets []string
	usesLTO := slices.ContainsFunc(command.Args, func(arg string) bool { return strings.HasPrefix(arg, "-flto") })
	for _, process := range processes {
		hasCompiler := slices.ContainsFunc(processes, func(other probe.Process) bool {
			return GeneratesCode(parseProcessCommand(other)) && other.Target == process.Target
		})
		getsBitcode := process.Target == probe.Host && usesLTO || process.Target != probe.Host && !hasCompiler
		if process.IsLinker() && getsBitcode && !process.GeneratesCode && !slices.Contains(targets, process.Target) {
			targets = append(targets, process.Target)
		}
	}
	return targets
}

// inspectLinker makes a linker save its assembly. The driver then fails for lack of an object file, which is ignored.
func (in *inspection) inspectLinker(command Command) error {
	command = addLinkerFlags(command, in.id.Target, in.listLinkerFlags())
	program, args := in.ResolveInvocation(command.WithOutput(in.TempPrefix + ".linked"))
	err := in.rerunProgram(program, args, in.asm, false)
	in.recordResults(true)
	return err
}

func (in *inspection) listLinkerFlags() []string {
	flags := append(formatSaveAssemblyFlags(in.file), in.listLateIRFlags()...)
	if in.Capture.Kernels {
		flags = append(flags, resourceRemarks)
	}
	return flags
}

// formatSaveAssemblyFlags returns the flags that make LLVM in a linker write assembly to file instead of an object.
func formatSaveAssemblyFlags(file string) []string { return []string{"emit-asm", "obj-path=" + file} }

// inspectDeviceLinker recompiles one source file for one GPU, and makes the linker that generates its code save the
// assembly.
func (in *inspection) inspectDeviceLinker(command Command) error {
	jobCopy := in.cloneCompilation()
	jobCopy.Edits.Only = []probe.ProcessID{in.id}
	jobCopy.Edits.ProcessFlags = append(slices.Clone(in.Edits.ProcessFlags),
		probe.ProcessFlags{Process: in.id.DeviceLinker(), Flags: in.listLinkerFlags()})
	if !command.RunsLinker() { // -o is invalid with -c and several source files
		command = command.WithoutOptions(func(o Option) bool { return o.IsInput() && in.Abs(o[0]) != in.id.File })
	}
	command = command.WithoutFlags(driver.MakeRuleFlags...).WithOutput(in.TempPrefix + ".linked")
	processes, err := jobCopy.planEditedProcesses(command)
	if err != nil || len(processes) == 0 {
		return err
	}
	last := len(processes) - 1
	for _, process := range processes[:last] {
		producer := compiler.Program{Path: process.Program, Args: process.Args, Stderr: func([]byte) {}}
		if _, err := in.ExecuteProgram(producer); err != nil {
			return err
		}
	}
	err = in.rerunProgram(processes[last].Program, processes[last].Args, in.asm, false)
	in.recordResults(true)
	return err
}

// rerunProgram runs program, and passes the files that it writes to fileMatcher and the IR that it prints to in.ir.
func (in *inspection) rerunProgram(program string, args []string, fileMatcher *probe.Matcher, mustSucceed bool) error {
	var stderr lines.Excerpt
	isInLateIR := false
	status, err := in.ExecuteProgram(compiler.Program{Path: program, Args: args, Stderr: func(line []byte) {
		isInLateIR = isInLateIR || strings.Contains(string(line), lateIRBanner)
		switch {
		case isBisectLine(line):
		case isInLateIR:
			in.ir.Add(line)
		default:
			stderr.Add(line)
			in.readKernels(line)
		}
	}})
	files, _ := filepath.Glob(in.file + "*") // a linker appends the partition number
	for _, name := range files {
		consumeLine := func(line []byte) {
			fileMatcher.Add(line)
			in.readKernels(line)
		}
		err = errors.Join(err, readLines(name, consumeLine), os.Remove(name))
	}
	if len(files) == 0 || mustSucceed && !status.OK() {
		// Without this problem, code that was never printed would count as code that does not match.
		reason := fmt.Sprintf("the code of %s could not be printed: %s",
			filepath.Base(in.id.File), strings.TrimSpace(stderr.String()))
		in.Job.Driver = append(in.Job.Driver, probe.Problem{Message: reason, Stage: probe.StageSetUp})
	}
	return err
}

func (in *inspection) readKernels(line []byte) {
	if in.Capture.Kernels {
		in.kernels.readLine(line)
	}
}

func (in *inspection) recordResults(isComplete bool) {
	in.Job.Kernels = append(in.Job.Kernels, in.kernels.listKernels(in.id)...)
	in.Job.Matches = slices.Concat(in.Job.Matches, in.asm.Matches, in.ir.Matches)
	if isComplete && !slices.Contains(in.Job.Inspected, in.id) {
		in.Job.Inspected = append(in.Job.Inspected, in.id)
	}
}

func readLines(name string, consumeLine func(line []byte)) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	splitter := &lines.Writer{Line: consumeLine}
	_, err = io.Copy(splitter, file)
	splitter.Flush()
	return errors.Join(err, file.Close())
}
