package triage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/internal/triage/issue"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/repro"
)

const (
	// source compiles only if the inliner makes the asm operand a constant.
	source = `static inline void fence(int n) { __asm__ volatile("# %0" : : "n"(n)); }` + "\n" +
		"void stage(void) { fence(1); }\n"
	reportedError = "constraint 'n' expects an integer constant expression"
	errorLog      = "t.c:1:68: error: " + reportedError + "\n"
)

// formatSession returns a post with a terminal session that prints code as t.c, followed by commands.
func formatSession(code, commands string) string {
	return "```\n$ cat t.c\n" + code + commands + "```\n"
}

func newRequest(search SearchFunc, posts ...string) Request {
	return Request{
		Name: "issue.md", Posts: posts, Search: search,
		Configure:       func(*repro.Settings) error { return nil },
		FetchAttachment: func(context.Context, issue.Link) ([]byte, error) { return nil, fs.ErrNotExist },
	}
}

func runTriage(t *testing.T, request Request) *bisect.Report {
	t.Helper()
	report, err := Run(t.Context(), request)
	testutil.Must(t, err)
	return report
}

func hasNote(report *bisect.Report, text string) bool {
	return strings.Contains(strings.Join(report.Notes, "\n"), text)
}

// An outcome is the result of a simulated search for one command.
type outcome struct {
	status  bisect.Status
	message string
	err     error
}

func TestRunSelectsCommand(t *testing.T) {
	var (
		passingOutcome     = outcome{status: bisect.NotReproduced}
		asReported         = outcome{status: bisect.Reproduced, message: reportedError}
		stoppedOutcome     = outcome{status: bisect.Stopped}
		noCompiler         = outcome{err: bisect.ErrNoCompiler}
		unbuildableOutcome = outcome{err: fmt.Errorf("mine.h is missing: %w", bisect.ErrUnbuildable)}
		ioFailure          = outcome{err: fs.ErrPermission}
	)
	// The command whose log shows the failure is tried first.
	const firstCommand, secondCommand = "clang -O0 -c t.c", "clang -O2 -c t.c"
	post := formatSession(source, "$ "+firstCommand+"\n"+errorLog+"$ "+secondCommand+"\n")
	for name, c := range map[string]struct {
		firstCommand, secondCommand outcome
		searchedCommand             string
		status                      bisect.Status
		note                        string
		err                         error
	}{
		"both fail as reported":     {asReported, asReported, firstCommand, bisect.Reproduced, firstCommand, nil},
		"the first passes":          {passingOutcome, asReported, secondCommand, bisect.Reproduced, secondCommand, nil},
		"the first has no compiler": {noCompiler, asReported, secondCommand, bisect.Reproduced, secondCommand, nil},
		"both pass":                 {passingOutcome, passingOutcome, "", bisect.NotReproduced, firstCommand, nil},
		"one cannot be built":       {unbuildableOutcome, passingOutcome, "", bisect.NotReproduced, secondCommand, nil},
		"a file is missing":         {noCompiler, unbuildableOutcome, "", bisect.Inconclusive, "is missing", nil},
		"the budget expires":        {stoppedOutcome, asReported, "", bisect.Stopped, firstCommand, nil},
		"there is no compiler":      {firstCommand: noCompiler, secondCommand: noCompiler, err: bisect.ErrNoCompiler},
		"the machine is unusable":   {firstCommand: ioFailure, secondCommand: asReported, err: fs.ErrPermission},
	} {
		t.Run(name, func(t *testing.T) {
			searchedCommand := ""
			search := func(_ context.Context, r *repro.Repro, options bisect.Options) (*bisect.Report, error) {
				if !options.Untrusted {
					t.Error("the repro is trusted")
				}
				if !options.BaselineOnly {
					searchedCommand += r.Settings.Build
				}
				o := map[string]outcome{firstCommand: c.firstCommand, secondCommand: c.secondCommand}[r.Settings.Build]
				report := &bisect.Report{Status: o.status}
				if o.message != "" {
					report.Failures = []bisect.Failure{{Kind: plugins.KindError, Message: o.message}}
				}
				return report, o.err
			}
			report, err := Run(t.Context(), newRequest(search, post))
			if !errors.Is(err, c.err) || searchedCommand != c.searchedCommand {
				t.Fatalf("searched %q, error %v", searchedCommand, err)
			}
			if err == nil && (report.Status != c.status || !hasNote(report, c.note)) {
				t.Errorf("unexpected report: %+v", report)
			}
		})
	}
}

