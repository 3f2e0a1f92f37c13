package verdict_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/plugins"
)

// newProcess returns a process whose id has the form "FILE TARGET".
func newProcess(id string, reachedStage probe.Stage, problems ...probe.Problem) probe.Process {
	file, target, _ := strings.Cut(id, " ")
	return probe.Process{Source: file, File: file, Target: target, Reached: reachedStage, Problems: problems}
}

func newSuccess(id string) probe.Process { return newProcess(id, probe.StageBackEnd) }

func newFrontEnd(id string, messages ...string) probe.Process {
	return newFailingProcess(id, probe.StageFrontEnd, messages)
}
func newBackEnd(id string, messages ...string) probe.Process {
	return newFailingProcess(id, probe.StageBackEnd, messages)
}

// newFailingProcess takes each message as "TEXT" or "TEXT @LOCATION".
func newFailingProcess(id string, stage probe.Stage, messages []string) probe.Process {
	p := newProcess(id, max(stage, probe.StageFrontEnd))
	for _, message := range messages {
		text, location, _ := strings.Cut(message, " @")
		p.Problems = append(p.Problems, probe.Problem{Message: text, Stage: stage, Locations: strings.Fields(location)})
	}
	return p
}

func newLinker(messages ...string) probe.Process {
	p := newFailingProcess(" host", probe.StageLink, messages)
	p.Program = "ld"
	return p
}

func newCrash(id string, reachedStage probe.Stage) probe.Process {
	return newProcess(id, reachedStage,
		probe.Problem{Message: "crashed", Stage: probe.StageBackEnd, Crash: true, Fatal: true})
}

func newJob(processes ...probe.Process) probe.Job {
	j := probe.Job{Role: probe.Build, Name: "clang", Product: "a.out", Processes: processes}
	if len(j.Problems()) > 0 {
		j.Status.Exit = 1
	}
	return j
}

// newOutcome returns the outcome of one build step, which fails if one of jobs does.
func newOutcome(jobs ...probe.Job) *probe.Outcome {
	step := probe.StepResult{Role: probe.Build, Timeout: time.Minute}
	for _, j := range jobs {
		if j.Unfinished {
			step.Status = proc.Status{TimedOut: true}
		} else if j.HasFailed() && step.Status.OK() {
			step.Status.Exit = 1
		}
	}
	return &probe.Outcome{Steps: []probe.StepResult{step}, Jobs: jobs}
}

func newHang(processes ...probe.Process) *probe.Outcome {
	j := newJob(processes...)
	j.Unfinished, j.StallDuration = true, time.Minute
	return newOutcome(j)
}

func appendSteps(outcome *probe.Outcome, steps ...probe.StepResult) *probe.Outcome {
	outcome.Steps = append(outcome.Steps, steps...)
	return outcome
}

func newStep(role probe.Role, exitCode int, output string) probe.StepResult {
	return probe.StepResult{
		Role: role, Status: proc.Status{Exit: exitCode}, Output: output, Stdout: output, Digest: probe.ComputeDigest(output),
	}
}

// classifyRecord returns the verdict of record for the first failure of baseline.
func classifyRecord(
	t *testing.T, baseline *probe.Outcome, record verdict.BuildRecord, symptoms ...verdict.Symptom,
) plugins.Verdict {
	t.Helper()
	failures := verdict.AnalyzeBuild(verdict.BuildRecord{Outcome: baseline}, symptoms).Failures
	if len(failures) == 0 {
		t.Fatal("the baseline has no failure")
	}
	actual, reason := verdict.FailureMatcher{
		Failure: failures[0], BaselineFailures: failures,
	}.ClassifyBuild(verdict.AnalyzeBuild(record, symptoms))
	if (reason == "") != (actual == plugins.Good || actual == plugins.Bad) {
		t.Errorf("%s has the reason %q", actual, reason)
	}
	return actual
}

const (
	good, bad         = plugins.Good, plugins.Bad
	other, untestable = plugins.Other, plugins.Untestable
)

