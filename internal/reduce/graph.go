package reduce

import (
	"slices"

	"github.com/rbisect/rbisect/internal/reduce/syntax"
)

// A declaration is an item at file, namespace or class scope.
type declaration struct {
	syntax.Item
	parent   int // the index of the enclosing declaration, or -1
	children []int
	names    []string
	// references lists the tokens of the item outside its children, except its parameters and local variables.
	references []string
	// keptWithParent is true if the item is needed even when unreferenced, like a data member or an #include.
	keptWithParent bool
	// operandTypes lists the classes that an operator or specialization applies to. It is needed only if one of them
	// is.
	operandTypes []string
}

// A graph holds the dependencies between the declarations of a source. It matches only by name, so it overapproximates.
type graph struct {
	source       *syntax.Source
	declarations []declaration
	byName       map[string][]int
}

func newGraph(source *syntax.Source) *graph {
	g := &graph{source: source, byName: map[string][]int{}}
	g.addDeclarations(source.FullSpan(), -1)
	isPrimary := func(i int) bool { return !g.isSpecialization(g.declarations[i].Item) }
	isClass := func(i int) bool {
		d := g.declarations[i]
		return (d.Kind == syntax.Class || d.Kind == syntax.Alias) && !g.isMember(d) && isPrimary(i)
	}
	for i, d := range g.declarations {
		var signature syntax.Span
		if g.isSpecialization(d.Item) {
			signature = source.InnerSpan(d.Name + 1)
		} else if g.isOperator(d.Item) && !g.isMember(d) {
			signature = source.InnerSpan(d.Parameters)
		}
		for _, token := range getTokens(source, signature) {
			if token.Text != source.Text(d.Name) && slices.ContainsFunc(g.byName[token.Text], isClass) {
				g.declarations[i].operandTypes = append(g.declarations[i].operandTypes, token.Text)
			}
		}
		// The language implicitly uses the specializations of a template such as std::tuple_size.
		if types := g.declarations[i].operandTypes; len(types) > 0 && d.Kind == syntax.Class &&
			!slices.ContainsFunc(g.byName[source.Text(d.Name)], isPrimary) {
			for _, name := range types {
				g.byName[name] = append(g.byName[name], i)
			}
		}
	}
	return g
}

func (g *graph) isMember(d declaration) bool {
	return d.parent >= 0 && g.declarations[d.parent].Kind == syntax.Class
}

func (g *graph) isOperator(item syntax.Item) bool {
	return item.Kind == syntax.Function && g.source.Text(item.Name-1) == "operator"
}

func (g *graph) isSpecialization(item syntax.Item) bool {
	return item.Name >= 0 && g.source.Text(item.Start) == "template" && g.source.IsOpeningBracket(item.Name+1, "<")
}

// implicitMembers are used by the language and the standard library without a reference in the source.
var implicitMembers = syntax.NewSet(
	"begin end get type value value_type difference_type iterator_category pointer reference")

func (g *graph) addDeclarations(block syntax.Span, parent int) (addedIndexes []int) {
	source := g.source
	for _, item := range source.SplitItems(block) {
		i, headText := len(g.declarations), source.Text(item.Head)
		d := declaration{Item: item, parent: parent, names: source.ListDeclaredNames(item)}
		isLayout := item.Kind == syntax.Other && source.FindToken(item.Span, "static", "static_assert") == item.End ||
			item.Kind == syntax.Class && item.Name < 0 || source.FindToken(item.Span, "virtual", "override") < item.End
		d.keptWithParent = source.At(item.Start).Kind == syntax.Directive || headText == "using" && item.Name < 0 ||
			g.isMember(d) && (isLayout || g.isOperator(item) || implicitMembers[source.Text(item.Name)])
		outerSpans := []syntax.Span{item.Span}
		hasChildren := item.Body >= 0 && item.Kind != syntax.Function && !source.IsEnum(item)
		if hasChildren {
			outerSpans = []syntax.Span{{Start: item.Start, End: item.Body}, {Start: source.NextIndex(item.Body), End: item.End}}
		}
		d.references = collectReferences(source, item, outerSpans)
		g.declarations, addedIndexes = append(g.declarations, d), append(addedIndexes, i)
		for _, name := range d.names {
			if item.Kind != syntax.Namespace || len(g.byName[name]) == 0 {
				g.byName[name] = append(g.byName[name], i)
			}
		}
		if hasChildren {
			children := g.addDeclarations(source.InnerSpan(item.Body), i)
			g.declarations[i].children = children
		}
	}
	return addedIndexes
}

