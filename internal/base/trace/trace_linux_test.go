package trace_test

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/base/trace"
	"github.com/rbisect/rbisect/internal/testutil"
)

// traceScript runs the script setUp untraced in a new directory, and then runs text with tracing.
func traceScript(t *testing.T, setUp, text string) (dir, output string, recordedTrace trace.Trace) {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	testutil.Must(t, err)
	var out strings.Builder
	command := proc.Command{
		Args: []string{"sh", "-ec", setUp}, Dir: dir, Stdout: &out, Stderr: &out, Timeout: time.Minute,
		Env: []string{"PATH=" + os.Getenv("PATH"), testutil.NoRaceDelay, "GOMAXPROCS=1", "GOGC=1"},
	}
	if status, err := proc.Run(t.Context(), command); err != nil || !status.OK() {
		t.Fatalf("the set-up %s: %v: %s", status, err, &out)
	}
	command.Args[2] = text
	status, recordedTrace, err := proc.RunTraced(t.Context(), command, trace.Options{Marker: dir + "/marker"})
	if err != nil || !status.OK() {
		t.Fatalf("the script %s: %v: %s", status, err, &out)
	}
	if recordedTrace.Incomplete != "" && os.Getenv("CI") == "" && len(recordedTrace.Paths) == 0 {
		t.Skip(recordedTrace.Incomplete)
	} else if recordedTrace.Incomplete != "" {
		t.Fatal(recordedTrace.Incomplete)
	}
	return dir, out.String(), recordedTrace
}

func TestTraceRecordsAccessKinds(t *testing.T) {
	const readAccess, createAccess = trace.Present | trace.Read, trace.Created | trace.Written
	type accessByPath map[string]trace.Access
	for name, test := range map[string]struct {
		setUp, text string
		expected    accessByPath
	}{
		"read":          {"touch a b", "cat a", accessByPath{"a": readAccess, "b": 0}},
		"stat":          {"touch a", "test -f a", accessByPath{"a": trace.Present}},
		"first missing": {"mkdir d", "! cat d/e/f", accessByPath{"d/e": trace.Absent, "d/e/f": 0}},
		"listed":        {"mkdir d", "ls d", accessByPath{"d": trace.Present | trace.Listed}},
		"chained links": {
			"mkdir d; touch d/a; ln -s d l; ln -s l m", "cat m/a", accessByPath{
				"l": readAccess, "m": readAccess, "d/a": readAccess,
			},
		},
		"parent of a link":  {"mkdir -p d/e; touch d/a; ln -s d/e l", "cat l/../a", accessByPath{"d/a": readAccess, "a": 0}},
		"a temporary link":  {"touch a", "ln -s a l; cat l; rm l", accessByPath{"a": readAccess}},
		"a loop of links":   {"ln -s l l", "! cat l", accessByPath{"l": readAccess}},
		"another directory": {"mkdir d; touch d/a", "cd d; cat /proc/self/cwd/a", accessByPath{"d/a": readAccess}},
		"written, and read": {"touch a", "echo >a; cat a", accessByPath{"a": createAccess | trace.Read}},
		"read, and written": {"touch a", "cat a; echo >a", accessByPath{"a": readAccess | trace.Written}},
		"a log":             {"touch a", "echo >>a", accessByPath{"a": 0}},
		"a moved directory": {"mkdir d; touch d/a", "mv d e", accessByPath{"d/a": readAccess}},
		"not UTF-8":         {"touch \xff", "cat \xff", accessByPath{"\xff": readAccess}},
		"an interpreter": {
			`cp /bin/true i; echo "#!$PWD/i" >s; chmod +x s`, "./s", accessByPath{"s": readAccess, "i": readAccess},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, _, recordedTrace := traceScript(t, test.setUp, test.text)
			for path, expected := range test.expected {
				if actual := recordedTrace.Paths[dir+"/"+path]; actual != expected {
					t.Errorf("%s has the uses %06b, expected %06b", path, actual, expected)
				}
			}
		})
	}
}

func TestGroupListsReadsOfLeaderDescendants(t *testing.T) {
	t.Parallel()
	leaderScript := `sh -c 'echo $$; : <marker; : <own; sh -c "cat inner; echo >temp; cat temp"; :'; cat outer`
	dir, output, recordedTrace := traceScript(t, "touch marker own inner outer", leaderScript)
	pid, _ := strconv.Atoi(strings.TrimSpace(output))
	files := slices.DeleteFunc(recordedTrace.Groups[pid], func(file string) bool { return filepath.Dir(file) != dir })
	if !slices.Equal(files, []string{dir + "/inner"}) {
		t.Errorf("the group read %q", files)
	}
}

func TestChildExitDoesNotInterruptTracedCall(t *testing.T) {
	t.Parallel()
	traceScript(t, "touch a", `for i in $(seq 100); do
		sleep 0 &
		for j in 1 2 3 4 5 6 7 8 9; do test -f a; test -f a; test -f a; test -f a; done
	done`)
}

func TestTimedOutCommandHasTrace(t *testing.T) {
	t.Parallel()
	command := proc.Command{Args: []string{"sleep", "60"}, Env: os.Environ(), Timeout: time.Millisecond}
	status, recordedTrace, err := proc.RunTraced(t.Context(), command, trace.Options{})
	if err != nil || !status.TimedOut || len(recordedTrace.Paths) == 0 && recordedTrace.Incomplete == "" {
		t.Errorf("got %v, %+v and %v", status, recordedTrace, err)
	}
}

func TestTraceRecordsChangedPaths(t *testing.T) {
	for text, expected := range map[string]string{
		"cat d/a; ls d; mkdir -p d": "", "echo >d/new": "d/new", "echo >>d/a": "d/a", "unlink d/a": "d/a",
		"rmdir e": "e", "mv d f": "d f", "chmod 700 d": "d", "touch -h l": "l", "touch l": "d/a", "rm l": "l",
		"rm -f missing": "", "mkfifo p": "p", "ln d/a h": "d/a h",
	} {
		t.Run(text, func(t *testing.T) {
			t.Parallel()
			dir, _, recordedTrace := traceScript(t, "mkdir d e; touch d/a; ln -s d/a l", text)
			actual := strings.ReplaceAll(strings.Join(slices.Sorted(maps.Keys(recordedTrace.Changed)), " "), dir+"/", "")
			if actual != expected {
				t.Errorf("got %q, expected %q", actual, expected)
			}
		})
	}
}
