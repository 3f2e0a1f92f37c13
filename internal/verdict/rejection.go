package verdict

import (
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/plugins"
)

// A jobProgress is the number of processes that the job for product had started.
type jobProgress struct {
	outputPath   string
	processCount int
}

// findRejections returns the errors with which a tool rejected its command, or CMake rejected the project. It returns
// nil if the cause is a component missing from the machine or the toolchain.
func findRejections(outcome *probe.Outcome) []Failure {
	step, hasFailedStep := findFailedBuildStep(outcome)
	if !hasFailedStep || step.Status.TimedOut || outcome.Untestable != "" {
		return nil
	} else if step.Role == probe.Configure {
		return parseConfigureErrors(step.Output)
	}
	var found []Failure
	for _, job := range outcome.Jobs {
		for _, problem := range job.Problems() {
			if job.Role != probe.Build || !problem.IsSetUp() {
				continue
			} else if !problem.Rejected {
				return nil
			}
			failure := newFailure(problem, job.Dir, nil)
			failure.rejectedProgress = jobProgress{job.Product, max(1, len(job.Processes))}
			found = append(found, failure)
		}
	}
	return mergeDuplicates(found)
}

var (
	// cmakeError matches the heading of an error, and then its first paragraph, which is indented.
	cmakeError = regexp.MustCompile(`(?m)^CMake Error(?: at (.*:\d+) \(\w+\)| in .*)?:((?:.*\n)(?: +\S.*\n)*)`)
	// compilerCheck matches the CMake modules that test whether a compiler works.
	compilerCheck = regexp.MustCompile(`/Modules/CMake(Test|Determine)`)
)

func parseConfigureErrors(output string) []Failure {
	var found []Failure
	for _, match := range cmakeError.FindAllStringSubmatch(output+"\n", -1) {
		if compilerCheck.MatchString(match[1]) {
			return parseCompilerCheckErrors(output)
		}
		found = append(found, newFailure(probe.Problem{
			Message:   english.TruncateText(strings.Join(strings.Fields(match[2]), " "), 400),
			Locations: strings.Fields(strings.ReplaceAll(match[1], " ", "?")), Excerpt: strings.TrimSpace(match[0]),
		}, probe.ReproDir, nil))
	}
	return mergeDuplicates(found)
}

// parseCompilerCheckErrors returns the rejections of project flags that made CMake's compiler check fail.
func parseCompilerCheckErrors(output string) []Failure {
	var unindentedOutput strings.Builder
	for line := range strings.Lines(output) {
		unindentedOutput.WriteString(strings.TrimLeft(line, " \t"))
	}
	var found []Failure
	for _, problem := range family.ParseProblems(unindentedOutput.String()) {
		if !problem.Rejected {
			return nil
		}
		problem.Stage, problem.Excerpt = probe.StageSetUp, strings.SplitN(problem.Excerpt, "\n", 2)[0]
		found = append(found, newFailure(problem, probe.ReproDir, nil))
	}
	return mergeDuplicates(found)
}

// classifyRejection implements ClassifyBuild for a failure that is a rejection.
func (m FailureMatcher) classifyRejection(build Build) (_ plugins.Verdict, reason string) {
	step, hasFailedStep := findFailedBuildStep(build.Outcome)
	passedStage := !hasFailedStep || step.Role != probe.Configure
	if m.rejectedProgress.processCount > 0 {
		passedStage = !hasFailedStep || slices.ContainsFunc(build.Outcome.Jobs, func(job probe.Job) bool {
			return job.Product == m.rejectedProgress.outputPath && len(job.Processes) >= m.rejectedProgress.processCount &&
				!slices.ContainsFunc(job.Problems(), probe.Problem.IsSetUp)
		})
	}
	switch {
	case slices.ContainsFunc(build.Rejections, m.hasSameSignature):
		return plugins.Bad, ""
	case passedStage && findUntestableReason(build.Outcome) == nil:
		return plugins.Good, ""
	case len(build.Rejections) > 0:
		return plugins.Other, english.ExtractFirstLine(build.Rejections[0].Problem.Message)
	case len(build.Failures) > 0:
		return plugins.Other, english.ExtractFirstLine(build.Failures[0].Problem.Message)
	}
	return build.SetupError.toVerdict()
}
