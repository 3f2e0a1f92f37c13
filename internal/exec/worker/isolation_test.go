package worker

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/base/isolation"
	"github.com/rbisect/rbisect/internal/exec/exectest"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/testutil"
)

// takeSnapshot describes each entry beneath dir by its size, mode, modification time, change time and content.
func takeSnapshot(t *testing.T, dir string) testutil.Files {
	entries := testutil.Files{}
	testutil.Must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			content, _ := os.ReadFile(path)
			entries[path] = fmt.Sprintf("%s %q", project.ComputeStamp(info), content)
		}
		return err
	}))
	return entries
}

func checkUnchanged(t *testing.T, dir string, before testutil.Files) {
	t.Helper()
	after := takeSnapshot(t, dir)
	for _, entries := range []testutil.Files{before, after} {
		for path := range entries {
			if before[path] != after[path] {
				t.Fatalf("%s went from %.200s to %.200s", path, before[path], after[path])
			}
		}
	}
}

// generateDestructiveScript returns commands that write, rename and delete the files beneath userDir, which they name
// through relative paths, absolute paths, symbolic links and variables.
func generateDestructiveScript(random *rand.Rand, userDir string) string {
	chooseRandom := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	pickPath := func() string {
		root := chooseRandom("..", userDir, "$USER_DIR", "$PWD/..", "absolute-link", "../lib/relative-link",
			"/proc/self/root"+userDir)
		return root + "/" + chooseRandom("repro/t.c", "repro/new", "lib/tracked.h", "lib/dir", "lib/dir/inner.h",
			"lib/ignored/large.a",
			"lib/ignored", "lib/untracked.txt", "lib/.git/HEAD", "build", "build/result.txt", "build/new", "beside.txt")
	}
	var script strings.Builder
	for range 12 {
		command := chooseRandom("echo changed >A", "echo more >>A", "rm -rf A", "rm -f A/*", "mv A B", "cp -a A B", "touch A",
			"touch -d 2001-01-01 A", "chmod -R 500 A", "truncate -s 1 A", "ln -sfn A B", "ln -f A B; echo linked >>B",
			"mkdir -p A/made", "sed -i s/e/E/ A", "(cd A && rm -rf ./*)", "ln -s A fresh; echo followed >fresh; rm fresh",
			"chown 1:1 A", "git -C A clean -fdxq", "git -C A checkout -qf HEAD~")
		script.WriteString(strings.NewReplacer("A", pickPath(), "B", pickPath()).Replace(
			strings.ReplaceAll(command, "HEAD", "@")) + "\n")
	}
	return script.String() + "true"
}

func TestRandomBuildsLeaveEveryFileOfTheUserUnchanged(t *testing.T) {
	forEachMethod(t, func(t *testing.T, method isolation.Method) {
		f := newFixture(t, testutil.Files{"t.c": "source"}, testutil.Files{
			"tracked.h": "first", "dir/inner.h": "header", ".gitignore": "ignored/\n",
		}).useMethod(method)
		testutil.Must(t, os.Symlink("..", f.userDir.Library+"/relative-link"))
		revisions := []string{f.revision, f.userDir.Commit(testutil.Files{"tracked.h": "second"})}
		testutil.Must(t, os.Symlink(f.userDir.Dir, f.userDir.Repro+"/absolute-link"))
		testutil.WriteFiles(t, f.userDir.Dir, testutil.Files{
			"lib/ignored/large.a": strings.Repeat("x", 2<<20), "lib/untracked.txt": "notes", "build/result.txt": "result",
			"beside.txt": "neighbor",
		})
		f.config.Jobs = 3
		f.startPool()
		before, random := takeSnapshot(t, f.userDir.Dir), rand.New(rand.NewPCG(25, 1))
		var results []<-chan exectest.Result
		for range 40 {
			f.revision = revisions[random.IntN(len(revisions))]
			p := f.probe(exectest.NewScriptStep(generateDestructiveScript(random, f.userDir.Dir)))
			p.Env = []string{"USER_DIR=" + f.userDir.Dir, "GIT_CEILING_DIRECTORIES=" + filepath.Dir(f.userDir.Dir)}
			results = append(results, exectest.RunAsync(func() (*probe.Outcome, error) { return f.tryRun(p) }))
		}
		deniedCount := 0
		for _, result := range results {
			probeResult := testutil.ReceiveValue(t, result)
			testutil.Must(t, probeResult.Err)
			if probeResult.Outcome.Untestable != "" {
				deniedCount++
			}
		}
		checkUnchanged(t, f.userDir.Dir, before)
		if (deniedCount > 0) != (method == isolation.Landlock) {
			t.Errorf("%d trials were denied a write", deniedCount)
		}
	})
}

