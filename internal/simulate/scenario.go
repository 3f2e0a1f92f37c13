// Package simulate provides test scenarios whose expected result is known. A function replaces the compiler behind
// probe.Executor. The repro, git, the cache, the verdicts and the axes are the real implementations.
package simulate

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"

	"github.com/rbisect/rbisect/internal/exec/runner"
	"github.com/rbisect/rbisect/internal/experiment/baseline"
	"github.com/rbisect/rbisect/internal/experiment/prober"
	"github.com/rbisect/rbisect/internal/experiment/releases"
	"github.com/rbisect/rbisect/internal/experiment/runlog"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/experiment/workspace"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/repro"
)

// A Scenario is a repro with one source file and a simulated compiler.
type Scenario struct {
	// Compile simulates the compiler. It must be a pure function of its argument.
	Compile func(Compilation) Result
	// Metric, if non-nil, returns the value of every metric for a successful compilation. It may be nondeterministic.
	Metric func(Compilation) float64
	// Flags are added to the build's only command, clang++ -c t.cpp.
	Flags string
	// Toolchains lists the release names. The default is the single release "sim-1".
	Toolchains []string
	// PassNames maps the indexes of selected pass runs to the names of real passes.
	PassNames map[int]string
	// History, if non-nil, is the library's commit history.
	History *History
	// Settings are the repro's settings. Settings.Toolchain, the baseline, defaults to the last of Toolchains.
	Settings repro.Settings
}

func (s Scenario) listToolchains() []string {
	if len(s.Toolchains) == 0 {
		return []string{"sim-1"}
	}
	return s.Toolchains
}

// CreateFiles writes the repro, its library and the toolchains to temporary directories. It returns the repro and the
// directory that contains the toolchains.
func (s Scenario) CreateFiles(t *testing.T) (r *repro.Repro, toolchainDir string) {
	t.Helper()
	rootDir, toolchainDir := t.TempDir(), t.TempDir()
	writeExecutable(t, filepath.Join(rootDir, "repro", source), "")
	for _, name := range s.listToolchains() {
		writeExecutable(t, filepath.Join(toolchainDir, name, "bin", "clang"), "")
	}
	if s.History != nil {
		s.History.createRepository(t, rootDir)
	}
	r, err := repro.Load(filepath.Join(rootDir, "repro"))
	requireNoError(t, err)
	r.Settings = s.Settings
	settings, names := &r.Settings, s.listToolchains()
	settings.Build = "clang++ " + s.Flags + " -c " + source
	settings.Toolchain = cmp.Or(settings.Toolchain, names[len(names)-1])
	settings.Jobs = cmp.Or(settings.Jobs, 3)
	if len(settings.Toolchains) == 0 {
		settings.Toolchains = names
	}
	return r, toolchainDir
}

// OpenCase finds the scenario's baseline, and returns the case of its first failure.
func (s Scenario) OpenCase(t *testing.T) *trial.Case {
	t.Helper()
	r, toolchainDir := s.CreateFiles(t)
	set := &toolchain.Set{}
	for _, root := range toolchain.ListEntries([]string{toolchainDir}) {
		found, _ := toolchain.DescribeInstallation(root)
		set.Add(found)
	}
	w, err := workspace.Open(t.Context(), r, workspace.Config{
		Runner:   runner.Config{NewExecutor: s.NewExecutor, NoCache: true, CacheDir: t.TempDir()},
		Releases: releases.Config{Toolchains: set}, Log: runlog.New(runlog.NoProgress{}),
	})
	requireNoError(t, err)
	t.Cleanup(w.Close)
	initialRunner := trial.NewRunner(w)
	t.Cleanup(initialRunner.Close)
	found, err := baseline.Find(t.Context(), initialRunner, baseline.Options{})
	requireNoError(t, err)
	if !found.IsReproduced {
		t.Fatal("the scenario's baseline does not fail")
	}
	cases, err := new(trial.CaseSet).AddGroups(t.Context(), initialRunner.WithBaseline(found),
		verdict.GroupFailures(found.Failures))
	requireNoError(t, err)
	return cases[0]
}

// Search runs axis on the first failure of the scenario's baseline.
func (s Scenario) Search(t *testing.T, axis plugins.Axis) plugins.Finding {
	t.Helper()
	p := prober.New(t.Context(), s.OpenCase(t).WithAxis(axis.Name()))
	defer p.Close()
	finding, err := axis.Search(t.Context(), p.DescribeFailure(), p)
	requireNoError(t, err)
	return finding
}

func writeExecutable(t *testing.T, path, text string) {
	t.Helper()
	requireNoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	requireNoError(t, os.WriteFile(path, []byte(text), 0o700))
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
