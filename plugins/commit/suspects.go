package commit

import (
	"slices"

	"github.com/sourcegraph/conc"

	"github.com/rbisect/rbisect/plugins"
)

// These constants are each signal's fraction of the total weight. If a signal is misleading, the smaller shares keep
// the search within a few builds of an unweighted bisection.
const (
	nameShare    = 0.5 // commits whose changed lines contain an identifier of the failing code
	fileShare    = 0.2 // divided equally among the input files, so that a change to a stable file weighs more
	touchShare   = 0.2 // divided equally among the commits that change an input file
	uniformShare = 0.1 // every commit, because an older one may have other input files
)

// weighCommits returns the probability that each commit of chain[1:] changed the verdict, or nil if no signal
// distinguishes them.
func (r *repository) weighCommits(chain []string) []float64 {
	if len(chain) < 2 {
		return nil
	}
	// On error the search continues unweighted, and reports the error itself if it persists.
	touches, _ := r.FindTouches(chain[0], chain[len(chain)-1], r.addFormerPaths(r.ReadFiles), r.Identifiers)
	return computeWeights(chain[1:], touches)
}

// computeWeights returns a weight for each of commits, with a sum of 1, or nil if touches is empty.
func computeWeights(commits []string, touches []plugins.Touch) []float64 {
	if len(touches) == 0 {
		return nil
	}
	changes, mentionCounts := countTouches(touches)
	byNames, byFiles, byTouches := map[string]float64{}, map[string]float64{}, map[string]float64{}
	for _, touch := range touches {
		// Squaring the mention count makes the weight of a common identifier such as "int" negligible.
		for _, name := range touch.Texts {
			byNames[touch.Commit] += 1 / float64(mentionCounts[name]*mentionCounts[name])
		}
		for _, file := range touch.Files {
			byFiles[touch.Commit] += 1 / float64(changes[file])
		}
		byTouches[touch.Commit] = 1
	}
	weights := slices.Repeat([]float64{uniformShare / float64(len(commits))}, len(commits))
	totalWeight := uniformShare
	addShare := func(share float64, scores map[string]float64) {
		sum := 0.0
		for _, touch := range touches { // in a fixed order, so that rounding is deterministic
			sum += scores[touch.Commit]
		}
		if sum == 0 {
			return
		}
		for i, commit := range commits {
			weights[i] += share * scores[commit] / sum
		}
		totalWeight += share
	}
	addShare(nameShare, byNames)
	addShare(fileShare, byFiles)
	addShare(touchShare, byTouches)
	for i := range weights {
		weights[i] /= totalWeight
	}
	return weights
}

// countTouches returns how many commits change each file, and how many mention each text.
func countTouches(touches []plugins.Touch) (changes, mentionCounts map[string]int) {
	changes, mentionCounts = map[string]int{}, map[string]int{}
	for _, touch := range touches {
		for _, file := range touch.Files {
			changes[file]++
		}
		for _, text := range touch.Texts {
			mentionCounts[text]++
		}
	}
	return changes, mentionCounts
}

// listSuspects returns the commits after base to verify before bisecting. Both queries traverse the history, so they
// run concurrently.
func (r *repository) listSuspects(base string) []string {
	var blamedCommit string
	var queryGroup conc.WaitGroup
	queryGroup.Go(func() { blamedCommit = r.blameErrorLine(base) })
	likeliestCommit := r.findLikeliestCommit(base)
	queryGroup.Wait()
	suspects := slices.Compact([]string{blamedCommit, likeliestCommit})
	return slices.DeleteFunc(suspects, func(commit string) bool { return commit == "" })
}

// blameErrorLine returns the commit after base that last changed the error's line, or "".
func (r *repository) blameErrorLine(base string) string {
	if r.File == "" {
		return ""
	}
	commit, _ := r.Blame(base, r.Bad, r.File, r.Line)
	return commit
}

// findLikeliestCommit returns the commit after base with the highest weight if that is at least minWeight, or else "".
func (r *repository) findLikeliestCommit(base string) string {
	const minWeight = 1.0 / 3
	if base == "" {
		return "" // reading a long history in full is slower than an exponential search through it
	}
	chain, _ := r.Path(base, r.Bad)
	weights := r.weighCommits(chain)
	if len(weights) == 0 || slices.Max(weights) < minWeight {
		return ""
	}
	return chain[1+slices.Index(weights, slices.Max(weights))]
}
