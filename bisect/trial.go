package bisect

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"github.com/rbisect/rbisect/internal/axes"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/experiment/replay"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/repro"
)

// A Trial is one build, classified for one failure.
type Trial struct {
	Number  int             `json:"number"`  // the 1-based index of the trial
	Failure int             `json:"failure"` // the 1-based index of the failure
	Axis    string          `json:"axis"`
	Point   string          `json:"point"`
	Verdict plugins.Verdict `json:"verdict"`
	Reason  string          `json:"reason,omitempty"`
	// Value is the metric's value, and Runs is the sample count of a noisy metric.
	Value *float64 `json:"value,omitempty"`
	Runs  int      `json:"runs,omitempty"`
	// At is the machine-readable form of Point. A stored report may lack it.
	At *Position `json:"at,omitempty"`

	// Subject and Date are set if the point is a commit.
	Subject string    `json:"subject,omitempty"`
	Date    time.Time `json:"date,omitzero"`

	Seconds float64 `json:"seconds"`
	// Log contains each step's command, and the start and end of its output.
	Log string `json:"log"`
	// Replay is the opaque token from which [Replay] reconstructs the build.
	Replay string `json:"replay"`
}

// A Position locates a trial on its axis. It is empty for a trial that is not part of a search or a sweep.
type Position struct {
	// Key is the point's name in the finding's points. WithFix is set for a trial of Verify that has the fix.
	Key     string `json:"key,omitempty"`
	WithFix bool   `json:"with_fix,omitempty"`
	// Limit is the maximum number of pass runs, or -1 for no limit. Shortcut names the input that replaced the source.
	Limit    *int   `json:"limit,omitempty"`
	Shortcut string `json:"shortcut,omitempty"`
}

// listTrials returns the logged trials, in an order that does not depend on timing.
func (s *session) listTrials() (trials []Trial) {
	expandPlaceholders := s.runner.ExpandPlaceholders
	for _, t := range s.log.Trials() {
		trial := Trial{
			Failure: t.Failure, Axis: t.Axis, Point: expandPlaceholders(t.Name), Verdict: t.Verdict,
			Reason:  expandPlaceholders(t.Reason),
			At:      &Position{Key: expandPlaceholders(t.Key), WithFix: t.WithFix},
			Seconds: t.Outcome.Elapsed().Round(time.Millisecond).Seconds(),
			Log:     s.runner.Printer().FormatLog(t.Probe, t.Outcome), Replay: s.encodeToken(t.Probe, t.Outcome),
		}
		if t.Measurement.Runs > 0 {
			trial.Value = new(t.Measurement.Value)
		}
		if s.runner.Baseline().Metric.IsNoisy() {
			trial.Runs = t.Measurement.Runs
		}
		if t.Limit != nil {
			trial.At.Limit, trial.At.Shortcut = new(t.Limit.Runs), t.Limit.Shortcut
		}
		if t.Commit != "" {
			commit, _ := s.workspace.Project.Library.ReadCommit(t.Commit)
			trial.Subject, trial.Date = commit.Subject, commit.Date
		}
		trials = append(trials, trial)
	}
	slices.SortStableFunc(trials, func(a, b Trial) int {
		return cmp.Or(
			cmp.Compare(a.Failure, b.Failure), axes.CompareNames(a.Axis, b.Axis), a.Date.Compare(b.Date),
			cmp.Compare(len(a.Point), len(b.Point)), cmp.Compare(a.Point, b.Point), // limit 9 comes before limit 10
		)
	})
	for i := range trials {
		trials[i].Number = i + 1
	}
	return trials
}

func (s *session) encodeToken(p probe.Probe, outcome *probe.Outcome) string {
	token := replay.NewToken(s.runner, p, outcome)
	if s.isSavedUntrusted {
		token.Path, _ = filepath.Abs(s.workspace.Path)
	}
	return token.Encode(s.redactor)
}

// Replay builds a trial again, never from the cache. It returns the log, and whether the outcome is the same as before.
// path is the repro's current path, or "" for the recorded one.
func Replay(
	ctx context.Context, trial Trial, path string, options Options,
) (log string, isSameOutcome bool, err error) {
	run := func(ctx context.Context, s *session, token replay.Token) (err error) {
		log, isSameOutcome, err = replay.Run(ctx, s.runner, token)
		log = s.redactor.RedactText(log)
		return err
	}
	err = runWithToken(ctx, trial, path, options, run)
	return log, isSameOutcome, err
}

// Shell is like Replay, but opens the user's shell where the build would run, on this process's standard streams.
func Shell(ctx context.Context, trial Trial, path string, options Options) error {
	return runWithToken(ctx, trial, path, options, func(ctx context.Context, s *session, token replay.Token) error {
		return replay.OpenShell(ctx, s.runner, token)
	})
}

func runWithToken(
	ctx context.Context, trial Trial, path string, options Options,
	runWork func(context.Context, *session, replay.Token) error,
) error {
	token, err := replay.DecodeToken(trial.Replay)
	if err != nil {
		return err
	}
	options.Untrusted = options.Untrusted || token.Untrusted && !options.Trust
	path = cmp.Or(path, token.Path)
	if path == "" {
		return hint.New("the trial is of an issue's repro",
			"write that out with rbisect triage --save, and name it with --repro")
	}
	r, err := repro.Load(path)
	if err != nil {
		return hint.WrapError(err, "--repro names the repro where it is now")
	}
	reproSettings := r.Settings
	r.Settings = token.Settings()
	_, err = runSession(ctx, r, options, searchMode, func(ctx context.Context, s *session) error {
		return runWork(ctx, s, s.resolveCredentials(token, reproSettings))
	})
	return errors.Join(err, context.Cause(ctx))
}
