package render

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

const (
	// Lines longer than maxWidth are hard to read, however wide the terminal is.
	minWidth, defaultWidth, maxWidth = 40, 100, 120
	labelWidth                       = 12
)

var (
	plainStyle, boldStyle, faintStyle = ansi.Style{}, ansi.Style{}.Bold(), ansi.Style{}.Faint()
	titleStyle                        = ansi.Style{}.Bold().ForegroundColor(ansi.Red)
	labelStyle                        = ansi.Style{}.ForegroundColor(ansi.Cyan)
)

// A page accumulates the lines of a text report.
type page struct {
	strings.Builder
	width    int
	useColor bool
}

func newPage(style Style) *page {
	return &page{width: min(max(cmp.Or(style.Width, defaultWidth), minWidth), maxWidth), useColor: style.Colour}
}

// writeLine writes text, which the caller must have passed through SanitizeText.
func (p *page) writeLine(text string) { p.WriteString(strings.TrimRight(text, " ") + "\n") }

func (p *page) applyStyle(style ansi.Style, text string) string {
	if !p.useColor || len(style) == 0 || strings.TrimSpace(text) == "" {
		return text
	}
	return style.Styled(text)
}

func (p *page) writeParagraph(style ansi.Style, text string) {
	for _, line := range wrapText(text, p.width, maxWidth) {
		p.writeLine(p.applyStyle(style, line))
	}
}

// writeLabelled writes label in the left column, and text wrapped in the right column.
func (p *page) writeLabelled(label, text string) {
	const indent = 2 + labelWidth
	for _, line := range wrapText(text, p.width-indent, maxWidth-indent) {
		p.writeLine("  " + p.applyStyle(labelStyle, fmt.Sprintf("%-*s", labelWidth, collapseToLine(label)+" ")) + line)
		label = ""
	}
}

func collapseToLine(text string) string { return strings.Join(strings.Fields(SanitizeText(text)), " ") }

// wrapText breaks text only at spaces, so that a flag, a path or a URL can be copied intact. It splits a token only if
// the token is wider than maxTokenWidth.
func wrapText(text string, width, maxTokenWidth int) (lines []string) {
	for paragraph := range strings.SplitSeq(SanitizeText(text), "\n") {
		line := ""
		for field := range strings.FieldsSeq(paragraph) {
			for token := range strings.SplitSeq(ansi.Hardwrap(field, maxTokenWidth, false), "\n") {
				if line != "" && ansi.StringWidth(line)+1+ansi.StringWidth(token) > width {
					lines, line = append(lines, line), ""
				}
				line = strings.TrimPrefix(line+" "+token, " ")
			}
		}
		lines = append(lines, line)
	}
	return lines
}
