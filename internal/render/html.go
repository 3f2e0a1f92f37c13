package render

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/axes"
	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/plugins"
)

var (
	//go:embed page.html
	pageTemplate string
	//go:embed page.css
	pageStyle string
)

// WriteHTML writes suites as one self-contained page, without scripts or external resources.
func WriteHTML(w io.Writer, suites []Suite) error {
	t, err := template.New("").Funcs(template.FuncMap{
		"style":  func() template.CSS { return template.CSS(pageStyle) },
		"plain":  SanitizeText,
		"label":  FormatVerdict,
		"is":     english.DescribeVerdict[plugins.Verdict],
		"diff":   parseDiff,
		"symbol": func(verdict plugins.Verdict) string { return cmp.Or(verdictSymbols[verdict], "–") },
	}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	var views []reportView
	for i, suite := range suites {
		if suite.Report == nil {
			views = append(views, reportView{
				Headline: suite.Repro + " was not searched.", Notes: []string{suite.Err.Error()},
			})
		} else {
			views = append(views, buildReportView(upgradeReport(suite.Report), fmt.Sprint("r", i+1)))
		}
	}
	return t.Execute(w, views)
}

// verdictSymbols distinguishes verdicts without colour.
var verdictSymbols = map[plugins.Verdict]string{plugins.Good: "✓", plugins.Bad: "✗", plugins.Other: "?"}

type reportView struct {
	ID, Headline, Stats, Resume string
	Notes                       []string
	Failures                    []failureView
	Trials                      []trialView
}

// A trialView has the fields of a trial that page.html uses. The template refers only to this package's types,
// because the compiler cannot check its field names.
type trialView struct {
	Number, Failure             int
	Point, Subject, Reason, Log string
	Verdict                     plugins.Verdict
	Seconds                     float64
}

type failureView struct {
	Excerpt   string
	Locations []string
	Overview  overview
	ID        string
	Number    int
	Plots     []plot
	Grid      []strip
	// GridNotes has the notes of the axes in Grid.
	GridNotes []string
	Details   []axisView
	Repeats   string
	// OtherTrials has the trials that neither Grid nor a strip shows.
	OtherTrials []cell
}

type axisView struct {
	Title   string
	Results []string
	Strips  []strip
	Diffs   []plugins.Hunk
	Details []string
}

// A strip is a titled row of trial cells in the HTML report.
type strip struct {
	Title string
	Cells []cell
}

// A cell displays one trial. Log is the ID of the trial's log element, or "" if the report has no such trial.
type cell struct {
	Name, Detail, Log, Value string
	Verdict                  plugins.Verdict
	Culprit                  bool

	position bisect.Position
	limit    int
}

func buildReportView(report *bisect.Report, id string) reportView {
	view := reportView{
		ID:       id,
		Headline: formatHeadline(report),
		Stats:    formatStats(report),
		Resume:   report.Resume,
		Notes:    listNotes(report),
	}
	for _, trial := range report.Trials {
		view.Trials = append(view.Trials, trialView{
			Number: trial.Number, Failure: trial.Failure, Point: trial.Point, Subject: trial.Subject,
			Reason: trial.Reason, Log: trial.Log, Verdict: trial.Verdict, Seconds: trial.Seconds,
		})
	}
	for i, failure := range report.Failures {
		isForOtherFailure := func(t bisect.Trial) bool { return t.Failure != i+1 }
		currentFailure := failureReport{failure, report, i + 1}
		pool := &trialPool{id, currentFailure, slices.DeleteFunc(slices.Clone(report.Trials), isForOtherFailure)}
		f := failureView{
			Excerpt:   failure.Excerpt,
			Locations: failure.Places,
			Overview:  currentFailure.buildOverview(""),
			Plots:     currentFailure.buildPlots(),
			ID:        fmt.Sprintf("%s-failure-%d", id, i+1),
			Number:    i + 1,
			Repeats:   strings.Join(formatRepeatCommands(failure), "\n"),
		}
		for _, name := range failure.AxisNames() {
			finding, title := failure.Axes[name], axes.Title(name)
			switch {
			case len(finding.Points) == 0:
				f.Details = append(f.Details, pool.buildAxisView(title, name, finding))
				continue
			case len(finding.PointsBefore) > 0:
				f.Grid = append(f.Grid, pool.buildStrip(title+", before", name, finding.PointsBefore, false),
					pool.buildStrip(title+", with the fix", name, finding.Points, true))
			default:
				f.Grid = append(f.Grid, pool.buildStrip(title, name, finding.Points, false))
			}
			f.GridNotes = append(f.GridNotes, formatDetails(finding)...)
		}
		f.OtherTrials = pool.takeCells(
			func(bisect.Trial) bool { return true },
			func(t bisect.Trial) string { return t.Axis + ": " + t.Point },
		)
		view.Failures = append(view.Failures, f)
	}
	return view
}

// A trialPool holds the trials of one failure that are not yet assigned to a cell.
type trialPool struct {
	id      string
	failure failureReport
	trials  []bisect.Trial
}

func (pool *trialPool) takeCells(isMatch func(bisect.Trial) bool, name func(bisect.Trial) string) (cells []cell) {
	pool.trials = slices.DeleteFunc(pool.trials, func(t bisect.Trial) bool {
		if isMatch(t) {
			cells = append(cells, cell{
				Name: name(t), Detail: cmp.Or(t.Subject, t.Reason), Verdict: t.Verdict, position: *t.At,
				Log: fmt.Sprintf("%s-trial-%d", pool.id, t.Number),
			})
			if t.Value != nil {
				cells[len(cells)-1].Value = pool.failure.formatValue(*t.Value)
			}
		}
		return isMatch(t)
	})
	return cells
}

func getPointName(t bisect.Trial) string { return t.Point }

func (pool *trialPool) buildStrip(title, axis string, points plugins.Points, withFix bool) strip {
	row := strip{Title: title}
	for _, point := range points {
		isAtPoint := func(t bisect.Trial) bool {
			return t.Axis == axis && t.At.Key == point.Name && t.At.WithFix == withFix
		}
		cells := append(pool.takeCells(isAtPoint, getPointName), cell{})
		cells[0].Name, cells[0].Verdict = point.Name, point.Verdict
		row.Cells = append(row.Cells, cells[0])
	}
	return row
}

func (pool *trialPool) buildAxisView(title, name string, finding plugins.Finding) axisView {
	view := axisView{Title: title}
	// Diffs are displayed in full as separate elements, so remove them from the copy that is formatted as text.
	if finding.Evidence != nil && finding.Diff != "" {
		evidence := *finding.Evidence
		view.Diffs = []plugins.Hunk{{File: "What the pass does to the IR", Patch: finding.Diff}}
		evidence.Diff, finding.Evidence = "", &evidence
	}
	if finding.Commit != nil {
		commit := *finding.Commit
		view.Diffs, commit.Hunks, finding.Commit = commit.Hunks, nil, &commit
	}
	view.Results = append(formatResult(finding), pool.failure.formatMetricDetails(name)...)
	view.Details = formatDetails(finding)
	switch name {
	case axes.Pass:
		view.Strips = pool.buildLimitStrips(finding)
	case axes.Commit:
		cells := pool.takeCells(func(t bisect.Trial) bool { return t.Axis == name && !t.Date.IsZero() }, getPointName)
		for i, c := range cells {
			cells[i].Culprit = strings.HasPrefix(finding.FirstBad, c.Name) ||
				strings.HasPrefix(finding.FirstFixed, c.Name)
		}
		if len(cells) > 0 {
			view.Strips = []strip{{"Commits, oldest first", cells}}
		}
	}
	return view
}

// buildLimitStrips returns one strip for the source, and one for each shortcut that was searched instead of it.
func (pool *trialPool) buildLimitStrips(finding plugins.Finding) (strips []strip) {
	hasLimit := func(t bisect.Trial) bool { return t.Axis == axes.Pass && t.At.Limit != nil }
	for _, c := range pool.takeCells(hasLimit, getPointName) {
		c.Name, c.limit = strconv.Itoa(*c.position.Limit), *c.position.Limit
		if c.limit == plugins.NoLimit {
			c.Name, c.limit = "all", math.MaxInt
		}
		c.Culprit = c.position.Shortcut == "" && finding.Pass != nil && c.limit == finding.Index && c.limit > 0
		title := strings.TrimSpace("Pass runs allowed " + c.position.Shortcut)
		hasTitle := func(existingStrip strip) bool { return existingStrip.Title == title }
		if !slices.ContainsFunc(strips, hasTitle) {
			strips = append(strips, strip{Title: title})
		}
		target := &strips[slices.IndexFunc(strips, hasTitle)]
		target.Cells = append(target.Cells, c)
		slices.SortStableFunc(target.Cells, func(a, b cell) int { return cmp.Compare(a.limit, b.limit) })
	}
	return strips
}

type diffLine struct{ Class, Text string }

func parseDiff(patch string) (lines []diffLine) {
	classes := map[byte]string{'+': "added", '-': "removed", '@': "hunk-header"}
	for line := range strings.Lines(patch) {
		lines = append(lines, diffLine{classes[line[0]], english.TruncateText(SanitizeText(line), 4000)})
	}
	return lines
}
