package commit_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/rbisect/rbisect/internal/simulate"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/plugins/commit"
	"github.com/rbisect/rbisect/repro"
)

func TestMetricStepShares(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			r, h := rand.New(rand.NewPCG(seed, 18)), simulate.NewLinearHistory(40)
			stepCommits, sizes := r.Perm(h.Tip())[:3], []float64{20, 50, 30}
			slices.Sort(stepCommits)
			for i := range stepCommits {
				stepCommits[i]++
				h.Set(stepCommits[i], fmt.Sprint("step", i), "on")
			}
			// If the threshold exceeds the first step's value, the second step is the culprit.
			metric, start, sign := []string{"spills", "spills>25", "occupancy"}[seed%3], 0.0, 1.0
			if metric == "occupancy" {
				start, sign = 200, -1
			}
			finding := simulate.Scenario{
				History: h, Settings: repro.Settings{Metric: metric, Good: simulate.FormatTag(0)},
				Compile: func(simulate.Compilation) simulate.Result { return simulate.Good },
				Metric: func(c simulate.Compilation) float64 {
					value := start
					for i, size := range sizes {
						if simulate.IsOn(c.Read(simulate.Header), fmt.Sprint("step", i)) {
							value += sign * size
						}
					}
					return value
				},
			}.Search(t, commit.Axis{})
			if h.FindCommit(finding.FirstBad) != stepCommits[seed%3%2] || len(finding.Steps) != len(stepCommits) {
				t.Fatalf("got commit %d and %+v, expected the steps %v", h.FindCommit(finding.FirstBad), finding.Steps, stepCommits)
			}
			for i, step := range finding.Steps {
				if h.FindCommit(step.At) != stepCommits[i] || math.Abs(100*step.Share-sizes[i]) > 0.01 {
					t.Errorf("got %+v at commit %d, expected %g%% at %d", step, h.FindCommit(step.At), sizes[i], stepCommits[i])
				}
			}
		})
	}
}

func TestNoisyMetricIsMeasuredExclusively(t *testing.T) {
	for seed := range uint64(4) {
		var mu sync.Mutex
		r, h := rand.New(rand.NewPCG(seed, 18)), simulate.NewLinearHistory(30)
		culprit := 1 + r.IntN(h.Tip())
		h.Set(culprit, "cause", "on")
		for i := range 5 {
			h.Set(1+r.IntN(h.Tip()), "filler", fmt.Sprint(i))
		}
		finding := simulate.Scenario{
			History: h, Settings: repro.Settings{Metric: "compile-time", Good: simulate.FormatTag(0)},
			Compile: func(simulate.Compilation) simulate.Result { return simulate.Good },
			Metric: func(c simulate.Compilation) float64 {
				mu.Lock()
				defer mu.Unlock()
				seconds := map[bool]float64{false: 1, true: 1.5}[simulate.IsOn(c.Read(simulate.Header), "cause")]
				if !c.Exclusive {
					return 10 / seconds // inverted, so that a concurrent measurement gives the wrong verdict
				}
				return seconds * (0.9 + 0.2*r.Float64())
			},
		}.Search(t, commit.Axis{})
		if finding.Status != plugins.Found || h.FindCommit(finding.FirstBad) != culprit || len(finding.Steps) != 1 {
			t.Errorf("seed %d: got %s at commit %d with %+v, expected %d", seed, finding.Status, h.FindCommit(finding.FirstBad),
				finding.Steps, culprit)
		}
	}
}
