package llvm

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/driver"
	"github.com/rbisect/rbisect/internal/probe"
)

// LogEnv makes clang's driver print each process's command line, even if a script such as hipcc starts it. It also
// disables the symbolizer, which makes a crash slow.
var LogEnv = []string{"CC_PRINT_OPTIONS=1", "LLVM_DISABLE_SYMBOLIZATION=1"}

// AddLogFlags returns c with flags that change its log but not its output files.
//
// The same message can come from the front end and from the back end, so -debug-pass marks the start of code
// generation. The error limit is removed, since many errors of one kind would hide another.
func AddLogFlags(c Command) Command {
	c = disableParallelJobs(c)
	if len(c.Sources()) == 0 || !c.IsDriver() && !c.IsCC1() {
		return c
	}
	if !slices.ContainsFunc(c.Args, func(arg string) bool { return strings.Contains(arg, "-debug-pass=") }) {
		c = c.WithLLVMFlags("-debug-pass=Arguments")
	}
	if c.IsCC1() {
		return c.WithArgs("-ferror-limit", "0")
	}
	return c.WithArgs("-ferror-limit=0", "-fno-crash-diagnostics", "-fdiagnostics-format=clang")
}

var parallelJobs = regexp.MustCompile(`^(--?parallel-jobs|--offload-jobs)=.+`)

// disableParallelJobs prevents a driver from running its processes concurrently, which would interleave their output.
func disableParallelJobs(c Command) Command {
	c.Args = slices.Clone(c.Args)
	for i, arg := range c.Args {
		c.Args[i] = parallelJobs.ReplaceAllString(arg, "$1=1")
	}
	return c
}

// A LogReader parses the standard error of one compiler command into a probe.Log, line by line.
type LogReader struct {
	*probe.Log

	expectsCommand    bool           // the next line is a process's command line
	openProblem       *probe.Problem // the problem whose excerpt is being read
	excerptLines      int            // the line count of that excerpt
	latestProblem     *probe.Problem // the problem whose notes are being read
	instantiationSite string         // the outermost instantiation that those notes have named so far
	dump              stackDump
	lastLine          string              // the last unrecognized line
	verifierError     probe.VerifierError // the IR verifier's error, if "Broken module found" follows
	verifiedPass      string              // the pass that the machine verifier last named
	afterLocation     bool                // the last line was a diagnostic with a location; quoted source may follow
	pendingLine       string              // quoted source or a diagnostic, depending on the next line
}

// NewLogReader returns a reader that appends to log.
func NewLogReader(log *probe.Log) *LogReader { return &LogReader{Log: log} }

// BeginProcess records the start of a process whose command line no driver prints.
func (l *LogReader) BeginProcess(program string, args []string) {
	l.flushPendingLine()
	l.closeProblem()
	if l.dump.hasStarted || l.dump.signal != "" {
		l.recordCrash(0, "") // clang-linker-wrapper continues with the next GPU after a crash
	}
	l.Processes = append(l.Processes, NewProcess(program, args))
	l.markCodeGenerator()
	l.openProblem, l.dump, l.lastLine, l.verifierError = nil, stackDump{}, "", probe.VerifierError{}
	if tool, _ := ParseToolName(program); tool == LLC {
		l.dump.phase = probe.PhaseCodegen // llc does not print its phase
	}
}

// NewRelay returns a function that parses a line, and forwards it to wrapper unless rbisect's flags caused it.
func (l *LogReader) NewRelay(wrapper compiler.Wrapper) func(line []byte) {
	return func(line []byte) {
		if l.ReadLine(line) {
			wrapper.RelayLine(line)
		}
	}
}

// ReadLine parses line. It returns false if the line is caused only by the flags and environment variables that rbisect
// added.
func (l *LogReader) ReadLine(line []byte) bool {
	process := l.CurrentProcess()
	switch {
	case bytes.HasPrefix(line, bisectPrefix):
		if run, ok := parsePassRun(line); ok && process != nil {
			recordPassRun(&process.Passes, run)
		} else if process != nil {
			process.Passes.HasSkipped = process.Passes.HasSkipped || bytes.HasPrefix(line, []byte("BISECT: NOT"))
		}
		return false
	case bytes.HasPrefix(line, []byte("Pass Arguments: ")):
		if process != nil && process.Reached == probe.StageFrontEnd {
			process.Reached, l.dump.phase = probe.StageBackEnd, probe.PhaseCodegen
		}
		return false
	case isCommandHeader(line):
		l.expectsCommand = true
		return false
	case l.expectsCommand && string(line) == " (in-process)":
		return false
	case l.expectsCommand:
		l.expectsCommand = false
		if tokens, ok := ParseCommandLine(string(line)); ok {
			l.BeginProcess(tokens[0], tokens[1:])
			return false
		}
	}
	l.readBuffered(driver.SanitizeLine(line))
	return true
}

