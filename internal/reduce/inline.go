package reduce

import (
	"slices"

	"github.com/rbisect/rbisect/internal/reduce/syntax"
)

// The edits in this file change a declaration together with its uses.

// findUses returns the indexes of the references in searchSpan to the name that item declares, except item.Name itself.
func findUses(s *syntax.Source, item syntax.Item, searchSpan syntax.Span) []int {
	return slices.DeleteFunc(findReferences(s, s.Text(item.Name), searchSpan), func(i int) bool { return i == item.Name })
}

// parenthesizeOperand returns the tokens of span, in parentheses unless they are a single operand.
func parenthesizeOperand(s *syntax.Source, span syntax.Span) []syntax.Token {
	if s.FindOperandEnd(span.Start) >= span.End {
		return getTokens(s, span)
	}
	return slices.Concat(syntax.Lex("("), getTokens(s, span), syntax.Lex(")"))
}

// removeParameters removes one parameter of a function or template, and its argument in each use. Inside the
// declaration, it replaces the parameter with the argument of the last use.
func removeParameters(s *syntax.Source) (edits []edit) {
	s.WalkItems(func(item syntax.Item, _ syntax.Span, _ int) {
		if item.Name < 0 || item.Kind == syntax.Function && item.Name == item.Head {
			return // a Function with no return type is a call
		}
		var templateLists, callLists []int
		for _, use := range findUses(s, item, s.FullSpan()) {
			if s.IsOpeningBracket(use+1, "<") {
				templateLists = append(templateLists, use+1)
			}
			open := skipTemplateArguments(s, use)
			if s.Text(open) == "<<<" {
				open = s.FindToken(syntax.Span{Start: open, End: len(s.Tokens)}, ">") + len(">>>")
			}
			if s.IsOpeningBracket(open, "(") {
				callLists = append(callLists, open)
			}
		}
		if s.Text(item.Start) == "template" && s.IsOpeningBracket(item.Start+1, "<") {
			edits = append(edits, removeEachParameter(s, item, item.Start+1, templateLists)...)
		}
		if item.Kind == syntax.Function {
			edits = append(edits, removeEachParameter(s, item, item.Parameters, callLists)...)
		}
	})
	return edits
}

// removeEachParameter returns an edit for each parameter in the brackets at index open. argumentLists holds the opening
// bracket of the arguments of each use.
func removeEachParameter(s *syntax.Source, item syntax.Item, open int, argumentLists []int) (edits []edit) {
	all, isTemplate := s.SplitSpan(s.InnerSpan(open), ","), s.Text(open) == "<"
	for i, parameter := range all {
		dropsList := isTemplate && len(all) == 1
		changes, value := edit{{Span: parameter}}, syntax.Lex("0")
		if dropsList {
			changes = edit{removeTokens(item.Start, s.NextIndex(open))}
		}
		nameEnd := s.FindToken(parameter, "=", "[")
		firstText := s.Text(parameter.Start)
		if s.Text(nameEnd) == "=" && nameEnd < parameter.End {
			value = getTokens(s, syntax.Span{Start: nameEnd + 1, End: parameter.End})
		} else if firstText == "typename" || firstText == "class" {
			value = syntax.Lex("int")
		}
		for _, list := range argumentLists {
			arguments := s.SplitSpan(s.InnerSpan(list), ",")
			if dropsList {
				changes = append(changes, removeTokens(list, s.NextIndex(list)))
			} else if i < len(arguments) {
				changes = append(changes, change{Span: arguments[i]})
			}
			isOutside := list < item.Start || list >= item.End
			if i < len(arguments) && isOutside {
				value = getTokens(s, arguments[i])
			}
		}
		if name := s.At(nameEnd - 1); name.IsName() && nameEnd-parameter.Start > 1 {
			for _, index := range findReferences(s, name.Text, syntax.Span{Start: parameter.End, End: item.End}) {
				changes = append(changes, replaceTokens(index, index+1, value))
			}
		}
		edits = append(edits, changes)
	}
	return edits
}

// findQualifiedStart returns the index at which the token at name starts, including qualifiers such as "a::b::".
func findQualifiedStart(s *syntax.Source, name int) int {
	if s.Text(name-1) != "::" {
		return name
	} else if start := s.FindOperandStart(name + 1); s.Text(start-1) == "typename" {
		return start - 1
	}
	return s.FindOperandStart(name + 1)
}

