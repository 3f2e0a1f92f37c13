package toolchain_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/rbisect/rbisect/internal/simulate"
	"github.com/rbisect/rbisect/plugins/toolchain"
	"github.com/rbisect/rbisect/repro"
)

func TestMetricSteps(t *testing.T) {
	for _, c := range []struct {
		spills   []float64
		expected string
	}{
		{[]float64{0, 0, 8}, "sim-3 100% "},
		{[]float64{0, 10, 10, 40}, "sim-2 25% sim-4 75% "},
		{[]float64{2, 9, 0, 6}, "sim-4 100% "},
		{[]float64{0, 6, 2, 4}, "sim-2 75% sim-4 25% "},
	} {
		names := makeReleaseNames(len(c.spills))
		finding := simulate.Scenario{
			Toolchains: names, Settings: repro.Settings{Metric: "spills"},
			Compile: func(simulate.Compilation) simulate.Result { return simulate.Good },
			Metric: func(compilation simulate.Compilation) float64 {
				return c.spills[slices.Index(names, compilation.Toolchain)]
			},
		}.Search(t, toolchain.Axis{})
		actual := ""
		for _, step := range finding.Steps {
			actual += fmt.Sprintf("%s %.0f%% ", step.At, 100*step.Share)
		}
		if actual != c.expected {
			t.Errorf("%v: got %q, expected %q", c.spills, actual, c.expected)
		}
	}
}
