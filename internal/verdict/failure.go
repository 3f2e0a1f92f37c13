// Package verdict extracts failures from outcomes, and classifies builds by whether they reproduce a failure.
//
// It does no I/O. [AnalyzeBuild] converts an outcome to a [Build], and a [FailureMatcher] assigns that build one of the
// four verdicts.
package verdict

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/verdict/signature"
	"github.com/rbisect/rbisect/plugins"
)

// A Failure is one diagnostic of a build, with all locations at which it occurs.
type Failure struct {
	Kind  plugins.Kind
	Stage probe.Stage
	// Problem holds the message and the excerpt, for every Kind.
	Problem probe.Problem
	// Processes lists the processes that report the failure. It is empty if none does, as for a wrong result.
	Processes []probe.ProcessID
	// Missing is true if the failure is the absence of a required pattern.
	Missing bool
	// Unwrapped is true if the compiler ran without the wrapper, so command edits do not apply to it.
	Unwrapped bool

	// signature is set if the message identifies the failure. Otherwise Kind does.
	signature                 string
	locations, instantiations []location
	// beforeCodeGeneration is true if the failing process emits only bitcode.
	beforeCodeGeneration bool
	// requiresAllJobs is true for a pattern failure that was found in a build whose compilers all succeeded.
	requiresAllJobs bool
	// rejectedProgress is the progress of the job that a tool rejected. It is zero for a rejection by CMake.
	rejectedProgress jobProgress
	// worstSample is the sample that causes a metric failure.
	worstSample Sample
}

// newFailure returns the failure for a problem that a tool reported with dir as its working directory.
func newFailure(problem probe.Problem, dir string, processes []probe.ProcessID) Failure {
	failure := Failure{
		Kind: plugins.KindError, Stage: problem.Stage, Problem: problem, Processes: processes,
		signature: "message: " + signature.ComputeFromMessage(problem.Message),
		locations: parseLocations(problem.Locations, dir), instantiations: parseLocations(problem.InstantiationSites, dir),
	}
	if problem.Crash {
		failure.Kind = plugins.KindCrash
	}
	return failure
}

// hasSameSignature reports whether f and g have the same signature, regardless of location.
func (f Failure) hasSameSignature(g Failure) bool {
	switch {
	case f.Kind != g.Kind || f.Missing != g.Missing:
		return false
	case f.Problem.Signal != "" || g.Problem.Signal != "":
		return signature.IsSameFailure(f.Problem, g.Problem)
	}
	return f.signature == g.signature
}

// FindJobs returns the jobs of outcome that contain one of f.Processes, for any target.
func (f Failure) FindJobs(outcome *probe.Outcome) []probe.Job {
	var jobs []probe.Job
	for _, job := range outcome.Jobs {
		if f.occursInJob(job) {
			jobs = append(jobs, job)
		}
	}
	return jobs
}

func (f Failure) occursInJob(job probe.Job) bool {
	return slices.ContainsFunc(job.Processes, func(process probe.Process) bool {
		return slices.ContainsFunc(f.Processes, job.IdentifyProcess(process).IsSameJob)
	})
}

func (f Failure) sharesJobWith(g Failure) bool {
	return slices.ContainsFunc(g.Processes, func(candidate probe.ProcessID) bool {
		return slices.ContainsFunc(f.Processes, candidate.IsSameJob)
	})
}

// failsCompiler reports whether f makes a compiler fail.
func (f Failure) failsCompiler() bool {
	return f.Kind == plugins.KindError || f.Kind == plugins.KindCrash ||
		f.Kind == plugins.KindHang && f.Stage < probe.StageRun
}

// mergeDuplicates merges the occurrences of each message, in order of first occurrence. Different messages with the
// same signature are not merged if they come from different lines, since their causes may differ.
func mergeDuplicates(found []Failure) []Failure {
	var failures []Failure
	for _, failure := range found {
		i := slices.IndexFunc(failures, func(existingFailure Failure) bool {
			return existingFailure.hasSameSignature(failure) &&
				(existingFailure.Problem.Message == failure.Problem.Message ||
					!(SourceComparison{}).isFromDifferentLine(existingFailure, failure))
		})
		if i < 0 {
			failures = append(failures, failure)
			continue
		}
		existingFailure := &failures[i]
		existingFailure.Problem.AddLocations(failure.Problem)
		existingFailure.locations = mergeLocations(existingFailure.locations, failure.locations)
		existingFailure.instantiations = mergeLocations(existingFailure.instantiations, failure.instantiations)
		existingFailure.Processes = slices.Compact(slices.Concat(existingFailure.Processes, failure.Processes))
	}
	return failures
}

// A Group is a set of failures that are assumed to have one cause, until a trial reproduces one without another. The
// first element represents the group, and the others are its follow-on errors.
type Group []Failure

// GroupFailures groups the front-end errors of each job, the link errors of each kind in a link, errors with the same
// signature, and front-end errors at the same line and column. It preserves the order of failures.
func GroupFailures(failures []Failure) []Group {
	var groups []Group
	for _, failure := range failures {
		belongsToGroup := func(group Group) bool { return slices.ContainsFunc(group, failure.hasSameCause) }
		if i := slices.IndexFunc(groups, belongsToGroup); i >= 0 {
			groups[i] = append(groups[i], failure)
		} else {
			groups = append(groups, Group{failure})
		}
	}
	return groups
}

func (f Failure) hasSameCause(g Failure) bool {
	if f.Kind != plugins.KindError || g.Kind != plugins.KindError || f.Stage != g.Stage {
		return false
	}
	// The jobs of an unwrapped compiler are indistinguishable, so they count as one job.
	isSameJob := f.sharesJobWith(g) || len(f.Processes)+len(g.Processes) == 0
	switch kind, _ := f.parseLinkError(); {
	case f.hasSameSignature(g):
		return true
	case f.Stage == probe.StageFrontEnd && len(f.locations) > 0 && len(g.locations) > 0 &&
		f.locations[0] == g.locations[0]:
		return true // f and g are on one line of a template, which two jobs instantiate with different types
	case f.Stage == probe.StageLink:
		other, _ := g.parseLinkError()
		return isSameJob && kind != "" && kind == other
	}
	return isSameJob && f.Stage <= probe.StageFrontEnd
}

// parseLinkError parses a linker error such as "undefined symbol: f". Both results are "" for any other failure.
func (f Failure) parseLinkError() (kind, symbol string) {
	kind, symbol, _ = strings.Cut(f.Problem.Message, " symbol: ")
	if f.Stage != probe.StageLink || symbol == "" {
		return "", ""
	}
	kind, _, _ = strings.Cut(kind, " ") // undefined hidden symbols are grouped with other undefined symbols
	return kind, symbol
}

// Message returns the message of the first failure. For link errors, which are independent of each other, it lists up
// to maxListedSymbols symbols.
func (g Group) Message() string {
	const maxListedSymbols = 3
	kind, _ := g[0].parseLinkError()
	if kind == "" || len(g) == 1 {
		return g[0].Problem.Message
	}
	var symbols []string
	for _, failure := range g[:min(len(g), maxListedSymbols)] {
		_, symbol := failure.parseLinkError()
		symbols = append(symbols, symbol)
	}
	if len(g) > maxListedSymbols {
		symbols = append(symbols, fmt.Sprint(len(g)-maxListedSymbols, " more"))
	}
	return kind + " symbol: " + english.JoinAnd(symbols)
}
