package verdict

import (
	"slices"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/plugins"
)

// A FailureMatcher decides whether a build reproduces one failure.
type FailureMatcher struct {
	Failure
	// BaselineFailures lists all failures of the build in which Failure was found, including Failure.
	BaselineFailures []Failure
	// AnyProcess is set for builds that run one process in isolation, possibly on a different input file.
	AnyProcess bool
}

// FindFailure returns the matching failure of build, whose message may differ.
func (m FailureMatcher) FindFailure(build Build) (Failure, bool) {
	for _, candidate := range build.Failures {
		if m.isSameFailure(m.Failure, candidate, build) &&
			(m.hasSameSignature(candidate) || !slices.ContainsFunc(m.BaselineFailures, candidate.hasSameSignature)) {
			return candidate, true
		}
	}
	return Failure{}, false
}

// isSameFailure reports whether candidate, a failure of build, is the failure baseline.
func (m FailureMatcher) isSameFailure(baseline, candidate Failure, build Build) bool {
	if m.AnyProcess {
		return baseline.hasSameSignature(candidate) // IR has no source locations
	}
	return build.Sources.isSameFailure(baseline, candidate)
}

func (m FailureMatcher) isBaselineFailure(other Failure, build Build) bool {
	return slices.ContainsFunc(m.BaselineFailures,
		func(baselineFailure Failure) bool { return m.isSameFailure(baselineFailure, other, build) })
}

// ClassifyBuild returns the verdict, with a reason for Other and Untestable. A build is good only if the job that
// reported the failure completed the stage that reported it.
func (m FailureMatcher) ClassifyBuild(build Build) (_ plugins.Verdict, reason string) {
	if outcome := build.Outcome; outcome.Untestable != "" && len(outcome.NeedsGPU) == 0 {
		return findUntestableReason(outcome).toVerdict()
	} else if m.Stage == probe.StageSetUp {
		return m.classifyRejection(build)
	} else if _, isReproduced := m.FindFailure(build); isReproduced {
		return plugins.Bad, ""
	} else if m.isFullyMeasured(build) {
		return plugins.Good, ""
	}
	_, buildFailed := findFailedBuildStep(build.Outcome)
	// Running m.Processes suffices to exclude a compiler failure. Excluding a pattern requires a successful build.
	processesRan := m.failsCompiler() && m.ranAllProcesses(build)
	if build.SetupError != nil && !processesRan && (!buildFailed || len(build.Failures) == 0) {
		return build.SetupError.toVerdict()
	}
	processesRan = processesRan && !m.hasSkippedFrontEnds(build)
	for _, other := range build.Failures {
		if buildFailed && m.isMaskedInBuild(other, processesRan, build) ||
			!buildFailed && m.isMaskedAfterBuild(other, build) {
			return plugins.Other, english.ExtractFirstLine(other.Problem.Message)
		}
	}
	if job, hasFailedJob := findFailedJob(build.Outcome); hasFailedJob && m.requiresAllJobs {
		return plugins.Other, job.Name + " " + job.Status.String()
	}
	if setupError := build.Measurement.SetupError; setupError != nil && m.Kind == plugins.KindMetric {
		return setupError.toVerdict()
	} else if m.hasSkippedFrontEnds(build) {
		return plugins.Other, "the compiler stopped before it had read the source for every target"
	} else if m.failsCompiler() && m.hasProcesses() && !processesRan && m.stopsAtBitcode(build) {
		return plugins.Other, "the compiler made only bitcode, and no linker generated the code"
	}
	return plugins.Good, ""
}

// DescribeNewFailure returns the first line of a failure that build has and the baseline does not, or "".
func (m FailureMatcher) DescribeNewFailure(build Build) string {
	for _, other := range slices.Concat(build.Failures, build.Rejections) {
		if !m.isBaselineFailure(other, build) {
			return english.ExtractFirstLine(other.Problem.Message)
		}
	}
	if len(build.Failures)+len(build.Rejections) == 0 && build.SetupError != nil && len(build.Outcome.NeedsGPU) == 0 {
		return english.ExtractFirstLine(build.SetupError.Reason)
	}
	return m.describeScratchGrowth(build)
}

