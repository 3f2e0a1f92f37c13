package trial

import (
	"slices"

	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/internal/verdict/signature"
	"github.com/rbisect/rbisect/plugins"
)

// A partialBuild is the smallest part of a build that reproduces all of its failures. The zero value omits nothing.
type partialBuild struct {
	processes    []probe.ProcessID
	frontEndOnly bool // no failure needs the back end
	// stopSignatures lists the failures' signatures, if the compiler can be terminated once it has printed them.
	stopSignatures []string
	// stopsOtherToolchains means that stopSignatures is valid for other toolchains too.
	stopsOtherToolchains bool
	// slice is the Edits.Slice that reproduces all failures, or "".
	slice string
}

// FinalizeBaseline returns the planner's baseline marked as reproduced, with the jobs and processes that reproduce its
// failures.
func (pl *Planner) FinalizeBaseline() Baseline {
	b := pl.baseline
	b.Probe, b.IsReproduced = pl.PlanBaseline(), true
	groups := verdict.GroupFailures(b.Failures)
	// A follow-on error may later be searched separately, so the jobs must reproduce each error.
	var scopes []Scope
	for _, failure := range slices.Concat(groups[:min(len(groups), MaxCases)]...) {
		scope := newScope(b, failure, b.Failures)
		scopes = append(scopes, scope)
		if scope.hasStandaloneJobs() {
			b.failingJobs = appendDistinctJobs(b.failingJobs, scope.ListJobs())
		}
	}
	if pl.policy.FailingProcessesOnly {
		b.partial = findPartialBuild(scopes, len(b.failingJobs) == 1)
		// If two errors have one signature, only a complete log can show that a release has one without the other.
		hasDistinctSignatures := len(b.partial.stopSignatures) == len(scopes)
		b.partial.stopsOtherToolchains = hasDistinctSignatures && pl.policy.PartialProofs && b.IsSlow()
	}
	return b
}

func appendDistinctJobs(jobs, addedJobs []probe.Job) []probe.Job {
	for _, job := range addedJobs {
		isSame := func(otherJob probe.Job) bool {
			return otherJob.Product == job.Product && slices.Equal(otherJob.Args, job.Args)
		}
		if !slices.ContainsFunc(jobs, isSame) {
			jobs = append(jobs, job)
		}
	}
	return jobs
}

func findPartialBuild(scopes []Scope, isSingleJob bool) partialBuild {
	partial, canStop := partialBuild{frontEndOnly: true, slice: findCommonSlice(scopes)}, isSingleJob
	var signatures []string
	for _, scope := range scopes {
		isInLinker := slices.ContainsFunc(scope.Processes, func(id probe.ProcessID) bool { return id.Linker })
		if !scope.hasStandaloneJobs() || scope.Missing || scope.Kind == plugins.KindHang || isInLinker {
			return partialBuild{}
		}
		for _, id := range scope.Processes {
			if !slices.Contains(partial.processes, id) {
				partial.processes = append(partial.processes, id)
			}
		}
		partial.frontEndOnly = partial.frontEndOnly && scope.Stage == probe.StageFrontEnd
		canStop = canStop && scope.Kind == plugins.KindError
		signatures = append(signatures, signature.ComputeFromMessage(scope.Problem.Message))
	}
	if canStop {
		partial.stopSignatures = slices.Compact(slices.Sorted(slices.Values(signatures)))
	}
	return partial
}

// findCommonSlice returns the slice that the commands of all scopes select, or "" if they differ or one has none.
func findCommonSlice(scopes []Scope) string {
	var selectedSlices []string
	for _, scope := range scopes {
		for _, command := range scope.ListCommands() {
			slicer, canSlice := command.(compiler.Slicer)
			if !canSlice || scope.Kind != plugins.KindError {
				return ""
			}
			selectedSlices = append(selectedSlices, slicer.SelectSlice(scope.Problem))
		}
	}
	return findUniqueValue(selectedSlices)
}

// findUniqueValue returns the value that all elements of values have, or "" if there is no such value.
func findUniqueValue(values []string) string {
	if len(slices.Compact(values)) != 1 {
		return ""
	}
	return values[0]
}

// applyPartialBuild returns p restricted to the baseline's partial build, to the extent that point permits.
func (pl *Planner) applyPartialBuild(p probe.Probe, point Point) probe.Probe {
	b := &pl.baseline
	isSameToolchain := p.Toolchain == b.Toolchain.Name
	if point.RunToCompletion || len(point.ProcessFlags) > 0 || !family.RunsOnlyCompilers(p) ||
		!isSameToolchain && !b.partial.stopsOtherToolchains || p.Identity() == b.Probe.Identity() {
		return p
	}
	p.Capture.StopAt = b.partial.stopSignatures
	canOmitProcesses := func(job probe.Job) bool {
		return family.ParseJobCommand(job).CanRunPartially(b.partial.frontEndOnly)
	}
	if point.Partial && isSameToolchain && len(b.partial.processes) > 0 && b.IsSlow() &&
		slices.ContainsFunc(b.failingJobs, canOmitProcesses) {
		p.Edits.Only, p.Edits.FrontEndOnly = b.partial.processes, b.partial.frontEndOnly
		if point.Sliced {
			p.Edits.Slice = b.partial.slice
		}
	}
	return p
}

// AllowsPartialProof reports whether a confirming trial for scope may omit processes. It may if the failure is in the
// back end and the build consists of compiler commands, whose other processes would double the build time.
func (pl *Planner) AllowsPartialProof(scope Scope) bool {
	return scope.Stage == probe.StageBackEnd && pl.policy.PartialProofs && family.RunsOnlyCompilers(pl.baseline.Probe)
}

// ListStopSignatures returns the signature at which a process that runs only for scope can be terminated, or nil.
func (pl *Planner) ListStopSignatures(scope Scope) []string {
	if !pl.policy.AllowShortcuts || scope.Kind != plugins.KindError {
		return nil
	}
	return []string{signature.ComputeFromMessage(scope.Problem.Message)}
}

// isStoppedEarly reports whether a compiler in build was terminated because it had printed the stop signatures.
func isStoppedEarly(build verdict.Build) bool {
	signatures := build.Probe.Capture.StopAt
	return len(signatures) > 0 && slices.ContainsFunc(build.Outcome.Jobs, func(job probe.Job) bool {
		return signature.ContainsAll(signatures, job.Problems())
	})
}
