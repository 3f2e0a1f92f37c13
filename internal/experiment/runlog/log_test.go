package runlog

import (
	"testing"

	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/plugins"
)

func TestAddTrialReplacesOnlyTheSameTrial(t *testing.T) {
	firstEntry := Entry{Failure: 1, Axis: "opt", Name: "O2", Verdict: plugins.Bad, Outcome: &probe.Outcome{}}
	for name, test := range map[string]struct {
		modifyEntry func(*Entry)
		expected    []plugins.Verdict
	}{
		"same trial":      {func(*Entry) {}, []plugins.Verdict{plugins.Good}},
		"another axis":    {func(e *Entry) { e.Axis = "pass" }, []plugins.Verdict{plugins.Bad, plugins.Good}},
		"another probe":   {func(e *Entry) { e.Probe.Toolchain = "gcc" }, []plugins.Verdict{plugins.Bad, plugins.Good}},
		"no name":         {func(e *Entry) { e.Name = "" }, []plugins.Verdict{plugins.Bad}},
		"nothing was run": {func(e *Entry) { e.Outcome = nil }, []plugins.Verdict{plugins.Bad}},
	} {
		t.Run(name, func(t *testing.T) {
			log, secondEntry := New(NoProgress{}), firstEntry
			secondEntry.Verdict = plugins.Good
			test.modifyEntry(&secondEntry)
			log.AddTrial(firstEntry)
			log.AddTrial(secondEntry)
			var verdicts []plugins.Verdict
			for _, entry := range log.Trials() {
				verdicts = append(verdicts, entry.Verdict)
			}
			testutil.CheckEqual(t, verdicts, test.expected)
		})
	}
}
