package render

import (
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/plugins"
)

// parsePoints returns a finding with the points in text, such as "O0:bad O1:good".
func parsePoints(text string) (finding plugins.Finding) {
	for token := range strings.FieldsSeq(text) {
		name, verdict, _ := strings.Cut(token, ":")
		finding.Points = append(finding.Points, plugins.Point{Name: name, Verdict: plugins.Verdict(verdict)})
	}
	return finding
}

const hash = "7c748aee70123456789012345678901234567890"

func makeReport() *bisect.Report {
	commit := &plugins.Commit{
		Candidates: []string{hash}, Subject: "Drop a lane read from the shared base",
		Author: "Test", Date: "2020-10-19",
		URL:   "https://github.com/o/tile/commit/7c748aee7012",
		Hunks: []plugins.Hunk{{File: "m0.hpp", Patch: "@@\n-a\n+b\n"}},
	}
	pass := &plugins.Pass{Role: plugins.Required, Name: "InlinerPass", Unit: "(stage())", Function: "stage()"}
	return &bisect.Report{
		Status: bisect.Reproduced, Repro: "repro", Stats: bisect.Stats{Builds: 31, Seconds: 4},
		Baseline: bisect.Baseline{Toolchain: "rocm-6.4.3", Library: "/src/tile"},
		Failures: []bisect.Failure{{
			Kind: plugins.KindError, Message: "invalid operand for instruction",
			Places: []string{"/src/tile/m0.hpp:4:18"},
			Advice: bisect.Advice{
				Owner: bisect.OwnerLibrary, Reason: "a reason", Workarounds: []string{"build at -O1"},
			},
			Axes: map[string]plugins.Finding{
				"opt":       parsePoints("O0:bad O1:good O2:good O3:good"),
				"toolchain": parsePoints("rocm-5.7.1:bad rocm-6.4.3:bad"),
				"flags":     {Status: plugins.None}, "pass": {Status: plugins.Found, Pass: pass},
				"commit": {Status: plugins.Found, FirstBad: hash, Commit: commit},
			},
		}},
	}
}

func renderText(t *testing.T, report *bisect.Report, style Style) string {
	t.Helper()
	var text strings.Builder
	testutil.Must(t, WriteText(&text, report, style))
	return text.String()
}

func TestTextStartsWithOverview(t *testing.T) {
	const expected = `repro has 1 failure with rocm-6.4.3.

invalid operand for instruction    m0.hpp:4
  Cause       commit 7c748aee7 "Drop a lane read from the shared base" (Test,
              2020-10-19)
              https://github.com/o/tile/commit/7c748aee7012
              The failure comes from the change to m0.hpp.
  Fails       at -O0 only; with rocm-5.7.1 and rocm-6.4.3
  Why         The code compiles only after LLVM's InlinerPass has run on
              stage(). Likely a bug in the tile repository: a reason.
  Workaround  Build at -O1 (tested).

31 builds in 4.0 s. For the evidence: rbisect report --verbose
`
	style := Style{Width: 80, ReportCommand: "rbisect report"}
	if actual := renderText(t, makeReport(), style); actual != expected {
		t.Errorf("got\n%s", actual)
	}
	style.Colour = true
	if actual := renderText(t, makeReport(), style); actual == expected || ansi.Strip(actual) != expected {
		t.Errorf("in colour, got\n%q", actual)
	}
	overview, _, _ := strings.Cut(expected, "31 builds")
	actual := renderText(t, makeReport(), Style{Width: 80, Verbose: true})
	if !strings.HasPrefix(actual, overview) || !strings.Contains(actual, "bad: O0; good: O1, O2, O3") ||
		!strings.Contains(actual, "+b") {
		t.Errorf("with the evidence, got\n%s", actual)
	}
}

func TestTextFitsTheWidth(t *testing.T) {
	report := makeReport()
	report.Failures[0].Message = strings.Repeat("指令 \x1b[2J word ", 20)
	report.Notes = []string{strings.Repeat("x", 300)}
	for _, width := range []int{60, 80, 120, 500} {
		for line := range strings.SplitSeq(renderText(t, report, Style{Width: width}), "\n") {
			limit := min(width, maxWidth)
			if strings.HasPrefix(line, "xxx") {
				limit = maxWidth
			}
			if ansi.StringWidth(line) > limit || strings.Contains(line, "\x1b") {
				t.Errorf("at %d columns: %q", width, line)
			}
		}
	}
}

