package verdict

import (
	"fmt"
	"slices"

	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/plugins"
)

// A PatternSymptom is the presence of a forbidden regular expression in a text, or the absence of a required one. An
// empty Expression detects nothing.
type PatternSymptom struct {
	TextKind   probe.TextKind
	Expression string
	// Required is true if the failure is the absence of the pattern.
	Required bool
}

var textKinds = map[probe.TextKind]struct {
	name  string
	kind  plugins.Kind
	stage probe.Stage
}{
	probe.Asm:    {"the assembly", plugins.KindAsm, probe.StageBackEnd},
	probe.IR:     {"the IR", plugins.KindIR, probe.StageBackEnd},
	probe.Output: {"the output", plugins.KindOutput, probe.StageRun},
}

// ConfigureCapture implements Symptom.
func (p PatternSymptom) ConfigureCapture(capture *probe.CaptureOptions) {
	if p.Expression != "" {
		patterns := map[probe.TextKind]*[]string{
			probe.Asm: &capture.Asm, probe.IR: &capture.IR, probe.Output: &capture.Output,
		}[p.TextKind]
		*patterns = append(*patterns, p.Expression)
	}
}

// FindFailures implements Symptom.
func (p PatternSymptom) FindFailures(build Build) []Failure {
	if p.Expression == "" || build.SetupError != nil {
		return nil
	}
	text, matches := textKinds[p.TextKind], p.findMatches(build.Outcome)
	failure := Failure{Kind: text.kind, Stage: text.stage, Missing: p.Required}
	_, jobFailed := findFailedJob(build.Outcome)
	failure.requiresAllJobs = !jobFailed
	isFailure := len(matches) > 0 != p.Required
	failure.Problem.Message = fmt.Sprintf("%s has /%s/", text.name, p.Expression)
	if p.Required {
		failure.Problem.Message = fmt.Sprintf("%s lacks /%s/", text.name, p.Expression)
	} else if isFailure {
		failure.Problem.Excerpt = matches[0].Line
	}
	switch {
	case p.TextKind == probe.Output:
	case p.Required:
		failure.Processes = findProcessesWithoutMatch(build.Outcome, matches)
		isFailure = len(failure.Processes) > 0
	default:
		for _, match := range matches {
			failure.Processes = append(failure.Processes, match.Process)
		}
	}
	if !isFailure {
		return nil
	}
	return []Failure{failure}
}

func (p PatternSymptom) findMatches(outcome *probe.Outcome) []probe.Match {
	var matches []probe.Match
	for _, step := range outcome.Steps {
		matches = append(matches, step.Matches...)
	}
	for _, job := range outcome.Jobs {
		matches = append(matches, job.Matches...)
	}
	return slices.DeleteFunc(matches, func(m probe.Match) bool { return m.In != p.TextKind || m.Pattern != p.Expression })
}

// findProcessesWithoutMatch returns the processes of each GPU target whose code has no match. A pattern that matches
// the host code is assumed not to apply to GPUs.
func findProcessesWithoutMatch(outcome *probe.Outcome, matches []probe.Match) []probe.ProcessID {
	var inspectedIDs []probe.ProcessID
	for _, job := range outcome.Jobs {
		inspectedIDs = append(inspectedIDs, job.Inspected...)
	}
	hasMatch := func(target string) bool {
		return slices.ContainsFunc(matches, func(m probe.Match) bool { return m.Process.Target == target })
	}
	hasGPUTarget := slices.ContainsFunc(inspectedIDs, func(id probe.ProcessID) bool { return id.Target != probe.Host })
	return slices.DeleteFunc(inspectedIDs, func(id probe.ProcessID) bool {
		return hasMatch(probe.Host) || hasMatch(id.Target) || hasGPUTarget && id.Target == probe.Host
	})
}

// findFailedJob returns a compiler command of the build that failed. The build may still have succeeded, since the exit
// status of a pipeline is that of its last command.
func findFailedJob(outcome *probe.Outcome) (probe.Job, bool) {
	for _, job := range outcome.Jobs {
		if job.Role == probe.Build && job.HasFailed() {
			return job, true
		}
	}
	return probe.Job{}, false
}
