package driver

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/testutil"
)

func TestSanitizeLine(t *testing.T) {
	longestMessage := strings.Repeat("x", MaxMessage)
	for line, expected := range map[string]string{
		"\x1b[1;31merror:\x1b[0m\x1b[K text": "error: text",
		"invalid \xff byte":                  "invalid ? byte",
		longestMessage + "y":                 longestMessage,
	} {
		testutil.CheckEqual(t, SanitizeLine([]byte(line)), expected)
	}
}

func TestRecordProblemMergesDuplicates(t *testing.T) {
	problems := []probe.Problem{{Message: "error", Locations: []string{"a.c:1"}}}
	entry, isNew := RecordProblem(&problems, probe.Problem{Message: "error", Locations: []string{"a.c:2"}})
	if isNew || entry != &problems[0] {
		t.Errorf("got entry %+v, and isNew is %t", entry, isNew)
	}
	testutil.CheckEqual(t, problems, []probe.Problem{{Message: "error", Locations: []string{"a.c:1", "a.c:2"}}})
}

func TestRecordProblemStopsAtMaxProblems(t *testing.T) {
	var problems []probe.Problem
	for i := range MaxProblems + 1 {
		entry, isNew := RecordProblem(&problems, probe.Problem{Message: strconv.Itoa(i)})
		if isWithinLimit := i < MaxProblems; isNew != isWithinLimit || (entry != nil) != isWithinLimit {
			t.Errorf("problem %d: got entry %+v, and isNew is %t", i, entry, isNew)
		}
	}
	testutil.CheckEqual(t, len(problems), MaxProblems)
	testutil.CheckEqual(t, problems[MaxProblems-1].Fatal, true)
}

func TestClassify(t *testing.T) {
	patterns := MessagePatterns{
		MissingDependency: regexp.MustCompile(`^unknown target`),
		BadFlag:           regexp.MustCompile(`^unknown argument`),
		NotFound:          regexp.MustCompile(`^'(.*)' file not found`),
	}
	type classification struct{ IsSetUp, Rejected, Exhausted bool }
	for _, test := range []struct {
		message, location string
		expected          classification
	}{
		{"unknown target CPU", "", classification{IsSetUp: true}},
		{"cannot find -lm", "", classification{IsSetUp: true}},
		{"unknown argument '-x'", "", classification{IsSetUp: true, Rejected: true}},
		{"unknown argument '-x'", "a.c:1", classification{}},
		{"'stdio.h' file not found", "a.c:1", classification{IsSetUp: true}},
		{"'project.h' file not found", "a.c:1", classification{}},
		{"write failed: No space left on device", "", classification{Exhausted: true}},
		{"out of memory", "a.c:1", classification{}},
	} {
		problem := probe.Problem{Message: test.message, Stage: probe.StageFrontEnd}
		problem.Locations = strings.Fields(test.location)
		patterns.ClassifyProblem(&problem)
		if actual := (classification{problem.IsSetUp(), problem.Rejected, problem.Exhausted}); actual != test.expected {
			t.Errorf("%q at %q: got %+v, expected %+v", test.message, test.location, actual, test.expected)
		}
	}
}

func TestLinkerRewrites(t *testing.T) {
	for message, expected := range map[string]string{
		"undefined reference to `f(int)'":                "undefined symbol: f(int)",
		"b.o: multiple definition of 'g'; first defined": "duplicate symbol: g",
		"cannot find -lm":                                "cannot find -lm",
	} {
		testutil.CheckEqual(t, LinkerRewrites.RewriteMessage(message), expected)
	}
}

func TestParseSignal(t *testing.T) {
	for _, test := range []struct {
		description, signal string
		isExternal          bool
	}{
		{"Segmentation fault (core dumped)", "SIGSEGV", false},
		{"Killed", "SIGKILL", true},
		{"in expand_expr, at expr.cc:1", "", false},
	} {
		testutil.CheckEqual(t, ParseSignal(test.description), test.signal)
		testutil.CheckEqual(t, IsExternalSignal(test.signal), test.isExternal)
	}
}
