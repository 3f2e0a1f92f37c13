// Package repeat formats probes and outcomes for the user: the shell command that repeats a trial in a scratch
// directory, the same command for a bundle that runs on another machine, and the trial's log with placeholders
// expanded.
package repeat

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/internal/experiment/saved"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// A Printer formats the trials of one run in terms of the user's directories.
type Printer struct {
	Project    *project.Project
	Toolchains *toolchain.Set
	Baseline   toolchain.Toolchain
	// URL is set if the library is a clone that rbisect made of that URL.
	URL string
	// Untrusted is true if the repro comes from an issue, and has no directory on this machine.
	Untrusted bool
	// Saved stores the patches and files that commands read.
	Saved   saved.Directory
	History *History
}

// ExpandPlaceholders replaces the placeholders in text with the user's directories.
func (pr Printer) ExpandPlaceholders(text string) string {
	return pr.expandForToolchain(pr.Baseline, text)
}

func (pr Printer) expandForToolchain(t toolchain.Toolchain, text string) string {
	if !strings.Contains(text, "{rbisect:") {
		return text
	}
	library := ""
	if pr.Project.Library != nil {
		library = pr.Project.Library.Dir
	}
	// ".." is only guaranteed to resolve to the library from the private copy of the repro.
	text = strings.ReplaceAll(text, probe.ReproDir+"/../", filepath.Dir(pr.Project.ReproDir)+"/")
	return strings.NewReplacer(
		probe.BuildDir, filepath.Join(os.TempDir(), fmt.Sprint("rbisect-build-", os.Getuid())),
		probe.ReproDir, pr.Project.OriginalReproDir, probe.LibraryDir, library, probe.MirrorDir, "",
		probe.ToolchainDir, t.Root, probe.ScratchDir, os.TempDir(), probe.WrapperDir+"/bin/", "",
	).Replace(text)
}

// FormatLog returns the commands of p and their output in outcome.
func (pr Printer) FormatLog(p probe.Probe, outcome *probe.Outcome) string {
	const maxCommandLength = 1000
	var log strings.Builder
	if edits := describeEdits(p); edits != "" {
		fmt.Fprintf(&log, "# %s\n", edits)
	}
	for i, step := range outcome.Steps {
		command := p.Prepare
		if step.Role != probe.Prepare && i < len(p.Steps) {
			command = english.TruncateText(shell.FormatCommand(p.Steps[i].Args), maxCommandLength)
		}
		fmt.Fprintf(&log, "$ %s\n%s", command, step.Output)
		if !step.Status.OK() {
			fmt.Fprintf(&log, "# It %s.\n", step.Status)
		}
	}
	for _, job := range outcome.Jobs {
		for _, match := range job.Matches {
			fmt.Fprintf(&log, "# In the %s: %s\n", match.In, strings.TrimSpace(match.Line))
		}
	}
	if outcome.Untestable != "" {
		fmt.Fprintf(&log, "# %s\n", outcome.Untestable)
	}
	t, _ := pr.Toolchains.Get(p.Toolchain)
	return pr.expandForToolchain(t, log.String())
}

func describeEdits(p probe.Probe) string {
	edits := p.Edits
	var phrases []string
	addPhrase := func(prefix string, args ...string) {
		if text := strings.TrimSpace(strings.Join(args, " ")); text != "" {
			phrases = append(phrases, prefix+text)
		}
	}
	addPhrase("with ", p.Toolchain)
	addPhrase("at ", english.AbbreviateHash(p.Revision))
	addPhrase("at -", edits.Level)
	addPhrase("for ", edits.Arch)
	addPhrase("with ", slices.Concat(p.Env, edits.Add)...)
	addPhrase("without ", edits.Drop...)
	for _, flags := range edits.ProcessFlags {
		addPhrase("with ", append(slices.Clone(flags.Flags), "for", flags.Process.Target)...)
	}
	if len(edits.Only) > 0 {
		addPhrase("only ", "the processes that fail")
	}
	return strings.Join(phrases, ", ")
}
