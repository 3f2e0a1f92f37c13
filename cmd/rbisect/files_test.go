package main

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// commitNamed implements "commit NAME". It commits all changes in the current repository with the subject NAME, and
// sets $NAME to the hash. It also completes a merge that was started with --no-commit.
func commitNamed(ts *testscript.TestScript, args []string) {
	commitAll(ts, args[0])
	ts.Check(ts.Exec("git", "rev-parse", "HEAD"))
	ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
}

// commitFiller implements "commit-filler COUNT [SOURCE]". It creates COUNT commits that change no verdict. Each appends
// a comment to SOURCE, which forces a separate build, or without SOURCE adds a file that no build reads.
func commitFiller(ts *testscript.TestScript, args []string) {
	count, err := strconv.Atoi(args[0])
	ts.Check(err)
	for range count {
		subject := fmt.Sprintf("filler-%d", getScriptState(ts).commits)
		file, text := subject+".txt", ""
		if len(args) > 1 {
			file, text = args[1], ts.ReadFile(args[1])
		}
		ts.Check(os.WriteFile(ts.MkAbs(file), []byte(text+"// "+subject+"\n"), 0o666))
		commitAll(ts, subject)
	}
}

// commitAll dates each commit a day after the last, so that a history has the same hashes and order in every run.
func commitAll(ts *testscript.TestScript, subject string) {
	s := getScriptState(ts)
	s.commits++
	date := time.Date(2024, time.January, s.commits, 12, 0, 0, 0, time.UTC).Format(time.RFC3339)
	ts.Check(ts.Exec("git", "add", "--all"))
	ts.Check(ts.Exec("env", "GIT_COMMITTER_DATE="+date, "git", "commit", "--quiet", "--date", date, "--message", subject))
}

// checkEmptyDir implements "check-empty DIR". DIR must exist and be empty.
func checkEmptyDir(ts *testscript.TestScript, args []string) {
	entries, err := os.ReadDir(ts.MkAbs(args[0]))
	ts.Check(err)
	if len(entries) > 0 {
		ts.Fatalf("%s contains %v", args[0], entries)
	}
}

// writeSnapshot implements "snapshot DIR FILE". It writes the name, mode, modification time and content hash of each
// entry under DIR to FILE, for cmp. The modification times of directories expose temporary files, such as locks.
func writeSnapshot(ts *testscript.TestScript, args []string) {
	var listing strings.Builder
	ts.Check(filepath.WalkDir(ts.MkAbs(args[0]), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		content := ""
		if info.Mode().IsRegular() {
			content = ts.ReadFile(path)
		}
		fmt.Fprintf(&listing, "%s %s %d %x\n", path, info.Mode(), info.ModTime().UnixNano(), sha256.Sum256([]byte(content)))
		return nil
	}))
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(listing.String()), 0o666))
}
