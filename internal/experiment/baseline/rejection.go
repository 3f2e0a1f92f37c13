package baseline

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/plugins"
)

// adoptRejection handles a repro that reproduces no failure with any toolchain. If a driver or CMake rejects it with
// one toolchain, and accepts it with another toolchain or commit, the rejection is a regression. It then becomes the
// candidate's failure.
func (f *finder) adoptRejection(ctx context.Context, attempts []attempt) (isRegression bool, err error) {
	rejectedAttempt, found := findRejectedAttempt(attempts)
	if !found {
		return false, nil
	}
	b := f.Baseline
	b.Toolchain, b.Build = rejectedAttempt.toolchain, rejectedAttempt.build
	b.Level, b.ExpectedRun = "", trial.ExpectedRun{}
	r := f.root.WithBaseline(b)
	changes, err := listAlternativeChanges(r)
	if err != nil {
		return false, err
	}
	matcher := verdict.FailureMatcher{Failure: b.Rejections[0], BaselineFailures: b.Rejections}
	for _, change := range changes {
		build, err := r.Build(ctx, r.Planner().PlanChange(change))
		if err != nil {
			return false, err
		}
		if result, _ := matcher.ClassifyBuild(build); result == plugins.Good {
			b.Failures = b.Rejections
			f.Baseline = b
			f.workspace.Log.AddNote(fmt.Sprintf(
				"This looks like a set-up error, but rbisect searched it because %s gets past it.",
				cmp.Or(change.Toolchain, english.AbbreviateHash(change.Revision))))
			return true, nil
		}
	}
	return false, nil
}

// findRejectedAttempt returns the first attempt if it was rejected, or else the first that was rejected although an
// older toolchain builds the repro. An old release that lacks a newer one's flag is not a regression.
func findRejectedAttempt(attempts []attempt) (rejectedAttempt attempt, found bool) {
	for i, a := range attempts {
		passesWithOlder := slices.ContainsFunc(attempts, func(otherAttempt attempt) bool {
			return otherAttempt.setupError == nil && trial.HasSameDiagnostics(otherAttempt.toolchain, a.toolchain) &&
				toolchain.Compare(otherAttempt.toolchain, a.toolchain) < 0
		})
		if a.setupError != nil && len(a.build.Rejections) > 0 && (i == 0 || passesWithOlder) {
			return a, true
		}
	}
	return attempt{}, false
}

// listAlternativeChanges returns the other toolchains of the baseline's family, and then older library commits at
// exponentially growing distances.
func listAlternativeChanges(r *trial.Runner) (changes []plugins.Change, err error) {
	w, b := r.Workspace(), r.Baseline()
	if b.UsesToolchain() {
		family := toolchain.RemoveDuplicates(w.Releases.Toolchains.ListFamily(b.Toolchain.Family), b.Toolchain)
		for _, t := range slices.Concat(r.ListToolchains(), family) {
			isListed := func(change plugins.Change) bool { return change.Toolchain == t.Name }
			if t.Name != b.Toolchain.Name && !slices.ContainsFunc(changes, isListed) {
				changes = append(changes, plugins.Change{Toolchain: t.Name})
			}
		}
	}
	if w.GoodRevision != "" {
		changes = append(changes, plugins.Change{Revision: w.GoodRevision})
	}
	if !r.ReadsLibrary() {
		return changes, nil
	}
	commits, err := w.Project.Library.Path("", b.Revision)
	for distance := 1; distance < 2*(len(commits)-1); distance *= 2 {
		changes = append(changes, plugins.Change{Revision: commits[max(0, len(commits)-1-distance)]})
	}
	return changes, err
}
