package compilers

import (
	"strings"
	"testing"
)

func TestFormatEstimate(t *testing.T) {
	for expected, seconds := range map[string][]float64{
		"about 6 builds; the first is a clean": nil,
		"about 6 builds, at most 6h0m":         {3600},
		"about 6 builds, roughly 20m":          {3600, 200},
		"about 6 builds, roughly 12s":          {50, 2, 1},
	} {
		if actual := formatEstimate(6, seconds); !strings.HasPrefix(actual, expected) {
			t.Errorf("%v: got %q, expected %q", seconds, actual, expected)
		}
	}
}
