package repeat

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/plugins"
)

// A Trial holds the probe and the outcome from which a Printer generates a shell command.
type Trial struct {
	Probe probe.Probe
	// Outcome is the result of Probe, or BaselineOutcome if the verdict came from a different probe.
	Outcome, BaselineOutcome *probe.Outcome
	// StandaloneJobs, if not empty, lists the jobs to run without the build system.
	StandaloneJobs []probe.Job
	// ReadsLibrary is true if the baseline's outcome depends on the library's revision.
	ReadsLibrary bool
	Symptom      Symptom
	// Verdict is set only if Outcome is the result of Probe.
	Verdict plugins.Verdict
}

// maxInlineBytes keeps a command, after its files are encoded, below Linux's size limit for the argument of sh -c.
const maxInlineBytes = 64_000

// FormatCommand returns a shell command that repeats trial. The command works from any directory, and leaves the user's
// files unchanged. It is "" if it needs large files that cannot be saved.
func (pr Printer) FormatCommand(trial Trial) string {
	steps := pr.writeInPlace(trial)
	if steps == nil {
		steps = pr.writeInScratch(trial)
	}
	if steps.script.inlineBytes > maxInlineBytes {
		pr.Saved.Log.AddNote(
			"Some trials have no command, since it would hold large files. --out names a directory for those.")
		return ""
	}
	commands := steps.script.commands
	command := strings.Join(commands, " && ")
	if steps.mayWriteAnywhere {
		// rbisect isolate removes its TMPDIR, so the trap is not needed.
		command = strings.Join(slices.Delete(commands, 1, 2), " && ")
		command = shell.JoinArgs([]string{pr.findSelf(), "isolate", "sh", "-c", command})
	} else if len(commands) > 1 {
		command = "(" + command + ")" // a subshell preserves the user's working directory and variables
	}
	pr.History.add(command, historyEntry{trial: trial})
	return command
}

// writeInPlace writes commands that run in the user's directories. It returns nil if those directories lack an input,
// or if a command would write a file.
func (pr Printer) writeInPlace(trial Trial) *stepWriter {
	l := pr.newLayout(trial, true, nil)
	if !l.canRunInPlace() {
		return nil
	}
	w := newStepWriter(l, newScript(pr.Saved, nil))
	w.writeSteps()
	args := strings.Join(w.expandedArgs, " ")
	usesClone := pr.URL != "" && strings.Contains(args, pr.Project.Library.Dir)
	if len(w.script.commands) == 0 || w.writesFiles || w.mayWriteAnywhere || usesClone ||
		variablePattern.MatchString(args) {
		return nil
	}
	return w
}

// writeInScratch writes commands that copy the sources to a temporary directory, and run the steps there.
func (pr Printer) writeInScratch(trial Trial) *stepWriter {
	l, s := pr.newLayout(trial, false, nil), newScript(pr.Saved, nil)
	s.commands = []string{"t=$(mktemp -d)", `trap 'rm -rf "$t"' EXIT INT TERM`}
	sources := &sourceWriter{layout: l, script: s}
	sources.copySources()
	w := newStepWriter(l, s)
	w.writeSteps()
	return w
}

// findSelf returns the name by which a printed command runs rbisect.
func (pr Printer) findSelf() string {
	const name = "rbisect"
	executablePath, _ := proc.FindExecutable()
	onPath, _ := exec.LookPath(name)
	// An issue's commands are for another machine, and a program that uses rbisect as a library has no such command.
	if pr.Untrusted || files.RealPath(onPath) == executablePath ||
		!strings.HasPrefix(filepath.Base(executablePath), name) {
		return name
	}
	return executablePath
}
