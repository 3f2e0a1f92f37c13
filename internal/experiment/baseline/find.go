// Package baseline finds the toolchain, optimization level and build steps that reproduce a repro's failures.
package baseline

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/experiment/releases"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/experiment/workspace"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/internal/verdict"
)

// ErrUnbuildable is wrapped by the error for a repro that no toolchain can build, because its setup is incomplete.
var ErrUnbuildable = errors.New("the repro cannot be built")

// Options configure [Find].
type Options struct {
	// Filter, if not nil, selects the failures to search. The newest toolchain is then tried first.
	Filter FailureFilter
	// PrefetchToolchains and PrefetchLevels are true if the toolchain axis and the opt axis, respectively, will be
	// searched, so that idle workers can start their builds.
	PrefetchToolchains, PrefetchLevels bool
}

// Find builds the repro with each candidate toolchain until one reproduces a failure. initialRunner is from
// trial.NewRunner.
//
// If the repro does not reproduce, or if there is an error, the result is the last candidate, and its IsReproduced
// field is false.
func Find(ctx context.Context, initialRunner *trial.Runner, options Options) (trial.Baseline, error) {
	f := &finder{options: options, candidate: newCandidate(initialRunner)}
	err := f.searchToolchains(ctx)
	// Linking is tried last, because a snippet that cannot be linked may still fail to compile.
	linkRecipe, canLink := f.Recipe.AddLinkStep()
	if f.IsReproduced || err != nil || !canLink || f.workspace.Untrusted || f.workspace.Metric.Name != "" {
		return f.Baseline, err
	}
	compileOnly := f.Baseline
	f.Recipe = linkRecipe
	if err = f.searchToolchains(ctx); errors.Is(err, ErrUnbuildable) {
		f.workspace.Log.AddNote("The repro compiles, but could not be linked on this machine: " +
			english.ExtractFirstLine(err.Error()))
		return compileOnly, nil
	}
	return f.Baseline, err
}

// A candidate is a baseline under construction. Copying it gives an independent candidate.
type candidate struct {
	trial.Baseline
	workspace *workspace.Workspace
	// root is the runner that newRunner derives from.
	root *trial.Runner
	// hasUserOptions is set once Recipe has the CMake options of the user's build directory.
	hasUserOptions bool
	// generatedHeaderDirs lists the directories of the headers that the library's CMake generates.
	generatedHeaderDirs []string
}

func newCandidate(r *trial.Runner) candidate {
	return candidate{Baseline: r.Baseline(), workspace: r.Workspace(), root: r}
}

// newRunner returns a runner for the candidate's current state.
func (c *candidate) newRunner() *trial.Runner { return c.root.WithBaseline(c.Baseline) }

// A finder is the state of one call of Find.
type finder struct {
	candidate
	options Options
}

// An attempt records a toolchain that reproduced no failure. setupError is not nil if it could not build the repro.
type attempt struct {
	toolchain  toolchain.Toolchain
	setupError *verdict.SetupError
	build      verdict.Build
}

// searchToolchains tries the installed candidates, or the compiler built at its bad commit if the settings name one.
func (f *finder) searchToolchains(ctx context.Context) error {
	candidates, err := f.workspace.SelectCandidates(f.Recipe)
	if err != nil {
		return err
	}
	if f.options.Filter != nil {
		sortNewestFirst(candidates.Installed) // this machine's default compiler is unrelated to the reporter's
	}
	if source := f.workspace.Compilers; !source.CanBuild() || source.Bad == "" {
		return f.tryCandidates(ctx, candidates)
	}
	// A user-specified release saves one compiler build, and may allow the search to build only llc.
	if candidates.Pinned && !f.workspace.VerifiesFix() {
		if err := f.tryCandidates(ctx, candidates); f.IsReproduced || ctx.Err() != nil {
			return err
		}
	}
	builtToolchain, err := f.buildBadCompiler(ctx, candidates)
	if err != nil {
		return err
	}
	return f.tryCandidates(ctx, releases.Candidates{Installed: []toolchain.Toolchain{builtToolchain}, Pinned: true})
}

