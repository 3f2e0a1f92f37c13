package bisect

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/sourcegraph/conc/iter"

	"github.com/rbisect/rbisect/internal/axes"
	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/experiment/reducer"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/verdict/signature"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/repro"
)

// Reduced is a minimal standalone repro of one failure.
type Reduced struct {
	// Path is the repro's directory. It is empty if the run saves no files.
	Path string `json:"path,omitempty"`
	// Lines is the line count of the reduced sources. FromLines is that of the original with library headers inlined.
	Lines     int `json:"lines"`
	FromLines int `json:"from_lines"`
	// Sources is omitted if it exceeds 20 kB.
	Sources []Source `json:"sources,omitempty"`
	Build   string   `json:"build"`
	// GoodWith lists the optimization level and toolchain with which the repro still passes, if the original had any.
	GoodWith []string `json:"good_with,omitempty"`
	// Stopped means that the reduction was interrupted. The repro is the smallest found, and was not rebuilt in Path.
	Stopped bool `json:"stopped,omitempty"`
}

// A Source is one file of a reduced repro.
type Source struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

// Reduce shrinks each failure of a repro to a standalone repro, in the directories 1, 2 and so on of options.OutDir.
// It searches no axis. Errors and cancellation are handled as in Run. A stopped run writes the smallest repro so far.
// It is an error if no failure can be reduced.
func Reduce(ctx context.Context, r *repro.Repro, options Options) (*Report, error) {
	if options.OutDir == "" {
		return nil, hint.New("there is no directory for the reduced repros", "name one with --out")
	}
	for failureNumber := 1; failureNumber <= trial.MaxCases; failureNumber++ {
		if err := reducer.CheckDirectory(filepath.Join(options.OutDir, strconv.Itoa(failureNumber))); err != nil {
			return nil, err
		}
	}
	outputDir := options.OutDir
	options.OutDir = os.DevNull // outputDir receives only the repros
	report, err := runSession(ctx, r, options, reduceMode, func(ctx context.Context, s *session) error {
		cases, err := s.findBaseline(ctx)
		if err != nil || len(cases) == 0 {
			return err
		}
		s.report.Status = Reproduced
		s.reportUnsearched()
		return s.reduceFailures(ctx, cases, func(c *trial.Case, _ *reducer.Repro) string {
			return filepath.Join(outputDir, strconv.Itoa(c.Number))
		})
	})
	isReduced := func(f Failure) bool { return f.Reduced != nil }
	if err == nil && report.Status == Reproduced && !slices.ContainsFunc(report.Failures, isReduced) {
		return nil, hint.New(report.Notes[len(report.Notes)-1], "rbisect run can still search for its cause")
	}
	return report, err
}

// reduceStep is the Axis of a reduction's events.
const reduceStep = "reduce"

// chooseSavedDirectory returns the directory for a repro of rbisect run --reduce, or "" if the run saves no files.
func (s *session) chooseSavedDirectory(_ *trial.Case, result *reducer.Repro) string {
	if !s.workspace.Saved.IsEnabled() {
		return ""
	}
	return filepath.Join(s.workspace.Saved.Dir, fmt.Sprintf("%.5x", sha256.Sum256(fmt.Append(nil, result.Files))))
}

