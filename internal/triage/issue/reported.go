package issue

import (
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/verdict/signature"
)

// genericCrashMessage is the Message of the problem that represents a pasted stack dump.
const genericCrashMessage = "a crash of the compiler"

// parseProblems parses the errors and crashes in pasted output.
func parseProblems(output string) []probe.Problem {
	var trimmedOutput strings.Builder
	for line := range strings.SplitSeq(output, "\n") {
		trimmedOutput.WriteString(strings.TrimSpace(line) + "\n")
	}
	problems := family.ParseProblems(strings.TrimSuffix(trimmedOutput.String(), "\n"))
	if strings.Contains(output, "Stack dump:") || strings.Contains(output, "PLEASE submit a bug report") ||
		crashCommand.MatchString(output) {
		problems = append(problems, probe.Problem{Message: genericCrashMessage, Crash: true})
	}
	return problems
}

// IsReported reports whether message matches a problem in d.Reported. Diagnostics vary between releases and reporters
// truncate them, so 75% of the tokens of the shorter message must match.
func (d Draft) IsReported(message string) bool {
	actualTokens := strings.Fields(signature.ComputeFromMessage(message))
	return slices.ContainsFunc(d.Reported, func(p probe.Problem) bool {
		reportedTokens := strings.Fields(signature.ComputeFromMessage(p.Message))
		isAbsent := func(token string) bool { return !slices.Contains(actualTokens, token) }
		sharedCount := len(slices.DeleteFunc(slices.Clone(reportedTokens), isAbsent))
		return sharedCount > 0 && 4*sharedCount >= 3*min(len(reportedTokens), len(actualTokens))
	})
}

var (
	dumpedPass       = regexp.MustCompile(`Running pass ['"]([^'"(]+)['"] on (?:function|loop)`)
	backEndMarkers   = regexp.MustCompile(`Running pass |\d\.\s+(Optimizer|Code generation)`)
	frontEndMarkers  = regexp.MustCompile(`parser at|current parser token|LLVM IR generation of|instantiating function`)
	verifierKeywords = regexp.MustCompile(`(?i)broken (module|function)|\bverif|does not dominate`)
)

// IsReportedCrash reports whether crash is the crash in the report. An input may crash an old release for an unrelated
// reason, so crash must be consistent with the reported message, pass and stage.
func (d Draft) IsReportedCrash(crash probe.Problem) bool {
	hasMessage := func(p probe.Problem) bool { return p.Crash && p.Message != genericCrashMessage }
	passes := dumpedPass.FindAllStringSubmatch(d.text, -1)
	namesPass := func(text string) bool {
		return slices.ContainsFunc(findPasses(text), func(pass string) bool { return isSamePass(pass, crash.Pass) })
	}
	isDumpedPass := func(match []string) bool { return isSamePass(match[1], crash.Pass) }
	switch {
	case crash.Signal == "" && (d.IsReported(crash.Message) || strings.Contains(d.text, crash.Message)):
		return true
	case crash.Signal == "" && strings.HasPrefix(crash.Message, "Broken"):
		return verifierKeywords.MatchString(d.text) // a build with assertions runs the verifier earlier
	case d.Symptom == Assertion:
		// Without assertions, the compiler continues, and may crash later in the same pass.
		return crash.Signal != "" && (slices.ContainsFunc(passes, isDumpedPass) || namesPass(d.title))
	case slices.ContainsFunc(d.Reported, hasMessage):
		return false
	case len(d.Reported) > 0 && crash.Signal == "":
		return false // the pasted crash had no message
	case len(passes) > 0 && crash.Pass != "":
		return slices.ContainsFunc(passes, isDumpedPass)
	case backEndMarkers.MatchString(d.text):
		return crash.Stage == probe.StageBackEnd
	case frontEndMarkers.MatchString(d.text):
		return crash.Stage == probe.StageFrontEnd || crash.Phase == ""
	}
	return true
}

// NeedsVerifier reports whether the reported crash is an error from LLVM's verifier.
func (d Draft) NeedsVerifier() bool { return verifierKeywords.MatchString(d.text) }
