package trial

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/rbisect/rbisect/internal/base/gpu"
	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/internal/verdict"
)

// A Scope is one failure, with the baseline's jobs and processes that reproduce it.
type Scope struct {
	verdict.FailureMatcher
	outcome *probe.Outcome // the outcome of the baseline build
	edits   probe.Edits    // the edits of the baseline probe
}

// newScope returns the scope of failure, which was seen in a build with buildFailures.
func newScope(baseline Baseline, failure verdict.Failure, buildFailures []verdict.Failure) Scope {
	matcher := verdict.FailureMatcher{Failure: failure, BaselineFailures: buildFailures}
	return Scope{FailureMatcher: matcher, outcome: baseline.Outcome, edits: baseline.Probe.Edits}
}

// hasStandaloneJobs reports whether the jobs that reproduce the failure can run without the rest of the build.
func (s Scope) hasStandaloneJobs() bool {
	jobs := s.FindJobs(s.outcome)
	return len(jobs) > 0 && !slices.ContainsFunc(jobs, dependsOnBuild)
}

func dependsOnBuild(job probe.Job) bool { return job.NeedsBuild || job.Role != probe.Build }

// FindStandaloneJob returns the only job that has the process id, if that job can run without the rest of the build.
func (s Scope) FindStandaloneJob(id probe.ProcessID) (job probe.Job, found bool) {
	jobs := verdict.Failure{Processes: []probe.ProcessID{id}}.FindJobs(s.outcome)
	if len(jobs) != 1 || dependsOnBuild(jobs[0]) || jobs[0].Dialect != nil {
		return job, false
	}
	return jobs[0], true
}

// IsIsolated reports whether the failure's first process reproduces it when run without the build. That excludes a
// linker, whose input may be the cause, and a missing pattern, which any of several processes could print.
func (s Scope) IsIsolated() bool {
	isAmbiguous := s.Missing && len(s.Processes) > 1
	if len(s.Processes) == 0 || s.Processes[0].Linker || s.Stage != probe.StageBackEnd || isAmbiguous {
		return false
	}
	_, found := s.FindStandaloneJob(s.Processes[0])
	return found && s.hasStandaloneJobs()
}

// IsBackEndInLinker reports whether a linker generates the code of the failure's first process.
func (s Scope) IsBackEndInLinker() bool {
	return slices.ContainsFunc(s.FindJobs(s.outcome), func(job probe.Job) bool {
		return job.DefersCodegenToLinker(s.Processes[0])
	})
}

// ListJobs returns the baseline's jobs that reproduce the failure if those are standalone, and otherwise all of its
// jobs. It returns nil for the failure of a compiler that ran without a wrapper.
func (s Scope) ListJobs() []probe.Job {
	switch {
	case s.Unwrapped:
		return nil
	case s.hasStandaloneJobs():
		return s.FindJobs(s.outcome)
	}
	return s.outcome.Jobs
}

// ListCommands returns the commands of [Scope.ListJobs], with the baseline's edits.
func (s Scope) ListCommands() []compiler.Command {
	var commands []compiler.Command
	for _, job := range s.ListJobs() {
		commands = append(commands, family.ParseJobCommand(job).ApplyEdits(s.edits))
	}
	return commands
}

// FindLevel returns the optimization level of the commands that compile a source, or "" if their levels differ.
func (s Scope) FindLevel() string {
	var levels []string
	for _, command := range s.ListCommands() {
		if len(command.Sources()) > 0 {
			levels = append(levels, command.Level())
		}
	}
	return findUniqueValue(levels)
}

// ListArchs returns the GPU targets in the commands, or if they name none, the one that the compiler selected.
func (s Scope) ListArchs() []string {
	var archs []string
	for _, command := range s.ListCommands() {
		for _, arch := range command.Archs() {
			if !slices.Contains(archs, arch) {
				archs = append(archs, arch)
			}
		}
	}
	for _, job := range s.ListJobs() {
		for _, process := range job.Processes {
			if len(archs) == 0 && process.Target != probe.Host {
				archs = append(archs, process.Target)
			}
		}
	}
	return archs
}

// findMissedArch returns the baseline's failing GPU target if outcome has only other targets, and otherwise "". If a
// build names no target, hipcc and CMake query the machine or use a default, and releases differ in both.
func (s Scope) findMissedArch(outcome *probe.Outcome) string {
	expected := ListTargets(s.ListJobs())
	isFailing := func(arch string) bool {
		return slices.ContainsFunc(s.Processes, func(id probe.ProcessID) bool { return id.Target == gpu.StripFeatures(arch) })
	}
	if slices.ContainsFunc(expected, isFailing) {
		expected = slices.DeleteFunc(expected, func(arch string) bool { return !isFailing(arch) })
	}
	builtTargets := ListTargets(outcome.Jobs)
	isBuilt := func(arch string) bool { return ContainsProcessor(builtTargets, arch) }
	if len(expected) == 0 || len(builtTargets) == 0 || slices.ContainsFunc(expected, isBuilt) {
		return ""
	}
	return expected[0]
}

// FindExternalCompiler returns a compiler of the failure's jobs in outcome that is not part of t, or "". If the failure
// belongs to no job, it returns a compiler only if none of those in outcome is part of t.
func (s Scope) FindExternalCompiler(t toolchain.Toolchain, outcome *probe.Outcome) string {
	jobs := s.FindJobs(outcome)
	if len(jobs) == 0 && !slices.ContainsFunc(outcome.Jobs, t.IsCompilerProvider) {
		jobs = outcome.Jobs
	}
	for _, job := range jobs {
		if !t.IsCompilerProvider(job) {
			return job.Name
		}
	}
	return ""
}

// FindLibraryLocation returns the failure's first location if that is in a library file, and otherwise "" and 0.
func (s Scope) FindLibraryLocation() (file string, line int) {
	if len(s.Problem.Locations) == 0 {
		return "", 0
	}
	return matchLocation(s.Problem.Locations[0], s.outcome.Compiled)
}

// matchLocation returns the one of files, which are relative to the library's root, that a diagnostic's location is in.
func matchLocation(location string, files []string) (file string, line int) {
	if strings.HasPrefix(location, "{") {
		_, location, _ = strings.Cut(location, "}") // a placeholder contains a colon
	}
	name, position, _ := strings.Cut(location, ":")
	lineText, _, _ := strings.Cut(position, ":")
	line, _ = strconv.Atoi(lineText)
	// The name is relative to the compiler's working directory.
	name = path.Clean("/" + name)
	for _, file := range files {
		if strings.HasSuffix("/"+file, name) && path.Dir(name) != "/" || strings.HasSuffix(name, "/"+file) {
			return file, line
		}
	}
	return "", 0
}
