package bisect

import (
	"strings"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/plugins"
)

// FormatSummary returns one sentence with the message and the findings of f.
func (f Failure) FormatSummary() string {
	var clauses []string
	startsWithCondition := f.OnlyIn != ""
	if startsWithCondition {
		clauses = []string{"shows only in the " + f.OnlyIn + " pass"}
	}
	for _, name := range f.AxisNames() {
		finding := f.Axes[name]
		// An axis may have replaced the default Summary of its sweep, which is derived from Condition.
		isCondition := finding.Summary == "shows "+finding.Condition
		switch {
		case isCondition && startsWithCondition:
			clauses[0] += ", " + finding.Condition
		case finding.Summary != "":
			startsWithCondition = startsWithCondition || isCondition && len(clauses) == 0
			clauses = append(clauses, finding.Summary)
		}
	}
	return joinClauses(f, clauses)
}

// joinClauses returns a sentence about failure. Each of clauses is a predicate that can follow "it".
func joinClauses(failure Failure, clauses []string) string {
	message, predicate := english.TruncateText(failure.Message, 160), strings.Join(clauses, "; it ")
	if failure.Kind == plugins.KindError || failure.Kind == plugins.KindCrash {
		if len(clauses) == 0 {
			predicate = "reproduces"
		}
		return "The " + string(failure.Kind) + ` "` + message + `" ` + predicate + "."
	}
	if len(clauses) == 0 {
		return english.FormatSentence(message)
	}
	return strings.TrimSuffix(english.FormatSentence(message), ".") + "; this " + predicate + "."
}

// formatOutcome is like joinClauses, without the failure's message.
func formatOutcome(clauses []string) string {
	return english.FormatSentence("the failure " + strings.Join(clauses, ". It "))
}
