package baseline

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/gpu"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/plugins"
)

// These constants limit the time that TryAlternatives spends after the result "not reproduced" is known.
const (
	maxAlternativeBuildTime  = time.Minute
	alternativesTimeout      = 2 * time.Minute
	maxAlternativeToolchains = 4
	maxAlternativeArchs      = 6
)

// An alternative is a toolchain and a GPU target, of which one differs from the baseline's.
type alternative struct {
	toolchain toolchain.Toolchain
	arch      string // the GPU target, or "" to keep the build's targets
}

func (a alternative) String() string {
	if a.arch != "" {
		return "for " + a.arch
	}
	return "with " + a.toolchain.Name
}

// TryAlternatives logs a note with the first other installed toolchain or common GPU target with which the repro fails.
// It requires a baseline that did not reproduce.
func TryAlternatives(ctx context.Context, r *trial.Runner) {
	w, b := r.Workspace(), r.Baseline()
	// A metric that needs a reference build or many samples is too expensive for a hint.
	isExpensive := w.Metric.Name != "" && (w.Metric.IsNoisy() || !w.Metric.HasThreshold)
	if !b.UsesToolchain() || isExpensive {
		return
	}
	triedToolchains, _ := w.SelectCandidates(b.Recipe) // Find has already returned any error from this call
	alternatives := slices.Concat(
		listAlternativeToolchains(r.ListToolchains(), triedToolchains.Installed, b.Toolchain), listAlternativeArchs(b,
			w.Settings.Archs))
	if len(alternatives) > 0 && b.Outcome.Elapsed() > maxAlternativeBuildTime {
		w.Log.AddNote("No other toolchain or GPU was tried, because the build takes over a minute.")
		return
	}
	ctx, cancel := context.WithTimeout(ctx, alternativesTimeout)
	defer cancel()
	var passingNames []string
	for _, a := range alternatives {
		switch failures, isConclusive := buildAlternative(ctx, r, a); {
		case len(failures) > 0:
			message := english.TruncateText(r.ExpandPlaceholders(failures[0].Problem.Message), 160)
			w.Log.AddNote(english.FormatSentence(fmt.Sprintf("The repro does fail %s: %s", a, message)))
			return
		case isConclusive:
			passingNames = append(passingNames, a.String())
		}
	}
	if len(passingNames) > 0 {
		w.Log.AddNote("Nothing fails " + english.JoinOr(passingNames) + " either.")
	}
}

// listAlternativeToolchains returns the elements of all that are not in triedToolchains, by increasing distance from
// baseline.
func listAlternativeToolchains(all, triedToolchains []toolchain.Toolchain, baseline toolchain.Toolchain) []alternative {
	baselineIndex := slices.IndexFunc(all, func(t toolchain.Toolchain) bool { return t.Name == baseline.Name })
	var alternatives []alternative
	for distance := 1; distance <= len(all); distance++ {
		for _, i := range []int{baselineIndex + distance, baselineIndex - distance} {
			isSame := func(t toolchain.Toolchain) bool { return t.Name == all[i].Name }
			if i >= 0 && i < len(all) && !slices.ContainsFunc(triedToolchains, isSame) {
				alternatives = append(alternatives, alternative{toolchain: all[i]})
			}
		}
	}
	return alternatives[:min(len(alternatives), maxAlternativeToolchains)]
}

// listAlternativeArchs returns the requested targets and then the common ones, if b builds for an AMD GPU.
func listAlternativeArchs(b trial.Baseline, requestedArchs []string) []alternative {
	seenArchs := trial.ListTargets(b.Outcome.Jobs)
	if !slices.ContainsFunc(seenArchs, func(arch string) bool { return strings.HasPrefix(arch, "gfx") }) {
		return nil
	}
	// Newer GPUs come first, because the reporter is more likely to have one.
	commonArchs := slices.Clone(gpu.CommonTargets)
	slices.Reverse(commonArchs)
	var alternatives []alternative
	for _, arch := range slices.Concat(requestedArchs, commonArchs) {
		if !trial.ContainsProcessor(seenArchs, arch) {
			seenArchs, alternatives = append(seenArchs, arch), append(alternatives, alternative{b.Toolchain, arch})
		}
	}
	return alternatives[:min(len(alternatives), maxAlternativeArchs)]
}

// buildAlternative builds the repro once with a. isConclusive is false after an execution error or a setup error.
func buildAlternative(ctx context.Context, base *trial.Runner, a alternative) (_ []verdict.Failure, isConclusive bool) {
	c := newCandidate(base)
	c.Toolchain = a.toolchain
	err := c.resolveExpectedRun(ctx)
	if err == nil {
		r := c.newRunner()
		c.Build, err = r.Build(ctx, r.Planner().PlanChange(plugins.Change{Arch: a.arch}))
	}
	// The baseline found every header, so a header that is missing here is missing from the toolchain.
	isMissingHeader := func(failure verdict.Failure) bool { return family.FindMissingHeader(failure.Problem) != "" }
	if err != nil || slices.ContainsFunc(c.Failures, isMissingHeader) {
		return nil, false
	}
	setupError, err := findSetupError(ctx, c.newRunner())
	if setupError != nil || err != nil || c.Measurement.SetupError != nil {
		return nil, false
	}
	return c.Failures, true
}
