// Package probe defines the unit of work. A [Probe] is a value that specifies the commands to run, and an [Outcome]
// holds their results. Neither contains directories of the machine that ran the probe.
//
// The JSON of these types is the cache key and record, part of a replay token, and a cluster message. The tags and the
// field order define it: a Go name may change, and a new field must be omitted when empty.
package probe

import (
	"context"
	"encoding/json"
	"errors"
	"time"
)

// Placeholders replace machine-specific directories in probes and outcomes.
const (
	ReproDir     = "{rbisect:repro}"
	LibraryDir   = "{rbisect:library}"
	ToolchainDir = "{rbisect:toolchain}"
	ScratchDir   = "{rbisect:scratch}" // empty at the start of each probe, and its TMPDIR
	WrapperDir   = "{rbisect:shim}"    // holds the compiler wrappers, in bin
	MirrorDir    = "{rbisect:mirror}"  // the prefix of the user's paths in a trial: empty, unless the trial runs in a copy
)

// An Executor runs probes: on local workers, on a cluster, or on a simulated compiler in tests.
type Executor interface {
	Run(ctx context.Context, p Probe, priority *Priority) (*Outcome, error)
}

// ErrExhausted means that a build ran out of memory or disk space, or was killed. It yields no verdict, and is never
// cached.
var ErrExhausted = errors.New("a build was killed or ran out of resources")

// A Probe is a list of commands to run on the repro. Files that they write are discarded, except for Outputs.
type Probe struct {
	// Repro is the digest of the repro's files. It is "" for a probe that needs only Inputs.
	Repro string `json:"Repro,omitempty"`
	// Revision is the library's commit, and Prepare is a command that runs in the library before Steps.
	Revision  string   `json:"Revision,omitempty"`
	Prepare   string   `json:"Prepare,omitempty"`
	Toolchain string   `json:"Toolchain"`
	Env       []string `json:"Env,omitempty"`

	Inputs  []Artifact     `json:"Inputs,omitempty"`
	Steps   []Step         `json:"Steps"`
	Edits   Edits          `json:"Edits,omitzero"`
	Capture CaptureOptions `json:"Watch,omitzero"`
	// Outputs lists the files to save, if the steps create them. The base name "*" selects the first file in its
	// directory.
	Outputs []string `json:"Outputs,omitempty"`

	// Sample distinguishes probes that are otherwise equal, so that each has a separate cache entry.
	Sample int `json:"Sample,omitempty"`
	// BypassCache prevents the outcome from being read from or written to the cache.
	BypassCache bool `json:"Fresh,omitempty"`
	// Exclusive gives the probe exclusive use of the machine, so that concurrent builds cannot cause a timeout.
	Exclusive bool `json:"Alone,omitempty"`

	Timeout        time.Duration `json:"Timeout,omitempty"` // the timeout of each step
	PrepareTimeout time.Duration `json:"PrepareTimeout,omitempty"`
}

// Identity returns the JSON of p, which is equal for equal probes.
func (p Probe) Identity() string {
	probeJSON, _ := json.Marshal(p) //nolint:errchkjson // every field of Probe is encodable as JSON
	return string(probeJSON)
}

// A Role is the purpose of a step.
type Role string

// The values of Role. Edits apply to the compilers that Build, Plan and Script steps run. See also Edits.ToLibrary.
const (
	Prepare   Role = "prepare"
	Configure Role = "configure"
	Build     Role = "build"
	Plan      Role = "plan" // lists a driver's processes without running them
	Tool      Role = "tool" // processes artifacts
	Run       Role = "run"
	Script    Role = "script"
)

// A Step is one command. If it fails, later steps are skipped, unless it is Independent.
type Step struct {
	Role        Role          `json:"Role"`
	Dir         string        `json:"Dir"`
	Args        []string      `json:"Args"`
	Env         []string      `json:"Env,omitempty"`
	Independent bool          `json:"Independent,omitempty"`
	Timeout     time.Duration `json:"Limit,omitempty"` // overrides Probe.Timeout if it is shorter
	CMake       *CMakeStep    `json:"CMake,omitempty"`
	// Offline blocks network access, and makes the outcome untestable if the step attempts it.
	Offline bool `json:"Offline,omitempty"`
}

// An Artifact is a file, identified by the hash of its content.
type Artifact struct {
	Path string `json:"Path"`
	Hash string `json:"Hash"`
}