func TestRunReportsMissingInput(t *testing.T) {
	report := runTriage(t, newRequest(nil, "`clang -c t.c` crashes on [t.c](/attachments/1)."))
	if report.Status != bisect.Inconclusive || hasNote(report, "does not have") || !hasNote(report, "t.c was skipped") {
		t.Errorf("unexpected report: %+v", report)
	}
	report = runTriage(t, newRequest(nil, "It crashes: https://godbolt.org/z/abc"))
	if report.Status != bisect.Inconclusive || !hasNote(report, "z/abc was not followed") {
		t.Errorf("unexpected report: %+v", report)
	}
	report = runTriage(t, newRequest(nil, "`clang -c t.c` crashes."))
	if report.Status != bisect.NoRepro || !hasNote(report, "needs t.c") {
		t.Errorf("unexpected report: %+v", report)
	}
}

func TestOnlyTheReportedSymptomMatches(t *testing.T) {
	const build, crash, programRun = "$ clang t.c\n", "Stack dump:\n", "$ ./a.out\n42\n"
	for _, c := range []struct {
		title, commands string
		kind            plugins.Kind
		expected        bool
	}{
		{"Fails to compile", build, plugins.KindError, true},
		{"Strange", build, plugins.KindError, false},
		{"Strange", build + programRun, plugins.KindError, false},
		{"Strange", build + programRun, plugins.KindRun, true},
		{"Strange", build + programRun, plugins.KindCrash, false},
		{"Strange", build + crash, plugins.KindCrash, true},
		{"Strange", build + crash, plugins.KindError, false},
		{"Strange", build + errorLog, plugins.KindError, false},
		{"Strange", build + errorLog, plugins.KindCrash, false},
		{"Strange", build + errorLog, plugins.KindHang, false},
		{"Infinite loop in clang", build, plugins.KindHang, true},
	} {
		matcher := &symptomMatcher{
			draft: issue.ExtractDraft([]string{c.title + "\n" + formatSession(source, c.commands)}, nil),
		}
		failure := verdict.Failure{Kind: c.kind, Stage: probe.StageFrontEnd, Problem: probe.Problem{Message: "oops"}}
		if c.kind == plugins.KindCrash {
			failure.Problem.Signal = "SIGSEGV"
		}
		if actual := matcher.Matches(toolchain.Toolchain{Name: "clang-19"}, failure); actual != c.expected {
			t.Errorf("%s: a failure of kind %s after %q gives %t", c.title, c.kind, c.commands, actual)
		}
	}
}

func TestPassingBuildIsConclusiveOnlyWithoutCaveats(t *testing.T) {
	const command = "$ clang -c t.c\n"
	passingSearch := func(_ context.Context, r *repro.Repro, options bisect.Options) (*bisect.Report, error) {
		if r.Settings.Toolchain != "" && r.Settings.Toolchain != "clang-19" {
			return nil, bisect.ErrNoCompiler
		}
		options.FailureFilter.RecordPass(toolchain.Toolchain{Name: "clang-19", Family: "clang", Version: "19"})
		return &bisect.Report{Status: bisect.NotReproduced}, nil
	}
	for post, reason := range map[string]string{
		"Crash\n" + formatSession(source, command):                 "",
		"Crash with clang 19.1\n" + formatSession(source, command): "",
		"Crash with clang 18.1\n" + formatSession(source, command): "is not installed",
		"Crash on trunk\n" + formatSession(source, command):        "development build",
		"Assertion\n" + formatSession(source, command):             "without assertions",
		"Wrong code\n" + formatSession(source, command):            "no program that could be run",
		"More spills\n" + formatSession(source, command):           "--metric",
		"Look at this\n" + formatSession(source, command):          "could not identify the symptom",
		"Crash in the verifier\n" + formatSession(source, command): "runs the verifier",
		"Crash at -O2\n```c\n" + source + "```":                    "the command was inferred",
		"Miscompile\n```\ndefine void @f() {\n  ret void\n}\n```":  "--bad-ir",
	} {
		report := runTriage(t, newRequest(passingSearch, post))
		if (report.Status == bisect.NotReproduced) != (reason == "") || !hasNote(report, reason) {
			t.Errorf("%s\ngives %s: %q", post, report.Status, report.Notes)
		}
	}
}

