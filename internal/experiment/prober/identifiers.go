package prober

import (
	"regexp"
	"strings"

	"github.com/rbisect/rbisect/internal/probe"
)

var (
	identifierPattern      = regexp.MustCompile(`\b[A-Za-z_]\w*`)
	quotedSymbolPattern    = regexp.MustCompile(`'[^']+'|symbol: .*`)
	stringOrCommentPattern = regexp.MustCompile(`"(\\.|[^"\\])*"|//.*`)
)

// listNearbyIdentifiers returns the identifiers in the message of problem, and then those near line in source, by
// increasing distance. It stops at an empty line, which approximates the boundary of the failing function.
func listNearbyIdentifiers(problem probe.Problem, source string, line int) []string {
	const maxIdentifiers, maxDistance = 40, 12
	var code []string
	for _, symbol := range quotedSymbolPattern.FindAllString(problem.Message, -1) {
		code = append(code, strings.TrimPrefix(symbol, "symbol:"))
	}
	code = append(code, problem.SourceLine)
	lines := strings.Split(source, "\n")
	isCode := func(i int) bool { return 0 <= i && i < len(lines) && strings.TrimSpace(lines[i]) != "" }
	continuesAbove, continuesBelow := line > 0, line > 0
	for distance := range maxDistance {
		continuesAbove = continuesAbove && isCode(line-1-distance)
		if continuesAbove {
			code = append(code, lines[line-1-distance])
		}
		continuesBelow = continuesBelow && isCode(line+distance)
		if continuesBelow {
			code = append(code, lines[line+distance])
		}
	}
	var identifiers []string
	for _, text := range code {
		text = stringOrCommentPattern.ReplaceAllString(text, " ")
		identifiers = appendDistinct(identifiers, identifierPattern.FindAllString(text, -1))
	}
	return identifiers[:min(len(identifiers), maxIdentifiers)]
}
