package simulate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/plugins"
)

const source = "t.cpp"

// PassRuns is the number of pass runs in the simulated compiler, at every optimization level.
const PassRuns = 200

// A Compilation is the full input of the simulated compiler.
type Compilation struct {
	Toolchain, Level string
	Arch             string // "" for the host
	Flags, Env       []string
	// Passes is the number of pass runs executed: PassRuns, or the pass limit if that is lower.
	Passes int
	// Exclusive is true if no other build runs concurrently.
	Exclusive bool
	// Read returns the content of a library file, or "" if it does not exist.
	Read func(file string) string
}

// A Result lists the problems that a compilation reports. The zero value is a success.
type Result []probe.Problem

// The results that tests share. Each yields the verdict of the same name if the baseline result is Bad.
var (
	Good       Result
	Bad        = Result{{Message: "the failure under study", Stage: probe.StageBackEnd}}
	Other      = Result{{Message: "an earlier error", Stage: probe.StageFrontEnd}}
	Untestable = Result{{Message: "unknown target CPU", Stage: probe.StageSetUp}}
)

// LaterFailure yields a good verdict but is not a workaround: the build passes the failing stage, and fails in a later
// one.
var LaterFailure = Result{{Message: "a later error", Stage: probe.StageLink}}

// Hang is the result of a compiler that runs until its timeout.
var Hang = Result{{Message: "a hang", Stage: probe.StageBackEnd}}

// Is reports whether r and other have the same messages.
func (r Result) Is(other Result) bool {
	return slices.EqualFunc(r, other, func(a, b probe.Problem) bool { return a.Message == b.Message })
}

// SelectResult returns the shared result that yields verdict.
func SelectResult(verdict plugins.Verdict) Result {
	return map[plugins.Verdict]Result{plugins.Bad: Bad, plugins.Other: Other, plugins.Untestable: Untestable}[verdict]
}

// FailIf returns Bad if condition is true, and Good otherwise.
func FailIf(condition bool) Result {
	if condition {
		return Bad
	}
	return Good
}

// NewExecutor returns an executor that runs the probes of project p on the simulated compiler.
func (s Scenario) NewExecutor(p *project.Project) probe.Executor { return executor{s, p} }

type executor struct {
	scenario Scenario
	project  *project.Project
}

func (e executor) Run(ctx context.Context, p probe.Probe, _ *probe.Priority) (*probe.Outcome, error) {
	outcome, readFiles := &probe.Outcome{}, map[string]bool{}
	for _, step := range p.Steps {
		job := e.compileStep(p, step, readFiles)
		outcome.Jobs = append(outcome.Jobs, job)
		outcome.Steps = append(outcome.Steps, probe.StepResult{
			Role: step.Role, Status: job.Status, Elapsed: time.Millisecond, Timeout: p.Timeout,
		})
	}
	outcome.Compiled = slices.Sorted(maps.Keys(readFiles))
	outcome.Reads.Library = outcome.Compiled
	return outcome, context.Cause(ctx)
}

// compileStep simulates step, which is a driver command or a process from an earlier plan. It adds the library files
// that the compiler reads to readFiles.
func (e executor) compileStep(p probe.Probe, step probe.Step, readFiles map[string]bool) probe.Job {
	job := probe.Job{Role: step.Role, Dir: step.Dir, Name: step.Args[0], Args: step.Args[1:], Product: step.Dir + "/t.o"}
	command := family.ParseJobCommand(job).ApplyEdits(p.Edits)
	_, args := command.CommandLine()
	process := probe.Process{
		Program: "clang", Source: source, File: probe.ReproDir + "/" + source, RunsPasses: true,
		Target: append(command.Archs(), probe.Host)[0], Reached: probe.StageBackEnd,
	}
	if step.Role == probe.Plan {
		process.Args = append([]string{"-cc1"}, args...)
		job.Processes = []probe.Process{process}
		return job
	}
	for _, flags := range p.Edits.ProcessFlags {
		args = append(args, flags.Flags...)
	}
	compilation := Compilation{
		Toolchain: p.Toolchain, Level: command.Level(), Arch: append(command.Archs(), "")[0],
		Flags: command.Flags(), Env: p.Env, Passes: PassRuns, Exclusive: p.Exclusive,
		Read: func(file string) string {
			readFiles[file] = true
			return e.readFile(p.Revision, file)
		},
	}
	if runCount, hasLimit := parsePassLimit(args); hasLimit {
		compilation.Passes, process.Passes.HasSkipped = runCount, runCount < PassRuns
		name := cmp.Or(e.scenario.PassNames[runCount], FormatPassName(runCount))
		process.Passes.Last = probe.PassRun{Index: runCount, Name: name, Unit: "kernel"}
	}
	if result := e.scenario.Compile(compilation); result.Is(Hang) {
		job.Status.TimedOut, job.Unfinished, job.StallDuration = true, true, p.Timeout
	} else if len(result) > 0 {
		process.Problems = slices.Clone(result)
		job.Status.Exit, process.Reached = 1, max(probe.StageFrontEnd, process.Problems[0].Stage)
	}
	job.Processes = []probe.Process{process}
	if e.scenario.Metric != nil && !job.HasFailed() {
		number := e.scenario.Metric(compilation)
		job.Cost.CPU = time.Duration(number * float64(time.Second))
		job.Kernels = []probe.Kernel{{
			Name: "kernel", Process: job.IdentifyProcess(process),
			Metrics: map[string]int{"spills": int(number), "occupancy": int(number)},
		}}
	}
	return job
}

// FormatPassName returns the name of the pass run at index, if Scenario.PassNames has none.
func FormatPassName(index int) string { return fmt.Sprint("Pass", index) }

func parsePassLimit(args []string) (runCount int, hasLimit bool) {
	for _, arg := range args {
		if number, ok := strings.CutPrefix(arg, "-opt-bisect-limit="); ok {
			runCount, _ = strconv.Atoi(number)
			if runCount == plugins.NoLimit {
				return PassRuns, true
			}
			return min(runCount, PassRuns), true
		}
	}
	return 0, false
}

func (e executor) readFile(revision, file string) string {
	if revision == "" {
		return ""
	}
	entry, _ := e.project.Library.LookupEntry(revision, file)
	if entry.ID == "" {
		return ""
	}
	content, _ := e.project.Library.Read(entry.ID)
	return string(content)
}

// GenerateVerdicts assigns a random verdict to each of points, except that baseline is always bad.
func GenerateVerdicts(r *rand.Rand, points []string, baseline string) map[string]plugins.Verdict {
	choices := []plugins.Verdict{plugins.Good, plugins.Good, plugins.Bad, plugins.Bad, plugins.Other, plugins.Untestable}
	verdicts := map[string]plugins.Verdict{}
	for _, point := range points {
		verdicts[point] = choices[r.IntN(len(choices))]
	}
	verdicts[baseline] = plugins.Bad
	return verdicts
}

// BuildPoints returns the points that a sweep over names is expected to find.
func BuildPoints(names []string, verdicts map[string]plugins.Verdict) plugins.Points {
	var points plugins.Points
	for _, name := range names {
		points = append(points, plugins.Point{Name: name, Verdict: verdicts[name]})
	}
	return points
}
