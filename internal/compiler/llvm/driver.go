package llvm

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/probe"
)

// mustRunProcesses reports whether the probe requires what the driver cannot do: run a subset of its processes, or pass
// flags to only one of several.
func (j *compilation) mustRunProcesses(command Command) bool {
	hasSeveralProcesses := len(command.Sources()) > 1 || command.IsHIP() || len(command.Archs()) > 0 ||
		slices.ContainsFunc(command.Args, func(arg string) bool { return strings.Contains(arg, "save-temps") })
	hasCompilerFlags := len(j.router.selectCompilerFlags(command)) > 0
	return command.IsDriver() && (hasSeveralProcesses && hasCompilerFlags || len(j.Edits.Only) > 0) ||
		len(j.router.selectDeviceLinkerFlags(command)) > 0
}

// planProcesses returns the processes that the driver would run for command. If the driver reports an error, the job
// fails.
func (j *compilation) planProcesses(command Command) (processes []probe.Process, err error) {
	program, args := j.ResolveInvocation(command)
	if !command.IsDriver() {
		return []probe.Process{NewProcess(program, args)}, nil
	}
	// To link -fgpu-rdc code, the driver generates an assembly file, which it deletes on exit.
	if command.IsHIP() && command.RunsLinker() && command.Has("-fgpu-rdc") {
		args = append(args, "-fhip-dump-offload-linker-script")
	}
	var fatBinary []byte
	j.Job.Status, err = j.ExecuteProgram(compiler.Program{Path: program, Args: append(args, "-###"),
		Stderr: func(line []byte) {
			if tokens, ok := ParseCommandLine(string(line)); ok {
				processes = append(processes, NewProcess(tokens[0], tokens[1:]))
			} else if fatBinary != nil && processes == nil || bytes.Contains(line, []byte("HIP Object Generator")) {
				fatBinary = append(append(fatBinary, line...), '\n')
			} else {
				j.log.ReadLine(line)
			}
		}})
	// Before clang 17, -### exits with 0 even after an error.
	if j.Job.Status.OK() && len(j.Job.Driver) > 0 {
		j.Job.Status.Exit = 1
	}
	if !j.Job.Status.OK() {
		return nil, err
	}
	for _, process := range processes {
		for _, dir := range compiler.ListTempDirs(process.Args, os.TempDir()) {
			err = errors.Join(err, os.MkdirAll(dir, 0o700))
		}
		isAssembly := func(arg string) bool { return filepath.Ext(arg) == ".mcin" }
		if i := slices.IndexFunc(process.Args, isAssembly); i >= 0 {
			err = errors.Join(err, os.WriteFile(process.Args[i], fatBinary, 0o600))
		}
	}
	return processes, err
}

// runProcesses runs the driver's processes directly, so that each can have different flags.
func (j *compilation) runProcesses(command Command) error {
	processes, err := j.planEditedProcesses(command)
	for i, process := range processes {
		if err != nil || !j.Job.Status.OK() {
			break
		}
		if j.Edits.Slice != "" && i == len(processes)-1 && GeneratesCode(parseProcessCommand(process)) {
			err = j.runSliced(process)
		} else {
			err = j.runLogged(process.Program, process.Args, false)
		}
	}
	return err
}

