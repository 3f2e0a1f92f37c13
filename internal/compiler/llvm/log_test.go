package llvm

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/rbisect/rbisect/internal/compiler/driver"
	"github.com/rbisect/rbisect/internal/probe"
)

func parseLog(commandLine, stderr string, exitCode int, signal string) *probe.Log {
	log := NewLogReader(&probe.Log{})
	if c := parseCommand(commandLine); !c.IsDriver() {
		log.BeginProcess(c.Tool, c.Args)
	}
	for line := range strings.Lines(stderr) {
		log.ReadLine([]byte(strings.TrimSuffix(line, "\n")))
	}
	log.End(exitCode, signal)
	return log.Log
}

// formatLog returns the stage that the only process of log reached, and its problems.
func formatLog(log *probe.Log) string {
	stages := []string{"set-up", "front end", "back end", "link"}
	text := "reached " + stages[log.Processes[0].Reached] + "\n"
	for _, p := range log.Problems() {
		text += stages[p.Stage] + ": " + p.Message
		for i, isSet := range []bool{p.Crash, p.Fatal, p.Exhausted} {
			if isSet {
				text += " | " + []string{"crash", "fatal", "exhausted"}[i]
			}
		}
		text += "\n"
	}
	return text
}

func TestExitsWithoutRecordedLog(t *testing.T) {
	for _, c := range []struct {
		stderr   string
		exitCode int
		signal   string
		expected string
	}{
		{"", 0, "SIGKILL", "back end: SIGKILL in code generation | crash | fatal | exhausted"},
		{"", 139, "", "back end: SIGSEGV in code generation | crash | fatal"},
		{"", 1, "", "back end: the command failed and did not say why | fatal"},
		{
			"LLVM ERROR: IO failure on output stream: No space left on device", 1, "",
			"No space left on device | crash | fatal | exhausted",
		},
		{
			"llc: a.cpp:9: void f(): Assertion `N && \"empty\"' failed.", 0, "SIGABRT",
			"back end: Assertion `N && \"empty\"' failed | crash | fatal",
		},
		{
			"bad type\nUNREACHABLE executed at a.cpp:9!", 0, "SIGABRT",
			"back end: UNREACHABLE executed: bad type | crash | fatal",
		},
		{"error: only looks like one", 0, "", "reached back end"},
	} {
		actual := formatLog(parseLog("llc t.ll", c.stderr, c.exitCode, c.signal))
		if !strings.HasSuffix(actual, c.expected+"\n") {
			t.Errorf("%q: got\n%swant %s", c.stderr, actual, c.expected)
		}
	}
}

func TestQuotedSourceIsNotDiagnostic(t *testing.T) {
	for stderr, expected := range map[string][]string{
		"a.c:1:1: error: one\nx; // a.c:9:9: error: quoted\n^~":                     {"one"},
		"a.c:1:1: warning: w\nx; // a: error: quoted\n  ~~^\na.c:2:1: error: one":   {"one"},
		"a.c:1:1: error: one\na.c:2:1: error: two\nx;\n^\na.c:3:1: error: three":    {"one", "two", "three"},
		"a.c:1:1: error: one\nerror: two\n[Logging clang options]\n \"ld\" \"a.o\"": {"one", "two"},
		"a.c:1:1: error: one\nerror: two":                                           {"one", "two"},
	} {
		var actual []string
		for _, p := range parseLog("clang -cc1 a.c", stderr, 1, "").Processes[0].Problems {
			actual = append(actual, p.Message)
		}
		if !slices.Equal(actual, expected) {
			t.Errorf("%q: got %q, expected %q", stderr, actual, expected)
		}
	}
}

func TestLogIsBounded(t *testing.T) {
	var stderr strings.Builder
	for i := range 3 * driver.MaxProblems {
		fmt.Fprintf(&stderr, "a.c:%d:1: error: again\na.c:1:1: error: no x%d\n", i+1, i)
	}
	problems := parseLog("clang -cc1 a.c", stderr.String(), 1, "").Problems()
	if len(problems) != driver.MaxProblems || len(problems[0].Locations) != probe.MaxLocations ||
		!problems[driver.MaxProblems-1].Fatal {
		t.Errorf("%d problems, the first in %d locations", len(problems), len(problems[0].Locations))
	}
}

// realLogs matches the recorded compiler logs. The tests of package verdict check how each is parsed.
const realLogs = "../../verdict/testdata/logs/*/*.log"

var commandAndStderr = regexp.MustCompile(`(?s)^\$ ([^\n]*)\n(.*)-- (?:exit \d+|signal \w+) --\n`)

func FuzzLog(f *testing.F) {
	files, _ := filepath.Glob(realLogs)
	if len(files) == 0 {
		f.Fatal("there are no logs at " + realLogs)
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		parts := commandAndStderr.FindStringSubmatch(string(text))
		if parts == nil {
			f.Fatalf("%s is not a recorded log: %v", file, err)
		}
		f.Add(parts[2], uint8(1), parseCommand(parts[1]).IsDriver())
	}
	f.Fuzz(func(t *testing.T, stderr string, exitCode uint8, isDriver bool) {
		log := parseLog(map[bool]string{true: "clang t.c", false: "llc t.ll"}[isDriver], stderr, int(exitCode), "")
		if exitCode != 0 && len(log.Problems()) == 0 {
			t.Error("a failure has no problem")
		}
		// A problem must be unchanged by a round trip through the cache's JSON.
		for _, p := range log.Problems() {
			var decodedProblem probe.Problem
			data, _ := json.Marshal(p)
			if json.Unmarshal(data, &decodedProblem) != nil || decodedProblem.Message != p.Message ||
				!utf8.ValidString(p.Excerpt) {
				t.Errorf("%+v was decoded as %+v", p, decodedProblem)
			}
		}
	})
}
