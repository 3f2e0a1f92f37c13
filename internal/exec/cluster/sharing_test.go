package cluster

import (
	"testing"

	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/probe"
)

func TestMayLackDependency(t *testing.T) {
	newStepOutcome := func(role probe.Role, exitCode int) probe.Outcome {
		return probe.Outcome{Steps: []probe.StepResult{{Role: role, Status: proc.Status{Exit: exitCode}}}}
	}
	newCompileOutcome := func(stage probe.Stage, message string) probe.Outcome {
		outcome, log := newStepOutcome(probe.Build, 1), probe.Log{Driver: []probe.Problem{{Stage: stage, Message: message}}}
		outcome.Jobs = []probe.Job{{Status: proc.Status{Exit: 1}, Log: log}}
		return outcome
	}
	for name, test := range map[string]struct {
		outcome  probe.Outcome
		expected bool
	}{
		"success":                {newStepOutcome(probe.Build, 0), false},
		"a script's verdict":     {newStepOutcome(probe.Script, 1), false},
		"a compile error":        {newCompileOutcome(probe.StageFrontEnd, "expected ';'"), false},
		"a script lacks a tool":  {newStepOutcome(probe.Script, 127), true},
		"a build system error":   {newStepOutcome(probe.Build, 2), true},
		"a missing header":       {newCompileOutcome(probe.StageFrontEnd, "'a.h' file not found"), true},
		"a driver error":         {newCompileOutcome(probe.StageSetUp, "cannot find ROCm device library"), true},
		"a link error":           {newCompileOutcome(probe.StageLink, "undefined reference to `answer'"), true},
		"a --prepare that fails": {probe.Outcome{Untestable: "--prepare exited with 1"}, true},
	} {
		if actual := mayLackDependency(&test.outcome); actual != test.expected {
			t.Errorf("%s: got %t", name, actual)
		}
	}
}
