package runner

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/base/isolation"
	"github.com/rbisect/rbisect/internal/exec/cache"
	"github.com/rbisect/rbisect/internal/exec/exectest"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/testutil"
)

func TestMain(m *testing.M) {
	name, value, _ := strings.Cut(testutil.NoRaceDelay, "=")
	_ = os.Setenv(name, value)
	m.Run()
}

// A fixture is the user's files and cache, which persist between runs.
type fixture struct {
	*testing.T
	userDir  exectest.UserDir
	hostDir  string // a directory that is neither the repro's nor the library's
	revision string
	config   Config
	warnings []string
}

func newFixture(t *testing.T, repro testutil.Files) *fixture {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can trace a build")
	}
	f := &fixture{T: t, userDir: exectest.NewUserDir(t, repro), hostDir: files.RealPath(t.TempDir())}
	f.config = Config{CacheDir: t.TempDir(), CacheLimit: 1 << 30, VerifyCache: true}
	f.revision = f.userDir.Commit(testutil.Files{"inc/lib.h": "#define LIB 0\n", "lib.rsp": "-DLIB_RSP=0"})
	return f
}

// run runs each step as a probe, in a new run. It returns the number of outcomes loaded from earlier runs.
func (f *fixture) run(steps ...probe.Step) (cachedCount int, err error) {
	f.Helper()
	_, toolchains := exectest.RequireClang(f.T)
	workload := Workload{
		Project: f.userDir.Open(), Toolchains: toolchains, Jobs: 1, Dir: files.RealPath(f.TempDir()),
		ReportCounts: func(int, int, int) {}, Warn: func(message string) { f.warnings = append(f.warnings, message) },
	}
	r, err := Start(f.Context(), f.config, workload)
	testutil.Must(f.T, err)
	defer r.Close(func(int64) int64 { return 0 })
	for _, step := range steps {
		p := probe.Probe{
			Repro: workload.Project.Digest, Revision: f.revision, Toolchain: exectest.ClangName, Timeout: testutil.WaitTimeout,
			Steps: []probe.Step{step}, Env: []string{fmt.Sprintf("PATH=%s/bin0:%[1]s/bin1:/usr/bin:/bin", f.hostDir)},
		}
		_, runErr := r.Run(f.Context(), p, probe.Required, func() {})
		err = errors.Join(err, runErr)
	}
	_, cachedCount = r.Counts()
	return cachedCount, err
}

