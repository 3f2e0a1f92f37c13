package verdict_test

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/gcc"
	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/internal/verdict/signature"
)

// logsDir has a directory for each failure. Its README.md describes the files.
const logsDir = "testdata/logs"

var (
	updateParses      = flag.Bool("update", false, "rewrite the expected parses in "+logsDir)
	recordDirectories = flag.String("record", "", "record the logs of the directories that match this `glob` again")
)

// A recordedLog is the output of a real compiler for one command.
type recordedLog struct {
	Path      string
	Directory string // the failure's name
	Job       probe.Job

	transcript    string // the command, its standard error and its status
	expectedParse string
}

// loadLogs reads and parses every log, in the order of their paths.
func loadLogs(tb testing.TB) []recordedLog {
	tb.Helper()
	paths, _ := filepath.Glob(filepath.Join(logsDir, "*", "*.log"))
	if len(paths) == 0 {
		tb.Fatal("there are no logs in " + logsDir)
	}
	var logs []recordedLog
	for _, path := range paths {
		text, err := os.ReadFile(path)
		testutil.Must(tb, err)
		logs = append(logs, parseLog(tb, path, string(text)))
	}
	return logs
}

var statusLine = regexp.MustCompile(`(?m)^-- (?:exit (\d+)|signal (\w+)) --\n`)

func parseLog(tb testing.TB, path, text string) recordedLog {
	tb.Helper()
	statusRange := statusLine.FindStringIndex(text)
	if statusRange == nil || !strings.HasPrefix(text, "$ ") {
		tb.Fatalf("%s lacks its command or its status", path)
	}
	commandLine, stderr, _ := strings.Cut(text[len("$ "):statusRange[0]], "\n")
	arguments, status := strings.Fields(commandLine), statusLine.FindStringSubmatch(text[statusRange[0]:])
	job := probe.Job{Role: probe.Build, Name: arguments[0], Args: arguments[1:], Status: proc.Status{Signal: status[2]}}
	job.Status.Exit, _ = strconv.Atoi(status[1])

	reader := newLogReader(&job)
	for line := range strings.Lines(stderr) {
		reader.ReadLine([]byte(strings.TrimSuffix(line, "\n")))
	}
	reader.End(job.Status.Exit, job.Status.Signal)
	for i := range job.Processes {
		job.Processes[i].File = job.Processes[i].Source
	}
	directory := filepath.Base(filepath.Dir(path))
	return recordedLog{
		Path: path, Directory: directory, Job: job,
		transcript: text[:statusRange[1]], expectedParse: text[statusRange[1]:],
	}
}

type logReader interface {
	ReadLine(line []byte) bool
	End(exitStatus int, signal string)
}

func isGCC(program string) bool { return gcc.Family{}.IdentifyTool(program).Compiles }

func newLogReader(job *probe.Job) logReader {
	if isGCC(job.Name) {
		return gcc.NewLogReader(&job.Log, gcc.Command{Program: job.Name, Args: job.Args})
	}
	reader := llvm.NewLogReader(&job.Log)
	if command := llvm.NewCommand(job.Name, job.Args); !command.IsDriver() {
		reader.BeginProcess(job.Name, job.Args)
	}
	return reader
}

// formatParse formats the processes and problems of log as they appear in a log file.
func formatParse(log probe.Log) string {
	stages := []string{"set-up", "front end", "back end", "link"}
	var out strings.Builder
	printProblems := func(problems []probe.Problem) {
		for _, p := range problems {
			fields := []string{p.Message}
			addAttribute := func(isSet bool, attribute string) {
				if isSet {
					fields = append(fields, attribute)
				}
			}
			addAttribute(p.Crash, "crash")
			addAttribute(p.Fatal, "fatal")
			addAttribute(p.Exhausted, "exhausted")
			addAttribute(p.Rejected, "rejected")
			addAttribute(p.AtInlineAsm, "asm")
			addAttribute(len(p.InstantiationSites) > 0, "via "+strings.Join(p.InstantiationSites, " "))
			addAttribute(p.Function != "", "in "+p.Function)
			addAttribute(len(p.Locations) > 0, strings.Join(p.Locations, " "))
			fmt.Fprintf(&out, "  %s: %s\n", stages[p.Stage], strings.Join(fields, " | "))
			fmt.Fprintf(&out, "    signature: %s\n", signature.ComputeFromMessage(p.Message))
		}
	}
	printProblems(log.Driver)
	for _, p := range log.Processes {
		name := strings.TrimSpace(filepath.Base(p.Program) + " " + p.Source)
		fmt.Fprintf(&out, "%s for %s reached %s\n", name, p.Target, stages[p.Reached])
		printProblems(p.Problems)
	}
	return out.String()
}

