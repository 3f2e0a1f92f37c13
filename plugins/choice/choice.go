// Package choice implements an axis for each choice that a repro declares.
package choice

import (
	"context"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/repro"
)

// Axis builds with each option of a choice.
type Axis struct{ Choice repro.Choice }

// Name implements plugins.Axis.
func (a Axis) Name() string { return a.Choice.Name }

// Search implements plugins.Axis.
func (a Axis) Search(ctx context.Context, _ plugins.Failure, prober plugins.Prober) (plugins.Finding, error) {
	var options []plugins.Option
	for _, option := range a.Choice.Options {
		change := plugins.Change{Choices: map[string]string{a.Name(): option.Name}}
		options = append(options, plugins.Option{Name: option.Name, Change: change})
	}
	finding, err := plugins.Sweep(ctx, prober, "with "+a.Name()+" set to", options)
	if len(finding.Working) > 0 {
		finding.Workarounds = []string{"set " + a.Name() + " to " + english.JoinOr(finding.Working)}
	}
	return finding, err
}