// runShell changes the user's files with a script, which starts in the host's directory.
func (f *fixture) runShell(script string) {
	f.Helper()
	cmd := exec.CommandContext(f.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = f.hostDir, append(os.Environ(), "LIB="+f.userDir.Library, "BESIDE="+f.userDir.Dir)
	if out, err := cmd.CombinedOutput(); err != nil {
		f.Fatalf("%s: %v: %s", script, err, out)
	}
}

func newRunStep(script string) probe.Step {
	step := exectest.NewScriptStep(script)
	step.Role = probe.Run
	return step
}

// A scenario is a step whose outcome shows each of its inputs, and scripts that change the inputs. In a script, $N is a
// new number, and toggle creates a missing file or removes an existing one.
type scenario struct {
	setUp   string
	step    func(hostDir string) probe.Step
	changes []string
}

const toggleFunction = `toggle() { if [ -e "$1" ]; then rm "$1"; else echo "$2" >"$1"; chmod +x "$1"; fi; }; `

var sources = testutil.Files{
	"show.c": "#include <host.h>\n#include <lib.h>\n#include <dep.h>\n" +
		"#if __has_include(<maybe.h>)\n#include <maybe.h>\n#endif\n" +
		"#define TEXT(...) #__VA_ARGS__\n#define SHOW(...) TEXT(__VA_ARGS__)\n" +
		"_Static_assert(0, SHOW(HOST LIB DEP MAYBE RSP LIB_RSP CONFIG));\n",
	"main.c": "int answer(void); int printf(const char *, ...); int main(void) { printf(\"%d\\n\", answer()); }\n",
}

const headers = `mkdir early late v0 v1; echo '#define HOST 0' >late/host.h; echo -DRSP=0 >flags.rsp
	echo -DCONFIG=0 >flags.cfg; echo '#define DEP 0' >v0/dep.h; echo '#define DEP 1' >v1/dep.h; ln -s $PWD/v0 $BESIDE/dep`

var headerChanges = []string{
	`echo "#define HOST $N" >late/host.h`,
	`toggle early/host.h "#define HOST $N"`,
	`toggle late/maybe.h "#define MAYBE $N"`,
	`echo -DRSP=$N >flags.rsp`,
	`if [ $BESIDE/dep -ef v0 ]; then ln -sfn $PWD/v1 $BESIDE/dep; else ln -sfn $PWD/v0 $BESIDE/dep; fi`,
	`echo "#define LIB $N" >$LIB/inc/lib.h`,
	`echo -DLIB_RSP=$N >$LIB/lib.rsp`,
	`toggle $LIB/inc/dep.h "#define DEP $N"`,
}

func formatCompileFlags(hostDir string) string {
	return fmt.Sprintf("@%s/flags.rsp @../lib/lib.rsp -I%[1]s/early -I%[1]s/late -I../lib/inc -I../dep -c show.c", hostDir)
}

const archiveFunction = `archive() { echo "int answer(void) { return $2; }" | gcc -xc -c - -o a.o; ar rc $1 a.o; }; `

var scenarios = map[string]scenario{
	"clang": {headers, func(hostDir string) probe.Step {
		return exectest.NewCompileStep(strings.Fields("--config " + hostDir + "/flags.cfg " + formatCompileFlags(hostDir))...)
	}, append([]string{`echo -DCONFIG=$N >flags.cfg`}, headerChanges...)},

	"gcc": {headers, func(hostDir string) probe.Step {
		return newRunStep("/usr/bin/gcc " + formatCompileFlags(hostDir) + " 2>&1 | grep 'assertion failed'")
	}, headerChanges},

	"linker": {archiveFunction + "mkdir early late; archive late/libanswer.a 0", func(hostDir string) probe.Step {
		return newRunStep(fmt.Sprintf("clang main.c -Wl,-L%s/early -Wl,-L%[1]s/late -l:libanswer.a && ./a.out", hostDir))
	}, []string{
		archiveFunction + "archive late/libanswer.a $N",
		archiveFunction + "rm early/libanswer.a || archive early/libanswer.a $N",
	}},

	"program": {"mkdir bin1 data; echo 0 >input", func(hostDir string) probe.Step {
		return newRunStep(fmt.Sprintf("tool; cat %s/input ../beside.h; ls %[1]s/data ../lib/inc", hostDir))
	}, []string{
		`toggle bin1/tool "echo $N"`,
		`mkdir -p bin0; toggle bin0/tool "echo $N"`,
		`echo $N >input`,
		`touch data/$N`,
		`toggle $BESIDE/beside.h $N`,
		`touch $LIB/inc/$N.h`,
	}},
}

// Under VerifyCache, a stale cache hit is an error. A change to a file that no step read must give a cache hit.
func TestRandomChangesNeverGetAStaleOutcome(t *testing.T) {
	testutil.RequirePrograms(t, "gcc")
	unreadFileChanges := []string{`echo $N >unread`, `echo $N >$LIB/NOTES`, `echo $N >$BESIDE/unread.h`}
	for name, s := range scenarios {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, sources)
			f.runShell(s.setUp)
			changes := slices.Concat(s.changes, s.changes, unreadFileChanges)
			random := rand.New(rand.NewPCG(1, uint64(len(name))))
			random.Shuffle(len(changes), func(i, j int) { changes[i], changes[j] = changes[j], changes[i] })
			for i, change := range append([]string{":"}, changes...) {
				f.runShell(fmt.Sprintf("N=%d; %s%s", i+2, toggleFunction, change))
				if strings.Contains(change, "$LIB") {
					f.revision = f.userDir.Commit(nil)
				}
				cachedCount, err := f.run(s.step(f.hostDir))
				if err != nil || len(f.warnings) > 0 {
					t.Fatalf("after change %d, %s: %v %q", i, change, err, f.warnings)
				} else if cachedCount == 0 && slices.Contains(unreadFileChanges, change) {
					t.Errorf("change %d, %s, was a cache miss", i, change)
				}
			}
		})
	}
}

func TestVerifyCacheFailsOnRelevantDifference(t *testing.T) {
	for script, expected := range map[string]error{
		"od -N8 -An -tu8 /dev/urandom":                           cache.ErrMismatch,
		"mktemp; echo 0x$(od -N8 -An -tx8 /dev/urandom | xargs)": nil,
	} {
		f := newFixture(t, nil)
		_, err := f.run(newRunStep(script))
		testutil.Must(t, err)
		if _, err := f.run(newRunStep(script)); !errors.Is(err, expected) {
			t.Errorf("%s gives the error %v, expected %v", script, err, expected)
		}
	}
}

func TestUntracedBuildIsSharedOnlyWithinItsRun(t *testing.T) {
	t.Setenv("RBISECT_NO_TRACE", "1")
	f := newFixture(t, nil)
	f.config.Isolation = isolation.None
	log := filepath.Join(f.hostDir, "log")
	firstStep, secondStep := exectest.NewScriptStep("echo 1 >>"+log), exectest.NewScriptStep("echo 2 >>"+log)
	for range 2 {
		cachedCount, err := f.run(firstStep, secondStep, firstStep)
		if err != nil || cachedCount != 0 {
			t.Fatalf("%d outcomes were reused, and the error is %v", cachedCount, err)
		}
	}
	if runLog, _ := os.ReadFile(log); string(runLog) != "1\n2\n1\n2\n" || len(f.warnings) != 2 {
		t.Errorf("two runs built %q, and warned %q", runLog, f.warnings)
	}
}

func TestBuildThatChangesItsOwnInputIsNotReused(t *testing.T) {
	for _, script := range []string{"test -e marker || touch marker", "cat input; echo 1 >input", "cat input; rm input"} {
		f := newFixture(t, nil)
		f.config.Isolation = isolation.None
		f.runShell("echo 0 >input")
		for range 2 {
			if cachedCount, err := f.run(newRunStep("cd " + f.hostDir + "; " + script)); err != nil || cachedCount != 0 {
				t.Errorf("%s: %d outcomes were reused, and the error is %v", script, cachedCount, err)
			}
		}
	}
}
