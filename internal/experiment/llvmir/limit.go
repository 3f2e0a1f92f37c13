package llvmir

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/experiment/pipeline"
	"github.com/rbisect/rbisect/internal/probe"
)

// The paths at which a build from source also writes IR, to avoid a second compilation.
const (
	inputDir  = probe.ScratchDir + "/input"
	inputIR   = inputDir + "/*"
	irAtLimit = probe.ScratchDir + "/at-limit.ll"
)

// A LimitPlan is the probe for one pass limit.
type LimitPlan struct {
	Probe probe.Probe
	// Passes is the summary of the pass runs if Probe suppresses that output, and otherwise nil.
	Passes *probe.Passes
}

// PlanLimit returns the probe that compiles shortcut with a limit of runs. An empty shortcut selects the source.
func (in *Inspector) PlanLimit(ctx context.Context, shortcut string, runs int) (LimitPlan, error) {
	if shortcut == "" && (!in.HasShortcuts() || in.HasLinker()) {
		return LimitPlan{Probe: in.PlanWithLimit(runs)}, nil
	}
	proc, err := in.resolveProcess(ctx, shortcut)
	if err != nil {
		return LimitPlan{}, err
	}
	isUnusable, err := in.detectUnusableOptions(ctx)
	if err != nil {
		return LimitPlan{}, err
	}
	var limitPlan LimitPlan
	var flags, outputs []string
	requestOutput := func(output string, options ...string) {
		if !slices.ContainsFunc(options, isUnusable) {
			flags, outputs = append(flags, options...), append(outputs, output)
		}
	}
	switch {
	case shortcut != "":
	case runs == compiler.NoLimit && in.canSlice():
		requestOutput(inputIR, llvm.FormatSaveInputFlags(inputDir)...)
	case runs != compiler.NoLimit && in.isSuspectBoundary(runs):
		requestOutput(irAtLimit, llvm.FormatSaveAtLimitFlag(irAtLimit))
	}
	// Printing the names of hundreds of thousands of pass runs can take as long as running the passes.
	if runs != compiler.NoLimit && !isUnusable(llvm.QuietFlag) {
		runList, err := in.listShortcutRuns(ctx, shortcut)
		if err != nil {
			return LimitPlan{}, err
		} else if runList.Len() > 0 {
			flags, limitPlan.Passes = append(flags, llvm.QuietFlag), new(runList.SummarizeUpTo(runs))
		}
	}
	withFlags := *proc
	withFlags.Command = proc.Command.WithProcessFlags(flags...)
	limitPlan.Probe = withFlags.PlanWithLimit(in.Case, runs)
	limitPlan.Probe.Outputs = append(limitPlan.Probe.Outputs, outputs...)
	return limitPlan, nil
}

func (in *Inspector) resolveProcess(ctx context.Context, shortcut string) (*pipeline.Process, error) {
	if shortcut == "" {
		return in.Standalone, nil
	}
	proc, err := in.prepareShortcut(ctx, shortcut)
	if err != nil {
		return nil, err
	}
	return &proc.Process, nil
}

// isSuspectBoundary reports whether runs is the limit just before or after a run in suspectRuns.
func (in *Inspector) isSuspectBoundary(runs int) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.suspectRuns[runs] || in.suspectRuns[runs+1]
}

// detectUnusableOptions queries the compiler for the options that only some releases support. isUnusable is true for an
// option that the compiler rejects, or that the user's command already has.
func (in *Inspector) detectUnusableOptions(ctx context.Context) (isUnusable func(option string) bool, err error) {
	proc := convertToLLVM(in.Standalone)
	options := append(llvm.FormatSaveInputFlags(inputDir), llvm.QuietFlag, llvm.FormatSaveAtLimitFlag(irAtLimit))
	command := llvm.Command{Tool: proc.command.Tool, Args: []string{"-cc1", "-fsyntax-only", "-x", "c", os.DevNull}}
	args := append([]string{proc.Program}, command.WithLLVMFlags(options...).Args...)
	query := in.runner.Planner().PlanStandalone(nil, probe.Step{Role: probe.Tool, Args: args})
	outcome, err := in.runner.ExecuteProbe(ctx, query, probe.Immediate)
	if err != nil {
		return nil, err
	}
	step, ran := outcome.Step(probe.Tool)
	return func(option string) bool {
		name, _, _ := strings.Cut(option, "=")
		containsName := func(text string) bool { return strings.Contains(text, name) }
		queryFailed := !ran || !step.Status.OK() && !strings.Contains(step.Output, "Unknown command line argument")
		return queryFailed || strings.Contains(step.Output, "argument '"+name) ||
			slices.ContainsFunc(proc.command.Values("-mllvm"), containsName)
	}, nil
}

// listShortcutRuns lists the pass runs of shortcut. An empty shortcut selects the source.
func (in *Inspector) listShortcutRuns(ctx context.Context, shortcut string) (*llvm.RunList, error) {
	unlimitedPlan, err := in.PlanLimit(ctx, shortcut, compiler.NoLimit)
	if err != nil {
		return nil, err
	}
	return in.listRuns(ctx, unlimitedPlan.Probe)
}

// listRuns executes p and decodes its probe.RunsFile. The list is empty if p did not write that file.
func (in *Inspector) listRuns(ctx context.Context, p probe.Probe) (*llvm.RunList, error) {
	outcome, err := in.runner.ExecuteProbe(ctx, p, probe.Blocking)
	if err != nil {
		return nil, err
	}
	artifact, hasRunList := outcome.FindArtifact(probe.RunsFile)
	if !hasRunList {
		return &llvm.RunList{}, nil
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.runLists[artifact.Hash] == nil {
		data, err := in.runner.Workspace().Executor.ReadArtifact(artifact)
		if err == nil {
			in.runLists[artifact.Hash], err = llvm.DecodeRuns(data)
		}
		if err != nil {
			return nil, err
		}
	}
	return in.runLists[artifact.Hash], nil
}

// MapRunToSource converts the index of a pass run of shortcut to its index when compiling from source. It returns 0 if
// no run matches.
func (in *Inspector) MapRunToSource(ctx context.Context, shortcut string, index int) (int, error) {
	otherRuns, err := in.listShortcutRuns(ctx, shortcut)
	if err != nil {
		return 0, err
	}
	sourceRuns, err := in.listShortcutRuns(ctx, "")
	if err != nil {
		return 0, err
	}
	run := sourceRuns.FindMatchingRun(otherRuns, index)
	in.mu.Lock()
	defer in.mu.Unlock()
	in.suspectRuns[run] = run > 0
	return run, nil
}

// loadSavedIR returns the IR that the build from source writes to output with a limit of runs. Its Hash is empty if the
// build writes none.
func (in *Inspector) loadSavedIR(ctx context.Context, runs int, output string) (probe.Artifact, error) {
	limitPlan, err := in.PlanLimit(ctx, "", runs)
	if err != nil || !slices.Contains(limitPlan.Probe.Outputs, output) {
		return probe.Artifact{}, err
	}
	outcome, err := in.runner.ExecuteProbe(ctx, limitPlan.Probe, probe.Blocking)
	if err != nil {
		return probe.Artifact{}, err
	}
	ir, _ := outcome.FindArtifact(output)
	return ir, nil
}
