package plugins_test

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/plugins/search"
)

// documentedNames uses each Go name that the prose of docs/plugins.md shows, keyed by its spelling there. These names
// are stable: removing or renaming one breaks the compilation of this test. The tests of the plugin host build and
// run the example on that page.
func documentedNames() map[string]any {
	var (
		failure plugins.Failure
		change  plugins.Change
		hints   plugins.Hints
		trial   plugins.Trial
		finding plugins.Finding
		line    search.Line
		graph   = search.Graph{History: failure.Library}
	)
	return map[string]any{
		"plugins.Serve": plugins.Serve, "Serve": plugins.Serve, "plugins.Sweep": plugins.Sweep, "Sweep": plugins.Sweep,
		"Axis": new(plugins.Axis), "Search": plugins.Axis.Search, "ErrNotApplicable": plugins.ErrNotApplicable,
		"Family": new(plugins.Family), "Discover": plugins.Family.Discover, "Dialect": plugins.Dialect{},
		"Judge": plugins.Judge.Judge, "Prober": new(plugins.Prober), "Prober.Try": plugins.Prober.Try,
		"History": new(plugins.History), "ReleaseSource": new(plugins.ReleaseSource),
		"PassInspector": new(plugins.PassInspector),

		"Failure": failure, "Kind": failure.Kind, "Message": failure.Message, "Stage": failure.Stage,
		"Toolchain": failure.Toolchain, "Tool": failure.Tool, "Level": failure.Level, "Levels": failure.Levels,
		"Archs": failure.Archs, "Flags": failure.Flags, "Standards": failure.Standards,
		"UsualFlags": failure.UsualFlags, "Flaky": failure.Flaky, "NoShortcuts": failure.NoShortcuts,
		"Lookahead": failure.Lookahead, "Metric": failure.Metric, "Library": failure.Library,
		"Failure.Library": failure.Library, "Releases": failure.Releases, "Passes": failure.Passes,

		"Change": change, "WithoutPass": change.WithoutPass, "Change.Between": change.Between,
		"Change.Hints": change.Hints, "Name": hints.Name, "Point": hints.Point, "Extent": hints.Extent,
		"Urgent": hints.Urgent, "Step": hints.Step, "Next": hints.Next, "Left": hints.Left,
		"Quick": plugins.Quick, "Proof": plugins.Proof, "Preprocess": plugins.Preprocess,

		"Trial": trial, "Trial.Measured": trial.Measured, "Trial.Works": trial.Works, "Build": trial.Build,
		"Finding": finding, "Finding.Working": finding.Working, "Finding.Points": finding.Points,

		"search.Line": line, "Line": line, "Weights": line.Weights,
		"search.Graph": graph, "Graph": graph, "Weigh": graph.Weigh,
		"search.Smallest": search.Smallest[string], "search.Steps": search.Steps[string]{},
	}
}

func TestDocumentedNamesMatchManual(t *testing.T) {
	manual, err := os.ReadFile("../docs/plugins.md")
	testutil.Must(t, err)
	prose, _, _ := strings.Cut(string(manual), "\n## Julia\n") // that section quotes Julia identifiers
	goName := regexp.MustCompile("`((?:plugins\\.|search\\.)?[A-Z][a-z][\\w.]*)`")
	var names []string
	for _, match := range goName.FindAllStringSubmatch(prose, -1) {
		names = append(names, match[1])
	}
	slices.Sort(names)
	testutil.CheckEqual(t, slices.Sorted(maps.Keys(documentedNames())), slices.Compact(names))
}
