package verdict

import (
	"fmt"
	"strings"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/plugins"
)

// WrongRun is the symptom of a program that fails or prints unexpected output. The zero value checks only the exit
// status.
type WrongRun struct {
	// Digest is the digest of the expected output. Text holds at least its start and end.
	Digest, Text string
	// FromO0 is true if the expected output is that of the baseline at -O0.
	FromO0 bool
}

// ConfigureCapture implements Symptom.
func (WrongRun) ConfigureCapture(*probe.CaptureOptions) {}

// NeedsReference reports whether classifying outcome requires a build of the same probe at -O0. Another release of the
// library or toolchain may legitimately print different output than the baseline.
func (w WrongRun) NeedsReference(outcome *probe.Outcome) bool {
	run, ran := outcome.Step(probe.Run)
	_, buildFailed := findFailedBuildStep(outcome)
	return w.FromO0 && ran && !buildFailed && run.Status.OK() && run.Digest != w.Digest
}

// lacksReference reports whether the -O0 build was required and did not run successfully.
func lacksReference(record BuildRecord) bool {
	if record.Reference == nil {
		return false
	}
	run, ran := record.Reference.Step(probe.Run)
	return !ran || !run.Status.OK()
}

// FindFailures implements Symptom.
func (w WrongRun) FindFailures(build Build) []Failure {
	run, ran := build.Outcome.Step(probe.Run)
	failure := Failure{Kind: plugins.KindRun, Stage: probe.StageRun}
	switch {
	case !ran || failedToStart(run):
		return nil
	case !run.Status.OK():
		failure.Problem = probe.Problem{Message: "the program " + run.Status.String(), Excerpt: extractLastLines(run.Output)}
		return []Failure{failure}
	case w.Digest == "" || run.Digest == w.Digest:
		return nil
	}
	referenceName := "expected"
	if w.FromO0 {
		referenceName = "at -O0"
		reference, _ := build.Reference.Step(probe.Run)
		if lacksReference(build.BuildRecord) || reference.Digest == run.Digest {
			return nil
		}
	}
	failure.Problem.Message = "the program does not print the same as " + referenceName
	if actual, expected := findFirstDifference(run.Stdout, w.Text); actual != expected {
		failure.Problem.Message = fmt.Sprintf("the program prints %q, not %q as %s",
			english.TruncateText(actual, 60), english.TruncateText(expected, 60), referenceName)
	}
	return []Failure{failure}
}

// findFirstDifference returns the first pair of lines that differ, ignoring trailing white space.
func findFirstDifference(actual, expected string) (string, string) {
	for actual != "" || expected != "" {
		var a, b string
		a, actual, _ = strings.Cut(actual, "\n")
		b, expected, _ = strings.Cut(expected, "\n")
		if a, b = strings.TrimRight(a, " \t\r"), strings.TrimRight(b, " \t\r"); a != b {
			return a, b
		}
	}
	return "", ""
}
