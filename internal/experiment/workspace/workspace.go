// Package workspace opens the resources of one run: the repro and its library, the toolchains, the executor and the
// cache. It starts no build.
package workspace

import (
	"cmp"
	"context"
	"io"
	"path/filepath"
	"runtime"
	"time"

	"github.com/sourcegraph/conc"

	"github.com/rbisect/rbisect/internal/exec/runner"
	"github.com/rbisect/rbisect/internal/exec/worker"
	"github.com/rbisect/rbisect/internal/experiment/compilers"
	"github.com/rbisect/rbisect/internal/experiment/releases"
	"github.com/rbisect/rbisect/internal/experiment/repeat"
	"github.com/rbisect/rbisect/internal/experiment/runlog"
	"github.com/rbisect/rbisect/internal/experiment/saved"
	"github.com/rbisect/rbisect/internal/input/git"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/input/recipe"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/repro"
)

const (
	defaultTimeout        = 5 * time.Minute
	defaultPrepareTimeout = 2 * time.Hour
)

// Config is the input of [Open], besides the repro.
type Config struct {
	Runner   runner.Config
	Releases releases.Config
	Judges   []plugins.Judge
	Log      *runlog.Log
	// OutputDir receives the files that the report refers to. If it is empty, no file is saved.
	OutputDir string
	// Untrusted prevents the repro from naming files on this machine.
	Untrusted bool
	// RequiresLibrary makes Open reject a repro that has no library.
	RequiresLibrary bool
	// VerifiesFix makes Open resolve the fix in the settings, and reject settings that name none.
	VerifiesFix bool
	// SearchesPasses is set if the pass axis will be searched, so that other axes can share its builds.
	SearchesPasses bool
}

// A Workspace holds the inputs and services of one run. Its fields do not change after [Open] returns.
type Workspace struct {
	// Path is the repro's path as specified on the command line.
	Path string
	// Settings are the repro's settings, with defaults for the timeouts and the job count.
	Settings repro.Settings
	Project  *project.Project
	// Recipe is the detected build. The baseline search may extend its copy.
	Recipe recipe.Recipe
	CMake  recipe.CMakeSettings
	// GoodRevision is the library commit that --good names, and BadRevision is the one to reproduce the failure at.
	// Each is "" if there is none.
	GoodRevision, BadRevision string
	// Metric is the metric in the settings. Its name is "" if there is none.
	Metric verdict.MetricSymptom
	// Fix is the zero value unless Config.VerifiesFix is set.
	Fix                       Fix
	Untrusted, SearchesPasses bool // copied from Config

	Releases *releases.Selection
	// Compilers is nil unless the settings name the compiler's source repository.
	Compilers *compilers.Source
	// Executor runs probes through the cache, and stores their artifacts.
	Executor *runner.Runner
	Log      *runlog.Log
	Saved    saved.Directory

	runnerConfig    runner.Config
	judges          *judgeSet
	printedCommands repeat.History
	openTime        time.Time
	runDir          worker.RunDir
	backgroundTasks conc.WaitGroup
}

func newWorkspace(r *repro.Repro, config Config) *Workspace {
	settings := r.Settings
	if config.Runner.Cluster != nil {
		settings.Jobs = cmp.Or(settings.Jobs, config.Runner.Cluster.SlotCount())
	}
	settings.Jobs = cmp.Or(settings.Jobs, runtime.GOMAXPROCS(0))
	settings.PrepareTimeout = cmp.Or(settings.PrepareTimeout, settings.Timeout, defaultPrepareTimeout)
	settings.Timeout = cmp.Or(settings.Timeout, defaultTimeout)
	return &Workspace{
		Path: r.Name, Settings: settings, Untrusted: config.Untrusted, SearchesPasses: config.SearchesPasses, Log: config.Log,
		Releases:     releases.New(config.Releases, settings.Toolchains, config.Log),
		Saved:        saved.Directory{Dir: config.OutputDir, Log: config.Log},
		runnerConfig: config.Runner, judges: newJudgeSet(config.Judges, config.Log.WarnAndNote), openTime: time.Now(),
	}
}

