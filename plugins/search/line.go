// Package search implements the algorithms that select trials: bisection of a line, bisection of a commit graph, and
// minimization of a set. They do no I/O, and request each trial through one function. [Steps] adapts a plugins.Prober
// to that function.
//
// A search depends only on its verdicts, never on timing or the number of workers. Its result is therefore
// deterministic, and a repeated search requests exactly the cached trials. It lists the points that it may request
// next, so that idle workers can prefetch them.
package search

import (
	"context"
	"slices"

	"github.com/rbisect/rbisect/plugins"
)

// A Trial is the verdict at one point.
type Trial struct {
	Verdict plugins.Verdict
	// Build identifies the build that produced Verdict, if points can share one. Only new builds count as extra trials.
	Build string
}

// A TryFunc returns the verdict at point. lookahead(n) lists up to n points that may be requested next, most likely
// first.
type TryFunc[P any] func(ctx context.Context, point P, lookahead func(n int) []P) (Trial, error)

// maxExtraProbes limits the search for a testable point even if every trial shares an earlier build.
const maxExtraProbes = 2000

// A Line is a search for the index at which the verdict changes from good to bad.
type Line struct {
	// Good and Bad are the endpoints, with Good < Bad. Their verdicts are assumed, and they are never tried.
	Good, Bad int
	Try       TryFunc[int]
	// MaxExtraTrials limits the builds inside an untestable range, once its edges are known.
	MaxExtraTrials int
	// ReportProgress, if set, is called before each step with the number of remaining points.
	ReportProgress func(remainingCount int)
	// Weights, if set, holds a positive number for each point in (Good, Bad]: the relative probability that it is the
	// first bad point. Each step then halves the remaining probability instead of the number of points.
	Weights []float64
}

// A weightScale computes the weighted midpoint of two points. The zero value weights all points equally.
type weightScale struct {
	firstPoint int
	// prefixSums holds the prefix sums of the weights, starting at the point first.
	prefixSums []float64
}

func (l Line) newScale() weightScale {
	if len(l.Weights) != l.Bad-l.Good {
		return weightScale{}
	}
	s := weightScale{firstPoint: l.Good, prefixSums: make([]float64, 1+len(l.Weights))}
	for i, weight := range l.Weights {
		s.prefixSums[i+1] = s.prefixSums[i] + weight
	}
	return s
}

// findMidpoint returns a point strictly between from and to, which must not be adjacent.
func (s weightScale) findMidpoint(from, to int) int {
	if s.prefixSums == nil {
		return from + (to-from)/2
	}
	prefixSums := s.prefixSums[from-s.firstPoint : to-s.firstPoint+1]
	midpointSum := (prefixSums[0] + prefixSums[len(prefixSums)-1]) / 2
	index, _ := slices.BinarySearch(prefixSums, midpointSum)
	if 0 < index && index < len(prefixSums) && midpointSum-prefixSums[index-1] <= prefixSums[index]-midpointSum {
		index--
	}
	return min(max(from+index, from+1), to-1)
}

// A Gap is a good point and a later bad one, with no testable point found between them.
type Gap struct{ Good, Bad int }

// IsExact reports whether Good and Bad are adjacent.
func (g Gap) IsExact() bool { return g.Bad-g.Good == 1 }

// Search narrows the line to a gap. On error, it returns the narrowest gap reached.
func (l Line) Search(ctx context.Context) (Gap, error) {
	state, weightScale := bracket{l.Good, l.Bad}, l.newScale()
	budget := newTrialBudget(l.MaxExtraTrials)
	for {
		if l.ReportProgress != nil {
			gap := state.getGap()
			l.ReportProgress(gap.Bad - gap.Good)
		}
		point, kind := state.selectNextPoint(weightScale)
		if kind == stepFinished || kind == stepInterior && budget.isExhausted() {
			return state.getGap(), nil
		}
		trial, err := l.Try(ctx, point, func(n int) []int { return state.listLookahead(weightScale, point, n) })
		if err != nil {
			return state.getGap(), err
		}
		budget.recordTrial(trial, kind == stepInterior)
		state = state.withVerdict(point, trial.Verdict)
	}
}

// A bracket is a sorted list: a good point, the untestable points tried after it, and a bad point.
type bracket []int

type stepKind int

const (
	stepFinished stepKind = iota
	stepEdge              // narrows the range next to the good or the bad endpoint
	stepInterior          // searches for a testable point between untestable ones
)

