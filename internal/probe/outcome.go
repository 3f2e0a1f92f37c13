package probe

import (
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/rbisect/rbisect/internal/base/proc"
)

// An Outcome is the raw result of one probe. Verdicts are derived from it, so one outcome can be classified against any
// failure.
type Outcome struct {
	// ID is equal for outcomes that come from the same build.
	ID string `json:"-"`
	// Reads is the read set, which the cache stores separately.
	Reads Reads `json:"-"`
	// JudgeProblems holds the problems that plugin judges reported, excluding those in failed jobs.
	JudgeProblems []Problem `json:"-"`

	Steps     []StepResult `json:"Steps"`
	Jobs      []Job        `json:"Jobs,omitempty"`
	Artifacts []Artifact   `json:"Artifacts,omitempty"`
	// Untestable is the reason why the probe could not be executed on this machine, or "".
	Untestable string `json:"Untestable,omitempty"`
	// NeedsGPU lists the program's GPU targets, if the probe is untestable because the machine has none of them.
	NeedsGPU []string `json:"NeedsGPU,omitempty"`
	// OtherROCm is a file that the build read from a ROCm installation other than the probe's, if that made the probe
	// untestable.
	OtherROCm string `json:"OtherROCm,omitempty"`
	// Hint describes how to make the probe testable, if the worker can determine that.
	Hint string `json:"Hint,omitempty"`

	// UsedToolchain is true if a step ran a tool of the toolchain, even if only to configure the build.
	UsedToolchain bool `json:"UsedToolchain,omitempty"`
	// UsedNVCC is true if a step ran nvcc, which has no compiler wrapper.
	UsedNVCC bool `json:"UsedNVCC,omitempty"`
	// UsedNetwork is true if a step tried to open a network connection.
	UsedNetwork bool `json:"UsedNetwork,omitempty"`

	// Compiled lists the library's files that compilers read.
	Compiled []string `json:"Compiled,omitempty"`
	// BuildFiles lists the library's files that other programs read. It is set if CaptureOptions.FileAccess is true
	// or only compilers ran.
	BuildFiles []string `json:"BuildFiles,omitempty"`
	// DataFiles lists the files that the steps read, among those that are sent to other machines only if a build reads
	// them.
	DataFiles []string `json:"DataFiles,omitempty"`
	// Unmirrored is a tracked file that a trial running in a copy read from the user's working tree by absolute path.
	Unmirrored string `json:"Unmirrored,omitempty"`
	// AccessUnknown is true if a step could not be traced, so that BuildFiles is unknown.
	AccessUnknown bool `json:"AccessUnknown,omitempty"`
}

// A StepResult is the result of one step.
type StepResult struct {
	Role    Role          `json:"Role"`
	Status  proc.Status   `json:"Status,omitzero"`
	Elapsed time.Duration `json:"Elapsed"`
	Timeout time.Duration `json:"Limit"`
	Output  string        `json:"Output,omitempty"` // the head and tail of standard output and standard error
	Stdout  string        `json:"Stdout,omitempty"` // the head and tail of a Run step's standard output
	Digest  string        `json:"Digest,omitempty"` // the digest of a Run step's full standard output
	Matches []Match       `json:"Matches,omitempty"`
	Number  string        `json:"Number,omitempty"` // from the last line that matches CaptureOptions.NumberPattern
}

// Reads is the read set of an outcome: the inputs that it depends on in addition to its probe.
type Reads struct {
	// AllTracked is true if the outcome may depend on any tracked file of the library. Library then omits tracked files.
	AllTracked bool `json:"Whole,omitempty"`
	// Library lists the library paths that were read or looked up, whether or not they exist.
	Library []string `json:"Library,omitempty"`
	// LibraryDirs lists the directories in Library whose entries were listed.
	LibraryDirs []string `json:"LibraryDirs,omitempty"`
	// Names occurs only in stored read sets, whose Library omits nonexistent paths. Such a set depends on every file.
	Names []string `json:"Names,omitempty"`
	// HostFiles lists the host's files, symbolic links and directories that were read or whose metadata was read.
	HostFiles []string `json:"HostFiles,omitempty"`
	// HostDirs lists the directories in HostFiles whose entries were listed.
	HostDirs []string `json:"HostDirs,omitempty"`
	// HostAbsent maps a host directory to the names that were looked up in it and not found.
	HostAbsent map[string][]string `json:"HostAbsent,omitempty"`
	// Variables lists the session environment variables that the steps reference, whether or not they are set. A name
	// that ends in an underscore is a prefix.
	Variables []string `json:"Variables,omitempty"`
	// System replaces the host paths on a cluster. It is the fingerprint of the files visible to a worker's builds.
	System string `json:"System,omitempty"`

	// Unknown is the reason why a step could not be traced. If it is set, no later run may reuse the outcome.
	Unknown string `json:"Unknown,omitempty"`
	// Volatile is true if a later run could not verify that the inputs are unchanged, and so must not reuse the
	// outcome.
	Volatile bool `json:"Volatile,omitempty"`
}

// AbsentPaths returns the paths in HostAbsent, sorted by directory.
func (r Reads) AbsentPaths() []string {
	var paths []string
	for _, dir := range slices.Sorted(maps.Keys(r.HostAbsent)) {
		for _, name := range r.HostAbsent[dir] {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths
}

// Step returns the result of the first executed step with the given role.
func (o *Outcome) Step(role Role) (StepResult, bool) {
	if i := slices.IndexFunc(o.Steps, func(step StepResult) bool { return step.Role == role }); i >= 0 {
		return o.Steps[i], true
	}
	return StepResult{}, false
}

// TimedOut reports whether any step exceeded its timeout.
func (o *Outcome) TimedOut() bool {
	return slices.ContainsFunc(o.Steps, func(step StepResult) bool { return step.Status.TimedOut })
}

// Elapsed returns the total duration of the steps.
func (o *Outcome) Elapsed() time.Duration {
	var totalDuration time.Duration
	for _, step := range o.Steps {
		totalDuration += step.Elapsed
	}
	return totalDuration
}

// LastProcess returns the last process that any job ran, or the zero value.
func (o *Outcome) LastProcess() Process {
	for _, job := range slices.Backward(o.Jobs) {
		if process := job.CurrentProcess(); process != nil {
			return *process
		}
	}
	return Process{}
}

// FindArtifact returns the output file that was saved from path.
func (o *Outcome) FindArtifact(path string) (Artifact, bool) {
	if i := slices.IndexFunc(o.Artifacts, func(a Artifact) bool { return a.Path == path }); i >= 0 {
		return o.Artifacts[i], true
	}
	return Artifact{}, false
}

// AllArtifacts lists every file that the outcome refers to.
func (o *Outcome) AllArtifacts() []Artifact {
	artifacts := slices.Clone(o.Artifacts)
	for _, job := range o.Jobs {
		artifacts = append(artifacts, job.Generated...)
	}
	return artifacts
}
