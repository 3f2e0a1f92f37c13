package pass

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sourcegraph/conc"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/plugins/search"
)

// findPipeline returns the pipeline whose passes change the verdict. If reason is not empty, it explains why the
// returned pipeline cannot be searched. The pipeline is nil if no level in d.levels has the final verdict of d.role.
func (s passSearch) findPipeline(ctx context.Context, d direction) (_ *pipeline, reason string, err error) {
	for _, level := range d.levels {
		p := &pipeline{passSearch: s, role: d.role, level: level}
		selectProcess := p.selectBuildProcess
		if s.passes.Isolated {
			selectProcess = p.selectIsolatedProcess
		}
		switch isSelected, reason, err := selectProcess(ctx); {
		case err != nil:
			return nil, "", err
		case !isSelected:
		case reason != "" || p.confirmingTrials != nil:
			return p, reason, nil
		default:
			reason, err = p.checkEndpoints(ctx)
			return p, reason, err
		}
	}
	return nil, "", nil
}

// selectIsolatedProcess selects the process of an isolated failure, and tries its shortcuts.
func (p *pipeline) selectIsolatedProcess(ctx context.Context) (isSelected bool, reason string, err error) {
	processes, err := p.passes.ListProcesses(ctx, p.level)
	if err != nil || len(processes) == 0 {
		return false, "", err
	}
	p.process = processes[0]
	if len(processes) > 1 {
		if err := p.selectCompilerOrLinker(ctx, processes[0], processes[1]); err != nil {
			return false, "", err
		}
	}
	if p.level == "" && !p.process.HasShortcuts {
		return true, "", nil
	}
	verdict, shortcuts, err := p.countRuns(ctx)
	if err != nil || p.level != "" && verdict != plugins.Good {
		return false, "", err
	}
	// Try the shortcuts before limit 0, which is the slowest build.
	if verdict == p.finalVerdict() && p.totalRuns > 0 {
		err = p.tryShortcuts(ctx, shortcuts)
	}
	return true, "", err
}

// selectCompilerOrLinker treats the passes of compiler and of linker, which generates its code, as one sequence, and
// selects the process in which the verdict changes. The result is then the same as if one process ran every pass.
func (p *pipeline) selectCompilerOrLinker(ctx context.Context, compiler, linker plugins.Process) error {
	p.process, p.disabledProcesses = compiler, []plugins.Process{linker}
	compilerOnlyChange := p.makeLimitChange(plugins.NoLimit)
	compilerOnlyChange.Hints.Name = strings.TrimSpace(p.level + " no passes in the linker")
	trial, err := p.prober.Try(ctx, compilerOnlyChange)
	if trial.Verdict != p.finalVerdict() {
		p.process, p.disabledProcesses = linker, nil
	}
	return err
}

// countRuns sets p.total from a build with no limit, and prepares the shortcuts concurrently.
func (p *pipeline) countRuns(ctx context.Context) (_ plugins.Verdict, shortcuts []string, err error) {
	var prepareGroup conc.WaitGroup
	var prepareErr error
	if p.process.HasShortcuts {
		prepareGroup.Go(func() { shortcuts, prepareErr = p.passes.PrepareShortcuts(ctx, p.makeLimitChange(plugins.NoLimit)) })
	}
	unlimited := p.makeLimitChange(plugins.NoLimit)
	if p.level != "" {
		unlimited.Hints.Name = p.level + " no limit"
	}
	trial, err := p.prober.Try(ctx, unlimited)
	prepareGroup.Wait()
	p.totalRuns = trial.LastPass.Index
	return trial.Verdict, shortcuts, cmp.Or(err, prepareErr)
}

