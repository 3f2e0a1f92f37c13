package syntax

// A Source is a list of tokens with matched brackets.
type Source struct {
	Tokens []Token
	// matchingIndexes holds the index of each bracket's counterpart, and -1 for any other token.
	matchingIndexes []int
}

// A Span is the half-open range of token indexes [Start, End).
type Span struct{ Start, End int }

// Len returns the number of tokens.
func (s Span) Len() int { return s.End - s.Start }

var openerByCloser = map[string]string{")": "(", "]": "[", "}": "{"}

// Parse matches the brackets in tokens. It treats "<" as a bracket if it directly follows an identifier or follows
// "template", and a ">" occurs before the end of the statement or of the enclosing bracket.
func Parse(tokens []Token) *Source {
	s := &Source{Tokens: tokens, matchingIndexes: make([]int, len(tokens))}
	var open []int
	top := func() string {
		if len(open) == 0 {
			return ""
		}
		return tokens[open[len(open)-1]].Text
	}
	pairBrackets := func(closeIndex int) {
		openIndex := open[len(open)-1]
		open, s.matchingIndexes[openIndex], s.matchingIndexes[closeIndex] = open[:len(open)-1], closeIndex, openIndex
	}
	for i, token := range tokens {
		s.matchingIndexes[i] = -1
		switch text := token.Text; {
		case token.Kind != Punct:
		case text == "(" || text == "[" || text == "{":
			open = append(open, i)
		case text == "<" && (s.Text(i-1) == "template" || i > 0 && tokens[i-1].IsName() && !token.Space):
			open = append(open, i)
		case text == ">" && top() == "<":
			pairBrackets(i)
		case text == ";" || openerByCloser[text] != "":
			for top() == "<" {
				open = open[:len(open)-1]
			}
			if text != ";" && top() == openerByCloser[text] {
				pairBrackets(i)
			}
		}
	}
	return s
}

// At returns the token at index i, or an empty punctuator if i is out of range.
func (s *Source) At(i int) Token {
	if i < 0 || i >= len(s.Tokens) {
		return Token{Kind: Punct}
	}
	return s.Tokens[i]
}

// Text returns the text of the token at index i, or "" if i is out of range.
func (s *Source) Text(i int) string { return s.At(i).Text }

// MatchingBracket returns the index of the bracket that matches the token at i, or -1.
func (s *Source) MatchingBracket(i int) int {
	if i < 0 || i >= len(s.matchingIndexes) {
		return -1
	}
	return s.matchingIndexes[i]
}

// IsOpeningBracket reports whether the token at i is the opening bracket of a matched pair, and its text is bracket.
func (s *Source) IsOpeningBracket(i int, bracket string) bool {
	return s.MatchingBracket(i) > i && s.Text(i) == bracket
}

// NextIndex returns the index after the token at i, or after the matching bracket if that token opens one.
func (s *Source) NextIndex(i int) int { return max(i, s.MatchingBracket(i)) + 1 }

// InnerSpan returns the span between the bracket at index open and its matching bracket.
func (s *Source) InnerSpan(open int) Span { return Span{open + 1, s.MatchingBracket(open)} }

// FindToken returns the index of the first token in span that is outside all brackets and equals one of texts, or
// span.End.
func (s *Source) FindToken(span Span, texts ...string) int {
	for i := span.Start; i < span.End; i = s.NextIndex(i) {
		for _, text := range texts {
			if s.Text(i) == text {
				return i
			}
		}
	}
	return span.End
}

// SplitSpan splits span at the separators that are outside all brackets. It omits empty parts.
func (s *Source) SplitSpan(span Span, separators ...string) (parts []Span) {
	for span.Start < span.End {
		end := s.FindToken(span, separators...)
		if end > span.Start {
			parts = append(parts, Span{span.Start, end})
		}
		span.Start = end + 1
	}
	return parts
}

// IsBlock reports whether the token at open is a brace that encloses declarations or statements, not an initializer
// list.
func (s *Source) IsBlock(open int) bool {
	if !s.IsOpeningBracket(open, "{") {
		return false
	}
	innerSpan := s.InnerSpan(open)
	if innerSpan.Len() == 0 {
		return s.Text(open-1) == ")" || s.Text(open-1) == "const" || s.Text(open-2) == "namespace"
	}
	for i := innerSpan.Start; i < innerSpan.End; i = s.NextIndex(i) {
		if s.Text(i) == ";" || s.At(i).Kind == Directive || s.NextIndex(i) == innerSpan.End && s.IsBlock(i) {
			return true
		}
	}
	return false
}

// FindOperandEnd returns the end index of the operand that starts at i, including its prefix operators, calls and
// member accesses.
func (s *Source) FindOperandEnd(i int) int {
	for prefixes[s.Text(i)] {
		i++
	}
	isCast := s.IsOpeningBracket(i, "(") && s.At(s.NextIndex(i)).Kind != Punct && s.At(s.NextIndex(i)).Kind != Directive
	switch {
	case isCast:
		return s.FindOperandEnd(s.NextIndex(i))
	case s.At(i).Kind == Punct && s.MatchingBracket(i) < i:
		return i
	}
	for i = s.NextIndex(i); ; {
		switch text := s.Text(i); {
		case s.MatchingBracket(i) > i && (text != "{" || !s.IsBlock(i) || s.Text(i-1) == ")" || s.Text(i-1) == "]"):
			i = s.NextIndex(i)
		case memberOperators[text] && s.At(i+1).Kind == Identifier:
			i += 2
		case text == "++" || text == "--" || s.Text(i-1) == "template" || s.At(i).Kind == Literal:
			i++
		default:
			return min(i, len(s.Tokens))
		}
	}
}

// FindOperandStart returns the start index of the operand that ends at end, excluding its prefix operators.
func (s *Source) FindOperandStart(end int) int {
	for end > 0 {
		lastIndex := end - 1
		if openIndex := s.MatchingBracket(lastIndex); openIndex >= 0 && openIndex < lastIndex {
			end = openIndex
			if !s.EndsOperand(openIndex - 1) {
				break
			}
			continue
		}
		if s.At(lastIndex).Kind == Punct {
			break
		}
		if !memberOperators[s.Text(lastIndex-1)] || !s.EndsOperand(lastIndex-2) {
			return lastIndex
		}
		end = lastIndex - 1
	}
	return end
}

// EndsOperand reports whether the token at i can be the last token of an operand.
func (s *Source) EndsOperand(i int) bool {
	token := s.At(i)
	return token.IsName() || token.Kind == Number || token.Kind == Literal || s.MatchingBracket(i) >= 0 &&
		s.MatchingBracket(i) < i
}

var (
	prefixes        = NewSet("+ - ! ~ * & ++ -- :: typename")
	memberOperators = NewSet(". -> ::")
)