// isMaskedAfterBuild reports whether other, a failure of a successful build, may mask m.Failure. A failed run has
// arbitrary output, and prevents the script from starting.
func (m FailureMatcher) isMaskedAfterBuild(other Failure, build Build) bool {
	_, scriptRan := build.Outcome.Step(probe.Script)
	switch {
	case m.Stage != probe.StageRun:
		return false
	case other.Kind == plugins.KindHang || m.Kind == plugins.KindScript && !scriptRan:
		return true
	}
	return m.Kind == plugins.KindOutput && other.Kind == plugins.KindRun && !m.isBaselineFailure(other, build)
}

// isMaskedInBuild reports whether other, a failure of a failed build, may mask m.Failure.
func (m FailureMatcher) isMaskedInBuild(other Failure, processesRan bool, build Build) bool {
	switch {
	case other.Kind == plugins.KindMetric:
		return false
	case !m.failsCompiler() || m.hasProcesses() && !processesRan:
		return true
	case m.hasProcesses() && len(other.Processes) > 0 && !m.sharesJobWith(other):
		return false // all of m.Processes ran, and other belongs to a different file
	case build.Sources.OtherFamily && other.Stage <= max(m.Stage, probe.StageBackEnd):
		return true // other may be the same failure, with a different message and stage
	case other.Stage > m.Stage:
		return other.Kind != plugins.KindError && !m.passedFailureStage(other, build)
	case m.Unwrapped && m.Stage == probe.StageFrontEnd && !m.sharesFileWith(other):
		return true // the build may have stopped at the file of other, before it reached this one
	}
	return other.Stage < m.Stage || other.Problem.Fatal || !m.isBaselineFailure(other, build)
}

func (m FailureMatcher) hasProcesses() bool { return len(m.Processes) > 0 && !m.AnyProcess }

func (m FailureMatcher) sharesFileWith(other Failure) bool {
	return hasMatchingPair(m.locations, other.locations, func(a, b location) bool { return a.file == b.file })
}

// passedFailureStage reports whether the processes of other, a crash or hang, are known to have completed m.Stage.
func (m FailureMatcher) passedFailureStage(other Failure, build Build) bool {
	for _, job := range build.Outcome.Jobs {
		for _, process := range job.Processes {
			if slices.Contains(other.Processes, job.FindOwner(process)) && process.Reached <= m.Stage {
				return false
			}
		}
	}
	return len(other.Processes) > 0
}

// ranAllProcesses reports whether build ran all of m.Processes. A driver stops at its first failing process, so an
// error in the device code prevents compilation of the host code.
func (m FailureMatcher) ranAllProcesses(build Build) bool {
	return m.hasProcesses() && !slices.ContainsFunc(m.Processes, func(id probe.ProcessID) bool {
		return !slices.ContainsFunc(build.Outcome.Jobs, func(job probe.Job) bool { return m.ranProcess(job, id, build) })
	})
}

// ranProcess reports whether job ran the process id, and that process was not terminated before it completed m.Stage.
func (m FailureMatcher) ranProcess(job probe.Job, id probe.ProcessID, build Build) bool {
	for i, process := range job.Processes {
		processID := job.IdentifyProcess(process)
		if !id.Linker && process.GeneratesCode {
			processID.Linker = false
		}
		wasInterrupted := job.Unfinished && i == len(job.Processes)-1 && process.Reached <= m.Stage ||
			len(process.Problems) > 0 && process.Reached < m.Stage
		if !processID.IsSameJob(id) || wasInterrupted || slices.ContainsFunc(process.Problems, probe.Problem.IsSetUp) ||
			m.needsLinker(process, build) {
			continue
		}
		// A job with a single GPU target may use a different target than the baseline.
		bothGPUs := id.Target != probe.Host && processID.Target != probe.Host
		if processID.Target == id.Target ||
			bothGPUs && (build.Probe.Edits.Arch != "" || len(family.ParseJobCommand(job).Archs()) <= 1) {
			return true
		}
	}
	return false
}

