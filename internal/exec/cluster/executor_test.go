package cluster

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/exec/exectest"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/testutil"
)

// The test simulates the workers. Only the worker whose GPU target equals runsOn can run the program.
func TestRunTriesEachCompatibleGPU(t *testing.T) {
	s := startServer(t, time.Hour)
	for _, device := range []string{"gfx1101", "gfx1151", "gfx942", "wsl"} {
		s.announceWorkers(t, Worker{ID: device, Slots: 1, GPUs: []string{device}})
	}
	userDir := exectest.NewUserDir(t, testutil.Files{"t.hip": ""})
	userDir.Commit(nil)
	c := s.dialClient(t)
	executor := c.Executor(t.Context(), userDir.Open(), nil, exectest.OpenStore(t), 1)
	for _, expected := range []struct{ target, runsOn, classes string }{
		{"gfx942", "gfx942", "any any-gfx942"},
		{"gfx11-generic", "gfx1151", "any any-gfx1101 any-gfx1151"},
		{"amdgcnspirv", "gfx1101", "any any-gfx1101"},
		{"gfx1201", "", "any any-wsl"},
	} {
		p := probe.Probe{Steps: []probe.Step{{Role: probe.Run}}}
		results := exectest.RunAsync(func() (*probe.Outcome, error) {
			return executor.Run(t.Context(), p, probe.NewPriority(probe.Required))
		})
		var classes []string
		testutil.WaitUntil(t, "the result", func() bool {
			c.mu.Lock()
			tasks := slices.Collect(maps.Values(c.tasks))
			c.mu.Unlock()
			for _, task := range tasks {
				outcome := &probe.Outcome{}
				classes = append(classes, task.assignment.Class)
				if task.assignment.Class != "any-"+expected.runsOn {
					outcome.NeedsGPU = []string{expected.target}
				}
				_, err := c.handleReport(report{Task: task.id, Stage: stageDone, Outcome: outcome})
				testutil.Must(t, err)
			}
			return len(results) > 0
		})
		result := <-results
		testutil.Must(t, result.Err)
		if strings.Join(classes, " ") != expected.classes || len(result.Outcome.NeedsGPU) > 0 != (expected.runsOn == "") {
			t.Errorf("%s went to %q, and needs %q", expected.target, classes, result.Outcome.NeedsGPU)
		}
	}
}
