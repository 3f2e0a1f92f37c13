package sampling

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/plugins/search"
)

// A linearHistory is a history with no merges. The name of each commit is its index.
type linearHistory []string

func parseIndex(commit string) int {
	n, _ := strconv.Atoi(commit)
	return n
}

func (s linearHistory) Parents(commit string) ([]string, error) {
	return s[max(0, parseIndex(commit)-1):parseIndex(commit)], nil
}
func (s linearHistory) Path(base, tip string) ([]string, error) {
	return s[parseIndex(base) : parseIndex(tip)+1], nil
}
func (s linearHistory) MergeBase(string, string) (string, error) { return "", errors.ErrUnsupported }
func (s linearHistory) Between(string, string) ([]string, error) { return nil, errors.ErrUnsupported }

// A flakyScenario fails at a fixed rate at culprit and later commits.
type flakyScenario struct {
	commits     linearHistory
	culprit     int
	failureRate float64
	random      *rand.Rand
	runs        int
}

func (f *flakyScenario) fails(commit string) bool {
	f.runs++
	return parseIndex(commit) >= f.culprit && f.random.Float64() < f.failureRate
}

func (f *flakyScenario) newRunFunc(commit string) RunFunc {
	return func(context.Context) (plugins.Verdict, error) {
		if f.fails(commit) {
			return plugins.Bad, nil
		}
		return plugins.Good, nil
	}
}

func newConstantRun(verdict plugins.Verdict) RunFunc {
	return func(context.Context) (plugins.Verdict, error) { return verdict, nil }
}

// bisectHistory simulates a run: it estimates the failure rate, searches, and confirms the boundary. If confirmation
// fails, it searches again.
func (f *flakyScenario) bisectHistory(ctx context.Context, base string) (culprit int, confidence float64, err error) {
	var classifier FlakyClassifier
	tip := f.commits[len(f.commits)-1]
	if _, err := classifier.EstimateVerdict(ctx, tip, newConstantRun(plugins.Bad)); err != nil {
		return 0, 0, err
	}
	for fails, runs := 0, 0; fails < 3 && runs < 100; runs++ {
		hasFailed := f.fails(tip)
		classifier.RecordBadPointRun(hasFailed)
		if hasFailed {
			fails++
		}
	}
	graph := search.Graph{
		History:        f.commits,
		MaxExtraTrials: 16,
		Try: func(ctx context.Context, commit string, _ func(int) []string) (search.Trial, error) {
			verdict, err := classifier.EstimateVerdict(ctx, commit, f.newRunFunc(commit))
			return search.Trial{Verdict: verdict}, err
		},
	}
	for previousCulprit := ""; ; {
		found, err := graph.Search(ctx, base, tip)
		if err != nil {
			return 0, 0, err
		} else if found.Status != plugins.Found || found.Bad == previousCulprit {
			return 0, 0, errors.New("the search is stuck at " + found.Bad)
		}
		badVerdict, badErr := classifier.ConfirmVerdict(ctx, found.Bad, f.newRunFunc(found.Bad))
		goodVerdict, goodErr := classifier.ConfirmVerdict(ctx, found.Good, f.newRunFunc(found.Good))
		if err := errors.Join(badErr, goodErr); err != nil || goodVerdict == plugins.Good && badVerdict == plugins.Bad {
			return parseIndex(found.Bad), classifier.Confidence(found.Good), err
		}
		previousCulprit = found.Bad
	}
}

func TestFlakySearchAccuracyAndRunCount(t *testing.T) {
	const points, trials = 1000, 1000
	var commits linearHistory
	for i := range points {
		commits = append(commits, strconv.Itoa(i))
	}
	for _, c := range []struct {
		failureRate       float64
		base              string
		percent, meanRuns int
	}{{0.5, "0", 99, 60}, {0.2, "0", 98, 190}, {0.9, "0", 99, 30}, {0.5, "", 99, 80}} {
		r, correctCount, runs := rand.New(rand.NewPCG(10, 10)), 0, 0
		for range trials {
			scenario := flakyScenario{commits: commits, culprit: 1 + r.IntN(points-1), failureRate: c.failureRate, random: r}
			actual, confidence, err := scenario.bisectHistory(t.Context(), c.base)
			if err != nil || confidence < 0.99 {
				t.Fatalf("rate %v, culprit %d: confidence %v, %v", c.failureRate, scenario.culprit, confidence, err)
			}
			runs += scenario.runs
			if actual == scenario.culprit {
				correctCount++
			}
		}
		t.Logf("rate %v, base %q: %d of %d correct, in %.1f runs on average",
			c.failureRate, c.base, correctCount, trials, float64(runs)/trials)
		if correctCount < trials*c.percent/100 || runs >= c.meanRuns*trials {
			t.Errorf("expected %d%% correct in under %d runs", c.percent, c.meanRuns)
		}
	}
}

func TestClassifierRetainsResults(t *testing.T) {
	var classifier FlakyClassifier
	for _, step := range []struct {
		computeVerdict func(context.Context, string, RunFunc) (plugins.Verdict, error)
		run, expected  plugins.Verdict
	}{
		{classifier.EstimateVerdict, plugins.Other, plugins.Other},
		{classifier.EstimateVerdict, plugins.Good, plugins.Good},
		{classifier.EstimateVerdict, plugins.Bad, plugins.Good}, // a repeated estimate executes no run
		{classifier.ConfirmVerdict, plugins.Untestable, plugins.Untestable},
		{classifier.ConfirmVerdict, plugins.Bad, plugins.Bad},
		{classifier.EstimateVerdict, plugins.Good, plugins.Bad},
		{classifier.ConfirmVerdict, plugins.Good, plugins.Bad},
	} {
		actual, err := step.computeVerdict(t.Context(), "point", newConstantRun(step.run))
		if err != nil || actual != step.expected {
			t.Fatalf("with runs that are %s: got %s, %v, expected %s", step.run, actual, err, step.expected)
		}
	}
}

func TestRareFailureStopsAtMaxRunsWithLowConfidence(t *testing.T) {
	var classifier FlakyClassifier
	for range maxRuns - 1 {
		classifier.RecordBadPointRun(false)
	}
	scenario := flakyScenario{culprit: 1}
	verdict, err := classifier.ConfirmVerdict(t.Context(), "0", scenario.newRunFunc("0"))
	// After n-1 passes under a uniform prior, n more have a probability of 0.5.
	confidence := classifier.Confidence("0")
	if err != nil || verdict != plugins.Good || scenario.runs != maxRuns || math.Abs(confidence-0.5) > 1e-9 {
		t.Errorf("got %s, %v after %d runs, with confidence %v", verdict, err, scenario.runs, confidence)
	}
}
