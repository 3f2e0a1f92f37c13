package render

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/base/english"
)

const legend = "A build is bad if it shows the failure, and good if it gets past that point without it. " +
	"A build that fails in another way could hide the failure, so it counts as neither."

// writeBlock writes text indented, with label before its first line. It does not wrap lines, because code and diffs
// must be verbatim.
func (p *page) writeBlock(label, text string) {
	for line := range strings.SplitSeq(strings.TrimRight(text, "\n"), "\n") {
		p.writeLine(fmt.Sprintf("  %-*s%s", labelWidth, label+" ", SanitizeText(line)))
		label = ""
	}
}

func (p *page) writeEvidence(failure failureReport) {
	if failure.Excerpt != "" {
		p.writeBlock(string(failure.Kind), clipLines(failure.Excerpt))
	}
	if len(failure.Places) > 1 {
		p.writeBlock("also at", strings.Join(failure.Places[1:], "\n"))
	}
	if len(failure.OtherWordings) > 0 {
		p.writeBlock("also worded", formatMessageList(failure.OtherWordings))
	}
	if len(failure.FollowOn) > 0 {
		p.writeBlock("comes with", formatMessageList(failure.FollowOn))
	}
	code := failure.formatReducedCode(math.MaxInt)
	if code != "" && failure.buildOverview("").Code == "" {
		p.writeBlock("reduced", code)
	}
	kernelRows := failure.listKernels(math.MaxInt)
	if len(kernelRows) > len(failure.listKernels(maxOverviewKernels)) {
		label := "kernels"
		for _, kernel := range kernelRows {
			p.writeLabelled(label, kernel.Text)
			label = ""
		}
	}
	for _, name := range failure.AxisNames() {
		finding, label := failure.Axes[name], name
		lines := slices.Concat(formatResult(finding), failure.formatMetricDetails(name), formatDetails(finding))
		for _, line := range lines {
			if strings.HasPrefix(line, diffIndent) {
				p.writeBlock(label, line)
			} else {
				p.writeLabelled(label, line)
			}
			label = ""
		}
	}
	if failure.report.Status == bisect.Stopped {
		label := "all trials"
		for _, trial := range failure.report.Trials {
			if trial.Failure == failure.number {
				p.writeLabelled(label, trial.Axis+": "+trial.Point+" "+english.DescribeVerdict(trial.Verdict))
				label = ""
			}
		}
	}
}

// formatMessageList returns the first maxCount messages, one per line. The JSON report has all of them.
func formatMessageList(messages []string) string {
	const maxCount = 5
	text := clipLines(strings.Join(messages[:min(maxCount, len(messages))], "\n"))
	if len(messages) > maxCount {
		text += fmt.Sprintf("\n[%d more]", len(messages)-maxCount)
	}
	return text
}

func clipLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = english.TruncateText(line, 200)
	}
	return strings.Join(lines, "\n")
}

func (p *page) writeRepeatCommands(failure failureReport) {
	for _, line := range formatRepeatCommands(failure.Failure) {
		p.writeLine("  " + SanitizeText(line))
	}
}

func formatRepeatCommands(failure bisect.Failure) (lines []string) {
	if failure.FixedCommand != "" {
		lines = []string{"# without the fix", failure.Command, "# with the fix", failure.FixedCommand}
	}
	for _, name := range failure.AxisNames() {
		for _, repeat := range failure.Axes[name].Repeat {
			point := strings.ReplaceAll(repeat.Point, "\n", " ")
			comment := fmt.Sprintf("# %s: %s %s", name, point, english.DescribeVerdict(repeat.Verdict))
			lines = append(lines, comment, repeat.Command)
		}
	}
	if len(lines) == 0 {
		return []string{failure.Command}
	}
	return lines
}
