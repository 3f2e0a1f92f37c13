// Package trial turns a change to the baseline into a probe, executes it, and classifies the outcome.
//
//   - A [Baseline] is the build that reproduces the failures. This package treats it as an immutable value.
//   - A [Policy] lists the shortcuts that are valid for a baseline.
//   - A [Planner] returns the probe for a [Point]. It executes nothing.
//   - A [Runner] executes probes, and parses their outcomes.
//   - A [Prefetcher] runs speculative builds on idle workers.
//   - A [Case] classifies builds for one failure, and logs each trial.
package trial
