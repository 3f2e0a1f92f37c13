// Package secret finds credentials, and removes them from output that users share.
//
// A credential is the value of a variable, option or flag whose name denotes one, the user-info of a URL, or a string
// in a well-known token format. docs/report.md describes the rules for users.
package secret

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"sync"
)

// Placeholder replaces a credential that has no name.
const Placeholder = "REDACTED"

// A Redactor removes the credentials that were added to it, and those that are recognizable by their syntax.
// The zero value is ready to use. It is safe for concurrent use.
type Redactor struct {
	// RedactPrefixes also redacts a credential that was truncated with an ellipsis. It must be false if an adversary
	// controls the text and reads the result, which would let them guess a credential one character at a time.
	RedactPrefixes bool

	mutex       sync.Mutex
	credentials []credential
}

// NewEnvironmentRedactor returns a Redactor with the credentials in the environment variables of this process.
func NewEnvironmentRedactor() *Redactor {
	r := &Redactor{}
	r.AddArguments(os.Environ()...)
	return r
}

// RedactText replaces each credential in text with ${NAME}, or with Placeholder if it has no name.
func (r *Redactor) RedactText(text string) string {
	return replaceMatches(text, r.findAll(text), func(m match) string {
		if m.variable == "" {
			return Placeholder
		}
		return "${" + m.variable + "}"
	})
}

// RedactCommand is Redact for a shell command. It quotes each ${NAME} so that the shell expands it, and returns the
// names of those variables.
func (r *Redactor) RedactCommand(command string) (redactedCommand string, variables []string) {
	redactedCommand = replaceMatches(command, r.findAll(command), func(m match) string {
		if m.variable == "" {
			return Placeholder
		}
		variables = append(variables, m.variable)
		reference := "${" + m.variable + "}"
		switch findOpenQuote(command[:m.start]) {
		case '"':
			return reference
		case '\'':
			return `'"` + reference + `"'`
		}
		return `"` + reference + `"`
	})
	return redactedCommand, variables
}

// findOpenQuote returns the quote character that is open at the end of a shell command's prefix, or 0.
func findOpenQuote(prefix string) (quote byte) {
	for i := 0; i < len(prefix); i++ {
		switch char := prefix[i]; {
		case char == '\\' && quote != '\'':
			i++
		case char == quote:
			quote = 0
		case quote == 0 && (char == '\'' || char == '"'):
			quote = char
		}
	}
	return quote
}

// MaskContent overwrites each credential in a file's content with the letter x. It preserves lengths and line breaks,
// so that a source, a patch or an object file remains valid. It does not modify content.
func (r *Redactor) MaskContent(content []byte) []byte {
	matches := r.findAll(string(content))
	if len(matches) == 0 {
		return content
	}
	maskedContent := slices.Clone(content)
	for _, m := range matches {
		for i := m.start; i < m.end; i++ {
			if maskedContent[i] != '\n' {
				maskedContent[i] = 'x'
			}
		}
	}
	return maskedContent
}

func (r *Redactor) listCredentials() []credential {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.credentials // r.credentials is append-only, so it needs no copy
}

// findAll returns the credentials in text, sorted by offset. Overlapping matches are merged.
func (r *Redactor) findAll(text string) []match {
	var matches []match
	for _, c := range r.listCredentials() {
		matches = append(matches, c.findAll(text)...)
		if r.RedactPrefixes {
			matches = append(matches, c.findTruncated(text)...)
		}
	}
	matches = slices.Concat(matches, findUserInfo(text), findQueryCredentials(text), findTokenFormats(text))
	computeRank := func(m match) int {
		if m.followsKey {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(matches, func(a, b match) int {
		return cmp.Or(a.start-b.start, b.end-a.end, computeRank(a)-computeRank(b))
	})
	var mergedMatches []match
	for _, m := range matches {
		if lastIndex := len(mergedMatches) - 1; lastIndex >= 0 && m.start < mergedMatches[lastIndex].end {
			mergedMatches[lastIndex].end = max(mergedMatches[lastIndex].end, m.end)
		} else {
			mergedMatches = append(mergedMatches, m)
		}
	}
	return mergedMatches
}

// replaceMatches replaces matches, which are sorted and disjoint, with the results of getReplacement.
func replaceMatches(text string, matches []match, getReplacement func(match) string) string {
	if len(matches) == 0 {
		return text
	}
	var result strings.Builder
	offset := 0
	for _, m := range matches {
		result.WriteString(text[offset:m.start])
		result.WriteString(getReplacement(m))
		offset = m.end
	}
	return result.String() + text[offset:]
}
