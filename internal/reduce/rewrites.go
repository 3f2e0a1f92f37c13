package reduce

import (
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/reduce/syntax"
)

// fineRewrites lists the fine-grained passes in the order in which they run.
var fineRewrites = []editFinder{
	unwrapBlocks, removeParameters, inlineCalls, inlineNames, replaceClassesWithInt, makeFunctionsVoid,
	removeListElements, removeInitializers, removeOperands, replaceCallsWithArguments,
	replaceValuesWith("0"), replaceValuesWith("1"), replaceTypesWithInt, removeSmallConstructs,
}

func removeDirectives(s *syntax.Source) (edits []edit) {
	for i, token := range s.Tokens {
		if token.Kind == syntax.Directive {
			edits = append(edits, edit{removeTokens(i, i+1)})
		}
	}
	return edits
}

// removeFunctionBodies turns function definitions into declarations, which makes their dependencies unreachable.
func removeFunctionBodies(s *syntax.Source) (edits []edit) {
	s.WalkItems(func(item syntax.Item, _ syntax.Span, _ int) {
		// The compiler needs the body of a function that it evaluates, or whose return type it deduces.
		isNeeded := func() bool { return s.FindToken(syntax.Span{Start: item.Head, End: item.Name}, "auto") < item.Name }
		if item.Kind == syntax.Function && item.Body >= 0 && !isNeeded() {
			start := s.FindToken(syntax.Span{Start: s.NextIndex(item.Parameters), End: item.Body}, ":")
			edits = append(edits, edit{replaceTokens(start, item.End, syntax.Lex(";"))})
		}
	})
	return edits
}

func removeItemsAtDepth(s *syntax.Source, targetDepth int) (edits []edit) {
	s.WalkItems(func(item syntax.Item, _ syntax.Span, depth int) {
		if depth == targetDepth {
			edits = append(edits, edit{{Span: item.Span}})
		}
	})
	return edits
}

// unwrapBlocks replaces a namespace, class, block or control statement with its contents or one of its branches.
func unwrapBlocks(s *syntax.Source) (edits []edit) {
	s.WalkItems(func(item syntax.Item, _ syntax.Span, _ int) {
		switch {
		case (item.Kind == syntax.Namespace || item.Kind == syntax.Class) && item.Body >= 0 && !s.IsEnum(item):
			qualifierRemovals := removeQualifiers(s, s.Text(item.Name))
			edits = append(edits, append(keepOnly(item.Span, s.InnerSpan(item.Body)), qualifierRemovals...))
		case s.IsBlock(item.Start):
			edits = append(edits, keepOnly(item.Span, s.InnerSpan(item.Start)))
		case item.Kind == syntax.Control:
			for _, branch := range s.SplitSpan(item.Span, "else") {
				edits = append(edits, keepOnly(item.Span, findControlBody(s, branch)))
			}
			if index := s.FindToken(item.Span, "else"); index < item.End {
				edits = append(edits, edit{removeTokens(index, item.End)})
			}
		}
	})
	return edits
}

// unwrapNamespaces unwraps all blocks of a namespace in one edit, because each refers to names in the others.
func unwrapNamespaces(s *syntax.Source) (edits []edit) {
	byName := map[string]int{}
	s.WalkItems(func(item syntax.Item, _ syntax.Span, _ int) {
		name := s.Text(item.Name)
		if item.Kind == syntax.Namespace && item.Body >= 0 && name != "" && name != "std" {
			if _, resultCache := byName[name]; !resultCache {
				byName[name], edits = len(edits), append(edits, removeQualifiers(s, name))
			}
			edits[byName[name]] = append(edits[byName[name]], keepOnly(item.Span, s.InnerSpan(item.Body))...)
		}
	})
	return edits
}

// inlineLambdas replaces a statement that passes a lambda, such as to a library's loop, with the lambda's body. It
// replaces each parameter with 0.
func inlineLambdas(s *syntax.Source) (edits []edit) {
	s.WalkItems(func(item syntax.Item, _ syntax.Span, _ int) {
		for i := item.Start; i < item.End; i++ {
			if !s.IsBlock(i) {
				continue
			}
			if parameters := s.MatchingBracket(i - 1); s.Text(i-1) == ")" && s.Text(parameters-1) == "]" {
				changes := keepOnly(item.Span, s.InnerSpan(i))
				for _, parameter := range s.SplitSpan(s.InnerSpan(parameters), ",") {
					for _, index := range findReferences(s, s.Text(parameter.End-1), s.InnerSpan(i)) {
						changes = append(changes, replaceTokens(index, index+1, syntax.Lex("0")))
					}
				}
				edits = append(edits, changes)
			}
			i = s.MatchingBracket(i)
		}
	})
	return edits
}

