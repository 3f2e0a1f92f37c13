package sampling_test

import (
	"context"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/rbisect/rbisect/internal/verdict/sampling"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/plugins/search"
)

func TestIntervalUsesStudentDistribution(t *testing.T) {
	// The tabulated Student's t quantile is 8.610 for 4 degrees of freedom and a one-tail probability of 0.05%.
	actual := sampling.ComputeEstimate([]float64{1, 2, 3, 4, 5})
	if expected := 8.610 * math.Sqrt(2.5/5); actual.Value != 3 || math.Abs(actual.High-3-expected) > 0.001 {
		t.Errorf("got %+v, expected 3 ± %g", actual, expected)
	}
}

func TestEstimateIgnoresOutlier(t *testing.T) {
	actual := sampling.ComputeEstimate([]float64{1, 1.01, 0.99, 1.02, 0.98, 1, 1.01, 0.99, 1, 30})
	if !actual.IsConclusive(1.1) || actual.Value > 1.01 {
		t.Errorf("got %+v", actual)
	}
}

func TestComputeThreshold(t *testing.T) {
	for _, c := range [][3]float64{{1, 1.2, 1.095}, {1, 16, 2}, {16, 1, 8}, {0, 4, 2}} {
		if actual := sampling.ComputeThreshold(c[0], c[1]); math.Abs(actual-c[2]) > 0.001 {
			t.Errorf("from %g to %g: got %g, expected %g", c[0], c[1], actual, c[2])
		}
	}
}

// A stepScenario is a linear history whose metric has a step at culprit, with Gaussian noise of 10%.
type stepScenario struct {
	r       *rand.Rand
	culprit int
	step    float64
}

const commitCount = 128

func (s stepScenario) newSeries(commit int) sampling.Series {
	var runs []float64
	return func(n int) ([]float64, error) {
		for len(runs) < n {
			value := 1 + 0.1*s.r.NormFloat64()
			if commit >= s.culprit {
				value *= 1 + s.step
			}
			runs = append(runs, value)
		}
		return runs[:n], nil
	}
}

// findCulprit searches like the commit axis, and verifies the boundary with new runs. It returns -1 for no culprit.
func (s stepScenario) findCulprit(t *testing.T, threshold float64) int {
	classifyCommit := func(_ context.Context, commit int, _ func(int) []int) (search.Trial, error) {
		estimate, err := s.newSeries(commit).EstimateUntilConclusive(threshold)
		verdicts := map[bool]plugins.Verdict{true: plugins.Bad, false: plugins.Good}
		if !estimate.IsConclusive(threshold) {
			return search.Trial{Verdict: plugins.Other}, err
		}
		return search.Trial{Verdict: verdicts[estimate.Value > threshold]}, err
	}
	gap, _ := search.Line{Bad: commitCount, Try: classifyCommit, MaxExtraTrials: 16}.Search(t.Context())
	good, _ := classifyCommit(t.Context(), gap.Good, nil)
	bad, _ := classifyCommit(t.Context(), gap.Bad, nil)
	if !gap.IsExact() || good.Verdict != plugins.Good || bad.Verdict != plugins.Bad {
		return -1
	}
	return gap.Bad
}

func TestSimulatedSearches(t *testing.T) {
	for _, c := range []struct {
		name                      string
		step, threshold           float64 // a threshold of 0 is computed from the endpoints
		searchCount, correctCount int
	}{
		{"a step of 20%", 0.2, 0, 1000, 990},
		{"a step of 20%, and the user's threshold", 0.2, 1.1, 1000, 990},
		{"no step", 0, 0, 1000, 1000},
		{"no step, and a threshold at the number itself", 0, 1, 100, 100},
	} {
		r, correctCount, wrongCount := rand.New(rand.NewPCG(18, 18)), 0, 0
		for range c.searchCount {
			s := stepScenario{r, 1 + r.IntN(commitCount), c.step}
			threshold, expected, actual := c.threshold, s.culprit, -1
			if c.step == 0 {
				expected = -1
			}
			if good, bad, isDifferent, _ := sampling.CompareSeries(s.newSeries(0), s.newSeries(commitCount)); isDifferent &&
				threshold == 0 {
				threshold = sampling.ComputeThreshold(good.Value, bad.Value)
			}
			if threshold != 0 {
				actual = s.findCulprit(t, threshold)
			}
			if actual == expected {
				correctCount++
			} else if actual >= 0 {
				wrongCount++
			}
		}
		t.Logf("%s: %d of %d correct", c.name, correctCount, c.searchCount)
		if correctCount < c.correctCount || wrongCount > 0 {
			t.Errorf("%s: expected %d correct results and no wrong culprit, got %d wrong", c.name, c.correctCount, wrongCount)
		}
	}
}
