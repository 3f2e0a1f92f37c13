package gcc

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/rbisect/rbisect/internal/compiler/driver"
	"github.com/rbisect/rbisect/internal/probe"
)

// A LogReader parses the standard error of one command into a probe.Log, line by line.
type LogReader struct {
	*probe.Log

	command Command
	// isVerbose is true if the build itself passes -v or -H, and so may read their output.
	isVerbose bool
	inputs    []string // the inputs for which no process has started
	section   section
	headers   map[string]bool

	context      diagnosticContext
	openProblem  *probe.Problem // the problem whose excerpt is being read
	excerptLines int
	lastLine     string // the last unrecognized line
}

// A diagnosticContext holds the information that gcc prints before a diagnostic.
type diagnosticContext struct {
	function          string
	instantiationSite string // the location in non-template code that instantiates the template
	pass              string // the pass that was running at a crash
	phase             string
}

// NewLogReader returns a reader that appends to log. It expects the output of command.WithLogFlags.
func NewLogReader(log *probe.Log, command Command) *LogReader {
	return &LogReader{
		Log: log, command: command, isVerbose: command.Has("-v", "-H", "--verbose"),
		inputs: command.Inputs(), headers: map[string]bool{},
	}
}

var (
	quoteReplacer = strings.NewReplacer("‘", "'", "’", "'")

	diagnosticPattern = regexp.MustCompile(
		`^(?:(\S.*?): )??(internal compiler error|fatal error|error|sorry, unimplemented|warning|note): (.*)`)
	assemblerError = regexp.MustCompile(`^(\S.*?): (?:Error|Fatal error): (.*)`)
	hasLine        = regexp.MustCompile(`:[1-9]\d*(:\d+)?$`)
	// generatedAssembly matches a location in the compiler's temporary assembly, which is meaningless to the user.
	generatedAssembly = regexp.MustCompile(`(^|/)cc\w{6}\.s:|^\{standard input\}`)
	snippetPattern    = regexp.MustCompile(`^\s*(\d*|\+\+\+) \|( |$)`)

	headingPattern = regexp.MustCompile(`^(?:\S.*?: )?(?:In (?:(?:static )?member )?function '(.*)'[:,]|` +
		`In (?:instantiation|substitution) of .*|In [\w ]+(?: '.*')?[:,]|At (?:global scope|top level):)$`)
	requiredHere = regexp.MustCompile(`^(\S.*?:\d+(?::\d+)?):   (?:recursively )?required from here$`)
	duringPass   = regexp.MustCompile(`^during (GIMPLE|RTL|IPA) pass: \*?(.*)`)
	// terminationPattern matches the messages that gcc prints when it stops before the end of the source file.
	terminationPattern = regexp.MustCompile(`^compilation terminated|confused by earlier errors, bailing out$`)
	// followUp matches secondary messages about an error that is already reported.
	followUp = regexp.MustCompile(`^\S+ returned \d+ exit status|^lto-wrapper failed|^linker command failed|` +
		`^unrecognized command.line option '-Wno-`)
	endsExcerpt = regexp.MustCompile(`^(In file included from|Please (submit|include)|See <|0x[0-9a-f]+ |` +
		`\S+: (all|some) warnings being)`)
	outOfMemory = regexp.MustCompile(`^(?:\S+: )?(out of memory allocating .*|virtual memory exhausted.*)`)
	// signalPattern captures the description of the signal that terminated a process in one of its groups.
	signalPattern = regexp.MustCompile(
		`^(.*) signal terminated program |^(.*) \(program \S+\)$|terminated with signal \d+ \[(.*)\]`)

	compilerName = regexp.MustCompile(`^(cc1\w*|f951)$`)
)

