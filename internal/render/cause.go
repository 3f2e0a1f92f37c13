package render

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/axes"
	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/plugins"
)

// listCauses returns the changes that cause the failure: a commit, a release, a pass or flags.
func (f failureReport) listCauses() []statement {
	if f.Metric != nil {
		return f.listMetricCauses()
	}
	return slices.Concat(
		describeCommitCause(f.Axes[axes.Commit]), f.describeCompilerCause(),
		describeReleaseCause(f.Axes[axes.Toolchain]),
		describePassCause(f.Axes[axes.Pass]), describeFlagsCause(f.Axes[axes.Flags]),
	)
}

// A commitInfo holds the fields of a commit that the report displays.
type commitInfo struct{ hash, subject, author, date, url string }

var httpURLPattern = regexp.MustCompile(`^https?://[\w.:/-]+$`)

func (c commitInfo) describeCommit(prefix string) statement {
	text := fmt.Sprintf(`%scommit %s "%s"`, prefix, english.AbbreviateHash(c.hash), english.TruncateText(c.subject, 100))
	if details := strings.Trim(english.TruncateText(c.author, 40)+", "+c.date, ", "); details != "" {
		text += " (" + details + ")"
	}
	// A saved report may be untrusted, so only an HTTP URL becomes a link.
	return statement{Text: text, Link: httpURLPattern.FindString(c.url)}
}

func newCommitInfo(finding plugins.Finding, hash string) commitInfo {
	return commitInfo{hash, finding.Subject, finding.Author, finding.Date, finding.URL}
}

func describeCommitCause(finding plugins.Finding) (statements []statement) {
	switch {
	case finding.Commit == nil:
		return nil
	case finding.Status == plugins.Ambiguous:
		return newStatements("one of %s: %s. The repro cannot be tested at the commits between them.",
			english.FormatCount(len(finding.Candidates), "commit"),
			english.JoinAnd(truncateList(shortenHashes(finding.Candidates), 5)))
	case finding.Status != plugins.Found:
		return nil
	case finding.Uncommitted:
		statements = newStatements("the uncommitted changes in the checkout")
	default:
		statements = []statement{newCommitInfo(finding, finding.FirstBad).describeCommit("")}
	}
	if submodule := finding.Submodule; submodule != nil {
		commit := commitInfo{hash: submodule.FirstBad, subject: submodule.Subject, date: submodule.Date}
		prefix := "It updates the submodule " + submodule.Path + ", which brings in "
		statements = append(statements, commit.describeCommit(prefix))
	}
	var files []string
	for _, hunk := range finding.Hunks {
		files = append(files, hunk.File)
	}
	if len(files) > 0 {
		statements = append(statements, newStatement("The failure comes from the change to %s.",
			english.JoinAnd(truncateList(slices.Compact(files), 3))))
	}
	if finding.AlsoCausedBy != "" {
		statements = append(statements, newStatement("The later commit %s causes the failure too.",
			english.AbbreviateHash(finding.AlsoCausedBy)))
	} else if finding.VerdictAfterRevert == plugins.Bad {
		statements = append(statements, newStatement("Reverting that change is not enough to fix the build."))
	}
	return statements
}

func shortenHashes(commits []string) (abbreviation []string) {
	for _, commit := range commits {
		abbreviation = append(abbreviation, english.AbbreviateHash(commit))
	}
	return abbreviation
}

func describeReleaseCause(finding plugins.Finding) (statements []statement) {
	switch newIn := english.JoinOr(finding.FirstBadCandidates); {
	case finding.FirstBad == "":
	case slices.Contains(finding.DefaultStandard, finding.FirstBad):
		statements = newStatements("the language standard, whose default changes in %s", newIn)
	default:
		statements = newStatements("a change in the toolchain: the failure is new in %s", newIn)
	}
	for _, commitRange := range finding.CommitRanges[:min(len(finding.CommitRanges), 3)] {
		statements = append(statements, statement{
			Text: fmt.Sprintf("%s went from %s to %s.", commitRange.Name,
				english.AbbreviateHash(commitRange.From), english.AbbreviateHash(commitRange.To)),
			Link: httpURLPattern.FindString(formatCompareURL(commitRange)),
		})
	}
	return statements
}

func formatCompareURL(commitRange plugins.CommitRange) string {
	return fmt.Sprintf("%s/compare/%.12s...%.12s",
		strings.TrimSuffix(commitRange.URL, ".git"), commitRange.From, commitRange.To)
}

// isOption reports whether pass is a gcc option, which has no associated source file or function.
func isOption(pass *plugins.Pass) bool { return strings.HasPrefix(pass.Name, "-") }

