package pluginhost

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/rbisect/rbisect/internal/wire"
	"github.com/rbisect/rbisect/plugins"
)

// errBadArgument marks an error caused by an invalid argument from the plugin.
var errBadArgument = errors.New("bad argument")

// checkCommits rejects names that git would parse as an option on its command line, or as two requests on its standard
// input.
func checkCommits(commits ...string) error {
	for _, commit := range commits {
		if strings.HasPrefix(commit, "-") || strings.ContainsFunc(commit, unicode.IsControl) {
			return fmt.Errorf("%w: %q cannot name a commit", errBadArgument, commit)
		}
	}
	return nil
}

func checkEdits(edits ...*wire.Edit) error {
	for _, edit := range edits {
		// A version contains a git object name, which is passed to git like a commit name.
		for _, version := range []string{edit.GetBefore(), edit.GetAfter()} {
			if checkCommits(strings.Split(version, " ")...) != nil {
				return fmt.Errorf("%w: %q is not a version of %s", errBadArgument, version, edit.GetFile())
			}
		}
		if start, end := edit.GetStart(), edit.GetEnd(); start < 0 || end < start {
			return fmt.Errorf("%w: %s has no lines from %d up to %d", errBadArgument, edit.GetFile(), start, end)
		}
	}
	return nil
}

func checkChange(change *wire.Change) error {
	if runCount := change.GetLimit().GetRuns(); runCount < plugins.NoLimit {
		return fmt.Errorf("%w: %d is not a valid limit on pass runs", errBadArgument, runCount)
	}
	for _, next := range change.GetHints().GetNext() {
		if err := checkChange(next); err != nil {
			return err
		}
	}
	return checkCommits(change.GetRevision())
}

// These variables list the valid values of a finding's fields, as defined in docs/report.md.
var (
	knownStatuses = []plugins.Status{
		"", plugins.Found, plugins.None, plugins.Inconclusive, plugins.NeverWorked, plugins.Ambiguous,
	}
	knownRoles    = []plugins.Role{plugins.Breaks, plugins.Required, plugins.Introduces}
	knownVerdicts = []plugins.Verdict{plugins.Good, plugins.Bad, plugins.Other, plugins.Untestable}
)

// checkFinding rejects a status, role or verdict that docs/report.md does not define. The error message has no subject,
// because the caller prefixes the plugin's name.
func checkFinding(finding plugins.Finding) error {
	if !slices.Contains(knownStatuses, finding.Status) {
		return fmt.Errorf("returned the unknown status %q", finding.Status)
	}
	if finding.Pass != nil && !slices.Contains(knownRoles, finding.Role) {
		return fmt.Errorf("returned the unknown role %q", finding.Role)
	}
	for _, verdict := range collectVerdicts(finding) {
		if !slices.Contains(knownVerdicts, verdict) {
			return fmt.Errorf("returned the unknown verdict %q", verdict)
		}
	}
	return nil
}

// collectVerdicts returns the verdicts in finding, except optional ones that are unset.
func collectVerdicts(finding plugins.Finding) []plugins.Verdict {
	var verdicts []plugins.Verdict
	if finding.Evidence != nil {
		verdicts = append(verdicts, finding.VerdictWithoutRun)
	}
	if finding.Commit != nil {
		verdicts = append(verdicts, finding.Before, finding.VerdictAfterRevert)
	}
	verdicts = slices.DeleteFunc(verdicts, func(verdict plugins.Verdict) bool { return verdict == "" })
	for _, point := range slices.Concat(finding.Points, finding.PointsBefore) {
		verdicts = append(verdicts, point.Verdict)
	}
	for _, repeat := range finding.Repeat {
		verdicts = append(verdicts, repeat.Verdict)
	}
	return verdicts
}