// Open validates the settings of r, opens its project and starts the executor. The caller must call Close.
func Open(ctx context.Context, r *repro.Repro, config Config) (*Workspace, error) {
	w := newWorkspace(r, config)
	if err := w.openResources(ctx, r, config); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

func (w *Workspace) openResources(ctx context.Context, r *repro.Repro, config Config) (err error) {
	if w.Settings.Archs, err = resolveArchs(w.Settings.Archs); err != nil {
		return err
	}
	if w.Metric, err = parseSymptomSettings(w.Settings); err != nil {
		return err
	}
	if err := w.Releases.ResolveRanges(ctx); err != nil {
		return err
	}
	if err := w.openProject(ctx, r, config.RequiresLibrary); err != nil {
		return err
	}
	w.Executor, err = runner.Start(ctx, config.Runner, runner.Workload{
		Project: w.Project, Toolchains: w.Releases.Toolchains, Tools: w.Recipe.Compilers.Tools,
		Jobs: w.Settings.Jobs, Dir: w.runDir.Path, ReportCounts: w.Log.ReportCounts, Warn: w.Log.Warn,
	})
	if err != nil {
		return err
	}
	if err := w.checkRevisionOrder(); err != nil {
		return err
	}
	if err := w.openCompilerSource(ctx); err != nil || !config.VerifiesFix {
		return err
	}
	w.Fix, err = w.resolveFix(ctx)
	return err
}

func (w *Workspace) openCompilerSource(ctx context.Context) (err error) {
	if w.Untrusted && w.Settings.CompilerSource != "" {
		w.Log.AddNote("The compiler's commits are not searched for a repro from an issue. " +
			"Save the repro with rbisect triage --save, and give it to rbisect run --trust.")
		return nil
	}
	w.Compilers, err = compilers.Open(ctx, w.Settings, compilers.Config{
		CacheDir: w.runnerConfig.CacheDir, RunDir: w.runDir.Path, Sandboxed: w.runnerConfig.Sandbox != nil,
		Runner: w.Executor, Toolchains: w.Releases.Toolchains, Log: w.Log,
	})
	return err
}

// Close terminates every process of the run, and deletes its temporary files.
func (w *Workspace) Close() {
	w.backgroundTasks.Wait()
	if w.Executor != nil {
		w.Executor.Close(w.evictSavedFiles)
	}
	w.Releases.Close()
	if w.Compilers != nil {
		w.Compilers.Repo.Close()
	}
	if w.Project != nil {
		w.Project.Close()
	}
	if w.runDir.Path == "" {
		return
	}
	if err := w.runDir.Remove(); err != nil {
		w.Log.Warn(err.Error())
	}
}

// evictSavedFiles reduces the saved files in the cache to a quarter of cacheLimit, and returns their size in bytes.
// If the run built nothing, it has saved nothing, so it skips the directory listing and returns 0.
func (w *Workspace) evictSavedFiles(cacheLimit int64) int64 {
	if buildCount, _ := w.Executor.Counts(); buildCount == 0 {
		return 0
	}
	return min(cacheLimit, saved.EvictFiles(saved.DefaultDir(w.runnerConfig.CacheDir), cacheLimit/4, w.openTime))
}

// ExecuteProbe returns the outcome of p, after the plugins' judges have been applied to it. If the outcome is not
// cached and onQueued is not nil, it calls onQueued once p is in the executor's queue.
func (w *Workspace) ExecuteProbe(
	ctx context.Context, p probe.Probe, priority probe.PriorityLevel, onQueued func(),
) (*probe.Outcome, error) {
	if onQueued == nil {
		onQueued = func() {}
	}
	outcome, err := w.Executor.Run(ctx, p, priority, onQueued)
	if err != nil {
		return nil, err
	}
	return w.judges.applyTo(ctx, outcome)
}

// SelectCandidates returns the toolchains with which to search for the baseline, in order.
func (w *Workspace) SelectCandidates(build recipe.Recipe) (releases.Candidates, error) {
	return w.Releases.SelectCandidates(releases.Request{
		Name: w.Settings.Toolchain, Compilers: build.Compilers, Project: w.Project, Untrusted: w.Untrusted,
		HasUserCommands: w.Settings.Build != "" || w.Settings.Script != "", OnlySources: build.UsesDefaultOptLevel,
	})
}

// NewPrinter returns a printer of shell commands and logs for a run whose baseline toolchain is baseline.
func (w *Workspace) NewPrinter(baseline toolchain.Toolchain) repeat.Printer {
	printer := repeat.Printer{
		Project: w.Project, Toolchains: w.Releases.Toolchains, Baseline: baseline,
		Untrusted: w.Untrusted, Saved: w.Saved, History: &w.printedCommands,
	}
	if git.IsURL(w.Settings.Library) {
		printer.URL = w.Settings.Library
	}
	return printer
}

// SaveArtifact copies artifact to the output directory. It returns the copy's path, or "" if it was not saved.
func (w *Workspace) SaveArtifact(artifact probe.Artifact) string {
	return w.Saved.SaveFrom(filepath.Base(artifact.Path), artifact.Hash, func(file io.Writer) error {
		return w.Executor.CopyArtifact(artifact, file)
	})
}
