package llvm

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/probe"
)

// A compilation is one job of an LLVM tool, running inside the compiler wrapper.
type compilation struct {
	*compiler.Run
	log    *LogReader
	router flagRouter
	runs   RunList // the pass runs, if the probe captures them
	// isSliced is true if the last process compiled a slice of its IR.
	isSliced bool
}

func newCompilation(run *compiler.Run) *compilation {
	return &compilation{Run: run, log: NewLogReader(&run.Job.Log), router: flagRouter{run}}
}

// CompileJob implements compiler.Command.
func (c Command) CompileJob(run *compiler.Run) error {
	inputs, err := prepareInputs(run, c)
	if err != nil {
		return err
	}
	j := newCompilation(run)
	err = j.compileInputs(c, inputs)
	if headers, err := os.ReadFile(j.headerListPath()); err == nil {
		run.Headers = parseHeaderList(string(headers))
	}
	return errors.Join(err, j.saveRuns())
}

func (j *compilation) headerListPath() string { return j.TempPrefix + ".headers" }

func (j *compilation) compileInputs(command Command, inputs irInputs) error {
	job := j.Job
	setupError, err := inputs.retargetFiles()
	inputArch := inputs.findArch()
	switch {
	case err != nil:
		return err
	case setupError != "":
		job.Driver, job.Status.Exit = []probe.Problem{{Message: setupError}}, 1
	case job.Role == probe.Plan:
		job.Processes, err = j.planProcesses(disableParallelJobs(command))
	case j.mustRunProcesses(command):
		err = j.runProcesses(AddLogFlags(j.router.applyToLinker(command)))
	default:
		for _, flags := range j.router.selectCompilerFlags(command) {
			command = command.WithLLVMFlags(flags.Flags...)
		}
		command = j.router.applyToLinker(command)
		program, args := j.ResolveInvocation(AddLogFlags(command))
		err = j.runLogged(program, args, command.IsDriver())
	}
	if j.RecordCompletion() {
		j.log.End(job.Status.Exit, job.Status.Signal)
	}
	if j.isSliced {
		clearLocations(job.CurrentProcess())
	}
	for i := range job.Processes {
		job.Processes[i].File = j.resolveSource(job.Processes[i])
		if compilerIndex := findLinkedCompiler(job.Processes[:i+1]); compilerIndex >= 0 {
			job.Processes[i].File = job.Processes[compilerIndex].File
		}
		if inputArch != "" && !command.IsDriver() {
			job.Processes[i].Target = inputArch
		}
	}
	if err == nil && j.Capture.Kernels && job.HasFailed() && !job.Unfinished {
		err = j.inspectDeviceCode(command)
	}
	if err == nil && j.Edits.EveryFrontEnd && job.HasFailed() && !job.Unfinished && command.CountTargets() > 1 {
		return j.runRemainingFrontEnds(AddLogFlags(command))
	}
	if err != nil || job.HasFailed() || job.Role == probe.Plan {
		return err
	}
	return j.inspectCode(command)
}

// resolveSource returns the path of the source file that process compiles. Its direct input may be a temporary file.
func (j *compilation) resolveSource(process probe.Process) string {
	if !process.IsCompiler() {
		return ""
	}
	jobInputs := NewCommand(j.Job.Name, j.Job.Args).Inputs()
	for _, source := range slices.Concat(parseProcessCommand(process).Inputs(), jobInputs) {
		if filepath.Base(source) == process.Source {
			return j.Abs(source)
		}
	}
	return j.Abs(process.Source)
}

// runLogged runs the program at path, and parses its standard error into the job's log.
func (j *compilation) runLogged(path string, args []string, isDriver bool) error {
	if !isDriver {
		j.log.BeginProcess(path, args)
	}
	return j.executeProgram(path, args, isDriver)
}

// executeProgram is like runLogged, for a program whose process is already in the log or will be printed by its driver.
func (j *compilation) executeProgram(path string, args []string, isDriver bool) (err error) {
	program := compiler.Program{Path: path, Args: args, Env: LogEnv, Stdout: os.Stdout, Stderr: j.log.NewRelay(j)}
	if isDriver {
		program.Env = append(slices.Clone(LogEnv), "CC_PRINT_HEADERS=1", "CC_PRINT_HEADERS_FILE="+j.headerListPath())
	} else if len(args) > 0 && args[0] == "-cc1" {
		program.Args = append(slices.Clone(args), "-header-include-file", j.headerListPath(), "-sys-header-deps")
	}
	program.Env = slices.Concat(program.Env, buildMallocEnv(j.Capture))
	if j.Capture.PassRuns {
		program.Stderr = j.capturePassRuns(program.Stderr)
	}
	if j.Capture.Origin != "" || j.Capture.DumpPassIndex > 0 {
		program.Stderr = captureDumps(j.Run, program.Stderr)
	}
	j.Job.Status, err = j.ExecuteProgram(program)
	return err
}
