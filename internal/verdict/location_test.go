package verdict_test

import (
	"slices"
	"testing"

	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/plugins"
)

func TestLocationTakesPrecedenceOverMessage(t *testing.T) {
	const baselineMessage = "no viable conversion from 'Tile<64>' @a.c:3:5"
	newFailedBuild := func(messages ...string) *probe.Outcome {
		return newOutcome(newJob(newFrontEnd("a.c host", messages...)))
	}
	newQuotedError := func(message, line string) *probe.Outcome {
		outcome := newFailedBuild(message)
		outcome.Jobs[0].Processes[0].Problems[0].SourceLine = line
		return outcome
	}
	sameBuild, otherRelease := verdict.SourceComparison{}, verdict.SourceComparison{MayReword: true}
	otherFamily := verdict.SourceComparison{MayReword: true, OtherFamily: true}
	editedSources := verdict.SourceComparison{
		MayReword: true, Resolve: func(file string) (string, bool) { return file, false },
	}

	for name, c := range map[string]struct {
		trial    *probe.Outcome
		sources  verdict.SourceComparison
		expected plugins.Verdict
	}{
		"another number at its location": {newFailedBuild("no viable conversion from 'Tile<32>' @a.c:3:5"), sameBuild, bad},
		"another number on another line": {
			newFailedBuild("no viable conversion from 'Tile<32>' @a.c:9:5"), otherRelease, other,
		},
		"a release rewords it":         {newFailedBuild("cannot convert 'Tile<64>' @a.c:3:5"), otherRelease, bad},
		"gcc's message, same location": {newFailedBuild("cannot convert 'Tile<64>' @a.c:3:5"), otherFamily, other},
		"gcc's back end fails instead": {
			newOutcome(newJob(newBackEnd("a.c host", "impossible @a.c:3:5"))), otherFamily, other,
		},
		"gcc builds it":               {newOutcome(newJob(newSuccess("a.c host"))), otherFamily, good},
		"new message, another column": {newFailedBuild("cannot convert 'Tile<64>' @a.c:3:9"), otherRelease, other},
		"new message, same release":   {newFailedBuild("cannot convert 'Tile<64>' @a.c:3:5"), sameBuild, other},
		"its name does not exist yet": {newFailedBuild("unknown type name 'Tile' @a.c:3:5"), otherRelease, other},
		"its line has moved": {
			newFailedBuild("no viable conversion from 'Tile<64>' @a.c:9:5"), editedSources, bad,
		},
		"new message in an edited file": {newFailedBuild("cannot convert 'Tile<64>' @a.c:3:5"), editedSources, other},
		"a renamed type in an edited file": {
			newQuotedError("no viable conversion from 'Block<64>' @a.c:9:5", "int n = tile;"), editedSources, bad,
		},
		"another number and other code in an edited file": {
			newQuotedError("no viable conversion from 'Tile<32>' @a.c:3:5", "float f = half;"), editedSources, other,
		},
	} {
		record := verdict.BuildRecord{Outcome: c.trial, Sources: c.sources}
		if actual := classifyRecord(t, newQuotedError(baselineMessage, "int n = tile;"), record); actual != c.expected {
			t.Errorf("%s: got %s, expected %s", name, actual, c.expected)
		}
	}
}

func TestGroupFailures(t *testing.T) {
	formatUndefinedErrors := func(symbols ...string) (messages []string) {
		for _, symbol := range symbols {
			messages = append(messages, "undefined symbol: "+symbol)
		}
		return messages
	}
	for name, c := range map[string]struct {
		outcome  *probe.Outcome
		expected []string
	}{
		"front-end errors of one job": {newOutcome(newJob(newFrontEnd("a.c host", "first", "second"))), []string{"first"}},
		"front-end errors of two jobs": {
			newOutcome(newJob(newFrontEnd("a.c host", "first")), newJob(newFrontEnd("b.c host", "second"))),
			[]string{"first", "second"},
		},
		"same signature in two jobs": {
			newOutcome(newJob(newFrontEnd("a.c host", "size 1 @a.c:1:1")), newJob(newFrontEnd("b.c host", "size 2 @b.c:2:1"))),
			[]string{"size 1"},
		},
		"one line of a template in two jobs": {
			newOutcome(newJob(newFrontEnd("a.c host", "const S<char> @h.h:7:3")),
				newJob(newFrontEnd("b.c host", "const S<int> @h.h:7:3"))),
			[]string{"const S<char>"},
		},
		"back-end errors of one job": {
			newOutcome(newJob(newBackEnd("a.c host", "first", "second"))), []string{"first", "second"},
		},
		"many undefined symbols": {
			newOutcome(newJob(newLinker(formatUndefinedErrors("a", "b", "c", "d", "e")...))),
			[]string{"undefined symbol: a, b, c and 2 more"},
		},
		"two kinds of link error": {
			newOutcome(newJob(newLinker("undefined symbol: a", "duplicate symbol: b", "undefined hidden symbol: c"))),
			[]string{"undefined symbol: a and c", "duplicate symbol: b"},
		},
	} {
		var actual []string
		for _, group := range verdict.GroupFailures(verdict.AnalyzeBuild(verdict.BuildRecord{Outcome: c.outcome},
			nil).Failures) {
			actual = append(actual, group.Message())
		}
		if !slices.Equal(actual, c.expected) {
			t.Errorf("%s: got %q, expected %q", name, actual, c.expected)
		}
	}
}

func TestGCCCrashDoesNotMatchClangCrash(t *testing.T) {
	crashOutcome := newOutcome(newJob(newCrash("a.c host", probe.StageBackEnd)))
	for sources, expected := range map[*verdict.SourceComparison]plugins.Verdict{{}: bad, {OtherFamily: true}: other} {
		if actual := classifyRecord(t, crashOutcome,
			verdict.BuildRecord{Outcome: crashOutcome, Sources: *sources}); actual != expected {
			t.Errorf("%+v: got %s", sources, actual)
		}
	}
}
