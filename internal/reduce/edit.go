package reduce

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/reduce/syntax"
)

// An edit is a group of changes that must be applied together, such as removing a parameter and its arguments.
type edit []change

// A change replaces the tokens in Span with replacement.
type change struct {
	syntax.Span
	replacement []syntax.Token
}

func removeTokens(start, end int) change {
	return change{Start: start, End: end}
}

func replaceTokens(start, end int, replacement []syntax.Token) change {
	return change{syntax.Span{Start: start, End: end}, replacement}
}

// keepOnly returns the edit that removes all of outer except part.
func keepOnly(outer, part syntax.Span) edit {
	return edit{removeTokens(outer.Start, part.Start), removeTokens(part.End, outer.End)}
}

func getTokens(source *syntax.Source, span syntax.Span) []syntax.Token {
	return source.Tokens[span.Start:span.End]
}

// computeGain returns the weight that e removes from source.
func (e edit) computeGain(source *syntax.Source) (gain int) {
	for _, c := range e {
		if c.Start < 0 || c.Start > c.End || c.End > len(source.Tokens) {
			return 0 // the edit is based on an incorrect parse
		}
		gain += weighTokens(getTokens(source, c.Span)) - weighTokens(c.replacement)
	}
	return gain
}

// makeKey identifies e by its tokens and their neighbours, so that the key is stable under edits elsewhere in source.
func (e edit) makeKey(source *syntax.Source) string {
	const neighbourCount = 3
	var key strings.Builder
	for _, c := range e {
		for i := c.Start - neighbourCount; i < c.End+neighbourCount; i++ {
			if i == c.Start || i == c.End {
				key.WriteByte(0)
			}
			key.WriteString(source.Text(i))
		}
		for _, token := range c.replacement {
			key.WriteString(token.Text)
		}
	}
	return key.String()
}

// applyEdits returns the tokens of source after edits. It skips a change that is nested in another.
func applyEdits(source *syntax.Source, edits []edit) []syntax.Token {
	changes := slices.Concat(edits...)
	slices.SortStableFunc(changes, func(a, b change) int { return cmp.Or(a.Start-b.Start, b.End-a.End) })
	tokens := make([]syntax.Token, 0, len(source.Tokens))
	nextIndex, needsSpace := 0, false
	appendTokens := func(newTokens []syntax.Token) {
		if len(newTokens) > 0 {
			// The token after a removal inherits the space before the removal, unless it now opens a call.
			n := len(tokens)
			opensCall := n > 0 && newTokens[0].Text == "(" &&
				tokens[n-1].Kind == syntax.Identifier && tokens[n-1].Text != "return"
			tokens = append(tokens, newTokens...)
			tokens[n].Space, needsSpace = tokens[n].Space || needsSpace && !opensCall, false
		}
	}
	for _, c := range changes {
		if c.Start >= nextIndex && c.Len() > 0 {
			appendTokens(source.Tokens[nextIndex:c.Start])
			needsSpace = needsSpace || source.Tokens[c.Start].Space
			if replacement := slices.Clone(c.replacement); len(replacement) > 0 {
				replacement[0].Space = false
				appendTokens(replacement)
			}
		}
		if c.Len() > 0 {
			nextIndex = max(nextIndex, c.End)
		}
	}
	appendTokens(source.Tokens[nextIndex:])
	return removeDanglingCommas(tokens)
}

var (
	listOpeners     = syntax.NewSet("( < { : ::")
	listTerminators = syntax.NewSet(", ) > } : ;")
)

// removeDanglingCommas removes the commas that are left when an edit removes a list element.
func removeDanglingCommas(tokens []syntax.Token) []syntax.Token {
	keptTokens := tokens[:0]
	for i, token := range tokens {
		if token.Text == "," && i+1 < len(tokens) && len(keptTokens) > 0 && keptTokens[len(keptTokens)-1].Text != "operator" {
			nextText := tokens[i+1].Text
			if listOpeners[keptTokens[len(keptTokens)-1].Text] {
				tokens[i+1].Space = tokens[i+1].Space && keptTokens[len(keptTokens)-1].Text == ":"
				continue
			} else if listTerminators[nextText] {
				continue
			}
		}
		keptTokens = append(keptTokens, token)
	}
	return keptTokens
}
