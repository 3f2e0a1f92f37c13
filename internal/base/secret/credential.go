package secret

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

const (
	// minUniqueLength is the length from which a value is redacted wherever it appears. A shorter value could be
	// unrelated text, so it is redacted only after its key.
	minUniqueLength = 8
	// minTruncatedLength is the shortest prefix of a value that is redacted before an ellipsis, except after its key.
	minTruncatedLength = 6
	// userInfoKey is the key of a URL's user-info.
	userInfoKey = "://"
)

// A credential is one secret value.
type credential struct {
	// key precedes the value in the input: the name of a variable, option or flag, or userInfoKey.
	key string
	// variable is the shell variable that replaces the value.
	variable string
	value    string
	pattern  *regexp.Regexp
}

// A match is the byte range of a credential in a text.
type match struct {
	start, end int
	// variable is "" for a credential that was recognized only by its syntax.
	variable string
	// followsKey gives the match priority over others of the same range.
	followsKey bool
}

// compileValuePattern returns a pattern that matches value verbatim, or with shell, JSON or URL escaping.
func compileValuePattern(value string) *regexp.Regexp {
	var pattern strings.Builder
	for index, char := range value {
		literal := regexp.QuoteMeta(string(char))
		switch {
		case isWordByteAt(value, index) || char >= utf8.RuneSelf:
			pattern.WriteString(literal)
		case char == '\'':
			pattern.WriteString(`(?:'\\''\\'\\'''\\''|'\\''|'"'"'|\\*'|%27)`)
		case char == '\n':
			pattern.WriteString(`(?:\s+|\\n)`)
		default:
			fmt.Fprintf(&pattern, `(?:\\*%s|(?i:%%%02x))`, literal, char)
		}
	}
	return regexp.MustCompile(pattern.String())
}

var (
	keySeparator = regexp.MustCompile(`(?:(?::[A-Z]+)?=|['"]?: |\s)['"\\]*$`)
	lettersOnly  = regexp.MustCompile(`^[A-Za-z]{1,15}$`)
)

// isAfterKey reports whether prefix ends with the credential's key and a separator.
func (c credential) isAfterKey(prefix string) bool {
	const maxSeparatorLength = 32
	if c.key == userInfoKey {
		return strings.HasSuffix(prefix, userInfoKey)
	}
	prefix = prefix[max(0, len(prefix)-len(c.key)-maxSeparatorLength):]
	bounds := keySeparator.FindStringIndex(prefix)
	return c.key != "" && bounds != nil && strings.HasSuffix(prefix[:bounds[0]], c.key)
}

// findAll returns the occurrences of the credential in text.
func (c credential) findAll(text string) (matches []match) {
	for _, bounds := range c.pattern.FindAllStringIndex(text, -1) {
		start, end := bounds[0], bounds[1]
		followsKey := c.isAfterKey(text[:start]) && !isWordByteAt(text, end)
		isInsideWord := isWordByteAt(text, start-1) || isWordByteAt(text, end)
		isUnique := len(c.value) >= minUniqueLength && (!isInsideWord || !lettersOnly.MatchString(c.value))
		if c.key == userInfoKey {
			followsKey, isUnique = followsKey && strings.HasPrefix(text[end:], "@"), false
		}
		if (followsKey || isUnique) && !strings.HasSuffix(text[:start], "${") {
			matches = append(matches, match{start, end, c.variable, followsKey})
		}
	}
	return matches
}

// findTruncated returns the prefixes of the credential that precede an ellipsis in text. Long messages and commands
// are truncated before they are redacted.
func (c credential) findTruncated(text string) (matches []match) {
	const ellipsis = "..."
	for offset := 0; ; {
		index := strings.Index(text[offset:], ellipsis)
		if index < 0 {
			return matches
		}
		end := offset + index
		offset = end + len(ellipsis)
		for length := min(len(c.value)-1, end); length > 0; length-- {
			start := end - length
			if text[start:end] == c.value[:length] && (length >= minTruncatedLength || c.isAfterKey(text[:start])) {
				matches = append(matches, match{start: start, end: end, variable: c.variable})
				break
			}
		}
	}
}
