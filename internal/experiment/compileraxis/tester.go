package compileraxis

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/axes/compiler"
	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/experiment/compilers"
	"github.com/rbisect/rbisect/internal/experiment/runlog"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/plugins/search"
)

// A tester builds compiler commits according to plan, and tests each for the failure.
type tester struct {
	*axisSearch
	plan compilers.Plan
	// reproducer, if not nil, is executed instead of the baseline build.
	reproducer *probe.Probe
	repeats    []plugins.Repeat
	// prefetcher builds compilers on idle workers. Its keys are commits.
	prefetcher trial.Prefetcher
}

// An endpointError reports that a commit at either end of a range does not have its expected verdict.
type endpointError string

func (r endpointError) Error() string { return string(r) }

// listTesters returns the testers that apply to r, the cheapest first.
func (s *axisSearch) listTesters(ctx context.Context, r commitRange) ([]*tester, error) {
	plan := s.runner.PlanCompilerBuild(s.runner.Baseline().Outcome.Jobs)
	message := s.trialCase.Problem.Message
	isAssertion := strings.HasPrefix(message, "Assertion") || strings.HasPrefix(message, "UNREACHABLE")
	plan.Needs.Assertions = plan.Needs.Assertions || s.trialCase.Kind == plugins.KindCrash && isAssertion
	fullTester := &tester{axisSearch: s, plan: plan}
	reproducer, tools := removePassLimits(s.trialCase.Reproducer())
	savesTime := plan.BuildsClang() && s.runner.Baseline().Toolchain.Built == ""
	if reproducer == nil || !savesTime || !s.runner.Policy().AllowShortcuts {
		return []*tester{fullTester}, nil
	}
	plan.Needs.Tools, plan.Needs.Targets, plan.NeedsLinker = tools, s.listTargets(), false
	irTester := &tester{axisSearch: s, plan: plan, reproducer: reproducer}
	// Testing a release needs no compiler build. If the good release also fails on this IR, the change is in the code
	// that generates the IR.
	for release, expected := range map[string]plugins.Verdict{
		s.runner.Baseline().Toolchain.Name: plugins.Bad, r.bad.release: plugins.Bad, r.good.release: plugins.Good,
	} {
		if t, ok := s.runner.Workspace().Releases.Toolchains.Get(release); !ok || t.FindProgram(tools[0]) == "" {
			continue
		}
		if result, err := irTester.testToolchain(ctx, release, "", true); err != nil || result.Verdict != expected {
			return []*tester{fullTester}, err
		}
	}
	return []*tester{irTester, fullTester}, nil
}

// removePassLimits returns a copy of reproducer that is valid for any commit, and the tools that it runs. It returns
// nil if reproducer needs clang. Pass indexes differ between commits, so only a limit of 0 is kept.
func removePassLimits(reproducer *probe.Probe) (_ *probe.Probe, tools []string) {
	if reproducer == nil {
		return nil, nil
	}
	p, zeroLimit := *reproducer, llvm.FormatLimitFlag(0)
	p.Steps = slices.Clone(p.Steps)
	for i, step := range p.Steps {
		tools = append(tools, step.Args[0])
		if step.Args[0] != llvm.LLC && step.Args[0] != llvm.Opt {
			return nil, nil
		}
		p.Steps[i].Args = slices.DeleteFunc(slices.Clone(step.Args), func(arg string) bool {
			return arg != zeroLimit && strings.HasPrefix(arg, strings.TrimSuffix(zeroLimit, "0"))
		})
	}
	return &p, slices.Compact(slices.Sorted(slices.Values(tools)))
}

// testToolchain runs the repro with toolchain, and logs the trial as name. If isStep is true, the verdict is an
// unconfirmed search step.
func (t *tester) testToolchain(ctx context.Context, toolchain, name string, isStep bool) (plugins.Trial, error) {
	if t.reproducer == nil {
		hints := plugins.Hints{Name: name, Step: isStep, Urgent: true}
		return t.prober.Try(ctx, plugins.Change{Toolchain: toolchain, Hints: hints})
	}
	p := *t.reproducer
	p.Toolchain = toolchain
	result, err := t.trialCase.WithAnyProcess().RunTrial(ctx,
		trial.Request{Label: runlog.Label{Name: name, Key: name}, Probe: p, Priority: probe.Blocking})
	return plugins.Trial{Verdict: result.Verdict, Reason: t.runner.ExpandPlaceholders(result.Reason)}, err
}

// testCommit builds commit and tests it. A commit that fails to build is untestable.
func (t *tester) testCommit(ctx context.Context, commit string, isStep bool) (plugins.Trial, error) {
	t.prefetcher.Wait(commit) // a finished prefetch has stored the build
	name := english.AbbreviateHash(commit)
	builtToolchain, err := t.plan.Toolchain(ctx, commit)
	if buildErr, ok := errors.AsType[compilers.BuildError](err); ok {
		t.trialCase.LogTrial(runlog.Label{Name: name}, trial.Result{Verdict: plugins.Untestable})
		return plugins.Trial{Verdict: plugins.Untestable, Reason: buildErr.Error()}, nil
	} else if err != nil {
		return plugins.Trial{}, err
	}
	return t.testToolchain(ctx, builtToolchain.Name, name, isStep)
}

