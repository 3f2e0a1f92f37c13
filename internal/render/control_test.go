package render

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/base/secret"
	"github.com/rbisect/rbisect/plugins"
)

const controlCharacters = "\x1b\a\r\x7f\u009b\u202e"

func TestNoFormatHasControlCharacters(t *testing.T) {
	report := makeReport()
	report.Notes, report.Resume, report.CompilerCommand = []string{"note"}, "resume", "command"
	failure := &report.Failures[0]
	failure.Excerpt, failure.Command, failure.FollowOn = "excerpt", "command", []string{"error"}
	failure.Reduced = &bisect.Reduced{Build: "build", Sources: []bisect.Source{{Name: "t.c", Text: "text"}}}
	failure.Axes["choice"] = parsePoints("a:bad b:good")
	axisNames := failure.AxisNames()
	opt := failure.Axes["opt"]
	opt.Repeat = []plugins.Repeat{{Point: "O0", Verdict: plugins.Bad, Command: "command"}}
	failure.Axes["opt"] = opt
	*report = secret.MapStrings(*report, func(text string) string {
		if slices.Contains(axisNames, text) && text != "choice" {
			return text
		}
		return controlCharacters + text
	})

	var encodedJSON strings.Builder
	var decodedReport bisect.Report
	err := json.NewEncoder(EscapeJSONControls(&encodedJSON)).Encode(report)
	if err := errors.Join(err, json.Unmarshal([]byte(encodedJSON.String()), &decodedReport)); err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(decodedReport.Notes, report.Notes) {
		t.Errorf("the notes decode as %q", decodedReport.Notes)
	}
	suites := []Suite{{Repro: report.Repro, Report: report}, {Err: errors.New(controlCharacters)}}
	for format, output := range map[string]string{
		"text":     renderText(t, report, Style{Verbose: true}),
		"Markdown": FormatMarkdown(report, CommentLimit),
		"JSON":     encodedJSON.String(),
		"JUnit":    string(FormatJUnit(suites)),
	} {
		for line := range strings.Lines(output) {
			if strings.ContainsAny(line, controlCharacters) {
				t.Errorf("the %s has a control character in %q", format, line)
			}
		}
	}
}
