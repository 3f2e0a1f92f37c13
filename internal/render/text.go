// Package render formats reports for terminals, issue trackers, browsers and CI systems.
package render

import (
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/base/english"
)

// A Style holds the layout options for WriteText.
type Style struct {
	// Width is the column at which to wrap. 0 selects defaultWidth, for a file or a pipe.
	Width  int
	Colour bool
	// Verbose adds the evidence, and the commands that reproduce it.
	Verbose bool
	// Dir is the user's working directory. Paths are shortened relative to it.
	Dir string
	// ReportCommand is the command that displays the report again, or "" if the report was not saved.
	ReportCommand string
}

// WriteText writes report for a terminal. The overview of each failure comes first.
func WriteText(w io.Writer, report *bisect.Report, style Style) error {
	report = upgradeReport(report)
	p := newPage(style)
	p.writeParagraph(plainStyle, formatHeadline(report))
	for _, failure := range listFailures(report) {
		p.writeOverview(failure.buildOverview(style.Dir))
	}
	if notes := listNotes(report); len(notes) > 0 {
		p.writeLine("")
		for _, note := range notes {
			p.writeParagraph(plainStyle, note)
		}
	}
	if style.Verbose {
		p.writeDetails(report)
	}
	p.writeLine("")
	if report.Resume != "" {
		p.writeLine("To go on from here: " + SanitizeText(report.Resume))
	}
	if report.CompilerCommand != "" {
		p.writeParagraph(plainStyle, "To find the compiler's commit: "+report.CompilerCommand)
	}
	p.writeParagraph(faintStyle, formatStats(report)+formatDetailsHint(report, style))
	_, err := io.WriteString(w, p.String())
	return err
}

func (p *page) writeOverview(a overview) {
	p.writeLine("")
	gap := p.width - ansi.StringWidth(a.Title) - ansi.StringWidth(a.Location)
	if gap >= 4 && a.Location != "" {
		p.writeLine(p.applyStyle(titleStyle, collapseToLine(a.Title)) + "    " + collapseToLine(a.Location))
	} else {
		p.writeParagraph(titleStyle, a.Title)
		if a.Location != "" {
			p.writeLabelled("Where", a.Location)
		}
	}
	for _, row := range a.Rows {
		label := row.Label
		for _, statement := range row.Statements {
			p.writeLabelled(label, statement.Text)
			if statement.Link != "" {
				p.writeLabelled("", statement.Link)
			}
			label = ""
		}
	}
	if a.Code != "" {
		p.writeLine("")
		for line := range strings.Lines(SanitizeText(a.Code)) {
			p.writeLine("    " + strings.TrimSuffix(line, "\n"))
		}
	}
}

func (p *page) writeDetails(report *bisect.Report) {
	for _, failure := range listFailures(report) {
		p.writeLine("")
		p.writeParagraph(boldStyle, fmt.Sprintf("Evidence for failure %d", failure.number))
		p.writeEvidence(failure)
		p.writeLine("")
		p.writeParagraph(boldStyle, fmt.Sprintf("Commands that repeat failure %d", failure.number))
		p.writeRepeatCommands(failure)
	}
	if len(report.Failures) > 0 {
		p.writeLine("")
		p.writeParagraph(plainStyle, legend)
	}
}

func formatStats(report *bisect.Report) string {
	stats := report.Stats
	if stats.Cached > 0 {
		return fmt.Sprintf("%s and %s in %.1f s.",
			english.FormatCount(stats.Builds, "build"), english.FormatCount(stats.Cached, "cache hit"), stats.Seconds)
	}
	return fmt.Sprintf("%s in %.1f s.", english.FormatCount(stats.Builds, "build"), stats.Seconds)
}

func formatDetailsHint(report *bisect.Report, style Style) string {
	switch {
	case len(report.Failures) == 0:
		return ""
	case style.ReportCommand == "" && style.Verbose:
		return ""
	case style.ReportCommand == "":
		return " Add --verbose to see the evidence."
	case style.Verbose:
		return " For every build's log: " + style.ReportCommand + " --html report.html"
	}
	return " For the evidence: " + style.ReportCommand + " --verbose"
}

func listNotes(report *bisect.Report) []string {
	if report.Baseline.Assumed == "" {
		return report.Notes
	}
	assumption := "With no build command given, the code was " + report.Baseline.Assumed + "."
	return append([]string{assumption}, report.Notes...)
}

// SanitizeText removes carriage returns from text, and replaces the other control characters except newline and tab, so
// that untrusted output cannot send escape sequences to a terminal.
func SanitizeText(text string) string {
	return strings.Map(func(r rune) rune {
		if r == '\r' {
			return -1
		} else if unicode.IsControl(r) && r != '\n' && r != '\t' || unicode.Is(unicode.Bidi_Control, r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

func formatHeadline(report *bisect.Report) string {
	baseline := ""
	if report.Baseline.Toolchain != "" {
		baseline = " with " + report.Baseline.Toolchain
	}
	if report.Baseline.Revision != "" {
		baseline += " at commit " + english.AbbreviateHash(report.Baseline.Revision)
	}
	count := english.FormatCount(len(report.Failures), "failure")
	if len(report.Failures) > 1 {
		count = english.FormatCount(len(report.Failures), "separate failure")
	}
	name := report.Repro
	if name == "." && report.Status != bisect.Stopped {
		name = "This directory"
	}
	switch report.Status {
	case bisect.NotReproduced:
		if report.Fix != "" {
			return fmt.Sprintf("%s confirms nothing: even without %s, nothing fails%s.", name, report.Fix, baseline)
		}
		return fmt.Sprintf("%s does not reproduce%s.", name, baseline)
	case bisect.NoRepro:
		return name + " has no repro that can be built."
	case bisect.Inconclusive:
		return name + " could be neither reproduced nor ruled out."
	case bisect.Fixed:
		return fmt.Sprintf("%s is fixed by %s. Without that it has %s%s.", name, report.Fix, count, baseline)
	case bisect.NotFixed:
		return fmt.Sprintf("%s is not fixed by %s.", name, report.Fix)
	case bisect.Stopped:
		return fmt.Sprintf("The search of %s was stopped early. It had found %s%s.", name, count, baseline)
	default:
		return fmt.Sprintf("%s has %s%s.", name, count, baseline)
	}
}
