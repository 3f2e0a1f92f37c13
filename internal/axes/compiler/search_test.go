package compiler

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/plugins/search"
)

// A graph is an in-memory commit history. Its commits are listed oldest first.
type graph struct {
	commits []string
	parents map[string][]string
}

func (g *graph) addCommit(parents ...string) string {
	commit := fmt.Sprint("c", len(g.commits))
	g.commits, g.parents[commit] = append(g.commits, commit), parents
	return commit
}

// addChain adds count commits after parentCommit, and returns them.
func (g *graph) addChain(parentCommit string, count int) (chain []string) {
	for range count {
		parentCommit = g.addCommit(parentCommit)
		chain = append(chain, parentCommit)
	}
	return chain
}

func newGraph() *graph {
	g := &graph{parents: map[string][]string{}}
	g.addCommit()
	return g
}

func (g *graph) findAncestors(commit string) map[string]bool {
	found := map[string]bool{commit: true}
	for _, c := range slices.Backward(g.commits) {
		for _, parent := range g.parents[c] {
			found[parent] = found[parent] || found[c]
		}
	}
	return found
}

func (g *graph) Parents(commit string) ([]string, error) { return g.parents[commit], nil }

func (g *graph) Path(base, tip string) ([]string, error) {
	path := []string{tip}
	for tip != base && len(g.parents[tip]) > 0 {
		leadsToBase := func(parent string) bool {
			return len(g.parents[tip]) == 1 || base == "" || g.findAncestors(parent)[base]
		}
		tip = g.parents[tip][slices.IndexFunc(g.parents[tip], leadsToBase)]
		path = append(path, tip)
	}
	slices.Reverse(path)
	return path, nil
}

func (g *graph) MergeBase(a, b string) (string, error) {
	ancestorsA, ancestorsB := g.findAncestors(a), g.findAncestors(b)
	for _, commit := range slices.Backward(g.commits) {
		if ancestorsA[commit] && ancestorsB[commit] {
			return commit, nil
		}
	}
	return "", nil
}

func (g *graph) Between(base, tip string) (commits []string, _ error) {
	baseAncestors, tipAncestors := g.findAncestors(base), g.findAncestors(tip)
	for _, commit := range slices.Backward(g.commits) {
		if tipAncestors[commit] && !baseAncestors[commit] {
			commits = append(commits, commit)
		}
	}
	return commits, nil
}

// A scenario is a history with a failure. If cause is "", the failure exists from the root commit.
type scenario struct {
	*graph
	cause, fix                  string
	brokenCommits, builtCommits []string
	scores                      map[string]float64
}

// runSearch returns the boundary and the commits that had to be built.
func (s scenario) runSearch(t *testing.T, good, bad string) (_ Boundary, builds []string) {
	t.Helper()
	boundary, err := Search{
		History: s.graph, Scores: s.scores, ReportProgress: func(int) {},
		IsBuilt: func(commit string) bool { return slices.Contains(s.builtCommits, commit) },
		Try: func(_ context.Context, commit string, lookahead func(int) []string) (search.Trial, error) {
			if slices.Contains(builds, commit) || slices.Contains(lookahead(3), commit) {
				t.Errorf("%s is requested twice", commit)
			} else if !slices.Contains(s.builtCommits, commit) {
				builds = append(builds, commit)
			}
			switch has := s.findAncestors(commit); {
			case slices.Contains(s.brokenCommits, commit):
				return search.Trial{Verdict: plugins.Untestable}, nil
			case (s.cause == "" || has[s.cause]) && !has[s.fix]:
				return search.Trial{Verdict: plugins.Bad}, nil
			}
			return search.Trial{Verdict: plugins.Good}, nil
		},
	}.Run(t.Context(), good, bad)
	testutil.Must(t, err)
	return boundary, builds
}

func getLast(chain []string) string { return chain[len(chain)-1] }

