package pass

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/plugins"
)

// A metric is not monotonic in the pass limit: it is high whenever the limit excludes the cleanup passes, so bisecting
// the limit would report the wrong pass. Instead, each pass is measured by the gain from disabling only that pass.

// A switchResult is the trial with one pass disabled.
type switchResult struct {
	plugins.Gain
	trial plugins.Trial
}

// findMetricPass is findPass for a metric failure.
func (s passSearch) findMetricPass(ctx context.Context) (finding plugins.Finding, err error) {
	m := s.failure.Metric
	if s.passes.ByOptions {
		finding, err = s.findOptions(ctx)
	} else {
		finding, err = s.findSwitch(ctx)
	}
	if err == nil && m.Name == "compile-time" {
		err = s.addPassTimes(ctx, &finding)
	}
	if err == nil && !m.Noisy {
		err = s.sampleLimits(ctx, finding.Pass)
	}
	return finding, err
}

func (s passSearch) findSwitch(ctx context.Context) (plugins.Finding, error) {
	if s.failure.Level == "O0" {
		return newNoneFinding("At -O0 no pass runs that could be turned off."), nil
	}
	all, err := s.passes.ListSwitches(ctx)
	if err != nil {
		return plugins.Finding{}, err
	}
	hasFlags := func(candidate plugins.Switch) bool { return len(candidate.Flags) > 0 }
	lacksFlags := func(candidate plugins.Switch) bool { return !hasFlags(candidate) }
	m := s.failure.Metric
	gains, err := s.trySwitches(ctx, slices.DeleteFunc(slices.Clone(all), lacksFlags), m.Baseline)
	inPipeline := slices.DeleteFunc(all, hasFlags)
	if err == nil && len(inPipeline) > 0 && !s.isSufficientGain(gains) {
		var pipelineGains []switchResult
		pipelineGains, err = s.tryPipelines(ctx, inPipeline)
		gains = s.sortByGain(append(gains, pipelineGains...))
	}
	if err != nil {
		return plugins.Finding{}, err
	}
	finding := newNoneFinding("No single disabled pass removes half of the excess.")
	finding.Summary = "is not down to any one of the passes that were turned off"
	if s.isSufficientGain(gains) {
		finding, err = s.reportSwitch(ctx, gains[0])
	}
	for _, gain := range gains {
		if !slices.ContainsFunc(finding.Gains,
			func(recordedGain plugins.Gain) bool { return recordedGain.Pass == gain.Pass }) {
			finding.Gains = append(finding.Gains, gain.Gain)
		}
	}
	return finding, err
}

// isSufficientGain reports whether gains[0] removes at least half of the excess over the metric's threshold.
func (s passSearch) isSufficientGain(gains []switchResult) bool {
	m := s.failure.Metric
	return len(gains) > 0 && (gains[0].trial.Verdict == plugins.Good ||
		2*m.ComputeRegression(gains[0].To, gains[0].From) >= m.ComputeRegression(m.Threshold, gains[0].From))
}

// tryPipelines compares each modified pipeline with opt's unmodified one, which may differ slightly from the
// compiler's.
func (s passSearch) tryPipelines(ctx context.Context, switches []plugins.Switch) ([]switchResult, error) {
	fullPipelineChange := plugins.Change{
		WithoutPass: plugins.FullPipeline, Hints: plugins.Hints{Name: "opt's default pipeline", Step: true},
	}
	trial, err := s.prober.Try(ctx, fullPipelineChange)
	if err != nil || trial.Verdict != plugins.Bad || trial.Measured == nil {
		return nil, err
	}
	return s.trySwitches(ctx, switches, *trial.Measured)
}

// trySwitches returns the switches that improve the metric relative to from and cause no new failure, best first.
func (s passSearch) trySwitches(
	ctx context.Context, switches []plugins.Switch, from plugins.Measurement,
) (gains []switchResult, err error) {
	var changes []plugins.Change
	for _, candidate := range switches {
		change := plugins.Change{AddFlags: candidate.Flags}
		if len(candidate.Flags) == 0 {
			change.WithoutPass, change.Hints.Name = candidate.Pass, "without "+candidate.Pass
		}
		changes = append(changes, change)
	}
	trials, err := plugins.TryAll(ctx, s.prober, changes...)
	for i, trial := range trials {
		if trial.Measured != nil && trial.NewFailure == "" && s.failure.Metric.IsWorse(*trial.Measured, from) {
			gain := plugins.Gain{Switch: switches[i], From: from.Value, To: trial.Measured.Value}
			gains = append(gains, switchResult{gain, trial})
		}
	}
	return s.sortByGain(gains), err
}

