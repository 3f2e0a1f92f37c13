package baseline

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/experiment/workspace"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/metric"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/verdict"
)

// resolveExpectedRun sets ExpectedRun from --expect-stdout, or else from the program built at -O0.
func (c *candidate) resolveExpectedRun(ctx context.Context) (err error) {
	w := c.workspace
	c.ExpectedRun = trial.ExpectedRun{} // the previous toolchain's timeout must not apply to the -O0 build
	if w.Settings.ExpectStdout != "" {
		c.ExpectedRun.Text = readExpectedStdout(w)
		c.ExpectedRun.Digest = probe.ComputeDigest(c.ExpectedRun.Text)
	} else if w.Settings.Run != "" && w.Metric.Source != metric.Program { // a benchmark prints varying times
		c.ExpectedRun, err = runUnoptimized(ctx, c.newRunner())
	}
	return err
}

// readExpectedStdout returns the content of the file that --expect-stdout names, or else the value itself.
func readExpectedStdout(w *workspace.Workspace) string {
	value, files := w.Settings.ExpectStdout, w.Project.Repro(w.Project.Digest)
	if i := slices.IndexFunc(files, func(file project.File) bool { return file.Name == path.Clean(value) }); i >= 0 {
		return string(files[i].Data)
	}
	if w.Untrusted {
		return value
	}
	for _, file := range []string{filepath.Join(w.Project.OriginalReproDir, value), value} {
		if content, err := os.ReadFile(file); err == nil {
			return string(content)
		}
	}
	return value
}

// runUnoptimized builds the program at -O0 and runs it twice, because nondeterministic output cannot be compared.
func runUnoptimized(ctx context.Context, r *trial.Runner) (expected trial.ExpectedRun, err error) {
	p := r.Planner().PlanBaseline()
	p.Edits.Level = "O0"
	runIndex := slices.IndexFunc(p.Steps, func(step probe.Step) bool { return step.Role == probe.Run })
	p.Steps = append(p.Steps, p.Steps[runIndex])
	outcome, err := r.ExecuteProbe(ctx, p, probe.Blocking)
	if err == nil && len(outcome.Steps) > 0 && outcome.Steps[0].Role == probe.Prepare {
		// The library may compile only with optimization.
		outcome, err = r.ExecuteProbe(ctx, trial.ExcludeLibraryFromEdits(p), probe.Blocking)
	}
	if err != nil {
		return expected, err
	}
	isOtherRole := func(step probe.StepResult) bool { return step.Role != probe.Run }
	runs, log := slices.DeleteFunc(slices.Clone(outcome.Steps), isOtherRole), r.Workspace().Log
	switch {
	case len(runs) == 0 && outcome.Untestable != "":
	case len(runs) < 2 || !runs[1].Status.OK():
		log.AddNote("The -O0 build does not run successfully, so only the program's exit status is judged. " +
			"To check its output too, add --expect-stdout.")
	case runs[0].Digest != runs[1].Digest:
		log.AddNote("The -O0 build prints different output each time, so only the program's exit status is judged. " +
			"To check its output too, add --bad-output or --good-output.")
	default:
		expected.WrongRun = verdict.WrongRun{Digest: runs[0].Digest, Text: runs[0].Stdout, FromO0: true}
		expected.Timeout = computeRunTimeout(runs[0].Elapsed)
	}
	return expected, nil
}

// computeRunTimeout returns at least 20 times elapsed. The timeout is part of the cache key, so it is rounded up to
// 10 seconds times a power of two.
func computeRunTimeout(elapsed time.Duration) time.Duration {
	timeout := 10 * time.Second
	for timeout < 20*elapsed {
		timeout *= 2
	}
	return timeout
}