var messagePatterns = driver.MessagePatterns{
	NotFound: regexp.MustCompile(`^(\S+): No such file or directory$`),
	BadFlag:  regexp.MustCompile(`^(unrecognized (command.line )?option|unknown argument)`),
	MissingDependency: regexp.MustCompile(`^(cannot execute|error trying to exec|unable to execute command|` +
		`cannot find '\S+'|` +
		`cannot (read spec file|load plugin)|(opening|can't open) (output |dependency )?(file )?\S+|can't create |` +
		`cannot open output file)|^\S+: (linker input file not found: )?No such file or directory$`),
}

// ReadLine parses line. It returns false if the line is caused only by the flags that rbisect added.
func (l *LogReader) ReadLine(line []byte) bool {
	text := quoteReplacer.Replace(driver.SanitizeLine(line))
	if l.readProgress(text) {
		return l.isVerbose
	}
	l.readDiagnostic(text)
	return true
}

func (l *LogReader) readDiagnostic(line string) {
	mayBeLinker := l.CurrentProcess() == nil || l.CurrentProcess().IsLinker()
	switch match := diagnosticPattern.FindStringSubmatch(line); {
	case snippetPattern.MatchString(line) || match != nil && match[2] == "note":
		l.readUnrecognized(line)
	case match != nil && match[2] == "warning":
		l.openProblem = nil
	case match != nil:
		l.readError(match[1], match[2], match[3], line)
	case assemblerError.MatchString(line):
		match = assemblerError.FindStringSubmatch(line)
		problem := probe.Problem{Message: match[2], Stage: probe.StageBackEnd}
		if hasLine.MatchString(match[1]) && !generatedAssembly.MatchString(match[1]) {
			problem.Locations = []string{match[1]}
		}
		l.addProblem(problem, line)
	case outOfMemory.MatchString(line):
		l.addProblem(probe.Problem{Message: outOfMemory.FindStringSubmatch(line)[1], Stage: probe.StageFrontEnd}, line)
	case driver.BadLinkerFlag.MatchString(line):
		flag := driver.BadLinkerFlag.FindStringSubmatch(line)
		l.addProblem(probe.Problem{Message: "unknown argument '" + flag[1] + flag[2] + "'"}, line)
	case mayBeLinker && driver.LinkerError.MatchString(line):
		l.addProblem(probe.Problem{Message: driver.LinkerError.FindStringSubmatch(line)[1], Stage: probe.StageLink}, line)
	case l.readContext(line):
		l.openProblem = nil
	default:
		l.readUnrecognized(line)
	}
}

// readContext parses line if it describes the next or the previous diagnostic, and reports whether it does.
func (l *LogReader) readContext(line string) bool {
	if match := headingPattern.FindStringSubmatch(line); match != nil {
		l.context.function, l.context.instantiationSite = match[1], ""
	} else if match := requiredHere.FindStringSubmatch(line); match != nil {
		l.context.instantiationSite = match[1]
	} else if match := duringPass.FindStringSubmatch(line); match != nil {
		l.context.pass, l.context.phase = match[2], probe.PhaseOptimizer
		if match[1] == "RTL" {
			l.context.phase = probe.PhaseCodegen
		}
	} else if process := l.CurrentProcess(); terminationPattern.MatchString(line) && process != nil &&
		len(process.Problems) > 0 {
		process.Problems[len(process.Problems)-1].Fatal = true
	} else {
		return false
	}
	return true
}

func (l *LogReader) readUnrecognized(line string) {
	switch {
	case endsExcerpt.MatchString(line):
		l.openProblem = nil
	case l.openProblem != nil && l.excerptLines < driver.MaxExcerptLines:
		if l.excerptLines == 1 && len(l.openProblem.Locations) > 0 && strings.HasPrefix(line, " ") {
			l.openProblem.SourceLine = strings.TrimSpace(snippetPattern.ReplaceAllString(line, ""))
		}
		l.openProblem.Excerpt += "\n" + line
		l.excerptLines++
	default:
		l.openProblem, l.lastLine = nil, line
	}
}

