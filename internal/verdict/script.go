package verdict

import (
	"strings"

	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/plugins"
)

// exitUntestable is the exit code with which a git bisect run script skips a commit.
const exitUntestable = 125

// ScriptSymptom is the symptom that the user's script reports, with the exit codes of git bisect run.
type ScriptSymptom struct{}

// ConfigureCapture implements Symptom.
func (ScriptSymptom) ConfigureCapture(*probe.CaptureOptions) {}

// FindFailures implements Symptom.
func (ScriptSymptom) FindFailures(build Build) []Failure {
	step, ran := build.Outcome.Step(probe.Script)
	switch {
	case ran && step.Status.TimedOut:
		return []Failure{newHangFailure(step, probe.StageRun, nil)}
	case !ran || step.Status.Exit == 0 || step.Status.Exit >= exitUntestable:
		return nil
	}
	problem := probe.Problem{Message: "the script " + step.Status.String(), Excerpt: extractLastLines(step.Output)}
	return []Failure{{Kind: plugins.KindScript, Stage: probe.StageRun, Problem: problem}}
}

func extractLastLines(output string) string {
	lines := strings.Split(strings.TrimSpace(output), "\n")
	return strings.Join(lines[max(0, len(lines)-6):], "\n")
}
