package llvmir

import (
	"slices"
	"testing"

	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/probe"
)

func TestWeightsPreferInliningAtLowCallDepth(t *testing.T) {
	var list llvm.RunList
	// The runs are listed in order of increasing weight.
	for _, run := range [][2]string{
		{"InlinerPass", "unrelated"}, {"SROAPass", "helper"}, {"SROAPass", "kernel"}, {"inline", "helper"},
		{"InlinerPass", "kernel"},
	} {
		list.Add(probe.Passes{Last: probe.PassRun{Name: run[0]}, Function: run[1]})
	}
	weights := computeRunWeights(&list, map[string]int{"kernel": 0, "helper": 1, "other helper": 1})
	if len(slices.Compact(slices.Clone(weights))) != list.Len() || !slices.IsSorted(weights) || weights[0] <= 0 {
		t.Errorf("weights = %g, expected positive and strictly increasing values", weights)
	}
	if weights := computeRunWeights(&list, nil); weights != nil {
		t.Errorf("weights = %g without call depths, expected nil", weights)
	}
}