var (
	diagnosticPattern = regexp.MustCompile(`^(?:(\S.*?): )??(fatal error|error|warning|note|remark): (.*)`)
	// Errors from the back end and from linkers have the location after "error:".
	innerLocation = regexp.MustCompile(`^(?:[\w.+/-]+: )?(\S+:\d+:\d+):? (?:error: )?(.*)`)
	// The back end in a linker prints its module name before a location in inline assembly.
	moduleAsmLocation = regexp.MustCompile(`^\S+ (<inline asm>:\d+:\d+): (.*)`)
	inFunction        = regexp.MustCompile(`^in function (\S+) .*?\): (.*)`)
	snippetPattern    = regexp.MustCompile(`^\s*\d* \| `)
	toolPrefix        = regexp.MustCompile(`^[\w.+/-]+: `) // opt prints its name before the location
	caretPattern      = regexp.MustCompile(`^[ ~]*\^[ ~]*$`)
	hasLine           = regexp.MustCompile(`:[1-9]\d*(:\d+)?$`)

	// followUp matches secondary messages about an error that is already reported.
	followUp = regexp.MustCompile(`command failed (with exit code|due to signal)|^too many errors emitted|` +
		`^cannot compile inline asm|^ld returned \d+ exit|^'.*' failed$|^Error generating preprocessed`)
	// Errors from LLVM's option parser have no "error:" prefix, and end with a hint.
	badOption = regexp.MustCompile(
		`^\S[^:]*: (Unknown command line argument '.*?'|for the --?\S+ option: .*)(\.  Try: .*)?$`,
	)
	instantiationPattern = regexp.MustCompile(`(requested|required) here$`)

	unknownProcessor = regexp.MustCompile(`^'\S+' is not a recognized processor for this target`)
)

// readBuffered defers a line that looks like a diagnostic but may be quoted source. Before clang 17, quoted source has
// no line number prefix, and only the caret on the next line identifies it.
func (l *LogReader) readBuffered(line string) {
	if l.pendingLine != "" && caretPattern.MatchString(line) {
		l.readUnrecognized(l.pendingLine)
		l.pendingLine, l.afterLocation = "", false
	}
	l.flushPendingLine()
	if l.afterLocation && diagnosticPattern.MatchString(line) {
		l.pendingLine = line
	} else {
		l.readDiagnostic(line)
	}
}

// flushPendingLine parses pendingLine as a diagnostic.
func (l *LogReader) flushPendingLine() {
	if pendingLine := l.pendingLine; pendingLine != "" {
		l.pendingLine = ""
		l.readDiagnostic(pendingLine)
	}
}

func (l *LogReader) readDiagnostic(line string) {
	match := diagnosticPattern.FindStringSubmatch(line)
	l.afterLocation = match != nil && hasLine.MatchString(match[1])
	l.readVerifier(line)
	if l.readCrash(line) {
		return
	}
	switch process := l.CurrentProcess(); {
	case unknownProcessor.MatchString(line):
		l.addProblem(probe.Problem{Message: strings.TrimSuffix(line, " (ignoring processor)"), Stage: probe.StageSetUp}, line)
	case match != nil && !snippetPattern.MatchString(line) && strings.HasSuffix(match[2], "error"):
		l.readError(match[1], match[3], match[2] == "fatal error", line)
	case match != nil && match[2] == "warning":
		l.closeProblem()
		l.openProblem = nil
	case match != nil && match[2] == "note" && l.afterLocation && instantiationPattern.MatchString(match[3]):
		l.instantiationSite = match[1]
		l.readUnrecognized(line)
	case badOption.MatchString(line):
		l.addProblem(probe.Problem{Message: badOption.FindStringSubmatch(line)[1], Fatal: true}, line)
	case process != nil && isLinkStep(*process) && driver.BadLinkerFlag.MatchString(line):
		flag := driver.BadLinkerFlag.FindStringSubmatch(line)
		l.addProblem(probe.Problem{Message: "unknown argument '" + flag[1] + flag[2] + "'"}, line)
	case (process == nil || isLinkStep(*process)) && driver.LinkerError.MatchString(line):
		l.addProblem(probe.Problem{Message: driver.LinkerError.FindStringSubmatch(line)[1], Stage: probe.StageLink}, line)
	default:
		l.readUnrecognized(line)
	}
}

