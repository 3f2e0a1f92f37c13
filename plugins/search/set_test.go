package search

import (
	"context"
	"errors"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"
)

func makeSequence(n int) []int {
	items := make([]int, n)
	for i := range items {
		items[i] = i
	}
	return items
}

func TestSmallestTrialCountIsLogarithmic(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 5))
	for range 300 {
		n, trials := 4+r.IntN(200), 0
		culprits := r.Perm(n)[:r.IntN(5)]
		slices.Sort(culprits)
		actual, err := Smallest(t.Context(), makeSequence(n), func(_ context.Context, subset []int) (bool, error) {
			trials++
			return !slices.ContainsFunc(culprits, func(c int) bool { return !slices.Contains(subset, c) }), nil
		})
		if err != nil || !slices.Equal(actual, culprits) || trials > 1+2*len(culprits)*(bits.Len(uint(n))+1) {
			t.Fatalf("%v among %d: got %v, %v in %d trials", culprits, n, actual, err, trials)
		}
	}
}

func TestSmallestIsOneMinimalForAnyPredicate(t *testing.T) {
	r := rand.New(rand.NewPCG(6, 6))
	for range 500 {
		n, seed := r.IntN(12), r.Uint64()
		predicate := func(subset []int) bool {
			var mask uint64
			for _, item := range subset {
				mask |= 1 << item
			}
			return len(subset) == n || rand.NewPCG(seed, mask).Uint64()%3 == 0
		}
		testSubset := func(_ context.Context, subset []int) (bool, error) { return predicate(subset), nil }
		actual, err := Smallest(t.Context(), makeSequence(n), testSubset)
		if err != nil || !predicate(actual) || !slices.IsSorted(actual) {
			t.Fatalf("seed %d: got %v, %v", seed, actual, err)
		}
		for i := range actual {
			if predicate(slices.Concat(actual[:i], actual[i+1:])) {
				t.Fatalf("seed %d: %v does not need %d", seed, actual, actual[i])
			}
		}
	}
}

func TestCanceledSmallestReturnsCurrentSubset(t *testing.T) {
	errStop := errors.New("stop")
	actual, err := Smallest(t.Context(), makeSequence(8), func(_ context.Context, subset []int) (bool, error) {
		if len(subset) == 2 {
			return false, errStop
		}
		return slices.Contains(subset, 0), nil
	})
	if !errors.Is(err, errStop) || !slices.Equal(actual, makeSequence(4)) {
		t.Errorf("got %v, %v", actual, err)
	}
}