func (l recordedLog) saveWithParse(tb testing.TB) {
	tb.Helper()
	testutil.Must(tb, os.WriteFile(l.Path, []byte(l.transcript+formatParse(l.Job.Log)), 0o600))
}

func TestLogsParseAsExpected(t *testing.T) {
	for _, log := range loadLogs(t) {
		if *updateParses {
			log.saveWithParse(t)
		} else if actual := formatParse(log.Job.Log); actual != log.expectedParse {
			t.Errorf("%s: got\n%swant\n%s", log.Path, actual, log.expectedParse)
		}
	}
}

// signatureExceptions lists the cases in which signature comparison disagrees with the directory layout. A key with one
// name is a directory whose logs have several signatures. A key with two names is a pair that shares a signature.
var signatureExceptions = map[string]string{
	// The logs of these directories match by source location only, not by signature.
	"alias-in-type":           "clang 16 prints the type without its namespace",
	"implicit-function":       "clang 15 rewords the message",
	"implicit-other-function": "clang 15 rewords the message",
	"unnamed-struct":          "clang 22 rewords the type",
	"werror-nodiscard":        "ROCm 6.4 rewords the message",
	// The message differs between tools.
	"missing-source":       "the driver and llc differ",
	"missing-library":      "the linkers differ",
	"relocation-needs-pic": "the linkers differ",
	"unverified-ir":        "clang, llc and opt differ",
	// A crash with no named pass matches any crash by that signal.
	"alloca-crash optimizer-crash": "a stack overflow leaves no stack dump",
	"other-pass-crash pass-crash":  "opt 15 and 16 do not name the pass",
	"alloca-crash gcc-segfault":    "the same; Sources.OtherFamily keeps the crashes of gcc and clang apart",
	"gcc-segfault optimizer-crash": "the same",
	// The link errors are one group, though their order differs.
	"host-link-after-gpu-link": "from clang 23 other symbols come first",
	"undefined-hip-fatbin":     "from clang 19 another symbol comes first",
}

func TestSignaturesMatchOnlyWithinDirectory(t *testing.T) {
	// The failure of a log is its first problem. Logs with identical messages need only one comparison.
	var logs []recordedLog
	var failures []probe.Problem
	seenMessages := map[[2]string]bool{}
	for _, log := range loadLogs(t) {
		problems := log.Job.Problems()
		if isSuccess := strings.HasPrefix(log.Directory, "success"); isSuccess != (len(problems) == 0) {
			t.Errorf("%s has %d problems", log.Path, len(problems))
		} else if !isSuccess && !seenMessages[[2]string{log.Directory, problems[0].Message}] {
			seenMessages[[2]string{log.Directory, problems[0].Message}] = true
			logs, failures = append(logs, log), append(failures, problems[0])
		}
	}
	usedExceptions := map[string]bool{}
	for i, a := range logs {
		for j, b := range logs[:i] {
			expected := a.Directory == b.Directory
			if signature.IsSameFailure(failures[i], failures[j]) == expected {
				continue
			}
			directories := strings.Join(slices.Compact([]string{b.Directory, a.Directory}), " ")
			usedExceptions[directories] = true
			if signatureExceptions[directories] == "" {
				t.Errorf("expected same = %t:\n%s: %s\n%s: %s", expected, b.Path, failures[j].Message, a.Path, failures[i].Message)
			}
		}
	}
	for directories := range signatureExceptions {
		if !usedExceptions[directories] {
			t.Errorf("%q is no longer an exception: remove it from signatureExceptions", directories)
		}
	}
}

// A logRecipe describes how to record one log.
type logRecipe struct {
	path      string // the path of the log file
	toolchain string
	commands  [][]string // the last command is recorded, and the others generate its inputs
	sources   *txtar.Archive
}

