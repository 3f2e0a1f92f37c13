package reducer

import (
	"cmp"
	"context"
	"errors"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/reduce"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/plugins"
)

// A checker tests whether a candidate program still reproduces the failure.
type checker struct {
	*reduction
	matcher verdict.FailureMatcher
	// runCommand runs the linked program. It is empty if the program is not run.
	runCommand string
	// initialBuild is the build of the unreduced program.
	initialBuild verdict.Build
	// goodChanges lists the changes with which every candidate must be good, so that the cause of the failure is
	// preserved.
	goodChanges []plugins.Change
	// constructPattern matches the IR of the failing code, such as one asm statement, or is empty. The IR of a good
	// build must still match it, because code that is good only after it has become unused indicates a different bug.
	constructPattern string
	// sanitizerToolchain names the toolchain whose sanitizers every candidate must pass, or is empty.
	sanitizerToolchain string
	headers            headerCache
}

func newChecker(r *reduction, plan plan) *checker {
	c := &checker{reduction: r, matcher: r.trialCase.WithAnyProcess().FailureMatcher}
	if run := r.runner.Workspace().Settings.Run; run != "" && plan.link != nil && r.trialCase.Stage == probe.StageRun {
		c.runCommand = "./" + programName
		if pattern := compileProgramPattern(*plan.link); pattern.MatchString(run) {
			c.runCommand = pattern.ReplaceAllString(run, "${1}"+c.runCommand+"${3}")
		}
	}
	return c
}

// computeTimeout multiplies timeout by 4 until it is at least 10 times elapsed. The result is part of the cache key, so
// it must have few distinct values.
func computeTimeout(elapsed, timeout time.Duration) time.Duration {
	for timeout < 10*elapsed {
		timeout *= 4
	}
	return timeout
}

func (c *checker) planProbe(program reduce.Program, change plugins.Change) (probe.Probe, error) {
	var inputs []probe.Artifact
	for _, file := range program.Files {
		input, err := c.runner.Workspace().Executor.PutArtifact(probe.ScratchDir+"/"+file.Name, []byte(file.Text))
		if err != nil {
			return probe.Probe{}, err
		}
		inputs = append(inputs, input)
	}
	var steps []probe.Step
	for _, command := range listBuildCommands(program) {
		steps = append(steps, probe.Step{Role: probe.Build, Args: command})
	}
	if c.runCommand != "" {
		args, _ := shell.ParseCommand(c.runCommand)
		steps = append(steps, probe.Step{Role: probe.Run, Args: args})
		// A deletion often creates an infinite loop.
		if run, ok := c.runner.Baseline().Outcome.Step(probe.Run); ok {
			steps[len(steps)-1].Timeout = min(run.Timeout, computeTimeout(run.Elapsed, 2*time.Second))
		}
	}
	p := c.runner.Planner().CaptureSymptoms(c.runner.Planner().PlanStandalone(inputs, steps...))
	p.Toolchain, p.Env = cmp.Or(change.Toolchain, p.Toolchain), change.Env
	p.Edits = probe.Edits{Level: change.Level, Add: change.AddFlags}
	if change.Level != "" && c.constructPattern != "" {
		p.Capture.IR = append(p.Capture.IR, c.constructPattern)
	}
	if c.initialBuild.Outcome != nil {
		p.Timeout = min(p.Timeout, computeTimeout(c.initialBuild.Outcome.Elapsed(), time.Minute))
	}
	return p, nil
}

func (c *checker) build(ctx context.Context, program reduce.Program, change plugins.Change) (verdict.Build, error) {
	header, err := c.getHeader(ctx, program, change)
	if err != nil {
		return verdict.Build{}, err
	}
	return c.buildWithHeader(ctx, header, program, change)
}

func (c *checker) buildWithHeader(
	ctx context.Context, header probe.Artifact, program reduce.Program, change plugins.Change,
) (verdict.Build, error) {
	p, err := c.planProbe(program, change)
	if err != nil {
		return verdict.Build{}, err
	}
	return c.runner.Build(ctx, addHeader(p, header))
}

// buildInitialProgram builds the unreduced program. If it does not reproduce the failure, reason describes the outcome.
func (c *checker) buildInitialProgram(
	ctx context.Context, program reduce.Program,
) (_ reduce.Result, reason string, err error) {
	build, err := c.build(ctx, program, plugins.Change{})
	if err != nil {
		return reduce.Result{}, "", err
	}
	c.initialBuild = build
	return c.classifyBuild(build), cmp.Or(c.matcher.DescribeNewFailure(build),
		"its sources do not fail when built standalone"), nil
}

