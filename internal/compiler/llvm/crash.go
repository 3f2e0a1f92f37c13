package llvm

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rbisect/rbisect/internal/compiler/driver"
	"github.com/rbisect/rbisect/internal/probe"
)

// A stackDump holds what LLVM's crash handler and the driver printed about a crash.
type stackDump struct {
	hasStarted bool
	// legacyPass is true if the pass ran in the legacy pass manager, which linkers use only for code generation.
	legacyPass                    bool
	phase, pass, function, signal string
}

var (
	fatalError       = regexp.MustCompile(`^(?:\S+: )?LLVM ERROR: (.*)`)
	assertionPattern = regexp.MustCompile("(Assertion [`'].*' failed)\\.?$")
	dumpEntry        = regexp.MustCompile(`^\d+\.\t(.*)`)
	runningPass      = regexp.MustCompile(`^Running pass ['"](.+?)['"] on (?:function ['"]@?(.+)['"])?`)
	childSignal      = regexp.MustCompile(`error: unable to execute command: (.*)`)
	childExit        = regexp.MustCompile(`command failed with exit code (\d+)`)
	outOfMemory      = regexp.MustCompile(`^terminate called after throwing an instance of 'std::bad_alloc'`)
)

// readCrash parses line if it is part of a crash report, and reports whether it is.
func (l *LogReader) readCrash(line string) bool {
	addCrash := func(message string) {
		l.addProblem(probe.Problem{Message: message, Crash: true, Stage: probe.StageBackEnd}, line)
	}
	if match := childExit.FindStringSubmatch(line); match != nil {
		exitStatus, _ := strconv.Atoi(match[1])
		if signal := decodeExitSignal(exitStatus); signal != "" {
			l.dump.signal = signal
		}
	} else if match := childSignal.FindStringSubmatch(line); match != nil {
		if l.dump.signal = driver.ParseSignal(match[1]); l.dump.signal == "" {
			l.addProblem(probe.Problem{Message: "unable to execute command: " + match[1], Stage: probe.StageSetUp}, line)
		}
	} else if match := fatalError.FindStringSubmatch(line); match != nil {
		addCrash(match[1])
	} else if match := assertionPattern.FindStringSubmatch(line); match != nil && !snippetPattern.MatchString(line) {
		l.addProblem(probe.Problem{Message: match[1], Crash: true, Stage: probe.StageFrontEnd}, line)
	} else if outOfMemory.MatchString(line) {
		addCrash("out of memory")
	} else if strings.HasPrefix(line, "UNREACHABLE executed") {
		message := strings.TrimSpace("UNREACHABLE executed: " + l.lastLine)
		l.addProblem(probe.Problem{Message: message, Crash: true, Stage: probe.StageFrontEnd}, line)
	} else if function, ok := strings.CutPrefix(line, "In function: "); ok {
		l.dump.function = function
	} else if line == "Stack dump:" || strings.HasPrefix(line, "PLEASE submit a bug report") {
		l.dump.hasStarted, l.openProblem = true, nil
	} else if match := dumpEntry.FindStringSubmatch(line); match != nil && l.dump.hasStarted {
		l.dump.readEntry(match[1])
	} else {
		return false
	}
	return true
}

func (d *stackDump) readEntry(entry string) {
	switch match := runningPass.FindStringSubmatch(entry); {
	case match != nil:
		// Pass managers and adaptors are printed first, and the innermost pass last.
		d.pass, d.legacyPass = match[1], strings.HasPrefix(entry, "Running pass '")
		if match[2] != "" {
			d.function = match[2]
		}
	case entry == "Optimizer" || strings.HasSuffix(entry, "optimization passes"):
		d.phase = probe.PhaseOptimizer
	case entry == "Code generation":
		d.phase = probe.PhaseCodegen
	case !strings.HasPrefix(entry, "Program arguments") && d.phase == "":
		d.phase = probe.PhaseParser
	}
}

// recordCrash records the crash of the last process, if it crashed. The signal is known only after the command has
// exited.
func (l *LogReader) recordCrash(exitCode int, signal string) {
	signal = cmp.Or(signal, l.dump.signal, decodeExitSignal(exitCode))
	if signal == "" && l.dump.hasStarted {
		signal = probe.UnknownSignal
	}
	process := l.CurrentProcess()
	if process == nil {
		if signal != "" {
			message := "the compiler driver died of " + signal
			l.addProblem(probe.Problem{Message: message, Exhausted: driver.IsExternalSignal(signal)}, "")
		}
		return
	}
	if process.IsLinker() && l.dump.legacyPass {
		l.dump.phase = probe.PhaseCodegen
	}
	if l.dump.phase == probe.PhaseOptimizer || l.dump.phase == probe.PhaseCodegen {
		process.Reached = max(process.Reached, probe.StageBackEnd)
	}
	crashIndex := slices.IndexFunc(process.Problems, func(p probe.Problem) bool { return p.Crash })
	if crashIndex >= 0 {
		process.Problems[crashIndex].Function = l.dump.function
		return
	}
	if signal == "" {
		return
	}
	problem := probe.Problem{
		Message: signal, Crash: true, Stage: probe.StageBackEnd, Exhausted: driver.IsExternalSignal(signal),
		Signal: signal, Pass: l.dump.pass, Phase: l.dump.phase, Function: l.dump.function,
	}
	if l.dump.pass != "" {
		problem.Message += " in " + l.dump.pass
	} else if l.dump.phase != "" {
		problem.Message += " in " + l.dump.phase
	}
	if l.dump.phase == probe.PhaseParser {
		problem.Stage = probe.StageFrontEnd
	}
	l.addProblem(problem, "")
}

// decodeExitSignal returns the signal for an exitStatus of 128 plus the signal number, as shells and clang use, or
// "".
func decodeExitSignal(exitStatus int) string {
	if exitStatus <= 128 || exitStatus > 128+31 {
		return ""
	}
	return unix.SignalName(syscall.Signal(exitStatus - 128))
}