func TestListCandidates(t *testing.T) {
	var names, lastEight []string
	for i := range maxAttempts + 2 {
		names = append(names, fmt.Sprintf("$ clang -D%d -c t.c\n", i))
		lastEight = slices.Insert(lastEight, 0, fmt.Sprintf("clang -D%d -c t.c", i))
	}
	for name, c := range map[string]struct {
		post         string
		baseSettings repro.Settings
		// expected lists each candidate's build command, toolchain and expected stdout.
		expected []string
	}{
		"no command": {post: "```c\n" + source + "```", expected: []string{""}},
		"only flags": {post: "With `-O2`:\n```c\n" + source + "```", expected: []string{"clang -O2 -c repro.c", ""}},
		"a compiler's release": {
			post: formatSession(source, "$ clang-15 -c t.c\n"), expected: []string{"clang-15 -c t.c", "clang -c t.c"},
		},
		"a ROCm release": {
			post:     "On ROCm 6.4:\n" + formatSession(source, "$ clang -c t.c\n"),
			expected: []string{"clang -c t.c rocm-6.4.0", "clang -c t.c rocm-6.4", "clang -c t.c"},
		},
		"an attached build": {
			post: formatSession(source, "$ clang -c t.c\n"), baseSettings: repro.Settings{Build: "make"},
			expected: []string{"make", "clang -c t.c"},
		},
		"a library": {
			post: formatSession(source, "$ A=1 clang -c t.c\n"), baseSettings: repro.Settings{Library: "lib"},
			expected: []string{"A=1 clang -I../include -c t.c"},
		},
		"two releases that print different results": {
			post:     formatSession(source, "$ clang-15 t.c && ./a.out\n1\n$ clang t.c && ./a.out\n2\n"),
			expected: []string{"clang-15 t.c", "clang t.c", "clang t.c", "clang t.c 1"},
		},
		"two levels that print different results": {
			post:     formatSession(source, "$ clang -O0 t.c && ./a.out\n1\n$ clang -O2 t.c && ./a.out\n2\n"),
			expected: []string{"clang -O2 t.c", "clang -O0 t.c"},
		},
		"too many commands": {post: formatSession(source, strings.Join(names, "")), expected: lastEight[:maxAttempts]},
	} {
		tr := &triager{draft: issue.ExtractDraft([]string{c.post}, nil), baseRepro: &repro.Repro{Settings: c.baseSettings}}
		var actual []string
		for _, candidate := range tr.listCandidates() {
			s := candidate.settings
			actual = append(actual, strings.TrimSpace(s.Build+" "+s.Toolchain+s.ExpectStdout))
		}
		if !slices.Equal(actual, c.expected) {
			t.Errorf("%s: got %q, expected %q", name, actual, c.expected)
		}
	}
}

// newSandboxedRequest returns a request that runs real builds. It skips the test if a tool is missing, except in CI.
func newSandboxedRequest(t *testing.T, post string) Request {
	t.Helper()
	t.Parallel()
	testutil.RequirePrograms(t, "clang-19", "bwrap")
	request := newRequest(bisect.Run, post)
	request.Options.CacheDir = t.TempDir()
	request.Configure = func(s *repro.Settings) error { return s.Set("axes", "opt") }
	return request
}

func TestRunSearchesAndSavesARealFailure(t *testing.T) {
	const failingCommand = "clang-19 -O0 -c t.c"
	request := newSandboxedRequest(t, formatSession(source, "$ "+failingCommand+"\n$ clang-19 -O2 -c t.c\n"))
	request.SaveDir = filepath.Join(t.TempDir(), "saved")
	report := runTriage(t, request)
	if report.Status != bisect.Reproduced || len(report.Failures) != 1 {
		t.Fatalf("unexpected report: %+v", report)
	}
	failure := report.Failures[0]
	if failure.Message != reportedError ||
		!slices.Equal(failure.Axes["opt"].Points.FilterNames(plugins.Bad), []string{"O0"}) {
		t.Errorf("the failure is %+v", failure)
	}
	commandOutput, _ := exec.CommandContext(t.Context(), "sh", "-c", failure.Command).CombinedOutput()
	if !strings.Contains(string(commandOutput), reportedError) {
		t.Errorf("%s prints %s", failure.Command, commandOutput)
	}

	savedRepro, err := repro.Load(request.SaveDir)
	testutil.Must(t, err)
	if text, _ := fs.ReadFile(savedRepro.Files, "t.c"); string(text) != source ||
		savedRepro.Settings.Build != failingCommand {
		t.Errorf("saved source %q with settings %+v", text, savedRepro.Settings)
	}
}

func TestRunBuildsInTheSandbox(t *testing.T) {
	header := filepath.Join(t.TempDir(), "outside.h")
	code := fmt.Sprintf("#if __has_include(%q)\n#error visible\n#else\n#error hidden\n#endif\n", header)
	request := newSandboxedRequest(t, formatSession(code, "$ clang-19 -c t.c\n"+errorLog))
	testutil.Must(t, os.WriteFile(header, nil, 0o600))
	if report := runTriage(t, request); report.Status != bisect.Inconclusive || !hasNote(report, "reports: hidden") {
		t.Errorf("unexpected report: %+v", report)
	}
}
