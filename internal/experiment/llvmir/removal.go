package llvmir

import (
	"cmp"
	"context"
	"errors"

	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/probe"
)

// ListRemovablePasses lists the passes that PlanPassRemoval can remove. It returns nil unless the process is cc1 and
// opt exists.
func (in *Inspector) ListRemovablePasses() []string {
	if proc := convertToLLVM(in.Standalone); proc == nil || !proc.command.IsCC1() ||
		in.runner.Baseline().Toolchain.FindProgram(llvm.Opt) == "" {
		return nil
	}
	return llvm.RemovablePasses
}

// PlanPassRemoval returns the probe that runs the optimizer in opt, with pass removed from the pipeline. If the
// pipeline does not contain pass, it is unchanged.
func (in *Inspector) PlanPassRemoval(ctx context.Context, pass string) (probe.Probe, error) {
	if len(in.ListRemovablePasses()) == 0 {
		return probe.Probe{}, errors.New("the pipeline of the failure's process cannot be changed")
	}
	proc := convertToLLVM(in.Standalone)
	proc.command = llvm.DisableLTO(proc.command)
	bitcode, _, err := proc.generateOutput(ctx, in.runner, llvm.StopAfterFrontEnd(proc.command, frontEndBitcode))
	if bitcode.Hash == "" {
		return probe.Probe{}, cmp.Or(err, errors.New("the front end's bitcode could not be saved"))
	}
	pipeline, err := in.queryDefaultPipeline(ctx, proc, bitcode)
	// The printed pipeline omits AMDGPU's predicate that keeps kernels external, so this pass would delete them all.
	pipeline = llvm.RemovePass(pipeline, "InternalizePass")
	opt := llvm.ConvertToOpt(proc.command, llvm.RemovePass(pipeline, pass)).
		WithArgs(bitcode.Path).WithOutput(intermediateIR)
	backEnd := llvm.SetIRInput(proc.command, intermediateIR).
		WithArgs("-disable-llvm-passes").WithOutput(probe.ScratchDir + "/output")
	return in.runner.Planner().CaptureSymptoms(in.runner.Planner().PlanStandalone([]probe.Artifact{bitcode},
		probe.Step{Role: probe.Build, Args: append([]string{llvm.Opt}, opt.Args...)},
		probe.Step{Role: probe.Build, Args: append([]string{proc.Program}, backEnd.Args...)})), err
}

// queryDefaultPipeline returns opt's pipeline at the level of proc, with the parameters that the compiler gives each
// pass.
func (in *Inspector) queryDefaultPipeline(ctx context.Context, proc *process, input probe.Artifact) (string, error) {
	const pipelineFile = probe.ScratchDir + "/pipeline"
	level := cmp.Or(proc.command.Level(), "O2")
	opt := llvm.ConvertToOpt(proc.command, "default<"+level+">").WithArgs("-print-pipeline-passes", "-disable-output",
		input.Path)
	redirectedArgs := append([]string{"sh", "-c", `"$@" >pipeline`, "sh", llvm.Opt}, opt.Args...)
	p := in.runner.Planner().PlanStandalone([]probe.Artifact{input}, probe.Step{Role: probe.Tool, Args: redirectedArgs})
	p.Outputs = []string{pipelineFile}
	outcome, err := in.runner.ExecuteProbe(ctx, p, probe.Blocking)
	if err != nil {
		return "", err
	}
	var passes []byte
	if artifact, ok := outcome.FindArtifact(pipelineFile); ok {
		passes, err = in.runner.Workspace().Executor.ReadArtifact(artifact)
	}
	return string(passes), err
}
