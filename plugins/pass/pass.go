// Package pass implements the axis of compiler passes. It bisects the limit on the pass runs of one compiler process.
//
// It searches in both directions. If optimization causes the failure, it finds the pass run that breaks the build. If
// the code builds only when optimized, it finds the required pass run. gcc has no pass limit, so for gcc it finds the
// options that determine the verdict. For a metric, it disables one pass at a time.
package pass

import (
	"context"
	"slices"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/plugins"
)

// Axis finds the pass run that introduces or removes a failure.
type Axis struct{}

// Name implements plugins.Axis.
func (Axis) Name() string { return "pass" }

// A passSearch searches the compiler's passes for one failure.
type passSearch struct {
	failure plugins.Failure
	prober  plugins.Prober
	passes  *plugins.Passes
}

// Search implements plugins.Axis.
func (Axis) Search(ctx context.Context, failure plugins.Failure, prober plugins.Prober) (plugins.Finding, error) {
	if failure.Passes == nil {
		return plugins.Finding{}, plugins.ErrNotApplicable
	}
	if failure.Stage == plugins.StageFrontEnd {
		return newNoneFinding("The failure comes from the front end, before any pass runs."), nil
	}
	s := passSearch{failure: failure, prober: prober, passes: failure.Passes}
	if failure.Metric != nil {
		return s.findMetricPass(ctx)
	}
	program, err := s.checkProgram(ctx)
	if err != nil {
		return plugins.Finding{}, err
	} else if program.isUndefined() {
		finding := newNoneFinding("No pass is blamed, since a compiler may do anything with such a program.")
		finding.Summary = "comes with undefined behaviour in the program itself"
		finding.Evidence = &plugins.Evidence{Sanitizers: program.sanitizerReport}
		return finding, nil
	}

	findCulprit := s.findPass
	if s.passes.ByOptions {
		findCulprit = s.findOptions
	}
	finding, err := findCulprit(ctx)
	if err == nil && finding.Pass == nil && !s.passes.ByOptions {
		var inspection plugins.Finding
		inspection, err = s.passes.Inspect(ctx, plugins.Change{}, nil)
		addEvidence(&finding, inspection)
	}
	if finding.Evidence == nil {
		finding.Evidence = &plugins.Evidence{}
	}
	program.updateFinding(&finding)
	return finding, err
}

func (s passSearch) findPass(ctx context.Context) (plugins.Finding, error) {
	var reasons []string
	var baseline *pipeline // the pipeline at the baseline level
	for _, d := range listDirections(s.failure) {
		p, reason, err := s.findPipeline(ctx, d)
		switch {
		case err != nil:
			return plugins.Finding{}, err
		case p != nil && reason == "":
			return p.findPassRun(ctx)
		case reason != "":
			reasons = append(reasons, reason)
		}
		if d.role == plugins.Breaks {
			baseline = p
		}
	}
	if baseline == nil || baseline.withoutPasses != plugins.Bad {
		return newNoneFinding(reasons...), nil
	}
	origin, err := s.passes.FindOrigin(ctx, baseline.makeLimitChange(0))
	if err != nil {
		return plugins.Finding{}, err
	} else if origin.Pass == nil {
		return newNoneFinding(append(reasons, origin.Notes...)...), nil
	}
	origin.Status, origin.Summary = plugins.Found, summarizePass(origin.Pass)
	return origin, nil
}

// A direction is the role to search for: a pass that breaks the build, or a required pass.
type direction struct {
	role   plugins.Role
	levels []string // the levels to search, most likely first; "" is the baseline level
}

// listDirections returns both directions, the more likely first.
func listDirections(failure plugins.Failure) []direction {
	breakingDirection := direction{role: plugins.Breaks, levels: []string{""}}
	requiredDirection := direction{role: plugins.Required}
	for _, level := range []string{"O2", "O1", "O3", "Os"} {
		if level != failure.Level && slices.Contains(failure.Levels, level) {
			requiredDirection.levels = append(requiredDirection.levels, level)
		}
	}
	if failure.Level == "O0" {
		return []direction{requiredDirection, breakingDirection}
	}
	return []direction{breakingDirection, requiredDirection}
}

func newNoneFinding(reasons ...string) plugins.Finding {
	return plugins.Finding{Status: plugins.None, Summary: "is not down to any one pass", Notes: reasons}
}

func addEvidence(finding *plugins.Finding, inspection plugins.Finding) {
	if inspection.Pass != nil {
		finding.Pass = inspection.Pass
	}
	finding.Evidence = inspection.Evidence
	finding.Notes = append(finding.Notes, inspection.Notes...)
	finding.Repeat = append(finding.Repeat, inspection.Repeat...)
}

func summarizePass(pass *plugins.Pass) string {
	location := " on " + english.TruncateText(pass.Unit, 100)
	if pass.Unit == "[module]" || pass.Unit == "" {
		location = ""
		if pass.Function != "" {
			location = " in " + english.TruncateText(pass.Function, 100)
		}
	}
	switch pass.Role {
	case plugins.Required:
		return "goes away once " + pass.Name + " has run" + location
	case plugins.Introduces:
		return "is introduced by " + pass.Name + location
	default:
		return "appears once " + pass.Name + " has run" + location
	}
}
