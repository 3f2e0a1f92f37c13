package worker

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/base/isolation"
	"github.com/rbisect/rbisect/internal/exec/exectest"
	"github.com/rbisect/rbisect/internal/exec/sandbox"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/testutil"
)

// A fixture is a user's directory, and a pool that builds it with a real clang.
type fixture struct {
	*testing.T
	userDir  exectest.UserDir
	revision string // library revision that the probes build
	method   isolation.Method
	config   Config
	pool     *Pool
}

func newFixture(t *testing.T, repro, library testutil.Files) *fixture {
	t.Parallel()
	f := &fixture{T: t, userDir: exectest.NewUserDir(t, repro), method: isolation.Namespace}
	f.revision = f.userDir.Commit(library)
	_, toolchains := exectest.RequireClang(t)
	f.config = Config{Toolchains: toolchains, Store: exectest.OpenStore(t), Dir: files.RealPath(t.TempDir()), Jobs: 1}
	f.config.ChooseIsolation = func(context.Context) (isolation.Method, error) { return f.method, nil }
	return f
}

// startPool opens the project in its current state, and starts the pool.
func (f *fixture) startPool() *fixture {
	f.config.Project, f.config.Machine = f.userDir.Open(), DetectMachine(f.config.Sandbox)
	f.config.Machine.Env = append(f.config.Machine.Env, testutil.NoRaceDelay)
	f.pool = Start(f.config)
	f.Cleanup(f.pool.Close)
	return f
}

func (f *fixture) probe(steps ...probe.Step) probe.Probe {
	return probe.Probe{
		Repro: f.config.Project.Digest, Revision: f.revision, Toolchain: exectest.ClangName, Steps: steps,
		Timeout: testutil.WaitTimeout, PrepareTimeout: testutil.WaitTimeout,
	}
}

func (f *fixture) tryRun(p probe.Probe) (*probe.Outcome, error) {
	return f.pool.Run(f.Context(), p, probe.NewPriority(probe.Required))
}

func (f *fixture) run(p probe.Probe) *probe.Outcome {
	f.Helper()
	outcome, err := f.tryRun(p)
	testutil.Must(f.T, err)
	return outcome
}

// runToSuccess runs a probe whose every step must succeed.
func (f *fixture) runToSuccess(p probe.Probe) *probe.Outcome {
	f.Helper()
	outcome := f.run(p)
	hasFailed := func(step probe.StepResult) bool { return !step.Status.OK() }
	if len(outcome.Steps) != len(p.Steps) || slices.ContainsFunc(outcome.Steps, hasFailed) {
		f.Fatalf("the steps are %+v %s", outcome.Steps, outcome.Untestable)
	}
	return outcome
}

func TestEditsApplyToACompilerThatAScriptCalls(t *testing.T) {
	f := newFixture(t, testutil.Files{"t.c": "int x = VALUE;"}, testutil.Files{"fix.h": "#define VALUE 1"}).startPool()
	p := f.probe(exectest.NewScriptStep("cc -c t.c"))
	if jobs := f.run(p).Jobs; len(jobs) != 1 || !jobs[0].HasFailed() {
		t.Fatalf("without the edit the jobs are %+v", jobs)
	}
	p.Edits.Add = []string{"-include", probe.LibraryDir + "/fix.h"}
	f.runToSuccess(p)
}

