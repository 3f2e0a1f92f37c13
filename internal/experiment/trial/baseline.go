package trial

import (
	"slices"
	"time"

	"github.com/rbisect/rbisect/internal/base/gpu"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/experiment/compilers"
	"github.com/rbisect/rbisect/internal/input/recipe"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/plugins"
)

// slowBuildThreshold is the minimum build duration at which the time that a shortcut saves exceeds its overhead.
const slowBuildThreshold = time.Second

// A Baseline is the build that trials are compared with. Package baseline finds it.
type Baseline struct {
	Toolchain toolchain.Toolchain
	// Revision is the library's commit, or "" if there is no library.
	Revision string
	Recipe   recipe.Recipe
	// Level replaces the build's optimization level. It is set only if the recipe has no level, and the build succeeds
	// at the default level.
	Level string
	verdict.Build

	// IsReproduced is set once Build is known to have the failures to search.
	IsReproduced bool
	// IsFlaky is true if a single build may not reproduce a failure.
	IsFlaky     bool
	ExpectedRun ExpectedRun
	// Metric has a threshold once that is known. GoodMeasurement is from the build that the threshold was derived from.
	Metric          verdict.MetricSymptom
	GoodMeasurement verdict.Measurement
	// FailingObjects, if it has paths, is the part of a CMake project that trials build.
	FailingObjects FailingObjects
	// CompilerPlan is how Toolchain was built, if it was built from source.
	CompilerPlan compilers.Plan

	// failingJobs can be executed instead of the full build. [Planner.Finalize] sets it and partial.
	failingJobs []probe.Job
	partial     partialBuild
}

// An ExpectedRun is the behaviour of a correctly compiled program.
type ExpectedRun struct {
	verdict.WrongRun
	// Timeout is the duration after which a run of the program is classified as a hang. It is 0 if that is unknown.
	Timeout time.Duration
}

// FailingObjects are object files of a CMake project whose compilation reproduces all of its failures.
type FailingObjects struct {
	Paths []string
	// List is the list of all of the baseline's objects.
	List probe.Artifact
}

// IsSlow reports whether the build takes at least slowBuildThreshold.
func (b Baseline) IsSlow() bool { return b.Outcome.Elapsed() >= slowBuildThreshold }

// UsesToolchain reports whether the build ran a program of Toolchain.
func (b Baseline) UsesToolchain() bool {
	return b.Toolchain.Name != "" && (len(b.Outcome.Jobs) > 0 || b.Outcome.UsedToolchain)
}

// mayHang reports whether a hang in a trial is relevant: the baseline has one, or its failures are not known yet.
func (b Baseline) mayHang() bool {
	isHang := func(failure verdict.Failure) bool { return failure.Kind == plugins.KindHang }
	return !b.IsReproduced || slices.ContainsFunc(b.Failures, isHang)
}

// ListTargets returns the GPU targets in the arguments of each of jobs, followed by those of the job's processes.
func ListTargets(jobs []probe.Job) []string {
	var targets []string
	for _, job := range jobs {
		targets = append(targets, family.ParseJobCommand(job).Archs()...)
		for _, process := range job.Processes {
			targets = append(targets, process.Target)
		}
	}
	return slices.DeleteFunc(targets, func(target string) bool { return !gpu.IsTarget(target) })
}

// ContainsProcessor reports whether one of targets has the same processor as target, ignoring target features.
func ContainsProcessor(targets []string, target string) bool {
	return slices.ContainsFunc(targets,
		func(otherTarget string) bool { return gpu.StripFeatures(otherTarget) == gpu.StripFeatures(target) })
}
