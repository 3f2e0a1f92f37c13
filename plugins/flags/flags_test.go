package flags_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/simulate"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/plugins/flags"
)

var allFlags = strings.Fields("-fa -fb -fc -fd -fe -ff -fg -fh -fi -fj")

func hasAll(actual, required []string) bool {
	return !slices.ContainsFunc(required, func(flag string) bool { return !slices.Contains(actual, flag) })
}

func TestCulpritsAreRequiredFlags(t *testing.T) {
	for seed := range uint64(20) {
		r := rand.New(rand.NewPCG(seed, 3))
		shuffledFlags := slices.Clone(allFlags)
		r.Shuffle(len(shuffledFlags),
			func(i, j int) { shuffledFlags[i], shuffledFlags[j] = shuffledFlags[j], shuffledFlags[i] })
		// Every build requires the last flag, like an include path.
		culprits, requiredFlag := slices.Sorted(slices.Values(shuffledFlags[:seed%4])), shuffledFlags[len(allFlags)-1]
		compile := func(c simulate.Compilation) simulate.Result {
			if !slices.Contains(c.Flags, requiredFlag) {
				return simulate.Other
			}
			return simulate.FailIf(hasAll(c.Flags, culprits))
		}
		finding := simulate.Scenario{Flags: strings.Join(allFlags, " "), Compile: compile}.Search(t, flags.Axis{})
		if !slices.Equal(finding.Culprits, culprits) || (finding.Status == plugins.Found) != (len(culprits) > 0) {
			t.Errorf("seed %d: got %s %q, expected %q", seed, finding.Status, finding.Culprits, culprits)
		}
	}
}