func TestVerdictsOnCompilerFailures(t *testing.T) {
	inBackEnd := newOutcome(newJob(newBackEnd("a.c host", "original")))
	inFrontEnd := newOutcome(newJob(newFrontEnd("a.c host", "original")))
	onHost := newOutcome(newJob(newSuccess("a.hip gfx90a"), newFrontEnd("a.hip host", "original")))
	onGPU := newOutcome(newJob(newBackEnd("a.hip gfx90a", "original")))
	inLink := newOutcome(newJob(newSuccess("a.c host"), newLinker("undefined symbol: f")))
	setUp := newJob(newFailingProcess("a.c host", probe.StageSetUp, []string{"unknown target CPU"}))

	for name, c := range map[string]struct {
		baseline, trial *probe.Outcome
		expected        plugins.Verdict
	}{
		"it recurs":                 {inBackEnd, newOutcome(newJob(newBackEnd("a.c host", "new", "original"))), bad},
		"it recurs in another file": {inBackEnd, newOutcome(newJob(newBackEnd("b.c host", "original"))), bad},
		"the build succeeds":        {inBackEnd, newOutcome(newJob(newSuccess("a.c host"))), good},
		"an earlier stage fails":    {inBackEnd, newOutcome(newJob(newFrontEnd("a.c host", "new"))), other},
		"the same stage fails":      {inBackEnd, newOutcome(newJob(newBackEnd("a.c host", "new"))), other},
		"a later stage fails":       {inFrontEnd, newOutcome(newJob(newBackEnd("a.c host", "new"))), good},
		"the link fails":            {inBackEnd, newOutcome(newJob(newSuccess("a.c host"), newLinker("new"))), good},
		"a crash after its stage":   {inFrontEnd, newOutcome(newJob(newCrash("a.c host", probe.StageBackEnd))), good},
		"a crash that may be in its stage": {
			inFrontEnd, newOutcome(newJob(newCrash("a.c host", probe.StageFrontEnd))), other,
		},
		"a hang":               {inBackEnd, newHang(newSuccess("a.c host")), other},
		"the hang":             {newHang(newSuccess("a.c host")), newHang(newSuccess("a.c host")), bad},
		"a setup error":        {inBackEnd, newOutcome(setUp), untestable},
		"the probe cannot run": {inBackEnd, &probe.Outcome{Untestable: "--prepare failed"}, untestable},
		"another file fails after it": {
			inBackEnd, newOutcome(newJob(newSuccess("a.c host")), newJob(newFrontEnd("b.c host", "new"))), good,
		},
		"another file stops the build":     {inBackEnd, newOutcome(newJob(newFrontEnd("b.c host", "new"))), other},
		"a GPU error masks the host":       {onHost, newOutcome(newJob(newBackEnd("a.hip gfx90a", "new"))), other},
		"another GPU is built":             {onGPU, newOutcome(newJob(newSuccess("a.hip gfx942"), newLinker("new"))), good},
		"a compile error prevents linking": {inLink, newOutcome(newJob(newBackEnd("a.c host", "new"))), other},
		"another baseline failure remains": {
			newOutcome(newJob(newBackEnd("a.c host", "original", "second"))),
			newOutcome(newJob(newBackEnd("a.c host", "second"))), good,
		},
	} {
		if actual := classifyRecord(t, c.baseline, verdict.BuildRecord{Outcome: c.trial}); actual != c.expected {
			t.Errorf("%s: got %s, expected %s", name, actual, c.expected)
		}
	}
}

func TestVerdictsOnRunsAndScripts(t *testing.T) {
	newRunOutcome := func(exitCode int, output string) *probe.Outcome {
		return appendSteps(newOutcome(), newStep(probe.Run, exitCode, output))
	}
	newScriptOutcome := func(exitCode int) *probe.Outcome {
		return appendSteps(newOutcome(), newStep(probe.Script, exitCode, ""))
	}
	symptoms := []verdict.Symptom{
		verdict.ScriptSymptom{}, verdict.WrongRun{Digest: probe.ComputeDigest("right"), Text: "right", FromO0: true},
	}
	for name, c := range map[string]struct {
		baseline, trial, reference *probe.Outcome
		expected                   plugins.Verdict
	}{
		"the expected output":      {newRunOutcome(1, ""), newRunOutcome(0, "right \n\n"), nil, good},
		"all failed runs match":    {newRunOutcome(1, ""), newRunOutcome(0, "wrong"), newRunOutcome(0, "right"), bad},
		"-O0 prints the same here": {newRunOutcome(1, ""), newRunOutcome(0, "new"), newRunOutcome(0, "new"), good},
		"-O0 does not build here": {
			newRunOutcome(1, ""), newRunOutcome(0, "new"), newOutcome(newJob(newBackEnd("a.c host", "new"))), other,
		},
		"-O0 crashes here": {newRunOutcome(1, ""), newRunOutcome(0, "new"), newRunOutcome(1, ""), other},
		"the program does not start": {
			newRunOutcome(1, ""), newRunOutcome(127, "sh: ./a.out: not found"), nil, untestable,
		},
		"the program does not build": {
			newRunOutcome(1, ""), newOutcome(newJob(newFrontEnd("a.c host", "new"))), nil, other,
		},
		"the script exits with 0":       {newScriptOutcome(1), newScriptOutcome(0), nil, good},
		"any code of a bad script":      {newScriptOutcome(1), newScriptOutcome(124), nil, bad},
		"the script exits with 125":     {newScriptOutcome(1), newScriptOutcome(125), nil, untestable},
		"a failed run skips the script": {newScriptOutcome(1), newRunOutcome(1, ""), nil, other},
	} {
		record := verdict.BuildRecord{Outcome: c.trial, Reference: c.reference}
		if actual := classifyRecord(t, c.baseline, record, symptoms...); actual != c.expected {
			t.Errorf("%s: got %s, expected %s", name, actual, c.expected)
		}
	}
}

