package probe

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/rbisect/rbisect/internal/base/proc"
)

// A Job is one compiler command that a build ran.
type Job struct {
	Role Role     `json:"Role"` // the role of the step that ran the job
	Dir  string   `json:"Dir"`
	Name string   `json:"Name"`          // the program name that the build used
	Args []string `json:"Args"`          // the arguments before Edits are applied
	Env  []string `json:"Env,omitempty"` // the environment variables that the build added
	// Dialect is non-nil if a plugin defines the program.
	Dialect *Dialect `json:"Dialect,omitempty"`

	Log
	Status proc.Status `json:"Status,omitzero"`
	// Unfinished is true if the job was still running when its step was terminated.
	Unfinished bool `json:"Unfinished,omitempty"`
	// StallDuration is how long the last process of an unfinished job had been running.
	StallDuration time.Duration `json:"Stalled,omitempty"`
	Output        string        `json:"Output,omitempty"`
	Product       string        `json:"Product,omitempty"` // the path of its output, or else of its first input

	Matches []Match `json:"Matches,omitempty"`
	// Inspected lists the processes whose generated code was searched for patterns.
	Inspected []ProcessID `json:"Inspected,omitempty"`
	Kernels   []Kernel    `json:"Kernels,omitempty"`
	Cost      Cost        `json:"Cost,omitzero"`
	// Origin is the first IR dump that matches CaptureOptions.Origin.
	Origin *Dump `json:"Origin,omitempty"`
	// PassDumps holds the IR dump before the pass run at CaptureOptions.DumpPassIndex,
	// and the dump after it if the pass completed.
	PassDumps []string `json:"Around,omitempty"`

	// Generated holds the job's input files that the build generated.
	Generated []Artifact `json:"Generated,omitempty"`
	// NeedsBuild is true if the job cannot run outside the build, because it reads a pipe or another compiler's output.
	NeedsBuild bool `json:"Chained,omitempty"`
}

// A Kernel is a GPU kernel and the metrics that the compiler reports for it.
type Kernel struct {
	Symbol string `json:"Symbol"`
	// Name is Symbol, demangled and without parameters.
	Name    string         `json:"Name"`
	Process ProcessID      `json:"Process"`
	Metrics map[string]int `json:"Numbers"` // keyed by metric name
}

// A Cost is the resource usage of a job's processes.
type Cost struct {
	CPU    time.Duration `json:"CPU"`
	Memory int64         `json:"Memory"` // the highest peak memory usage of any one process, in bytes
}

// IdentifyProcess returns the ID of process, which must be one of j.Processes.
func (j *Job) IdentifyProcess(process Process) ProcessID {
	return ProcessID{File: cmp.Or(process.File, j.Product), Target: process.Target, Linker: !process.IsCompiler()}
}

// FindOwner returns the ID of the process to which the work of process is attributed. Code generation in a linker is
// attributed to the compiler process that emitted the bitcode, so that a failure has the same owner whether or not a
// release defers code generation to the linker.
func (j *Job) FindOwner(process Process) ProcessID {
	id := j.IdentifyProcess(process)
	id.Linker = id.Linker && (!process.GeneratesCode || process.Reached > StageBackEnd)
	return id
}

// DefersCodegenToLinker reports whether a linker in j generated the machine code for the compiler process id.
func (j *Job) DefersCodegenToLinker(id ProcessID) bool {
	return !id.Linker && slices.ContainsFunc(j.Processes, func(process Process) bool {
		return process.GeneratesCode && j.IdentifyProcess(process) == id.DeviceLinker()
	})
}

// AsStep returns a step that runs j outside its build.
func (j *Job) AsStep() Step {
	return Step{Role: Build, Dir: j.Dir, Args: append([]string{j.Name}, j.Args...), Env: j.Env, Independent: true}
}

// HasFailed reports whether j failed or did not finish.
func (j *Job) HasFailed() bool { return !j.Status.OK() || j.Unfinished }

// A Log is the parsed diagnostic output of a compiler command.
type Log struct {
	// Driver holds the problems reported before any process started.
	Driver    []Problem `json:"Driver,omitempty"`
	Processes []Process `json:"Processes,omitempty"`
}

// CurrentProcess returns the process that started last, or nil.
func (l *Log) CurrentProcess() *Process {
	if len(l.Processes) == 0 {
		return nil
	}
	return &l.Processes[len(l.Processes)-1]
}