// planEditedProcesses returns the driver's processes that the probe requires, with their process flags applied.
func (j *compilation) planEditedProcesses(command Command) ([]probe.Process, error) {
	plannedProcesses, err := j.planProcesses(command)
	// One linker wrapper links for all GPUs, and cannot pass different flags for one of them.
	target := j.router.findLinkedTarget(command)
	if target != "" && len(command.Archs()) > 1 && slices.ContainsFunc(plannedProcesses, isLinkerWrapper) {
		plannedProcesses, err = j.planProcesses(RestrictToGPU(command, target))
	}
	for i := range plannedProcesses {
		plannedProcesses[i].File = j.resolveSource(plannedProcesses[i])
	}
	plannedProcesses = j.selectProcesses(plannedProcesses)
	editedProcesses := slices.Clone(plannedProcesses)
	for i, process := range plannedProcesses {
		id := j.Job.IdentifyProcess(process)
		if !process.RunsPasses || isContinuedLater(process, plannedProcesses[i+1:]) {
			continue
		}
		if flags := collectFlags(j.Edits.ProcessFlags, id); len(flags) > 0 {
			editedProcesses[i].Args = parseProcessCommand(process).WithLLVMFlags(flags...).Args
		}
		flags := collectFlags(j.Edits.ProcessFlags, id.DeviceLinker())
		if linkerIndex := findCodeGenerator(plannedProcesses, i); linkerIndex >= 0 && len(flags) > 0 {
			editedProcesses[linkerIndex].Args = addDeviceLinkerFlags(editedProcesses[linkerIndex], flags)
		}
		if j.Edits.FrontEndOnly && i == len(plannedProcesses)-1 && parseProcessCommand(process).IsCC1() {
			editedProcesses[i].Args = StopAfterFrontEnd(parseProcessCommand(editedProcesses[i]), os.DevNull).Args
		}
	}
	return editedProcesses, err
}

// runRemainingFrontEnds runs the front ends that the driver skipped when it stopped at an error.
func (j *compilation) runRemainingFrontEnds(command Command) error {
	plannedProcesses, err := j.cloneCompilation().planProcesses(command)
	for _, process := range plannedProcesses {
		process.File = j.resolveSource(process)
		isSame := func(ran probe.Process) bool { return j.Job.IdentifyProcess(ran) == j.Job.IdentifyProcess(process) }
		if err != nil || !process.RunsPasses || slices.ContainsFunc(j.Job.Processes, isSame) {
			continue
		}
		jobCopy := j.cloneCompilation()
		err = jobCopy.runLogged(
			process.Program,
			EmitCode(parseProcessCommand(process), IRText, os.DevNull).WithArgs("-disable-llvm-passes").Args,
			false,
		)
		j.Job.Unfinished = !jobCopy.RecordCompletion()
		if !j.Job.Unfinished {
			jobCopy.log.End(jobCopy.Job.Status.Exit, jobCopy.Job.Status.Signal)
		}
		jobCopy.Job.Processes[0].File = process.File
		j.Job.Processes = append(j.Job.Processes, jobCopy.Job.Processes[0])
	}
	return err
}

// cloneCompilation returns a compilation of the same job with a separate log and status.
func (j *compilation) cloneCompilation() *compilation {
	run := *j.Run
	run.Job = &probe.Job{Name: j.Job.Name, Args: j.Job.Args, Dir: j.Job.Dir}
	return newCompilation(&run)
}

// selectProcesses returns the processes in Edits.Only, the linkers that generate their code, and the producers of their
// inputs. If none of processes is in Edits.Only, it returns all of them.
func (j *compilation) selectProcesses(processes []probe.Process) []probe.Process {
	var requiredProcesses []probe.Process
	for i, process := range processes {
		if !slices.Contains(j.Edits.Only, j.Job.IdentifyProcess(process)) {
			continue
		}
		if !j.Edits.FrontEndOnly {
			i = max(i, findCodeGenerator(processes, i))
		}
		requiredProcesses = append(append(requiredProcesses, Family{}.FindProducers(processes[:i], processes[i])...),
			processes[i])
	}
	if len(requiredProcesses) == 0 {
		return processes
	}
	return slices.DeleteFunc(processes, func(process probe.Process) bool {
		return !slices.ContainsFunc(requiredProcesses, func(other probe.Process) bool {
			return slices.Equal(other.Args, process.Args)
		})
	})
}

// isContinuedLater reports whether one of laterProcesses continues the compilation of process, as with -save-temps.
func isContinuedLater(process probe.Process, laterProcesses []probe.Process) bool {
	return slices.ContainsFunc(laterProcesses, func(laterProcess probe.Process) bool {
		return laterProcess.RunsPasses && laterProcess.Target == process.Target && laterProcess.File == process.File
	})
}
