package bisect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/axes"
	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/experiment/prober"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/plugins"
)

// fixEffects groups the points other than the baseline by the fix's effect.
type fixEffects struct {
	regressedPoints []string // points that are good without the fix and bad with it
	// These fields list required points at which the failure persists, is masked by another error, or is untested.
	failingPoints, maskedPoints, untestedPoints []string
	// optionalBad lists the other points that are still bad.
	optionalBad []string
}

func classifyEffects(comparisons []comparison) (e fixEffects) {
	for _, c := range comparisons {
		switch before, after := c.Before.Verdict, c.After.Verdict; {
		case after == plugins.Bad && before == plugins.Good:
			e.regressedPoints = append(e.regressedPoints, c.describePoint())
		case after == plugins.Bad && c.isRequired:
			e.failingPoints = append(e.failingPoints, c.describePoint())
		case after == plugins.Bad:
			e.optionalBad = append(e.optionalBad, c.describePoint())
		case before == plugins.Bad && after != plugins.Good && c.isRequired:
			e.maskedPoints = append(e.maskedPoints, c.describePoint())
		case after != plugins.Good && c.isRequired:
			e.untestedPoints = append(e.untestedPoints, c.describePoint())
		}
	}
	return e
}

// setOutcome sets the outcome and the summary of failure. The first comparison is the baseline's.
func (v *verification) setOutcome(failure *Failure, c *trial.Case, comparisons []comparison) {
	baseline, e := comparisons[0], classifyEffects(comparisons[1:])
	failure.FixedCommand = c.FormatCommand(baseline.After)
	if measurement := c.ExtractMeasurement(baseline.After.Build); measurement != nil && failure.Metric != nil {
		failure.Metric.WithFix = &measurement.Value
	}
	var clauses []string
	switch after := baseline.After; {
	case after.Verdict == plugins.Bad:
		failure.Outcome, clauses, e.optionalBad = Remains, []string{"remains"}, nil
	case after.Verdict != plugins.Good:
		failure.Outcome, clauses = Hidden, []string{
			"cannot be judged with the fix: " + v.runner.ExpandPlaceholders(after.Reason),
		}
	case len(e.failingPoints)+len(e.regressedPoints) > 0:
		failure.Outcome, clauses = Remains, []string{"is gone in the build as you gave it"}
		e.optionalBad = slices.Concat(e.failingPoints, e.optionalBad)
	case len(e.maskedPoints) > 0:
		failure.Outcome = Hidden
		clauses = []string{"is gone in the build as you gave it", "cannot be judged with " + english.JoinOr(e.maskedPoints)}
	default:
		failure.Outcome, clauses = Gone, []string{"is fixed" + describeFixSource(*failure)}
	}
	if len(e.optionalBad) > 0 {
		clauses = append(clauses, "still shows with "+english.JoinAnd(e.optionalBad))
	}
	if len(e.regressedPoints) > 0 {
		clauses = append(clauses, "now shows with "+english.JoinAnd(e.regressedPoints)+", where it did not before")
	}
	if len(e.untestedPoints) > 0 {
		clauses = append(clauses, "could not be tried with "+english.JoinOr(e.untestedPoints)+", before the fix or after")
	}
	failure.Summary, failure.OutcomeText = joinClauses(*failure, clauses), formatOutcome(clauses)
}

// addUnsearchedFailures classifies the failures that have no trial.Case, using the builds in comparisons. From each
// group, it reports the first failure that is not fixed.
func (v *verification) addUnsearchedFailures(comparisons []comparison) {
	for _, group := range v.cases.Unsearched {
		for _, member := range group {
			c := v.runner.NewCase(verdict.Group{member}, len(v.report.Failures)+1, v.runner.Baseline().Failures)
			reclassifiedComparisons := slices.Clone(comparisons)
			for i := range reclassifiedComparisons {
				before, after := &reclassifiedComparisons[i].Before, &reclassifiedComparisons[i].After
				before.Verdict, before.Reason = c.ClassifyBuild(before.Build)
				after.Verdict, after.Reason = c.ClassifyBuild(after.Build)
			}
			failure := v.describeFailure(c)
			v.setOutcome(&failure, c, reclassifiedComparisons)
			if failure.Outcome != Gone {
				v.report.Failures = append(v.report.Failures, failure)
				break
			}
		}
	}
}

func describeFixSource(failure Failure) string {
	if commit := failure.Axes[axes.Commit]; commit.FirstFixed != "" {
		return " " + commit.Summary
	} else if release := failure.Axes[axes.Toolchain]; len(release.FirstFixedCandidates) > 0 &&
		len(release.DefaultStandard) == 0 {
		return " in " + english.JoinOr(release.FirstFixedCandidates)
	}
	return ""
}

// addNewFailures reports the failures that occur only with the fix, at required points and at points that passed.
func (v *verification) addNewFailures(comparisons []comparison) {
	knownFailures := slices.Clone(v.runner.Baseline().Failures)
	for _, c := range comparisons {
		before, after := c.Before.Build, c.After.Build
		wasPassing := len(before.Failures) == 0 && before.SetupError == nil
		found := slices.DeleteFunc(slices.Concat(after.Failures, after.Rejections), func(failure verdict.Failure) bool {
			isSame := func(earlierFailure verdict.Failure) bool { return after.IsSameFailure(earlierFailure, failure) }
			return slices.ContainsFunc(slices.Concat(knownFailures, before.Failures, before.Rejections), isSame)
		})
		// The failure's job may be fixed, while the build fails at a later step.
		hasOnlySetupError := len(after.Failures)+len(after.Rejections) == 0 && after.SetupError != nil
		if hasOnlySetupError && (wasPassing || c.isRequired && c.After.Verdict == plugins.Good) {
			message := english.TruncateText(strings.Join(strings.Fields(after.SetupError.Reason), " "), 400)
			setupFailure := verdict.Failure{Kind: plugins.KindError, Problem: probe.Problem{Message: message}}
			if !slices.ContainsFunc(knownFailures,
				func(earlierFailure verdict.Failure) bool { return after.IsSameFailure(earlierFailure, setupFailure) }) {
				found = append(found, setupFailure)
			}
		}
		for _, group := range verdict.GroupFailures(found) {
			if c.isRequired || wasPassing {
				knownFailures = append(knownFailures, group...)
				v.addNewFailure(group, c)
			} else {
				v.log.AddNote(fmt.Sprintf("With %s, which failed before too, there is now another failure: %s",
					c.describePoint(), v.runner.ExpandPlaceholders(group.Message())))
			}
		}
	}
}

func (v *verification) addNewFailure(group verdict.Group, at comparison) {
	c := v.runner.NewCase(group, len(v.report.Failures)+1, at.After.Failures)
	failure, clause := v.describeFailure(c), "is new with the fix"
	if !prober.IsBaseline(at.Change) {
		clause += " and " + at.describePoint()
	}
	failure.Outcome, failure.Command = New, c.FormatCommand(at.After)
	failure.Summary, failure.OutcomeText = joinClauses(failure, []string{clause}), formatOutcome([]string{clause})
	v.report.Failures = append(v.report.Failures, failure)
}
