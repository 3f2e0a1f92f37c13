package syntax

// An Item is one declaration, statement, label or directive.
type Item struct {
	Span
	Kind ItemKind
	// Head is the index of the first token after any template parameters and annotations.
	Head int
	// Name is the index of the declared name, or -1. For an operator it is the first token of its symbol.
	Name int
	// Body is the index of the opening brace of a namespace, class or function, and Parameters that of a function's
	// opening parenthesis. Either may be -1.
	Body, Parameters int
}

// An ItemKind is a heuristic classification of an item. A call statement is classified as a Function.
type ItemKind uint8

// The values of ItemKind.
const (
	Other     ItemKind = iota // a variable, a statement, a label or a directive
	Namespace                 // a namespace or an extern "C" block
	Class
	Function
	Alias
	Control // if, for and other control statements
)

// FullSpan returns the span of all tokens.
func (s *Source) FullSpan() Span { return Span{0, len(s.Tokens)} }

// SplitItems splits span, which is the full source or the contents of a block, into items.
func (s *Source) SplitItems(span Span) (items []Item) {
	for span.Start < span.End {
		item := Item{Span: span, Head: s.skipAnnotations(span), Name: -1, Body: -1, Parameters: -1}
		item.End = s.findItemEnd(item)
		s.classifyItem(&item)
		items, span.Start = append(items, item), item.End
	}
	return items
}

// skipAnnotation returns the index after the annotation that starts at i, or i if none starts there.
func (s *Source) skipAnnotation(i int) int {
	switch {
	case Annotations[s.Text(i)] && s.IsOpeningBracket(i+1, "("):
		return s.NextIndex(i + 1)
	case s.IsOpeningBracket(i, "[") && s.Text(i+1) == "[":
		return s.NextIndex(i)
	}
	return i
}

func (s *Source) skipAnnotations(span Span) int {
	for i := span.Start; i < span.End; {
		if s.Text(i) == "template" && s.IsOpeningBracket(i+1, "<") {
			i = s.NextIndex(i + 1)
		} else if next := s.skipAnnotation(i); next > i {
			i = next
		} else {
			return i
		}
	}
	return span.Start
}

var labels = NewSet("public private protected default case")

// findItemEnd returns the end index of item. On entry, item.End is the end of the enclosing span.
func (s *Source) findItemEnd(item Item) int {
	headText := s.Text(item.Head)
	switch {
	case s.At(item.Start).Kind == Directive:
		return item.Start + 1
	case labels[headText] && (headText == "case" || s.Text(item.Head+1) == ":"):
		return min(item.End, s.FindToken(item.Span, ":")+1)
	}
	// After "=" or a class name, a closing brace does not end the item.
	needsSemicolon, expectsWhile := headText == "return" || headText == "typedef", headText == "do"
	for i := item.Head; i < item.End; i = max(s.NextIndex(i), s.skipAnnotation(i)) {
		text, next := s.Text(i), s.NextIndex(i)
		switch {
		case text == "=" && s.Text(i-1) != "operator" && !Controls[headText], Classes[text]:
			needsSemicolon = true
		case text == "(" && s.FindToken(Span{item.Head, i}, "=", "return", "typedef") == i:
			needsSemicolon = false // a function that returns a struct
		case text == ";" || s.IsOpeningBracket(i, "{") && !needsSemicolon && !s.continuesItem(next):
			if nextText := s.Text(next); expectsWhile && nextText == "while" {
				expectsWhile = false
			} else if nextText != "else" && nextText != "catch" || next >= item.End {
				return next
			}
		}
	}
	return item.End
}

// continuesItem reports whether the token at i, which follows a closing brace, belongs to the same item.
func (s *Source) continuesItem(i int) bool {
	text := s.Text(i)
	callsTemporary := text == "(" && s.MatchingBracket(i-1) == i-2 && s.Text(i-3) != ")"
	return text == ";" || text == "," || text == "." || callsTemporary ||
		text == "{" && s.Text(s.MatchingBracket(i-1)-1) != ")"
}

var declaratorEnds = NewSet("= [ { ; , :")

