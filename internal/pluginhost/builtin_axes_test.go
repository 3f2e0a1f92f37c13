package pluginhost_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/axes"
	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/exec/exectest"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/repro"
)

// builtInPrefix precedes the names of the built-in axes that the test plugin serves.
const builtInPrefix = "plugin-"

// makeHeader returns a library that fails to compile if condition is true after fence is inlined. condition is not on
// the line of the error, so git blame does not let the commit axis skip its search.
func makeHeader(condition string) testutil.Files {
	return testutil.Files{"tile.h": `__attribute__((error("too many"))) void reject(void);
static void fence(int pending) {
  if (` + condition + `)
    reject();
}
`}
}

// newRepro returns a repro whose library has a regression that requires optimization, and the culprit commit.
func newRepro(t *testing.T) (userDir exectest.UserDir, r *repro.Repro, culprit string) {
	t.Helper()
	testutil.RequirePrograms(t, exectest.ClangName)
	userDir = exectest.NewUserDir(t, testutil.Files{"main.c": "#include <tile.h>\nvoid stage(void) { fence(9); }\n"})
	userDir.Commit(makeHeader("0"))
	userDir.Commit(makeHeader("__builtin_constant_p(pending) && pending > 10"))
	culprit = userDir.Commit(makeHeader("__builtin_constant_p(pending) && pending > 8"))
	userDir.Commit(testutil.Files{"README": "A library.\n"})
	r, err := repro.Load(userDir.Repro)
	testutil.Must(t, err)
	r.Settings.Build = exectest.ClangName + " -O2 -Wall -I" + userDir.Library + " -c main.c"
	r.Settings.Library = userDir.Library
	return userDir, r, culprit
}

// makePluginOptions returns options that load the test binary as a plugin. It uses a wrapper script, because rbisect
// never loads its own executable.
func makePluginOptions(t *testing.T) bisect.Options {
	t.Helper()
	executable, err := proc.FindExecutable()
	testutil.Must(t, err)
	program := filepath.Join(t.TempDir(), "rbisect-copies")
	writeScript := fmt.Sprintf("#!/bin/sh\nTEST_PLUGIN_NAME=rbisect-builtin exec '%s'\n", executable)
	testutil.Must(t, proc.WriteFile(program, []byte(writeScript), 0o755))
	return bisect.Options{CacheDir: t.TempDir(), PluginPath: []string{program}}
}

func requireSingleFailure(t *testing.T, report *bisect.Report, err error) bisect.Failure {
	t.Helper()
	if err != nil || len(report.Failures) != 1 {
		t.Fatalf("got %+v, %v", report, err)
	}
	return report.Failures[0]
}

func TestBuiltInAxesGiveEqualFindingsAsPlugins(t *testing.T) {
	_, r, culprit := newRepro(t)
	report, err := bisect.Run(t.Context(), r, makePluginOptions(t))
	findings := requireSingleFailure(t, report, err).Axes
	for _, axis := range axes.Names() {
		t.Run(axis, func(t *testing.T) { testutil.CheckEqual(t, findings[builtInPrefix+axis], findings[axis]) })
	}

	// Two empty findings would also be equal, so check their contents.
	if goodNames := findings["plugin-opt"].Points.FilterNames(plugins.Good); !slices.Equal(goodNames, []string{"O0"}) {
		t.Errorf("the good levels are %v", goodNames)
	}
	if pass := findings["plugin-pass"]; pass.Pass == nil || pass.Role != plugins.Breaks || pass.Diff == "" {
		t.Errorf("the pass axis found %+v", pass)
	}
	if commit := findings["plugin-commit"]; commit.FirstBad != culprit || len(commit.Hunks) != 1 {
		t.Errorf("the commit axis found %+v, and not %s", commit, culprit)
	}
	if bad := findings["plugin-toolchain"].Points.FilterNames(plugins.Bad); !slices.Contains(bad, exectest.ClangName) {
		t.Errorf("the bad toolchains are %v", bad)
	}
	if flags := findings["plugin-flags"]; flags.Status == "" {
		t.Errorf("the flags axis found %+v", flags)
	}
	if invalidFinding := findings["careless"]; invalidFinding.Summary != "is at Change" || len(invalidFinding.Notes) > 0 {
		t.Errorf("the axis with bad arguments found %+v", invalidFinding)
	}
}

func TestVerifyRunsPluginAxis(t *testing.T) {
	for _, c := range []struct {
		name, condition string
		atO0            plugins.Verdict
		expected        bisect.Status
	}{
		{"a fix", "pending < 0 && __builtin_constant_p(pending)", plugins.Good, bisect.Fixed},
		{"a fix that breaks -O0", "!__builtin_constant_p(pending)", plugins.Bad, bisect.NotFixed},
	} {
		t.Run(c.name, func(t *testing.T) {
			userDir, r, _ := newRepro(t)
			r.Settings.Fix = userDir.Commit(makeHeader(c.condition))
			options := makePluginOptions(t)
			// Each axis runs separately, so that no other axis affects the report's status.
			verifyAxis := func(axis string) plugins.Finding {
				r.Settings.Axes = []string{axis}
				report, err := bisect.Verify(t.Context(), r, options)
				failure := requireSingleFailure(t, report, err)
				if report.Status != c.expected {
					t.Errorf("with the %s axis the status is %s: %s", axis, report.Status, failure.Summary)
				}
				return failure.Axes[axis]
			}
			fromPlugin := verifyAxis("plugin-opt")
			testutil.CheckEqual(t, fromPlugin, verifyAxis("opt"))
			isGoodBefore := slices.Contains(fromPlugin.PointsBefore.FilterNames(plugins.Good), "O0")
			if !isGoodBefore || !slices.Contains(fromPlugin.Points.FilterNames(c.atO0), "O0") {
				t.Errorf("verdicts: %v without the fix, %v with it", fromPlugin.PointsBefore, fromPlugin.Points)
			}
		})
	}
}