func TestReleasesOnBranches(t *testing.T) {
	g := newGraph()
	sharedCommits := g.addChain("c0", 5)
	oldRelease, main := g.addChain(getLast(sharedCommits), 6), g.addChain(getLast(sharedCommits), 20)
	upstream := g.addChain(main[3], 9)
	postMergeCommits := g.addChain(g.addCommit(getLast(main), getLast(upstream)), 4)
	newRelease := g.addChain(postMergeCommits[1], 5)
	oldTip, newTip := getLast(oldRelease), getLast(newRelease)
	for name, c := range map[string]struct {
		scenario
		good, bad string
	}{
		"a cause on main":                 {scenario{cause: main[7]}, oldTip, newTip},
		"the first commit after the fork": {scenario{cause: main[0]}, oldTip, newTip},
		"a cause on the release branch":   {scenario{cause: newRelease[2]}, oldTip, newTip},
		"the bad endpoint itself":         {scenario{cause: newTip}, oldTip, newTip},
		"a cause on a merged branch":      {scenario{cause: upstream[4]}, oldTip, newTip},
		"a fix on only the old branch":    {scenario{fix: oldRelease[3]}, oldTip, newTip},
		"a fix on main":                   {scenario{fix: main[11]}, newTip, oldTip},
		"a fix on a merged branch":        {scenario{fix: upstream[0]}, newTip, oldTip},
		"a fix after the bad endpoint":    {scenario{fix: main[2]}, main[9], sharedCommits[1]},
		"an untestable merge base":        {scenario{cause: main[7], brokenCommits: sharedCommits}, oldTip, newTip},
	} {
		c.graph = g
		actual, _ := c.runSearch(t, c.good, c.bad)
		if actual.Status != plugins.Found || actual.IsFix != (c.fix != "") ||
			!slices.Equal(actual.Candidates, []string{c.cause + c.fix}) {
			t.Errorf("%s: got %+v, expected %s", name, actual, c.cause+c.fix)
		}
	}
}

// For any broken, built and suspected commits, the result is the culprit or a range that contains it.
func TestRandomHistories(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		g := newGraph()
		branch, main := g.addChain("c0", 1+random.IntN(8)), g.addChain("c0", 2+random.IntN(60))
		s := scenario{graph: g, cause: main[random.IntN(len(main))], scores: map[string]float64{}}
		if random.IntN(3) == 0 {
			s.cause, s.fix = "", branch[random.IntN(len(branch))]
		}
		for _, commit := range g.commits {
			if random.IntN(6) == 0 && commit != getLast(branch) && commit != getLast(main) {
				s.brokenCommits = append(s.brokenCommits, commit)
			}
			if random.IntN(10) == 0 {
				s.builtCommits, s.scores[commit] = append(s.builtCommits, commit), random.Float64()
			}
		}
		culprit := s.cause + s.fix
		actual, _ := s.runSearch(t, getLast(branch), getLast(main))
		isUntestable := slices.Contains(s.brokenCommits, culprit) || slices.Contains(s.brokenCommits, g.parents[culprit][0])
		if !slices.Contains(actual.Candidates, culprit) ||
			actual.Status == plugins.Found && (isUntestable || len(actual.Candidates) > 1) ||
			len(s.brokenCommits) == 0 && actual.Status != plugins.Found {
			t.Fatalf("%+v: got %+v", s, actual)
		}
	}
}

func TestBuildCount(t *testing.T) {
	g := newGraph()
	main := g.addChain("c0", 1024)
	culprit := main[700]
	eightSuspects := map[string]float64{
		culprit: 1, "c9": 1, "c90": 1, "c190": 1, "c390": 1, "c500": 1, "c800": 1, "c900": 1,
	}
	for name, c := range map[string]struct {
		scenario
		maxBuilds int
	}{
		"no suspects":           {scenario{}, 11},
		"the right suspect":     {scenario{scores: map[string]float64{culprit: 1}}, 4},
		"one of eight suspects": {scenario{scores: eightSuspects}, 7},
		"only a wrong suspect":  {scenario{scores: map[string]float64{main[20]: 1}}, 12},
		"built neighbours":      {scenario{builtCommits: []string{main[100], main[698], main[702], main[900]}}, 3},
	} {
		c.graph, c.cause = g, culprit
		actual, builds := c.runSearch(t, "c0", getLast(main))
		if actual.Bad != culprit || actual.Status != plugins.Found || len(builds) > c.maxBuilds {
			t.Errorf("%s: got %+v after %d builds, expected at most %d", name, actual, len(builds), c.maxBuilds)
		}
	}
}

func TestCanceledSearchReturnsRemainingRange(t *testing.T) {
	g := newGraph()
	main, errStopped, trialCount := g.addChain("c0", 64), errors.New("stopped"), 0
	actual, err := Search{
		History: g, IsBuilt: func(string) bool { return false }, ReportProgress: func(int) {},
		Try: func(context.Context, string, func(int) []string) (search.Trial, error) {
			trialCount++
			if trialCount > 1 {
				return search.Trial{}, errStopped
			}
			return search.Trial{Verdict: plugins.Good}, nil
		},
	}.Run(t.Context(), "c0", getLast(main))
	if !errors.Is(err, errStopped) || actual.Status != plugins.Inconclusive || len(actual.Candidates) != 32 {
		t.Errorf("got %+v, %v", actual, err)
	}
}
