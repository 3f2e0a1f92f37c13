package render

import (
	"testing"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/plugins"
)

func TestParsePosition(t *testing.T) {
	for pointName, expected := range map[string]bisect.Position{
		"O2":              {Key: "O2"},
		"O2 with the fix": {Key: "O2", WithFix: true},
		"no limit":        {Key: "no limit", Limit: new(plugins.NoLimit)},
		"limit 7 on IR":   {Key: "limit 7 on IR", Limit: new(7), Shortcut: "on IR"},
	} {
		testutil.CheckEqual(t, *parsePosition(pointName), expected)
	}
}

func TestUpgradeReportDoesNotModifyItsArgument(t *testing.T) {
	makeOldReport := func() *bisect.Report {
		findings := map[string]plugins.Finding{"toolchain": {FirstBad: "a", FirstFixed: "b"}}
		return &bisect.Report{
			Trials: []bisect.Trial{{Point: "O2"}}, Failures: []bisect.Failure{{Summary: "summary", Axes: findings}},
		}
	}
	originalReport, expected := makeOldReport(), makeOldReport()
	expected.Trials[0].At = &bisect.Position{Key: "O2"}
	expected.Failures[0].OutcomeText = "summary"
	expected.Failures[0].Axes["toolchain"] = plugins.Finding{
		FirstBad: "a", FirstFixed: "b", FirstBadCandidates: []string{"a"}, FirstFixedCandidates: []string{"b"},
	}
	upgradedReport := upgradeReport(originalReport)
	testutil.CheckEqual(t, upgradedReport.Trials[0].At, expected.Trials[0].At)
	testutil.CheckEqual(t, upgradedReport.Failures[0].OutcomeText, expected.Failures[0].OutcomeText)
	testutil.CheckEqual(t, upgradedReport.Failures[0].Axes, expected.Failures[0].Axes)
	testutil.CheckEqual(t, originalReport.Trials[0].At, nil)
	testutil.CheckEqual(t, originalReport.Failures[0].Axes, makeOldReport().Failures[0].Axes)
}
