package toolchain_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/rbisect/rbisect/internal/simulate"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/plugins/toolchain"
	"github.com/rbisect/rbisect/repro"
)

func makeReleaseNames(count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprint("sim-", i+1))
	}
	return names
}

// findBoundaryByBruteForce scans names starting at from and advancing by step. It returns the first good release and
// the last bad one before it. Both are "" if no release is good.
func findBoundaryByBruteForce(
	names []string, verdicts map[string]plugins.Verdict, from, step int,
) (lastBad, firstGood string) {
	for i := from; i >= 0 && i < len(names); i += step {
		switch verdicts[names[i]] {
		case plugins.Good:
			return lastBad, names[i]
		case plugins.Bad:
			lastBad = names[i]
		default:
		}
	}
	return "", ""
}

func TestBadRangeAroundBaseline(t *testing.T) {
	names := makeReleaseNames(11) // sim-10 must come after sim-9
	for seed := range uint64(25) {
		r := rand.New(rand.NewPCG(seed, 4))
		baseline := r.IntN(len(names))
		verdicts := simulate.GenerateVerdicts(r, names, names[baseline])
		finding := simulate.Scenario{
			Toolchains: names, Settings: repro.Settings{Toolchain: names[baseline]},
			Compile: func(c simulate.Compilation) simulate.Result {
				return simulate.SelectResult(verdicts[c.Toolchain])
			},
		}.Search(t, toolchain.Axis{})
		firstBad, _ := findBoundaryByBruteForce(names, verdicts, baseline, -1)
		_, firstFixed := findBoundaryByBruteForce(names, verdicts, baseline, 1)
		if !slices.Equal(finding.Points, simulate.BuildPoints(names, verdicts)) ||
			finding.FirstBad != firstBad || finding.FirstFixed != firstFixed {
			t.Errorf("seed %d: got %q to %q in %v, expected %q to %q",
				seed, finding.FirstBad, finding.FirstFixed, finding.Points, firstBad, firstFixed)
		}
	}
}

// nightlySource is a long range in which only the newest release is installed.
type nightlySource struct {
	plugins.ReleaseSource
	names              []string
	firstBad           int
	unavailableRelease string

	mu              sync.Mutex
	fetchedReleases map[string]bool
}

func (n *nightlySource) Fetch(_ context.Context, name string) (string, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.fetchedReleases[name] = true
	if name == n.unavailableRelease {
		return "not found", nil
	}
	return "", nil
}

func (n *nightlySource) ListChanges(from, to string) ([]plugins.CommitRange, error) {
	return []plugins.CommitRange{{From: from, To: to}}, nil
}

func (n *nightlySource) Try(_ context.Context, change plugins.Change) (plugins.Trial, error) {
	if slices.Index(n.names, change.Toolchain) >= n.firstBad {
		return plugins.Trial{Verdict: plugins.Bad, Command: "build"}, nil
	}
	return plugins.Trial{Verdict: plugins.Good, Command: "build"}, nil
}

func TestRangeIsBisected(t *testing.T) {
	names := makeReleaseNames(128)
	for firstBad := 1; firstBad < len(names); firstBad += 3 {
		// The middle release is the search's first point.
		scenario := &nightlySource{
			names: names, firstBad: firstBad, unavailableRelease: names[63], fetchedReleases: map[string]bool{},
		}
		all := &plugins.Releases{ReleaseSource: scenario, Ranges: [][]string{names}}
		for i, name := range names {
			all.All = append(all.All, plugins.Release{Name: name, Installed: i == len(names)-1})
		}
		failure := plugins.Failure{Tool: "clang", Toolchain: names[len(names)-1], Releases: all}
		finding, err := toolchain.Axis{}.Search(t.Context(), failure, scenario)
		lastGood := names[firstBad-1]
		if lastGood == scenario.unavailableRelease {
			lastGood = names[firstBad-2]
		}
		expected := []plugins.CommitRange{{From: lastGood, To: names[firstBad]}}
		testutil.Must(t, err)
		testutil.CheckEqual(t, finding.CommitRanges, expected)
		if finding.FirstBad != names[firstBad] || len(scenario.fetchedReleases) > 16 {
			t.Errorf("got %s with %d downloads, expected %s", finding.FirstBad, len(scenario.fetchedReleases), names[firstBad])
		}
	}
}
