package render

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/axes"
	"github.com/rbisect/rbisect/plugins"
)

// The edges of a plot's area, in the units of its viewBox.
const plotLeft, plotRight, plotTop, plotBottom = 90.0, 690.0, 20.0, 150.0

// A plot shows a metric's values over releases, commits or pass runs.
type plot struct {
	Title string
	Dots  []dot
	// Line is the points attribute of the SVG polyline that connects Dots.
	Line  string
	Ticks []tick
	// ThresholdY is the vertical position of the threshold line.
	ThresholdY float64
}

type dot struct {
	X, Y        float64
	Name, Value string
	Verdict     plugins.Verdict
	// IsLabelled is false if the label would overlap another label.
	IsLabelled bool
}

type tick struct {
	Y    float64
	Text string
}

// buildPlots returns a plot for each ordered axis that has at least two values.
func (f failureReport) buildPlots() (plots []plot) {
	if f.Metric == nil {
		return nil
	}
	byAxis := map[string][]bisect.Trial{}
	for _, t := range f.report.Trials {
		position := t.At
		isOrdered := t.Axis == axes.Commit && !t.Date.IsZero() || t.Axis == axes.Pass && position.Limit != nil ||
			t.Axis == axes.Toolchain && position.WithFix == (f.report.Fix != "")
		hasSamePoint := func(otherTrial bisect.Trial) bool { return otherTrial.Point == t.Point }
		isDuplicate := slices.ContainsFunc(byAxis[t.Axis], hasSamePoint)
		if t.Failure == f.number && t.Value != nil && isOrdered && !isDuplicate {
			byAxis[t.Axis] = append(byAxis[t.Axis], t)
		}
	}
	releases := f.Axes[axes.Toolchain].Points
	getSortKey := func(t bisect.Trial) int {
		if position := t.At; position.Limit == nil {
			return slices.IndexFunc(releases, func(point plugins.Point) bool { return point.Name == position.Key })
		} else if *position.Limit != plugins.NoLimit {
			return *position.Limit
		}
		return math.MaxInt
	}
	for _, series := range []struct{ axis, caption string }{
		{axes.Toolchain, "by release"}, {axes.Commit, "by commit, oldest first"},
		{axes.Pass, "by the pass runs allowed"},
	} {
		trials := byAxis[series.axis]
		slices.SortStableFunc(trials, func(a, b bisect.Trial) int {
			return cmp.Compare(getSortKey(a), getSortKey(b))
		})
		if len(trials) > 1 {
			plots = append(plots, f.buildPlot(f.Metric.Name+" "+series.caption, trials))
		}
	}
	return plots
}

func (f failureReport) buildPlot(title string, trials []bisect.Trial) plot {
	const maxLabels, tickHeight = 8, 12
	minValue, maxValue := min(0, f.Metric.Threshold), f.Metric.Threshold
	for _, t := range trials {
		minValue, maxValue = min(minValue, *t.Value), max(maxValue, *t.Value)
	}
	scaleY := func(value float64) float64 {
		return math.Round(plotBottom - (plotBottom-plotTop)*(value-minValue)/cmp.Or(maxValue-minValue, 1))
	}
	p := plot{Title: title, ThresholdY: scaleY(f.Metric.Threshold)}
	for _, value := range []float64{f.Metric.Threshold, maxValue, minValue} {
		if !slices.ContainsFunc(p.Ticks, func(t tick) bool { return math.Abs(t.Y-scaleY(value)) < tickHeight }) {
			p.Ticks = append(p.Ticks, tick{scaleY(value), f.formatValue(value)})
		}
	}
	for i, t := range trials {
		d := dot{Name: t.Point, Value: f.formatValue(*t.Value), Verdict: t.Verdict, Y: scaleY(*t.Value)}
		d.X = math.Round(plotLeft + (plotRight-plotLeft)*(float64(i)+0.5)/float64(len(trials)))
		if limit := t.At.Limit; limit != nil && *limit == plugins.NoLimit {
			d.Name = "all"
		} else if limit != nil {
			d.Name = strconv.Itoa(*limit)
		}
		d.IsLabelled = i%(1+(len(trials)-1)/(maxLabels+1)) == 0
		p.Dots, p.Line = append(p.Dots, d), p.Line+fmt.Sprintf("%g,%g ", d.X, d.Y)
	}
	return p
}
