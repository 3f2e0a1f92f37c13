package search

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"math/bits"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"testing"

	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/plugins"
)

// A scenario is a history whose commits are numbered from the root, 0, to the tip, with a verdict for each.
type scenario struct {
	parents   [][]int
	ancestors []*big.Int // each commit's ancestors, itself included
	verdicts  []byte
}

func newScenario(parents [][]int, verdicts string) *scenario {
	s := &scenario{parents: parents, verdicts: []byte(verdicts)}
	for commit := range parents {
		ancestors := new(big.Int).Lsh(big.NewInt(1), uint(commit))
		for _, parent := range parents[commit] {
			ancestors.Or(ancestors, s.ancestors[parent])
		}
		s.ancestors = append(s.ancestors, ancestors)
	}
	return s
}

func makeChain(n int) [][]int {
	parents := make([][]int, n)
	for i := 1; i < n; i++ {
		parents[i] = []int{i - 1}
	}
	return parents
}

// newRandomScenario returns a history with random forks and merges, and its culprit.
func newRandomScenario(r *rand.Rand) (*scenario, int) {
	parents, heads := [][]int{nil}, []int{0}
	for n := 2 + r.IntN(40); len(parents) < n || len(heads) > 1; {
		r.Shuffle(len(heads), func(i, j int) { heads[i], heads[j] = heads[j], heads[i] })
		commit, parentCount := len(parents), 1
		if r.IntN(4) == 0 && commit < n {
			parents, heads = append(parents, []int{r.IntN(commit)}), append(heads, commit)
			continue
		} else if r.IntN(3) == 0 {
			parentCount = min(len(heads), 2+r.IntN(2))
		}
		parents, heads = append(parents, slices.Clone(heads[:parentCount])), append(heads[parentCount:], commit)
	}
	s, culprit := newScenario(parents, ""), r.IntN(len(parents))
	for commit := range parents {
		s.verdicts = append(s.verdicts, "gb"[s.ancestors[commit].Bit(culprit)])
	}
	return s, culprit
}

// assignVerdict sets verdict on the commits that descend from one random commit and not from another. It skips the tip.
func (s *scenario) assignVerdict(r *rand.Rand, verdict byte) {
	from, until := r.IntN(len(s.parents)), r.IntN(len(s.parents))
	for commit := range len(s.parents) - 1 {
		if s.hasAncestor(commit, from) && !s.hasAncestor(commit, until) {
			s.verdicts[commit] = verdict
		}
	}
}

func (s *scenario) String() string { return fmt.Sprintf("%v %s", s.parents, s.verdicts) }

func (s *scenario) hasAncestor(commit, ancestor int) bool {
	return s.ancestors[commit].Bit(ancestor) == 1
}

func parseCommit(commit string) int {
	n, _ := strconv.Atoi(commit)
	return n
}

func (s *scenario) Parents(commit string) (names []string, _ error) {
	for _, parent := range s.parents[parseCommit(commit)] {
		names = append(names, strconv.Itoa(parent))
	}
	return names, nil
}

func (s *scenario) Path(base, tip string) ([]string, error) {
	path := []string{tip}
	for commit := parseCommit(tip); commit != parseCommit(base); {
		leadsToBase := func(parent int) bool { return s.hasAncestor(parent, parseCommit(base)) }
		commit = s.parents[commit][slices.IndexFunc(s.parents[commit], leadsToBase)]
		path = slices.Insert(path, 0, strconv.Itoa(commit))
	}
	return path, nil
}

func (s *scenario) MergeBase(a, b string) (string, error) {
	return strconv.Itoa(new(big.Int).And(s.ancestors[parseCommit(a)], s.ancestors[parseCommit(b)]).BitLen() - 1), nil
}

func (s *scenario) Between(base, tip string) (names []string, _ error) {
	for commit := parseCommit(tip); commit >= 0; commit-- {
		if s.hasAncestor(parseCommit(tip), commit) && !s.hasAncestor(parseCommit(base), commit) {
			names = append(names, strconv.Itoa(commit))
		}
	}
	return names, nil
}

