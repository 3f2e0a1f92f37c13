package compileraxis

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/axes"
	"github.com/rbisect/rbisect/internal/axes/compiler"
	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/compiler/gcc"
	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/experiment/releases"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/plugins"
)

// An endpoint is the good or the bad commit of a commitRange.
type endpoint struct {
	name, commit string
	// release names the toolchain that was built from commit. It is empty if the user specified the commit.
	release string
}

// A commitRange is a pair of endpoints between which one commit is searched for.
type commitRange struct {
	good, bad endpoint
	// goodIsNewer is true if the search is for a fix.
	goodIsNewer bool
	commitCount int
}

// resolveRanges returns the ranges in which the failure was introduced and fixed, with their commits resolved. It adds
// a note if there is no range, and for each range that it omits.
func (s *axisSearch) resolveRanges(ctx context.Context) ([]commitRange, error) {
	requestedRanges, err := s.selectRanges(ctx)
	if err != nil {
		return nil, err
	} else if len(requestedRanges) == 0 {
		s.addNote("No two releases were found of which one is good and the other bad. " +
			"Compare more with --toolchains, or name two commits with --compiler-good and --compiler-bad.")
	}
	var ranges []commitRange
	for _, r := range requestedRanges {
		if err := errors.Join(s.resolveEndpoint(ctx, &r.good, "good"), s.resolveEndpoint(ctx, &r.bad, "bad")); err != nil {
			return nil, err
		} else if r.good.commit == "" || r.bad.commit == "" {
			continue
		}
		if r.good.commit == r.bad.commit {
			s.addNote("%s and %s were built from the same commit, so the difference lies outside this repository.",
				r.good.name, r.bad.name)
			continue
		}
		causeCandidates, causesErr := s.source.Repo.Between(r.good.commit, r.bad.commit)
		fixCandidates, fixesErr := s.source.Repo.Between(r.bad.commit, r.good.commit)
		if err := errors.Join(causesErr, fixesErr); err != nil {
			return nil, err
		}
		r.commitCount, r.goodIsNewer = len(causeCandidates)+len(fixCandidates), len(causeCandidates) == 0 || r.goodIsNewer &&
			len(fixCandidates) > 0
		ranges = append(ranges, r)
	}
	return ranges, nil
}

func newReleaseEndpoint(name string) endpoint { return endpoint{name: name, release: name} }

// listReleaseRanges returns the pairs of releases between which finding, from the toolchain axis, changes its verdict.
func listReleaseRanges(finding plugins.Finding) (ranges []commitRange) {
	findLastBefore := func(name string, verdict plugins.Verdict) endpoint {
		index := slices.IndexFunc(finding.Points, func(point plugins.Point) bool { return point.Name == name })
		earlierReleases := finding.Points[:index].FilterNames(verdict)
		return newReleaseEndpoint(earlierReleases[len(earlierReleases)-1])
	}
	if bad := finding.FirstBad; bad != "" {
		ranges = append(ranges, commitRange{good: findLastBefore(bad, plugins.Good), bad: newReleaseEndpoint(bad)})
	}
	if fixedRelease := finding.FirstFixed; fixedRelease != "" {
		ranges = append(ranges, commitRange{
			good: newReleaseEndpoint(fixedRelease), bad: findLastBefore(fixedRelease, plugins.Bad), goodIsNewer: true,
		})
	}
	return ranges
}

// selectRanges takes the endpoints from --compiler-good and --compiler-bad, and missing ones from the toolchain axis.
func (s *axisSearch) selectRanges(ctx context.Context) (ranges []commitRange, err error) {
	ranges = listReleaseRanges(s.dependencies[axes.Toolchain])
	if s.source.Good == "" && s.source.Bad == "" {
		return ranges, nil
	}
	baseline := s.runner.Baseline().Toolchain
	selectedRange := cmp.Or(append(ranges, commitRange{bad: newReleaseEndpoint(baseline.Name)})...)
	settings := s.runner.Workspace().Settings
	if commit := s.source.Bad; commit != "" {
		selectedRange.bad = endpoint{name: abbreviateRevision(settings.CompilerBad, commit), commit: commit}
	}
	if commit := s.source.Good; commit != "" {
		selectedRange.good = endpoint{name: abbreviateRevision(settings.CompilerGood, commit), commit: commit}
	} else if baseline.Release != "" {
		var result plugins.Trial
		result, err = s.prober.Try(ctx, plugins.Change{Toolchain: baseline.Release})
		if result.Verdict == plugins.Good {
			selectedRange.good = newReleaseEndpoint(baseline.Release)
		}
	}
	if selectedRange.good.name == "" {
		return nil, err
	}
	return []commitRange{selectedRange}, err
}

// abbreviateRevision abbreviates revision if it is a prefix of the hash commit.
func abbreviateRevision(revision, commit string) string {
	if strings.HasPrefix(commit, revision) {
		return english.AbbreviateHash(revision)
	}
	return revision
}

// resolveEndpoint sets e.commit from e.release, or adds a note if it cannot. side is "good" or "bad".
func (s *axisSearch) resolveEndpoint(ctx context.Context, e *endpoint, side string) error {
	if e.commit != "" {
		return nil
	}
	revisions, err := s.listRevisions(ctx, e.release)
	if err != nil {
		return err
	}
	for _, revision := range revisions {
		if e.commit, err = s.source.Repo.ResolveRevision(revision); err == nil {
			return nil
		}
	}
	if len(revisions) == 0 {
		s.addNote("%s does not report which commit it was built from. Name the commit with --compiler-%s.", e.name, side)
	} else {
		s.addNote("%s was built from %s, which the compiler's source lacks. "+
			"Fetch it, or name a commit with --compiler-%s.",
			e.name, english.JoinOr(slices.Compact(revisions)), side)
	}
	return context.Cause(ctx)
}

// listRevisions returns the revisions that the release name may have been built from, the most reliable first.
func (s *axisSearch) listRevisions(ctx context.Context, name string) (revisions []string, err error) {
	releaseLease, err := s.runner.Workspace().Releases.AcquireToolchain(ctx, name)
	if err != nil {
		return nil, err
	}
	defer releaseLease()
	t, _ := s.runner.Workspace().Releases.Toolchains.Get(name)
	if commit := releases.ReadManifest(t).CompilerCommit(); commit != "" {
		revisions = append(revisions, commit)
	}
	tools := []string{llvm.Clang, llvm.LLC, llvm.Opt, gcc.GCC}
	index := slices.IndexFunc(tools, func(tool string) bool { return t.FindProgram(tool) != "" })
	if index < 0 {
		return revisions, nil
	}
	versionProbe := s.runner.Planner().PlanStandalone(nil,
		probe.Step{Role: probe.Tool, Args: []string{tools[index], "--version"}})
	versionProbe.Toolchain = name
	outcome, err := s.runner.ExecuteProbe(ctx, versionProbe, probe.Blocking)
	if err != nil {
		return nil, err
	}
	step, _ := outcome.Step(probe.Tool)
	if t.Family != toolchain.ROCm {
		t.Version = ""
	}
	return append(revisions, compiler.ListRevisions(step.Output, t.Version)...), nil
}
