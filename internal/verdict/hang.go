package verdict

import (
	"fmt"

	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/plugins"
)

// A step that times out has a hang only if one process consumed the timeout. A build of many files may just be slow.

// consumedTimeout reports whether the last process of an unfinished job ran for 90% of step.Timeout, or for 50%
// if job.NeedsBuild is true.
func consumedTimeout(job probe.Job, step probe.StepResult) bool {
	if job.NeedsBuild {
		return job.StallDuration >= step.Timeout/2 // the job cannot be rerun in isolation, so the threshold is lower
	}
	return job.StallDuration >= step.Timeout/10*9
}

// FindSuspectedHang returns the job whose current process had run longest when its step timed out, if that duration is
// inconclusive. BuildRecord.IsolatedOutcome, the outcome of running only that process, then decides.
func FindSuspectedHang(outcome *probe.Outcome) (suspectedJob probe.Job, found bool) {
	step, _ := findFailedBuildStep(outcome)
	for _, job := range outcome.Jobs {
		switch {
		case !job.Unfinished || job.Role != probe.Build || !step.Status.TimedOut:
		case consumedTimeout(job, step):
			return probe.Job{}, false
		case !job.NeedsBuild && job.StallDuration >= suspectedJob.StallDuration:
			suspectedJob, found = job, true
		}
	}
	return suspectedJob, found
}

// findHang returns the hang of an unfinished job, if it has one.
func findHang(job probe.Job, step probe.StepResult, record BuildRecord) []Failure {
	hangsInIsolation := record.IsolatedOutcome != nil && record.IsolatedOutcome.TimedOut() &&
		len(record.IsolatedOutcome.Jobs) > 0 &&
		record.IsolatedOutcome.Jobs[0].Product == job.Product
	switch lastProcess := job.CurrentProcess(); {
	case !job.Unfinished || !consumedTimeout(job, step) && !hangsInIsolation:
		return nil
	case lastProcess == nil:
		return []Failure{newHangFailure(step, probe.StageFrontEnd, nil)}
	default:
		failure := newHangFailure(step, max(lastProcess.Reached, probe.StageBackEnd),
			[]probe.ProcessID{job.FindOwner(*lastProcess)})
		failure.beforeCodeGeneration = lastProcess.EmitsBitcode
		return []Failure{failure}
	}
}

func newHangFailure(step probe.StepResult, stage probe.Stage, processes []probe.ProcessID) Failure {
	subject := "the compiler"
	if processes == nil {
		subject = "the " + string(step.Role)
	}
	problem := probe.Problem{Message: fmt.Sprintf("%s does not finish in %s", subject, step.Timeout), Fatal: true}
	return Failure{Kind: plugins.KindHang, Stage: stage, Problem: problem, Processes: processes}
}
