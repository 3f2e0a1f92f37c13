// Package toolchain implements the axis of ROCm and compiler releases.
package toolchain

import (
	"context"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/plugins"
)

// Axis builds with each installed toolchain, and bisects each range of releases.
type Axis struct{}

// Name implements plugins.Axis.
func (Axis) Name() string { return "toolchain" }

// Search implements plugins.Axis.
func (Axis) Search(ctx context.Context, failure plugins.Failure, prober plugins.Prober) (plugins.Finding, error) {
	releases := failure.Releases
	if releases == nil {
		return plugins.Finding{}, plugins.ErrNotApplicable
	}
	recordingProber := &measuringProber{Prober: prober, measurements: map[string]plugins.Measurement{}}
	finding, err := tryReleases(ctx, failure, recordingProber)
	if err != nil {
		return finding, err
	}
	family := filterFamily(releases, finding.Points, failure.Toolchain)
	finding.FirstBad, finding.FirstFixed = findBadRange(family, failure.Toolchain)
	finding.Steps = listMetricSteps(failure, family, recordingProber.measurements)
	// The only installed toolchain may precede a range or belong to another family. In that case, report the range.
	for _, name := range slices.Backward(slices.Concat(releases.Ranges...)) {
		rangeFamily := filterFamily(releases, finding.Points, name)
		bad, rangeFirstFixed := findBadRange(rangeFamily, name)
		if finding.FirstBad == "" && (bad != "" || finding.FirstFixed == "") {
			family, finding.FirstBad, finding.FirstFixed = rangeFamily, bad, rangeFirstFixed
		}
	}
	err = analyzeBoundaries(ctx, failure, prober, family, &finding)
	summarizeFinding(&finding, getExampleRange(releases))
	return finding, err
}

func getExampleRange(releases *plugins.Releases) string {
	if len(releases.All) > 0 && releases.All[0].Family == "gcc" {
		return "gcc-10..gcc-15"
	}
	return "rocm-5.7..rocm-6.4"
}

func summarizeFinding(finding *plugins.Finding, exampleRange string) {
	var changes, defaults, clauses []string
	for _, end := range []struct {
		label, release string
		candidates     []string
	}{{"new", finding.FirstBad, finding.FirstBadCandidates}, {"gone", finding.FirstFixed, finding.FirstFixedCandidates}} {
		if slices.Contains(finding.DefaultStandard, end.release) {
			defaults = append(defaults, english.JoinOr(end.candidates))
		} else if end.release != "" {
			changes = append(changes, end.label+" in "+english.JoinOr(end.candidates))
		}
	}
	if len(changes) > 0 {
		clauses = append(clauses, "is "+strings.Join(changes, " and "))
	}
	if len(defaults) > 0 {
		clauses = append(clauses,
			"depends on the language standard, whose default changes in "+strings.Join(defaults, " and again in "))
	}
	if len(clauses) > 0 {
		finding.Summary, finding.Condition = strings.Join(clauses, ", and "), ""
	} else if len(finding.Points) == 1 {
		finding.Notes = append(finding.Notes,
			"There is no other toolchain to compare. A range such as --toolchains "+exampleRange+" fetches some.")
	}
	if len(finding.Working) > 0 {
		finding.Workarounds = append(finding.Workarounds, "build with "+english.JoinOr(finding.Working))
	}
}

func findPointIndex(points plugins.Points, name string) int {
	return slices.IndexFunc(points, func(point plugins.Point) bool { return point.Name == name })
}

// filterFamily returns the points in the same family as the toolchain name. Releases of different families are
// unordered.
func filterFamily(releases *plugins.Releases, points plugins.Points, name string) plugins.Points {
	families := map[string]string{}
	for _, release := range releases.All {
		families[release.Name] = release.Family
	}
	return slices.DeleteFunc(slices.Clone(points), func(point plugins.Point) bool {
		return families[point.Name] != families[name]
	})
}

// findBadRange returns the ends of the bad range around the release name. An end is "" if no good release is beyond it.
func findBadRange(releases plugins.Points, name string) (firstBad, firstFixed string) {
	index := findPointIndex(releases, name)
	if index < 0 || releases[index].Verdict != plugins.Bad {
		return "", ""
	}
	if laterGoodReleases := releases[index:].FilterNames(plugins.Good); len(laterGoodReleases) > 0 {
		firstFixed = laterGoodReleases[0]
	}
	for i := index; i >= 0; i-- {
		if releases[i].Verdict == plugins.Good {
			return releases[i:].FilterNames(plugins.Bad)[0], firstFixed
		}
	}
	return "", firstFixed
}
