package cache

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/probe"
)

// ErrMismatch reports that rebuilding a cache hit gave a different outcome.
var ErrMismatch = errors.New("a cached result differs from a new build")

// verifyHit builds a probe that was a cache hit, and returns the hit if the two outcomes agree.
func (c *Cache) verifyHit(
	ctx context.Context, p probe.Probe, priority *probe.Priority, hit *probe.Outcome,
) (*probe.Outcome, error) {
	if p.Sample != 0 {
		return hit, nil // samples of a flaky failure are expected to differ
	}
	rebuiltOutcome, err := c.buildProbe(ctx, p, priority)
	if err != nil {
		return nil, err
	}
	if hit.TimedOut() || rebuiltOutcome.TimedOut() {
		return hit, nil // a timeout depends on the machine's load
	}
	cachedObservations, rebuiltObservations := listObservations(hit), listObservations(rebuiltOutcome)
	if slices.Equal(cachedObservations, rebuiltObservations) {
		return hit, nil
	}
	var commands []string
	for _, step := range p.Steps {
		commands = append(commands, shell.JoinArgs(step.Args))
	}
	description := strings.Join(commands, " && ") + ", with " + p.Toolchain
	if p.Revision != "" {
		description += fmt.Sprintf(" at %.12s", p.Revision)
	}
	err = fmt.Errorf("%w: %s\n  cached: %s\n  built:  %s", ErrMismatch, description,
		formatDifference(cachedObservations, rebuiltObservations), formatDifference(rebuiltObservations, cachedObservations))
	err = hint.WrapError(err, "if the build depends on the time, on chance or on the network, use --no-cache; "+
		"otherwise report this as a bug, and run rbisect cache clear")
	c.mismatch.CompareAndSwap(nil, &err)
	return nil, err
}

// formatDifference formats the first few observations that are not in otherObservations.
func formatDifference(observations, otherObservations []string) string {
	const maxQuoted = 3
	isShared := func(observation string) bool { return slices.Contains(otherObservations, observation) }
	observations = slices.DeleteFunc(slices.Clone(observations), isShared)
	if len(observations) == 0 {
		return "none of that"
	}
	return fmt.Sprintf("%.600s", strings.Join(observations[:min(len(observations), maxQuoted)], "; "))
}

// nondeterministicText matches the text that differs between identical builds: memory addresses and temporary file
// names.
var nondeterministicText = regexp.MustCompile(
	`0x[0-9a-fA-F]{5,}|` + regexp.QuoteMeta(probe.ScratchDir) + `/[^\s:'"]*|-[0-9a-f]{6,8}\.|\bcc\w{6}\.`)

// listObservations lists the properties of outcome that verdicts depend on. They are sorted, so the order of parallel
// jobs does not matter.
func listObservations(outcome *probe.Outcome) []string {
	var observations []string
	isMeasured := slices.ContainsFunc(outcome.Steps, func(step probe.StepResult) bool { return step.Number != "" })
	addObservation := func(subject, observation string) {
		observations = append(observations, nondeterministicText.ReplaceAllString(subject+" "+observation, "*"))
	}
	addFindings := func(subject string, problems []probe.Problem, matches []probe.Match) {
		for _, p := range problems {
			addObservation(subject, fmt.Sprintf("reported %q%s %v", p.Message+p.Signal, p.Pass, p.Locations))
		}
		for _, match := range matches {
			addObservation(subject, fmt.Sprintf("matched %q in %v", match.Pattern, match.In))
		}
	}
	if outcome.Untestable != "" {
		addObservation("the probe", "was untestable")
	}
	for i, step := range outcome.Steps {
		subject := fmt.Sprintf("step %d (%s)", i+1, step.Role)
		addObservation(subject, step.Status.String())
		var problems []probe.Problem
		if !step.Status.OK() && len(outcome.Jobs) == 0 && step.Role != probe.Run {
			problems = family.ParseProblems(step.Output)
		}
		addFindings(subject, problems, step.Matches)
		if isMeasured {
			continue // the program's output may contain timings
		}
		if nondeterministicText.MatchString(step.Stdout) {
			addObservation(subject, fmt.Sprintf("printed %q", step.Stdout))
		} else if step.Digest != "" {
			addObservation(subject, fmt.Sprintf("printed %.100q (digest %s)", step.Stdout, step.Digest))
		}
	}
	for _, job := range outcome.Jobs {
		subject := job.Name + " for " + job.Product
		if job.HasFailed() { // the set of successful jobs depends on the build directory's earlier content
			addObservation(subject, job.Status.String())
		}
		addFindings(subject, job.Problems(), job.Matches)
		for _, kernel := range job.Kernels {
			addObservation(subject, fmt.Sprint("made ", kernel.Symbol, " with ", kernel.Metrics))
		}
		if job.Origin != nil {
			addObservation(subject, fmt.Sprintf("first showed the pattern at %v", *job.Origin))
		}
		for _, process := range job.Processes {
			if lastPass := process.Passes.Last; lastPass.Name != "" {
				addObservation(subject, fmt.Sprintf("ran %s last, as pass %d for %s", lastPass.Name, lastPass.Index,
					process.Target))
			}
		}
	}
	for _, artifact := range outcome.Artifacts {
		addObservation("the probe", "made "+artifact.Path) // the content may contain worker-specific paths
	}
	slices.Sort(observations)
	return slices.Compact(observations)
}
