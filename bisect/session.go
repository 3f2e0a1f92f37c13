package bisect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rbisect/rbisect/internal/axes"
	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/secret"
	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/internal/experiment/baseline"
	"github.com/rbisect/rbisect/internal/experiment/runlog"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/experiment/workspace"
	"github.com/rbisect/rbisect/internal/pluginhost"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/repro"
)

// A session is the state of one call of Run, Verify, Reduce or Replay.
type session struct {
	options    Options
	mode       sessionMode
	extensions *pluginhost.Extensions
	workspace  *workspace.Workspace
	// runner executes trials. Its baseline is set once findBaseline has returned.
	runner *trial.Runner
	cases  trial.CaseSet

	log      *runlog.Log
	report   *Report
	notify   eventReporter
	redactor *secret.Redactor
	// isSavedUntrusted is set for an untrusted repro that has a path on disk, unlike that of an issue.
	isSavedUntrusted bool
}

// A sessionMode is the kind of work that a session does.
type sessionMode int

const (
	searchMode sessionMode = iota
	verifyMode
	reduceMode // searches no axis
)

// A sessionFunc does the work of an open session.
type sessionFunc func(context.Context, *session) error

var errBudgetExpired = errors.New("the budget ran out")

// runSession opens a workspace for r, calls runWork, and returns the completed report.
func runSession(
	ctx context.Context, r *repro.Repro, options Options, mode sessionMode, runWork sessionFunc,
) (*Report, error) {
	startTime := time.Now()
	if r.Settings.Budget > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, r.Settings.Budget, errBudgetExpired)
		defer cancel()
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	s := &session{
		options: options, mode: mode, redactor: newRedactor(r, options), isSavedUntrusted: r.Untrusted,
		report: &Report{
			Schema: schemaVersion, Status: NotReproduced, Repro: r.Name, Failures: []Failure{}, Stats: Stats{Workers: 1},
		},
	}
	s.notify = redactEvents(serializeEvents(options.Progress), s.redactor)
	s.log = runlog.New(s.notify)
	if options.isMarkedUntrusted(r) {
		s.options.Untrusted = true
		s.log.WarnAndNote(untrustedWarning)
	}
	toolchainPath := append(slices.Clone(options.ToolchainPath), options.Sources.Dir)
	s.extensions = pluginhost.LoadExtensions(ctx, options.PluginPath, options.Plugins, toolchainPath)
	defer s.extensions.Close()
	for _, message := range s.extensions.Warnings {
		s.log.WarnAndNote(message)
	}

	config, err := s.newWorkspaceConfig(r.Settings)
	if err == nil {
		err = s.options.configureExecution(ctx, &config)
	}
	if client := config.Runner.Cluster; client != nil {
		defer client.Close()
		client.OnLost(cancel)
		s.report.Stats.Workers = len(client.Workers())
	}
	if err == nil {
		err = s.runInWorkspace(ctx, r, config, runWork)
	}
	s.report.Stats.Seconds = time.Since(startTime).Round(time.Millisecond).Seconds()
	if cause := context.Cause(ctx); cause != nil {
		s.report.Status = Stopped
		s.report.Notes = append(s.report.Notes, fmt.Sprintf("Stopped early: %v.", cause))
	} else if err != nil {
		return nil, s.redactor.RedactError(err)
	}
	redactReport(s.report, s.redactor)
	return s.report, nil
}

func (s *session) runInWorkspace(
	ctx context.Context, r *repro.Repro, config workspace.Config, runWork sessionFunc,
) (err error) {
	if s.workspace, err = workspace.Open(ctx, r, config); err != nil {
		s.report.Notes = s.log.Notes()
		return err
	}
	s.runner = trial.NewRunner(s.workspace)
	addCMakeCredentials(s.redactor, s.workspace.CMake)
	err = runWork(ctx, s)
	for _, entry := range s.log.Trials() {
		addTrialCredentials(s.redactor, entry.Probe, entry.Outcome)
	}
	s.report.Trials = s.listTrials()
	if s.options.OnBundle != nil && (err == nil || ctx.Err() != nil) {
		s.createBundle(ctx)
	}
	s.runner.Close()
	s.workspace.Close()
	s.report.Notes = s.log.Notes()
	s.report.Stats.Builds, s.report.Stats.Cached = s.workspace.Executor.Counts()
	return err
}

