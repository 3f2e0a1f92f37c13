package search

import (
	"context"
	"errors"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/plugins"
)

var verdictByLetter = map[byte]plugins.Verdict{
	'g': plugins.Good, 'b': plugins.Bad, 'o': plugins.Other, 'u': plugins.Untestable,
}

// generateLine returns a line with one change from 'g' to 'b', and up to rangeCount untestable ranges.
func generateLine(r *rand.Rand, rangeCount int) string {
	n := 2 + r.IntN(200)
	good := 1 + r.IntN(n-1)
	line := slices.Concat(slices.Repeat([]byte("g"), good), slices.Repeat([]byte("b"), n-good))
	for range r.IntN(rangeCount + 1) {
		start := 1 + r.IntN(n)
		for i := range r.IntN(n/2 + 1) {
			if start+i < n-1 {
				line[start+i] = "ou"[r.IntN(2)]
			}
		}
	}
	return string(line)
}

// searchLine returns the gap and the requested points. Each trial calls lookahead(lookaheadCount).
func searchLine(t *testing.T, line string, maxExtraTrials, lookaheadCount int) (Gap, []int) {
	t.Helper()
	var requestedPoints []int
	gap, err := Line{
		Bad:            len(line) - 1,
		MaxExtraTrials: maxExtraTrials,
		Try: func(_ context.Context, point int, lookahead func(int) []int) (Trial, error) {
			if point == 0 || point == len(line)-1 || slices.Contains(requestedPoints, point) {
				t.Fatalf("%s: requested %d after %v", line, point, requestedPoints)
			}
			requestedPoints = append(requestedPoints, point)
			next := lookahead(lookaheadCount)
			wasRequested := func(point int) bool { return slices.Contains(requestedPoints, point) }
			if len(next) > lookaheadCount || slices.ContainsFunc(next, wasRequested) {
				t.Fatalf("%s: lookahead(%d) = %v after %v", line, lookaheadCount, next, requestedPoints)
			}
			return Trial{Verdict: verdictByLetter[line[point]]}, nil
		},
	}.Search(t.Context())
	testutil.Must(t, err)
	return gap, requestedPoints
}

func TestLineAgreesWithBruteForce(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 1000 {
		line := generateLine(r, 3)
		expected := Gap{Bad: slices.Index([]byte(line), 'b')}
		for i := range expected.Bad {
			if line[i] == 'g' {
				expected.Good = i
			}
		}
		if actual, _ := searchLine(t, line, len(line), 0); actual != expected {
			t.Fatalf("%s: got %v, expected %v", line, actual, expected)
		}
		// With no extra trials the gap may be wider, but its endpoints are still correct.
		if actual, _ := searchLine(t, line, 0, 0); line[actual.Good] != 'g' || line[actual.Bad] != 'b' {
			t.Fatalf("%s: with no extra trials got %v", line, actual)
		}
	}
}

func TestLineFindsOneOfSeveralBoundaries(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	for range 500 {
		line := []byte("g")
		for range r.IntN(100) {
			line = append(line, "gb"[r.IntN(2)])
		}
		line = append(line, 'b')
		gap, requestedPoints := searchLine(t, string(line), 0, 0)
		if string(line[gap.Good:gap.Bad+1]) != "gb" || len(requestedPoints) > bits.Len(uint(len(line)-2)) {
			t.Fatalf("%s: got %v by trying %v", line, gap, requestedPoints)
		}
	}
}

func TestLineIsIndependentOfLookahead(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 3))
	for range 200 {
		line := generateLine(r, 2)
		gap, requestedPoints := searchLine(t, line, 5, 0)
		lookaheadGap, withLookahead := searchLine(t, line, 5, 9)
		if gap != lookaheadGap || !slices.Equal(requestedPoints, withLookahead) {
			t.Fatalf("%s: %v by %v, but with lookahead %v by %v", line, gap, requestedPoints, lookaheadGap, withLookahead)
		}
	}
}

