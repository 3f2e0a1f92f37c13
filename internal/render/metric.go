package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/axes"
	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/metric"
	"github.com/rbisect/rbisect/plugins"
)

// This file formats the findings for a metric failure.

func (f failureReport) formatValue(value float64) string {
	if f.Metric == nil {
		return metric.Unit("").Format(value)
	}
	return metric.Unit(f.Metric.Unit).Format(value)
}

func (f failureReport) formatChange(from, to float64) string {
	return "from " + f.formatValue(from) + " to " + f.formatValue(to)
}

func (f failureReport) formatStep(step plugins.Step, includeShare bool) string {
	if !includeShare {
		return f.formatChange(step.From, step.To)
	}
	return fmt.Sprintf("%s, %.0f%% of the change", f.formatChange(step.From, step.To), 100*step.Share)
}

func sortStepsByShare(steps []plugins.Step) []plugins.Step {
	return slices.SortedStableFunc(slices.Values(steps), func(a, b plugins.Step) int {
		return cmp.Compare(b.Share, a.Share)
	})
}

// listMetricCauses is listCauses for a metric failure.
func (f failureReport) listMetricCauses() (statements []statement) {
	commit, release := f.Axes[axes.Commit], f.Axes[axes.Toolchain]
	statements = describeCommitCause(commit)
	if len(commit.Steps) == 1 && len(statements) > 0 {
		statements[0].Text += ": " + f.formatStep(commit.Steps[0], false)
	} else if len(commit.Steps) > 1 {
		statements = nil
		for _, step := range sortStepsByShare(commit.Steps) {
			culprit := commitInfo{hash: step.At, subject: step.Subject, date: step.Date}.describeCommit("")
			if step.Date == "" {
				culprit.Text = "the uncommitted changes"
			}
			statements = append(statements, newStatement("%s: %s", culprit.Text, f.formatStep(step, true)))
		}
	}
	// If a commit is the cause, steps between releases that do not cross the threshold are omitted as insignificant.
	if len(release.Steps) == 0 || release.FirstBad == "" && len(statements) > 0 {
		statements = append(statements, describeReleaseCause(release)...)
	} else {
		for _, step := range sortStepsByShare(release.Steps) {
			change := f.formatStep(step, len(release.Steps) > 1)
			statements = append(statements, newStatement("a change in %s: %s", step.At, change))
		}
	}
	return slices.Concat(statements,
		f.describeCompilerCause(), f.describeMetricPass(), describeFlagsCause(f.Axes[axes.Flags]))
}

func (f failureReport) describeMetricPass() (statements []statement) {
	finding := f.Axes[axes.Pass]
	if finding.Pass == nil {
		return nil
	} else if finding.Role == plugins.Slow && len(finding.Times) > 0 {
		statements = newStatements("%s, which takes %.0f%% of the time",
			formatPassName(finding.Name), 100*finding.Times[0].Share)
	}
	if len(finding.Gains) > 0 {
		gain := finding.Gains[0]
		statements = append(statements, newStatement("%s: turning it off alone takes the number %s",
			formatPassName(gain.Pass), f.formatChange(gain.From, gain.To)))
	}
	return statements
}

func formatPassName(name string) string {
	if strings.HasPrefix(name, "-") {
		return "the optimization " + name
	}
	return "the pass " + name
}

// listValues returns a statement for each axis that has several metric values.
func (f failureReport) listValues() (statements []statement) {
	const maxCount = 8
	for _, name := range f.AxisNames() {
		if values := f.formatPointValues(name); len(values) > 1 {
			statements = append(statements, newStatement("%s", strings.Join(truncateList(values, maxCount), ", ")))
		}
	}
	return statements
}

func (f failureReport) formatPointValues(axis string) (values []string) {
	finding := f.Axes[axis]
	for _, point := range finding.Points {
		if value, ok := finding.Values[point.Name]; ok {
			values = append(values, sweepFormats[axis].prefix+point.Name+": "+f.formatValue(value))
		}
	}
	return values
}

// listKernels lists at most maxCount of the changed kernels. It omits a single kernel, which the title already covers.
func (f failureReport) listKernels(maxCount int) (statements []statement) {
	if f.Metric == nil || len(f.Metric.Kernels) < 2 {
		return nil
	}
	kernels := f.Metric.Kernels
	for _, kernel := range kernels[:min(len(kernels), maxCount)] {
		text := fmt.Sprintf("%s for %s: %s", english.TruncateText(kernel.Name, 80), kernel.Target,
			f.formatValue(kernel.Value))
		if kernel.Before != nil {
			text += ", against " + f.formatValue(*kernel.Before) + " " + f.Metric.ComparedWith
		}
		statements = append(statements, statement{Text: text})
	}
	if len(kernels) > maxCount {
		statements = append(statements, newStatement("and %d more", len(kernels)-maxCount))
	}
	return append(statements, newStatements("They may have different causes. --kernel searches one of them.")...)
}

func (f failureReport) describeValueWithFix() []statement {
	if f.Metric == nil || f.Metric.WithFix == nil {
		return nil
	}
	return newStatements("The fix takes the number %s.", f.formatChange(f.Metric.Value, *f.Metric.WithFix))
}

func describeNoise(m *bisect.Metric) []statement {
	if m == nil || m.Confidence == 0 {
		return nil
	}
	return newStatements("The number is noisy. Each verdict rests on repeated runs, and has a confidence of %.0f%%.",
		100*m.Confidence)
}

// formatMetricDetails returns the metric evidence for axis.
func (f failureReport) formatMetricDetails(axis string) (lines []string) {
	finding := f.Axes[axis]
	if values := f.formatPointValues(axis); len(values) > 0 {
		lines = append(lines, strings.Join(values, ", "))
	} else if axis == axes.Flags {
		for _, name := range slices.Sorted(maps.Keys(finding.Values)) {
			lines = append(lines, name+": "+f.formatValue(finding.Values[name]))
		}
	}
	for _, step := range finding.Steps {
		stepName := step.At
		if axis == axes.Commit {
			stepName = english.AbbreviateHash(stepName)
		}
		lines = append(lines, "At "+stepName+" the number goes "+f.formatStep(step, true)+".")
	}
	for _, t := range finding.Times {
		lines = append(lines, fmt.Sprintf("%s takes %s, %.0f%% of the time.",
			t.Pass, metric.Seconds.Format(t.Seconds), 100*t.Share))
	}
	for _, gain := range finding.Gains {
		method := cmp.Or(strings.Join(gain.Flags, " "), "a changed pipeline")
		lines = append(lines, fmt.Sprintf("Without %s (%s) the number goes %s.",
			gain.Pass, method, f.formatChange(gain.From, gain.To)))
	}
	return lines
}