// needsLinker reports whether process deferred m.Stage to a linker, and no whole-program link ran. The linker of the
// code of one source counts as a process of that source.
func (m FailureMatcher) needsLinker(process probe.Process, build Build) bool {
	linksProgram := func(p probe.Process) bool { return p.IsLinker() && p.File == "" && p.Target == process.Target }
	return m.Stage == probe.StageBackEnd && !m.beforeCodeGeneration && process.EmitsBitcode &&
		!slices.ContainsFunc(build.Outcome.Jobs, func(job probe.Job) bool {
			return slices.ContainsFunc(job.Processes, linksProgram)
		})
}

// stopsAtBitcode reports whether one of m.Processes needs a linker.
func (m FailureMatcher) stopsAtBitcode(build Build) bool {
	return slices.ContainsFunc(build.Outcome.Jobs, func(job probe.Job) bool {
		return slices.ContainsFunc(job.Processes, func(process probe.Process) bool {
			return slices.ContainsFunc(m.Processes, job.IdentifyProcess(process).IsSameJob) && m.needsLinker(process, build)
		})
	})
}

// hasSkippedFrontEnds reports whether a job with a front-end failure stopped before it parsed its source for every
// target. The baseline job stopped too, so the failure may also occur for targets that did not report it.
func (m FailureMatcher) hasSkippedFrontEnds(build Build) bool {
	if m.Stage != probe.StageFrontEnd || !m.hasProcesses() || !m.failsCompiler() || build.Probe.Edits.EveryFrontEnd {
		return false
	}
	return slices.ContainsFunc(build.Outcome.Jobs, func(job probe.Job) bool {
		if !job.HasFailed() || !m.occursInJob(job) {
			return false
		}
		targets := map[string]bool{}
		for _, process := range job.Processes {
			if process.IsCompiler() && slices.ContainsFunc(m.Processes, job.IdentifyProcess(process).IsSameJob) {
				targets[process.Target] = true
			}
		}
		return len(targets) < family.ParseJobCommand(job).ApplyEdits(build.Probe.Edits).CountTargets()
	})
}

// NeedsEveryFrontEnd reports whether build must be repeated with Edits.EveryFrontEnd before it can be classified.
func (m FailureMatcher) NeedsEveryFrontEnd(build Build) bool {
	masksFailure := func(other Failure) bool {
		return other.Stage <= probe.StageFrontEnd && m.sharesJobWith(other) && !m.isBaselineFailure(other, build)
	}
	_, isReproduced := m.FindFailure(build)
	return !isReproduced && len(build.Failures) > 0 && m.hasSkippedFrontEnds(build) &&
		!slices.ContainsFunc(build.Failures, masksFailure)
}

// A Side is the host or device compilation of a source that has both.
type Side string

// The values of Side.
const (
	HostSide   Side = "host"
	DeviceSide Side = "device"
)

// FindFailingSide returns the only side whose front end reports the failure, if the front end of the other side
// completed. Otherwise it returns "". isComplete is false if the result needs a build with Edits.EveryFrontEnd.
func (m FailureMatcher) FindFailingSide(build Build) (side Side, isComplete bool) {
	found, isReproduced := m.FindFailure(build)
	if !isReproduced || m.Stage != probe.StageFrontEnd {
		return "", true
	} else if m.hasSkippedFrontEnds(build) {
		return "", false
	}
	failingSides, passingSides := map[bool]bool{}, map[bool]bool{} // keyed by whether the target is the host
	for _, job := range found.FindJobs(build.Outcome) {
		for _, process := range job.Processes {
			wasAborted := slices.ContainsFunc(process.Problems, func(p probe.Problem) bool {
				return p.IsSetUp() || p.Fatal && p.Stage == probe.StageFrontEnd
			})
			if id := job.IdentifyProcess(process); slices.Contains(found.Processes, id) {
				failingSides[id.Target == probe.Host] = true
			} else if process.IsCompiler() && slices.ContainsFunc(found.Processes, id.IsSameJob) && !wasAborted &&
				!job.Unfinished {
				passingSides[id.Target == probe.Host] = true
			}
		}
	}
	switch {
	case !failingSides[false] && passingSides[false]:
		return HostSide, true
	case !failingSides[true] && passingSides[true]:
		return DeviceSide, true
	}
	return "", true
}
