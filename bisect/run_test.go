package bisect_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/simulate"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/repro"
)

type commandFunc func(context.Context, *repro.Repro, bisect.Options) (*bisect.Report, error)

// prepareScenario creates the files of scenario, and returns a function that runs a command on them. The runs share a
// cache.
func prepareScenario(
	t *testing.T, scenario simulate.Scenario, extraPlugins ...plugins.Plugin,
) func(commandFunc) *bisect.Report {
	t.Helper()
	r, toolchains := scenario.CreateFiles(t)
	options := bisect.Options{CacheDir: t.TempDir(), ToolchainPath: []string{toolchains}, Plugins: extraPlugins}
	options = options.WithScenario(scenario)
	return func(run commandFunc) *bisect.Report {
		t.Helper()
		report, err := run(t.Context(), r, options)
		testutil.Must(t, err)
		return report
	}
}

// A bug is a failure with a cause on every axis.
type bug struct {
	message                 string
	commit, pass, toolchain int
}

var releases = []string{"sim-1", "sim-2", "sim-3", "sim-4"}

func (b bug) occursIn(c simulate.Compilation) bool {
	return simulate.IsOn(c.Read(simulate.Header), b.message) && c.Level != "O0" && c.Passes >= b.pass &&
		slices.Index(releases, c.Toolchain) >= b.toolchain
}

func TestEachFailureIsBisectedSeparately(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			r := rand.New(rand.NewPCG(seed, 6))
			history := simulate.NewRandomHistory(r, 30)
			bugs := []bug{{message: "alpha"}, {message: "beta"}}
			for i := range bugs {
				b := &bugs[i]
				b.commit, b.pass, b.toolchain = 1+r.IntN(history.Tip()), 1+r.IntN(simulate.PassRuns), 1+r.IntN(3)
				history.Set(b.commit, b.message, "on")
			}
			run := prepareScenario(t, simulate.Scenario{
				History: history, Toolchains: releases, Flags: "-O2",
				Compile: func(c simulate.Compilation) (result simulate.Result) {
					for _, b := range bugs {
						if b.occursIn(c) {
							result = append(result, probe.Problem{Message: b.message, Stage: probe.StageBackEnd})
						}
					}
					return result
				},
			})
			report := run(bisect.Run)
			if report.Status != bisect.Reproduced || len(report.Failures) != len(bugs) {
				t.Fatalf("got %s with %d failures", report.Status, len(report.Failures))
			}
			for i, failure := range report.Failures {
				actual := bug{
					failure.Message, history.FindCommit(failure.Axes["commit"].FirstBad), failure.Axes["pass"].Index,
					slices.Index(releases, failure.Axes["toolchain"].FirstBad),
				}
				if goodLevels := failure.Axes["opt"].Points.FilterNames(plugins.Good); actual != bugs[i] ||
					!slices.Equal(goodLevels, []string{"O0"}) {
					t.Errorf("got %+v and good levels %q, expected %+v", actual, goodLevels, bugs[i])
				}
			}

			secondReport := run(bisect.Run)
			firstJSON, _ := json.Marshal(report.Failures)
			secondJSON, _ := json.Marshal(secondReport.Failures)
			if string(firstJSON) != string(secondJSON) || secondReport.Stats.Builds > 0 {
				t.Errorf("a second run made %d builds, and gave\n%s\nafter\n%s",
					secondReport.Stats.Builds, secondJSON, firstJSON)
			}
		})
	}
}

func TestSummaryCombinesAxisFindings(t *testing.T) {
	report := prepareScenario(t, simulate.Scenario{
		Flags: "-O0 -fbad --offload-arch=gfx90a", Toolchains: releases[:2],
		Settings: repro.Settings{Axes: []string{"opt", "arch", "flags", "toolchain"}},
		Compile: func(c simulate.Compilation) simulate.Result {
			return simulate.FailIf(c.Level == "O0" && slices.Contains(c.Flags, "-fbad"))
		},
	})(bisect.Run)
	expected := `The error "the failure under study" shows only at -O0, for every GPU that could be tried, ` +
		`with sim-1 and sim-2; it needs -fbad.`
	if actual := report.Failures[0].Summary; actual != expected {
		t.Errorf("got  %s\nexpected %s", actual, expected)
	}
}

func TestReproThatBuildsDoesNotReproduce(t *testing.T) {
	compileSuccessfully := func(simulate.Compilation) simulate.Result { return simulate.Good }
	report := prepareScenario(t, simulate.Scenario{Compile: compileSuccessfully})(bisect.Run)
	if report.Status != bisect.NotReproduced || len(report.Failures) > 0 {
		t.Errorf("got %s with %+v", report.Status, report.Failures)
	}
}

func TestReproThatDoesNotReproduceIsTriedWithOtherToolchainsAndGPUs(t *testing.T) {
	const message = ": the failure under study."
	lacksHeader := simulate.Result{{Message: "'span' file not found", Stage: probe.StageFrontEnd}}
	baselineOnly := func(ctx context.Context, r *repro.Repro, options bisect.Options) (*bisect.Report, error) {
		options.BaselineOnly = true
		return bisect.Run(ctx, r, options)
	}
	for name, test := range map[string]struct {
		run      commandFunc
		flags    string
		results  map[string]simulate.Result // keyed by toolchain or GPU
		expected []string
	}{
		"a toolchain": {
			bisect.Run, "",
			map[string]simulate.Result{"sim-1": simulate.Bad, "sim-4": simulate.Untestable},
			[]string{"The repro does fail with sim-1" + message},
		},
		"a GPU": {
			bisect.Run, "--offload-arch=gfx90a",
			map[string]simulate.Result{"gfx942": simulate.Bad},
			[]string{"The repro does fail for gfx942" + message},
		},
		"only setup errors": {
			bisect.Run, "",
			map[string]simulate.Result{"sim-1": simulate.Untestable, "sim-2": lacksHeader},
			[]string{"Nothing fails with sim-4 either."},
		},
		"baseline only": {baselineOnly, "", map[string]simulate.Result{"sim-1": simulate.Bad}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			report := prepareScenario(t, simulate.Scenario{
				Toolchains: releases, Flags: test.flags, Settings: repro.Settings{Toolchain: "sim-3"},
				Compile: func(c simulate.Compilation) simulate.Result {
					return slices.Concat(test.results[c.Toolchain], test.results[c.Arch])
				},
			})(test.run)
			if report.Status != bisect.NotReproduced || report.Baseline.Toolchain != "sim-3" ||
				len(report.Failures) > 0 || !slices.Equal(report.Notes, test.expected) {
				t.Errorf("got %s with %s, and the notes %q", report.Status, report.Baseline.Toolchain, report.Notes)
			}
		})
	}
}
