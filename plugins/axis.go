// Package plugins is the SDK for extending rbisect.
//
// An [Axis] varies one property of a failing build and returns a [Finding]. It requests each trial from a [Prober] and
// never runs a compiler itself, so its trials are cached, distributed over the workers and classified with one of four
// verdicts. Most axes need only [Sweep]. Package search has the algorithms for axes with many points.
//
// The other packages in this directory are the built-in axes. They use only what is available to a plugin.
//
// The types that the SDK shares with rbisect's core, such as [Change] and [Finding], are aliases. The comment of each
// alias summarizes it, and this command prints every field:
//
//	go doc github.com/rbisect/rbisect/internal/model.Change
//
// Only the names that docs/plugins.md shows are stable between releases.
package plugins

import (
	"context"
	"errors"
)

// An Axis is one dimension along which a failure is searched.
type Axis interface {
	// Name is the axis's name in --axes and in reports.
	Name() string
	// Search is called once for each failure, possibly concurrently. rbisect verify calls it twice: with a prober that
	// builds with the fix, and with one that builds without it. It returns ErrNotApplicable if the axis does not apply
	// to the build.
	Search(ctx context.Context, failure Failure, prober Prober) (Finding, error)
}

// ErrNotApplicable omits an axis from a failure's report.
var ErrNotApplicable = errors.New("the axis does not apply")

// A Failure describes the failure to search for, and the baseline build that reproduces it.
type Failure struct {
	Kind      Kind     `wire:"kind"`
	Message   string   `wire:"message"`
	Toolchain string   `wire:"toolchain"` // the baseline toolchain
	Tool      string   `wire:"tool"`      // the compiler that the build ran, such as "clang++"; empty if it ran none
	Level     string   `wire:"level"`     // the optimization level that the build requests; empty for the default
	Levels    []string `wire:"levels"`    // the optimization levels that the compiler supports
	Archs     []string `wire:"archs"`     // the GPU targets of the build
	Flags     []string `wire:"flags"`     // CMake options and compiler flags, except file, level and target flags

	// Stage is the part of the build that reports the failure.
	Stage Stage `wire:"stage"`
	// Standards has a flag for each language standard that some release uses by default. It is empty if the build
	// specifies its standard.
	Standards []string `wire:"standards"`
	// UsualFlags lists the flags whose absence commonly causes this error, if any.
	UsualFlags []string `wire:"usual_flags"`
	// Flaky is true if a single build may not reproduce the failure. A search whose boundary is not confirmed can then
	// be retried, at the cost of only the new runs.
	Flaky bool `wire:"flaky"`
	// NoShortcuts is true if the user requested a full build for every step, and no heuristic skipping of steps.
	NoShortcuts bool `wire:"no_shortcuts"`
	// Lookahead is the number of entries of Hints.Next that idle workers could build.
	Lookahead int `wire:"lookahead"`

	// Metric is set for a failure of KindMetric.
	Metric *Metric `wire:"metric"`

	// These services are valid until Search returns. Each is nil if the build does not support it.
	Library  *Library  `json:"-" wire:"library"`
	Releases *Releases `json:"-" wire:"releases"`
	Passes   *Passes   `json:"-" wire:"passes"`
}
