package trial

import (
	"slices"

	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/experiment/repeat"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/plugins"
)

// FormatCommand returns a shell command that repeats the build of result.
func (c *Case) FormatCommand(result Result) string {
	r, baseline := c.runner, c.runner.Baseline()
	printedTrial := repeat.Trial{
		Probe: result.Probe, Outcome: result.Outcome, BaselineOutcome: baseline.Outcome, ReadsLibrary: r.ReadsLibrary(),
		Symptom: c.DescribeSymptom(), Verdict: result.Verdict,
	}
	jobs := c.FindJobs(result.Outcome)
	readsGeneratedFiles := slices.ContainsFunc(slices.Concat(c.ListJobs(), jobs), func(job probe.Job) bool {
		return len(job.Generated) > 0
	})
	if c.hasStandaloneJobs() && !readsGeneratedFiles {
		printedTrial.StandaloneJobs = jobs
	} else if readsGeneratedFiles && family.RunsOnlyCompilers(probe.Probe{Steps: result.Probe.Steps}) {
		printedTrial.Probe.Steps = r.planner.PlanBaseline().Steps // only the full build can generate those files
	}
	// With another revision or toolchain, the correct output may differ from that of the baseline at -O0.
	if result.Outcome != baseline.Outcome && baseline.ExpectedRun.FromO0 {
		run, _ := result.Outcome.Step(probe.Run)
		printedTrial.Symptom.TrialDigest = run.Digest
	}
	return r.Printer().FormatCommand(printedTrial)
}

// FormatPointCommand is like FormatCommand, for a point that was classified with another probe, such as one process.
func (c *Case) FormatPointCommand(point Point) string {
	record := verdict.BuildRecord{Probe: c.PlanPoint(point), Outcome: c.outcome}
	return c.FormatCommand(Result{BuildRecord: record})
}

// DescribeSymptom returns how a script detects the failure in a command's output.
func (c *Case) DescribeSymptom() repeat.Symptom {
	r, baseline, settings := c.runner, c.runner.Baseline(), &c.runner.workspace.Settings
	symptom := repeat.Symptom{
		Failure: c.Number, Kind: c.Kind, Missing: c.Missing, ExpectedDigest: baseline.ExpectedRun.Digest,
		Timeout: settings.Timeout,
	}
	if c.Kind == plugins.KindMetric {
		symptom.Metric, symptom.Pattern = baseline.Metric.Metric, settings.MetricPattern
	}
	if c.Problem.Signal == "" {
		symptom.Message = r.ExpandPlaceholders(c.Problem.Message)
	}
	textKind, isPatternFailure := map[plugins.Kind]probe.TextKind{
		plugins.KindAsm: probe.Asm, plugins.KindIR: probe.IR, plugins.KindOutput: probe.Output,
	}[c.Kind]
	for _, candidate := range r.planner.listSymptoms(baseline.Metric) {
		pattern, isPattern := candidate.(verdict.PatternSymptom)
		if isPattern && isPatternFailure && pattern.TextKind == textKind && pattern.Required == c.Missing {
			symptom.Pattern = pattern.Expression
		}
	}
	return symptom
}
