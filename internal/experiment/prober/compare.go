package prober

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/experiment/workspace"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/plugins"
)

// A Comparison is one change, built without a fix and with it.
type Comparison struct {
	Change        plugins.Change
	Before, After trial.Result
}

// A Comparer builds each change that an axis requests without a fix and with it, in full and with no shortcut.
type Comparer struct {
	prober *Prober
	fix    workspace.Fix

	mu          sync.Mutex
	comparisons map[string]Comparison
	hasFailed   atomic.Bool
}

// NewComparer returns a comparer for fix.
func (p *Prober) NewComparer(fix workspace.Fix) *Comparer {
	return &Comparer{prober: p, fix: fix, comparisons: map[string]Comparison{}}
}

// DescribeFailure returns the failure without its Passes, because the fix changes the indexes of pass runs.
func (c *Comparer) DescribeFailure() plugins.Failure {
	failure := c.prober.DescribeFailure()
	failure.Passes, failure.Lookahead = nil, 0
	return failure
}

// NewProber returns a prober that returns the verdicts with the fix if withFix is set, and otherwise those without it.
func (c *Comparer) NewProber(withFix bool) plugins.Prober { return comparingProber{c, withFix} }

type comparingProber struct {
	comparer *Comparer
	withFix  bool
}

func (p comparingProber) Try(ctx context.Context, change plugins.Change) (plugins.Trial, error) {
	if change.Hints.Extent == plugins.Preprocess {
		return plugins.Trial{}, nil // a fix is verified with no shortcut
	}
	comparison, err := p.comparer.compareChange(ctx, change)
	if err != nil {
		return convertFetchError(err)
	}
	result := comparison.Before
	if p.withFix {
		result = comparison.After
	}
	convertedTrial := p.comparer.prober.convertResult(result)
	convertedTrial.Command = p.comparer.prober.trialCase.FormatCommand(result)
	return convertedTrial, nil
}

func (c *Comparer) compareChange(ctx context.Context, change plugins.Change) (Comparison, error) {
	if change.Limit != nil || change.WithoutPass != "" {
		return Comparison{}, errors.New("passes cannot be limited while a fix is verified")
	}
	release, err := c.prober.resolveChange(ctx, &change)
	if err != nil {
		return Comparison{}, err
	}
	defer release()
	comparison := Comparison{Change: change}
	if comparison.After, err = RunFullBuild(ctx, c.prober.trialCase, change, c.fix); err == nil {
		comparison.Before, err = RunFullBuild(ctx, c.prober.trialCase, change, workspace.Fix{})
	}
	if err != nil {
		c.hasFailed.Store(true)
		return comparison, err
	}
	change.Hints = plugins.Hints{}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.comparisons[fmt.Sprintf("%#v", change)] = comparison
	return comparison, nil
}

// RunFullBuild runs a trial of the full build, with change applied on top of fix.
func RunFullBuild(ctx context.Context, c *trial.Case, change plugins.Change, fix workspace.Fix) (trial.Result, error) {
	point := trial.Point{Change: change, Repro: fix.Repro, FullBuild: true, RunToCompletion: true}
	point.Revision, point.Toolchain = cmp.Or(change.Revision, fix.Revision), cmp.Or(change.Toolchain, fix.Toolchain)
	label := labelChange(change)
	if fix.ChangesBuild() {
		label.Name, label.WithFix, label.Commit = label.Name+" with the fix", true, ""
	}
	return c.RunTrial(ctx, trial.Request{Label: label, Probe: c.PlanPoint(point), Priority: probe.Required})
}

// HasFailed reports whether a build could not be executed. That distinguishes it from an error in the axis itself.
func (c *Comparer) HasFailed() bool { return c.hasFailed.Load() }

// ListComparisons returns the comparisons at points, in the order of points, followed by all others.
func (c *Comparer) ListComparisons(points plugins.Points) (comparisons []Comparison) {
	c.mu.Lock()
	defer c.mu.Unlock()
	findIndex := func(key string) int {
		name := labelChange(c.comparisons[key].Change).Key
		if i := slices.IndexFunc(points, func(point plugins.Point) bool { return point.Name == name }); i >= 0 {
			return i
		}
		return len(points)
	}
	compareKeys := func(a, b string) int { return cmp.Or(cmp.Compare(findIndex(a), findIndex(b)), cmp.Compare(a, b)) }
	for _, key := range slices.SortedFunc(maps.Keys(c.comparisons), compareKeys) {
		comparisons = append(comparisons, c.comparisons[key])
	}
	return comparisons
}
