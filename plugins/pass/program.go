package pass

import (
	"context"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/plugins"
)

// A programCheck holds the results of checking the program for bugs, which are the usual cause of a wrong result.
type programCheck struct {
	isChecked       bool
	sanitizerReport string
	// noAliasing is the trial with -fno-strict-aliasing, and exactMath the trial with exactMathFlags.
	noAliasing, exactMath plugins.Trial
}

// exactMathFlags disable the transformations that -ffast-math, -Ofast and default fused multiply-add allow.
var exactMathFlags = []string{"-fno-fast-math", "-ffp-contract=off"}

// checkProgram checks a host program that produces a wrong result for undefined behaviour.
func (s passSearch) checkProgram(ctx context.Context) (programCheck, error) {
	if s.failure.Kind != plugins.KindRun || len(s.failure.Archs) > 0 {
		return programCheck{}, nil
	}
	report, err := s.passes.Sanitize(ctx)
	if err != nil {
		return programCheck{}, err
	}
	trials, err := plugins.TryAll(ctx, s.prober,
		plugins.Change{AddFlags: []string{"-fno-strict-aliasing"}}, plugins.Change{AddFlags: exactMathFlags})
	if err != nil {
		return programCheck{}, err
	}
	return programCheck{isChecked: true, sanitizerReport: report, noAliasing: trials[0], exactMath: trials[1]}, nil
}

func (c programCheck) isUndefined() bool {
	return c.sanitizerReport != "" && c.sanitizerReport != plugins.SanitizersClean
}

func (c programCheck) updateFinding(finding *plugins.Finding) {
	finding.Sanitizers, finding.StrictAliasing = c.sanitizerReport, c.noAliasing.Verdict == plugins.Good
	if c.isChecked && c.sanitizerReport == "" {
		finding.Notes = append(finding.Notes, "UBSan and ASan could not be run, so undefined behaviour in the program "+
			"is not ruled out. They need the compiler's runtime libraries.")
	}
	const aliasingWorkaround = "add -fno-strict-aliasing"
	if c.noAliasing.Works() && !slices.Contains(finding.Workarounds, aliasingWorkaround) {
		finding.Workarounds = append(finding.Workarounds, aliasingWorkaround)
	}
	if finding.StrictAliasing {
		finding.Notes = append(finding.Notes, "The result is right with -fno-strict-aliasing. Check that the program "+
			"reads no object through another type, which the sanitizers do not see.")
	}
	flags := strings.Join(exactMathFlags, " ")
	if c.exactMath.Works() {
		finding.Workarounds = append(finding.Workarounds, "add "+flags)
	}
	finding.InexactMath = c.exactMath.Verdict == plugins.Good
	if finding.InexactMath {
		finding.Notes = append(finding.Notes, "The result is right with "+flags+". Without those flags the compiler "+
			"may change floating-point results, so this need not be its fault.")
	} else if c.isChecked && finding.Pass != nil && finding.Role == plugins.Breaks && finding.Index > 0 {
		finding.Notes = append(finding.Notes, "The pass may be right, and only expose a fault in the back end, "+
			"whose required passes no limit skips.")
	}
}
