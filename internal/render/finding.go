package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/plugins"
)

// formatResult returns the main result of finding.
func formatResult(finding plugins.Finding) []string {
	switch {
	case len(finding.Points) > 0:
		return formatPoints(finding)
	case finding.Pass != nil:
		return formatPass(finding.Pass)
	case finding.Commit != nil && len(finding.Candidates) > 0:
		return formatCommit(finding)
	case len(finding.Culprits) > 0:
		return []string{"to blame: " + strings.Join(finding.Culprits, " ")}
	case finding.Status == plugins.None:
		return []string{"none is to blame"}
	case finding.Stopped:
		return []string{"stopped before the end"}
	case finding.Status != "":
		return []string{string(finding.Status)}
	}
	return []string{finding.Summary}
}

// formatDetails returns the evidence and the notes of finding.
func formatDetails(finding plugins.Finding) (lines []string) {
	if finding.Commit != nil {
		lines = append(formatCommitDetails(finding.Commit), formatBranches(finding.Branches)...)
	}
	for _, line := range formatSuspects(finding.Suspects) {
		lines = append(lines, "Suspect: "+line)
	}
	for _, commitRange := range finding.CommitRanges {
		lines = append(lines, commitRange.Name+": "+formatCompareURL(commitRange))
	}
	if finding.Evidence != nil {
		lines = append(lines, formatEvidence(finding.Evidence)...)
	}
	if finding.Confidence > 0 {
		lines = append(
			lines,
			fmt.Sprintf("The failure is flaky. The confidence in this finding is %.1f%%.", 100*finding.Confidence),
		)
	}
	return append(lines, finding.Notes...)
}

func formatPoints(finding plugins.Finding) []string {
	line := formatVerdictGroups(finding.Points, len(finding.Points))
	if pointsBefore := finding.PointsBefore; len(pointsBefore) > 0 {
		return []string{"Without the fix, " + formatVerdictGroups(pointsBefore, len(pointsBefore)), "With the fix, " + line}
	}
	return []string{line}
}

var roleFormats = map[plugins.Role]string{
	plugins.Breaks:     "The failure appears once %s has run",
	plugins.Required:   "The failure goes away once %s has run",
	plugins.Introduces: "The pattern first appears once %s has run",
	plugins.Slow:       "Most of the time goes in %s",
}

func formatPass(pass *plugins.Pass) []string {
	description, level := fmt.Sprintf(cmp.Or(roleFormats[pass.Role], "%s has run"), pass.Name), ""
	if pass.Level != "" {
		level = " at -" + pass.Level
	}
	if isOption(pass) || pass.Unit == "" && pass.Index == 0 && pass.Role != plugins.Introduces {
		return []string{description + level + "."}
	}
	description += " on " + english.TruncateText(strings.Replace(pass.Unit, "[module]", "the whole module", 1), 200)
	if pass.Function != "" && !strings.Contains(pass.Unit, pass.Function) {
		description += ", where it changes " + english.TruncateText(pass.Function, 200)
	}
	location := "the compile of " + pass.Source + " for " + pass.Target + level + "."
	if pass.Index > 0 {
		return []string{
			description + ".", fmt.Sprintf("That is pass run %d of %d in %s", pass.Index, pass.Total, location),
		}
	}
	return []string{description + ".", "That is in " + location}
}

func formatEvidence(evidence *plugins.Evidence) []string {
	var lines []string
	if evidence.Diff != "" {
		lines = append([]string{"What the pass does to the IR:"}, formatDiff(evidence.Diff)...)
	}
	for _, command := range []struct{ text, heading string }{
		{evidence.Reproducer, "With LLVM's tools alone:"}, {evidence.Reduced, "On reduced IR:"},
	} {
		if command.text != "" {
			lines = append(lines, command.heading, diffIndent+command.text)
		}
	}
	if evidence.VerdictWithoutRun != "" {
		lines = append(lines,
			"With only this pass run skipped, the build "+english.DescribeVerdict(evidence.VerdictWithoutRun)+".")
	}
	for _, field := range []struct{ value, format string }{
		{evidence.IRBefore, "IR before: %s"}, {evidence.IRAfter, "IR after: %s"},
		{evidence.InvalidAfter, "The code is first invalid after %s."}, {evidence.Invalid, "The verifier says: %s"},
		{evidence.Sanitizers, "UBSan and ASan: %s"},
	} {
		if field.value != "" {
			lines = append(lines, fmt.Sprintf(field.format, field.value))
		}
	}
	return lines
}

// diffIndent precedes each line of code or of a command, and prevents it from being wrapped.
const diffIndent = "  "

// formatDiff returns the first maxLines lines of diff. The JSON report has the full diff.
func formatDiff(diff string) []string {
	const maxLines = 30
	var lines []string
	allLines := slices.Collect(strings.Lines(diff))
	for _, line := range allLines[:min(maxLines, len(allLines))] {
		lines = append(lines, diffIndent+english.TruncateText(strings.TrimSuffix(line, "\n"), 200))
	}
	if len(allLines) > maxLines {
		lines = append(lines, fmt.Sprintf("%s[%s more]", diffIndent, english.FormatCount(len(allLines)-maxLines, "line")))
	}
	return lines
}

func formatCommit(finding plugins.Finding) []string {
	commit := finding.FirstBad
	if commit == "" && len(finding.Branches) == 0 {
		commit = finding.FirstFixed // in rbisect verify, the finding describes the fix
	}
	if commit == "" {
		return []string{"It is " + formatCandidates(finding.Candidates) + "."}
	}
	lines := []string{commit, strings.TrimSpace(finding.Date + " " + finding.Subject)}
	if finding.Before != "" {
		lines = append(lines, "The commit before it "+english.DescribeVerdict(finding.Before)+".")
	}
	return lines
}

func formatCandidates(commits []string) string {
	return "one of " + english.JoinAnd(truncateList(shortenHashes(commits), 12))
}

func formatBranches(branches []plugins.BranchResult) (lines []string) {
	for _, branch := range branches {
		switch tip := english.AbbreviateHash(branch.Tip); {
		case branch.Verdict == plugins.Bad:
			lines = append(lines, fmt.Sprintf("Not fixed on %s, whose newest commit here is %s.", branch.Name, tip))
		case branch.FirstFixed != "":
			lines = append(lines, fmt.Sprintf("Fixed on %s by %s", branch.Name, branch.FirstFixed),
				branch.Date+" "+branch.Subject)
		case len(branch.Candidates) > 0:
			lines = append(lines, fmt.Sprintf("Fixed on %s by %s.", branch.Name, formatCandidates(branch.Candidates)))
		default:
			lines = append(lines, fmt.Sprintf("Fixed on %s, at %s or before.", branch.Name, tip))
		}
	}
	return lines
}

func formatCommitDetails(commit *plugins.Commit) []string {
	var lines []string
	if submodule := commit.Submodule; submodule != nil {
		lines = append(
			lines,
			fmt.Sprintf("In the submodule %s: %s", submodule.Path, submodule.FirstBad),
			submodule.Date+" "+submodule.Subject,
		)
	}
	for _, hunk := range commit.Hunks {
		lines = append(append(lines, "Its change to "+hunk.File+":"), formatDiff(hunk.Patch)...)
	}
	switch commit.VerdictAfterRevert {
	case plugins.Good:
		lines = append(lines, "With this change reverted, the failing revision is good.")
	case plugins.Bad:
		lines = append(lines, "With this change reverted, the failing revision is still bad.")
	default:
	}
	return lines
}
