package gcc

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/probe"
)

var (
	// processCommandLine matches the line on which -v prints a process. The program given to -wrapper may precede it.
	processCommandLine = regexp.MustCompile(`^ (?:[^\s|]+ )*?(\S*/(?:cc1\w*|f951|collect2)|(?:\S*[/-])?as) -`)
	// verbosePattern matches the other output of -v.
	verbosePattern = regexp.MustCompile(`^(Using built-in specs\.|Reading specs from |(COLLECT_\w+|OFFLOAD_TARGET_\w+|` +
		`COMPILER_PATH|LIBRARY_PATH)=|Target: |Configured with: |Thread model: |Supported LTO |gcc version \d|` +
		`GNU (C|Fortran|GIMPLE|assembler version )\S*|\tcompiled by |GGC heuristics: |Compiler executable checksum: |` +
		`ignoring (nonexistent|duplicate) directory |  as it is a non-system directory |` +
		`warning: \S+ header version \S+ differs from |/\S+/(lto-wrapper|lto1) | /\S+/lto1 |$)`)
	header = regexp.MustCompile(`^\.+[!x]? (\S.*)|^[!x] (\S+\.gch)$`)
	// endsReport matches the first line of any diagnostic, since the memory report has no terminator.
	endsReport = regexp.MustCompile(`^(In |At |during |(\S+: )?(virtual memory|out of memory))|` +
		`: (In |At |Assembler messages|(fatal |internal compiler )?error:|warning:|note:|sorry, |\w+ warnings being)`)
)

// A section is a block of lines caused only by the flags of Command.WithLogFlags.
type section int

const (
	noSection section = iota
	searchPath
	memoryReport
	includeGuardList
)

// readProgress parses line if the flags of Command.WithLogFlags caused it, and reports whether they did.
func (l *LogReader) readProgress(line string) bool {
	if match := processCommandLine.FindStringSubmatch(line); match != nil {
		l.section = noSection
		l.beginProcess(match[1], line+" ")
		return true
	}
	switch {
	case l.section == searchPath:
		if line == "End of search list." {
			l.section = noSection
		}
	case strings.HasSuffix(line, " search starts here:"):
		l.section = searchPath
	case strings.Contains(line, "Memory consumption before IPA") && !snippetPattern.MatchString(line):
		l.section, l.openProblem = memoryReport, nil
		if l.CurrentProcess() != nil {
			l.CurrentProcess().Reached = max(l.CurrentProcess().Reached, probe.StageBackEnd)
		}
	case line == "Multiple include guards may be useful for:":
		l.section = includeGuardList
	case l.section == includeGuardList && l.headers[line]:
	case l.section == memoryReport && !endsReport.MatchString(line):
	case header.MatchString(line):
		match := header.FindStringSubmatch(line)
		l.headers[match[1]+match[2]] = true
	case verbosePattern.MatchString(line) || strings.Trim(line, "#") == "":
	default:
		l.section = noSection
		return false
	}
	return true
}

// beginProcess records the start of program, whose command line is line. The assembler of a compiler's output is
// treated as that compiler's back end, and any child of a linker as the linker.
func (l *LogReader) beginProcess(program, line string) {
	lastProcess := l.CurrentProcess()
	if lastProcess != nil && !lastProcess.IsCompiler() {
		return
	}
	l.openProblem, l.context, l.lastLine = nil, diagnosticContext{}, ""
	if filepath.Base(program) == "collect2" {
		l.Processes = append(l.Processes, probe.Process{Program: "ld", Target: probe.Host, Reached: probe.StageLink})
		return
	}
	process := probe.Process{Program: program, Target: probe.Host, Reached: probe.StageFrontEnd}
	isAssembler := strings.HasSuffix(program, "as")
	if isAssembler {
		process.Reached = probe.StageBackEnd
	}
	// -dumpbase repeats a source file name, which may be that of another input.
	line, _, _ = strings.Cut(line, "-dumpbase ")
	i := slices.IndexFunc(l.inputs, func(input string) bool { return strings.Contains(line, " "+input+" ") })
	switch {
	case i >= 0:
		process.File, process.Source = l.inputs[i], filepath.Base(l.inputs[i])
		process.EmitsBitcode = !isAssembler && l.command.usesLTO() && slices.Contains(l.command.Sources(), l.inputs[i])
		l.Processes, l.inputs = append(l.Processes, process), l.inputs[i+1:]
	case lastProcess != nil:
		lastProcess.Reached = max(lastProcess.Reached, process.Reached) // with -save-temps, cc1 runs twice
	}
}

// Headers returns the headers that were read, sorted.
func (l *LogReader) Headers() []string { return slices.Sorted(maps.Keys(l.headers)) }
