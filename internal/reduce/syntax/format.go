package syntax

import "strings"

const lineWidth = 100

// Format formats tokens as source code, with one item per line and indented blocks. Within a line it keeps the original
// spacing.
func Format(tokens []Token) string {
	f := &formatter{Source: Parse(tokens)}
	f.writeItems(f.FullSpan(), 0)
	return f.text.String()
}

type formatter struct {
	*Source
	text   strings.Builder
	column int
}

func (f *formatter) endLine() {
	if f.column > 0 {
		f.text.WriteByte('\n')
		f.column = 0
	}
}

func (f *formatter) writeItems(block Span, indent int) {
	for _, item := range f.SplitItems(block) {
		f.writeItem(item, indent)
		f.endLine()
	}
}

func (f *formatter) writeItem(item Item, indent int) {
	for i := item.Start; i < item.End; i++ {
		switch {
		case f.At(i).Kind == Directive:
			f.endLine()
			f.text.WriteString(f.Text(i) + "\n")
		case f.IsBlock(i) && !f.fitsLine(i, item):
			f.writeToken(i, indent, true)
			f.endLine()
			if item.Kind == Namespace {
				f.writeItems(f.InnerSpan(i), indent)
			} else {
				f.writeItems(f.InnerSpan(i), indent+2)
			}
			i = f.MatchingBracket(i)
			f.writeToken(i, indent, false)
		default:
			f.writeToken(i, indent, f.needsSpace(i))
		}
	}
}

// fitsLine reports whether the block at index open contains at most one short item and no nested block.
func (f *formatter) fitsLine(open int, enclosingItem Item) bool {
	innerSpan, width := f.InnerSpan(open), f.column+len(" { }")
	for i := innerSpan.Start; i < innerSpan.End && width <= lineWidth; i++ {
		if f.At(i).Kind == Directive || f.IsBlock(i) || f.Text(i) == ";" && i < innerSpan.End-1 {
			return false
		}
		width += len(f.Text(i))
		if f.needsSpace(i) {
			width++
		}
	}
	return innerSpan.Len() == 0 || width <= lineWidth && enclosingItem.Kind != Namespace
}

var (
	noSpaceBefore = NewSet(", ; ) ]")
	noSpaceAfter  = NewSet("( [")
)

func (f *formatter) needsSpace(i int) bool {
	previousToken, token := f.At(i-1), f.At(i)
	switch {
	case noSpaceBefore[token.Text] || noSpaceAfter[previousToken.Text] || previousToken.Text == "{" && token.Text == "}":
		return false
	case previousToken.Text == "," || previousToken.Text == ";" || f.IsBlock(i) || f.IsBlock(i-1):
		return true
	}
	return token.Space || WouldMerge(previousToken, token)
}

func (f *formatter) writeToken(i, indent int, space bool) {
	text := f.Text(i)
	if space && f.column > indent+20 && f.column+1+len(text) > lineWidth && text != "{" {
		f.endLine()
		indent += 4
	}
	if f.column == 0 {
		text = strings.Repeat(" ", indent) + text
	} else if space {
		text = " " + text
	}
	f.text.WriteString(text)
	f.column += len(text)
}
