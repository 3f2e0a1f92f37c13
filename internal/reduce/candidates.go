package reduce

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/sourcegraph/conc/iter"
)

// A Result is the outcome of a Test.
type Result struct {
	// Interesting is true if the program still reproduces the failure.
	Interesting bool
	// DiagnosticLines maps file names to the line numbers in the failure's diagnostic. Function is the function that it
	// names.
	DiagnosticLines map[string][]int
	Function        string
}

// A Test builds program and reports whether it is interesting. It is called from several goroutines.
type Test func(ctx context.Context, program Program) (Result, error)

// A reduction is the state of a running Search.
type reduction struct {
	Search
	bestProgram Program
	result      Result
	// resultCache holds the result of each tested program. rejected holds the keys of the single candidates that
	// failed, which are retried only in the next round.
	resultCache  map[[sha256.Size]byte]Result
	rejectedKeys map[string]bool
}

func hashProgram(p Program) [sha256.Size]byte { return sha256.Sum256(fmt.Appendf(nil, "%v", p)) }

// testAll tests programs concurrently.
func (s *reduction) testAll(ctx context.Context, programs []Program) ([]Result, error) {
	results, errs := make([]Result, len(programs)), make([]error, len(programs))
	keys := make([][sha256.Size]byte, len(programs))
	iter.Iterator[Program]{MaxGoroutines: len(programs)}.ForEachIdx(programs, func(i int, program *Program) {
		var isKnown bool
		keys[i] = hashProgram(*program)
		if results[i], isKnown = s.resultCache[keys[i]]; !isKnown {
			results[i], errs[i] = s.Test(ctx, *program)
		}
	})
	for i, key := range keys {
		s.resultCache[key] = results[i]
	}
	return results, errors.Join(append(errs, ctx.Err())...)
}

func (s *reduction) acceptProgram(program Program, result Result) {
	s.bestProgram, s.result = program, result
	if s.ReportProgress != nil {
		s.ReportProgress(program)
	}
}

// tryInOrder accepts the first of programs that is interesting, and returns its index or -1.
func (s *reduction) tryInOrder(ctx context.Context, programs ...Program) (int, error) {
	for start := 0; start < len(programs); start += s.Workers {
		results, err := s.testAll(ctx, programs[start:min(len(programs), start+s.Workers)])
		if i := slices.IndexFunc(results, func(r Result) bool { return r.Interesting }); i >= 0 {
			s.acceptProgram(programs[start+i], results[i])
			return start + i, err
		} else if err != nil {
			return -1, err
		}
	}
	return -1, nil
}

// A candidateSet is a list of changes to the best program, any subset of which can be applied together.
type candidateSet struct {
	count int
	// isApplied marks the candidates that are already applied. It may be nil.
	isApplied []bool
	// applySelection returns the program with the candidates that selected marks.
	applySelection func(isSelected []bool) Program
	// key, if set, identifies candidate i across rounds.
	key func(i int) string
	// rarelySucceeds is true if most candidates fail, so that a test of a large group is unlikely to pass.
	rarelySucceeds bool
}

// An attempt is a group of candidates, and the program with that group and the applied candidates.
type attempt struct {
	group   []int
	program Program
}

// applyCandidates applies as many candidates of c as possible. It tests a group at once and halves a group that fails,
// so k failing candidates among n cost about 2k·log2(n/k) builds. It tries later candidates first, because code depends
// on earlier declarations.
//
// The tests depend only on the results and on s.Workers, so a repeated search is served entirely from the cache.
func (s *reduction) applyCandidates(ctx context.Context, c candidateSet) error {
	if c.isApplied == nil {
		c.isApplied = make([]bool, c.count)
	}
	for stack := s.makeInitialGroups(c); len(stack) > 0; {
		var attempts []attempt
		attempts, stack = s.popAttempts(c, stack)
		programs := make([]Program, len(attempts))
		for i := range attempts {
			programs[i] = attempts[i].program
		}
		results, err := s.testAll(ctx, programs)
		firstInteresting := slices.IndexFunc(results, func(r Result) bool { return r.Interesting })
		if firstInteresting >= 0 {
			s.acceptProgram(programs[firstInteresting], results[firstInteresting])
			markGroup(c.isApplied, attempts[firstInteresting].group)
		}
		if err != nil {
			return err
		}
		// The other groups that passed were tested without the first, so retest them as one group.
		var passedCandidates []int
		for i, a := range slices.Backward(attempts) {
			if !results[i].Interesting {
				stack = s.splitGroup(c, stack, a.group)
			} else if i != firstInteresting {
				passedCandidates = append(passedCandidates, a.group...)
			}
		}
		if len(passedCandidates) > 0 {
			stack = append(stack, passedCandidates)
		}
	}
	return nil
}

func markGroup(isSelected []bool, group []int) []bool {
	for _, i := range group {
		isSelected[i] = true
	}
	return isSelected
}

func (s *reduction) makeInitialGroups(c candidateSet) [][]int {
	const maxInitialGroups = 48
	var pendingCandidates []int
	for i := range c.count {
		if !c.isApplied[i] && (c.key == nil || !s.rejectedKeys[c.key(i)]) {
			pendingCandidates = append(pendingCandidates, i)
		}
	}
	size := max(1, len(pendingCandidates))
	if c.rarelySucceeds {
		size = 1 + len(pendingCandidates)/maxInitialGroups
	}
	return slices.Collect(slices.Chunk(pendingCandidates, size))
}

// popAttempts pops groups from stack until each worker has one that reduces the weight.
func (s *reduction) popAttempts(c candidateSet, stack [][]int) (attempts []attempt, remainingStack [][]int) {
	weight, bestHash := s.bestProgram.computeWeight(), hashProgram(s.bestProgram)
	for len(stack) > 0 && len(attempts) < s.Workers {
		group := stack[len(stack)-1]
		program := c.applySelection(markGroup(slices.Clone(c.isApplied), group))
		changesNothing := hashProgram(program) == bestHash
		if changesNothing && len(attempts) > 0 {
			break // applying this group now would invalidate the pending attempts
		}
		stack = stack[:len(stack)-1]
		switch {
		case changesNothing:
			markGroup(c.isApplied, group)
		case program.computeWeight() < weight:
			attempts = append(attempts, attempt{group, program})
		default:
			stack = s.splitGroup(c, stack, group)
		}
	}
	return attempts, stack
}

func (s *reduction) splitGroup(c candidateSet, stack [][]int, group []int) [][]int {
	if len(group) > 1 {
		return append(stack, group[:len(group)/2], group[len(group)/2:])
	} else if c.key != nil {
		s.rejectedKeys[c.key(group[0])] = true
	}
	return stack
}

// filterBySelection returns each items[i] for which isSelected[i] equals value.
func filterBySelection[T any](items []T, isSelected []bool, value bool) (filteredItems []T) {
	for i, item := range items {
		if isSelected[i] == value {
			filteredItems = append(filteredItems, item)
		}
	}
	return filteredItems
}
