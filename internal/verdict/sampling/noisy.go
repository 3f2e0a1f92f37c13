// Package sampling decides how many runs are needed to classify a flaky failure or a noisy metric.
//
// The estimate of a metric is the 20% trimmed mean of its runs, with the Tukey-McLaughlin confidence interval, which is
// robust to a few outliers. An estimate is conclusive when the interval lies entirely on one side of a threshold.
package sampling

import (
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/mathext"
	"gonum.org/v1/gonum/stat"
)

// Confidence is the minimum probability that one decision about a metric is correct, given independent runs.
const Confidence = 0.99

// tailProbability is the probability that one bound of one interval is wrong. Its sum over sampleSizes is below 1%.
const tailProbability = 0.0005

// sampleSizes are the run counts at which an estimate is tested.
var sampleSizes = []int{3, 4, 5, 6, 8, 10, 13, 17, 22, 28, 36, 46, 60, 80}

// An Estimate is a value with its confidence interval.
type Estimate struct {
	Value, Low, High float64
	Runs             int
}

// NewExactEstimate returns the estimate of a deterministic value.
func NewExactEstimate(value float64) Estimate { return Estimate{value, value, value, 1} }

// studentQuantiles returns the quantiles of Student's t-distribution at tailProbability, indexed by degrees of freedom.
var studentQuantiles = sync.OnceValue(func() []float64 {
	quantiles := make([]float64, slices.Max(sampleSizes))
	for i := 1; i < len(quantiles); i++ {
		degreesOfFreedom := float64(i)
		quantiles[i] = math.Sqrt(degreesOfFreedom * (1/mathext.InvRegIncBeta(degreesOfFreedom/2, 0.5, 2*tailProbability) - 1))
	}
	return quantiles
})

// ComputeEstimate estimates a metric's value from runs, which must have between 2 and 80 elements.
func ComputeEstimate(runs []float64) Estimate {
	sortedRuns, n := slices.Sorted(slices.Values(runs)), len(runs)
	trimCount := n / 5
	if n < 10 {
		trimCount = 0 // trimming would leave too few degrees of freedom
	}
	keptCount := n - 2*trimCount
	if sortedRuns[0] == sortedRuns[n-1] {
		return Estimate{sortedRuns[0], sortedRuns[0], sortedRuns[0], n}
	}
	mean := stat.Mean(sortedRuns[trimCount:n-trimCount], nil)
	for i := range trimCount {
		sortedRuns[i], sortedRuns[n-1-i] = sortedRuns[trimCount], sortedRuns[n-1-trimCount]
	}
	standardError := math.Sqrt(stat.Variance(sortedRuns, nil) * float64(n-1) / float64(keptCount*(keptCount-1)))
	quantile := studentQuantiles()[keptCount-1]
	return Estimate{mean, mean - quantile*standardError, mean + quantile*standardError, n}
}

// IsConclusive reports whether the confidence interval lies on one side of threshold.
func (e Estimate) IsConclusive(threshold float64) bool {
	return e.Low > threshold || e.High < threshold || e.Low == e.High
}

// A Series returns the values of its first n runs, and executes the runs that are missing.
type Series func(n int) ([]float64, error)

// EstimateQuickly returns the estimate from the minimum sample size.
func (s Series) EstimateQuickly() (Estimate, error) { return s.estimateRuns(sampleSizes[0]) }

func (s Series) estimateRuns(n int) (Estimate, error) {
	runs, err := s(n)
	if err != nil {
		return Estimate{}, err
	}
	return ComputeEstimate(runs), nil
}

// EstimateUntilConclusive adds runs until the estimate is conclusive for threshold or the sample size is the maximum.
func (s Series) EstimateUntilConclusive(threshold float64) (estimate Estimate, err error) {
	for _, n := range sampleSizes {
		if estimate, err = s.estimateRuns(n); err != nil || estimate.IsConclusive(threshold) {
			break
		}
	}
	return estimate, err
}

// ComputeThreshold returns a value that separates betterValue from worseValue. It is the midpoint if they are close.
// Otherwise it is nearer to betterValue, so that the first of several regressions exceeds it.
func ComputeThreshold(betterValue, worseValue float64) float64 {
	const significantChange = 0.11 // the natural logarithm of a ratio
	if betterValue <= 0 || worseValue <= 0 {
		return (betterValue + worseValue) / 2
	}
	logRatio := math.Log(worseValue / betterValue)
	offset := min(math.Abs(logRatio)/2, max(significantChange, math.Abs(logRatio)/4))
	return betterValue * math.Exp(math.Copysign(offset, logRatio))
}

// CompareSeries samples first and second alternately, and reports whether they differ. It continues until the
// threshold from ComputeThreshold lies outside both confidence intervals by a margin.
func CompareSeries(first, second Series) (a, b Estimate, isDifferent bool, err error) {
	const margin, negligibleRange = 1.5, 0.03
	for _, n := range sampleSizes {
		if a, err = first.estimateRuns(n); err != nil {
			return a, b, false, err
		} else if b, err = second.estimateRuns(n); err != nil {
			return a, b, false, err
		}
		threshold := ComputeThreshold(a.Value, b.Value)
		isSeparated := func(e Estimate) bool { return margin*(e.High-e.Value) < math.Abs(e.Value-threshold) }
		totalRange := max(a.High, b.High) - min(a.Low, b.Low)
		if isSeparated(a) && isSeparated(b) ||
			totalRange <= negligibleRange*math.Abs(a.Value) && a.Low <= b.High && b.Low <= a.High {
			break
		}
	}
	threshold := ComputeThreshold(a.Value, b.Value)
	return a, b, a.Value != b.Value && a.IsConclusive(threshold) && b.IsConclusive(threshold), nil
}