func (b bracket) getGap() Gap { return Gap{b[0], b[len(b)-1]} }

func (b bracket) selectNextPoint(s weightScale) (int, stepKind) {
	computeWidth := func(i int) int { return b[i+1] - b[i] }
	widestIndex, kind := len(b)-2, stepEdge
	if computeWidth(0) > computeWidth(widestIndex) {
		widestIndex = 0
	}
	if computeWidth(widestIndex) == 1 {
		kind = stepInterior
		for i := range len(b) - 1 {
			if computeWidth(i) > computeWidth(widestIndex) {
				widestIndex = i
			}
		}
	}
	if computeWidth(widestIndex) <= 1 {
		return 0, stepFinished
	}
	return s.findMidpoint(b[widestIndex], b[widestIndex+1]), kind
}

func (b bracket) withVerdict(point int, verdict plugins.Verdict) bracket {
	index, _ := slices.BinarySearch(b, point)
	switch verdict {
	case plugins.Good:
		return slices.Concat(bracket{point}, b[index:])
	case plugins.Bad:
		return slices.Concat(b[:index], bracket{point})
	default:
		return slices.Concat(b[:index], bracket{point}, b[index:])
	}
}

// listFirstPoints lists up to n points that the search may try first.
func (l Line) listFirstPoints(n int) []int {
	b, s := bracket{l.Good, l.Bad}, l.newScale()
	point, kind := b.selectNextPoint(s)
	if kind == stepFinished || n == 0 {
		return nil
	}
	return append([]int{point}, b.listLookahead(s, point, n-1)...)
}

// listUntestablePoints lists the next n points that the search tries if every trial is untestable.
func (b bracket) listUntestablePoints(n int) []int {
	var points []int
	for len(points) < n {
		point, kind := b.selectNextPoint(weightScale{})
		if kind == stepFinished {
			break
		}
		points, b = append(points, point), b.withVerdict(point, plugins.Other)
	}
	return points
}

// listLookahead lists up to n points of the decision tree below point, breadth first.
func (b bracket) listLookahead(s weightScale, point, n int) []int {
	type node struct {
		state bracket
		point int
	}
	var points []int
	for queue := []node{{b, point}}; len(queue) > 0 && len(points) < n; queue = queue[1:] {
		for _, verdict := range []plugins.Verdict{plugins.Good, plugins.Bad} {
			state := queue[0].state.withVerdict(queue[0].point, verdict)
			if next, kind := state.selectNextPoint(s); kind == stepEdge && len(points) < n {
				points, queue = append(points, next), append(queue, node{state, next})
			}
		}
	}
	return points
}

// A trialBudget limits the trials that search for a testable point, as opposed to those that narrow the range.
type trialBudget struct {
	buildCount, probeCount int
	seenBuilds             map[string]bool
}

func newTrialBudget(buildCount int) *trialBudget {
	return &trialBudget{buildCount, maxExtraProbes, map[string]bool{}}
}

func (b *trialBudget) isExhausted() bool { return b.buildCount <= 0 || b.probeCount <= 0 }

func (b *trialBudget) recordTrial(trial Trial, isExtra bool) {
	if isExtra {
		b.probeCount--
		if trial.Build == "" || !b.seenBuilds[trial.Build] {
			b.buildCount--
		}
	}
	b.seenBuilds[trial.Build] = true
}

// InvertVerdicts swaps Good and Bad in the verdicts of try, to search for the point that fixes a failure.
func InvertVerdicts[P any](try TryFunc[P]) TryFunc[P] {
	return func(ctx context.Context, point P, lookahead func(int) []P) (Trial, error) {
		trial, err := try(ctx, point, lookahead)
		switch trial.Verdict {
		case plugins.Good:
			trial.Verdict = plugins.Bad
		case plugins.Bad:
			trial.Verdict = plugins.Good
		default:
		}
		return trial, err
	}
}

// mapIndexes adapts try, which takes elements of points, to take their indexes.
func mapIndexes[P any](points []P, try TryFunc[P]) TryFunc[int] {
	return func(ctx context.Context, i int, lookahead func(int) []int) (Trial, error) {
		return try(ctx, points[i], func(n int) []P {
			var next []P
			for _, j := range lookahead(n) {
				next = append(next, points[j])
			}
			return next
		})
	}
}

// NoLookahead is the lookahead function of a trial with no known successors.
func NoLookahead[P any](int) []P { return nil }
