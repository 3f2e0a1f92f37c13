package wrapper

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/exec/exectest"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// A fixture is a directory of sources, and wrappers that start this test binary.
type fixture struct {
	*testing.T
	wrappers Dir
	dir      string
	config   Config
}

func newFixture(t *testing.T, sources testutil.Files) *fixture {
	t.Parallel()
	clang, _ := exectest.RequireClang(t)
	f := &fixture{T: t, wrappers: Dir(t.TempDir()), dir: files.RealPath(t.TempDir())}
	f.config = Config{Toolchain: clang, Role: probe.Build, Mirror: project.Mirror{Root: f.dir}}
	testutil.WriteFiles(t, f.dir, sources)
	testutil.Must(t, f.wrappers.InstallWrappers(nil))
	return f
}

// runStep runs a shell script as one step, with the wrappers first on PATH.
func (f *fixture) runStep(script string) (output string, exitCode int, records []Record) {
	f.Helper()
	cmd := exec.CommandContext(f.Context(), "sh", "-c", script)
	cmd.Dir = f.dir
	cmd.Env = []string{"PATH=" + f.wrappers.Bin() + ":" + os.Getenv("PATH"), "TOKEN=secret", testutil.NoRaceDelay}
	testutil.Must(f.T, f.wrappers.BeginStep(f.config, cmd.Env))
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		f.Fatal(err)
	}
	records, err = f.wrappers.CollectRecords()
	testutil.Must(f.T, err)
	return string(out), cmd.ProcessState.ExitCode(), records
}

// runCompileScript runs script, which must call one compiler and exit with expectedExit, and returns the compiler's
// record.
func (f *fixture) runCompileScript(script string, expectedExit int) (Record, string) {
	f.Helper()
	output, exitCode, records := f.runStep(script)
	if exitCode != expectedExit || len(records) != 1 {
		f.Fatalf("%s exited with %d and left %d records:\n%s", script, exitCode, len(records), output)
	}
	return records[0], output
}

func TestJobIsRecordedWithoutEdits(t *testing.T) {
	f := newFixture(t, testutil.Files{"t.c": `#include "a.h"`, "a.h": "int x;"})
	f.config.Edits.Add = []string{"-DADDED"}
	record, _ := f.runCompileScript("MAKELEVEL=1 OWN=1 cc -c t.c -o out.o", 0)
	if record.Name != "cc" || record.Dir != f.dir || strings.Join(record.Args, " ") != "-c t.c -o out.o" {
		t.Errorf("the job is %s %q in %s", record.Name, record.Args, record.Dir)
	}
	if _, err := os.Stat(record.Product); err != nil || record.Product != filepath.Join(f.dir, "out.o") {
		t.Errorf("the product is %q (%v)", record.Product, err)
	}
	if !slices.Equal(record.Env, []string{"OWN=1"}) {
		t.Errorf("the build's own variables are %q", record.Env)
	}
	if len(record.Headers) != 1 || filepath.Base(record.Headers[0]) != "a.h" {
		t.Errorf("the headers are %q", record.Headers)
	}
	if config, err := os.ReadFile(f.wrappers.ConfigFile()); err != nil || strings.Contains(string(config), "secret") {
		t.Errorf("the wrappers' settings hold the environment: %s (%v)", config, err)
	}
}

const needsEdits = "#if !defined(ADDED) || defined(DROPPED) || defined(__OPTIMIZE__)\n#error not edited\n#endif\n"

func TestEditsOverrideTheBuildsFlags(t *testing.T) {
	for name, script := range map[string]string{
		"on the command line":   "clang -O2 -DDROPPED -c t.c",
		"in a response file":    "clang @flags -c t.c",
		"with a piped source":   "clang -O2 -DDROPPED -c -x c - -o t.o <t.c",
		"of a compiler by path": AnyProgram + ` "$REAL" -O2 -DDROPPED -c t.c`,
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, testutil.Files{"t.c": needsEdits, "flags": "-O2\n-DDROPPED\n"})
			f.config.Edits = probe.Edits{Level: "O0", Add: []string{"-DADDED"}, Drop: []string{"-DDROPPED"}}
			f.runCompileScript("REAL="+f.config.Toolchain.FindProgram("clang")+"; "+script, 0)
		})
	}
}