// findCulprit returns the culprit and the number of commits tried.
func (s *scenario) findCulprit(t *testing.T, base string, maxExtraTrials, lookaheadCount int) (Culprit, int) {
	t.Helper()
	triedCommits := map[string]bool{}
	culprit, err := Graph{
		History: s,
		Try: func(_ context.Context, commit string, lookahead func(int) []string) (Trial, error) {
			if next := lookahead(lookaheadCount); len(next) > lookaheadCount {
				t.Fatalf("lookahead(%d) = %v", lookaheadCount, next)
			}
			triedCommits[commit] = true
			return Trial{Verdict: verdictByLetter[s.verdicts[parseCommit(commit)]]}, nil
		},
		MaxExtraTrials: maxExtraTrials,
	}.Search(t.Context(), base, strconv.Itoa(len(s.parents)-1))
	testutil.Must(t, err)
	return culprit, len(triedCommits)
}

func (s *scenario) pickRandomBase(r *rand.Rand) string {
	if r.IntN(2) == 0 {
		return ""
	}
	return strconv.Itoa(r.IntN(len(s.parents)))
}

// checkCulprit checks the invariants that actual.Status implies in every scenario.
func (s *scenario) checkCulprit(t *testing.T, base string, actual Culprit) {
	t.Helper()
	bad := parseCommit(actual.Bad)
	ok := s.verdicts[bad] == 'b' && len(actual.Candidates) > 0 && actual.Candidates[0] == actual.Bad
	if actual.Status == plugins.NeverWorked {
		isGood := func(parent int) bool { return s.verdicts[parent] == 'g' }
		ok = ok && actual.Good == "" && !slices.ContainsFunc(s.parents[bad], isGood)
	} else {
		ok = ok && s.verdicts[parseCommit(actual.Good)] == 'g' && s.hasAncestor(bad, parseCommit(actual.Good))
		// A merge is ambiguous if a parent is untestable, even one that a good parent descends from.
		allGood := !slices.ContainsFunc(s.parents[bad], func(p int) bool { return s.verdicts[p] != 'g' })
		ok = ok && (actual.Status == plugins.Found) == allGood && (!allGood || len(actual.Candidates) == 1)
	}
	if !ok {
		t.Fatalf("%v from %q: got %+v", s, base, actual)
	}
}

func TestGraphFindsTheOnlyCulprit(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 7))
	for range 2000 {
		s, culprit := newRandomScenario(r)
		base := s.pickRandomBase(r)
		actual, _ := s.findCulprit(t, base, 3, 0)
		s.checkCulprit(t, base, actual)
		if parseCommit(actual.Bad) != culprit || (actual.Status == plugins.NeverWorked) != (culprit == 0) ||
			actual.Status == plugins.Ambiguous {
			t.Fatalf("%v from %q: got %+v, expected %d", s, base, actual, culprit)
		}
	}
}

func TestCandidatesContainUntestableCulprit(t *testing.T) {
	r := rand.New(rand.NewPCG(8, 8))
	for range 5000 {
		s, culprit := newRandomScenario(r)
		s.assignVerdict(r, 'o')
		s.assignVerdict(r, 'u')
		base := s.pickRandomBase(r)
		actual, _ := s.findCulprit(t, base, 100, 0)
		s.checkCulprit(t, base, actual)
		if actual.Status != plugins.NeverWorked && !slices.Contains(actual.Candidates, strconv.Itoa(culprit)) {
			t.Fatalf("%v from %q: %+v lacks %d", s, base, actual, culprit)
		}
	}
}

func TestGraphWithNonMonotonicVerdicts(t *testing.T) {
	r := rand.New(rand.NewPCG(9, 9))
	for range 5000 {
		s, _ := newRandomScenario(r)
		for range 4 {
			s.assignVerdict(r, "gbou"[r.IntN(4)])
		}
		base := s.pickRandomBase(r)
		actual, _ := s.findCulprit(t, base, 3, 0)
		s.checkCulprit(t, base, actual)
		if withLookahead, _ := s.findCulprit(t, base, 3, 5); !reflect.DeepEqual(actual, withLookahead) {
			t.Fatalf("%v from %q: got %+v, but with lookahead %+v", s, base, actual, withLookahead)
		}
	}
}

