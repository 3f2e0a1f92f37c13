// Package syntax analyzes C, C++ and their GPU dialects as far as reduction requires: tokens, brackets, and the extent
// of each declaration or statement. It is not a full parser. A wrong heuristic only costs a build, because a compiler
// validates every edit.
package syntax

import "strings"

// A Kind is the lexical category of a token.
type Kind uint8

// The values of Kind.
const (
	Identifier Kind = iota // an identifier or a keyword
	Number
	Literal // a string or a character
	Punct
	Directive // a full preprocessor directive
)

// A Token is one lexical element of a source file.
type Token struct {
	Text string
	Kind Kind
	// Space is true if whitespace precedes the token, so that Format can keep the original spacing.
	Space bool
	Line  int // the 1-based line number
}

// operators lists the multi-character punctuators, longest first. It omits ">>", which may close two templates.
var operators = strings.Fields(`<<< <<= >>= <=> ... ->* :: -> ++ -- << <= >= == != && || += -= *= /= %= &= |= ^= .* ##`)

func isIdentifierByte(c byte) bool {
	return c == '_' || c == '$' || c >= 0x80 || isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'z'
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// Lex splits text into tokens, and discards comments.
func Lex(text string) []Token {
	tokens := make([]Token, 0, len(text)/5)
	line, startsLine, hasSpace := 1, true, false
	for len(text) > 0 {
		size := scanWhitespace(text)
		if size > 0 {
			hasSpace, startsLine = true, startsLine || text[0] == '\n'
		} else {
			var kind Kind
			kind, size = scanToken(text, startsLine)
			tokenText := strings.TrimRight(text[:size], " \t\r")
			tokens = append(tokens, Token{Text: tokenText, Kind: kind, Space: hasSpace, Line: line})
			hasSpace, startsLine = false, false
		}
		line, text = line+strings.Count(text[:size], "\n"), text[size:]
	}
	return tokens
}

// scanWhitespace returns the length of the whitespace or comment at the start of text.
func scanWhitespace(text string) int {
	switch {
	case text[0] <= ' ':
		return 1
	case strings.HasPrefix(text, "\\\n"):
		return 2
	case strings.HasPrefix(text, "//"):
		return scanLine(text)
	case strings.HasPrefix(text, "/*"):
		return scanThrough(text, 2, "*/")
	}
	return 0
}

// scanLine returns the length of the first line of text and its continuation lines, without the final newline.
func scanLine(text string) int {
	for i := range len(text) {
		if text[i] == '\n' && !strings.HasSuffix(strings.TrimSuffix(text[:i], "\r"), "\\") {
			return i
		}
	}
	return len(text)
}

func scanThrough(text string, startOffset int, end string) int {
	if index := strings.Index(text[startOffset:], end); index >= 0 {
		return startOffset + index + len(end)
	}
	return len(text)
}

func scanToken(text string, startsLine bool) (Kind, int) {
	switch c := text[0]; {
	case c == '#' && startsLine:
		return Directive, scanLine(text)
	case c == '"' || c == '\'':
		return Literal, scanQuoted(text, 0)
	case isDigit(c) || c == '.' && len(text) > 1 && isDigit(text[1]):
		return Number, scanNumber(text)
	case isIdentifierByte(c):
		return scanIdentifierOrLiteral(text)
	}
	for _, operator := range operators {
		if strings.HasPrefix(text, operator) {
			return Punct, len(operator)
		}
	}
	return Punct, 1
}

func scanIdentifier(text string) int {
	size := 0
	for size < len(text) && isIdentifierByte(text[size]) {
		size++
	}
	return size
}

// scanIdentifierOrLiteral scans an identifier, or a literal with a prefix such as u8 or R.
func scanIdentifierOrLiteral(text string) (Kind, int) {
	size := scanIdentifier(text)
	prefix, isRaw := strings.CutSuffix(text[:size], "R")
	isEncoding := prefix == "" || prefix == "L" || prefix == "u" || prefix == "U" || prefix == "u8"
	if size == len(text) || !isEncoding || text[size] != '"' && text[size] != '\'' {
		return Identifier, size
	} else if delimiter, _, found := strings.Cut(text[size+1:], "("); isRaw && found {
		return Literal, scanThrough(text, size, ")"+delimiter+`"`)
	}
	return Literal, scanQuoted(text, size)
}

// scanQuoted returns the end offset of the literal whose opening quote is at open. An unterminated literal ends at the
// newline.
func scanQuoted(text string, open int) int {
	for i := open + 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '\n':
			return i
		case text[open]:
			return i + 1 + scanIdentifier(text[i+1:])
		}
	}
	return len(text)
}

func scanNumber(text string) int {
	size := 1
	for ; size < len(text); size++ {
		c, previousChar := text[size], text[size-1]|0x20
		isSign := (c == '+' || c == '-') && (previousChar == 'e' || previousChar == 'p')
		isSeparator := c == '\'' && size+1 < len(text) && isIdentifierByte(text[size+1])
		if !isIdentifierByte(c) && c != '.' && !isSign && !isSeparator {
			break
		}
	}
	return size
}

// WouldMerge reports whether a and b would be lexed differently without a space between them.
func WouldMerge(a, b Token) bool {
	if a.Kind != Punct || b.Kind != Punct {
		return a.Kind != Punct && b.Kind != Punct
	}
	joinedText := a.Text + b.Text
	_, size := scanToken(joinedText, false)
	return size != len(a.Text) || scanWhitespace(joinedText) > 0
}

// A Set is a set of token texts.
type Set map[string]bool

// NewSet returns the set of the whitespace-separated tokens in text.
func NewSet(text string) Set {
	set := Set{}
	for token := range strings.FieldsSeq(text) {
		set[token] = true
	}
	return set
}

// The keyword categories that reduction uses.
var (
	// Qualifiers can be removed from a declaration individually.
	Qualifiers = NewSet(`const volatile __volatile__ static inline __inline __inline__ constexpr consteval extern
		register restrict __restrict __restrict__ unsigned signed long short mutable explicit virtual override final
		friend noexcept typename thread_local public private protected __extension__ __host__ __device__ __global__
		__forceinline__`)
	// Annotations are followed by parentheses that are not a parameter list.
	Annotations = NewSet(`__attribute__ __attribute __declspec alignas _Alignas noexcept throw __launch_bounds__
		_Pragma`)
	// Types are the names of the built-in types.
	Types = NewSet(`void bool _Bool char int float double auto _Float16 __fp16 __bf16 __int128 wchar_t`)
	// Controls begin a statement that contains other statements.
	Controls = NewSet(`if else for while do switch try catch`)
	// Classes begin the definition of a type.
	Classes       = NewSet(`struct class union enum`)
	otherKeywords = NewSet(`return break continue goto case default using typedef namespace template operator requires
		static_assert _Static_assert sizeof alignof decltype typeof __typeof__ asm __asm __asm__ new delete concept`)
)

// IsName reports whether t is an identifier and not a keyword.
func (t Token) IsName() bool {
	text := t.Text
	return t.Kind == Identifier && !Qualifiers[text] && !Annotations[text] && !Types[text] &&
		!Controls[text] && !Classes[text] && !otherKeywords[text]
}