func (l *LogReader) readError(location, kind, message, line string) {
	if followUp.MatchString(message) {
		l.openProblem = nil
		return
	}
	problem := probe.Problem{Message: message, Stage: probe.StageFrontEnd, Fatal: kind == "fatal error"}
	process := l.CurrentProcess()
	if hasLine.MatchString(location) {
		problem.Locations = []string{location}
	} else if location == "<command-line>" {
		problem.Locations = []string{location + ":0"}
	}
	if l.context.instantiationSite != "" {
		problem.InstantiationSites = []string{l.context.instantiationSite}
	}
	switch signal := signalPattern.FindStringSubmatch(message); {
	case signal != nil && len(problem.Locations) == 0:
		l.markCrash(&problem, signal[1]+signal[2]+signal[3])
	case kind == "internal compiler error":
		l.markCrash(&problem, message)
	case kind == "sorry, unimplemented":
		problem.Message = kind + ": " + message
	case len(problem.Locations) > 0:
	case process == nil || process.Reached == probe.StageFrontEnd && compilerName.MatchString(location):
		problem.Stage, problem.Rejected = probe.StageSetUp, true // no source has been read yet
	}
	// After an error gcc skips the rest of its back end, unless the error is a warning promoted by -Werror.
	if process != nil && process.Reached == probe.StageBackEnd {
		problem.Fatal = problem.Fatal || !strings.Contains(message, "[-Werror")
		problem.AtStatement = !problem.Crash && len(problem.Locations) > 0
	}
	l.addProblem(problem, line)
}

// markCrash marks problem as a crash. reason is the description of a signal, or the check that failed.
func (l *LogReader) markCrash(problem *probe.Problem, reason string) {
	problem.Crash, problem.Fatal = true, true
	problem.Function, problem.Pass = l.context.function, l.context.pass
	if problem.Signal = driver.ParseSignal(reason); problem.Signal == "" {
		problem.Message = "internal compiler error: " + reason
		return
	}
	problem.Message, problem.Exhausted = problem.Signal, driver.IsExternalSignal(problem.Signal)
	problem.Phase = l.context.phase
	if process := l.CurrentProcess(); process != nil && process.Reached == probe.StageFrontEnd && problem.Pass == "" {
		problem.Phase = probe.PhaseParser
	}
	if component := cmp.Or(problem.Pass, problem.Phase); component != "" {
		problem.Message += " in " + component
	}
}

// addProblem records problem in the current process, at the stage that the process has reached. line starts its
// excerpt.
func (l *LogReader) addProblem(problem probe.Problem, line string) {
	problem.Message, problem.Excerpt = driver.LinkerRewrites.RewriteMessage(problem.Message), line
	messagePatterns.ClassifyProblem(&problem)
	problems := &l.Driver
	if process := l.CurrentProcess(); process != nil {
		problems = &process.Problems
		if !problem.IsSetUp() {
			problem.Stage = max(problem.Stage, process.Reached)
		}
	}
	entry, isNew := driver.RecordProblem(problems, problem)
	l.openProblem, l.excerptLines = nil, 1
	if isNew {
		l.openProblem = entry
	}
}

// End finalizes the log of a command that exited with exitCode, or was terminated by signal, such as "SIGSEGV".
func (l *LogReader) End(exitCode int, signal string) {
	switch {
	case exitCode == 0 && signal == "":
		l.Driver = nil
		for i := range l.Processes {
			l.Processes[i].Problems = nil // the command succeeded, so these were false matches
		}
	case signal != "":
		message := "the compiler driver died of " + signal
		l.addProblem(probe.Problem{Message: message, Exhausted: driver.IsExternalSignal(signal)}, message)
	case len(l.Problems()) == 0:
		message := cmp.Or(l.lastLine, "the command failed and did not say why")
		l.addProblem(probe.Problem{Message: message, Stage: probe.StageFrontEnd, Fatal: true}, message)
	}
	for i := range l.Driver {
		l.Driver[i].Stage = probe.StageSetUp
	}
}