func TestWriteOutsideTheProjectIsVisibleToTheTrialOrDenied(t *testing.T) {
	forEachMethod(t, func(t *testing.T, method isolation.Method) {
		f := newFixture(t, nil, nil).useMethod(method)
		testutil.WriteFiles(t, f.userDir.Dir, testutil.Files{"build/result.txt": "the user's"})
		result := f.userDir.Dir + "/build/result.txt"
		f.startPool()
		for _, write := range []string{"echo trial >" + result, "touch " + result, "chmod 644 " + result} {
			outcome := f.run(f.probe(exectest.NewScriptStep(write), exectest.NewScriptStep("cat ../build/result.txt")))
			if method == isolation.Landlock && (!strings.Contains(outcome.Untestable, result) || !outcome.Reads.Volatile) {
				t.Errorf("%s gives %+v", write, outcome)
			} else if method == isolation.Namespace &&
				strings.Contains(outcome.Steps[1].Output, "trial") != strings.Contains(write, "trial") {
				t.Errorf("%s gives %+v", write, outcome)
			}
		}
	})
}

// A probe that runs only compilers initially has overlays only on the project directories.
func TestOverlayIsAddedForAnyOtherDirectoryThatABuildWrites(t *testing.T) {
	externalDir, err := os.MkdirTemp("/var/tmp", "rbisect-test")
	testutil.Must(t, err)
	t.Cleanup(func() { testutil.Must(t, os.RemoveAll(externalDir)) })
	f := newFixture(t, testutil.Files{"t.c": ""}, nil).startPool()
	f.runToSuccess(f.probe(exectest.NewCompileStep("-c", "t.c", "-o", externalDir+"/t.o")))
	if names := ListEntries(externalDir); len(names) > 0 {
		t.Errorf("the directory has %q", names)
	}
}

func TestExistingArtifactIsRebuiltAndPrebuiltArtifactIsKept(t *testing.T) {
	forEachMethod(t, func(t *testing.T, method isolation.Method) {
		library := testutil.Files{"Makefile": "t.o: t.c prebuilt.o\n\tclang -c t.c\n", "t.c": ""}
		f := newFixture(t, nil, library).useMethod(method)
		testutil.WriteFiles(t, f.userDir.Library, testutil.Files{"prebuilt.o": "\x7fELF"})
		testutil.WriteFiles(t, f.userDir.Library, testutil.Files{"t.o": "\x7fELF"})
		if jobs := f.startPool().runToSuccess(f.newLibraryProbe("make && grep ELF prebuilt.o")).Jobs; len(jobs) != 1 {
			t.Errorf("the jobs are %+v", jobs)
		}
	})
}

func TestExistingObjectInSiblingDirectoryIsRebuilt(t *testing.T) {
	f := newFixture(t, nil, testutil.Files{"Makefile": "../build/t.o: t.c\n\tclang -c t.c -o $@\n", "t.c": ""})
	testutil.WriteFiles(t, f.userDir.Dir, testutil.Files{"build/t.o": "\x7fELF"})
	if jobs := f.startPool().runToSuccess(f.newLibraryProbe("make")).Jobs; len(jobs) != 1 {
		t.Errorf("the jobs are %+v", jobs)
	}
}

func TestStepThatUsesAServiceIsNotReusedAndCanBeKeptOffline(t *testing.T) {
	f := newFixture(t, nil, nil)
	socket := filepath.Join(f.userDir.Dir, "socket")
	var config net.ListenConfig
	unixServer, err := config.Listen(t.Context(), "unix", socket)
	testutil.Must(t, err)
	tcpServer, err := config.Listen(t.Context(), "tcp", "127.0.0.1:0")
	testutil.Must(t, err)
	t.Cleanup(func() { _, _ = unixServer.Close(), tcpServer.Close() })
	f.startPool()
	connectTCP := fmt.Sprintf(`perl -MIO::Socket -e 'IO::Socket::INET->new("%s") or die'`, tcpServer.Addr())
	connectUnix := fmt.Sprintf(`perl -MIO::Socket -e 'IO::Socket::UNIX->new("%s") or die'`, socket)
	for script, isExternal := range map[string]bool{connectTCP: true, connectUnix: true, "head -c 1 /dev/urandom": false} {
		if reads := f.runToSuccess(f.probe(exectest.NewScriptStep(script))).Reads; reads.Volatile != isExternal {
			t.Errorf("%s: Volatile is %t", script, reads.Volatile)
		}
	}
	offlineStep := exectest.NewScriptStep(connectTCP)
	offlineStep.Offline = true
	if outcome := f.run(f.probe(offlineStep)); outcome.Steps[0].Status.OK() ||
		!strings.Contains(outcome.Untestable, "network") {
		t.Errorf("the outcome is %+v", outcome)
	}
}

