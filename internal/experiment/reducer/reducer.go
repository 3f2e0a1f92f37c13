// Package reducer reduces a failure to a small standalone program. It extracts the failing sources from their build and
// provides the interestingness test. Package reduce implements the search.
package reducer

import (
	"context"
	"errors"
	"fmt"

	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/reduce"
	"github.com/rbisect/rbisect/plugins"
)

// Options configures the reduction of one failure.
type Options struct {
	// Workers is the number of candidates that are built concurrently.
	Workers int
	// CVise enables a final pass with C-Vise.
	CVise bool
	// ReportLineCount is called with the line count of the initial program, and of each smaller one.
	ReportLineCount func(lines int)
}

// A Repro is a reduced failure.
type Repro struct {
	// Files lists the source files, followed by rbisect.yaml.
	Files []File
	Build string
	// Lines and StartLines are the line counts of the sources after and before the reduction.
	Lines, StartLines int
	// GoodWith lists the optimization level and the toolchain with which the repro is good, if the original had any.
	GoodWith []string
	Notes    []string
}

// A File is one file of a repro's directory.
type File struct{ Name, Text string }

// UnreducibleError describes why a failure cannot be reduced.
type UnreducibleError string

func (r UnreducibleError) Error() string { return string(r) }

// A reduction holds the state of one call to Reduce.
type reduction struct {
	Options
	trialCase *trial.Case
	runner    *trial.Runner
	checker   *checker
	notes     []string
}

// Reduce reduces the failure of c. If it is interrupted, it returns the best repro so far, if any, with the error.
func Reduce(ctx context.Context, c *trial.Case, options Options) (*Repro, error) {
	if reason := findUnsupportedReason(c); reason != "" {
		return nil, reason
	}
	r := &reduction{Options: options, trialCase: c, runner: c.Runner()}
	start, result, err := r.findInitialProgram(ctx)
	if err != nil {
		return nil, err
	}
	r.ReportLineCount(start.CountLines())
	bestProgram := start
	if err = r.checker.calibrateChecks(ctx, start); errors.As(err, new(UnreducibleError)) {
		return nil, err
	} else if err == nil {
		bestProgram, err = r.reduceProgram(ctx, start, result)
	}
	repro := r.buildRepro(bestProgram)
	repro.StartLines = start.CountLines()
	return repro, err
}

func findUnsupportedReason(c *trial.Case) UnreducibleError {
	switch {
	case c.Runner().Baseline().IsFlaky:
		return "the failure is flaky, so one build cannot determine whether a smaller program reproduces it"
	case c.Kind == plugins.KindHang:
		return "each build that still hangs would take the full timeout"
	case c.Kind == plugins.KindMetric && c.Runner().Baseline().Metric.IsNoisy():
		return "the metric is noisy, so each smaller program would take many runs"
	case c.Kind == plugins.KindScript:
		return "--script tests the original files, not a smaller program"
	case c.Stage == probe.StageSetUp:
		return "the build is refused before any source is compiled"
	case len(c.ListJobs()) == 0 || c.ListJobs()[0].Dialect != nil:
		return "the failure does not come from clang, gcc or an LLVM tool"
	}
	return ""
}

func (r *reduction) reduceProgram(
	ctx context.Context, start reduce.Program, result reduce.Result,
) (reduce.Program, error) {
	bestProgram, err := start, error(nil)
	if isIR(start) {
		if bestProgram, err = r.runExternalTool(ctx, start, llvmReduce); err != nil {
			return bestProgram, err
		}
	}
	return r.runSearch(ctx, bestProgram, result, r.runner.Policy().AllowShortcuts)
}

// runSearch reduces start. If the result reproduces the failure only with precompiled headers, it repeats the search
// without them.
func (r *reduction) runSearch(
	ctx context.Context, start reduce.Program, result reduce.Result, usePrecompiledHeaders bool,
) (reduce.Program, error) {
	search := reduce.Search{Test: r.checker.testProgram, Workers: r.Workers, TemporaryFlags: listTemporaryFlags(start)}
	search.ReportProgress = func(program reduce.Program) {
		r.ReportLineCount(program.CountLines())
		if usePrecompiledHeaders {
			r.checker.headers.setBestProgram(program)
		}
	}
	if r.CVise && !isIR(start) {
		search.PostProcess = func(ctx context.Context, program reduce.Program) (reduce.Program, error) {
			return r.runExternalTool(ctx, program, newCViseTool(r.Workers))
		}
	}
	bestProgram, err := search.Run(ctx, start, result)
	r.checker.headers.setBestProgram(reduce.Program{})
	if err != nil || !usePrecompiledHeaders {
		return bestProgram, err
	}
	if verifiedResult, err := r.checker.testProgram(ctx, bestProgram); err != nil || verifiedResult.Interesting {
		return bestProgram, err
	}
	return r.runSearch(ctx, start, result, false)
}

func isIR(p reduce.Program) bool { return len(p.Files) == 1 && p.Files[0].IsIR() }

func (r *reduction) addNote(format string, args ...any) {
	r.notes = append(r.notes, fmt.Sprintf(format, args...))
}
