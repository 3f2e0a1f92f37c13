package llvmir

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/sourcegraph/conc/pool"

	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/experiment/pipeline"
	"github.com/rbisect/rbisect/internal/experiment/runlog"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/plugins/search"
)

// An inspection collects the evidence for one finding.
type inspection struct {
	*Inspector
	role    plugins.Role
	process *process
	run     probe.Passes // the pass runs up to the one that changes the verdict
	finding *plugins.Finding
	// avoidsLLC makes reproducers run the back end with clang, even if the toolchain has llc.
	avoidsLLC bool
	// optReproduces is true if running only the culprit pass in opt changes the verdict.
	optReproduces bool
}

// InspectRun adds to finding the IR diff of run.Last, and a reproducer that uses opt or llc.
func (in *Inspector) InspectRun(ctx context.Context, run probe.Passes, finding *plugins.Finding) error {
	state := &inspection{
		Inspector: in, role: finding.Role, process: convertToLLVM(in.Standalone), run: run, finding: finding,
	}
	return state.collectEvidence(ctx)
}

func (in *inspection) collectEvidence(ctx context.Context) error {
	if err := in.trySkippingRun(ctx); err != nil {
		return err
	}
	if in.process == nil {
		proc, err := pipeline.IsolateProcess(ctx, in.Case, in.ID, in.Change.Level)
		if in.process = convertToLLVM(proc); in.process == nil {
			return err
		}
	}
	if in.ID.Linker && in.HasLinker() {
		return in.inspectLinkerRun(ctx)
	}
	if isInspected, err := in.inspectSavedIR(ctx); isInspected || err != nil {
		return err
	}
	before, after, optimizerRuns, err := in.emitIRAroundRun(ctx)
	switch {
	case err != nil:
		return err
	case before.Hash == "":
		in.addNote("The IR before the pass could not be written out.")
		return nil
	case optimizerRuns >= 0:
		return in.inspectBackEndRun(ctx, before, optimizerRuns)
	}
	// A pass that does not modify the IR can still affect later passes, by invalidating analyses.
	if before.Hash == after.Hash && in.Case.Kind == plugins.KindOutput {
		in.finding.IsDiagnosticOnly = true
		return nil
	}
	return in.inspectOptimizerRun(ctx, before, after)
}

// inspectSavedIR inspects the IR written by the two builds that confirmed the pass run. The required passes have not
// run on that IR yet, so the result is discarded unless opt reproduces the pass's effect on it.
func (in *inspection) inspectSavedIR(ctx context.Context) (isInspected bool, err error) {
	before, beforeErr := in.loadSavedIR(ctx, in.run.Last.Index-1, irAtLimit)
	after, afterErr := in.loadSavedIR(ctx, in.run.Last.Index, irAtLimit)
	if before.Hash == "" || after.Hash == "" || before.Hash == after.Hash {
		return false, cmp.Or(beforeErr, afterErr)
	}
	before.Path, after.Path = probe.ScratchDir+"/before.ll", probe.ScratchDir+"/after.ll"
	finding, pass, evidence := *in.finding, *in.finding.Pass, *in.finding.Evidence
	if err := in.inspectOptimizerRun(ctx, before, after); err != nil || in.optReproduces {
		return true, err
	}
	*in.finding = finding
	*in.finding.Pass, *in.finding.Evidence = pass, evidence
	return false, nil
}

func (in *inspection) addNote(text string) { in.finding.Notes = append(in.finding.Notes, text) }

// trySkippingRun builds with only the culprit run skipped. Before LLVM 22 the compiler rejects the option immediately.
func (in *inspection) trySkippingRun(ctx context.Context) error {
	flag := llvm.FormatSkipFlag(in.run.Last.Index)
	if in.Case.Kind == plugins.KindHang && in.role == plugins.Required {
		return nil
	}
	fullPipeline := *in.Pipeline
	if in.HasLinker() {
		fullPipeline.DisabledProcesses = nil
	}
	skipProbe := fullPipeline.PlanWithFlags(flag)
	outcome, err := in.runner.ExecuteProbe(ctx, skipProbe, probe.Blocking)
	if err != nil || !in.FindPasses(outcome).HasSkipped {
		return err
	}
	label := runlog.Label{Name: "only that pass run skipped"}
	result, err := in.Case.RunTrial(ctx, trial.Request{Label: label, Probe: skipProbe, Priority: probe.Blocking})
	verdictWithPass := plugins.Bad
	if in.role == plugins.Required {
		verdictWithPass = plugins.Good
	}
	in.finding.VerdictWithoutRun = result.Verdict
	if result.Verdict == verdictWithPass {
		in.addNote("This run of the pass is the first that changes the result, but a later pass can do the same.")
	}
	return err
}

// emitIRAroundRun returns the optimizer's output with the limit just before and after the pass run. For a back-end
// pass, optimizerRuns is the number of runs before the back end. Otherwise it is -1.
func (in *inspection) emitIRAroundRun(
	ctx context.Context,
) (before, after probe.Artifact, optimizerRuns int, err error) {
	index := in.run.Last.Index
	if in.process.command.Tool == llvm.LLC {
		before, err = in.process.disassembleInput(ctx, in.runner)
		return before, after, 0, err
	}
	in.mu.Lock()
	inputProcess := cmp.Or(in.bitcodeProcess, in.process)
	in.mu.Unlock()
	for {
		var passes [2]probe.Passes
		group := pool.New().WithErrors().WithFirstError()
		for i, output := range []*probe.Artifact{&before, &after} {
			if i == 1 && in.Case.Kind == plugins.KindHang && in.role == plugins.Breaks {
				continue
			}
			group.Go(func() (err error) {
				path := probe.ScratchDir + "/" + []string{"before.ll", "after.ll"}[i]
				command := llvm.EmitCode(inputProcess.command, llvm.IRText, path).
					WithLLVMFlags(llvm.FormatLimitFlag(index - 1 + i))
				*output, passes[i], err = inputProcess.generateOutput(ctx, in.runner, command)
				return err
			})
		}
		err = group.Wait()
		if !passes[0].HasSkipped && inputProcess == in.process {
			return before, after, passes[0].Last.Index, err
		}
		// Run indices may differ between compiling from bitcode and from source.
		isSameRun := passes[1].Last.Index == index && llvm.IsSameRun(passes[1], in.run)
		if err != nil || inputProcess == in.process || passes[0].HasSkipped && isSameRun {
			return before, after, -1, err
		}
		inputProcess = in.process
	}
}

