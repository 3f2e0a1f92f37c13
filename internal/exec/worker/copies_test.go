package worker

import (
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/input/git"
	"github.com/rbisect/rbisect/internal/probe"
)

func TestCopyCountDependsOnFreeSpaceAndBuildTime(t *testing.T) {
	smallLibrary, largeLibrary := git.Size{Files: 2000, Bytes: 20e6}, git.Size{Files: 200_000, Bytes: 4.5e9}
	largeFreeSpace := git.Size{Files: 1e8, Bytes: 1e12}
	for name, test := range map[string]struct {
		size, freeSpace git.Size
		buildTime       time.Duration
		expected        int // copy count, or 0 if an error is expected
	}{
		"small":                {smallLibrary, largeFreeSpace, 0, 500},
		"large, at the start":  {largeLibrary, largeFreeSpace, 0, 1},
		"large, a bit later":   {largeLibrary, largeFreeSpace, 30 * time.Second, 2},
		"large, much later":    {largeLibrary, largeFreeSpace, time.Hour, 3},
		"larger than the cap":  {git.Size{Files: 10, Bytes: 1e11}, largeFreeSpace, time.Hour, 1},
		"room for little more": {largeLibrary, git.Size{Files: 1e8, Bytes: 6e9}, time.Hour, 1},
		"too few bytes":        {largeLibrary, git.Size{Files: 1e8, Bytes: 4e9}, 0, 0},
		"too few inodes":       {largeLibrary, git.Size{Files: 1e5, Bytes: 1e12}, 0, 0},
	} {
		budget, err := computeCopyBudget(test.size, test.freeSpace, "/tmp")
		if actual := budget.countCopies(test.buildTime); actual != test.expected ||
			(hint.ExtractFromError(err) != "") != (test.expected == 0) {
			t.Errorf("%s: actual %d copies and the error %v, expected %d", name, actual, err, test.expected)
		}
	}
}

func TestProbeWaitsForAWorkerWithACopyAndPreemptsOnlyThere(t *testing.T) {
	f := newPoolFixture(t, 2)
	f.pool.budget = copyBudget{limit: 1}
	f.submitBlockingProbe("speculative", probe.Speculative)
	f.ExpectStart("speculative")
	f.submitBlockingProbe("needed", probe.Required)
	f.ExpectStart("needed")
	f.submitBlockingProbe("waiting", probe.Blocking)
	f.waitForQueueLength(2)
	standaloneProbe := f.probe(f.NewStep("standalone"))
	standaloneProbe.Repro, standaloneProbe.Revision, standaloneProbe.Steps[0].Dir = "", "", probe.ScratchDir
	f.submitProbe(t.Context(), "standalone", standaloneProbe, probe.NewPriority(probe.Speculative))
	f.expectInOrder("standalone")
	f.finishProbe("needed")
	f.expectInOrder("waiting", "speculative")
}