func TestOutcomeListsReadAndAbsentPaths(t *testing.T) {
	source := "#include <a.h>\n#include <stddef.h>\n#if __has_include(<optional.h>)\n#endif\n"
	f := newFixture(t, testutil.Files{"t.c": source}, testutil.Files{"inc/a.h": "", "inc/unread.h": ""}).startPool()
	reads := f.runToSuccess(f.probe(exectest.NewCompileStep("-I../lib/inc", "-c", "t.c"))).Reads
	if reads.AllTracked || !slices.Contains(reads.Library, "inc/a.h") {
		t.Errorf("the library's files are %q, and Whole is %t", reads.Library, reads.AllTracked)
	}
	if !slices.Contains(reads.Library, "inc/optional.h") || slices.Contains(reads.Library, "inc/unread.h") {
		t.Errorf("the library's paths are %q", reads.Library)
	}
	for _, part := range []string{"/stddef.h", "/bin/clang"} {
		if !slices.ContainsFunc(reads.HostFiles, func(file string) bool { return strings.Contains(file, part) }) {
			t.Errorf("the host's files lack %s: %q", part, reads.HostFiles)
		}
	}
	if !slices.Contains(reads.HostAbsent["/usr/include"], "optional.h") {
		t.Errorf("the absent paths are %q", reads.HostAbsent)
	}
	encodedJSON, err := json.Marshal(reads)
	if err != nil || strings.Contains(string(encodedJSON), f.config.Dir) {
		t.Errorf("the reads name the worker's directories: %s (%v)", encodedJSON, err)
	}
}

func TestScriptDependsOnReadFilesAndOnCommitIfItRunsGit(t *testing.T) {
	f := newFixture(t, nil, testutil.Files{"flags.txt": "-O2", "unread.txt": "x"}).startPool()
	p := f.probe(exectest.NewScriptStep("/bin/cat ../lib/flags.txt"))
	p.Capture.FileAccess = true
	outcome := f.runToSuccess(p)
	if outcome.Reads.AllTracked || !slices.Contains(outcome.Reads.HostFiles, files.RealPath("/bin/cat")) {
		t.Errorf("the reads are %+v", outcome.Reads)
	}
	if outcome.AccessUnknown || !slices.Equal(outcome.BuildFiles, []string{"flags.txt"}) {
		t.Errorf("the build files are %q", outcome.BuildFiles)
	}
	if !f.runToSuccess(f.probe(exectest.NewScriptStep("git -C ../lib rev-parse HEAD"))).Reads.AllTracked {
		t.Error("a script that asks git does not depend on the commit")
	}
}

func TestResponseFileIsABuildFileAndAConfigFileIsCompiled(t *testing.T) {
	f := newFixture(t, testutil.Files{"t.c": ""}, testutil.Files{"flags.rsp": "-O1", "flags.cfg": "-g"}).startPool()
	outcome := f.runToSuccess(f.probe(exectest.NewCompileStep("@../lib/flags.rsp", "--config", "../lib/flags.cfg", "-c",
		"t.c")))
	if !slices.Equal(outcome.BuildFiles, []string{"flags.rsp"}) || !slices.Equal(outcome.Compiled, []string{"flags.cfg"}) {
		t.Errorf("the build files are %q, and the compiler read %q", outcome.BuildFiles, outcome.Compiled)
	}
}

func TestFailedJobStoresOnlyItsGeneratedInputs(t *testing.T) {
	f := newFixture(t, testutil.Files{"good.c": "#include \"a.h\"", "bad.c": "error"}, nil).startPool()
	step := exectest.NewScriptStep("touch a.h b.cfg; clang -c good.c; clang --config ./b.cfg -c bad.c")
	jobs := f.run(f.probe(step)).Jobs
	if generatedFiles := jobs[1].Generated; len(generatedFiles) != 1 ||
		generatedFiles[0].Path != probe.ReproDir+"/b.cfg" || jobs[1].NeedsBuild {
		t.Errorf("the job is %+v", jobs[1])
	}
}

// A cluster worker reuses its Pool for days, so host files can change between probes.
func TestWorkerDetectsHostChangesBetweenProbes(t *testing.T) {
	f := newFixture(t, testutil.Files{"t.c": "#include <host.h>"}, nil).startPool()
	hostDir := files.RealPath(t.TempDir())
	p := f.probe(exectest.NewCompileStep("-I"+hostDir, "-c", "t.c"), exectest.NewScriptStep("cat ../lib/made"))
	p.Prepare = "cp " + hostDir + "/setting made"
	for _, name := range []string{"first.h", "second.h", "second.h"} {
		if setting, _ := os.ReadFile(hostDir + "/setting"); string(setting) != name {
			testutil.WriteFiles(t, hostDir,
				testutil.Files{"setting": name, "host.h": "#if __has_include(<" + name + ">)\n#endif"})
		}
		outcome := f.runToSuccess(p)
		if actual := strings.TrimSpace(outcome.Steps[1].Output); actual != name {
			t.Errorf("--prepare made %q, expected %q", actual, name)
		}
		reads := outcome.Reads
		if !slices.Contains(reads.HostAbsent[hostDir], name) || !slices.Contains(reads.HostFiles, hostDir+"/setting") {
			t.Errorf("with %s the reads are %+v", name, reads)
		}
	}
}