// Problems returns the problems of the driver, followed by those of each process.
func (l *Log) Problems() []Problem {
	problems := slices.Clone(l.Driver)
	for _, process := range l.Processes {
		problems = append(problems, process.Problems...)
	}
	return problems
}

// Host is the target of a process that does not compile for a GPU.
const Host = "host"

// A ProcessID identifies a process. It is stable across builds.
type ProcessID struct {
	// File is the source that the process compiles, or whose GPU code it links. For any other linker it is the job's
	// output file.
	File   string `json:"File"`
	Target string `json:"Target"`
	Linker bool   `json:"Linker,omitempty"`
}

// IsSameJob reports whether id and other are equal, ignoring Target.
func (id ProcessID) IsSameJob(other ProcessID) bool {
	return id.File == other.File && id.Linker == other.Linker
}

// DeviceLinker returns the ID of the linker of id's GPU code, in a job that links each source file separately.
func (id ProcessID) DeviceLinker() ProcessID {
	id.Linker = true
	return id
}

// A Process is one program that a compiler driver runs, or a tool that has no driver, such as llc.
type Process struct {
	Program string   `json:"Program,omitempty"`
	Args    []string `json:"Args,omitempty"`
	// Source is the base name of the file that the process compiles, and File is its path. For a linker, Source is
	// empty, and File is set only if it links the GPU code of that single source file.
	Source string `json:"Source,omitempty"`
	File   string `json:"File,omitempty"`
	Target string `json:"Target"` // a GPU, or Host
	// RunsPasses is true if the process compiles and its action includes the optimizer.
	RunsPasses bool `json:"RunsPasses,omitempty"`
	// EmitsBitcode is true if the process defers code generation to a linker.
	EmitsBitcode bool `json:"EmitsBitcode,omitempty"`
	// GeneratesCode is true if the process is a linker that runs the back end on the bitcode of File.
	GeneratesCode bool `json:"GeneratesCode,omitempty"`
	// Reached is the last stage that the process is known to have started.
	Reached       Stage         `json:"Reached"`
	Problems      []Problem     `json:"Problems,omitempty"`
	VerifierError VerifierError `json:"Invalid,omitzero"`
	Passes        Passes        `json:"Passes,omitzero"`
}

// IsCompiler reports whether p compiles a source file, as opposed to assembling, bundling or linking.
func (p Process) IsCompiler() bool { return p.Source != "" }

var linkerName = regexp.MustCompile(`^(.*-)?(ld|lld)([.-].*)?$`)

// IsLinker reports whether p is a linker, and so may optimize bitcode.
func (p Process) IsLinker() bool { return linkerName.MatchString(filepath.Base(p.Program)) }

// Passes summarizes the pass runs of a process that had a pass limit.
type Passes struct {
	// Last is the last pass that ran.
	Last PassRun `json:"Last"`
	// HasSkipped is true if at least one pass run was skipped.
	HasSkipped bool `json:"Skips,omitempty"`
	// Function is the function that Last ran on. If a loop pass prints no function, it is the most recently printed
	// one.
	Function string `json:"Function,omitempty"`
}

// A PassRun is one run of a pass, with the index, name and IR unit that the compiler prints.
type PassRun struct {
	Index int    `json:"Index"`
	Name  string `json:"Name"`
	Unit  string `json:"Unit"`
}

// VerifierError describes an error from the compiler's IR verifier or machine verifier.
type VerifierError struct {
	// After is the pass whose output the verifier checked, if the verifier prints it.
	After  string `json:"After,omitempty"`
	Reason string `json:"Reason"`
	// Instruction is the last instruction that the IR verifier printed after Reason.
	Instruction string `json:"Instruction,omitempty"`
}

// A Dump identifies one IR dump in a compiler's output.
type Dump struct {
	After    bool   `json:"After"` // true if the dump is the output of Pass, false if it is the input
	Pass     string `json:"Pass"`
	Function string `json:"Function"` // the mangled name of the function being printed
}

// A Dialect describes the command line of a program that a plugin defines. plugins.Dialect documents its fields.
type Dialect struct {
	Tool       string   `json:"Tool"`
	Suffixes   []string `json:"Suffixes"`
	Levels     []string `json:"Levels"`
	LevelFlags []string `json:"LevelFlags"`
	ValueFlags []string `json:"ValueFlags"`
	Structural []string `json:"Structural"`
	LLVMArgs   string   `json:"LLVMArgs"`
}