func isLinkStep(p probe.Process) bool { return p.Reached == probe.StageLink || p.GeneratesCode }

func (l *LogReader) readUnrecognized(line string) {
	switch {
	case l.openProblem != nil && l.excerptLines < driver.MaxExcerptLines && !endsExcerpt.MatchString(line):
		if l.excerptLines == 1 && len(l.openProblem.Locations) > 0 && !diagnosticPattern.MatchString(line) {
			l.openProblem.SourceLine = strings.TrimSpace(snippetPattern.ReplaceAllString(line, ""))
		}
		l.openProblem.Excerpt += "\n" + line
		l.excerptLines++
	default:
		l.openProblem = nil
		if strings.TrimSpace(line) != "" && !endsExcerpt.MatchString(line) {
			l.lastLine = line
		}
	}
}

var endsExcerpt = regexp.MustCompile(`^(In file included from|\d+ (warning|error)s? .*generated|failed to execute:|$)`)

func (l *LogReader) readError(location, message string, isFatal bool, line string) {
	if followUp.MatchString(message) {
		if l.latestProblem != nil && strings.HasPrefix(message, "too many errors") {
			l.latestProblem.Fatal = true
		}
		l.openProblem = nil
		l.reassignHostLinkerErrors(message)
		return
	}
	problem := probe.Problem{Stage: probe.StageFrontEnd, Fatal: isFatal}
	if locationMatch := moduleAsmLocation.FindStringSubmatch(message); locationMatch != nil {
		location, message = locationMatch[1], locationMatch[2]
	} else if locationMatch := innerLocation.FindStringSubmatch(message); locationMatch != nil &&
		!hasLine.MatchString(location) {
		location, message = locationMatch[1], locationMatch[2]
	}
	if locationMatch := inFunction.FindStringSubmatch(message); locationMatch != nil {
		problem.Function, message = locationMatch[1], locationMatch[2]
	}
	if hasLine.MatchString(location) {
		problem.Locations = []string{toolPrefix.ReplaceAllString(location, "")}
	}
	if reason, ok := strings.CutPrefix(message, "error in backend: "); ok {
		message, problem.Crash, problem.Stage = reason, true, probe.StageBackEnd
	}
	problem.Message, problem.Rejected = message, l.CurrentProcess() == nil && len(problem.Locations) == 0
	l.addProblem(problem, line)
}

// addProblem records problem in the current process, or merges its location into an earlier problem with the same
// message. line starts its excerpt.
func (l *LogReader) addProblem(problem probe.Problem, line string) {
	problem.Message = displayRewrites.RewriteMessage(driver.LinkerRewrites.RewriteMessage(problem.Message))
	problem.Excerpt = line
	problem.Fatal = problem.Fatal || problem.Crash
	messagePatterns.ClassifyProblem(&problem)
	problems := &l.Driver
	if process := l.CurrentProcess(); process != nil {
		problems = &process.Problems
	}
	l.closeProblem()
	l.openProblem, l.excerptLines = nil, 1
	entry, isNew := driver.RecordProblem(problems, problem)
	l.latestProblem = entry
	if isNew {
		l.openProblem = entry
	}
}

// closeProblem stops attributing notes to the latest problem.
func (l *LogReader) closeProblem() {
	if l.latestProblem != nil && l.instantiationSite != "" {
		l.latestProblem.AddLocations(probe.Problem{InstantiationSites: []string{l.instantiationSite}})
	}
	l.latestProblem, l.instantiationSite = nil, ""
}

// End finalizes the log of a command that exited with exitCode, or was terminated by signal, such as "SIGSEGV".
func (l *LogReader) End(exitCode int, signal string) {
	l.flushPendingLine()
	l.closeProblem()
	l.openProblem = nil
	if exitCode == 0 && signal == "" {
		l.Driver = nil
		for i := range l.Processes {
			process := &l.Processes[i]
			// llc warns about an unknown GPU and continues. Any other problem was a false match.
			process.Problems = slices.DeleteFunc(process.Problems, func(p probe.Problem) bool {
				return !unknownProcessor.MatchString(p.Message)
			})
		}
		return
	}
	l.recordCrash(exitCode, signal)
	if len(l.Problems()) == 0 {
		message := cmp.Or(l.lastLine, "the command failed and did not say why")
		l.addProblem(probe.Problem{Message: message, Stage: probe.StageFrontEnd, Fatal: true}, message)
	}
	for i := range l.Driver {
		l.Driver[i].Stage = probe.StageSetUp
	}
	for i := range l.Processes {
		assignStages(&l.Processes[i])
	}
}
