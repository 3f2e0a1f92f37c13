package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/axes"
	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/plugins"
)

// A sweepFormat defines how a clause names the points of an axis.
type sweepFormat struct {
	preposition string
	prefix      string // precedes each point's name
	// allPoints replaces the list if many points were tested and all are bad. Its %d is their count.
	allPoints string
}

var sweepFormats = map[string]sweepFormat{
	axes.Opt:       {"at", "-", "at all %d optimization levels tried"},
	axes.Arch:      {"for", "", "for all %d GPUs that could be tested"},
	axes.Toolchain: {"with", "", "with all %d toolchains that could be tested"},
}

// listConditions returns the conditions under which the failure reproduces, with a clause for each axis that has
// points.
func (f failureReport) listConditions() []statement {
	var clauses []string
	var otherStatements []statement
	if f.OnlyIn != "" {
		clauses = append(clauses, "only when compiling the "+f.OnlyIn+" code")
	}
	for _, name := range f.AxisNames() {
		finding := f.Axes[name]
		if format, isBuiltIn := sweepFormats[name]; isBuiltIn {
			clauses = append(clauses, format.formatClause(finding))
		} else if !slices.Contains(axes.Names(), name) && finding.Summary != "" &&
			(name != axes.Compiler || finding.Commit == nil) {
			// The finding of a choice or a plugin is described only by its summary.
			otherStatements = append(otherStatements, statement{Text: english.FormatSentence("the failure " + finding.Summary)})
		}
	}
	clauses = slices.DeleteFunc(clauses, func(clause string) bool { return clause == "" })
	if len(clauses) == 0 {
		return otherStatements
	}
	return append(newStatements("%s", strings.Join(clauses, "; ")), otherStatements...)
}

func (s sweepFormat) formatClause(finding plugins.Finding) string {
	const maxCount = 4
	listNames := func(verdict plugins.Verdict) []string {
		names := finding.Points.FilterNames(verdict)
		for i := range names {
			names[i] = s.prefix + names[i]
		}
		return names
	}
	badNames, goodNames := listNames(plugins.Bad), listNames(plugins.Good)
	condition := s.preposition + " " + english.JoinAnd(truncateList(badNames, maxCount))
	// "Only" requires a good verdict for every other point.
	isComplete := len(badNames)+len(goodNames) == len(finding.Points) &&
		!finding.Stopped && finding.Status != plugins.Inconclusive
	switch {
	case len(badNames)+len(goodNames) == 0:
		return ""
	case len(badNames) == 0:
		return "not " + s.preposition + " " + english.JoinOr(truncateList(goodNames, maxCount))
	case len(goodNames) == 0 && len(badNames) >= maxCount && (isComplete || s.prefix == "" && !finding.Stopped):
		return fmt.Sprintf(s.allPoints, len(badNames))
	case len(goodNames) == 0:
		return condition
	case isComplete && len(goodNames) > 2 && s.prefix != "":
		return condition + " only"
	case isComplete && len(goodNames) > 2:
		return fmt.Sprintf("%s only, of the %d tried", condition, len(finding.Points))
	}
	return condition + ", but not " + english.JoinOr(truncateList(goodNames, maxCount))
}
