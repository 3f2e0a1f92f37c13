package reduce

import (
	"context"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/reduce/syntax"
)

func (g *graph) filterDeclarations(predicate func(d declaration) bool) (found []int) {
	for i, d := range g.declarations {
		if predicate(d) {
			found = append(found, i)
		}
	}
	return found
}

// findDiagnosed returns the innermost declarations that contain one of lines, and the functions named function.
func (g *graph) findDiagnosed(lines []int, function string) []int {
	return g.filterDeclarations(func(d declaration) bool {
		firstLine, lastLine := g.source.Tokens[d.Start].Line, g.source.Tokens[d.End-1].Line
		if len(d.children) > 0 {
			lastLine = g.source.Tokens[d.Body].Line
		}
		return d.Kind == syntax.Function && function != "" && g.source.Text(d.Name) == function ||
			slices.ContainsFunc(lines, func(line int) bool { return firstLine <= line && line <= lastLine })
	})
}

// findEmitted returns the declarations for which the compiler generates code even if they are unused.
func (g *graph) findEmitted() []int {
	s := g.source
	return g.filterDeclarations(func(d declaration) bool {
		isInstantiation := s.Text(d.Start) == "template" && !s.IsOpeningBracket(d.Start+1, "<")
		isShared := s.Text(d.Start) == "template" ||
			s.FindToken(d.Span, "inline", "__inline__", "static", "constexpr") < d.End
		return isInstantiation || d.Kind == syntax.Function && d.Body >= 0 && !isShared && !g.isMember(d)
	})
}

// findUsers returns the candidates that transitively reference one of targets by name.
func (g *graph) findUsers(candidates, targets []int) []int {
	referrers := map[string][]int{}
	for i, d := range g.declarations {
		for _, name := range d.references {
			referrers[name] = append(referrers[name], i)
		}
	}
	isUser := make([]bool, len(g.declarations))
	for queue := slices.Clone(targets); len(queue) > 0; queue = queue[1:] {
		if d := g.declarations[queue[0]]; !isUser[queue[0]] && d.Kind != syntax.Namespace {
			isUser[queue[0]] = true
			for _, name := range d.names {
				queue = append(queue, referrers[name]...)
			}
			if d.keptWithParent && d.parent >= 0 {
				queue = append(queue, d.parent)
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(candidates), func(i int) bool { return !isUser[i] })
}

// keepDiagnosed keeps only the dependencies of the diagnosed declarations. If that does not reproduce the failure, it
// also keeps those of their users, and then those of all emitted declarations.
func (s *reduction) keepDiagnosed(ctx context.Context, file int) error {
	previousProgram, g := s.bestProgram, newGraph(s.parseFile(file))
	diagnosedIndexes := g.findDiagnosed(s.result.DiagnosticLines[previousProgram.Files[file].Name], s.result.Function)
	emittedIndexes := g.findEmitted()
	for _, roots := range [][]int{nil, g.findUsers(emittedIndexes, diagnosedIndexes), emittedIndexes} {
		roots = slices.Compact(slices.Sorted(slices.Values(slices.Concat(diagnosedIndexes, roots))))
		program, key := previousProgram.WithText(file, g.formatReachable(roots)), makeRootSetKey(g, roots)
		if len(roots) == 0 || s.rejectedKeys[key] || program.computeWeight() >= previousProgram.computeWeight() {
			continue
		} else if acceptedIndex, err := s.tryInOrder(ctx, program); err != nil || acceptedIndex == 0 {
			return err
		}
		s.rejectedKeys[key] = true
	}
	return nil
}

// keepReachable finds a minimal set of root declarations that, with their dependencies, reproduces the failure. Unlike
// removing declarations individually, this rarely produces a candidate with an undeclared name.
func (s *reduction) keepReachable(ctx context.Context, file int) error {
	previousProgram, g := s.bestProgram, newGraph(s.parseFile(file))
	roots := g.filterDeclarations(func(d declaration) bool { return d.Kind != syntax.Namespace && !d.keptWithParent })
	return s.applyCandidates(ctx, candidateSet{
		count: len(roots),
		applySelection: func(isSelected []bool) Program {
			return previousProgram.WithText(file, g.formatReachable(filterBySelection(roots, isSelected, false)))
		},
	})
}

// removeEmittedStatements removes statements from the emitted functions, such as a kernel. Each removal may make much
// of a library unreachable.
func removeEmittedStatements(source *syntax.Source) (edits []edit) {
	const maxFunctions = 8
	g := newGraph(source)
	emittedIndexes := g.findEmitted()
	for _, i := range emittedIndexes {
		if d := g.declarations[i]; d.Body >= 0 && len(emittedIndexes) <= maxFunctions {
			for _, item := range source.SplitItems(source.InnerSpan(d.Body)) {
				edits = append(edits, edit{{Span: item.Span}})
			}
		}
	}
	return edits
}

func makeRootSetKey(g *graph, roots []int) string {
	var key strings.Builder
	key.WriteString("roots")
	for _, i := range roots {
		key.WriteString(" " + g.source.Text(g.declarations[i].Name))
	}
	return key.String()
}