// selectBuildProcess selects, among all processes of the build, one whose passes change the verdict.
func (p *pipeline) selectBuildProcess(ctx context.Context) (isSelected bool, reason string, err error) {
	if p.level != "" {
		trial, err := p.prober.Try(ctx, plugins.Change{Level: p.level, Hints: plugins.Hints{Urgent: true}})
		if err != nil || trial.Verdict != p.finalVerdict() {
			return false, "", err
		}
	}
	processes, err := p.passes.ListProcesses(ctx, p.level)
	if err != nil || len(processes) == 0 {
		return true, "No compiler process runs any pass.", err
	}
	// search.Smallest prefers to keep earlier items, so sort the most likely first.
	slices.SortStableFunc(processes, func(a, b plugins.Process) int { return rankProcess(a) - rankProcess(b) })
	changesVerdictWithout := func(ctx context.Context, disabledProcesses []plugins.Process) (bool, error) {
		if len(disabledProcesses) == 0 {
			return false, nil
		}
		name := fmt.Sprintf("no passes in %d of %d processes", len(disabledProcesses), len(processes))
		limit := &plugins.PassLimit{
			Process:           disabledProcesses[len(disabledProcesses)-1],
			DisabledProcesses: disabledProcesses[:len(disabledProcesses)-1],
		}
		trial, err := p.prober.Try(ctx, plugins.Change{
			Level: p.level, Limit: limit, Hints: plugins.Hints{Name: name, Urgent: true},
		})
		return trial.Verdict == p.initialVerdict(), err
	}
	// Default to the first process: disabling all of them may fail because another file requires its passes.
	requiredProcesses := processes[:1]
	all, err := changesVerdictWithout(ctx, processes)
	if all {
		requiredProcesses, err = search.Smallest(ctx, processes, changesVerdictWithout)
	}
	// A linker's passes run after the compiler's, and change the verdict only if those have not.
	processIndex := max(0, slices.IndexFunc(requiredProcesses,
		func(process plugins.Process) bool { return !process.Linker }))
	p.process, p.disabledProcesses = requiredProcesses[processIndex], slices.Delete(slices.Clone(requiredProcesses),
		processIndex, processIndex+1)
	return true, "", err
}

func rankProcess(process plugins.Process) int {
	switch {
	case process.IsFailing && process.Linker:
		return 0
	case process.IsFailing:
		return 1
	case process.Linker:
		return 2
	}
	return 3
}

// checkEndpoints builds at limit 0 and with no limit, and counts the pass runs. reason is not empty if they cannot be
// bisected.
func (p *pipeline) checkEndpoints(ctx context.Context) (reason string, err error) {
	endpointTrials, err := plugins.TryAll(ctx, p.prober, p.makeLimitChange(0), p.makeLimitChange(plugins.NoLimit))
	if err != nil {
		return "", err
	}
	limitZero, unlimited := endpointTrials[0], endpointTrials[1]
	p.totalRuns, p.withoutPasses = unlimited.LastPass.Index, limitZero.Verdict
	if p.totalRuns > 0 && unlimited.Verdict == p.finalVerdict() && limitZero.Verdict != p.initialVerdict() {
		if err := p.sampleStartLimit(ctx); err != nil || p.startLimit > 0 {
			return "", err
		}
	}
	levelSuffix := ""
	if p.level != "" {
		levelSuffix = " at -" + p.level
	}
	switch {
	case unlimited.Verdict != p.finalVerdict():
		verdict := english.DescribeVerdict(unlimited.Verdict)
		return fmt.Sprintf("The build%s %s once its passes are numbered.", levelSuffix, verdict), nil
	case p.totalRuns == 0:
		return "The compiler lists no pass that can be skipped.", nil
	case limitZero.Verdict == p.finalVerdict() && p.role == plugins.Breaks:
		return "The failure shows with every pass skipped that can be, and no limit that was sampled is good.", nil
	case limitZero.Verdict == p.finalVerdict():
		return fmt.Sprintf("The build%s is good even with every pass skipped that can be.", levelSuffix), nil
	case limitZero.Verdict != p.initialVerdict():
		reason = fmt.Sprintf("With every pass skipped, the build%s fails in another way: %s", levelSuffix, limitZero.Reason)
		return reason, nil
	}
	return "", nil
}

// sampleFractions lists the limits that sampleStartLimit tries, in 64ths of the pipeline. They are denser at the start,
// because early passes remove the symptoms that are specific to unoptimized code.
var sampleFractions = []int{32, 16, 48, 8, 24, 40, 56, 4, 2, 1}

// sampleStartLimit sets p.startLimit to a sampled limit that has the initial verdict, if it finds one. Both endpoints
// can have the same verdict when a symptom disappears and recurs: unoptimized code also uses scratch memory, for
// example.
func (p *pipeline) sampleStartLimit(ctx context.Context) error {
	var limits []int
	for _, part := range sampleFractions {
		if limit := p.totalRuns * part / 64; limit > 0 && !slices.Contains(limits, limit) {
			limits = append(limits, limit)
		}
	}
	if p.failure.Kind == plugins.KindHang {
		limits = limits[:min(len(limits), 3)] // each trial may run until the timeout
	}
	steps := p.newSteps("")
	for i, limit := range limits {
		step, err := steps.Try(ctx, limit, func(n int) []int { return limits[i+1 : min(len(limits), i+1+n)] })
		if err != nil {
			return err
		} else if step.Verdict == p.initialVerdict() {
			p.startLimit = limit
			return nil
		}
	}
	return nil
}