var recipeLine = regexp.MustCompile(`^([\w. -]+?)(?: \(([\w-]+)\))?: (\S.*)$`)

// loadRecipes reads the repro.txtar of the directories that match a glob.
func loadRecipes(tb testing.TB, directories string) []logRecipe {
	tb.Helper()
	var recipes []logRecipe
	files, _ := filepath.Glob(filepath.Join(logsDir, directories, "repro.txtar"))
	for _, file := range files {
		archive, err := txtar.ParseFile(file)
		testutil.Must(tb, err)
		for line := range strings.SplitSeq(string(archive.Comment), "\n") {
			if line == "" || line[0] == '#' {
				continue
			}
			parts := recipeLine.FindStringSubmatch(line)
			if parts == nil {
				tb.Fatalf("%s: expected TOOLCHAIN... [(VARIANT)]: COMMAND, got %q", file, line)
			}
			var commands [][]string
			for command := range strings.SplitSeq(parts[3], " && ") {
				commands = append(commands, strings.Fields(command))
			}
			tool := strings.TrimSuffix(commands[len(commands)-1][0], "++")
			if tool == "g" {
				tool = gcc.GCC
			}
			for name := range strings.FieldsSeq(parts[1]) {
				_, version, _ := strings.Cut(name, "-")
				baseName := strings.TrimSuffix(tool+"-"+version+"-"+parts[2], "-") + ".log"
				recipes = append(recipes, logRecipe{filepath.Join(filepath.Dir(file), baseName), name, commands, archive})
			}
		}
	}
	return recipes
}

func TestEachLogHasOneRecipe(t *testing.T) {
	if *recordDirectories != "" {
		t.Run("record", recordLogs)
	}
	count := map[string]int{}
	for _, recipe := range loadRecipes(t, "*") {
		count[recipe.path]++
	}
	paths, _ := filepath.Glob(filepath.Join(logsDir, "*", "*.log"))
	for _, path := range paths {
		if count[path] != 1 {
			t.Errorf("%s is named %d times in its directory's repro.txtar", path, count[path])
		}
		delete(count, path)
	}
	for path := range count {
		t.Errorf("%s has not been recorded", path)
	}
}

// recordLogs runs the recipes that -record selects, and overwrites their logs.
func recordLogs(t *testing.T) {
	recipes := loadRecipes(t, *recordDirectories)
	if len(recipes) == 0 {
		t.Fatalf("no directory matches %q", *recordDirectories)
	}
	toolchains := toolchain.DiscoverToolchains(filepath.SplitList(os.Getenv("RBISECT_TOOLCHAIN_PATH")))
	for _, recipe := range recipes {
		t.Run(strings.TrimPrefix(recipe.path, logsDir+"/"), func(t *testing.T) {
			t.Parallel()
			installedToolchain, ok := toolchains.Get(recipe.toolchain)
			if !ok {
				t.Skip(recipe.toolchain + " is missing, so the log is not updated")
			}
			transcript := recipe.run(t, installedToolchain)
			fullLog, trimmedLog := parseLog(t, recipe.path, transcript), parseLog(t, recipe.path, trimTranscript(transcript))
			if actual, expected := formatParse(trimmedLog.Job.Log), formatParse(fullLog.Job.Log); actual != expected {
				t.Fatalf("trimming changed the parse: got\n%swant\n%s", actual, expected)
			}
			trimmedLog.saveWithParse(t)
		})
	}
}