func TestOutcomeHasPlaceholdersForTheWorkersDirectories(t *testing.T) {
	f := newFixture(t, testutil.Files{"t.c": "#include <a.h>"}, testutil.Files{"a.h": "#error broken"}).startPool()
	printDirs := exectest.NewScriptStep(`pwd; echo "$TMPDIR"`)
	printDirs.Role = probe.Run
	outcome := f.run(f.probe(printDirs, exectest.NewCompileStep("-I"+probe.LibraryDir, "-c", "t.c")))
	actual := strings.Fields(outcome.Steps[0].Stdout)
	if !slices.Equal(actual, []string{probe.ReproDir, probe.ScratchDir}) {
		t.Errorf("the program printed %q", actual)
	}
	encodedJSON, err := json.Marshal(outcome)
	testutil.Must(t, err)
	if text := string(encodedJSON); strings.Contains(text, f.config.Dir) ||
		!strings.Contains(text, probe.LibraryDir+"/a.h") {
		t.Errorf("the outcome is %s", text)
	}
}

func TestProbesAreIsolatedFromEarlierProbes(t *testing.T) {
	f := newFixture(t, testutil.Files{"note": "repro "}, testutil.Files{"version": "1"})
	first, second := f.revision, f.userDir.Commit(testutil.Files{"version": "2", "version.new": "+"})
	f.startPool()
	script := `cat note* ../lib/version*; ls "$TMPDIR"; echo spoilt | tee note note2 ../lib/version "$TMPDIR/x" >/dev/null`
	for _, test := range []struct{ revision, expected string }{
		{first, "repro 1"}, {first, "repro 1"}, {second, "repro 2+"}, {first, "repro 1"},
	} {
		f.revision = test.revision
		actual := f.runToSuccess(f.probe(exectest.NewScriptStep(script))).Steps[0].Output
		if strings.TrimSpace(actual) != test.expected {
			t.Errorf("the probe saw %q, expected %q", actual, test.expected)
		}
	}
}

func TestStepsStopAtAFailureUnlessItIsIndependent(t *testing.T) {
	f := newFixture(t, nil, nil).startPool()
	independentStep := exectest.NewScriptStep("exit 3")
	independentStep.Independent = true
	steps := f.run(f.probe(independentStep, exectest.NewScriptStep("exit 4"), exectest.NewScriptStep("true"))).Steps
	if len(steps) != 2 || steps[0].Status.Exit != 3 || steps[1].Status.Exit != 4 {
		t.Errorf("the steps are %+v", steps)
	}
}

func TestStepUsesMinimumOfStepAndProbeTimeouts(t *testing.T) {
	const shortTimeout = 50 * time.Millisecond
	f := newFixture(t, nil, nil).startPool()
	for _, test := range []struct{ step, probe time.Duration }{
		{0, shortTimeout}, {shortTimeout, time.Hour}, {time.Hour, shortTimeout},
	} {
		p := f.probe(exectest.NewScriptStep("sleep 60"))
		p.Steps[0].Timeout, p.Timeout = test.step, test.probe
		if step := f.run(p).Steps[0]; !step.Status.TimedOut || step.Timeout != shortTimeout {
			t.Errorf("with the limits %v the step is %+v", test, step)
		}
	}
}

func TestResourceExhaustionReturnsError(t *testing.T) {
	f := newFixture(t, nil, nil).startPool()
	for _, script := range []string{"kill -KILL $$", "echo No space left on device; false"} {
		if _, err := f.tryRun(f.probe(exectest.NewScriptStep(script))); !errors.Is(err, probe.ErrExhausted) {
			t.Errorf("%s gives the error %v", script, err)
		}
	}
}