func (s passSearch) sortByGain(gains []switchResult) []switchResult {
	slices.SortStableFunc(gains, func(a, b switchResult) int {
		return cmp.Compare(0, s.failure.Metric.ComputeRegression(a.To, b.To))
	})
	return gains
}

func (s passSearch) reportSwitch(ctx context.Context, bestSwitch switchResult) (plugins.Finding, error) {
	finding := plugins.Finding{
		Status: plugins.Found, Summary: "is mostly down to " + bestSwitch.Pass,
		Pass: &plugins.Pass{Role: plugins.Breaks, Name: bestSwitch.Pass, Level: s.failure.Level},
	}
	if bestSwitch.trial.Verdict == plugins.Good {
		finding.Summary = "goes away without " + bestSwitch.Pass
	}
	if len(bestSwitch.Flags) == 0 {
		finding.Notes = []string{"No flag turns " + bestSwitch.Pass + " off, so it was taken out of opt's pipeline."}
		return finding, nil
	}
	flags := strings.Join(bestSwitch.Flags, " ")
	if bestSwitch.trial.Works() {
		finding.Workarounds = []string{"add " + flags}
	}
	baseline, err := s.prober.Try(ctx, plugins.Change{})
	finding.Repeat = []plugins.Repeat{
		{Point: "with " + bestSwitch.Pass, Verdict: baseline.Verdict, Command: baseline.Command},
		{Point: "with " + flags, Verdict: bestSwitch.trial.Verdict, Command: bestSwitch.trial.Command},
	}
	return finding, err
}

// addPassTimes records the pass that takes the most compile time. An earlier pass may have produced the code that makes
// it slow.
func (s passSearch) addPassTimes(ctx context.Context, finding *plugins.Finding) (err error) {
	const largeShare = 0.3
	if finding.Times, err = s.passes.MeasurePassTimes(ctx); err != nil || len(finding.Times) == 0 {
		return err
	}
	slowestPass := finding.Times[0]
	if slowestPass.Share < largeShare {
		finding.Notes = append(finding.Notes, "No one pass takes much of the time. Most may go in the front end.")
		return nil
	}
	if finding.Status != plugins.Found {
		finding.Notes = nil
	}
	finding.Status = plugins.Found
	finding.Pass = &plugins.Pass{Role: plugins.Slow, Name: slowestPass.Pass, Level: s.failure.Level}
	finding.Summary = fmt.Sprintf("spends %.0f%% of its time in %s", 100*slowestPass.Share, slowestPass.Pass)
	return nil
}

// sampleLimits builds at evenly spaced pass limits, only so that the report can plot the metric over the pass runs.
func (s passSearch) sampleLimits(ctx context.Context, culprit *plugins.Pass) error {
	const sampleCount = 8
	processes, err := s.passes.ListProcesses(ctx, "")
	if err != nil || len(processes) == 0 || !s.passes.Isolated {
		return err
	}
	makeLimitChange := func(runCount int) plugins.Change {
		return plugins.Change{Limit: &plugins.PassLimit{Process: processes[0], Runs: runCount}}
	}
	unlimitedTrial, err := s.prober.Try(ctx, makeLimitChange(plugins.NoLimit))
	if culprit != nil {
		culprit.Source, culprit.Target = unlimitedTrial.LastPass.Source, unlimitedTrial.LastPass.Target
	}
	if err != nil || unlimitedTrial.LastPass.Index < sampleCount {
		return err
	}
	var changes []plugins.Change
	for part := range sampleCount {
		changes = append(changes, makeLimitChange(unlimitedTrial.LastPass.Index*part/sampleCount))
	}
	_, err = plugins.TryAll(ctx, s.prober, changes...)
	return err
}
