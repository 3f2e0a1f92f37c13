package search

import (
	"context"
	"slices"
)

// Smallest minimizes items, which must satisfy predicate, to a subset that still satisfies it and from which no single
// item can be removed. The subset keeps the order of items. predicate need not be monotonic.
//
// It removes chunks of decreasing size, so k culprits among n items cost about 2k·log2(n) trials.
func Smallest[T any](
	ctx context.Context, items []T, predicate func(ctx context.Context, subset []T) (bool, error),
) ([]T, error) {
	for size := len(items); len(items) > 0; {
		isReduced := false
		for end := len(items); end > 0; end -= size {
			remainingItems := slices.Concat(items[:max(0, end-size)], items[end:])
			ok, err := predicate(ctx, remainingItems)
			if err != nil {
				return items, err
			}
			if ok {
				items, isReduced = remainingItems, true
			}
		}
		if size == 1 && !isReduced {
			break
		}
		size = max(1, (min(size, len(items))+1)/2)
	}
	return items, nil
}
