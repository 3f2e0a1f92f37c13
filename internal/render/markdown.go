package render

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/base/english"
)

// CommentLimit is the maximum size of a comment in bytes. It is below GitHub's 65,536 characters, the lowest limit of
// any tracker.
const CommentLimit = 60_000

var (
	markupPattern = regexp.MustCompile("[\\\\`*_\\[\\]<>|~$&#]")
	// referencePattern matches the text that trackers convert to a mention or a link, even after a backslash.
	referencePattern = regexp.MustCompile(`[@#!%~&$^:]|(?i:\bgh-|\bwww\b)|\b[A-Z]{2,}-`)
	backticksPattern = regexp.MustCompile("`+")
)

// escapeMarkdown escapes text for one line of a comment. It inserts a zero-width space to disable each reference.
func escapeMarkdown(text string) string {
	text = strings.Join(strings.Fields(SanitizeText(text)), " ")
	var out strings.Builder
	copiedLength := 0
	for _, match := range referencePattern.FindAllStringIndex(text, -1) {
		// A match before a space, or a colon in "std::", is not a reference, and stays unchanged so that it can be
		// copied.
		remainingText := text[match[1]:]
		isReference := remainingText != "" && remainingText[0] != ' ' &&
			!strings.Contains(text[max(0, match[0]-1):match[1]+1], "::") &&
			(text[match[1]-1] != '-' || remainingText[0] >= '0' && remainingText[0] <= '9')
		if isReference {
			out.WriteString(text[copiedLength:match[1]] + "\u200b")
			copiedLength = match[1]
		}
	}
	return markupPattern.ReplaceAllString(out.String()+text[copiedLength:], `\$0`)
}

// formatCodeBlock returns text in a code block whose fence is longer than any in text. It also indents each line,
// because GitLab executes a line that starts with a slash and does not always recognize a fence.
func formatCodeBlock(text string) string {
	fence := "```"
	for _, run := range backticksPattern.FindAllString(text, -1) {
		if len(run) >= len(fence) {
			fence = run + "`"
		}
	}
	block := fence + "text\n" + strings.TrimRight(SanitizeText(text), "\n") + "\n" + fence
	return " " + strings.ReplaceAll(block, "\n", "\n ") + "\n"
}

func formatCollapsed(summary, text string) string {
	return fmt.Sprintf("<details><summary>%s</summary>\n\n%s\n</details>\n\n", summary, formatCodeBlock(text))
}

// FormatMarkdown formats report as an issue comment of at most limit bytes: the overviews first, then as many collapsed
// evidence sections as fit.
func FormatMarkdown(report *bisect.Report, limit int) string {
	report = upgradeReport(report)
	var out strings.Builder
	fmt.Fprintf(&out, "**%s**\n\n", escapeMarkdown(english.TruncateText(formatHeadline(report), maxStatementLength)))
	var parts []string
	for _, failure := range listFailures(report) {
		parts = append(parts, formatMarkdownOverview(failure.buildOverview("")))
	}
	for _, note := range listNotes(report) {
		parts = append(parts, "Note: "+escapeMarkdown(english.TruncateText(note, maxStatementLength))+"\n\n")
	}
	for _, section := range []struct {
		title string
		write func(*page, failureReport)
	}{
		{"Evidence for failure %d", (*page).writeEvidence},
		{"Commands that repeat failure %d", (*page).writeRepeatCommands},
	} {
		for _, failure := range listFailures(report) {
			p := newPage(Style{})
			section.write(p, failure)
			parts = append(parts, formatCollapsed(fmt.Sprintf(section.title, failure.number), p.String()))
		}
	}
	const truncationNotice = "Some of the evidence is left out, because a comment has no room for it.\n"
	isComplete := true
	for _, part := range parts {
		if out.Len()+len(part)+len(truncationNotice) <= limit {
			out.WriteString(part)
		} else {
			isComplete = false
		}
	}
	if !isComplete {
		out.WriteString(truncationNotice)
	}
	return out.String()
}

const maxStatementLength = 700

func formatMarkdownOverview(a overview) string {
	var text strings.Builder
	text.WriteString("#### " + escapeMarkdown(a.Title) + "\n\n")
	if a.Location != "" {
		a.Rows = append([]row{{"Where", newStatements("%s", a.Location)}}, a.Rows...)
	}
	for _, row := range a.Rows {
		var statements []string
		for _, statement := range row.Statements {
			line := escapeMarkdown(english.TruncateText(statement.Text, maxStatementLength))
			if statement.Link != "" {
				line += " ([link](" + statement.Link + "))"
			}
			statements = append(statements, line)
		}
		text.WriteString("- **" + row.Label + ":** " + strings.Join(statements, " <br>") + "\n")
	}
	if a.Code != "" {
		text.WriteString("\nThe reduced repro:\n\n" + formatCodeBlock(a.Code))
	}
	return text.String() + "\n"
}

// FormatMarkdownError formats the error that prevented a search, with an optional hint.
func FormatMarkdownError(message, hint string) string {
	if hint != "" {
		message += "\nhint: " + hint
	}
	return "**rbisect could not search this issue.**\n\n" + formatCodeBlock(english.TruncateText(message, 4000))
}

// FormatMarkdownProgress formats the progress of a search.
func FormatMarkdownProgress(trialCount int, latestLines []string) string {
	return fmt.Sprintf(
		"rbisect has reproduced this, and is searching: %s so far.\n\n%s",
		english.FormatCount(trialCount, "trial"),
		formatCollapsed("The latest", english.TruncateText(strings.Join(latestLines, "\n"), 4000)),
	)
}