func (in *inspection) inspectOptimizerRun(ctx context.Context, beforeText, afterText probe.Artifact) error {
	in.finding.IRBefore = in.runner.Workspace().SaveArtifact(beforeText)
	before, err := in.loadBackEndModule(beforeText)
	if err != nil {
		return err
	}
	function := in.run.Function
	var after *module
	if afterText.Hash != "" {
		in.finding.IRAfter = in.runner.Workspace().SaveArtifact(afterText)
		if after, err = in.loadBackEndModule(afterText); err != nil {
			return err
		}
		relevantFunctions, err := in.findRelevantFunctions(ctx, before, after)
		if err != nil {
			return err
		}
		if len(relevantFunctions) == 1 {
			function = cmp.Or(function, relevantFunctions[0])
			in.finding.Function = llvm.DemangleSymbol(function)
		}
		old, oldErr := in.extractFunctions(beforeText, relevantFunctions...)
		changed, changedErr := in.extractFunctions(afterText, relevantFunctions...)
		if err := cmp.Or(oldErr, changedErr); err != nil {
			return err
		}
		in.finding.Diff = formatDiff(old, changed)
	}

	inputs := []probe.Artifact{before.text}
	keptFunctions := before.WithCallers(function)
	maps.Copy(keptFunctions, before.WithCallees(function))
	if len(keptFunctions) > 0 && before.Size()-len(keptFunctions) >= minOmittedFunctions {
		slice, err := before.writeSlice(in.runner, keptFunctions, "before.ll")
		if err != nil {
			return err
		}
		inputs = slices.Insert(inputs, 0, slice)
	}
	return in.reproduceInOptimizer(ctx, inputs, after, function)
}

// loadBackEndModule parses text, converted to the form in which the back end receives it.
func (in *inspection) loadBackEndModule(text probe.Artifact) (*module, error) {
	if !in.HasLinker() {
		return in.parseModule(text)
	}
	var linkedIR bytes.Buffer
	err := in.runner.Workspace().Executor.ReadLines(text, llvm.NewLinkedIRWriter(&linkedIR))
	if err == nil {
		text, err = in.runner.Workspace().Executor.PutArtifact(text.Path, linkedIR.Bytes())
	}
	if err != nil {
		return nil, err
	}
	return in.parseModule(text)
}

// extractFunctions returns the text of the functions in ir that names lists.
func (in *inspection) extractFunctions(ir probe.Artifact, names ...string) (string, error) {
	var text bytes.Buffer
	err := in.runner.Workspace().Executor.ReadLines(ir, llvm.NewExtractor(names, &text))
	return text.String(), err
}

// findRelevantFunctions returns the changed functions to diff. If a module pass changes many, it returns a minimal
// subset that fails in isolation. It returns nil if it finds no such subset, since an unrelated diff would mislead.
func (in *inspection) findRelevantFunctions(ctx context.Context, before, after *module) ([]string, error) {
	const maxShown = 3
	changed := before.ListChanged(&after.Module)
	if slices.Contains(changed, in.run.Function) {
		return []string{in.run.Function}, nil
	} else if len(changed) <= 1 {
		return changed, nil
	}
	failingModule := after
	if in.role == plugins.Required {
		failingModule = before
	}
	failsInIsolation := func(ctx context.Context, names []string) (bool, error) {
		if len(names) == 0 || in.Standalone == nil {
			return false, nil
		}
		slice, err := failingModule.writeSlice(in.runner, failingModule.WithCallers(names...), "function.ll")
		if err != nil {
			return false, err
		}
		result, err := in.runScript(ctx, in.buildLLCScript(slice, 0))
		return result.Verdict == plugins.Bad, err
	}
	isUnchanged := func(name string) bool { return !slices.Contains(changed, name) || !failingModule.HasDefinition(name) }
	// The most likely candidate sets come first, since they are smaller and compile faster.
	candidateSets := [][]string{{in.Case.Problem.Function}, failingModule.FindConstructUsers(), slices.Clone(changed)}
	for _, suspects := range candidateSets {
		suspects = slices.DeleteFunc(suspects, isUnchanged)
		if isFailing, err := failsInIsolation(ctx, suspects); err != nil {
			return nil, err
		} else if isFailing {
			suspects, err = search.Smallest(ctx, suspects, failsInIsolation)
			return suspects[:min(len(suspects), maxShown)], err
		}
	}
	if len(changed) <= maxShown {
		return changed, nil
	}
	in.addNote(fmt.Sprintf(
		"The pass changes %d functions, and no diff is shown since it is not known which one matters.", len(changed)))
	return nil, nil
}

func formatDiff(before, after string) string {
	const maxDiffBytes = 64 << 10
	_, hunks, _ := strings.Cut(udiff.Unified("before", "after", before, after), "+++ after\n")
	if len(hunks) > maxDiffBytes {
		hunks = hunks[:strings.LastIndexByte(hunks[:maxDiffBytes], '\n')+1] + "[cut short]\n"
	}
	return hunks
}