// prefetchCommits builds the commits in nextCommits on idle workers, and cancels all other prefetches except that of
// commit.
func (t *tester) prefetchCommits(ctx context.Context, commit string, nextCommits []string) {
	t.prefetcher.CancelExcept(append([]string{commit}, nextCommits...)...)
	for _, other := range nextCommits {
		t.prefetcher.Start(ctx, other, func(ctx context.Context) {
			_, _ = t.plan.Toolchain(ctx, other) // an error recurs if the search requests the commit
		})
	}
}

// searchBoundary finds a boundary in r, and confirms the verdicts on both sides of it.
func (t *tester) searchBoundary(
	ctx context.Context, r commitRange, scores map[string]float64,
) (compiler.Boundary, error) {
	defer t.prefetcher.Close()
	t.source.SetRemainingBuilds(compiler.EstimateBuildCount(r.commitCount) + 1)
	t.runner.Workspace().Log.ReportCompilerBuild(fmt.Sprintf("searching %s of the compiler by building %s: %s",
		english.FormatCount(r.commitCount, "commit"),
		english.JoinAnd(t.plan.Needs.Tools), t.plan.FormatEstimate(r.bad.commit)))
	// Test the bad endpoint first, to detect a broken build command or an unreproducible failure before the search.
	if _, err := t.plan.Toolchain(ctx, r.bad.commit); err != nil {
		return compiler.Boundary{}, err
	} else if _, err := t.confirmVerdict(ctx, r, r.bad.commit, plugins.Bad); err != nil {
		return compiler.Boundary{}, err
	}
	if t.reproducer != nil && r.good.release == "" { // an older llc may not read the IR
		if _, err := t.confirmVerdict(ctx, r, r.good.commit, plugins.Good); err != nil {
			return compiler.Boundary{}, err
		}
	}
	storedBuilds, idleWorkers := t.plan.ListStoredBuilds(r.bad.commit), t.plan.MaxConcurrentBuilds(r.bad.commit)-1
	if !t.runner.Policy().PrefetchCompilers || t.trialCase.Kind == plugins.KindHang {
		idleWorkers = 0
	}
	boundary, err := compiler.Search{
		History: t.source.Repo, Scores: scores,
		IsBuilt: func(commit string) bool { return storedBuilds[commit].Format > 0 },
		ReportProgress: func(remainingCount int) {
			t.trialCase.ReportProgress(remainingCount)
			t.source.SetRemainingBuilds(compiler.EstimateBuildCount(remainingCount))
		},
		Try: func(ctx context.Context, commit string, listNext func(int) []string) (search.Trial, error) {
			if storedBuilds[commit].Format == 0 {
				t.prefetchCommits(ctx, commit, listNext(idleWorkers))
			}
			result, err := t.testCommit(ctx, commit, true)
			return search.Trial{Verdict: result.Verdict}, err
		},
	}.Run(ctx, r.good.commit, r.bad.commit)
	t.prefetchCommits(ctx, "", nil)
	if err != nil {
		return boundary, err
	}
	sides := []plugins.Repeat{{Point: boundary.Good, Verdict: plugins.Good}, {Point: boundary.Bad, Verdict: plugins.Bad}}
	for _, side := range sides {
		if side.Command, err = t.confirmVerdict(ctx, r, side.Point, side.Verdict); err != nil {
			return boundary, err
		}
		side.Point = english.AbbreviateHash(side.Point)
		t.repeats = append(t.repeats, side)
	}
	return boundary, nil
}

// confirmVerdict tests commit and returns the command that reproduces its verdict. It returns an endpointError if the
// verdict differs from expected.
func (t *tester) confirmVerdict(
	ctx context.Context, r commitRange, commit string, expected plugins.Verdict,
) (string, error) {
	result, err := t.testCommit(ctx, commit, false)
	if err != nil || result.Verdict == expected {
		return result.Command, err
	}
	description := english.DescribeVerdict(result.Verdict)
	if result.Reason != "" {
		description += " (" + english.ExtractFirstLine(result.Reason) + ")"
	}
	for _, e := range []endpoint{r.good, r.bad} {
		if e.commit == commit && e.release != "" {
			return "", endpointError(fmt.Sprintf(
				"%s is %s, but the compiler that was built from its commit %s %s. "+
					"The difference may lie in the release's patches, build options, headers or device libraries.",
				e.name, expected, english.AbbreviateHash(commit), description))
		} else if e.commit == commit {
			return "", endpointError(fmt.Sprintf(
				"--compiler-%s names %s, but the compiler that was built from it %s.",
				expected, e.name, description))
		}
	}
	return "", endpointError(fmt.Sprintf("the compiler at %s was %s at first, but when tested again it %s.",
		english.AbbreviateHash(commit), expected, description))
}
