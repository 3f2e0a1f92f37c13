package compiler

import (
	"regexp"
	"slices"
	"strings"
)

// Rewrites is an ordered list of regular expression replacements.
type Rewrites []rewrite

type rewrite struct {
	pattern     *regexp.Regexp
	replacement string
}

// NewRewrites compiles pairs, in which each regular expression is followed by its replacement.
func NewRewrites(pairs ...string) Rewrites {
	var rewrites Rewrites
	for pair := range slices.Chunk(pairs, 2) {
		rewrites = append(rewrites, rewrite{regexp.MustCompile(pair[0]), pair[1]})
	}
	return rewrites
}

// RewriteMessage returns message with every replacement applied, and surrounding white space trimmed.
func (rewrites Rewrites) RewriteMessage(message string) string {
	for _, r := range rewrites {
		message = r.pattern.ReplaceAllString(message, r.replacement)
	}
	return strings.TrimSpace(message)
}
