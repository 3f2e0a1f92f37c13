package llvmir

import (
	"context"

	"github.com/rbisect/rbisect/internal/compiler/llvm"
)

// The prior probability of each class of pass run. If the heuristic is wrong, uniformShare keeps the search within
// three builds of an unweighted bisection.
const (
	reachingShare   = 0.4 // the runs on the module, and on the functions that can reach the failure
	codeMotionShare = 0.4 // of those runs, the ones that inline, unroll or propagate constants
	uniformShare    = 0.2
)

// ComputeWeights returns the prior probability that each pass run of shortcut is the culprit. It returns nil if the
// failure identifies no function.
func (in *Inspector) ComputeWeights(ctx context.Context, shortcut string) ([]float64, error) {
	runList, err := in.listShortcutRuns(ctx, shortcut)
	if err != nil {
		return nil, err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	return computeRunWeights(runList, in.callDepths), nil
}

// computeRunWeights gives each call graph depth the same total weight. A kernel has few functions near the root, and
// those functions contain the inlined code.
func computeRunWeights(runList *llvm.RunList, depths map[string]int) []float64 {
	if len(depths) == 0 {
		return nil
	}
	countByDepth := map[int]int{}
	for _, depth := range depths {
		countByDepth[depth]++
	}
	reachingScores, codeMotion := make([]float64, runList.Len()), make([]float64, runList.Len())
	for i := range reachingScores {
		run := runList.SummarizeUpTo(i + 1)
		if depth, reachesFailure := depths[run.Function]; reachesFailure {
			reachingScores[i] = 1 / float64(countByDepth[depth])
		} else if run.Function == "" {
			reachingScores[i] = 1
		}
		if reachingScores[i] > 0 && llvm.MovesCode(run.Last.Name) {
			codeMotion[i] = reachingScores[i]
		}
	}
	sumScores := func(scores []float64) (total float64) {
		for _, score := range scores {
			total += score
		}
		return max(total, 1)
	}
	weights, reachingTotal, codeMotionTotal := make([]float64,
		runList.Len()), sumScores(reachingScores), sumScores(codeMotion)
	for i := range weights {
		weights[i] = codeMotionShare*codeMotion[i]/codeMotionTotal + reachingShare*reachingScores[i]/reachingTotal +
			uniformShare/float64(len(weights))
	}
	return weights
}
