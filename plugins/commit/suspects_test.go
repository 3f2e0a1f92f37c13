package commit

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/rbisect/rbisect/plugins"
)

// makeFrequentTouches returns commits c0 to c49, each of which changes busy.h and mentions "int".
func makeFrequentTouches() (commits []string, touches []plugins.Touch) {
	for i := range 50 {
		commits = append(commits, fmt.Sprint("c", i))
		touches = append(touches, plugins.Touch{Commit: commits[i], Files: []string{"busy.h"}, Texts: []string{"int"}})
	}
	return commits, touches
}

func TestComputeWeights(t *testing.T) {
	for name, test := range map[string]struct {
		touch     plugins.Touch
		minWeight float64
	}{
		"a rare name in a busy file": {plugins.Touch{Files: []string{"busy.h"}, Texts: []string{"int", "fence"}}, 0.45},
		"a stable file":              {plugins.Touch{Files: []string{"quiet.h"}}, 0.1},
		"both":                       {plugins.Touch{Files: []string{"quiet.h"}, Texts: []string{"fence"}}, 0.55},
	} {
		commits, touches := makeFrequentTouches()
		test.touch.Commit = "suspect"
		weights := computeWeights(append(commits, "unread", "suspect"), append(touches, test.touch))
		totalWeight := 0.0
		for _, weight := range weights {
			totalWeight += weight
		}
		frequentFileWeight, unrelatedWeight, suspectWeight := weights[0], weights[50], weights[51]
		if suspectWeight < test.minWeight || unrelatedWeight <= 0 || unrelatedWeight >= frequentFileWeight ||
			math.Abs(totalWeight-1) > 1e-9 {
			t.Errorf("%s: weights are suspect %g, busy %g, unread %g, total %g", name, suspectWeight, frequentFileWeight,
				unrelatedWeight, totalWeight)
		}
	}
}

func TestSelectLikelyFixes(t *testing.T) {
	_, touches := makeFrequentTouches()
	touches[7].Texts = []string{"int", "fence"}
	touches[9].Files = []string{"quiet.h"}
	touches[11].Files = []string{"module"}
	for name, test := range map[string]struct {
		suspects     []string
		isExhaustive bool
		expected     []string
		count        int
	}{
		"the culprit is in a stable file": {[]string{"fence.h"}, false, []string{"c7", "c9", "c11"}, 3},
		"it is in a submodule":            {[]string{"module/fence.h"}, false, []string{"c7", "c9", "c11"}, 3},
		"it is in the busy file":          {[]string{"busy.h"}, false, []string{"c7", "c9", "c11"}, 3 + maxFileTrials},
		"the revert still fails":          {[]string{"fence.h"}, true, []string{"c7", "c9", "c11"}, maxExhaustiveTrials},
	} {
		actual := selectLikelyFixes(touches, test.suspects, test.isExhaustive)
		isMissing := func(commit string) bool { return !slices.Contains(actual, commit) }
		if len(actual) != test.count || slices.ContainsFunc(test.expected, isMissing) {
			t.Errorf("%s: got %q", name, actual)
		}
	}
}