func describePassCause(finding plugins.Finding) []statement {
	switch pass := finding.Pass; {
	case pass == nil || pass.Role == plugins.Required:
		return nil
	case isOption(pass):
		return newStatements("the optimization %s", pass.Name)
	case pass.Index == 0:
		return newStatements("the LLVM pass %s%s", pass.Name, formatFunctionSuffix(pass))
	default:
		return newStatements("the LLVM pass %s%s (-opt-bisect-limit=%d)",
			pass.Name, formatFunctionSuffix(pass), pass.Index)
	}
}

// formatFunctionSuffix returns " on f()" for the function that pass ran on, or "" for a module pass.
func formatFunctionSuffix(pass *plugins.Pass) string {
	name := cmp.Or(pass.Function, pass.Unit)
	if name == "" || name == "[module]" {
		return ""
	}
	return " on " + shortenFunctionName(name)
}

var innermostListPattern = regexp.MustCompile(`<[^<>]*>|\([^()]*\)`)

// shortenFunctionName removes the template arguments and parameters from name if it is longer than maxLength.
func shortenFunctionName(name string) string {
	const maxLength = 50
	if len(name) <= maxLength {
		return name
	}
	abbreviation, isFunction := name, strings.Contains(name, "(")
	for previousName := ""; previousName != abbreviation; {
		previousName, abbreviation = abbreviation, innermostListPattern.ReplaceAllString(abbreviation, "")
	}
	tokens := strings.Fields(strings.TrimSuffix(abbreviation, " const"))
	if len(tokens) == 0 || !isFunction {
		return english.TruncateText(name, 2*maxLength)
	}
	return english.TruncateText(strings.TrimPrefix(tokens[len(tokens)-1], "::"), 2*maxLength) + "()"
}

func describeFlagsCause(finding plugins.Finding) []statement {
	var alternatives []string
	for _, set := range finding.SufficientFlagSets {
		alternatives = append(alternatives, english.JoinAnd(set))
	}
	switch {
	case len(alternatives) > 0:
		return newStatements("the options: the failure is brought about by %s", strings.Join(alternatives, ", or by "))
	case len(finding.Culprits) == 1:
		return newStatements("the option %s, without which the failure is gone", finding.Culprits[0])
	case len(finding.Culprits) > 1:
		return newStatements("the options %s together", english.JoinAnd(finding.Culprits))
	}
	return nil
}

// describeAge returns the oldest known failing commit, if no good commit was found.
func (f failureReport) describeAge() []statement {
	switch finding := f.Axes[axes.Commit]; {
	case finding.Commit == nil || finding.Status != plugins.NeverWorked:
		return nil
	case finding.Before == "":
		return []statement{newCommitInfo(finding, finding.FirstBad).describeCommit("fails since the first commit: ")}
	default:
		return []statement{newCommitInfo(finding, finding.FirstBad).describeCommit("fails at least since ")}
	}
}

// listFixes lists the branches and releases in which the failure is fixed.
func (f failureReport) listFixes() (statements []statement) {
	var unfixedBranches []string
	if commit := f.Axes[axes.Commit].Commit; commit != nil {
		for _, branch := range commit.Branches {
			switch {
			case branch.Verdict == plugins.Bad:
				unfixedBranches = append(unfixedBranches, branch.Name)
			case branch.FirstFixed != "":
				fix := commitInfo{branch.FirstFixed, branch.Subject, branch.Author, branch.Date, branch.URL}
				statements = append(statements, fix.describeCommit("on "+branch.Name+", by "))
			default:
				statements = append(statements, newStatement("on %s", branch.Name))
			}
		}
	}
	release := f.Axes[axes.Toolchain]
	switch goneIn := english.JoinOr(release.FirstFixedCandidates); {
	case release.FirstFixed == "":
	case slices.Contains(release.DefaultStandard, release.FirstFixed):
		statements = append(statements, newStatement(
			"not really: the language standard's default changes in %s, which hides it", goneIn))
	default:
		statements = append(statements, newStatement("the failure is gone in %s", goneIn))
	}
	statements = append(statements, f.listCompilerFixes()...)
	if len(unfixedBranches) > 0 {
		statements = append(statements, newStatement("not yet on %s", english.JoinOr(unfixedBranches)))
	}
	return statements
}

// describeFixCommit returns the fix for rbisect verify, in which the commit axis's finding describes that commit.
func (f failureReport) describeFixCommit() []statement {
	finding := f.Axes[axes.Commit]
	if finding.Commit != nil && finding.FirstFixed != "" && !finding.Uncommitted {
		return []statement{newCommitInfo(finding, finding.FirstFixed).describeCommit("")}
	}
	return nil
}