func TestVerdictsOnPatterns(t *testing.T) {
	// newInspectedBuild returns a build for two GPUs and the host, in which the code of matchingTargets has the
	// pattern.
	newInspectedBuild := func(matchingTargets ...string) *probe.Outcome {
		j := newJob(newSuccess("a.hip gfx90a"), newSuccess("a.hip gfx942"), newSuccess("a.hip host"))
		for _, p := range j.Processes {
			j.Inspected = append(j.Inspected, j.IdentifyProcess(p))
			if slices.Contains(matchingTargets, p.Target) {
				j.Matches = append(j.Matches, probe.Match{In: probe.Asm, Pattern: "mfma", Process: j.IdentifyProcess(p)})
			}
		}
		return newOutcome(j)
	}
	for name, c := range map[string]struct {
		isRequired bool
		trial      *probe.Outcome
		expected   plugins.Verdict
	}{
		"pattern present":       {false, newInspectedBuild("gfx942"), bad},
		"pattern absent":        {false, newInspectedBuild(), good},
		"no code was inspected": {false, newOutcome(newJob(newSuccess("a.hip host"))), untestable},
		"the build fails":       {false, newOutcome(newJob(newSuccess("a.hip gfx90a"), newLinker("new"))), other},
		"one GPU lacks it":      {true, newInspectedBuild("gfx942"), bad},
		"every GPU has it":      {true, newInspectedBuild("gfx90a", "gfx942"), good},
		"only the host has it":  {true, newInspectedBuild("host"), good},
		"required, but no code": {true, newOutcome(newJob(newSuccess("a.hip host"))), untestable},
	} {
		pattern := verdict.PatternSymptom{TextKind: probe.Asm, Expression: "mfma", Required: c.isRequired}
		actual := classifyRecord(t, newInspectedBuild("gfx90a"), verdict.BuildRecord{Outcome: c.trial}, pattern)
		if actual != c.expected {
			t.Errorf("%s: got %s, expected %s", name, actual, c.expected)
		}
	}
}

func TestFailureCollectsAllLocationsAndProcesses(t *testing.T) {
	outcome := newOutcome(newJob(newBackEnd("a.c host", "original @h.h:1:1", "another")),
		newJob(newBackEnd("b.c host", "original @h.h:9:1")))
	failures := verdict.AnalyzeBuild(verdict.BuildRecord{Outcome: outcome}, nil).Failures
	if len(failures) != 2 || len(failures[0].Processes) != 2 ||
		!slices.Equal(failures[0].Problem.Locations, []string{"h.h:1:1", "h.h:9:1"}) {
		t.Errorf("got %+v", failures)
	}
}

func TestRecordedLogsAreBadUnlessTheySucceed(t *testing.T) {
	for _, log := range loadLogs(t) {
		build := verdict.AnalyzeBuild(verdict.BuildRecord{Outcome: newOutcome(log.Job)}, nil)
		problems := log.Job.Problems()
		if isSetUp := slices.ContainsFunc(problems, probe.Problem.IsSetUp); isSetUp || len(problems) == 0 {
			if len(build.Failures) > 0 || (build.SetupError != nil) != isSetUp {
				t.Errorf("%s has the failures %+v and the setup error %+v", log.Path, build.Failures, build.SetupError)
			}
			continue
		}
		successfulJob := log.Job
		successfulJob.Status, successfulJob.Processes = proc.Status{}, slices.Clone(successfulJob.Processes)
		for i := range successfulJob.Processes {
			successfulJob.Processes[i].Problems = nil
		}
		for outcome, expected := range map[*probe.Outcome]plugins.Verdict{
			build.Outcome: bad, newOutcome(successfulJob): good,
		} {
			if actual := classifyRecord(t, build.Outcome, verdict.BuildRecord{Outcome: outcome}); actual != expected {
				t.Errorf("%s: got %s, expected %s", log.Path, actual, expected)
			}
		}
	}
}
