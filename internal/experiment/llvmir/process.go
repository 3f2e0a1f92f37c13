// Package llvmir implements the LLVM-specific parts of the pass axis. It creates shortcuts from the IR of a process,
// diffs the IR around a pass run, and writes reproducers for opt and llc. The axis can find the culprit pass without
// it.
package llvmir

import (
	"context"
	"slices"
	"sync"

	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/experiment/pipeline"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/probe"
)

// An Inspector analyzes the IR of one pipeline. It is safe for concurrent use.
type Inspector struct {
	*pipeline.Pipeline
	runner *trial.Runner

	mu sync.Mutex
	// bitcodeProcess compiles the front end's bitcode. It is nil until that bitcode is saved.
	bitcodeProcess *process
	shortcuts      map[string]func(context.Context) (*process, error)
	// callDepths holds the result of Module.ComputeDepths for the functions that can reach the failure.
	callDepths map[string]int
	// suspectRuns is the set of the source's pass run indices that MapRunToSource has returned.
	suspectRuns map[int]bool
	runLists    map[string]*llvm.RunList // keyed by the hash of probe.RunsFile
}

// New returns an Inspector for p.
func New(p *pipeline.Pipeline) *Inspector {
	return &Inspector{
		Pipeline: p, runner: p.Case.Runner(), suspectRuns: map[int]bool{}, runLists: map[string]*llvm.RunList{},
	}
}

// A process is a pipeline.Process whose command is LLVM's.
type process struct {
	pipeline.Process
	command llvm.Command
}

// convertToLLVM returns nil if p is nil or belongs to another compiler family. If p defers code generation to a linker,
// the result runs the back end itself, which approximates the linker well enough for shortcuts and reproducers.
func convertToLLVM(p *pipeline.Process) *process {
	if p == nil {
		return nil
	}
	command, ok := p.Command.(llvm.Command)
	if !ok {
		return nil
	}
	proc := &process{*p, command}
	if p.WithLinker != nil {
		proc.command = llvm.SetAction(command, "-emit-obj", command.Output())
		proc.Command, proc.WithLinker = proc.command, nil
	}
	return proc
}

// withIRInput returns a cc1 process that compiles ir instead of the source.
func (p *process) withIRInput(runner *trial.Runner, ir probe.Artifact) *process {
	return convertToLLVM(&pipeline.Process{
		Base: runner.Planner().CaptureSymptoms(runner.Planner().PlanStandalone([]probe.Artifact{ir})), Step: probe.Step{
			Role: probe.Build, Dir: probe.ScratchDir,
		},
		Program: p.Program, Command: llvm.SetIRInput(p.command, ir.Path).WithOutput(probe.ScratchDir + "/output"),
	})
}

// generateOutput executes command and returns its output file. The artifact's Hash is empty if command wrote none.
func (p *process) generateOutput(
	ctx context.Context, runner *trial.Runner, command llvm.Command,
) (probe.Artifact, probe.Passes, error) {
	run := p.PlanCommand(command)
	run.Capture, run.Outputs = probe.CaptureOptions{}, []string{command.Output()}
	outcome, err := runner.ExecuteProbe(ctx, run, probe.Blocking)
	if err != nil || len(outcome.Jobs) == 0 || outcome.Jobs[0].HasFailed() {
		return probe.Artifact{}, probe.Passes{}, err
	}
	artifact, _ := outcome.FindArtifact(command.Output())
	return artifact, outcome.LastProcess().Passes, nil
}

// disassembleInput returns llc's input as textual IR.
func (p *process) disassembleInput(ctx context.Context, runner *trial.Runner) (probe.Artifact, error) {
	opt := *p
	opt.Program = llvm.Opt
	command := llvm.Command{Tool: llvm.Opt, Args: slices.Concat(p.command.Inputs(), []string{"-S", "-disable-verify"})}
	ir, _, err := opt.generateOutput(ctx, runner, command.WithOutput(backEndInput))
	return ir, err
}
