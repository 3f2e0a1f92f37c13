package main

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/rbisect/rbisect/internal/testutil"
)

// TestMain puts these programs on the scripts' PATH:
//
//   - rbisect and the other commands, as users build them.
//   - rbisect-race, which is this binary and so has the race detector under go test -race. Each build starts it again
//     as a compiler wrapper and a supervisor, which is slow, so only the concurrency scripts use it.
//   - ctrl-c, nats-standalone and, on Linux, forbid.
func TestMain(m *testing.M) { testscript.Main(commandBuilder{m}, testPrograms) }

var testPrograms = map[string]func(){
	"rbisect-race": main, "ctrl-c": runAndInterrupt, "nats-standalone": runStandaloneNATS,
}

// commandBuilder builds the commands before the tests.
// testscript.Main does not call it when this binary runs as a program.
type commandBuilder struct{ tests *testing.M }

func (w commandBuilder) Run() int {
	bin, err := os.MkdirTemp("", "rbisect-bin")
	if err == nil {
		defer func() { _ = os.RemoveAll(bin) }()
		err = buildCommands(bin)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "building the commands:", err)
		return 1
	}
	return w.tests.Run()
}

func buildCommands(bin string) error {
	build := exec.Command("go", "build", "-buildvcs=false", "-o", bin, "../...")
	build.Stderr = os.Stderr
	if err := build.Run(); err != nil {
		return err
	}
	return os.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))
}

// TestScript runs the scripts in testdata/script. -run TestScript/NAME selects a script, and -testwork keeps its
// directory. The commands below are added to those of testscript.
func TestScript(t *testing.T) {
	registerCacheInputs(t, "..", filepath.Join("..", "..", "repro", "examples"))
	testscript.Run(t, testscript.Params{
		Dir:                 filepath.Join("testdata", "script"),
		Setup:               setUpScript,
		RequireExplicitExec: true,
		RequireUniqueNames:  true,
		Cmds: map[string]func(ts *testscript.TestScript, neg bool, args []string){
			"commit":         newScriptCommand(commitNamed, 1, "NAME"),
			"check-empty":    newScriptCommand(checkEmptyDir, 1, "DIR"),
			"check-exited":   newScriptCommand(checkProcessesExited, 1, "FILE"),
			"exits":          newScriptCommand(checkProgramExitCode, 2, "CODE PROGRAM [ARG...]"),
			"commit-filler":  newScriptCommand(commitFiller, 1, "COUNT [SOURCE]"),
			"json":           checkJSON,
			"require":        newScriptCommand(requirePrograms, 1, "PROGRAM..."),
			"check-repeat":   newScriptCommand(checkRepeatCommands, 1, "JSON [TEXT]"),
			"check-hermetic": newScriptCommand(checkHermeticCommands, 2, "JSON DIR"),
			"snapshot":       newScriptCommand(writeSnapshot, 2, "DIR FILE"),
		},
	})
}

// testscript reports a script that ends with "stop" as passed, so scripts/check-skips would not detect it.
func TestScriptsDoNotUseStop(t *testing.T) {
	stopCommand := regexp.MustCompile(`(?m)^\s*(\[[^]]*\]\s*)*stop\b.*`)
	paths, err := filepath.Glob(filepath.Join("testdata", "script", "*.txtar"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("found %d scripts, error %v", len(paths), err)
	}
	for _, path := range paths {
		archive, err := txtar.ParseFile(path)
		testutil.Must(t, err)
		if line := stopCommand.Find(archive.Comment); line != nil {
			t.Errorf("%s: use skip instead of stop in %q", path, line)
		}
	}
}

// registerCacheInputs makes go test's cache depend on directories that only child processes read. The cache tracks only
// the files that the test process itself opens.
func registerCacheInputs(t *testing.T, dirs ...string) {
	for _, dir := range dirs {
		testutil.Must(t, filepath.Walk(dir, func(_ string, _ fs.FileInfo, err error) error { return err }))
	}
}

// newScriptCommand returns a command that cannot be negated, and requires at least minArgs arguments.
func newScriptCommand(
	run func(*testscript.TestScript, []string), minArgs int, usage string,
) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, neg bool, args []string) {
		if neg || len(args) < minArgs {
			ts.Fatalf("this command takes %s, and no !", usage)
		}
		run(ts, args)
	}
}

// A scriptState is the state that the commands of one script share.
type scriptState struct {
	t       testscript.T
	commits int
}

type scriptKey struct{}

func getScriptState(ts *testscript.TestScript) *scriptState {
	return ts.Value(scriptKey{}).(*scriptState)
}

const gitConfig = `[user]
	name = Test
	email = test@example.com
[init]
	defaultBranch = main
[maintenance]
	auto = false
`

// setUpScript gives a script a private HOME, and so a private cache and settings. testscript sets a private TMPDIR.
// $CHECKOUT is the root of this repository.
func setUpScript(env *testscript.Env) error {
	checkoutDir, err := filepath.Abs(filepath.Join("..", ".."))
	if err != nil {
		return err
	}
	home, raceLogPrefix := filepath.Join(env.WorkDir, ".home"), filepath.Join(env.WorkDir, ".race")
	env.Values[scriptKey{}] = &scriptState{t: env.T()}
	env.Vars = append(env.Vars,
		"CHECKOUT="+checkoutDir,
		"HOME="+home,
		"GIT_CONFIG_NOSYSTEM=1",
		"GIT_CEILING_DIRECTORIES="+filepath.Dir(env.WorkDir),
		"RBISECT_TEST_TOOLCHAINS="+os.Getenv("RBISECT_TEST_TOOLCHAINS"),
		// A race report from a compiler wrapper would be parsed as the compiler's output, so reports go to files.
		"GORACE=atexit_sleep_ms=0 log_path="+raceLogPrefix,
	)
	env.Defer(func() {
		logs, _ := filepath.Glob(raceLogPrefix + ".*")
		for _, log := range logs {
			report, _ := os.ReadFile(log)
			env.T().Fatal(string(report))
		}
	})
	if err := os.MkdirAll(home, 0o777); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(home, ".gitconfig"), []byte(gitConfig), 0o666)
}