// classifyBuild returns an interesting result if build reproduces the failure and has no failure that the baseline
// lacks.
func (c *checker) classifyBuild(build verdict.Build) reduce.Result {
	found, hasFailure := c.matcher.FindFailure(build)
	if !hasFailure || c.matcher.DescribeNewFailure(build) != "" {
		return reduce.Result{}
	}
	// All incorrect runs count as one failure, but a new crash or timeout is probably a bug that a deletion introduced.
	run, _ := build.Outcome.Step(probe.Run)
	baselineRun, _ := c.runner.Baseline().Outcome.Step(probe.Run)
	if c.runCommand != "" && (run.Status.OK() != baselineRun.Status.OK() ||
		run.Status.Signal != baselineRun.Status.Signal || run.Status.TimedOut != baselineRun.Status.TimedOut) {
		return reduce.Result{}
	}
	result := reduce.Result{Interesting: true, DiagnosticLines: map[string][]int{}}
	for _, location := range slices.Concat(found.Problem.Locations[:min(1, len(found.Problem.Locations))],
		found.Problem.InstantiationSites) {
		if match := locationPattern.FindStringSubmatch(location); match != nil {
			line, _ := strconv.Atoi(match[2])
			result.DiagnosticLines[path.Base(match[1])] = append(result.DiagnosticLines[path.Base(match[1])], line)
		}
	}
	if match := functionNamePattern.FindStringSubmatch(llvm.DemangleSymbol(found.Problem.Function)); match != nil {
		result.Function = match[1]
	}
	return result
}

var (
	locationPattern     = regexp.MustCompile(`^(.*?):(\d+)(:\d+)?$`)
	functionNamePattern = regexp.MustCompile(`(\w+)(?:$|[<(])`)
)

// isGood reports whether build is good. It may have another failure only if the baseline has it too, as with two errors
// in one source file.
func (c *checker) isGood(build verdict.Build) bool {
	actual, _ := c.matcher.ClassifyBuild(build)
	return actual == plugins.Good && c.matcher.DescribeNewFailure(build) == ""
}

// hasConstruct reports whether the IR of build matches constructPattern. It is true if the pattern was not captured.
func (c *checker) hasConstruct(build verdict.Build) bool {
	return !slices.Contains(build.Probe.Capture.IR, c.constructPattern) ||
		slices.ContainsFunc(build.Outcome.Jobs, func(job probe.Job) bool {
			return slices.ContainsFunc(job.Matches, func(match probe.Match) bool {
				return match.Pattern == c.constructPattern
			})
		})
}

var mnemonicPattern = regexp.MustCompile(`"\s*(\w+)`)

func buildConstructPattern(c *trial.Case) string {
	construct := regexp.QuoteMeta(llvm.GuessConstruct(c.Problem))
	if c.Kind != plugins.KindError || c.Stage != probe.StageBackEnd ||
		c.Runner().Baseline().Toolchain.Family == toolchain.GCC {
		return ""
	} else if match := mnemonicPattern.FindStringSubmatch(c.Problem.SourceLine); match != nil && construct == " asm " {
		return construct + ".*" + match[1]
	}
	return construct
}

// testProgram implements reduce.Test.
func (c *checker) testProgram(ctx context.Context, program reduce.Program) (reduce.Result, error) {
	result, err := c.classifyCandidate(ctx, program)
	if errors.Is(err, probe.ErrExhausted) && ctx.Err() == nil {
		return reduce.Result{}, nil // a deletion caused unbounded template recursion or an infinite loop
	}
	return result, err
}

func (c *checker) classifyCandidate(ctx context.Context, program reduce.Program) (reduce.Result, error) {
	if len(program.Files) == 0 {
		return reduce.Result{}, nil
	}
	build, err := c.build(ctx, program, plugins.Change{})
	if err != nil {
		return reduce.Result{}, err
	}
	result := c.classifyBuild(build)
	for _, point := range c.goodChanges {
		if !result.Interesting {
			break
		}
		build, err = c.build(ctx, program, point)
		if err != nil || !c.isGood(build) || !c.hasConstruct(build) {
			return reduce.Result{}, err
		}
	}
	if !result.Interesting || c.sanitizerToolchain == "" {
		return result, nil
	}
	// The output of a program that reads an uninitialized variable changes with -ftrivial-auto-var-init=pattern.
	goodRun, _ := build.Outcome.Step(probe.Run)
	run, err := c.runWithSanitizers(ctx, program, c.sanitizerToolchain)
	result.Interesting = err == nil && run.Role == probe.Run && run.Status.OK() &&
		len(run.Matches) == 0 && run.Digest == goodRun.Digest
	return result, err
}

