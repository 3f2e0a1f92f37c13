package prober

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/rbisect/rbisect/internal/base/sealed"
	"github.com/rbisect/rbisect/internal/experiment/llvmir"
	"github.com/rbisect/rbisect/internal/experiment/pipeline"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/plugins"
)

// passInspector implements plugins.PassInspector.
type passInspector struct {
	sealed.Implementation
	trialCase *trial.Case
	runner    *trial.Runner

	mu        sync.Mutex
	pipelines map[string]*limitedPipeline
}

// A limitedPipeline is a pipeline on which an axis sets pass limits.
type limitedPipeline struct {
	*llvmir.Inspector
	mu sync.Mutex
	// passesByLimit maps each pass limit to the pass runs that the process printed when it compiled from source.
	passesByLimit map[int]probe.Passes
}

// recordLastPass returns the last pass run of a trial. knownPasses is not nil if the probe suppressed that output.
func (l *limitedPipeline) recordLastPass(
	limit plugins.PassLimit, knownPasses *probe.Passes, outcome *probe.Outcome,
) plugins.Pass {
	if limit.Shortcut != "" {
		return l.DescribeLastPass(*cmp.Or(knownPasses, new(outcome.LastProcess().Passes)))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.passesByLimit[limit.Runs] = *cmp.Or(knownPasses, new(l.FindPasses(outcome)))
	return l.DescribeLastPass(l.passesByLimit[limit.Runs])
}

func convertToProcessID(process plugins.Process) probe.ProcessID {
	return probe.ProcessID{File: process.File, Target: process.Target, Linker: process.Linker}
}

func (p *passInspector) convertProcess(id probe.ProcessID) plugins.Process {
	isFailing := slices.ContainsFunc(p.trialCase.Processes, func(failing probe.ProcessID) bool {
		return failing == id || failing.DeviceLinker() == id && p.trialCase.IsBackEndInLinker()
	})
	return plugins.Process{File: id.File, Target: id.Target, Linker: id.Linker, IsFailing: isFailing}
}

// listFailingProcesses returns the process of an isolated failure, and the linker that generates its code, if any.
func (p *passInspector) listFailingProcesses() []probe.ProcessID {
	switch c := p.trialCase; {
	case !c.IsIsolated():
		return nil
	case c.IsBackEndInLinker():
		return []probe.ProcessID{c.Processes[0], c.Processes[0].DeviceLinker()}
	default:
		return c.Processes[:1]
	}
}

// getPipeline returns the pipeline that the limit of change applies to. It is the same for every limit and shortcut.
func (p *passInspector) getPipeline(ctx context.Context, change plugins.Change) (*limitedPipeline, error) {
	if change.Limit == nil {
		return nil, errors.New("the change has no pass limit")
	}
	selectedPipeline := &pipeline.Pipeline{Case: p.trialCase, Change: change, ID: convertToProcessID(change.Limit.Process)}
	for _, disabled := range change.Limit.DisabledProcesses {
		selectedPipeline.DisabledProcesses = append(selectedPipeline.DisabledProcesses, convertToProcessID(disabled))
	}
	selectedPipeline.Change.Limit, selectedPipeline.Change.Hints = nil, plugins.Hints{}
	key := fmt.Sprintf("%#v %#v %#v", selectedPipeline.Change, selectedPipeline.ID, selectedPipeline.DisabledProcesses)

	p.mu.Lock()
	defer p.mu.Unlock()
	if cachedPipeline := p.pipelines[key]; cachedPipeline != nil {
		return cachedPipeline, nil
	}
	failing := p.listFailingProcesses()
	isOtherProcess := func(id probe.ProcessID) bool { return !slices.Contains(failing, id) }
	isIsolatable := IsBaseline(selectedPipeline.Change) || changesOnlyLevel(selectedPipeline.Change)
	if isIsolatable && !isOtherProcess(selectedPipeline.ID) &&
		!slices.ContainsFunc(selectedPipeline.DisabledProcesses, isOtherProcess) {
		isolatedPipeline, err := pipeline.IsolateFailure(ctx, p.trialCase, change.Level)
		if err != nil {
			return nil, err
		}
		if isolatedPipeline != nil {
			isolatedPipeline.ID, isolatedPipeline.DisabledProcesses = selectedPipeline.ID, selectedPipeline.DisabledProcesses
			selectedPipeline = isolatedPipeline
		}
	}
	p.pipelines[key] = &limitedPipeline{Inspector: llvmir.New(selectedPipeline), passesByLimit: map[int]probe.Passes{}}
	return p.pipelines[key], nil
}

// getFailingPipeline returns the pipeline of the failure's first process at level, or at the build's level for "".
func (p *passInspector) getFailingPipeline(ctx context.Context, level string) (*limitedPipeline, error) {
	limit := &plugins.PassLimit{Process: p.convertProcess(p.trialCase.Processes[0])}
	return p.getPipeline(ctx, plugins.Change{Level: level, Limit: limit})
}

func (p *passInspector) planLimit(ctx context.Context, change plugins.Change) (plan, error) {
	passPipeline, err := p.getPipeline(ctx, change)
	if err != nil {
		return plan{}, err
	}
	build, err := passPipeline.PlanLimit(ctx, change.Limit.Shortcut, change.Limit.Runs)
	return plan{probe: build.Probe, classifier: passPipeline.Case, pipeline: passPipeline, knownPasses: build.Passes}, err
}

func (p *passInspector) ListProcesses(ctx context.Context, level string) (processes []plugins.Process, err error) {
	c := p.trialCase
	if len(p.listOptionJobs()) > 0 {
		return nil, nil
	}
	if c.IsIsolated() {
		passPipeline, err := p.getFailingPipeline(ctx, level)
		if err != nil || passPipeline.Standalone == nil {
			return nil, err
		}
		for _, id := range p.listFailingProcesses() {
			process := p.convertProcess(id)
			process.HasShortcuts = passPipeline.HasShortcuts()
			processes = append(processes, process)
		}
		return processes, nil
	}
	outcome := p.runner.Baseline().Outcome
	if level != "" {
		outcome, err = p.runner.ExecuteProbe(ctx, c.PlanPoint(trial.Point{Level: level}), probe.Blocking)
		if err != nil {
			return nil, err
		}
	}
	for _, id := range pipeline.ListOptimizers(outcome) {
		processes = append(processes, p.convertProcess(id))
	}
	return processes, nil
}

func (p *passInspector) PrepareShortcuts(ctx context.Context, change plugins.Change) ([]string, error) {
	passPipeline, err := p.getPipeline(ctx, change)
	if err != nil {
		return nil, err
	}
	return passPipeline.PrepareShortcuts(ctx)
}

func (p *passInspector) MapRunToSource(ctx context.Context, change plugins.Change) (int, error) {
	passPipeline, err := p.getPipeline(ctx, change)
	if err != nil {
		return 0, err
	}
	return passPipeline.MapRunToSource(ctx, change.Limit.Shortcut, change.Limit.Runs)
}

func (p *passInspector) ComputeWeights(ctx context.Context, change plugins.Change) ([]float64, error) {
	passPipeline, err := p.getPipeline(ctx, change)
	if err != nil {
		return nil, err
	}
	return passPipeline.ComputeWeights(ctx, change.Limit.Shortcut)
}

func (p *passInspector) Inspect(
	ctx context.Context, change plugins.Change, pass *plugins.Pass,
) (plugins.Finding, error) {
	finding := plugins.Finding{Evidence: &plugins.Evidence{}}
	if pass != nil {
		passPipeline, err := p.getPipeline(ctx, change)
		if err != nil {
			return finding, err
		}
		passPipeline.mu.Lock()
		passes := passPipeline.passesByLimit[change.Limit.Runs]
		passPipeline.mu.Unlock()
		if passes.Last.Index == 0 {
			return finding, fmt.Errorf("no trial has shown pass run %d", change.Limit.Runs)
		}
		finding.Pass = new(*pass)
		if err := passPipeline.InspectRun(ctx, passes, &finding); err != nil {
			return finding, err
		}
	}
	err := llvmir.InspectFailure(ctx, p.trialCase, &finding)
	return finding, err
}

func (p *passInspector) FindOrigin(ctx context.Context, change plugins.Change) (plugins.Finding, error) {
	passPipeline, err := p.getPipeline(ctx, change)
	if err != nil {
		return plugins.Finding{}, err
	}
	return passPipeline.FindOrigin(ctx)
}

func (p *passInspector) Sanitize(ctx context.Context) (string, error) {
	return p.runner.RunSanitizers(ctx)
}