func TestFailureIsRecordedAndPropagated(t *testing.T) {
	for name, test := range map[string]struct {
		source, expectedOutput string
		isCrash                bool
	}{
		"error": {"#error on purpose\n", "on purpose", false},
		"crash": {"#pragma clang __debug crash\n", "Stack dump", true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, testutil.Files{"t.c": test.source})
			output, exitCode, records := f.runStep("clang -c t.c")
			if exitCode == 0 || len(records) != 1 || !strings.Contains(output, test.expectedOutput) {
				t.Fatalf("the wrapper exited with %d and left %d records:\n%s", exitCode, len(records), output)
			}
			problems := records[0].Problems()
			if !records[0].HasFailed() || len(problems) != 1 || problems[0].Crash != test.isCrash {
				t.Errorf("the problems are %+v", problems)
			}
		})
	}
}

func TestNonBuildCallsAreNotEditedOrRecorded(t *testing.T) {
	for name, test := range map[string]struct {
		role   probe.Role
		script string
	}{
		"a query":           {probe.Build, "clang --version | grep 'clang version 19'"},
		"a configure check": {probe.Build, "clang -c conftest.c && test -f conftest.o"},
		"a configure step":  {probe.Configure, "clang -c t.c && test -f t.o"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, testutil.Files{"t.c": "", "conftest.c": ""})
			f.config.Role, f.config.Edits.Add = test.role, []string{"--no-such-flag"}
			if output, exitCode, records := f.runStep(test.script); exitCode != 0 || len(records) != 0 {
				t.Errorf("the wrapper exited with %d and left %d records:\n%s", exitCode, len(records), output)
			}
		})
	}
}

func TestMissingToolIsSetupProblem(t *testing.T) {
	f := newFixture(t, nil)
	f.config.Toolchain = toolchain.Toolchain{Name: "empty"}
	record, output := f.runCompileScript("clang -c t.c", 127)
	problems := record.Problems()
	if len(problems) != 1 || !problems[0].IsSetUp() || !strings.Contains(output, "empty has no clang") {
		t.Errorf("the problems are %+v, and the output is %q", problems, output)
	}
}

func TestRecordsAreInOrderAndOfTheLastStepOnly(t *testing.T) {
	f := newFixture(t, testutil.Files{"a.c": "", "b.c": ""})
	_, _, records := f.runStep("clang -c b.c && clang -c a.c")
	if len(records) != 2 || records[0].Args[1] != "b.c" || records[1].Args[1] != "a.c" {
		t.Errorf("the records are %+v", records)
	}
	if _, _, records := f.runStep("true"); len(records) != 0 {
		t.Errorf("the next step has the records %+v", records)
	}
}

func TestTruncatedRecordReturnsErrExhausted(t *testing.T) {
	d := Dir(t.TempDir())
	testutil.WriteFiles(t, d.RecordsDir(), testutil.Files{"1-1.json": `{"Role":"bu`})
	if _, err := d.CollectRecords(); !errors.Is(err, probe.ErrExhausted) {
		t.Errorf("the error is %v", err)
	}
}

func TestLinkToolchainFilesReplacesPreviousToolchain(t *testing.T) {
	f := newFixture(t, nil)
	clang, lib := f.config.Toolchain, filepath.Join(string(f.wrappers), "lib")
	hipLang := filepath.Join(lib, "cmake/hip-lang/hip-lang-config.cmake")
	clang.HIPLangDir = "/rocm/hip-lang"
	testutil.Must(t, f.wrappers.LinkToolchainFiles(clang))
	if text, err := os.ReadFile(hipLang); !strings.Contains(string(text), "/rocm/hip-lang/hip-lang-config.cmake") {
		t.Errorf("the package holds %q (%v)", text, err)
	}
	if headers, _ := filepath.Glob(lib + "/clang/*/include/stddef.h"); len(headers) == 0 {
		t.Error("clang's own headers are not there")
	}
	testutil.Must(t, f.wrappers.LinkToolchainFiles(toolchain.Toolchain{}))
	if _, err := os.Stat(hipLang); err == nil {
		t.Error("the package of the earlier toolchain is still there")
	}
}
