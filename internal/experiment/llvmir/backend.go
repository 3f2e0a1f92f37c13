package llvmir

import (
	"context"

	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/plugins"
)

const backEndInput = probe.ScratchDir + "/input.ll"

// inspectLinkerRun inspects a pass run of a linker that generates code. llc can reproduce a back-end run, although its
// input lacks the linker's IR optimizations.
func (in *inspection) inspectLinkerRun(ctx context.Context) error {
	command := llvm.EmitCode(in.process.command, llvm.IRText, backEndInput)
	ir, _, err := in.process.generateOutput(ctx, in.runner, command)
	if err != nil || ir.Hash == "" {
		return err
	}
	limit, err := in.mapRunToLLC(ctx, ir, 0)
	isReproduced := false
	if err == nil && limit > 0 {
		isReproduced, err = in.tryReproducer(ctx, in.buildLLCScript(ir, limit), in.buildLLCScript(ir, limit-1))
	}
	if err != nil || !isReproduced {
		in.finding.IRBefore = in.runner.Workspace().SaveArtifact(ir)
		in.addNote("llc does not reproduce this run of the pass. The saved IR is the linker's input.")
		return err
	}
	return in.savePassDumps(ctx, ir, limit)
}

// inspectBackEndRun reproduces the pass run with llc on ir, and saves the code before and after it.
func (in *inspection) inspectBackEndRun(ctx context.Context, ir probe.Artifact, optimizerRuns int) error {
	ir.Path = backEndInput
	limit, err := in.mapRunToLLC(ctx, ir, optimizerRuns)
	if err != nil || limit == 0 {
		in.finding.IRBefore = in.runner.Workspace().SaveArtifact(ir)
		in.addNote("The pass runs in the back end, and llc does not reproduce it. " +
			"The saved IR is the optimizer's output.")
		return err
	}
	if err := in.savePassDumps(ctx, ir, limit); err != nil {
		return err
	}
	withPass, withoutPass := in.buildLLCScript(ir, limit), in.buildLLCScript(ir, limit-1)
	if in.Standalone == nil {
		in.finding.Reproducer = in.saveScript(withPass, "") // no verdict: llc cannot run the program
		return nil
	}
	_, err = in.tryReproducer(ctx, withPass, withoutPass)
	return err
}

// savePassDumps saves the code before and after llc's pass run number limit.
func (in *inspection) savePassDumps(ctx context.Context, ir probe.Artifact, limit int) error {
	llc := in.buildLLCCommand(ir.Path, limit).WithLLVMFlags(llvm.DumpFlags...)
	if in.run.Function != "" {
		llc = llc.WithLLVMFlags("-filter-print-funcs=" + in.run.Function)
	}
	dumpProbe := in.planScript(script{ir, []llvm.Command{llc}})
	dumpProbe.Capture = probe.CaptureOptions{DumpPassIndex: limit}
	outcome, err := in.runner.ExecuteProbe(ctx, dumpProbe, probe.Blocking)
	if err != nil {
		return err
	}
	var dumps []string
	for _, job := range outcome.Jobs {
		dumps = job.PassDumps
	}
	if len(dumps) > 0 {
		in.finding.IRBefore = in.runner.Workspace().Saved.SaveFile("before.txt", []byte(dumps[0]))
	}
	if len(dumps) > 1 {
		in.finding.IRAfter = in.runner.Workspace().Saved.SaveFile("after.txt", []byte(dumps[1]))
		in.finding.Diff = formatDiff(dumps[0], dumps[1])
	}
	return nil
}

// mapRunToLLC returns the index of the pass run in llc, or 0 if llc has no matching run.
func (in *inspection) mapRunToLLC(ctx context.Context, ir probe.Artifact, optimizerRuns int) (int, error) {
	index := in.run.Last.Index
	if in.process.command.Tool == llvm.LLC || in.Case.Kind == plugins.KindHang {
		return index - optimizerRuns, nil
	}
	listProbe := in.planScript(in.buildLLCScript(ir, compiler.NoLimit))
	listProbe.Capture, listProbe.Outputs = probe.CaptureOptions{PassRuns: true}, []string{probe.RunsFile}
	sourceRuns, err := in.listSourceRuns(ctx)
	if err != nil || sourceRuns.Len() < index {
		return 0, err
	}
	otherRuns, err := in.listRuns(ctx, listProbe)
	if err != nil {
		return 0, err
	}
	limit := otherRuns.FindMatchingRun(sourceRuns.DropFirst(optimizerRuns), index-optimizerRuns)
	if limit == 0 && in.buildBackEndCommand().Tool == llvm.LLC && in.process.command.IsCC1() {
		in.avoidsLLC = true // llc and clang use different names for some passes
		return in.mapRunToLLC(ctx, ir, optimizerRuns)
	}
	return limit, nil
}

func (in *inspection) listSourceRuns(ctx context.Context) (*llvm.RunList, error) {
	if in.Standalone == nil {
		return in.listRuns(ctx, in.process.PlanWithLimit(in.Case, compiler.NoLimit))
	}
	return in.listShortcutRuns(ctx, "")
}
