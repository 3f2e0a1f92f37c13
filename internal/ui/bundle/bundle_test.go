package bundle

import (
	"errors"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/base/secret"
	"github.com/rbisect/rbisect/internal/experiment/repeat"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/repro"
)

func newReport(command string) *bisect.Report {
	return &bisect.Report{
		Schema: 1, Status: bisect.Reproduced, Repro: "repro",
		Failures: []bisect.Failure{{Kind: plugins.KindError, Message: "no", Command: command}},
		Trials:   []bisect.Trial{{Number: 1, Failure: 1, Replay: "secret"}},
	}
}

func writeAndExtract(t *testing.T, name string, searches ...Search) (fs.FS, []string) {
	t.Helper()
	file := filepath.Join(t.TempDir(), name)
	notes, err := Write(file, searches)
	testutil.Must(t, err)
	r, err := repro.Load(file)
	testutil.Must(t, err)
	return r.Files, notes
}

func TestArchiveFormatsPreserveModesAndSymlinks(t *testing.T) {
	t.Parallel()
	const command = "export LICENCE=secret && clang t.c"
	for _, name := range []string{"bug.zip", "bug.tar.gz"} {
		portableBundle := &repeat.Bundle{Sides: map[repeat.ReportedCommand]repeat.Side{{Command: command, Failure: 1}: {
			Symptom: repeat.Symptom{Failure: 1},
			Tree:    map[string]project.File{"build.sh": {Data: []byte("cc"), Executable: true}, "run": {Link: "build.sh"}},
		}}}
		report := newReport(command)
		files, _ := writeAndExtract(t, name, Search{Report: report, Portable: portableBundle})
		if info, err := fs.Stat(files, "sources/common/build.sh"); err != nil || info.Mode()&0o100 == 0 {
			t.Errorf("%s: the script is %v (%v)", name, info, err)
		}
		if target, err := fs.ReadLink(files, "sources/common/run"); target != "build.sh" {
			t.Errorf("%s: the symlink target is %q (%v)", name, target, err)
		}
		if text, err := fs.ReadFile(files, "report.json"); err != nil || strings.Contains(string(text), "secret") {
			t.Errorf("%s: the report is %s (%v)", name, text, err)
		}
		if report.Failures[0].Command != command {
			t.Errorf("the caller's report now has %q", report.Failures[0].Command)
		}
	}
}

func TestSearchWithoutSourcesReportsReason(t *testing.T) {
	t.Parallel()
	search := Search{Report: newReport("clang t.c"), Err: errors.New("too large")}
	files, notes := writeAndExtract(t, "bug.zip", search, search)
	readme, err := fs.ReadFile(files, "2-repro/README.md")
	if err != nil || len(notes) == 0 || !strings.Contains(notes[0], "too large") ||
		!strings.Contains(string(readme), notes[0]) {
		t.Errorf("the notes are %q, and the README %s (%v)", notes, readme, err)
	}
	if _, err := fs.Stat(files, "1-repro/repeat.sh"); err == nil {
		t.Error("there is a script with no sources")
	}
}

func TestBuildFailurePattern(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		message, line string
		expected      bool
	}{
		{"no member 'a' in 'b (*)'", "t.c:1:2: error: no member 'a' in 'b (*)'", true},
		{"no member 'a' in 'b'", "t.c:1:2: error: no member 'c' in 'b'", false},
		{"cannot open /src/a.o: 12 bytes", "ld: cannot open /tmp/x/a.o: 16 bytes", true},
		{"undefined symbol: f_68dbcecb23891ed8", "t.c:(.text+0x8): undefined reference to `f_f04853fef8c11799'", true},
		{"undefined symbol: f", "ld.lld: error: undefined hidden symbol: f", true},
		{"undefined symbol: f", "ld.lld: error: undefined symbol: g", false},
		{"duplicate symbol: f", "ld: b.o: multiple definition of `f'; a.o: first defined here", true},
		{"call to 'f' declared with 'error' attribute: no", `ld.lld: error: call to f marked "dontcall-error": no`, true},
		{"Cannot select: f16 = fsin", "LLVM ERROR: Cannot select: 0x55d0: f16 = fsin t2", true},
	} {
		pattern := buildFailurePattern(repeat.Symptom{Kind: plugins.KindError, Message: c.message}, nil)
		if actual := regexp.MustCompilePOSIX(pattern).MatchString(c.line); actual != c.expected {
			t.Errorf("/%s/ matches %q: %t", pattern, c.line, actual)
		}
	}
}

func TestBundleHasNoCredential(t *testing.T) {
	t.Parallel()
	const password = "made-up-4711"
	const command = "cmake -DPASSWORD=" + password
	redactor := &secret.Redactor{}
	redactor.AddCommand(command)
	portableBundle := &repeat.Bundle{
		Sides: map[repeat.ReportedCommand]repeat.Side{{Command: command, Failure: 1}: {
			Script: command, Symptom: repeat.Symptom{Failure: 1, Message: "rejected " + password},
			Tree: map[string]project.File{"config.h": {Data: []byte(password)}},
		}},
		Files:    map[string]project.File{"patches/1.patch": {Data: []byte("+" + password)}},
		Redactor: redactor,
	}
	redactedCommand, _ := redactor.RedactCommand(command)
	files, notes := writeAndExtract(t, "bug.zip", Search{Report: newReport(redactedCommand), Portable: portableBundle})
	for name, expected := range map[string]string{
		"sides/1.sh": `-DPASSWORD="${PASSWORD}"`, "repeat.sh": "'rejected .*'", "README.md": "sources/common/config.h",
		"sources/common/config.h": "xxxxxxxxxxxx", "patches/1.patch": "+xxxxxxxxxxxx",
	} {
		content, err := fs.ReadFile(files, name)
		if err != nil || !strings.Contains(string(content), expected) || strings.Contains(string(content), "made-up") {
			t.Errorf("%s is %q (%v), expected %q; the notes are %q", name, content, err, expected, notes)
		}
	}
}