func (s *Source) classifyItem(item *Item) {
	head, headText := item.Head, s.Text(item.Head)
	body := s.FindToken(Span{head, item.End}, "{")
	switch {
	case s.At(item.Start).Kind == Directive || labels[headText] || headText == "return":
	case Controls[headText]:
		item.Kind = Control
	case body < item.End && (s.FindToken(Span{head, body}, "namespace") < body || headText == "extern" && body == head+2):
		item.Kind = Namespace
		if s.At(body - 1).IsName() {
			item.Name = body - 1
		}
		item.Body = body
	case headText == "using" && s.Text(head+1) != "namespace":
		item.Kind, item.Name = Alias, head+1
		if s.FindToken(item.Span, "=") == item.End {
			item.Name = item.End - 2
		}
	case headText == "using" || headText == "static_assert" || headText == "_Static_assert":
	default:
		s.readDeclarator(item)
	}
	if item.Body >= 0 && !s.IsOpeningBracket(item.Body, "{") {
		item.Body = -1
	}
}

// readDeclarator sets item.Name to the last identifier before the parameters, the initializer or the body.
func (s *Source) readDeclarator(item *Item) {
	for i := item.Head; i < item.End; i = max(s.NextIndex(i), s.skipAnnotation(i)) {
		switch text := s.Text(i); {
		case s.skipAnnotation(i) > i:
		case Classes[text]:
			item.Kind = Class
		case text == "operator":
			item.Name = i + 1
			s.readFunction(item, s.FindToken(Span{s.NextIndex(i + 1), item.End}, "("))
			return
		case s.At(i).IsName():
			item.Name = i
		case text == "(" && (s.Text(i+1) == "*" || s.Text(i+1) == "&") &&
			s.At(s.MatchingBracket(i)-1).IsName() && s.NextIndex(i) < item.End-1:
			item.Kind, item.Name = Other, s.MatchingBracket(i)-1 // a pointer to a function
			return
		case text == "(" && s.EndsOperand(i-1) && item.Name >= 0:
			s.readFunction(item, i)
			return
		case declaratorEnds[text]:
			s.endDeclarator(item, i)
			return
		}
	}
}

func (s *Source) endDeclarator(item *Item, end int) {
	body, isForward := s.FindToken(Span{end, item.End}, "{", "="), Classes[s.Text(item.Name-1)]
	switch {
	case item.Kind == Class && s.Text(body) == "{" && body < item.End && (s.Text(end) == "{" || s.Text(end) == ":"):
		item.Body = body
	case s.Text(item.Head) == "typedef":
		item.Kind = Alias
	case !isForward:
		item.Kind = Other
	}
}

func (s *Source) readFunction(item *Item, parameters int) {
	item.Kind = Other
	if !s.IsOpeningBracket(parameters, "(") || parameters >= item.End {
		return
	}
	item.Kind, item.Parameters = Function, parameters
	lastIndex := item.End - 1
	if s.Text(lastIndex) == ";" {
		lastIndex--
	}
	if s.Text(lastIndex) == "}" && s.MatchingBracket(lastIndex) > parameters {
		item.Body = s.MatchingBracket(lastIndex)
	}
}

// ListDeclaredNames returns the names that item declares: item.Name, any further variables, and the enumerators of an
// enum.
func (s *Source) ListDeclaredNames(item Item) (names []string) {
	if item.Name >= 0 {
		names = append(names, s.Text(item.Name))
	}
	if item.Kind == Function || item.Kind == Namespace || item.Kind == Control {
		return names
	}
	declarators := s.SplitSpan(Span{item.Head, item.End}, ",")
	declarators = declarators[min(1, len(declarators)):]
	if item.Body >= 0 {
		declarators = s.SplitSpan(Span{s.NextIndex(item.Body), item.End}, ",")
		if s.IsEnum(item) {
			declarators = append(declarators, s.SplitSpan(s.InnerSpan(item.Body), ",")...)
		}
	}
	for _, part := range declarators {
		for i := part.Start; i < part.End; i = s.NextIndex(i) {
			if s.At(i).IsName() {
				names = append(names, s.Text(i))
				break
			}
		}
	}
	return names
}

// IsEnum reports whether item defines an enum.
func (s *Source) IsEnum(item Item) bool {
	return item.Kind == Class && item.Body >= 0 && s.FindToken(Span{item.Head, item.Body}, "enum") < item.Body
}

// WalkItems calls visit for each item at any depth, in preorder. parent is the span of the enclosing block.
func (s *Source) WalkItems(visit func(item Item, parent Span, depth int)) {
	var walkBlock func(block Span, depth int)
	walkBlock = func(block Span, depth int) {
		for _, item := range s.SplitItems(block) {
			visit(item, block, depth)
			for i := item.Start; i < item.End; i++ {
				if s.IsBlock(i) {
					walkBlock(s.InnerSpan(i), depth+1)
					i = s.MatchingBracket(i)
				}
			}
		}
	}
	walkBlock(s.FullSpan(), 0)
}
