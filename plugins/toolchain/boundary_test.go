package toolchain_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/simulate"
	"github.com/rbisect/rbisect/plugins/toolchain"
	"github.com/rbisect/rbisect/repro"
)

// resultByLetter decodes the test tables. A capital letter marks the baseline.
var resultByLetter = map[byte]simulate.Result{
	'g': simulate.Good, 'b': simulate.Bad, 'B': simulate.Bad, 'o': simulate.Other, 'u': simulate.Untestable,
	'l': simulate.LaterFailure,
}

func TestBoundaryIncludesUntestableReleases(t *testing.T) {
	for _, c := range []struct{ releases, newIn, goneIn, summary, workaround string }{
		{"ggB", "sim-3", "", "is new in sim-3", "build with sim-1 or sim-2"},
		{"goB", "sim-2 sim-3", "", "is new in sim-2 or sim-3", "build with sim-1"},
		{"guobB", "sim-2 sim-3 sim-4", "", "is new in sim-2, sim-3 or sim-4", "build with sim-1"},
		{"gboB", "sim-2", "", "is new in sim-2", "build with sim-1"},
		{"bgB", "sim-3", "", "is new in sim-3", "build with sim-2"},
		{"Bg", "", "sim-2", "is gone in sim-2", "build with sim-2"},
		{"Bug", "", "sim-2 sim-3", "is gone in sim-2 or sim-3", "build with sim-3"},
		{"Bobg", "", "sim-4", "is gone in sim-4", "build with sim-4"},
		{"goBog", "sim-2 sim-3", "sim-4 sim-5", "is new in sim-2 or sim-3 and gone in sim-4 or sim-5",
			"build with sim-1 or sim-5"},
		{"lBl", "sim-2", "sim-3", "is new in sim-2 and gone in sim-3", ""},
		{"oBu", "", "", "shows with sim-2", ""},
	} {
		names := makeReleaseNames(len(c.releases))
		finding := simulate.Scenario{
			Toolchains: names, Settings: repro.Settings{Toolchain: names[strings.Index(c.releases, "B")]},
			Compile: func(compilation simulate.Compilation) simulate.Result {
				return resultByLetter[c.releases[slices.Index(names, compilation.Toolchain)]]
			},
		}.Search(t, toolchain.Axis{})
		actual := []string{
			strings.Join(finding.FirstBadCandidates, " "), strings.Join(finding.FirstFixedCandidates, " "), finding.Summary,
			strings.Join(finding.Workarounds, "; "),
		}
		if expected := []string{c.newIn, c.goneIn, c.summary, c.workaround}; !slices.Equal(actual, expected) {
			t.Errorf("%s: got %q, expected %q", c.releases, actual, expected)
		}
	}
}

func TestDefaultStandardChangeIsDistinguishedFromCompilerChange(t *testing.T) {
	const standardSummary = "depends on the language standard, whose default changes in "
	standards := []string{"-std=gnu++11", "-std=gnu++14", "-std=gnu++17", "-std=gnu++20"}
	for name, c := range map[string]struct {
		// releases lists, for each release, its result with the default standard, a colon, and its result with each of
		// standards.
		releases, flags string
		stage           probe.Stage
		// These fields hold the expected values. added is the workaround that names standards.
		defaults, summary, standardWorkaround string
	}{
		"a newer default fixes it": {
			releases: "B:bbgg g:bbgg",
			defaults: "sim-2", summary: standardSummary + "sim-2", standardWorkaround: "add -std=gnu++17 or -std=gnu++20",
		},
		"a back-end failure": {
			releases: "B:bbgg g:bbgg", stage: probe.StageBackEnd,
			defaults: "sim-2", summary: standardSummary + "sim-2", standardWorkaround: "add -std=gnu++17 or -std=gnu++20",
		},
		"a newer default introduces it": {
			releases: "g:ggbb B:ggbb",
			defaults: "sim-2", summary: standardSummary + "sim-2", standardWorkaround: "add -std=gnu++11 or -std=gnu++14",
		},
		"a standard has a later error": {
			releases: "g:lgbb B:lgbb", defaults: "sim-2", summary: standardSummary + "sim-2",
			standardWorkaround: "add -std=gnu++14",
		},
		"an old release lacks a standard": {
			releases: "B:bbgu g:bbgg", defaults: "sim-2", summary: standardSummary + "sim-2",
			standardWorkaround: "add -std=gnu++17",
		},
		"an untestable release in between": {
			releases: "g:gbbb o:oooo B:gbbb",
			defaults: "sim-3", summary: standardSummary + "sim-2 or sim-3", standardWorkaround: "add -std=gnu++11",
		},
		"the baseline is past the boundary": {
			releases: "g:gbbb b:gbbb B:bbbb", defaults: "sim-2", summary: standardSummary + "sim-2",
		},
		"the default changes twice": {
			releases: "g:gbgg B:gbgg g:gbgg", defaults: "sim-2 sim-3",
			summary:            standardSummary + "sim-2 and again in sim-3",
			standardWorkaround: "add -std=gnu++11, -std=gnu++17 or -std=gnu++20",
		},
		"the default explains one boundary": {
			releases: "g:gggg B:bbbg g:bbbg",
			defaults: "sim-3", summary: "is new in sim-2, and " + standardSummary + "sim-3",
			standardWorkaround: "add -std=gnu++20",
		},
		"the compiler changed":          {releases: "g:gggg B:ggbb", summary: "is new in sim-2"},
		"they disagree on one standard": {releases: "g:gggb B:ggbb", summary: "is new in sim-2"},
		"no standard is good with both": {releases: "B:bboo g:bbgg", summary: "is gone in sim-2"},
		"no standard fails with both":   {releases: "B:oogg g:bbgg", summary: "is gone in sim-2"},
		"the build names its standard":  {releases: "B:bbgg g:bbgg", flags: "-std=c++14", summary: "is gone in sim-2"},
	} {
		rows := strings.Fields(c.releases)
		names := makeReleaseNames(len(rows))
		baseline := slices.IndexFunc(rows, func(row string) bool { return row[0] == 'B' })
		finding := simulate.Scenario{
			Toolchains: names, Flags: c.flags, Settings: repro.Settings{Toolchain: names[baseline]},
			Compile: func(compilation simulate.Compilation) simulate.Result {
				row := rows[slices.Index(names, compilation.Toolchain)]
				result := resultByLetter[row[0]]
				hasFlag := func(flag string) bool { return slices.Contains(compilation.Flags, flag) }
				if i := slices.IndexFunc(standards, hasFlag); i >= 0 {
					result = resultByLetter[row[2+i]]
				}
				if result.Is(simulate.Bad) {
					return simulate.Result{{Message: "no such member", Stage: max(c.stage, probe.StageFrontEnd)}}
				}
				return result
			},
		}.Search(t, toolchain.Axis{})
		standardWorkaround := slices.DeleteFunc(finding.Workarounds, func(text string) bool {
			return !strings.HasPrefix(text, "add ")
		})
		actual := []string{
			strings.Join(finding.DefaultStandard, " "), finding.Summary, strings.Join(standardWorkaround, "; "),
		}
		if expected := []string{c.defaults, c.summary, c.standardWorkaround}; !slices.Equal(actual, expected) {
			t.Errorf("%s:\ngot  %q\nexpected %q", name, actual, expected)
		}
	}
}