func TestPrepareRunsOnceForARevisionAndItsFailureIsUntestable(t *testing.T) {
	f := newFixture(t, nil, testutil.Files{"configure": "date +%N >config.h; mkdir empty"})
	brokenRevision := f.userDir.Commit(testutil.Files{"configure": "echo no such option; exit 1"})
	p := f.startPool().probe(exectest.NewScriptStep("test -d ../lib/empty && cat ../lib/config.h"))
	p.Prepare = "sh configure"
	if first, second := f.runToSuccess(p).Steps[0].Output, f.runToSuccess(p).Steps[0].Output; first != second {
		t.Errorf("the command ran twice, and wrote %q and %q", first, second)
	}
	p.Revision = brokenRevision
	if outcome := f.run(p); !strings.Contains(outcome.Untestable, "no such option") || !outcome.Reads.AllTracked {
		t.Errorf("the outcome is %+v", outcome)
	}
}

func TestInputsAndOutputsGoThroughTheStoreAndStayInTheWorkersDirectories(t *testing.T) {
	f := newFixture(t, nil, nil).startPool()
	externalDir := t.TempDir()
	testutil.WriteFiles(t, externalDir, testutil.Files{"file": "outside"})
	hash, err := f.config.Store.PutBlob(strings.NewReader("input"))
	testutil.Must(t, err)
	p := f.probe(exectest.NewScriptStep(`tr a-z A-Z <"$TMPDIR/in" >out; ln -s ` + externalDir + "/file link"))
	p.Inputs = []probe.Artifact{{Path: probe.ScratchDir + "/in", Hash: hash}}
	p.Outputs = []string{probe.ReproDir + "/out", probe.ReproDir + "/link", probe.ReproDir + "/never-made"}
	artifacts := f.runToSuccess(p).Artifacts
	if len(artifacts) != 1 || artifacts[0].Path != p.Outputs[0] {
		t.Fatalf("the artifacts are %+v", artifacts)
	}
	if actual := exectest.ReadBlob(t, f.config.Store, artifacts[0].Hash); actual != "INPUT" {
		t.Errorf("the output holds %q", actual)
	}
	p.Inputs[0].Path = "/in"
	if _, err := f.tryRun(p); err == nil || !strings.Contains(err.Error(), "outside the repro") {
		t.Errorf("an input outside the worker's directories gives the error %v", err)
	}
}

func TestSandboxedBuildCompilesSeesNoOtherDirectoryAndHasLimitedOutput(t *testing.T) {
	f := newFixture(t, testutil.Files{"t.c": "#include <a.h>"}, testutil.Files{"a.h": ""})
	testutil.RequirePrograms(t, "bwrap")
	testutil.WriteFiles(t, f.userDir.Dir, testutil.Files{"beside/a.h": ""})
	var err error
	f.config.Sandbox, err = sandbox.New(t.Context(), sandbox.Limits{Output: 10_000}, false)
	testutil.Must(t, err)
	p := f.startPool().probe(exectest.NewScriptStep("test ! -e ../beside && clang -I../lib -c t.c"))
	if outcome := f.runToSuccess(p); !slices.Equal(outcome.Compiled, []string{"a.h"}) {
		t.Errorf("the compiler read %q", outcome.Compiled)
	} else if reads := outcome.Reads; reads.Unknown != "" || len(reads.HostFiles) == 0 ||
		HasChangedSince(reads, time.Now()) {
		t.Errorf("the reads are %+v", reads)
	}
	_, err = f.tryRun(f.probe(exectest.NewScriptStep("seq 10000; sleep 60")))
	if !errors.Is(err, probe.ErrExhausted) || !strings.Contains(err.Error(), "limit on output") {
		t.Errorf("too much output gives the error %v", err)
	}
}

func TestUnconfinedBuildFindsSiblingDirectories(t *testing.T) {
	f := newFixture(t, nil, nil)
	testutil.WriteFiles(t, f.userDir.Dir, testutil.Files{"beside/a.h": ""})
	f.startPool().runToSuccess(f.probe(exectest.NewScriptStep("test -f ../beside/a.h")))
}
