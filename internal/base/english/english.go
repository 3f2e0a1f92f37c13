// Package english formats lists, counts and excerpts for messages.
package english

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// JoinAnd joins items as "a, b and c".
func JoinAnd(items []string) string { return joinItems(items, " and ") }

// JoinOr joins items as "a, b or c".
func JoinOr(items []string) string { return joinItems(items, " or ") }

func joinItems(items []string, lastSeparator string) string {
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:len(items)-1], ", ") + lastSeparator + items[len(items)-1]
}

// FormatCount returns n and noun, as in "1 commit" or "2 commits".
func FormatCount(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// TruncateText shortens text to at most limit runes, ending in "...".
func TruncateText(text string, limit int) string {
	if runes := []rune(text); len(runes) > limit {
		return string(runes[:limit-3]) + "..."
	}
	return text
}

// FormatLastLines returns the last n lines of output, indented, to append to the first line of an error.
func FormatLastLines(output string, n int) string {
	lines := strings.Split(strings.TrimSpace(output), "\n")
	if lines[0] == "" {
		return ""
	}
	return "\n    " + strings.Join(lines[max(0, len(lines)-n):], "\n    ")
}

// FormatSentence capitalizes message and terminates it with a period.
func FormatSentence(message string) string {
	firstRune, size := utf8.DecodeRuneInString(message)
	return string(unicode.ToUpper(firstRune)) + strings.TrimSuffix(message[size:], ".") + "."
}

// AbbreviateHash returns the first 9 characters of the hash commit.
func AbbreviateHash(commit string) string { return commit[:min(len(commit), 9)] }

// ExtractFirstLine returns the first line of text, truncated to 140 runes, for quoting in another message.
func ExtractFirstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return TruncateText(line, 140)
}

// DescribeVerdict returns a verb phrase for verdict, as in "gfx1010 fails in another way".
func DescribeVerdict[V ~string](verdict V) string {
	switch verdict {
	case "other":
		return "fails in another way"
	case "untestable":
		return "cannot be tested"
	}
	return "is " + string(verdict)
}
