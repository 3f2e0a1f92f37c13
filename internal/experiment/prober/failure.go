package prober

import (
	"cmp"
	"slices"

	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/input/cmake"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/plugins"
)

var sdkStages = map[probe.Stage]plugins.Stage{
	probe.StageSetUp:    plugins.StageSetUp,
	probe.StageFrontEnd: plugins.StageFrontEnd, probe.StageBackEnd: plugins.StageBackEnd,
	probe.StageLink: plugins.StageLink, probe.StageRun: plugins.StageRun,
}

// DescribeFailure returns the failure as the SDK presents it to an axis.
func (p *Prober) DescribeFailure() plugins.Failure {
	c, baseline, policy := p.trialCase, p.runner.Baseline(), p.runner.Policy()
	failure := plugins.Failure{
		Kind: c.Kind, Message: p.runner.ExpandPlaceholders(c.Problem.Message), Stage: sdkStages[c.Stage],
		Toolchain: baseline.Toolchain.Name, Level: c.FindLevel(), Archs: c.ListArchs(),
		Flaky: baseline.IsFlaky, NoShortcuts: !policy.AllowShortcuts, Library: describeLibrary(c),
	}
	if baseline.UsesToolchain() && !c.Unwrapped && baseline.Toolchain.Built == "" &&
		c.FindExternalCompiler(baseline.Toolchain, baseline.Outcome) == "" {
		failure.Releases = p.describeReleases()
	}
	// Speculative builds could cause a timeout that is misclassified as the hang.
	if policy.PrefetchSteps && c.Kind != plugins.KindHang {
		failure.Lookahead = p.workspace.Settings.Jobs - 1
	}
	if m, measurement := baseline.Metric, c.ExtractMeasurement(baseline.Build); measurement != nil {
		failure.Metric = &plugins.Metric{
			Name: m.Name, LowerIsWorse: m.LowerIsWorse, Noisy: m.IsNoisy(), Threshold: m.Threshold, Baseline: *measurement,
		}
	}
	jobs := c.ListJobs()
	failure.Flags = slices.DeleteFunc(slices.Clone(baseline.Recipe.Options), cmake.ControlsDownload)
	for _, job := range jobs {
		failure.Flags = appendDistinct(failure.Flags, family.ParseJobCommand(job).Flags())
	}
	for i, command := range c.ListCommands() {
		if standards := command.ListStandards(); i == 0 || len(standards) == 0 {
			failure.Standards = standards
		}
		tool, _ := command.CommandLine()
		failure.Tool, failure.Levels = cmp.Or(failure.Tool, tool), appendDistinct(failure.Levels, command.ListLevels())
	}
	if len(jobs) > 0 && len(c.Processes) > 0 {
		failure.UsualFlags = family.FindByProgram(jobs[0].Name, jobs[0].Dialect).SuggestFlags(c.Problem.Message,
			c.Processes[0].Target)
	}
	if failure.Tool != "" && c.Stage != probe.StageSetUp {
		failure.Passes = &plugins.Passes{
			PassInspector: p.passes, Isolated: c.IsIsolated(), ByOptions: len(p.passes.listOptionJobs()) > 0,
		}
	}
	return failure
}

func appendDistinct(list, items []string) []string {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