// Edits modify each compiler command of a build. They override the arguments that the build passes.
type Edits struct {
	Level        string         `json:"Level,omitempty"`
	Arch         string         `json:"Arch,omitempty"`
	Add          []string       `json:"Add,omitempty"`
	Drop         []string       `json:"Drop,omitempty"`
	ProcessFlags []ProcessFlags `json:"Aims,omitempty"`
	// Only restricts a driver to these processes and the processes that produce their inputs.
	Only []ProcessID `json:"Only,omitempty"`
	// FrontEndOnly stops the processes in Only before the first pass.
	FrontEndOnly bool `json:"FrontEndOnly,omitempty"`
	// Slice restricts code generation in the processes in Only to the functions whose IR contains this text, and their
	// callers. Back-end errors then have no source location.
	Slice string `json:"Slice,omitempty"`
	// EveryFrontEnd runs the front ends of the remaining targets after the driver stops at an error.
	EveryFrontEnd bool `json:"EveryFrontEnd,omitempty"`
	// ClangForGCC runs the toolchain's clang where the build calls gcc or g++. It is for builds that never call clang.
	ClangForGCC bool `json:"ClangForGCC,omitempty"`
	// ToLibrary also applies the edits to the compilers that Prepare runs, except for the first ReproFlags entries of
	// Add.
	ToLibrary  bool `json:"ToLibrary,omitempty"`
	ReproFlags int  `json:"ReproFlags,omitempty"`
}

// ChangesCommands reports whether e changes the level, the target or the flags of a compiler command.
func (e Edits) ChangesCommands() bool {
	return e.Level != "" || e.Arch != "" || len(e.Add) > 0 || len(e.Drop) > 0 || len(e.ProcessFlags) > 0
}

// SelectLibraryEdits returns the edits that apply to the compilers that Prepare runs.
func (e Edits) SelectLibraryEdits() Edits {
	if !e.ToLibrary {
		return Edits{ClangForGCC: e.ClangForGCC}
	}
	addedFlags := e.Add[min(max(0, e.ReproFlags), len(e.Add)):]
	return Edits{
		Level: e.Level, Arch: e.Arch, Add: addedFlags, Drop: e.Drop, ProcessFlags: e.ProcessFlags, ClangForGCC: e.ClangForGCC,
	}
}

// ProcessFlags are optimizer and back-end options for a single process.
type ProcessFlags struct {
	Process ProcessID `json:"Site"`
	Flags   []string  `json:"Flags"`
}

// CaptureOptions selects the data to collect that is too expensive to collect always. Patterns are regular expressions,
// matched line by line.
type CaptureOptions struct {
	Asm    []string `json:"Asm,omitempty"`
	IR     []string `json:"IR,omitempty"`
	Output []string `json:"Output,omitempty"`
	// Origin is a pattern to search for in the IR dumps before and after each pass.
	Origin string `json:"Origin,omitempty"`
	// DumpPassIndex is the index of the back-end pass run whose input and output IR are saved in Job.PassDumps.
	DumpPassIndex int `json:"Around,omitempty"`
	// PassRuns writes the list of pass runs to RunsFile.
	PassRuns bool `json:"Runs,omitempty"`
	// StopAt terminates a compiler once it has reported errors with all of these signatures.
	StopAt []string `json:"Until,omitempty"`
	// FileAccess records which of the library's files were read by programs other than compilers.
	FileAccess bool `json:"Access,omitempty"`
	// Kernels enables Job.Kernels, and Cost enables Job.Cost.
	Kernels bool `json:"Kernels,omitempty"`
	Cost    bool `json:"Cost,omitempty"`
	// NumberPattern is a pattern whose first group is stored in StepResult.Number.
	NumberPattern string `json:"Number,omitempty"`
}

// InspectsCode reports whether w requires the assembly or the IR that compilers generate.
func (w CaptureOptions) InspectsCode() bool { return w.InspectsAsm() || len(w.IR) > 0 }

// InspectsAsm reports whether w requires the assembly that compilers generate.
func (w CaptureOptions) InspectsAsm() bool { return len(w.Asm) > 0 || w.Kernels }

// RunsFile is the path of the output of CaptureOptions.PassRuns.
const RunsFile = ScratchDir + "/pass-list"