// isAxisSelected reports whether a session with settings searches axis.
func (s *session) isAxisSelected(settings repro.Settings, axis string) bool {
	return s.mode != reduceMode && (len(settings.Axes) == 0 || slices.Contains(settings.Axes, axis))
}

// findBaseline sets the runner's baseline, and adds it and its failures to the report. It returns the cases to search
// first, or none if the repro does not reproduce.
func (s *session) findBaseline(ctx context.Context) (cases []*trial.Case, err error) {
	settings := s.workspace.Settings
	found, err := baseline.Find(ctx, s.runner, baseline.Options{
		Filter:             s.options.FailureFilter,
		PrefetchToolchains: s.isAxisSelected(settings, axes.Toolchain) && settings.CompilerBad == "",
		PrefetchLevels:     s.isAxisSelected(settings, axes.Opt) && !s.options.BaselineOnly,
	})
	s.runner = s.runner.WithBaseline(found)
	if found.IsReproduced {
		cases, err = s.cases.AddGroups(ctx, s.runner, verdict.GroupFailures(found.Failures))
	}
	for _, note := range baseline.ListUnvariedCompilers(found) {
		s.log.AddNote(note)
	}
	addTrialCredentials(s.redactor, probe.Probe{Env: found.Toolchain.Env}, found.Outcome)
	reportBaseline := Baseline{
		Toolchain: found.Toolchain.Name, Assumed: s.runner.ExpandPlaceholders(found.Recipe.DetectedBuild),
	}
	if options := found.Recipe.Options; found.Recipe.IsProject && len(options) > 0 {
		reportBaseline.Assumed += " (" + english.TruncateText(shell.JoinArgs(options), 400) + ")"
	}
	if project := s.workspace.Project; err == nil && s.runner.ReadsLibrary() {
		reportBaseline.Library, reportBaseline.Revision = project.Library.Dir, found.Revision
		if found.Revision == project.WorkTree.Commit {
			reportBaseline.Revision = project.WorkTree.Head
		}
	}
	s.report.Baseline = reportBaseline
	s.addFailures(cases)
	return cases, err
}

func (s *session) addFailures(cases []*trial.Case) {
	for _, c := range cases {
		s.report.Failures = append(s.report.Failures, s.describeFailure(c))
	}
}

// getFailure returns the report's entry for c.
func (s *session) getFailure(c *trial.Case) *Failure { return &s.report.Failures[c.Number-1] }

// forEachCaseBatch calls searchBatch for cases, and then repeatedly for the follow-on errors that the previous batch's
// trials have shown to be independent failures.
func (s *session) forEachCaseBatch(
	ctx context.Context, cases []*trial.Case, searchBatch func([]*trial.Case) error,
) error {
	for len(cases) > 0 {
		if err := searchBatch(cases); err != nil {
			return err
		}
		nextBatch, err := s.cases.AddGroups(ctx, s.runner, trial.ExtractIndependentErrors(cases))
		for _, c := range cases {
			updateMessages(s.getFailure(c), c)
		}
		s.addFailures(nextBatch)
		if err != nil {
			return err
		}
		cases = nextBatch
	}
	return nil
}

// updateMessages sets the message, the follow-on errors and the message variants of failure from the trials of c.
func updateMessages(failure *Failure, c *trial.Case) {
	expandPlaceholders, group := c.Runner().ExpandPlaceholders, c.Group()
	failure.Message, failure.FollowOn, failure.OtherWordings = expandPlaceholders(group.Message()), nil, nil
	for _, followOn := range group[1:] {
		failure.FollowOn = append(failure.FollowOn, expandPlaceholders(followOn.Problem.Message))
	}
	for _, variant := range c.ListMessageVariants() {
		failure.OtherWordings = append(failure.OtherWordings, expandPlaceholders(variant))
	}
}

func (s *session) describeFailure(c *trial.Case) Failure {
	expandPlaceholders := s.runner.ExpandPlaceholders
	failure := Failure{
		Kind: c.Kind, Excerpt: expandPlaceholders(c.Problem.Excerpt),
		Command: c.FormatPointCommand(trial.Point{}), Axes: map[string]plugins.Finding{},
	}
	for _, location := range c.Problem.Locations {
		failure.Places = append(failure.Places, expandPlaceholders(location))
	}
	updateMessages(&failure, c)
	failure.Summary, failure.Metric = failure.FormatSummary(), s.describeMetric(c, &failure)
	return failure
}