// findControlBody returns the body of the control statement in span.
func findControlBody(s *syntax.Source, span syntax.Span) syntax.Span {
	if syntax.Controls[s.Text(span.Start)] {
		span.Start++
		if s.Text(span.Start) == "constexpr" {
			span.Start++
		}
		if s.IsOpeningBracket(span.Start, "(") {
			span.Start = s.NextIndex(span.Start)
		}
	}
	if s.IsOpeningBracket(span.Start, "{") {
		return s.InnerSpan(span.Start)
	}
	return span
}

// removeQualifiers removes every "name::" and every "using namespace name;".
func removeQualifiers(s *syntax.Source, name string) (changes edit) {
	for _, i := range findReferences(s, name, s.FullSpan()) {
		if end := skipTemplateArguments(s, i); s.Text(end) == "::" {
			changes = append(changes, removeTokens(i, end+1))
		} else if s.Text(i-2) == "using" && s.Text(i+1) == ";" {
			changes = append(changes, removeTokens(i-2, i+2))
		}
	}
	return changes
}

func findReferences(s *syntax.Source, name string, span syntax.Span) (found []int) {
	for i := span.Start; i < span.End && name != ""; i++ {
		if s.Tokens[i].Text == name {
			found = append(found, i)
		}
	}
	return found
}

// skipTemplateArguments returns the index after the token at name and its template arguments, if any.
func skipTemplateArguments(s *syntax.Source, name int) int {
	if s.IsOpeningBracket(name+1, "<") {
		return s.NextIndex(name + 1)
	}
	return name + 1
}

// removeListElements removes one element of a bracketed list, or one of several variables in a declaration.
func removeListElements(s *syntax.Source) (edits []edit) {
	add := func(parts []syntax.Span) {
		for _, part := range parts {
			edits = append(edits, edit{{Span: part}})
		}
	}
	for i := range s.Tokens {
		isAsm := strings.Contains(s.Text(i-1)+s.Text(i-2), "asm")
		switch {
		case s.MatchingBracket(i) <= i || s.IsBlock(i) || syntax.Controls[s.Text(i-1)] && s.Text(i-1) != "for":
		case isAsm:
			add(s.SplitSpan(s.InnerSpan(i), ",", ":", "::")[min(1, s.InnerSpan(i).Len()):])
		default:
			add(s.SplitSpan(s.InnerSpan(i), ",", ";"))
		}
	}
	s.WalkItems(func(item syntax.Item, _ syntax.Span, _ int) {
		parts := s.SplitSpan(syntax.Span{Start: item.Head, End: item.End - 1}, ",")
		if len(parts) > 1 && item.Name >= 0 {
			parts[0].Start = min(item.Name, parts[0].End)
			add(parts[1:])
			edits = append(edits, edit{removeTokens(parts[0].Start, parts[1].Start)})
		}
	})
	return edits
}

// removeInitializers removes "= value", base classes, and a constructor's initializer list.
func removeInitializers(s *syntax.Source) (edits []edit) {
	for i, token := range s.Tokens {
		if token.Text == "=" {
			edits = append(edits, edit{removeTokens(i, findExpressionEnd(s, i+1))})
		}
	}
	s.WalkItems(func(item syntax.Item, _ syntax.Span, _ int) {
		if item.Body >= 0 {
			colon := s.FindToken(syntax.Span{Start: item.Head, End: item.Body}, ":")
			edits = append(edits, edit{removeTokens(colon, item.Body)})
		}
	})
	return edits
}

// findExpressionEnd returns the index of the first comma, semicolon or closing bracket at or after i.
func findExpressionEnd(s *syntax.Source, i int) int {
	for ; i < len(s.Tokens); i = s.NextIndex(i) {
		if text := s.Text(i); text == "," || text == ";" || s.MatchingBracket(i) >= 0 && s.MatchingBracket(i) < i {
			break
		}
	}
	return i
}

var binaryOperators = syntax.NewSet("+ - * / % & | ^ << < > <= >= == != && || = += -= *= /= %= &= |= ^= <<= >>=")

// removeOperands replaces a binary or conditional expression with one of its operands.
func removeOperands(s *syntax.Source) (edits []edit) {
	for i, token := range s.Tokens {
		rightStart := i + 1
		if token.Text == ">" && s.Text(rightStart) == ">" {
			rightStart++
		}
		switch {
		case !s.EndsOperand(i-1) || s.MatchingBracket(i) >= 0:
		case binaryOperators[token.Text]:
			edits = append(edits,
				edit{removeTokens(i, s.FindOperandEnd(rightStart))}, edit{removeTokens(s.FindOperandStart(i), rightStart)})
		case token.Text == "?":
			end := findExpressionEnd(s, i)
			colon := s.FindToken(syntax.Span{Start: i, End: end}, ":")
			outer := syntax.Span{Start: s.FindOperandStart(i), End: end}
			edits = append(edits, edit{removeTokens(i, end)}, edit{removeTokens(outer.Start, min(end, colon+1))},
				keepOnly(outer, syntax.Span{Start: i + 1, End: colon}))
		}
	}
	return edits
}

