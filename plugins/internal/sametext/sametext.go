// Package sametext skips redundant builds in a sweep of levels or GPU targets for a front-end error, which rarely
// depends on either.
package sametext

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/plugins"
)

// Sweep is like plugins.Sweep, but first builds one representative of each group of options with identical preprocessed
// source. If those builds are all bad, it assumes that the other options are bad. Otherwise it builds every option.
func Sweep(
	ctx context.Context, failure plugins.Failure, prober plugins.Prober, preposition string, options []plugins.Option,
) (plugins.Finding, error) {
	if failure.Stage != plugins.StageFrontEnd || failure.NoShortcuts {
		return plugins.Sweep(ctx, prober, preposition, options)
	}
	groups, err := groupByText(ctx, failure, prober, options)
	if err != nil {
		return plugins.Finding{}, err
	} else if len(groups) == len(options) {
		return plugins.Sweep(ctx, prober, preposition, options)
	}
	var samples []plugins.Option
	for _, group := range groups {
		samples = append(samples, group[0])
	}
	sampleFinding, err := plugins.Sweep(ctx, prober, preposition, samples)
	if err != nil {
		sampleFinding.Summary, sampleFinding.Condition = "", "" // they would describe the samples as the complete sweep
		return sampleFinding, err
	} else if len(sampleFinding.Points.FilterNames(plugins.Good)) > 0 ||
		!areRepresentativesBad(groups, sampleFinding.Points) {
		return plugins.Sweep(ctx, prober, preposition, options)
	}
	sweepProber := skippingProber{Prober: prober}
	var notes []string
	for _, group := range groups {
		var labels []string
		for _, option := range group[1:] {
			sweepProber.bad, labels = append(sweepProber.bad, option.Name), append(labels, getLabel(option))
		}
		if len(labels) > 0 {
			notes = append(notes, fmt.Sprintf(
				"The preprocessed source is the same for %s, so only %s was built. --no-shortcuts builds them all.",
				english.JoinAnd(slices.Insert(labels, 0, getLabel(group[0]))), getLabel(group[0])))
		}
	}
	finding, err := plugins.Sweep(ctx, sweepProber, preposition, options)
	finding.Notes = append(finding.Notes, notes...)
	return finding, err
}

func getLabel(option plugins.Option) string { return cmp.Or(option.Label, option.Name) }

// groupByText groups options by their preprocessed source. The baseline has a separate group, so that a verdict is
// shared only after a second build has shown that the change has no effect.
func groupByText(
	ctx context.Context, failure plugins.Failure, prober plugins.Prober, options []plugins.Option,
) ([][]plugins.Option, error) {
	var groups [][]plugins.Option
	var nonBaselineOptions []plugins.Option
	var changes []plugins.Change
	for _, option := range options {
		change := option.Change
		if change.Level != "" && change.Level == failure.Level || slices.Contains(failure.Archs, change.Arch) {
			groups = append(groups, []plugins.Option{option})
			continue
		}
		change.Hints.Extent = plugins.Preprocess
		nonBaselineOptions, changes = append(nonBaselineOptions, option), append(changes, change)
	}
	trials, err := plugins.TryAll(ctx, prober, changes...)
	groupByBuild := map[string]int{}
	for i, option := range nonBaselineOptions {
		if index, hasGroup := groupByBuild[trials[i].Build]; hasGroup && trials[i].Build != "" {
			groups[index] = append(groups[index], option)
		} else {
			groupByBuild[trials[i].Build], groups = len(groups), append(groups, []plugins.Option{option})
		}
	}
	return groups, err
}

// areRepresentativesBad reports whether the first option of every group with several options is bad in samples.
func areRepresentativesBad(groups [][]plugins.Option, samples plugins.Points) bool {
	bad := samples.FilterNames(plugins.Bad)
	return !slices.ContainsFunc(groups, func(group []plugins.Option) bool {
		return len(group) > 1 && !slices.Contains(bad, group[0].Name)
	})
}

// A skippingProber returns Bad for the points in bad without building them.
type skippingProber struct {
	plugins.Prober
	bad []string
}

func (s skippingProber) Try(ctx context.Context, change plugins.Change) (plugins.Trial, error) {
	if slices.Contains(s.bad, change.Hints.Point) {
		return plugins.Trial{Verdict: plugins.Bad}, nil
	}
	return s.Prober.Try(ctx, change)
}