func TestLookaheadContainsNextPoint(t *testing.T) {
	r := rand.New(rand.NewPCG(4, 4))
	for range 200 {
		line := generateLine(r, 0)
		predictedPoints := []int{(len(line) - 1) / 2}
		try := func(_ context.Context, point int, lookahead func(int) []int) (Trial, error) {
			if !slices.Contains(predictedPoints, point) {
				t.Fatalf("%s: requested %d, not one of %v", line, point, predictedPoints)
			}
			predictedPoints = lookahead(2)
			return Trial{Verdict: verdictByLetter[line[point]]}, nil
		}
		_, err := Line{Bad: len(line) - 1, Try: try}.Search(t.Context())
		testutil.Must(t, err)
	}
}

func TestOnlyNewBuildsCountAsExtraTrials(t *testing.T) {
	const n, maxExtraTrials = 100_000, 7
	countTrials := func(maxExtraTrials int, build string) (count int) {
		try := func(context.Context, int, func(int) []int) (Trial, error) {
			count++
			return Trial{Verdict: plugins.Untestable, Build: build}, nil
		}
		gap, err := Line{Bad: n, MaxExtraTrials: maxExtraTrials, Try: try}.Search(t.Context())
		if err != nil || gap != (Gap{0, n}) {
			t.Fatalf("got %v, %v", gap, err)
		}
		return count
	}
	edgeTrialCount, distinctBuildTrials, sharedBuildTrials := countTrials(0, ""), countTrials(maxExtraTrials,
		""), countTrials(maxExtraTrials, "one")
	if edgeTrialCount > 2*bits.Len(n) || distinctBuildTrials != edgeTrialCount+maxExtraTrials ||
		sharedBuildTrials != edgeTrialCount+maxExtraProbes {
		t.Errorf("%d trials for the edges, %d with new builds, %d with one build", edgeTrialCount, distinctBuildTrials,
			sharedBuildTrials)
	}
}

func TestCanceledLineReturnsRemainingGap(t *testing.T) {
	errStop := errors.New("stop")
	gap, err := Line{Bad: 100, Try: InvertVerdicts(func(_ context.Context, point int, _ func(int) []int) (Trial, error) {
		if point != 50 {
			return Trial{}, errStop
		}
		return Trial{Verdict: plugins.Bad}, nil
	})}.Search(t.Context())
	if !errors.Is(err, errStop) || gap != (Gap{50, 100}) {
		t.Errorf("got %v, %v", gap, err)
	}
}

// searchWeighted returns the gap of line and the number of trials.
func searchWeighted(t *testing.T, line string, weights []float64) (gap Gap, trials int) {
	t.Helper()
	try := func(_ context.Context, point int, _ func(int) []int) (Trial, error) {
		trials++
		return Trial{Verdict: verdictByLetter[line[point]]}, nil
	}
	gap, err := Line{Bad: len(line) - 1, Try: try, MaxExtraTrials: len(line), Weights: weights}.Search(t.Context())
	testutil.Must(t, err)
	return gap, trials
}

func TestWeightsDoNotChangeResult(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 1))
	for range 1000 {
		line := generateLine(r, 3)
		weights := make([]float64, len(line)-1)
		for i := range weights {
			weights[i] = math.Exp(8 * r.NormFloat64())
		}
		expected, _ := searchWeighted(t, line, nil)
		if actual, _ := searchWeighted(t, line, weights); actual != expected {
			t.Fatalf("%s: got %v with weights, and %v without", line, actual, expected)
		}
	}
}

func TestWeightedTrialCount(t *testing.T) {
	const points, plainTrials, suspect = 1024, 10, 700
	weights := slices.Repeat([]float64{0.25 / points}, points)
	weights[suspect-1] += 0.75
	for firstBad := 1; firstBad <= points; firstBad++ {
		maxTrials := plainTrials + 3
		if firstBad == suspect {
			maxTrials = 2
		}
		line := strings.Repeat("g", firstBad) + strings.Repeat("b", points+1-firstBad)
		if gap, trials := searchWeighted(t, line, weights); gap.Bad != firstBad || !gap.IsExact() || trials > maxTrials {
			t.Errorf("the first bad point is %d, and %d trials gave %v", firstBad, trials, gap)
		}
	}
}