// reduceFailures reduces cases concurrently. chooseDirectory returns a repro's directory, or "" to discard it.
func (s *session) reduceFailures(
	ctx context.Context, cases []*trial.Case, chooseDirectory func(*trial.Case, *reducer.Repro) string,
) error {
	settings := s.workspace.Settings
	endReporters := make([]func(string), len(cases))
	for i, c := range cases {
		endReporters[i] = s.reportStart(c, reduceStep)
	}
	errs := make([]error, len(cases))
	iter.Iterator[*trial.Case]{MaxGoroutines: len(cases)}.ForEachIdx(cases, func(i int, at **trial.Case) {
		c := *at
		result, err := reducer.Reduce(ctx, c, reducer.Options{
			Workers: (settings.Jobs + len(cases) - 1) / len(cases), CVise: settings.CVise,
			ReportLineCount: func(lines int) { s.notify(Event{Kind: Shrunk, Failure: c.Number, Axis: reduceStep, Left: lines}) },
		})
		if result != nil {
			err = cmp.Or(s.saveReduced(ctx, c, result, chooseDirectory(c, result)), err)
		}
		summary := ""
		if rejection := new(reducer.UnreducibleError); errors.As(err, rejection) {
			s.log.AddNote(fmt.Sprintf("Failure %d cannot be reduced: %s.", c.Number,
				s.runner.ExpandPlaceholders(rejection.Error())))
		} else if err != nil {
			errs[i] = err
		} else {
			summary = "is down to " + english.FormatCount(result.Lines, "line")
		}
		endReporters[i](summary)
	})
	return errors.Join(errs...)
}

// saveReduced writes a repro to dir, builds it there, and adds it to the report.
func (s *session) saveReduced(
	ctx context.Context, c *trial.Case, result *reducer.Repro, dir string,
) (err error) {
	const maxSourceBytes = 20_000
	reducedRepro := &Reduced{
		Path: dir, Lines: result.Lines, FromLines: result.StartLines, Build: result.Build, GoodWith: result.GoodWith,
	}
	if dir == "" {
		if dir, err = os.MkdirTemp("", "rbisect-reduced-"); err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(dir) }()
	}
	if err := result.Write(dir); err != nil {
		return err
	}
	if err := s.checkReduced(ctx, c, dir); err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	size := 0
	for _, file := range result.Files[:len(result.Files)-1] {
		reducedRepro.Sources, size = append(reducedRepro.Sources, Source(file)), size+len(file.Text)
	}
	reducedRepro.Stopped = ctx.Err() != nil
	if size > maxSourceBytes {
		reducedRepro.Sources = nil
	}
	for _, file := range result.Files {
		if reducedRepro.Path != "" && s.redactor.RedactText(file.Text) != file.Text {
			s.log.WarnAndNote(filepath.Join(dir, file.Name) + " contains a credential; remove it before you share the file")
		}
	}
	for _, note := range result.Notes {
		s.log.AddNote(note)
	}
	s.getFailure(c).Reduced = reducedRepro
	return nil
}

// checkReduced runs the repro in dir as a user would, and returns an error if it does not have the failure of c.
func (s *session) checkReduced(ctx context.Context, c *trial.Case, dir string) error {
	r, err := repro.Load(dir)
	if err != nil || ctx.Err() != nil {
		return err
	}
	r.Settings.Timeout, r.Settings.Axes = s.workspace.Settings.Timeout, []string{axes.Opt}
	options := s.options
	options.OnBundle = nil
	options.BaselineOnly, options.NoCache, options.Progress, options.OutDir = true, true, nil, ""
	report, err := Run(ctx, r, options)
	if ctx.Err() != nil {
		return nil //nolint:nilerr // a stopped run keeps its smallest repro so far
	} else if err != nil {
		return reducer.UnreducibleError("the reduced repro does not build in its own directory: " +
			english.ExtractFirstLine(err.Error()))
	}
	isSame := func(f Failure) bool {
		hasMessage := f.Kind == plugins.KindError && c.Stage != probe.StageLink
		return f.Kind == c.Kind && (!hasMessage ||
			slices.ContainsFunc(append(f.FollowOn, f.Message), func(message string) bool {
				return signature.ComputeFromMessage(message) == signature.ComputeFromMessage(c.Problem.Message) ||
					signature.ComputeFromMessage(message) == signature.ComputeFromMessage(s.redactor.RedactText(c.Problem.Message))
			}))
	}
	if !slices.ContainsFunc(report.Failures, isSame) {
		return reducer.UnreducibleError("the reduced repro does not have the failure in its own directory")
	}
	return nil
}