var (
	tokensAfterDeclarator = syntax.NewSet(", ) = ; [ { : >")
	memberOperators       = syntax.NewSet(". -> ::")
	declaratorPrefixes    = syntax.NewSet("* & && ...")
)

// collectReferences returns the distinct tokens in spans, except the parameters and local variables of item.
func collectReferences(s *syntax.Source, item syntax.Item, spans []syntax.Span) (references []string) {
	localNames := syntax.Set{}
	for _, span := range spans {
		for i := span.Start; i < span.End; i++ {
			previousIndex := i - 1
			if item.Parameters < i && i < s.MatchingBracket(item.Parameters) {
				for declaratorPrefixes[s.Text(previousIndex)] {
					previousIndex--
				}
			}
			previousToken := s.At(previousIndex)
			followsType := previousToken.IsName() || syntax.Types[previousToken.Text] ||
				previousToken.Text == ">" && s.MatchingBracket(previousIndex) >= 0 ||
				i < item.Head && (previousToken.Text == "typename" || previousToken.Text == "class")
			if s.At(i).IsName() && i != item.Name && followsType && tokensAfterDeclarator[s.Text(i+1)] {
				localNames[s.Text(i)] = true
			}
			if !localNames[s.Text(i)] || memberOperators[s.Text(i-1)] {
				references = append(references, s.Text(i))
			}
		}
	}
	slices.Sort(references)
	return slices.Compact(references)
}

// markReachable reports, for each declaration, whether it is reachable from roots.
func (g *graph) markReachable(roots []int) []bool {
	isReachable, referencedNames := make([]bool, len(g.declarations)), syntax.Set{}
	isReferenced := func(name string) bool { return referencedNames[name] }
	var pendingIndexes []int // referenced declarations whose class or operand types are not yet reachable
	var visitDeclaration func(i int)
	visitDeclaration = func(i int) {
		d := g.declarations[i]
		if isReachable[i] {
			return
		}
		isReachable[i] = true
		if d.parent >= 0 {
			visitDeclaration(d.parent)
		}
		for _, child := range d.children {
			if g.declarations[child].keptWithParent {
				visitDeclaration(child)
			}
		}
		for _, name := range d.references {
			if !referencedNames[name] {
				referencedNames[name], pendingIndexes = true, append(pendingIndexes, g.byName[name]...)
			}
		}
	}
	alwaysKept := g.filterDeclarations(func(d declaration) bool { return d.parent < 0 && d.keptWithParent })
	for _, i := range slices.Concat(roots, alwaysKept) {
		visitDeclaration(i)
	}
	for hasProgressed := true; hasProgressed; {
		queue := pendingIndexes
		pendingIndexes, hasProgressed = nil, false
		for _, i := range queue {
			d := g.declarations[i]
			lacksTypes := len(d.operandTypes) > 0 && !slices.ContainsFunc(d.operandTypes, isReferenced)
			if g.isMember(d) && !isReachable[d.parent] || lacksTypes {
				pendingIndexes = append(pendingIndexes, i)
			} else if !isReachable[i] {
				visitDeclaration(i)
				hasProgressed = true
			}
		}
	}
	return isReachable
}

// formatReachable returns the source with only the declarations that are reachable from roots.
func (g *graph) formatReachable(roots []int) string {
	var removals edit
	for i, isReached := range g.markReachable(roots) {
		if !isReached {
			removals = append(removals, change{Span: g.declarations[i].Span})
		}
	}
	return syntax.Format(applyEdits(g.source, []edit{removals}))
}
