package repeat

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/exec/exectest"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/testutil"
)

// A fixture is a printer for a repro that fails with the library's second commit.
type fixture struct {
	userDir   exectest.UserDir
	printer   Printer
	good, bad string
}

func newFixture(t *testing.T) fixture {
	t.Helper()
	f := fixture{userDir: exectest.NewUserDir(t, testutil.Files{"t.c": "#include <a.h>\n"})}
	f.good = f.userDir.Commit(testutil.Files{"a.h": "", "unread.h": ""})
	f.bad = f.userDir.Commit(testutil.Files{"a.h": "#ifndef FIXED\n#error broken\n#endif\n"})
	clang, toolchains := exectest.RequireClang(t)
	f.printer = Printer{Project: f.userDir.Open(), Toolchains: toolchains, Baseline: clang, History: &History{}}
	return f
}

func (f fixture) newTrial(revision string, step probe.Step, addedFlags ...string) Trial {
	outcome := &probe.Outcome{Compiled: []string{"a.h"}}
	return Trial{Outcome: outcome, BaselineOutcome: outcome, Probe: probe.Probe{
		Repro: f.printer.Project.Digest, Revision: revision, Toolchain: exectest.ClangName,
		Steps: []probe.Step{step}, Edits: probe.Edits{Add: addedFlags},
	}}
}

func TestCommandRepeatsTrialWithoutWritingToUserDirectory(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	syntaxCheckStep := exectest.NewCompileStep("-I"+probe.LibraryDir, "-fsyntax-only", "t.c")
	compileStep := exectest.NewCompileStep("-I"+probe.LibraryDir, "-c", "t.c", "-o", "t.o")
	for name, test := range map[string]struct {
		trial                   Trial
		usesScratch, shouldFail bool
	}{
		"working tree":   {f.newTrial(f.bad, syntaxCheckStep), false, true},
		"added flag":     {f.newTrial(f.bad, syntaxCheckStep, "-DFIXED"), false, false},
		"older revision": {f.newTrial(f.good, syntaxCheckStep), true, false},
		"output file":    {f.newTrial(f.bad, compileStep, "-DFIXED"), true, false},
	} {
		t.Run(name, func(t *testing.T) {
			command := f.printer.FormatCommand(test.trial)
			output, err := exec.CommandContext(t.Context(), "sh", "-c", command).CombinedOutput()
			if (err != nil) != test.shouldFail || strings.Contains(string(output), "broken") != test.shouldFail {
				t.Errorf("%s returned %v: %s", command, err, output)
			}
			testutil.CheckEqual(t, strings.Contains(command, "mktemp"), test.usesScratch)
			if _, err := os.Stat(filepath.Join(f.userDir.Repro, "t.o")); err == nil {
				t.Errorf("%s wrote to the user's directory", command)
			}
		})
	}
}

func TestScriptStepIsIsolatedAndUsesCompilerWrapper(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	trial := f.newTrial(f.bad, exectest.NewScriptStep("clang -I../lib -c t.c"), "-DFIXED")
	trial.Outcome.Jobs = []probe.Job{{Role: probe.Script, Name: "clang", Args: []string{"-I../lib", "-c", "t.c"}}}
	command := f.printer.FormatCommand(trial)
	for _, expected := range []string{"rbisect isolate sh -c", "rbisect-bin", "-DFIXED"} {
		if !strings.Contains(command, expected) {
			t.Errorf("%s does not contain %q", command, expected)
		}
	}
}

func TestBundleContainsReadFilesAndLocatesCompiler(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	trial := f.newTrial(f.good, exectest.NewCompileStep("-I"+probe.LibraryDir, "-c", "t.c"))
	command := ReportedCommand{Command: f.printer.FormatCommand(trial)}
	bundle, err := f.printer.CreateBundle([]ReportedCommand{command})
	testutil.Must(t, err)
	side := bundle.Sides[command]
	testutil.CheckEqual(t, slices.Sorted(maps.Keys(side.Tree)), []string{"lib/a.h", "repro/t.c"})
	testutil.CheckEqual(t, side.RequiredVariables, []string{"CLANG_19_CLANG"})
	if strings.Contains(side.Script, f.userDir.Dir) {
		t.Errorf("the script contains the user's directory: %s", side.Script)
	}
}