// calibrateChecks finds the nearest optimization level and toolchain with which the unreduced program is good. For a
// run failure, it also selects the sanitizer toolchain.
func (c *checker) calibrateChecks(ctx context.Context, program reduce.Program) error {
	var levels, toolchains []plugins.Change
	c.constructPattern = buildConstructPattern(c.trialCase)
	file := program.Files[0]
	tool := file.Compile.Tool
	command := family.FindByProgram(tool, nil).ParseCommand(tool, append(file.Compile.Flags(), file.Name))
	if c.trialCase.Stage > probe.StageFrontEnd {
		for _, level := range sortByDistance(command.ListLevels(), cmp.Or(command.Level(), "O0"), command.Level()) {
			levels = append(levels, plugins.Change{Level: level})
		}
	}
	var names []string
	for _, t := range c.runner.ListToolchains() {
		if t.Family == c.runner.Baseline().Toolchain.Family {
			names = append(names, t.Name)
		}
	}
	for _, name := range sortByDistance(names, c.runner.Baseline().Toolchain.Name, c.runner.Baseline().Toolchain.Name) {
		toolchains = append(toolchains, plugins.Change{Toolchain: name})
	}
	for _, points := range [][]plugins.Change{levels, toolchains} {
		for _, point := range points {
			if build, err := c.build(ctx, program, point); err != nil {
				return err
			} else if c.isGood(build) {
				c.goodChanges = append(c.goodChanges, point)
				if !c.hasConstruct(build) {
					c.constructPattern = "" // the original program is also good only because the code is unused
				}
				break
			}
		}
	}
	if len(c.goodChanges) == 0 && (c.trialCase.Missing || c.trialCase.Kind == plugins.KindRun) {
		return UnreducibleError(
			"no optimization level and no other toolchain is good, so even an empty program would count as wrong")
	} else if c.trialCase.Kind == plugins.KindRun {
		return c.selectSanitizer(ctx, program, names)
	}
	return nil
}

// sortByDistance returns points without excludedPoint, sorted by the distance of their index from that of origin. The
// sort is stable.
func sortByDistance(points []string, origin, excludedPoint string) []string {
	computeDistance := func(point string) int {
		d := slices.Index(points, point) - slices.Index(points, origin)
		return max(d, -d)
	}
	sortedPoints := slices.DeleteFunc(slices.Clone(points), func(point string) bool { return point == excludedPoint })
	slices.SortStableFunc(sortedPoints, func(a, b string) int { return computeDistance(a) - computeDistance(b) })
	return sortedPoints
}

// runWithSanitizers runs program under UBSan and ASan. The Role of the result is empty if the run step was not reached.
func (c *checker) runWithSanitizers(
	ctx context.Context, program reduce.Program, toolchain string,
) (probe.StepResult, error) {
	change := trial.NewSanitizerChange(toolchain)
	change.AddFlags = append(change.AddFlags, "-ftrivial-auto-var-init=pattern")
	p, err := c.planProbe(program, change)
	if err != nil {
		return probe.StepResult{}, err
	}
	p.Capture = probe.CaptureOptions{Output: []string{trial.SanitizerReportPattern}}
	p.Steps[len(p.Steps)-1].Timeout *= 4
	outcome, err := c.runner.ExecuteProbe(ctx, p, probe.Blocking)
	if err != nil {
		return probe.StepResult{}, err
	}
	run, _ := outcome.Step(probe.Run)
	return run, nil
}

func (c *checker) selectSanitizer(ctx context.Context, program reduce.Program, toolchains []string) error {
	goodBuild, err := c.build(ctx, program, c.goodChanges[len(c.goodChanges)-1])
	if err != nil {
		return err
	}
	expectedRun, _ := goodBuild.Outcome.Step(probe.Run)
	for _, name := range sortByDistance(toolchains, c.runner.Baseline().Toolchain.Name, "") {
		switch run, err := c.runWithSanitizers(ctx, program, name); {
		case err != nil:
			return err
		case len(run.Matches) > 0:
			report := english.ExtractFirstLine(strings.ReplaceAll(run.Matches[0].Line, probe.ScratchDir+"/", ""))
			return UnreducibleError("the program has undefined behaviour, so its result does not indicate a compiler bug: " +
				report)
		case run.Role == probe.Run && run.Status.OK() && run.Digest == expectedRun.Digest:
			c.sanitizerToolchain = name
			return nil
		}
	}
	c.addNote("UBSan and ASan could not be run on the program, so the reduced one may have undefined behaviour.")
	return nil
}
