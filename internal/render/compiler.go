package render

import (
	"fmt"

	"github.com/rbisect/rbisect/internal/axes"
	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/plugins"
)

// describeCompilerCause returns the compiler commit that introduced the failure.
func (f failureReport) describeCompilerCause() []statement {
	switch finding := f.Axes[axes.Compiler]; {
	case finding.Commit == nil || len(finding.Candidates) == 0:
		return nil
	case finding.Status == plugins.Found && finding.FirstBad != "":
		return []statement{newCommitInfo(finding, finding.FirstBad).describeCommit("the compiler's ")}
	case finding.Status == plugins.Ambiguous:
		return newStatements("%s. The commits between them do not build, or cannot be tested.",
			formatCompilerCandidates(finding.Candidates))
	}
	return nil
}

func formatCompilerCandidates(commits []string) string {
	return fmt.Sprintf("one of %s of the compiler: %s",
		english.FormatCount(len(commits), "commit"), english.JoinAnd(truncateList(shortenHashes(commits), 5)))
}

// listCompilerFixes returns the compiler commits that fixed the failure.
func (f failureReport) listCompilerFixes() (statements []statement) {
	finding := f.Axes[axes.Compiler]
	if finding.Commit == nil {
		return nil
	}
	for _, branch := range finding.Branches {
		if branch.FirstFixed == "" {
			statements = append(statements, newStatement("in %s, by %s",
				branch.Name, formatCompilerCandidates(branch.Candidates)))
		} else {
			commit := commitInfo{branch.FirstFixed, branch.Subject, branch.Author, branch.Date, branch.URL}
			statements = append(statements, commit.describeCommit("in "+branch.Name+", by the compiler's "))
		}
	}
	return statements
}

// listSuspects lists the most probable compiler commits, with a warning that they are untested.
func (f failureReport) listSuspects() (statements []statement) {
	suspects := f.Axes[axes.Compiler].Suspects
	if len(suspects) == 0 {
		return nil
	}
	verb := "caused"
	if suspects[0].Fix {
		verb = "fixed"
	}
	statements = newStatements("Guessed from the symptoms, and not tested. "+
		"These commits of the compiler may have %s the failure:", verb)
	for _, line := range formatSuspects(suspects[:min(len(suspects), 3)]) {
		statements = append(statements, statement{Text: line})
	}
	return statements
}

func formatSuspects(suspects []plugins.Suspect) (lines []string) {
	for _, suspect := range suspects {
		lines = append(lines, fmt.Sprintf(`%s "%s": %s`,
			english.AbbreviateHash(suspect.Commit), english.TruncateText(suspect.Subject, 80), suspect.Reason))
	}
	return lines
}
