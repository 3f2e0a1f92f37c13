package probe

import (
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/english"
)

// A TextKind is a kind of text that is searched for patterns.
type TextKind string

// The values of TextKind.
const (
	Asm    TextKind = "asm"
	IR     TextKind = "ir"
	Output TextKind = "output"
)

// A Match is the first line that matched Pattern.
type Match struct {
	In      TextKind  `json:"In"`
	Pattern string    `json:"Pattern"`
	Line    string    `json:"Line"`
	Process ProcessID `json:"Site,omitzero"`
}

// A Matcher finds the first matching line for each of a list of patterns.
type Matcher struct {
	Matches []Match

	kind              TextKind
	process           ProcessID
	unmatchedPatterns []*regexp.Regexp
}

// NewMatcher returns a Matcher that labels its matches with kind and process. It panics if one of patterns is not a
// valid regular expression.
func NewMatcher(kind TextKind, process ProcessID, patterns []string) *Matcher {
	m := &Matcher{kind: kind, process: process}
	for _, pattern := range patterns {
		m.unmatchedPatterns = append(m.unmatchedPatterns, regexp.MustCompile(pattern))
	}
	return m
}

// Add tests line against the patterns that have not matched yet.
func (m *Matcher) Add(line []byte) {
	m.unmatchedPatterns = slices.DeleteFunc(m.unmatchedPatterns, func(pattern *regexp.Regexp) bool {
		found := pattern.Match(line)
		if found {
			text := english.TruncateText(strings.TrimSpace(string(line)), 300)
			m.Matches = append(m.Matches, Match{m.kind, pattern.String(), text, m.process})
		}
		return found
	})
}