// sortNewestFirst sorts the leading elements of toolchains that have the first one's family by descending version.
func sortNewestFirst(toolchains []toolchain.Toolchain) {
	end := slices.IndexFunc(toolchains, func(t toolchain.Toolchain) bool { return t.Family != toolchains[0].Family })
	if end < 0 {
		end = len(toolchains)
	}
	slices.SortFunc(toolchains[:end], func(a, b toolchain.Toolchain) int { return toolchain.Compare(b, a) })
}

func (f *finder) tryCandidates(ctx context.Context, candidates releases.Candidates) error {
	var attempts []attempt
	for f.Toolchain = range f.workspace.Releases.IterateBaselines(ctx, candidates) {
		setupError, err := f.tryLevels(ctx)
		if err != nil {
			return err
		}
		if setupError == nil {
			setupError = f.applyFilter()
		}
		if setupError == nil && len(f.Failures) > 0 {
			if len(attempts) > 0 {
				f.workspace.Log.AddNote(fmt.Sprintf("The baseline is %s, because %s.",
					f.Toolchain.Name, english.JoinAnd(describeAttempts(attempts))))
			}
			r := f.newRunner()
			r.PromotePrefetches(ctx, planAxisProbes(r, f.options))
			return f.finalizeCandidate(ctx)
		}
		attempts = append(attempts, attempt{f.Toolchain, setupError, f.Build})
		if !f.dependsOnToolchain() {
			break
		}
	}
	isRegression, err := f.adoptRejection(ctx, attempts)
	if err != nil {
		return err
	}
	if isRegression && f.applyFilter() == nil {
		return f.finalizeCandidate(ctx)
	}
	return f.selectPassingToolchain(attempts)
}

// finalizeCandidate marks the candidate as reproduced, and restricts it to the part of the build that reproduces its
// failures.
func (f *finder) finalizeCandidate(ctx context.Context) error {
	if err := f.restrictToFailingObjects(ctx); err != nil {
		return err
	}
	f.Baseline = f.newRunner().Planner().FinalizeBaseline()
	return nil
}

func describeAttempts(attempts []attempt) []string {
	var clauses []string
	for _, a := range attempts {
		clause := a.toolchain.Name + " shows no failure"
		if a.setupError != nil {
			clause = fmt.Sprintf("%s cannot build the repro (%s)", a.toolchain.Name,
				english.ExtractFirstLine(a.setupError.Reason))
		}
		clauses = append(clauses, clause)
	}
	return clauses
}

// selectPassingToolchain sets Toolchain to the first of attempts that built the repro, or returns an error if none did.
func (f *finder) selectPassingToolchain(attempts []attempt) error {
	if len(attempts) == 0 {
		return toolchain.NewMissingError("no toolchain in the range is installed, and none could be downloaded",
			"allow downloads with --yes, or try rbisect toolchain install")
	}
	if i := slices.IndexFunc(attempts, func(a attempt) bool { return a.setupError == nil }); i >= 0 {
		f.Toolchain = attempts[i].toolchain
		if len(attempts) > 1 {
			f.workspace.Log.AddNote("Several toolchains were tried: " + english.JoinAnd(describeAttempts(attempts)) + ".")
		}
		return nil
	}
	firstAttempt := attempts[0]
	message := ": " + firstAttempt.setupError.Reason
	if f.dependsOnToolchain() {
		message = " with " + firstAttempt.toolchain.Name + message
	}
	for _, clause := range describeAttempts(attempts[1:]) {
		message += "\n  " + clause
	}
	return hint.WrapError(fmt.Errorf("%w%s", ErrUnbuildable, f.newRunner().ExpandPlaceholders(message)),
		firstAttempt.setupError.Hint)
}

// dependsOnToolchain reports whether the last build ran, or may have run, a program of the toolchain.
func (f *finder) dependsOnToolchain() bool {
	_, isConfigured := f.Outcome.Step(probe.Configure)
	_, hasPrepareFailed := f.Outcome.Step(probe.Prepare)
	return f.UsesToolchain() || f.Toolchain.Name != "" && (isConfigured || hasPrepareFailed)
}
