package flags_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/simulate"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/plugins/flags"
)

func TestFlagIsRequiredOnlyIfBuildIsGoodWithoutIt(t *testing.T) {
	for name, c := range map[string]struct {
		sets []string // each flag set is sufficient to cause the failure
		// linksWith lists the flags without which a later error occurs.
		linksWith                           string
		sufficientSets, summary, workaround string
	}{
		"one flag": {sets: []string{"-fb"}, sufficientSets: "[]", summary: "needs -fb", workaround: "leave out -fb"},
		"two together": {
			sets: []string{"-fb -fd"}, sufficientSets: "[]", summary: "needs -fb and -fd", workaround: "leave out -fb or -fd",
		},
		"two that each suffice": {
			sets: []string{"-fb", "-fd"}, sufficientSets: "[[-fb] [-fd]]",
			summary: "is brought about by -fb, or by -fd", workaround: "leave out -fb and -fd",
		},
		"three that each suffice": {
			sets: []string{"-fa", "-fc", "-fe"}, sufficientSets: "[[-fa] [-fc] [-fe]]",
			summary: "is brought about by -fa, or by -fc, or by -fe", workaround: "leave out -fa, -fc and -fe",
		},
		"two pairs with a flag in common": {
			sets: []string{"-fa -fb", "-fa -fd"}, sufficientSets: "[[-fa -fb] [-fa -fd]]",
			summary: "is brought about by -fa and -fb, or by -fa and -fd", workaround: "leave out -fa",
		},
		"two separate pairs": {
			sets: []string{"-fa -fb", "-fc -fd"}, sufficientSets: "[[-fa -fb] [-fc -fd]]",
			summary: "is brought about by -fa and -fb, or by -fc and -fd", workaround: "leave out -fa and -fc",
		},
		"the link needs the flag": {sets: []string{"-fb"}, linksWith: "-fb", sufficientSets: "[]", summary: "needs -fb"},
		"the link needs one of a pair": {
			sets: []string{"-fb -fd"}, linksWith: "-fb", sufficientSets: "[]",
			summary: "needs -fb and -fd", workaround: "leave out -fd",
		},
		"the link needs one that suffices": {
			sets: []string{"-fb", "-fd"}, linksWith: "-fd", sufficientSets: "[[-fb] [-fd]]",
			summary: "is brought about by -fb, or by -fd",
		},
	} {
		compile := func(compilation simulate.Compilation) simulate.Result {
			if slices.ContainsFunc(c.sets, func(set string) bool { return hasAll(compilation.Flags, strings.Fields(set)) }) {
				return simulate.Bad
			} else if !hasAll(compilation.Flags, strings.Fields(c.linksWith)) {
				return simulate.LaterFailure
			}
			return simulate.Good
		}
		finding := simulate.Scenario{Flags: strings.Join(allFlags[:5], " "), Compile: compile}.Search(t, flags.Axis{})
		actual := []string{fmt.Sprint(finding.SufficientFlagSets), finding.Summary, strings.Join(finding.Workarounds, "; ")}
		if expected := []string{c.sufficientSets, c.summary, c.workaround}; !slices.Equal(actual, expected) {
			t.Errorf("%s:\ngot  %q\nexpected %q", name, actual, expected)
		}
		culprits := slices.Compact(slices.Sorted(strings.FieldsSeq(strings.Join(c.sets, " "))))
		if firstSet := strings.Fields(c.sets[0]); len(c.sets) > 1 && strings.Contains(c.sets[1], firstSet[0]) {
			culprits = firstSet // the sets share a flag
		}
		if finding.Status != plugins.Found || !slices.Equal(finding.Culprits, culprits) {
			t.Errorf("%s: got %s %q, expected %q", name, finding.Status, finding.Culprits, culprits)
		}
	}
}

func TestSuggestedFlagIsWorkaroundOnlyIfBuildPasses(t *testing.T) {
	const gpu = "--offload-arch=gfx90a"
	const onDevice, onHost = "undefined hidden symbol: f", "undefined symbol: pthread_create"
	otherError := simulate.Result{{Message: "duplicate symbol: g", Stage: probe.StageLink}}
	for name, c := range map[string]struct {
		flags, message, suggestedFlag string
		result                        simulate.Result
		stillFails, isWorkaround      bool
	}{
		"a device symbol":         {flags: gpu, message: onDevice, suggestedFlag: "-fgpu-rdc", isWorkaround: true},
		"a host symbol":           {flags: "-fa", message: onHost, suggestedFlag: "-pthread", isWorkaround: true},
		"a build with no flag":    {message: onHost, suggestedFlag: "-pthread", isWorkaround: true},
		"a persistent error":      {flags: gpu, message: onDevice, suggestedFlag: "-fgpu-rdc", stillFails: true},
		"another link error":      {flags: gpu, message: onDevice, suggestedFlag: "-fgpu-rdc", result: otherError},
		"a rejected flag":         {flags: gpu, message: onDevice, suggestedFlag: "-fgpu-rdc", result: simulate.Untestable},
		"no suggestion on a host": {flags: "-fa", message: onDevice, suggestedFlag: "-fgpu-rdc"},
	} {
		finding := simulate.Scenario{Flags: c.flags, Compile: func(compilation simulate.Compilation) simulate.Result {
			if slices.Contains(compilation.Flags, c.suggestedFlag) && !c.stillFails {
				return c.result
			}
			return simulate.Result{{Message: c.message, Stage: probe.StageLink}}
		}}.Search(t, flags.Axis{})
		var expected []string
		if c.isWorkaround {
			expected = []string{"add " + c.suggestedFlag}
		}
		if !slices.Equal(finding.Workarounds, expected) || len(finding.Repeat) != len(expected) || len(finding.Culprits) > 0 {
			t.Errorf("%s: got %q, %v and culprits %q", name, finding.Workarounds, finding.Repeat, finding.Culprits)
		}
	}
}

func TestSuggestedFlagThatDefersErrorIsNotWorkaround(t *testing.T) {
	finding := simulate.Scenario{Compile: func(compilation simulate.Compilation) simulate.Result {
		if slices.Contains(compilation.Flags, "-fPIC") {
			return simulate.LaterFailure
		}
		return simulate.Result{{Message: "recompile with -fPIC", Stage: probe.StageBackEnd}}
	}}.Search(t, flags.Axis{})
	if len(finding.Workarounds) > 0 {
		t.Errorf("got %q", finding.Workarounds)
	}
}