func TestGraphTrialCountIsLogarithmic(t *testing.T) {
	const n = 300
	s := newScenario(makeChain(n), "")
	for culprit := range n {
		s.verdicts = slices.Concat(slices.Repeat([]byte("g"), culprit), slices.Repeat([]byte("b"), n-culprit))
		if _, trials := s.findCulprit(t, "", 0, 0); trials > 2*bits.Len(uint(n-culprit)) {
			t.Errorf("stepping back to %d took %d trials", culprit, trials)
		}
		if _, trials := s.findCulprit(t, "0", 0, 0); culprit > 0 && trials > 1+bits.Len(n) {
			t.Errorf("finding %d from the root took %d trials", culprit, trials)
		}
	}
}

func TestGraphScenarios(t *testing.T) {
	merge := [][]int{nil, {0}, {0}, {2}, {1, 3}} // 2 and 3 are a branch
	for _, c := range []struct {
		name           string
		parents        [][]int
		verdicts, base string
		status         plugins.Status
		candidates     []string
	}{
		{"a single commit", makeChain(1), "b", "", plugins.NeverWorked, []string{"0"}},
		{"never worked", makeChain(8), "uuobbbbb", "", plugins.NeverWorked, []string{"3"}},
		{"only the tip is testable", makeChain(4), "uuub", "", plugins.NeverWorked, []string{"3"}},
		{"good only between the exponential steps", makeChain(12), "bbbbbgbbbbbb", "", plugins.Found, []string{"6"}},
		{"fixed and reintroduced", makeChain(10), "ggbbbgggbb", "", plugins.Found, []string{"8"}},
		{"a bad base", makeChain(6), "gbbbbb", "3", plugins.Found, []string{"1"}},
		{"inside an untestable range", makeChain(6), "ggoobb", "0", plugins.Ambiguous, []string{"4", "3", "2"}},
		{"only the merge fails", merge, "ggggb", "0", plugins.Found, []string{"4"}},
		{"introduced on a branch", merge, "gggbb", "0", plugins.Found, []string{"3"}},
		{"introduced and fixed on a branch", merge, "gbbgb", "0", plugins.Found, []string{"1"}},
		{"an untestable branch", merge, "gguub", "0", plugins.Ambiguous, []string{"4", "3", "2"}},
		{"only a branch is good", merge, "uuggb", "", plugins.Ambiguous, []string{"4", "1"}},
		{"a good base in a branch", merge, "bbgbb", "2", plugins.Found, []string{"3"}},
	} {
		actual, _ := newScenario(c.parents, c.verdicts).findCulprit(t, c.base, 20, 0)
		if actual.Status != c.status || !slices.Equal(actual.Candidates, c.candidates) {
			t.Errorf("%s: got %+v, expected %s %v", c.name, actual, c.status, c.candidates)
		}
	}
}

func TestCanceledGraphReturnsRangeWithCulprit(t *testing.T) {
	r, errStop, narrowedCount := rand.New(rand.NewPCG(11, 11)), errors.New("stop"), 0
	for range 2000 {
		s, culprit := newRandomScenario(r)
		remainingCount := r.IntN(8)
		try := func(_ context.Context, commit string, _ func(int) []string) (Trial, error) {
			if remainingCount--; remainingCount < 0 {
				return Trial{}, errStop
			}
			return Trial{Verdict: verdictByLetter[s.verdicts[parseCommit(commit)]]}, nil
		}
		tip := strconv.Itoa(len(s.parents) - 1)
		actual, err := Graph{History: s, Try: try}.Search(t.Context(), s.pickRandomBase(r), tip)
		if err != nil && actual.Good != "" {
			narrowedCount++
			if actual.Status != plugins.Inconclusive || !slices.Contains(actual.Candidates, strconv.Itoa(culprit)) {
				t.Fatalf("%v: got %+v, expected %d among the candidates", s, actual, culprit)
			}
		}
	}
	if narrowedCount < 100 {
		t.Errorf("only %d searches were stopped with a range", narrowedCount)
	}
}
