package render

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/axes"
	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/plugins"
)

const maxOverviewCodeLines, maxOverviewKernels = 30, 4

// An overview is the summary of one failure: its cause, the component at fault and the workarounds. Every
// human-readable format starts with it.
type overview struct {
	Title, Location string
	Rows            []row
	// Code is the reduced repro, if it has at most maxOverviewCodeLines lines.
	Code string
}

// A row is a label and its statements, each of which starts a new line.
type row struct {
	Label      string
	Statements []statement
}

// A statement is plain text. Link, if set, is the web page of the commit that the text names.
type statement struct{ Text, Link string }

func newStatement(format string, args ...any) statement {
	return statement{Text: fmt.Sprintf(format, args...)}
}

// newStatements returns a list of one formatted statement.
func newStatements(format string, args ...any) []statement {
	return []statement{newStatement(format, args...)}
}

// A failureReport is one failure, with the report that contains it and its one-based number.
type failureReport struct {
	bisect.Failure
	report *bisect.Report
	number int
}

func listFailures(report *bisect.Report) (failures []failureReport) {
	for i, failure := range report.Failures {
		failures = append(failures, failureReport{failure, report, i + 1})
	}
	return failures
}

// buildOverview uses only the report's typed fields, so a saved report from any release gives the same overview. Paths
// are shortened relative to dir, unless it is "".
func (f failureReport) buildOverview(dir string) overview {
	a := overview{
		Title: english.TruncateText(f.Message, 300), Location: f.formatLocation(dir),
		Code: f.formatReducedCode(maxOverviewCodeLines),
	}
	if f.Kind == plugins.KindCrash {
		a.Title = "compiler crash: " + a.Title
	}
	if len(f.report.Failures) > 1 {
		a.Title = fmt.Sprintf("%d. %s", f.number, a.Title)
	}
	rows := []row{
		{"Cause", f.listCauses()}, {"Fails", f.listConditions()}, {"Values", f.listValues()},
		{"Kernels", f.listKernels(maxOverviewKernels)},
		{"Suspects", f.listSuspects()}, {"History", f.describeAge()}, {"Why", f.explainCause()},
		{"Fixed", f.listFixes()}, {"Workaround", f.listWorkarounds()}, {"Reduced", f.describeReduction()},
	}
	if f.report.Fix != "" {
		rows = []row{
			{"Result", append(f.describeOutcome(), f.describeValueWithFix()...)}, {"Fix", f.describeFixCommit()},
		}
	}
	rows = append(rows, row{"Unfinished", f.describeUnfinishedAxes()}, row{"Note", f.listCaveats()})
	a.Rows = slices.DeleteFunc(rows, func(r row) bool { return len(r.Statements) == 0 })
	return a
}

var columnPattern = regexp.MustCompile(`(:\d+):\d+$`)

func (f failureReport) formatLocation(dir string) string {
	if len(f.Places) == 0 {
		return ""
	}
	location := filepath.Clean(columnPattern.ReplaceAllString(f.Places[0], "$1"))
	for _, root := range []string{f.report.Baseline.Library, dir} {
		if relativePath, ok := strings.CutPrefix(location, root+"/"); ok && root != "" {
			return relativePath
		}
	}
	return location
}

// explainCause describes what the failure depends on in the compiler or the program, and which component is probably at
// fault.
func (f failureReport) explainCause() []statement {
	var sentences []string
	if pass := f.Axes[axes.Pass]; pass.Pass != nil && pass.Role == plugins.Required {
		prefix := "The failure goes away once "
		if f.Kind == plugins.KindError {
			prefix = "The code compiles only after "
		}
		if isOption(pass.Pass) {
			sentences = append(sentences, prefix+"the compiler has optimized it with "+pass.Name+".")
		} else {
			sentences = append(sentences, prefix+"LLVM's "+pass.Name+" has run"+formatFunctionSuffix(pass.Pass)+".")
		}
	} else if e := pass.Evidence; e != nil && e.Sanitizers != "" && e.Sanitizers != plugins.SanitizersClean {
		sentences = append(sentences,
			english.FormatSentence("the sanitizers report: "+english.ExtractFirstLine(e.Sanitizers)))
	}
	release := f.Axes[axes.Toolchain]
	switch {
	case f.Advice.Owner != "":
		sentences = append(sentences, fmt.Sprintf("Likely a bug in %s: %s.", f.formatOwner(), f.Advice.Reason))
	case f.Kind == plugins.KindError && release.FirstBad != "" && len(release.DefaultStandard) == 0:
		sentences = append(sentences, "The builds do not show whose bug this is. "+
			"The newer compiler may be stricter, or may have a regression.")
	case len(sentences) == 0:
		return nil
	}
	return newStatements("%s", strings.Join(sentences, " "))
}

// cloneNamePattern matches the directory of a library that rbisect has cloned.
var cloneNamePattern = regexp.MustCompile(`^[0-9a-f]{16}$`)

func (f failureReport) formatOwner() string {
	switch name := filepath.Base(f.report.Baseline.Library); {
	case f.Advice.Owner == bisect.OwnerRepro:
		return "the repro itself"
	case f.Advice.Owner == bisect.OwnerLibrary && name != "." && !cloneNamePattern.MatchString(name):
		return "the " + name + " repository"
	}
	return "the " + string(f.Advice.Owner)
}

func (f failureReport) listWorkarounds() (statements []statement) {
	for i, workaround := range f.Advice.Workarounds {
		if i > 0 {
			workaround = "or " + workaround
		}
		statements = append(statements, statement{Text: english.FormatSentence(workaround + " (tested)")})
	}
	return statements
}

