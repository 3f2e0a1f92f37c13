package compileraxis

import (
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/axes/compiler"
	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/plugins"
)

func TestListReleaseRanges(t *testing.T) {
	points := plugins.Points{
		{Name: "15", Verdict: plugins.Good}, {Name: "16", Verdict: plugins.Good},
		{Name: "17", Verdict: plugins.Untestable}, {Name: "18", Verdict: plugins.Bad},
		{Name: "19", Verdict: plugins.Bad}, {Name: "20", Verdict: plugins.Good},
	}
	regression := commitRange{good: newReleaseEndpoint("16"), bad: newReleaseEndpoint("18")}
	fix := commitRange{good: newReleaseEndpoint("20"), bad: newReleaseEndpoint("19"), goodIsNewer: true}
	for _, test := range []struct {
		name, firstBad, firstFixed string
		expected                   []commitRange
	}{
		{"no boundary", "", "", nil},
		{"regression after an untestable release", "18", "", []commitRange{regression}},
		{"fix", "", "20", []commitRange{fix}},
		{"regression and fix", "18", "20", []commitRange{regression, fix}},
	} {
		t.Run(test.name, func(t *testing.T) {
			finding := plugins.Finding{Points: points, FirstBad: test.firstBad, FirstFixed: test.firstFixed}
			if actual := listReleaseRanges(finding); !slices.Equal(actual, test.expected) {
				t.Errorf("got %+v, expected %+v", actual, test.expected)
			}
		})
	}
}

func TestRemovePassLimits(t *testing.T) {
	limit, zeroLimit := llvm.FormatLimitFlag(70), llvm.FormatLimitFlag(0)
	formatCommands := func(p *probe.Probe) (commands []string) {
		if p != nil {
			for _, step := range p.Steps {
				commands = append(commands, strings.Join(step.Args, " "))
			}
		}
		return commands
	}
	for _, test := range []struct {
		name                              string
		commands, expected, expectedTools []string
	}{
		{"no reproducer", nil, nil, nil},
		{"positive limit", []string{"llc " + limit + " a.ll"}, []string{"llc a.ll"}, []string{"llc"}},
		{"zero limit", []string{"llc " + zeroLimit}, []string{"llc " + zeroLimit}, []string{"llc"}},
		{"several tools", []string{"opt", "llc", "opt"}, []string{"opt", "llc", "opt"}, []string{"llc", "opt"}},
		{"clang step", []string{"opt a.ll", "clang a.ll"}, nil, nil},
	} {
		t.Run(test.name, func(t *testing.T) {
			var reproducer *probe.Probe
			if test.commands != nil {
				reproducer = &probe.Probe{}
			}
			for _, command := range test.commands {
				reproducer.Steps = append(reproducer.Steps, probe.Step{Args: strings.Fields(command)})
			}
			actual, tools := removePassLimits(reproducer)
			testutil.CheckEqual(t, formatCommands(actual), test.expected)
			testutil.CheckEqual(t, tools, test.expectedTools)
			testutil.CheckEqual(t, formatCommands(reproducer), test.commands) // the argument is not modified
		})
	}
}

func TestRecordBoundary(t *testing.T) {
	regression := compiler.Boundary{Status: plugins.Found, Candidates: []string{"aaa"}}
	fix := compiler.Boundary{Status: plugins.Found, Candidates: []string{"bbb"}, IsFix: true}
	ambiguousBoundary := compiler.Boundary{Status: plugins.Ambiguous, Candidates: []string{"ccc", "ddd"}}
	type report struct {
		Status                                    plugins.Status
		FirstBad, FirstFixed, Summary             string
		CandidateCount, BranchCount, SuspectCount int
	}
	const (
		regressionSummary = "began with the compiler's commit aaa (Subject)"
		fixSummary        = "was fixed by the compiler's commit bbb (Subject)"
		ambiguousSummary  = "began with one of 2 commits of the compiler"
	)
	for _, test := range []struct {
		name       string
		boundaries []compiler.Boundary
		expected   report
	}{
		{"regression", []compiler.Boundary{regression}, report{plugins.Found, "aaa", "", regressionSummary, 1, 0, 0}},
		{"fix", []compiler.Boundary{fix}, report{plugins.Found, "", "bbb", fixSummary, 0, 1, 0}},
		{"ambiguous", []compiler.Boundary{ambiguousBoundary}, report{plugins.Ambiguous, "", "", ambiguousSummary, 2, 0, 1}},
		{
			"the first boundary sets the status", []compiler.Boundary{ambiguousBoundary, fix},
			report{plugins.Ambiguous, "", "bbb", ambiguousSummary + ", and " + fixSummary, 2, 1, 0},
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			finding := plugins.Finding{Status: plugins.Inconclusive, Suspects: []plugins.Suspect{{Commit: "ccc"}}}
			for _, boundary := range test.boundaries {
				var result plugins.BranchResult
				if boundary.Status == plugins.Found {
					result.FirstFixed, result.Subject = boundary.Candidates[0], "Subject"
				}
				recordBoundary(&finding, boundary, result)
			}
			testutil.CheckEqual(t, report{
				finding.Status, finding.FirstBad, finding.FirstFixed, finding.Summary,
				len(finding.Candidates), len(finding.Branches), len(finding.Suspects),
			}, test.expected)
		})
	}
}
