package cli

import (
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/internal/axes"
	"github.com/rbisect/rbisect/internal/base/secret"
	"github.com/rbisect/rbisect/internal/base/shell"
)

// formatResumeCommand returns the command that resumes a stopped run. With the cache, the same args suffice, since
// every completed trial is a cache hit. The command may be published, so it contains no credentials.
func formatResumeCommand(args []string, report *bisect.Report, usesCache bool) string {
	if goodCommit := findSoleLastGoodCommit(report); !usesCache && goodCommit != "" {
		return editCommandLine(args, []string{"--good"}, []string{"--good", goodCommit[:min(len(goodCommit), 12)]})
	}
	return editCommandLine(args, nil, nil)
}

// formatCompilerCommand returns the command that bisects the compiler's commits at a release boundary. It returns "" if
// report has no such boundary or already includes the compiler axis.
func formatCompilerCommand(args []string, report *bisect.Report) string {
	hasBoundary := func(failure bisect.Failure) bool {
		_, hasCompilerAxis := failure.Axes[axes.Compiler]
		release := failure.Axes[axes.Toolchain]
		boundaries := []string{release.FirstBad, release.FirstFixed}
		return !hasCompilerAxis && slices.ContainsFunc(boundaries, func(name string) bool {
			return name != "" && !slices.Contains(release.DefaultStandard, name)
		})
	}
	isRun := len(args) > 0 && args[0] == "run"
	if !isRun || report.Status != bisect.Reproduced || !slices.ContainsFunc(report.Failures, hasBoundary) {
		return ""
	}
	return editCommandLine(args, []string{"--axes", "--compiler-source", "--compiler-build"},
		[]string{"--axes", axes.Compiler, "--compiler-source", "CHECKOUT", "--compiler-build", "COMMAND"})
}

// editCommandLine returns the redacted command line args without removedFlags, which must take values, and with
// addedArgs.
func editCommandLine(args, removedFlags, addedArgs []string) string {
	dashIndex := slices.Index(args, "--")
	if dashIndex < 0 {
		dashIndex = len(args)
	}
	removedFlags = append(removedFlags, "--budget", "--cluster-token", "--cluster-worker-token")
	keptArgs := []string{"rbisect"}
	for i := 0; i < dashIndex; i++ {
		name, _, hasValue := strings.Cut(args[i], "=")
		if !slices.Contains(removedFlags, name) {
			keptArgs = append(keptArgs, stripFlagUserInfo(args[i]))
		} else if !hasValue {
			i++
		}
	}
	command, _ := newRedactor(args).RedactCommand(shell.JoinArgs(slices.Concat(keptArgs, addedArgs, args[dashIndex:])))
	return command
}

// stripFlagUserInfo removes the user-info from arg if arg is a URL, or a long flag whose value is a URL.
func stripFlagUserInfo(arg string) string {
	if urlArgument.MatchString(arg) {
		return secret.StripUserInfo(arg)
	}
	return arg
}

var urlArgument = regexp.MustCompile(`^(--[\w-]+=)?[\w+]+://`)

// findSoleLastGoodCommit returns the newest good commit of a report with one failure, or "".
func findSoleLastGoodCommit(report *bisect.Report) string {
	if len(report.Failures) != 1 || report.Failures[0].Axes[axes.Commit].Commit == nil {
		return ""
	}
	return report.Failures[0].Axes[axes.Commit].LastGood
}
