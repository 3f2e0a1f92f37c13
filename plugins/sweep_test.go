package plugins_test

import (
	"context"
	"errors"
	"testing"

	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/plugins"
)

var errNoTrial = errors.New("no such trial")

// levelProber is a Prober that maps each optimization level to a fixed trial.
type levelProber map[string]plugins.Trial

func (b levelProber) Try(_ context.Context, change plugins.Change) (plugins.Trial, error) {
	if trial, hasTrial := b[change.Level]; hasTrial {
		return trial, nil
	}
	return plugins.Trial{Verdict: plugins.Good}, errNoTrial
}

func TestWorkingRequiresFullBuildWithoutNewFailure(t *testing.T) {
	trials := levelProber{
		"good":       {Verdict: plugins.Good},
		"bad":        {Verdict: plugins.Bad},
		"other":      {Verdict: plugins.Other},
		"untestable": {Verdict: plugins.Untestable},
		"partial":    {Verdict: plugins.Good, Partial: true},
		"later":      {Verdict: plugins.Good, NewFailure: "a link error"},
		"good too":   {Verdict: plugins.Good},
	}
	var options []plugins.Option
	for _, name := range []string{"good", "bad", "other", "untestable", "partial", "later", "lost", "good too"} {
		options = append(options, plugins.Option{Name: name, Label: "-" + name, Change: plugins.Change{Level: name}})
	}
	finding, err := plugins.Sweep(t.Context(), trials, "at", options)
	testutil.CheckEqual(t, errors.Is(err, errNoTrial), true)
	testutil.CheckEqual(t, finding.Working, []string{"good", "good too"})
	testutil.CheckEqual(t, finding.Points.FilterNames(plugins.Good), []string{"good", "partial", "later", "good too"})
	testutil.CheckEqual(t, finding.Notes, []string{"-later avoids this failure, but has another: a link error"})
}
