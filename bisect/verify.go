package bisect

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/sourcegraph/conc/pool"

	"github.com/rbisect/rbisect/internal/axes"
	"github.com/rbisect/rbisect/internal/experiment/prober"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/experiment/workspace"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/repro"
)

// Verify checks that r fails without the fix that its settings name, and reports the fix's effect on each failure.
//
// The status is decided at the baseline, and at the GPUs and toolchains that the settings name. Any other point counts
// against the fix only if it passed without it. Errors and cancellation are handled as in Run.
func Verify(ctx context.Context, r *repro.Repro, options Options) (*Report, error) {
	return runSession(ctx, r, options, verifyMode, func(ctx context.Context, s *session) error {
		v := &verification{session: s, fix: s.workspace.Fix}
		selectedAxes, err := s.selectAxes()
		if err != nil {
			return err
		}
		s.report.Fix = v.fix.Name
		cases, err := s.findBaseline(ctx)
		if err != nil || len(cases) == 0 {
			return err
		}
		if options.BaselineOnly {
			s.report.Status = Reproduced
			return nil
		}
		if err := v.buildFixedCompiler(ctx); err != nil {
			return err
		}
		selectedAxes = slices.DeleteFunc(selectedAxes, func(entry axes.Entry) bool { return entry.VerifyMode == axes.Skip })
		err = s.forEachCaseBatch(ctx, cases,
			func(batch []*trial.Case) error { return v.compareCases(ctx, batch, selectedAxes) })
		if err == nil {
			v.setOutcomes()
		}
		return err
	})
}

type verification struct {
	*session
	fix           workspace.Fix
	verifiedCases []*trial.Case
	// comparisons has, for each of verified, the baseline's comparison followed by those of the axes.
	comparisons [][]comparison
}

// A comparison is one point, built without the fix and with it.
type comparison struct {
	prober.Comparison
	// isRequired means that the fix must work at this point.
	isRequired bool
}

// describePoint returns a description of the point's change from the baseline, or "" for the baseline itself.
func (c comparison) describePoint() string { return prober.DescribeChange(c.Change) }

// An axisResult is one axis's result for a fix.
type axisResult struct {
	finding     plugins.Finding
	comparisons []comparison
}

// buildFixedCompiler sets the fix's toolchain, if the fix is a commit of the compiler.
func (v *verification) buildFixedCompiler(ctx context.Context) error {
	if v.fix.CompilerCommit == "" {
		return nil
	}
	v.workspace.Compilers.SetRemainingBuilds(1)
	builtToolchain, err := v.runner.Baseline().CompilerPlan.Toolchain(ctx, v.fix.CompilerCommit)
	v.fix.Toolchain = builtToolchain.Name
	return err
}

// compareCases builds the baseline and the points of each selected axis, without the fix and with it, for cases.
func (v *verification) compareCases(ctx context.Context, cases []*trial.Case, selectedAxes []axes.Entry) error {
	baselines, results := make([]comparison, len(cases)), make([][]axisResult, len(cases))
	group := pool.New().WithErrors().WithFirstError()
	for i, c := range cases {
		group.Go(func() (err error) {
			baselines[i].isRequired = true
			baselines[i].Before = trial.Result{Verdict: plugins.Bad, Build: v.runner.Baseline().Build}
			baselines[i].After, err = prober.RunFullBuild(ctx, c.WithAxis("fix"), plugins.Change{}, v.fix)
			return err
		})
		results[i] = make([]axisResult, len(selectedAxes))
		for j, entry := range selectedAxes {
			reportEnd := v.reportStart(c, entry.Name())
			group.Go(func() (err error) {
				defer reportEnd("")
				if entry.VerifyMode == axes.Compare {
					results[i][j], err = v.compareAxis(ctx, c, entry)
				} else {
					results[i][j].finding = v.searchForFix(ctx, c, entry.Axis)
				}
				return err
			})
		}
	}
	if err := cmp.Or(group.Wait(), context.Cause(ctx)); err != nil {
		return err
	}
	for i, c := range cases {
		comparisons := []comparison{baselines[i]}
		for j, result := range results[i] {
			comparisons = append(comparisons, result.comparisons...)
			if len(result.finding.Points) > 0 || result.finding.Status != "" {
				v.getFailure(c).Axes[selectedAxes[j].Name()] = result.finding
			}
		}
		v.verifiedCases, v.comparisons = append(v.verifiedCases, c), append(v.comparisons, comparisons)
	}
	return nil
}

// setOutcomes sets the outcome of each failure, and the report's status.
func (v *verification) setOutcomes() {
	for i, c := range v.verifiedCases {
		v.setOutcome(v.getFailure(c), c, v.comparisons[i])
	}
	// The comparisons of all failures have the same builds, so the first failure's suffice.
	v.addUnsearchedFailures(v.comparisons[0])
	v.addNewFailures(v.comparisons[0])
	v.report.Status = Fixed
	if slices.ContainsFunc(v.report.Failures, func(f Failure) bool { return f.Outcome != Gone }) {
		v.report.Status = NotFixed
	}
}

// searchForFix returns the finding of axis, whose search range includes the fix, for the failure of c.
func (v *verification) searchForFix(ctx context.Context, c *trial.Case, axis plugins.Axis) plugins.Finding {
	finding, _ := v.searchAxis(ctx, c, axis)
	v.addCommitMetadata(finding)
	if finding.Commit == nil {
		finding.Summary, finding.Workarounds = "", nil // they describe the failure, not the fix
	} else if finding.Status == plugins.Inconclusive {
		for _, note := range finding.Notes {
			v.log.AddNote(note)
		}
	}
	return finding
}

// compareAxis searches the axis of entry with the fix and without it. Each change that either search requests is built
// in both configurations.
func (v *verification) compareAxis(ctx context.Context, c *trial.Case, entry axes.Entry) (axisResult, error) {
	p := prober.New(ctx, c.WithAxis(entry.Name()))
	defer p.Close()
	comparer := p.NewComparer(v.fix)
	findingWithFix, err := entry.Search(ctx, comparer.DescribeFailure(), comparer.NewProber(true))
	var findingWithoutFix plugins.Finding
	if err == nil {
		findingWithoutFix, err = entry.Search(ctx, comparer.DescribeFailure(), comparer.NewProber(false))
	}
	result := axisResult{
		finding: plugins.Finding{
			Points: findingWithFix.Points, PointsBefore: findingWithoutFix.Points, Notes: findingWithFix.Notes,
		},
	}
	switch {
	case err == nil || errors.Is(err, plugins.ErrNotApplicable):
	case entry.IsRequired || comparer.HasFailed():
		return result, err // a fix cannot be confirmed if a build is missing
	default:
		v.recordAxisError(ctx, &result.finding, entry.Name(), err)
	}
	result.finding = v.expandFinding(result.finding)
	result.finding.Values = v.collectValues(c, entry.Name(), findingWithFix.Points, true)
	for _, compared := range comparer.ListComparisons(findingWithFix.Points) {
		result.comparisons = append(result.comparisons, comparison{Comparison: compared, isRequired: entry.IsRequired})
	}
	return result, nil
}