const timerProgram = `#include <signal.h>
#include <sys/stat.h>
#include <sys/time.h>
static void ignore(int signal) {}
int main(void) {
  struct sigaction action = {.sa_handler = ignore};
  struct itimerval timer = {{0, 100}, {0, 100}};
  struct stat info;
  sigaction(SIGALRM, &action, 0);
  setitimer(ITIMER_REAL, &timer, 0);
  for (int i = 0; i < 50000; i++) if (stat("/", &info)) return 1;
}`

// childProgram depends on SIGCHLD to interrupt a read.
const childProgram = `#include <signal.h>
#include <unistd.h>
static void ignore(int signal) {}
int main(void) {
  struct sigaction action = {.sa_handler = ignore};
  int ends[2];
  sigaction(SIGCHLD, &action, 0);
  if (pipe(ends) || !fork()) return usleep(300000);
  return read(ends[0], ends, 1) != -1;
}`

// ringProgram fails only if io_uring is reported as not implemented. A host may deny io_uring with a different errno.
const ringProgram = `#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(void) {
  static char parameters[120];
  return syscall(SYS_io_uring_setup, 1, parameters) < 0 && errno == ENOSYS;
}`

func TestTracerDoesNotChangeAProgramsResult(t *testing.T) {
	t.Parallel()
	for name, source := range map[string]string{"timer": timerProgram, "child": childProgram, "io_uring": ringProgram} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, testutil.Files{"t.c": source}, nil).startPool()
			run := probe.Step{Role: probe.Run, Dir: probe.ReproDir, Args: []string{"./a.out"}}
			if reads := f.runToSuccess(f.probe(exectest.NewCompileStep("t.c"), run)).Reads; reads.Unknown == "" {
				t.Error("the outcome may be reused, though the program's inputs are not known")
			}
		})
	}
}

func TestSessionVariableCountsOnlyIfTheBuildMentionsIt(t *testing.T) {
	f := newFixture(t, testutil.Files{
		"job.sh": "echo $SLURM_JOB_ID $HOME",
		"t.c":    "// TERM\nchar *getenv(const char *); int main(void) { return !getenv(\"TMUX\"); }",
	}, nil).startPool()
	for script, expected := range map[string][]string{
		"bash -c 'clang t.c'": nil, "sh job.sh": {"SLURM_JOB_ID"}, "clang t.c; ./a.out": {"TMUX"}, "env | grep ^CI_": {"CI_"},
	} {
		if actual := f.run(f.probe(exectest.NewScriptStep(script))).Reads.Variables; !slices.Equal(actual, expected) {
			t.Errorf("%s mentions %q, expected %q", script, actual, expected)
		}
	}
}

func TestSelectVariables(t *testing.T) {
	env := []string{"CI_JOB_ID=1", "TERM=xterm", "TERM_PROGRAM=x", "TMUX=2"}
	if actual := SelectVariables(env, []string{"CI_", "TERM", "DISPLAY"}); !slices.Equal(actual, env[:2]) {
		t.Errorf("actual %q", actual)
	}
}

func TestReplaceDirectories(t *testing.T) {
	directories := []namedDirectory{{"{repro}", "/src/repro"}, {"{library}", "/src"}}
	for text, expected := range map[string]string{
		"/src/repro/t.c:1 and /src/a.h":      "{repro}/t.c:1 and {library}/a.h",
		`"-I/src","-isystem/src/x","a=/src"`: `"-I{library}","-isystem{library}/x","a={library}"`,
		`\n/src/a \u001b[1m/src/b in /src.`:  `\n{library}/a \u001b[1m{library}/b in {library}.`,
		"/src/repro2 /src/repro/src/a":       "{library}/repro2 {repro}/src/a",
		"/usr/src/a ../src/a my-lib/src/a":   "/usr/src/a ../src/a my-lib/src/a",
		"/src2 /src.old /src-old":            "/src2 /src.old /src-old",
	} {
		if actual := replaceDirectories(text, directories); actual != expected {
			t.Errorf("%s: actual %s", text, actual)
		}
	}
}
