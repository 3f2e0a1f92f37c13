// Package opt implements the axis of optimization levels.
package opt

import (
	"context"
	"slices"
	"sync"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/plugins/internal/sametext"
)

// Axis builds at every optimization level that the compiler supports.
type Axis struct{}

// Name implements plugins.Axis.
func (Axis) Name() string { return "opt" }

// Search implements plugins.Axis.
func (Axis) Search(ctx context.Context, failure plugins.Failure, prober plugins.Prober) (plugins.Finding, error) {
	if len(failure.Levels) == 0 {
		return plugins.Finding{}, plugins.ErrNotApplicable
	}
	options := listLevelOptions(failure)
	tracker := &partialTrackingProber{Prober: prober, partial: map[string]bool{}}
	finding, err := sametext.Sweep(ctx, failure, tracker, "at", options)
	for err == nil && tracker.expandBoundaryBuilds(options, finding.Points) {
		var expanded plugins.Finding
		// If the second sweep is canceled, report the verdicts of the first.
		if expanded, err = plugins.Sweep(ctx, tracker, "at", options); err == nil {
			finding = expanded
		}
	}
	if len(finding.Points.FilterNames(plugins.Bad)) == len(options) {
		finding.SetCondition("at every optimization level")
	}
	var fullyBuiltLevels, partial []string
	for _, level := range finding.Points.FilterNames(plugins.Good) {
		if tracker.partial[level] {
			partial = append(partial, "-"+level)
		} else if slices.Contains(finding.Working, level) {
			fullyBuiltLevels = append(fullyBuiltLevels, "-"+level)
		}
	}
	if len(fullyBuiltLevels) > 0 {
		finding.Workarounds = []string{"build at " + english.JoinOr(fullyBuiltLevels)}
	}
	if len(partial) > 0 {
		finding.Notes = append(finding.Notes,
			"At "+english.JoinAnd(partial)+" only the part of the build that can show the failure was run. "+
				"--no-shortcuts runs all of it.")
	}
	return finding, err
}

// listLevelOptions returns an option for each of failure.Levels. Levels not adjacent to failure.Level use extent Quick,
// because a boundary there is unlikely. Only a full build can be a workaround, and the most likely one is -O2, at which
// most code is tested. -O2 is therefore also built in full, unless the build has several GPU targets.
func listLevelOptions(failure plugins.Failure) []plugins.Option {
	baselineIndex := slices.Index(failure.Levels, failure.Level)
	var options []plugins.Option
	for i, level := range failure.Levels {
		change := plugins.Change{Level: level}
		isAdjacent := baselineIndex >= 0 && baselineIndex-1 <= i && i <= baselineIndex+1
		if !isAdjacent && (level != "O2" || len(failure.Archs) > 1) {
			change.Hints.Extent = plugins.Quick
		}
		options = append(options, plugins.Option{Name: level, Label: "-" + level, Change: change})
	}
	return options
}

// A partialTrackingProber records, for each level, whether its last trial was partial.
type partialTrackingProber struct {
	plugins.Prober
	mu      sync.Mutex
	partial map[string]bool
}

func (p *partialTrackingProber) Try(ctx context.Context, change plugins.Change) (plugins.Trial, error) {
	trial, err := p.Prober.Try(ctx, change)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil && change.Hints.Extent != plugins.Preprocess {
		p.partial[change.Level] = trial.Partial
	}
	return trial, err
}

// expandBoundaryBuilds changes the extent to DefaultExtent for each good level that was built partially and is adjacent
// to a level that is not good. It reports whether it changed any option.
func (p *partialTrackingProber) expandBoundaryBuilds(options []plugins.Option, points plugins.Points) (expanded bool) {
	for i, point := range points {
		neighbors := points[max(0, i-1):min(len(points), i+2)]
		hints := &options[i].Change.Hints
		atBoundary := point.Verdict == plugins.Good && len(neighbors.FilterNames(plugins.Good)) < len(neighbors)
		if atBoundary && p.partial[point.Name] && hints.Extent == plugins.Quick {
			hints.Extent, expanded = plugins.DefaultExtent, true
		}
	}
	return expanded
}