var tokensBeforeValue = syntax.NewSet("( [ { , return ? :")

// findValuesAndTypes returns the operands of all expressions, and the named types in declarations.
func findValuesAndTypes(s *syntax.Source) (values, types []syntax.Span) {
	for i, token := range s.Tokens {
		previousText := s.Text(i - 1)
		if !token.IsName() && !s.IsOpeningBracket(i, "(") && token.Text != "sizeof" ||
			s.FindOperandStart(s.NextIndex(i)) != i {
			continue
		}
		span := syntax.Span{Start: i, End: s.FindOperandEnd(i)}
		declarator := span.End
		for s.Text(declarator) == "*" || s.Text(declarator) == "&" || s.Text(declarator) == "&&" {
			declarator++
		}
		if token.IsName() && s.At(declarator).Kind == syntax.Identifier && !syntax.Classes[previousText] {
			types = append(types, span)
		}
		isDeclared := (previousText == "*" || previousText == "&") && !s.EndsOperand(i-2) ||
			s.At(span.End).Kind == syntax.Identifier
		if (tokensBeforeValue[previousText] || binaryOperators[previousText]) && !isDeclared && !s.IsBlock(i-1) {
			values = append(values, span)
		}
	}
	return values, types
}

func replaceSpans(spans []syntax.Span, text string) (edits []edit) {
	for _, span := range spans {
		edits = append(edits, edit{{span, syntax.Lex(text)}})
	}
	return edits
}

func replaceValuesWith(constant string) editFinder {
	return func(s *syntax.Source) []edit {
		values, _ := findValuesAndTypes(s)
		return replaceSpans(values, constant)
	}
}

func replaceTypesWithInt(s *syntax.Source) []edit {
	_, types := findValuesAndTypes(s)
	return replaceSpans(types, "int")
}

// replaceCallsWithArguments replaces a call with one of its arguments, and removes the parentheses around an
// expression.
func replaceCallsWithArguments(s *syntax.Source) (edits []edit) {
	values, _ := findValuesAndTypes(s)
	for _, value := range values {
		if lastIndex := value.End - 1; s.Text(lastIndex) == ")" && s.MatchingBracket(lastIndex) >= value.Start {
			for _, argument := range s.SplitSpan(s.InnerSpan(s.MatchingBracket(lastIndex)), ",") {
				edits = append(edits, keepOnly(value, argument))
			}
		}
	}
	return edits
}

var unaryOperators = syntax.NewSet("- + ! ~ * & && ++ --")

// removeSmallConstructs removes a qualifier, attribute, cast, subscript, member access or adjacent string literal.
func removeSmallConstructs(s *syntax.Source) (edits []edit) {
	for i, token := range s.Tokens {
		text, end := token.Text, i
		switch {
		case syntax.Annotations[text] && s.IsOpeningBracket(i+1, "("):
			end = s.NextIndex(i + 1)
		case syntax.Qualifiers[text], unaryOperators[text] && !s.EndsOperand(i-1), text == "++", text == "--",
			token.Kind == syntax.Literal && (s.At(i-1).Kind == syntax.Literal || s.At(i+1).Kind == syntax.Literal):
			end = i + 1
		case s.IsOpeningBracket(i, "["), s.IsOpeningBracket(i, "<"), s.IsOpeningBracket(i, "(") &&
			s.At(s.NextIndex(i)).IsName() && !s.EndsOperand(i-1):
			end = s.NextIndex(i)
		case text == "." || text == "->":
			end = i + 2
		case token.IsName() && s.Text(i+1) == "::":
			end = i + 2
		case text == ":" && s.Text(i+1) == ")":
			end = i + 1
		}
		edits = append(edits, edit{removeTokens(i, end)})
	}
	return edits
}

var gpuAttributes = []string{"global", "device", "host", "shared", "constant", "managed"}

// restoreGPUMacros replaces expanded HIP and CUDA attributes with their macros, such as __global__.
func restoreGPUMacros(s *syntax.Source) (edits []edit) {
	for i, token := range s.Tokens {
		if token.Text == "__attribute__" && s.NextIndex(i+1) == i+6 && slices.Contains(gpuAttributes, s.Text(i+3)) {
			edits = append(edits, edit{replaceTokens(i, i+6, syntax.Lex("__"+s.Text(i+3)+"__"))})
		}
	}
	return edits
}