func TestSweepClause(t *testing.T) {
	for _, c := range []struct {
		axis, points string
		isStopped    bool
		expected     string
	}{
		{"opt", "O0:bad O1:good O2:good O3:good", false, "at -O0 only"},
		{"opt", "O0:bad O1:good O2:good O3:good", true, "at -O0, but not -O1, -O2 or -O3"},
		{"opt", "O0:bad O1:good O2:good O3:good Os:other", false, "at -O0, but not -O1, -O2 or -O3"},
		{"opt", "O0:bad O1:bad O2:bad O3:bad", false, "at all 4 optimization levels tried"},
		{"opt", "O0:bad O1:bad O2:bad O3:bad Os:other", false, "at -O0, -O1, -O2 and -O3"},
		{"opt", "O1:good O2:good", false, "not at -O1 or -O2"},
		{"arch", "a:bad b:bad c:bad d:bad e:untestable", false, "for all 4 GPUs that could be tested"},
		{"arch", "a:bad b:good c:good d:good", false, "for a only, of the 4 tried"},
		{"arch", "a:other", false, ""},
	} {
		finding := parsePoints(c.points)
		finding.Stopped = c.isStopped
		if actual := sweepFormats[c.axis].formatClause(finding); actual != c.expected {
			t.Errorf("%s: got %q, expected %q", c.points, actual, c.expected)
		}
	}
}

func TestStoppedRunReportsPartialResults(t *testing.T) {
	report := makeReport()
	report.Status, report.Resume = bisect.Stopped, "rbisect run repro"
	partialCommit := &plugins.Commit{LastGood: "aaa", Candidates: []string{"ddd", "ccc", "bbb"}}
	report.Failures[0].Axes = map[string]plugins.Finding{
		"commit": {Status: plugins.Inconclusive, Stopped: true, Commit: partialCommit},
		"pass":   {Status: plugins.Inconclusive, Stopped: true},
		"arch":   {Status: plugins.Inconclusive, Stopped: true},
	}
	report.Trials = []bisect.Trial{{Failure: 1, Axis: "pass", Point: "O2 no limit", Verdict: plugins.Good}}
	actual := renderText(t, report, Style{})
	for _, expected := range []string{
		"3 commits left, between aaa (good) and ddd (bad)", "good: O2 no limit", "No result yet for: arch",
		"To go on from here: rbisect run repro\n",
	} {
		if !strings.Contains(actual, expected) || strings.Contains(actual, "Cause") {
			t.Errorf("expected %q and no cause in\n%s", expected, actual)
		}
	}
}

func TestOnlyHTTPURLBecomesLink(t *testing.T) {
	report := makeReport()
	actual := FormatMarkdown(report, CommentLimit)
	if !strings.Contains(actual, "(https://github.com/o/tile/commit/7c748aee7012)") {
		t.Errorf("no link in\n%s", actual)
	}
	for _, url := range []string{"javascript:alert(1)", "https://a.org/) @someone ("} {
		report.Failures[0].Axes["commit"].URL = url
		if actual := FormatMarkdown(report, CommentLimit); strings.Contains(actual, "[link]") {
			t.Errorf("a link in\n%s", actual)
		}
	}
}

func TestShortenFunctionName(t *testing.T) {
	longArguments := strings.Repeat("ns::Shape<1, 2>, ", 5)
	for name, expected := range map[string]string{
		"stage(float*, int)": "stage(float*, int)",
		"void ns::Tile<" + longArguments + "int>::load<4>(int (*)()) const": "ns::Tile::load()",
		"(anonymous namespace)::run(" + longArguments + "int)":              "run()",
	} {
		if actual := shortenFunctionName(name); actual != expected {
			t.Errorf("%s: got %q, expected %q", name, actual, expected)
		}
	}
}

func TestLongMessageListIsTruncated(t *testing.T) {
	if actual := formatMessageList(strings.Fields("a b c d e f g")); actual != "a\nb\nc\nd\ne\n[2 more]" {
		t.Errorf("got %q", actual)
	}
}