// inlineCalls replaces the calls of a function that has no parameters with its body.
func inlineCalls(s *syntax.Source) (edits []edit) {
	s.WalkItems(func(item syntax.Item, _ syntax.Span, _ int) {
		if item.Kind != syntax.Function || item.Body < 0 || s.InnerSpan(item.Parameters).Len() > 1 {
			return
		}
		body, changes := s.InnerSpan(item.Body), edit{{Span: item.Span}}
		isValue := s.Text(body.Start) == "return" && body.Len() > 2
		for _, use := range findUses(s, item, s.FullSpan()) {
			end := s.NextIndex(use + 1)
			if isValue {
				value := parenthesizeOperand(s, syntax.Span{Start: body.Start + 1, End: body.End - 1})
				changes = append(changes, replaceTokens(s.FindOperandStart(use+1), end, value))
			} else if s.Text(end) == ";" {
				changes = append(changes, replaceTokens(s.FindOperandStart(use+1), end+1, getTokens(s, body)))
			}
		}
		if len(changes) > 1 {
			edits = append(edits, changes)
		}
	})
	return edits
}

// inlineNames replaces the uses of an alias with its definition, and those of a variable with its initializer.
func inlineNames(s *syntax.Source) (edits []edit) {
	s.WalkItems(func(item syntax.Item, parent syntax.Span, _ int) {
		scope, lastIndex := syntax.Span{Start: item.End, End: len(s.Tokens)}, item.End-1
		var value []syntax.Token
		switch equalsIndex := s.FindToken(item.Span, "="); {
		case item.Name <= item.Head, s.Text(lastIndex) != ";", item.Start != item.Head && s.Text(item.Start) == "template":
			return
		case item.Kind == syntax.Alias && s.Text(item.Head) == "typedef":
			value = getTokens(s, syntax.Span{Start: item.Head + 1, End: item.Name})
		case item.Kind == syntax.Alias && equalsIndex < lastIndex:
			value = getTokens(s, syntax.Span{Start: equalsIndex + 1, End: lastIndex})
		case equalsIndex == item.Name+1 && equalsIndex < lastIndex-1 && s.FindOperandStart(equalsIndex) > item.Head:
			value = parenthesizeOperand(s, syntax.Span{Start: equalsIndex + 1, End: lastIndex})
			if s.Text(parent.Start-2) == ")" {
				scope.End = parent.End // a local variable
			}
		default:
			return
		}
		changes := edit{{Span: item.Span}}
		for _, use := range findUses(s, item, scope) {
			changes = append(changes, replaceTokens(findQualifiedStart(s, use), use+1, value))
		}
		if len(changes) > 1 {
			edits = append(edits, changes)
		}
	})
	return edits
}

// replaceClassesWithInt removes a class or an alias, and replaces its uses with int.
func replaceClassesWithInt(s *syntax.Source) (edits []edit) {
	s.WalkItems(func(item syntax.Item, _ syntax.Span, _ int) {
		if item.Kind != syntax.Class && item.Kind != syntax.Alias || item.Name < 0 {
			return
		}
		changes := edit{{Span: item.Span}}
		for _, use := range findUses(s, item, syntax.Span{Start: item.End, End: len(s.Tokens)}) {
			start := findQualifiedStart(s, use)
			if syntax.Classes[s.Text(start-1)] {
				start--
			}
			changes = append(changes, replaceTokens(start, skipTemplateArguments(s, use), syntax.Lex("int")))
		}
		if len(changes) > 1 {
			edits = append(edits, changes)
		}
	})
	return edits
}

// makeFunctionsVoid changes a function's return type to void, so that the statements that compute its value can be
// removed.
func makeFunctionsVoid(s *syntax.Source) (edits []edit) {
	s.WalkItems(func(item syntax.Item, _ syntax.Span, _ int) {
		if item.Kind != syntax.Function || item.Body < 0 || item.Name <= item.Head || s.Text(item.Name) == "main" {
			return
		}
		end := item.Name
		for s.Text(end-1) == "*" || s.Text(end-1) == "&" {
			end--
		}
		changes := edit{replaceTokens(min(end-1, s.FindOperandStart(end)), item.Name, syntax.Lex("void"))}
		for _, index := range findReferences(s, "return", s.InnerSpan(item.Body)) {
			changes = append(changes, removeTokens(index, index+1))
		}
		edits = append(edits, changes)
	})
	return edits
}