// run returns the transcript of the last command of r, with machine-specific paths replaced.
func (r logRecipe) run(t *testing.T, installedToolchain toolchain.Toolchain) string {
	dir, tempDir := t.TempDir(), t.TempDir()
	testutil.Must(t, txtar.Write(r.sources, dir))
	var transcript string
	var status proc.Status
	for _, arguments := range r.commands {
		if !status.OK() {
			t.Fatalf("a command that makes an input failed:\n%s", transcript)
		}
		var command compiler.Command = llvm.AddLogFlags(llvm.NewCommand(arguments[0], arguments[1:]))
		if isGCC(arguments[0]) {
			command = gcc.Command{Program: arguments[0], Args: arguments[1:]}.WithLogFlags()
		}
		program, args := command.ResolveInvocation(installedToolchain.ToCompilerToolchain())
		var stderr strings.Builder
		process := exec.CommandContext(t.Context(), program, args...)
		process.Dir, process.Stderr = dir, &stderr
		process.Env = slices.Concat(os.Environ(), installedToolchain.Env, llvm.LogEnv,
			[]string{"TMPDIR=" + tempDir, "LC_ALL=C.UTF-8"})
		if err := process.Run(); process.ProcessState == nil {
			t.Fatalf("%s of %s: %v", arguments[0], installedToolchain.Name, err)
		}
		status = proc.ConvertWaitStatus(process.ProcessState.Sys().(syscall.WaitStatus))
		name := arguments[0]
		if installedToolchain.Family != toolchain.ROCm {
			name += strings.TrimPrefix(installedToolchain.Name, installedToolchain.Family)
		}
		transcript = fmt.Sprintf("$ %s %s\n%s", name, strings.Join(arguments[1:], " "), &stderr)
	}
	statusText := "exit " + strconv.Itoa(status.Exit)
	if status.Signal != "" {
		statusText = "signal " + status.Signal
	}
	paths := []string{dir, "/src", tempDir, "/tmp"}
	if installedToolchain.Family == toolchain.ROCm || installedToolchain.Family == toolchain.GCC &&
		installedToolchain.Root != "/usr" {
		paths = append(paths, installedToolchain.Root, "/opt/"+installedToolchain.Name)
	} else if root, err := filepath.EvalSymlinks(installedToolchain.Root); err == nil {
		// The clang package may be extracted to any directory, so remove the prefix before /usr/.
		unpackDir, _, _ := strings.Cut(root, "/usr/")
		paths = append(paths, installedToolchain.Root, root[len(unpackDir):], unpackDir+"/usr/", "/usr/")
	}
	return strings.NewReplacer(paths...).Replace(strings.TrimSuffix(transcript, "\n")) + "\n-- " + statusText + " --\n"
}

var (
	// keptOption matches the options that determine the action, files and target of a process.
	keptOption = regexp.MustCompile(`^(-cc1(as)?|-(triple|main-file-name|target-cpu|o|x) .*|-[ES]|-fsyntax-only|` +
		`-emit-(obj|llvm|llvm-bc)|-fcuda-is-device|-fgpu-rdc|-disable-llvm-passes|-plugin-opt=mcpu=.*|--?outputs?=.*)$`)
	stackFrame = regexp.MustCompile(`^ *#?\d+ +(\S+ +)?0x[0-9a-f]{8}|^/\S+\[0x[0-9a-f]+\]$`)
	// gccTable matches the rows of gcc's memory report.
	gccTable = regexp.MustCompile(`^(\d+ +\d+[kM]? +\d+[kM]? +\d+[kM]? *|.*: +\d+[kM]? *|-{80,}|  .* queries.*| +0 .*)$`)
	// longLine matches the prefix of lines whose remainder the parser ignores.
	longLine = regexp.MustCompile(`^(Pass Arguments: |0\.\tProgram arguments:|failed to execute:)( ?\S+){0,3}|` +
		`^(Configured with: |(COLLECT_GCC_OPTIONS|COMPILER_PATH|LIBRARY_PATH)=)`)
)

// trimTranscript shortens command lines and backtraces, which are most of a log's bytes.
func trimTranscript(transcript string) string {
	const keptFrames = 3
	var retainedLines []string
	frameCount := 0
	for line := range strings.SplitSeq(transcript, "\n") {
		if gccTable.MatchString(line) && strings.Contains(transcript, "Memory consumption before IPA") {
			continue
		} else if !stackFrame.MatchString(line) {
			frameCount = 0
		} else if frameCount++; frameCount > keptFrames {
			continue
		}
		if arguments, ok := llvm.ParseCommandLine(line); ok {
			line = fmt.Sprintf(" %q", arguments[0])
			command := llvm.NewCommand(arguments[0], arguments[1:])
			for _, option := range command.Options() {
				if keptOption.MatchString(option.String()) || command.IsCC1() && llvm.IsSource(option[0]) {
					line += ` "` + strings.Join(option, `" "`) + `"`
				}
			}
		}
		retainedLines = append(retainedLines, cmp.Or(longLine.FindString(line), line))
	}
	return strings.Join(retainedLines, "\n")
}
