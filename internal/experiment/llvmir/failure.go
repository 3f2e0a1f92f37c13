package llvmir

import (
	"cmp"
	"context"
	"os"
	"slices"

	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/experiment/pipeline"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/plugins/search"
)

// InspectFailure adds verifier results and a reproducer to finding, for a back-end error or crash. finding need not
// have a culprit pass.
func InspectFailure(ctx context.Context, c *trial.Case, finding *plugins.Finding) error {
	needsInspection := c.Kind == plugins.KindCrash || c.Kind == plugins.KindError && finding.Pass == nil
	if !needsInspection || c.Stage != probe.StageBackEnd || len(c.Processes) == 0 {
		return nil
	}
	p, err := pipeline.IsolateFailure(ctx, c, "")
	if p == nil || convertToLLVM(p.Standalone) == nil {
		return err
	}
	proc := convertToLLVM(p.Standalone)
	in := &inspection{Inspector: New(p), role: plugins.Breaks, process: proc, finding: finding}
	if c.Kind == plugins.KindCrash {
		if err := in.runVerifiers(ctx); err != nil {
			return err
		}
	}
	if finding.Reproducer != "" || proc.command.Tool == llvm.Opt {
		return nil
	}
	var ir probe.Artifact
	if proc.command.Tool == llvm.LLC {
		ir, err = proc.disassembleInput(ctx, in.runner)
	} else {
		ir, _, err = proc.generateOutput(ctx, in.runner, llvm.EmitCode(proc.command, llvm.IRText, backEndInput))
	}
	if err != nil || ir.Hash == "" {
		return err
	}
	backEnd := in.buildBackEndCommand().WithArgs(ir.Path).WithOutput(os.DevNull)
	_, err = in.tryReproducer(ctx, script{ir, []llvm.Command{backEnd}}, script{})
	return err
}

// runVerifiers finds the first pass that produced invalid code, on which a later pass crashed.
func (in *inspection) runVerifiers(ctx context.Context) error {
	if in.HasLinker() {
		// The verifiers run in a compiler process, whose pipeline differs from the linker's.
		result, err := in.Case.RunTrial(ctx,
			trial.Request{Probe: in.process.PlanCommand(in.process.command), Priority: probe.Blocking, IsStep: true})
		if err != nil || result.Verdict != plugins.Bad {
			return err
		}
	}
	verifyEach := true
	process, err := in.runWithVerifiers(ctx, verifyEach, compiler.NoLimit)
	if slices.ContainsFunc(process.Problems, probe.Problem.IsSetUp) {
		verifyEach = false
		process, err = in.runWithVerifiers(ctx, verifyEach, compiler.NoLimit)
	}
	if err != nil {
		return err
	}
	in.finding.Invalid, in.finding.InvalidAfter = process.VerifierError.Reason, process.VerifierError.After
	switch {
	case in.finding.Invalid == "" && verifyEach:
		in.addNote("LLVM's verifiers find no invalid code before the crash.")
	case in.finding.Invalid == "":
		in.addNote("LLVM's verifiers find no invalid code before the crash. " +
			"This clang checks the IR only once it is optimized.")
	case in.finding.InvalidAfter == "":
		in.finding.InvalidAfter, err = in.findFirstInvalidPass(ctx, verifyEach, process.Passes.Last.Index)
	}
	return err
}

func (in *inspection) runWithVerifiers(ctx context.Context, verifyEach bool, limit int) (probe.Process, error) {
	command := llvm.EnableVerifiers(in.process.command, verifyEach).WithLLVMFlags(llvm.FormatLimitFlag(limit))
	outcome, err := in.runner.ExecuteProbe(ctx, in.process.PlanCommand(command), probe.Blocking)
	if err != nil {
		return probe.Process{}, err
	}
	return outcome.LastProcess(), nil
}

// findFirstInvalidPass returns the pass that produced invalid code, when the verifier does not print it. It bisects the
// pass limit. If the error occurs at limit 0 too, it finds the first dump with the invalid instruction.
func (in *inspection) findFirstInvalidPass(ctx context.Context, verifyEach bool, runCount int) (string, error) {
	atLimitZero, err := in.runWithVerifiers(ctx, verifyEach, 0)
	if err != nil {
		return "", err
	}
	if atLimitZero.VerifierError.Reason != in.finding.Invalid {
		isInvalid := func(ctx context.Context, limit int, _ func(int) []int) (search.Trial, error) {
			process, err := in.runWithVerifiers(ctx, verifyEach, limit)
			if err != nil || process.VerifierError.Reason != in.finding.Invalid {
				return search.Trial{Verdict: plugins.Good}, err
			}
			return search.Trial{Verdict: plugins.Bad}, nil
		}
		gap, err := search.Line{Good: 0, Bad: runCount, Try: isInvalid}.Search(ctx)
		lastResult, lastErr := in.runWithVerifiers(ctx, verifyEach, gap.Bad)
		return lastResult.Passes.Last.Name, cmp.Or(err, lastErr)
	}
	if atLimitZero.VerifierError.Instruction == "" {
		return "", nil
	}
	command := llvm.EnableVerifiers(in.process.command, verifyEach).WithLLVMFlags(llvm.OriginFlags...)
	dumpProbe := in.process.PlanCommand(command)
	origin, err := in.findFirstDump(ctx, dumpProbe, llvm.BuildInstructionPattern(atLimitZero.VerifierError.Instruction))
	if origin == nil || !origin.After {
		return "", err
	}
	return origin.Pass, nil
}
