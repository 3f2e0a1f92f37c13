package verdict

import (
	"slices"

	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/verdict/sampling"
)

// A BuildRecord holds the raw data of one build, before analysis.
type BuildRecord struct {
	Probe   probe.Probe
	Outcome *probe.Outcome
	// Reference is the outcome of the same probe at -O0. It is required only if WrongRun.NeedsReference is true.
	Reference *probe.Outcome
	// IsolatedOutcome is the outcome of running only the process that FindSuspectedHang returns. If it is nil, that
	// process does not count as a hang.
	IsolatedOutcome *probe.Outcome
	Sources         SourceComparison
	// SampledEstimate is the estimate of a noisy metric from repeated runs. If it is zero, the metric is not evaluated.
	SampledEstimate sampling.Estimate
}

// A Build is the analysis of a BuildRecord. It is independent of the failure being bisected.
type Build struct {
	BuildRecord
	// Failures lists all failures of the build, except setup errors.
	Failures []Failure
	// SetupError is the reason that the build did not complete, or nil. It is also set if a failure stopped the build.
	SetupError *SetupError
	// Rejections lists the driver or CMake errors that caused SetupError. They count as failures, not as setup errors,
	// if another toolchain or commit does not report them.
	Rejections  []Failure
	Measurement Measurement
}

// IsSameFailure reports whether candidate, a failure of b, is the failure baseline.
func (b Build) IsSameFailure(baseline, candidate Failure) bool {
	return b.Sources.isSameFailure(baseline, candidate)
}

// A Symptom detects failures in a build whose compilers all succeed. To add one, implement this interface in a new
// file, and add it to the list of symptoms that the baseline creates from the settings.
type Symptom interface {
	// ConfigureCapture adds the data that the symptom needs to the capture options of a probe.
	ConfigureCapture(capture *probe.CaptureOptions)
	// FindFailures detects the symptom in a build whose build steps succeeded. build has no failures yet.
	FindFailures(build Build) []Failure
}

// AnalyzeBuild finds the failures in record. It always detects errors, crashes and hangs, and evaluates symptoms if
// there are none.
func AnalyzeBuild(record BuildRecord, symptoms []Symptom) Build {
	var capture probe.CaptureOptions
	for _, symptom := range symptoms {
		symptom.ConfigureCapture(&capture)
	}
	build := Build{
		BuildRecord: record, SetupError: findSetupError(record, capture), Rejections: findRejections(record.Outcome),
	}
	var found []Failure
	step, hasFailedStep := findFailedBuildStep(record.Outcome)
	if hasFailedStep {
		found = findCompilerFailures(record, step)
	}
	for _, symptom := range symptoms {
		// Kernel metrics are available after device code generation, even if the host code then fails to compile.
		m, isMetric := symptom.(MetricSymptom)
		if isMetric && (build.SetupError == nil || len(found) > 0 && hasFailedStep && !m.IsNoisy()) {
			build.Measurement = m.measureBuild(record)
			found = append(m.FindFailures(build), found...)
		} else if !hasFailedStep {
			found = append(found, symptom.FindFailures(build)...)
		}
	}
	build.Failures = mergeDuplicates(found)
	return build
}

// findFailedBuildStep returns the first build step that failed. A successful build may ignore compilers that fail.
func findFailedBuildStep(outcome *probe.Outcome) (probe.StepResult, bool) {
	i := slices.IndexFunc(outcome.Steps, func(step probe.StepResult) bool {
		return (step.Role == probe.Build || step.Role == probe.Configure) && !step.Status.OK()
	})
	if i < 0 {
		return probe.StepResult{}, false
	}
	return outcome.Steps[i], true
}

// findCompilerFailures returns the errors, crashes and hangs that caused step to fail.
func findCompilerFailures(record BuildRecord, step probe.StepResult) []Failure {
	outcome := record.Outcome
	if step.Role == probe.Configure || outcome.Untestable != "" {
		return nil
	}
	var failures []Failure
	anyJobFailed := false
	for _, job := range outcome.Jobs {
		if job.Role == probe.Build && job.HasFailed() {
			anyJobFailed, failures = true, append(failures, findJobFailures(job, step, record)...)
		}
	}
	switch {
	case anyJobFailed:
	case step.Status.TimedOut && len(outcome.Jobs) == 0:
		failures = append(failures, newHangFailure(step, probe.StageLink, nil)) // the process that timed out is unknown
	case step.Status.TimedOut:
	case len(outcome.JudgeProblems) > 0:
		for _, problem := range outcome.JudgeProblems {
			failures = append(failures, newFailure(problem, probe.ReproDir, nil))
		}
	default:
		// The build may use a compiler that has no wrapper.
		for _, problem := range family.ParseProblems(step.Output) {
			if !problem.IsSetUp() && (len(problem.Locations) > 0 || problem.Stage != probe.StageFrontEnd) {
				failure := newFailure(problem, probe.ReproDir, nil)
				failure.Unwrapped = true
				failures = append(failures, failure)
			}
		}
	}
	return failures
}

func findJobFailures(job probe.Job, step probe.StepResult, record BuildRecord) []Failure {
	// A setup error in one process invalidates the other diagnostics of the job.
	if slices.ContainsFunc(job.Problems(), probe.Problem.IsSetUp) {
		return nil
	}
	var failures []Failure
	for _, process := range job.Processes {
		for _, problem := range process.Problems {
			failure := newFailure(problem, job.Dir, []probe.ProcessID{job.FindOwner(process)})
			failure.beforeCodeGeneration = process.EmitsBitcode
			failures = append(failures, failure)
		}
	}
	return append(failures, findHang(job, step, record)...)
}
