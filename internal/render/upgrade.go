package render

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/axes"
)

// upgradeReport returns a copy of report in which the fields that the first release did not save are derived from
// those that it did. Each renderer calls it once, so no other code in this package handles the old format.
func upgradeReport(report *bisect.Report) *bisect.Report {
	upgradedReport := *report
	upgradedReport.Trials, upgradedReport.Failures = slices.Clone(report.Trials), slices.Clone(report.Failures)
	for i, trial := range upgradedReport.Trials {
		if trial.At == nil {
			upgradedReport.Trials[i].At = parsePosition(trial.Point)
		}
	}
	for i := range upgradedReport.Failures {
		upgradeFailure(&upgradedReport.Failures[i])
	}
	return &upgradedReport
}

func upgradeFailure(failure *bisect.Failure) {
	failure.OutcomeText = cmp.Or(failure.OutcomeText, failure.Summary)
	finding, isPresent := failure.Axes[axes.Toolchain]
	if !isPresent {
		return
	}
	if len(finding.FirstBadCandidates) == 0 && finding.FirstBad != "" {
		finding.FirstBadCandidates = []string{finding.FirstBad}
	}
	if len(finding.FirstFixedCandidates) == 0 && finding.FirstFixed != "" {
		finding.FirstFixedCandidates = []string{finding.FirstFixed}
	}
	failure.Axes = maps.Clone(failure.Axes)
	failure.Axes[axes.Toolchain] = finding
}

var limitPointPattern = regexp.MustCompile(`^(?:limit (\d+)|no limit) ?(.*)`)

// parsePosition parses pointName, for which the first release used a few fixed formats.
func parsePosition(pointName string) *bisect.Position {
	var position bisect.Position
	position.Key, position.WithFix = strings.CutSuffix(pointName, " with the fix")
	if match := limitPointPattern.FindStringSubmatch(pointName); match != nil {
		limit, _ := strconv.Atoi(cmp.Or(match[1], "-1"))
		position.Limit, position.Shortcut = &limit, match[2]
	}
	return &position
}
