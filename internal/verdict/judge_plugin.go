package verdict

import (
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/plugins"
)

// PluginSymptom is the symptom that judge plugins report for a successful build, or for the steps after it.
type PluginSymptom struct{}

// ConfigureCapture implements Symptom.
func (PluginSymptom) ConfigureCapture(*probe.CaptureOptions) {}

// FindFailures implements Symptom.
func (PluginSymptom) FindFailures(build Build) []Failure {
	var failures []Failure
	for _, problem := range build.Outcome.JudgeProblems {
		failure := newFailure(problem, probe.ReproDir, nil)
		failure.Kind, failure.Stage = plugins.KindOutput, probe.StageRun
		failures = append(failures, failure)
	}
	return failures
}