func (f failureReport) describeReduction() []statement {
	reduction := f.Reduced
	if reduction == nil {
		return nil
	}
	text := fmt.Sprintf("to %s from %s",
		english.FormatCount(reduction.Lines, "line"), humanize.Comma(int64(reduction.FromLines)))
	if reduction.Stopped {
		text += " so far"
	}
	if reduction.Path != "" {
		text += ", in " + reduction.Path
	}
	if len(reduction.GoodWith) > 0 {
		text += ". Like the original, it is good with " + strings.Join(reduction.GoodWith, " and with ") + "."
	}
	return newStatements("%s", text)
}

// formatReducedCode returns the sources and the command of the reduced repro, or "" if it has more than maxLines lines.
func (f failureReport) formatReducedCode(maxLines int) string {
	reduction := f.Reduced
	if reduction == nil || len(reduction.Sources) == 0 || reduction.Lines > maxLines {
		return ""
	}
	var code strings.Builder
	for _, source := range reduction.Sources {
		fmt.Fprintf(&code, "$ cat %s\n%s", source.Name, source.Text)
	}
	return code.String() + "$ " + reduction.Build + "\n"
}

// describeOutcome returns the result of rbisect verify.
func (f failureReport) describeOutcome() []statement {
	if f.Outcome == "" {
		return nil
	}
	return newStatements("%s", f.OutcomeText)
}

// listCaveats returns the limitations that affect the reliability of the overview.
func (f failureReport) listCaveats() (statements []statement) {
	confidence := 1.0
	for _, name := range f.AxisNames() {
		finding := f.Axes[name]
		if finding.Confidence > 0 {
			confidence = min(confidence, finding.Confidence)
		}
		isUncertain := finding.Status == plugins.Inconclusive && !finding.Stopped ||
			finding.Status == plugins.NeverWorked ||
			finding.Evidence != nil && f.Kind == plugins.KindRun && finding.Status == plugins.Found
		for _, note := range finding.Notes {
			if isUncertain && len(statements) < 3 {
				text := english.TruncateText(strings.Join(strings.Fields(note), " "), 240)
				statements = append(statements, statement{Text: text})
			}
		}
	}
	if confidence < 1 {
		statements = append(statements, newStatement(
			"The failure is flaky. Each finding has a confidence of at least %.1f%%.", 100*confidence))
	}
	statements = append(statements, describeNoise(f.Metric)...)
	if n := len(f.FollowOn); n > 0 {
		statements = append(statements, newStatement("No build showed this error without %s, so they count as one.",
			english.FormatCount(n, "other error")))
	}
	return statements
}

// describeUnfinishedAxes returns the partial result of each axis, if the run was stopped.
func (f failureReport) describeUnfinishedAxes() (statements []statement) {
	if f.report.Status != bisect.Stopped {
		return nil
	}
	names := f.AxisNames()
	for _, trial := range f.report.Trials {
		if trial.Failure == f.number && trial.Axis != "baseline" && !slices.Contains(names, trial.Axis) {
			names = append(names, trial.Axis)
		}
	}
	var unstartedAxes []string
	for _, name := range names {
		finding, hasFinding := f.Axes[name]
		if hasFinding && !finding.Stopped {
			continue
		}
		if partialResult := f.formatPartialResult(name); partialResult != "" {
			statements = append(statements, newStatement("%s: %s", axes.Title(name), partialResult))
		} else {
			unstartedAxes = append(unstartedAxes, name)
		}
	}
	if len(unstartedAxes) > 0 {
		statements = append(statements, newStatement("No result yet for: %s.", strings.Join(unstartedAxes, ", ")))
	}
	return statements
}

func (f failureReport) formatPartialResult(axis string) string {
	finding := f.Axes[axis]
	switch {
	case finding.Status == plugins.Found:
		return "found, but not all of the checks that follow were made."
	case finding.Commit != nil && finding.LastGood != "":
		return fmt.Sprintf("%s left, between %s (good) and %s (bad).",
			english.FormatCount(len(finding.Candidates), "commit"),
			english.AbbreviateHash(finding.LastGood), english.AbbreviateHash(finding.Candidates[0]))
	}
	var points plugins.Points
	for _, trial := range f.report.Trials {
		if trial.Failure == f.number && trial.Axis == axis {
			points = append(points, plugins.Point{Name: trial.Point, Verdict: trial.Verdict})
		}
	}
	var sentences []string
	if len(points) > 0 {
		sentences = append(sentences, formatVerdictGroups(points, 6)+".")
	}
	if len(finding.Points) == 0 {
		sentences = append(sentences, finding.Notes...)
	}
	return strings.Join(sentences, " ")
}

// formatVerdictGroups groups points by verdict, and lists at most maxCount names in each group.
func formatVerdictGroups(points plugins.Points, maxCount int) string {
	var groups []string
	for _, verdict := range []plugins.Verdict{plugins.Bad, plugins.Good, plugins.Other, plugins.Untestable} {
		if names := points.FilterNames(verdict); len(names) > 0 {
			groups = append(groups, FormatVerdict(verdict)+": "+strings.Join(truncateList(names, maxCount), ", "))
		}
	}
	return strings.Join(groups, "; ")
}

// FormatVerdict returns the table label for verdict. The values "other" and "untestable" are not self-explanatory.
func FormatVerdict(verdict plugins.Verdict) string {
	return strings.TrimPrefix(english.DescribeVerdict(verdict), "is ")
}

// truncateList returns at most maxCount entries. If it omits names, the last entry is their count.
func truncateList(names []string, maxCount int) []string {
	if len(names) <= maxCount {
		return names
	}
	return append(slices.Clone(names[:maxCount-1]), fmt.Sprintf("%d more", len(names)-maxCount+1))
}
