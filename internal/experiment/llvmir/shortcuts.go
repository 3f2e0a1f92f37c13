package llvmir

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/plugins"
)

// minOmittedFunctions is the minimum number of functions that a slice of a module must omit.
const minOmittedFunctions = 40

// fullModuleShortcut is the name of the shortcut that skips only the front end.
const fullModuleShortcut = "from bitcode"

// The paths of the front end's output.
const (
	frontEndText    = probe.ScratchDir + "/front-end.ll"
	frontEndBitcode = probe.ScratchDir + "/front-end.bc"
)

// HasShortcuts reports whether the output of the process's front end can be reused across trials.
func (in *Inspector) HasShortcuts() bool {
	proc := convertToLLVM(in.Standalone)
	return proc != nil && proc.command.IsCC1() &&
		in.runner.Policy().ReuseFrontEnd && in.Case.Kind != plugins.KindHang
}

// canSlice reports whether the failure identifies a function or a construct by which to slice the module.
func (in *Inspector) canSlice() bool {
	return llvm.GuessConstruct(in.Case.Problem) != "" || in.Case.Problem.Function != ""
}

// PrepareShortcuts creates a shortcut for each slice of the front end's IR and then one for the full module, and
// returns their names.
func (in *Inspector) PrepareShortcuts(ctx context.Context) (names []string, err error) {
	if !in.HasShortcuts() {
		return nil, nil
	}
	text, found, err := in.loadTextToSlice(ctx)
	if !found || err != nil {
		return nil, err
	}
	shortcuts := map[string]func(context.Context) (*process, error){}
	var depths map[string]int
	if text.Hash != "" {
		fullModule, err := in.parseModule(text)
		if err != nil {
			return nil, err
		}
		callers := fullModule.WithCallers(append(fullModule.FindConstructUsers(), in.Case.Problem.Function)...)
		depths = fullModule.ComputeDepths(callers)
		for _, keptFunctions := range selectSlices(fullModule, callers) {
			name := "in " + english.FormatCount(len(keptFunctions), "function")
			writeSliceOnce := sync.OnceValues(func() (probe.Artifact, error) {
				return fullModule.writeSlice(in.runner, keptFunctions, "slice.ll")
			})
			names = append(names, name)
			shortcuts[name] = func(context.Context) (*process, error) {
				slice, err := writeSliceOnce()
				return in.buildIRProcess(slice), err
			}
		}
	}
	shortcuts[fullModuleShortcut] = func(ctx context.Context) (*process, error) {
		bitcode, err := in.emitFrontEndBitcode(ctx)
		return in.buildIRProcess(cmp.Or(bitcode, text)), err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.shortcuts, in.callDepths = shortcuts, depths
	return append(names, fullModuleShortcut), nil
}

// loadTextToSlice returns the optimizer's input as textual IR, if canSlice is true. Where the compiler supports it, the
// build with no limit writes that IR, so the front end need not run again. found is false if neither text nor bitcode
// is available.
func (in *Inspector) loadTextToSlice(ctx context.Context) (text probe.Artifact, found bool, err error) {
	if text, err = in.loadSavedIR(ctx, compiler.NoLimit, inputIR); text.Hash != "" || err != nil {
		return probe.Artifact{Path: frontEndText, Hash: text.Hash}, true, err
	}
	bitcode, err := in.emitFrontEndBitcode(ctx)
	if bitcode.Hash == "" || !in.canSlice() {
		return text, bitcode.Hash != "", err
	}
	irProcess := in.buildIRProcess(bitcode)
	printCommand := llvm.EmitCode(irProcess.command, llvm.IRText, frontEndText).WithArgs("-disable-llvm-passes")
	text, _, err = irProcess.generateOutput(ctx, in.runner, printCommand)
	return text, true, err
}

// emitFrontEndBitcode runs only the front end. Unlike textual IR, bitcode preserves use-list order, on which passes can
// depend.
func (in *Inspector) emitFrontEndBitcode(ctx context.Context) (probe.Artifact, error) {
	proc := convertToLLVM(in.Standalone)
	bitcode, _, err := proc.generateOutput(ctx, in.runner, llvm.StopAfterFrontEnd(proc.command, frontEndBitcode))
	if bitcode.Hash != "" {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.bitcodeProcess = proc.withIRInput(in.runner, bitcode)
	}
	return bitcode, err
}

// PlanWithSharedIR returns the probe that runs this process on the front-end IR of otherInspector. found is false if
// the two commands differ in more than the optimization level, or if the IR would require another run of the front end.
func (in *Inspector) PlanWithSharedIR(
	ctx context.Context, otherInspector *Inspector,
) (_ probe.Probe, found bool, err error) {
	if !in.HasShortcuts() || !otherInspector.HasShortcuts() ||
		!llvm.DifferOnlyInLevel(convertToLLVM(in.Standalone).command, convertToLLVM(otherInspector.Standalone).command) {
		return probe.Probe{}, false, nil
	}
	text, err := otherInspector.loadSavedIR(ctx, compiler.NoLimit, inputIR)
	if text.Hash == "" {
		return probe.Probe{}, false, err
	}
	irProcess := in.buildIRProcess(probe.Artifact{Path: frontEndText, Hash: text.Hash})
	run := irProcess.PlanCommand(irProcess.command)
	run.Capture.StopAt = in.Case.Runner().Planner().ListStopSignatures(in.Case.Scope)
	return run, true, nil
}

// buildIRProcess returns the process that compiles ir, an output of the front end, to machine code.
func (in *Inspector) buildIRProcess(ir probe.Artifact) *process {
	proc := convertToLLVM(in.Standalone)
	if in.HasLinker() {
		proc.command = llvm.DisableLTO(proc.command) // the process must generate the code too
	}
	return proc.withIRInput(in.runner, ir)
}

// prepareShortcut returns the process for a name that PrepareShortcuts returned.
func (in *Inspector) prepareShortcut(ctx context.Context, name string) (*process, error) {
	in.mu.Lock()
	prepareProcess := in.shortcuts[name]
	in.mu.Unlock()
	if prepareProcess == nil {
		return nil, fmt.Errorf("there is no shortcut %q", name)
	}
	return prepareProcess(ctx)
}

// selectSlices returns subsets of fullModule that may reproduce the failure, smallest first. callers contains the
// suspect functions and their callers. The first subset adds only their small callees, and the second adds all callees.
func selectSlices(fullModule *module, callers llvm.FunctionSet) []llvm.FunctionSet {
	functionSets := []llvm.FunctionSet{
		fullModule.WithHelpers(callers, llvm.MaxHelperSize),
		fullModule.WithCallees(slices.Collect(maps.Keys(callers))...),
	}
	return slices.DeleteFunc(slices.CompactFunc(functionSets, maps.Equal), func(keptFunctions llvm.FunctionSet) bool {
		return len(keptFunctions) == 0 || fullModule.Size()-len(keptFunctions) < max(minOmittedFunctions, len(keptFunctions))
	})
}

// A module is textual IR in the store, with its parsed call graph.
type module struct {
	llvm.Module
	text probe.Artifact
}

func (in *Inspector) parseModule(text probe.Artifact) (*module, error) {
	m := &module{Construct: llvm.GuessConstruct(in.Case.Problem), text: text}
	return m, in.runner.Workspace().Executor.ReadLines(text, m.ReadLine)
}

func (m *module) writeSlice(runner *trial.Runner, keptFunctions llvm.FunctionSet, name string) (probe.Artifact, error) {
	var text bytes.Buffer
	if err := runner.Workspace().Executor.ReadLines(m.text, m.NewSliceWriter(keptFunctions, &text)); err != nil {
		return probe.Artifact{}, err
	}
	return runner.Workspace().Executor.PutArtifact(probe.ScratchDir+"/"+name, text.Bytes())
}
