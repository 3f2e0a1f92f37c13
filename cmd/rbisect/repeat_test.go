package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/plugins"
)

// checkHermeticCommands implements "check-hermetic JSON DIR". It removes the cache, and runs every command of the
// report JSON in an empty directory. Each must reproduce its verdict, and leave no file there or in $TMPDIR. Nothing
// under DIR may change, including .git.
func checkHermeticCommands(ts *testscript.TestScript, args []string) {
	var report bisect.Report
	ts.Check(json.Unmarshal([]byte(ts.ReadFile(args[0])), &report))
	workDir := ts.Getenv("WORK")
	cache, emptyDir := filepath.Join(ts.Getenv("HOME"), ".cache"), filepath.Join(workDir, ".elsewhere")
	ts.Check(os.RemoveAll(cache))
	ts.Check(os.MkdirAll(emptyDir, 0o777))
	takeSnapshot := func() string {
		writeSnapshot(ts, []string{args[1], filepath.Join(workDir, ".snapshot")})
		return ts.ReadFile(filepath.Join(workDir, ".snapshot"))
	}
	initialSnapshot := takeSnapshot()
	if len(report.Failures) == 0 {
		ts.Fatalf("the report has no failure")
	}
	for _, failure := range report.Failures {
		for _, repeat := range collectCommands(failure) {
			ts.Logf("$ %s", repeat.Command)
			if repeat.Command == "" || strings.Contains(repeat.Command, cache) {
				ts.Fatalf("%s has no command, or one that names the cache", repeat.Point)
			}
			repeat.Command = "cd " + shell.QuoteToken(emptyDir) + " && " + repeat.Command
			if !confirmsVerdict(ts, failure, repeat, len(report.Failures) == 1) {
				ts.Fatalf("%s is not %s for %q", repeat.Point, repeat.Verdict, failure.Message)
			} else if takeSnapshot() != initialSnapshot {
				ts.Fatalf("the command for %s has changed %s", repeat.Point, args[1])
			}
			checkEmptyDir(ts, []string{emptyDir})
			checkEmptyDir(ts, []string{ts.Getenv("TMPDIR")})
		}
	}
}

func collectCommands(failure bisect.Failure) []plugins.Repeat {
	commands := []plugins.Repeat{{Point: "the baseline", Verdict: plugins.Bad, Command: failure.Command}}
	if failure.Outcome == bisect.Gone {
		commands = append(commands, plugins.Repeat{Point: "the fix", Verdict: plugins.Good, Command: failure.FixedCommand})
	}
	for _, axis := range failure.AxisNames() {
		finding := failure.Axes[axis]
		commands = append(commands, finding.Repeat...)
		if finding.Evidence != nil && finding.Reproducer != "" && failure.Kind == plugins.KindError {
			commands = append(commands,
				plugins.Repeat{Point: "the reproducer", Verdict: plugins.Bad, Command: finding.Reproducer})
		}
	}
	return commands
}
