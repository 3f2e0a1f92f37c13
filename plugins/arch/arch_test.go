package arch_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/rbisect/rbisect/internal/simulate"
	"github.com/rbisect/rbisect/plugins/arch"
)

func TestEachTargetHasSeparateVerdict(t *testing.T) {
	// The build's target comes first, and represents its family.
	defaultTargets := []string{"gfx90a:xnack+", "gfx906", "gfx908", "gfx942", "gfx1030", "gfx1100", "gfx1201"}
	for seed := range uint64(12) {
		axis, expected := arch.Axis{}, defaultTargets
		if seed%2 == 1 {
			axis.Archs, expected = []string{"gfx1100", "gfx906", "gfx1100"}, []string{"gfx1100", "gfx906"}
		}
		verdicts := simulate.GenerateVerdicts(rand.New(rand.NewPCG(seed, 2)), defaultTargets, defaultTargets[0])
		compile := func(c simulate.Compilation) simulate.Result { return simulate.SelectResult(verdicts[c.Arch]) }
		finding := simulate.Scenario{Flags: "--offload-arch=" + defaultTargets[0], Compile: compile}.Search(t, axis)
		if !slices.Equal(finding.Points, simulate.BuildPoints(expected, verdicts)) {
			t.Errorf("seed %d: got %v, expected %v", seed, finding.Points, verdicts)
		}
	}
}
