package trial

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/experiment/repeat"
	"github.com/rbisect/rbisect/internal/experiment/workspace"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/internal/verdict"
)

// A Runner executes probes, and parses their outcomes relative to one baseline. It is safe for concurrent use.
type Runner struct {
	workspace *workspace.Workspace
	planner   Planner
	// samples and prefetcher are shared with every runner that [Runner.WithBaseline] returns.
	samples    *sampleStore
	prefetcher *Prefetcher
}

// NewRunner returns a runner whose baseline has the settings of w, and no build yet. The caller must call Close.
func NewRunner(w *workspace.Workspace) *Runner {
	r := &Runner{workspace: w, samples: &sampleStore{}, prefetcher: &Prefetcher{}}
	return r.WithBaseline(Baseline{Revision: w.BadRevision, Recipe: w.Recipe, IsFlaky: w.Settings.Flaky, Metric: w.Metric})
}

// WithBaseline returns a runner for another baseline.
func (r *Runner) WithBaseline(baseline Baseline) *Runner {
	w, derivedRunner := r.workspace, *r
	derivedRunner.planner = Planner{
		settings: w.Settings, reproDigest: w.Project.Digest, isSameFile: w.IsSameFile,
		baseline: baseline, policy: newPolicy(w.Settings, baseline, w.VerifiesFix()),
	}
	return &derivedRunner
}

// Close cancels the builds of [Runner.Prefetch].
func (r *Runner) Close() { r.prefetcher.Close() }

// Workspace returns the workspace in which probes are executed.
func (r *Runner) Workspace() *workspace.Workspace { return r.workspace }

// Baseline returns a copy of the baseline.
func (r *Runner) Baseline() Baseline { return r.planner.baseline }

// Policy returns the shortcuts that are valid for the baseline.
func (r *Runner) Policy() Policy { return r.planner.policy }

// Planner returns the planner for the baseline.
func (r *Runner) Planner() *Planner { return &r.planner }

// Printer returns the printer of shell commands and logs.
func (r *Runner) Printer() repeat.Printer {
	return r.workspace.NewPrinter(r.planner.baseline.Toolchain)
}

// ExpandPlaceholders replaces the directory placeholders in text with the user's paths.
func (r *Runner) ExpandPlaceholders(text string) string { return r.Printer().ExpandPlaceholders(text) }

// ListToolchains returns the installed toolchains to compare, oldest first. The baseline's is one of them.
func (r *Runner) ListToolchains() []toolchain.Toolchain {
	return r.workspace.Releases.ListInstalled(r.planner.baseline.Toolchain)
}

// ExecuteProbe returns the outcome of p.
func (r *Runner) ExecuteProbe(
	ctx context.Context, p probe.Probe, priority probe.PriorityLevel,
) (*probe.Outcome, error) {
	return r.workspace.ExecuteProbe(ctx, p, priority, nil)
}

// Build executes p with blocking priority, and returns its failures.
func (r *Runner) Build(ctx context.Context, p probe.Probe) (verdict.Build, error) {
	return r.BuildWithPriority(ctx, p, probe.Blocking, nil)
}

// BuildWithPriority is like Build. If the outcome is not cached and onQueued is not nil, it calls onQueued once p is
// queued. It executes a second probe if a timeout must be confirmed, or if the program's -O0 output is needed.
func (r *Runner) BuildWithPriority(
	ctx context.Context, p probe.Probe, priority probe.PriorityLevel, onQueued func(),
) (verdict.Build, error) {
	outcome, err := r.workspace.ExecuteProbe(ctx, p, priority, onQueued)
	if err != nil {
		return verdict.Build{}, err
	}
	baseline := &r.planner.baseline
	record := verdict.BuildRecord{Probe: p, Outcome: outcome, Sources: r.compareSources(p)}
	if job, isSuspected := verdict.FindSuspectedHang(outcome); isSuspected && baseline.mayHang() {
		if record.IsolatedOutcome, err = r.ExecuteProbe(ctx, isolateLastProcess(p, job), probe.Blocking); err != nil {
			return verdict.Build{}, err
		}
	}
	if baseline.ExpectedRun.NeedsReference(outcome) {
		p.Edits.Level, p.Edits.ProcessFlags, p.BypassCache, p.Sample, p.Exclusive = "O0", nil, false, 0, false
		if record.Reference, err = r.ExecuteProbe(ctx, p, probe.Blocking); err != nil {
			return verdict.Build{}, err
		}
	}
	return r.AnalyzeRecord(record, baseline.Metric), nil
}

// AnalyzeRecord returns the failures in record, with m instead of the baseline's metric.
func (r *Runner) AnalyzeRecord(record verdict.BuildRecord, m verdict.MetricSymptom) verdict.Build {
	return verdict.AnalyzeBuild(record, r.planner.listSymptoms(m))
}

// PrefetchProbes queues probes with priority, and then cancels the earlier prefetches that are not among them.
func (r *Runner) PrefetchProbes(ctx context.Context, probes []probe.Probe, priority probe.PriorityLevel) {
	var keys []string
	for _, p := range probes {
		key, queuedSignal := formatPrefetchKey(p, priority), make(chan struct{})
		signalQueued := sync.OnceFunc(func() { close(queuedSignal) })
		executeProbe := func(ctx context.Context) {
			defer signalQueued()
			_, _ = r.workspace.Executor.Run(ctx, p, priority, signalQueued)
		}
		if r.prefetcher.Start(ctx, key, executeProbe) {
			<-queuedSignal
		}
		keys = append(keys, key)
	}
	r.prefetcher.CancelExcept(keys...)
}

// PromotePrefetches raises the speculative prefetches that are among probes to the priority Required, and cancels the
// others. The axes' first probes would otherwise preempt those builds before they finish.
func (r *Runner) PromotePrefetches(ctx context.Context, probes []probe.Probe) {
	r.PrefetchProbes(ctx, slices.DeleteFunc(probes, func(p probe.Probe) bool {
		_, isStarted := r.prefetcher.Age(formatPrefetchKey(p, probe.Speculative))
		return !isStarted
	}), probe.Required)
}

func formatPrefetchKey(p probe.Probe, priority probe.PriorityLevel) string {
	return fmt.Sprintf("%d %s", priority, p.Identity())
}

// ReadsLibrary reports whether the baseline's outcome may depend on the library's revision.
func (r *Runner) ReadsLibrary() bool {
	w, baseline := r.workspace, &r.planner.baseline
	if baseline.Revision == "" {
		return false
	}
	isTracked := func(file string) bool {
		entry, _ := w.Project.Library.LookupEntry(baseline.Revision, file)
		return entry.ID != ""
	}
	lacksHeader := func(job probe.Job) bool {
		return slices.ContainsFunc(job.Problems(), func(p probe.Problem) bool { return family.FindMissingHeader(p) != "" })
	}
	outcome := baseline.Outcome
	return w.Settings.Prepare != "" || outcome.AccessUnknown || outcome.Unmirrored != "" ||
		slices.ContainsFunc(slices.Concat(outcome.Compiled, outcome.BuildFiles), isTracked) ||
		slices.ContainsFunc(outcome.Jobs, lacksHeader)
}
