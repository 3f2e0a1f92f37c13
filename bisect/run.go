// Package bisect finds the cause of a repro's failure.
//
// Load a repro with package repro, change its Settings if necessary, and call [Run].
package bisect

import (
	"context"
	"fmt"
	"maps"
	"sync"

	"github.com/sourcegraph/conc"

	"github.com/rbisect/rbisect/internal/axes"
	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/experiment/baseline"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/repro"
)

// Run finds each failure of r, and searches every axis for each failure concurrently.
//
// An error means invalid input or an unusable environment. If ctx is canceled or the budget expires, Run returns
// promptly with no error, and with a report of status Stopped.
func Run(ctx context.Context, r *repro.Repro, options Options) (*Report, error) {
	return runSession(ctx, r, options, searchMode, func(ctx context.Context, s *session) error {
		selectedAxes, err := s.selectAxes()
		if err != nil {
			return err
		}
		cases, err := s.findBaseline(ctx)
		if err == nil && len(cases) == 0 && !options.BaselineOnly {
			baseline.TryAlternatives(ctx, s.runner)
		}
		if err != nil || len(cases) == 0 {
			return err
		}
		s.report.Status = Reproduced
		if !options.BaselineOnly {
			err = s.searchFailures(ctx, cases, selectedAxes)
		}
		s.reportUnsearched()
		return err
	})
}

func (s *session) searchFailures(ctx context.Context, cases []*trial.Case, selectedAxes []axes.Entry) error {
	var searchedCases []*trial.Case
	err := s.forEachCaseBatch(ctx, cases, func(batch []*trial.Case) error {
		searchedCases = append(searchedCases, batch...)
		s.searchIndependentAxes(ctx, batch, selectedAxes)
		return nil
	})
	if err == nil && ctx.Err() == nil {
		s.searchDependentAxes(ctx, searchedCases, selectedAxes)
	}
	for _, c := range searchedCases {
		failure := s.getFailure(c)
		failure.Metric = s.describeMetric(c, failure)
		libraryFile, _ := c.FindLibraryLocation()
		failure.Summary, failure.Advice = failure.FormatSummary(), deriveAdvice(*failure, libraryFile != "")
	}
	if err == nil && ctx.Err() == nil && s.workspace.Settings.Reduce {
		// The findings are valid without the reduction.
		if err := s.reduceFailures(ctx, searchedCases, s.chooseSavedDirectory); err != nil && ctx.Err() == nil {
			s.log.WarnAndNote("the reduction failed: " + english.ExtractFirstLine(err.Error()))
		}
	}
	return err
}

// searchIndependentAxes concurrently searches those of selectedAxes that have no dependencies, for each of cases.
func (s *session) searchIndependentAxes(ctx context.Context, cases []*trial.Case, selectedAxes []axes.Entry) {
	var mu sync.Mutex
	var searches conc.WaitGroup
	for _, c := range cases {
		failure := s.getFailure(c)
		searches.Go(func() {
			side, _ := c.DetectFailingSide(ctx) // after an error, the side is unknown
			failure.OnlyIn = string(side)
		})
		for _, entry := range selectedAxes {
			if len(entry.DependsOn) > 0 {
				continue
			}
			reportEnd := s.reportStart(c, entry.Name())
			searches.Go(func() {
				finding, isApplicable := s.searchAxis(ctx, c, entry.Axis)
				s.addCommitMetadata(finding)
				reportEnd(finding.Summary)
				mu.Lock()
				defer mu.Unlock()
				if isApplicable {
					failure.Axes[entry.Name()] = finding
				}
			})
		}
	}
	searches.Wait()
}

// A dependentAxis is an axis that reads the findings of its entry's dependencies.
type dependentAxis interface {
	// Bind returns the axis that searches c, given the findings of its dependencies.
	Bind(c *trial.Case, dependencies map[string]plugins.Finding) plugins.Axis
}

// searchDependentAxes searches those of selectedAxes that have dependencies. It takes cases one at a time, because they
// share expensive artifacts, such as built compilers.
func (s *session) searchDependentAxes(ctx context.Context, cases []*trial.Case, selectedAxes []axes.Entry) {
	for _, entry := range selectedAxes {
		if len(entry.DependsOn) == 0 {
			continue
		}
		for _, c := range cases {
			failure, reportEnd := s.getFailure(c), s.reportStart(c, entry.Name())
			axis := entry.Axis
			if bindableAxis, readsFindings := axis.(dependentAxis); readsFindings {
				axis = bindableAxis.Bind(c, maps.Clone(failure.Axes))
			}
			finding, isApplicable := s.searchAxis(ctx, c, axis)
			if isApplicable {
				failure.Axes[entry.Name()] = finding
			}
			reportEnd(finding.Summary)
		}
	}
}

func (s *session) reportUnsearched() {
	for _, group := range s.cases.Unsearched {
		s.report.Unsearched = append(s.report.Unsearched, s.runner.ExpandPlaceholders(group.Message()))
	}
	if count := len(s.report.Unsearched); count > 0 {
		s.log.AddNote(fmt.Sprintf("The build has %d different errors. Only the first %d are searched.",
			trial.MaxCases+count, trial.MaxCases))
	}
}
