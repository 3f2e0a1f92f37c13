package plugins

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sourcegraph/conc/iter"

	"github.com/rbisect/rbisect/internal/base/english"
)

// An Option is one point of a sweep, with the change that builds it.
type Option struct {
	Name   string // its key in Finding.Points
	Label  string // its name in messages; the default is Name
	Change Change
}

// Sweep tries all options concurrently. Verdicts are not monotonic over levels, GPUs or releases, so a small set of
// points is tested exhaustively and not bisected. preposition is used in the summary, as "at" is in "shows only at
// -O0".
//
// If some trials return errors, the finding contains the other trials.
func Sweep(ctx context.Context, prober Prober, preposition string, options []Option) (Finding, error) {
	errs := make([]error, len(options))
	trials := make([]Trial, len(options))
	iter.Iterator[Option]{MaxGoroutines: max(1, len(options))}.ForEachIdx(options, func(i int, option *Option) {
		change := option.Change
		change.Hints.Point = option.Name
		trials[i], errs[i] = prober.Try(ctx, change)
	})

	var finding Finding
	var labelledPoints Points
	var conclusivePoints []Repeat
	for i, option := range options {
		if errs[i] != nil {
			continue
		}
		trial, label := trials[i], cmp.Or(option.Label, option.Name)
		finding.Points = append(finding.Points, Point{Name: option.Name, Verdict: trial.Verdict})
		labelledPoints = append(labelledPoints, Point{Name: label, Verdict: trial.Verdict})
		if trial.Works() {
			finding.Working = append(finding.Working, option.Name)
		} else if trial.NewFailure != "" && trial.Verdict == Good {
			finding.Notes = append(
				finding.Notes,
				fmt.Sprintf("%s avoids this failure, but has another: %s", label, trial.NewFailure),
			)
		}
		if trial.Verdict == Good || trial.Verdict == Bad {
			conclusivePoints = append(conclusivePoints, Repeat{Point: label, Verdict: trial.Verdict, Command: trial.Command})
		} else if trial.Reason != "" {
			note := fmt.Sprintf("%s %s: %s", label, english.DescribeVerdict(trial.Verdict), trial.Reason)
			finding.Notes = append(finding.Notes, note)
		}
	}
	setSummary(&finding, labelledPoints, preposition, len(options))
	finding.Repeat = selectBoundaries(conclusivePoints)
	return finding, errors.Join(errs...)
}

func setSummary(finding *Finding, points Points, preposition string, optionCount int) {
	bad, good := points.FilterNames(Bad), points.FilterNames(Good)
	switch {
	case len(bad) == 0 && len(good) == 0:
	case len(bad) == 0:
		finding.Summary = fmt.Sprintf("does not show %s %s", preposition, english.JoinOr(good))
	case len(good) == 0:
		finding.SetCondition(fmt.Sprintf("%s %s", preposition, english.JoinAnd(bad)))
	case len(bad)+len(good) == optionCount && len(good) > 2:
		finding.SetCondition(fmt.Sprintf("only %s %s", preposition, english.JoinAnd(bad)))
	default:
		finding.SetCondition(fmt.Sprintf("%s %s but not %s", preposition, english.JoinAnd(bad), english.JoinOr(good)))
	}
}

// selectBoundaries returns the entries of conclusivePoints whose neighbour has the opposite verdict.
func selectBoundaries(conclusivePoints []Repeat) []Repeat {
	var boundaryPoints []Repeat
	for i := 1; i < len(conclusivePoints); i++ {
		if conclusivePoints[i-1].Verdict != conclusivePoints[i].Verdict {
			boundaryPoints = append(boundaryPoints, conclusivePoints[i-1], conclusivePoints[i])
		}
	}
	return slices.Compact(boundaryPoints)
}
