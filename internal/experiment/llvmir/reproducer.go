package llvmir

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/plugins"
)

// A script is a sequence of opt and llc commands on one IR file. Each passes its output to the next in intermediateIR.
type script struct {
	input    probe.Artifact
	commands []llvm.Command
}

const intermediateIR = probe.ScratchDir + "/passed-on.ll"

// buildBackEndCommand returns the command that runs the process's back end on IR: llc, or clang if avoidsLLC is set or
// the toolchain has no llc.
func (in *inspection) buildBackEndCommand() llvm.Command {
	if (in.avoidsLLC || in.runner.Baseline().Toolchain.FindProgram(llvm.LLC) == "") && in.process.command.IsCC1() {
		return llvm.ConvertToBackEnd(in.process.command)
	}
	return llvm.ConvertToLLC(in.process.command)
}

func (in *inspection) buildLLCCommand(input string, limit int) llvm.Command {
	return in.buildBackEndCommand().WithLLVMFlags(llvm.FormatLimitFlag(limit)).WithArgs(input).WithOutput(os.DevNull)
}

func (in *inspection) buildLLCScript(input probe.Artifact, limit int) script {
	return script{input, []llvm.Command{in.buildLLCCommand(input.Path, limit)}}
}

func (in *inspection) planScript(s script) probe.Probe {
	var steps []probe.Step
	for _, command := range s.commands {
		step := probe.Step{Role: probe.Build, Args: append([]string{command.Tool}, command.Args...)}
		steps = append(steps, step)
	}
	p := in.runner.Planner().CaptureSymptoms(in.runner.Planner().PlanStandalone([]probe.Artifact{s.input}, steps...))
	p.Outputs = []string{intermediateIR}
	return p
}

func (in *inspection) runScript(ctx context.Context, s script) (trial.Result, error) {
	return in.Case.WithAnyProcess().RunTrial(ctx,
		trial.Request{Probe: in.planScript(s), Priority: probe.Blocking, IsStep: true})
}

// formatPipeline returns s as a shell pipeline that reads file.
func (s script) formatPipeline(file string, program func(llvm.Command) string, quoteArg func(string) string) string {
	var commands []string
	for _, command := range s.commands {
		args := []string{program(command)}
		for i, arg := range command.Args {
			switch {
			case arg == s.input.Path:
				args = append(args, file)
			case arg == intermediateIR || arg == "-o" && command.Args[i+1] == intermediateIR:
			default:
				args = append(args, quoteArg(arg))
			}
		}
		commands = append(commands, strings.Join(args, " "))
	}
	return strings.Join(commands, " | ")
}

// saveScript saves the input of s and returns its shell command, or "" if the input cannot be saved.
func (in *inspection) saveScript(s script, verdict plugins.Verdict) string {
	file := in.runner.Workspace().SaveArtifact(s.input)
	if file == "" {
		return ""
	}
	if in.Case.Kind == plugins.KindAsm {
		lastIndex := len(s.commands) - 1
		s.commands = append(slices.Clone(s.commands[:lastIndex]), llvm.EmitCode(s.commands[lastIndex], llvm.Assembly, "-"))
	}
	return in.runner.Printer().FormatPipeline(file, in.Case.DescribeSymptom(), verdict,
		func(file string, formatArgument func(string, bool) string) string {
			program := func(command llvm.Command) string {
				program, _ := command.ResolveInvocation(in.runner.Baseline().Toolchain.ToCompilerToolchain())
				return formatArgument(program, true)
			}
			return s.formatPipeline(file, program, func(arg string) string { return formatArgument(arg, false) })
		})
}

// tryReproducer sets the finding's reproducer and returns true, if withPass and withoutPass give the same verdicts as
// the build does with and without the pass run.
func (in *inspection) tryReproducer(ctx context.Context, withPass, withoutPass script) (bool, error) {
	failingScript, passingScript := withPass, withoutPass
	if in.role == plugins.Required {
		failingScript, passingScript = withoutPass, withPass
	}
	if result, err := in.runScript(ctx, failingScript); err != nil || result.Verdict != plugins.Bad {
		return false, err
	}
	if len(passingScript.commands) > 0 {
		if result, err := in.runScript(ctx, passingScript); err != nil || result.Verdict != plugins.Good {
			return false, err
		}
	}
	if in.role == plugins.Breaks {
		in.Case.SetReproducer(in.planScript(failingScript))
	}
	in.finding.Reproducer = in.saveScript(failingScript, plugins.Bad)
	if in.role == plugins.Required && in.finding.Reproducer != "" && len(passingScript.commands) > 0 {
		in.finding.Repeat = append(in.finding.Repeat, plugins.Repeat{
			Point: "the reproducer with the pass", Verdict: plugins.Good, Command: in.saveScript(passingScript, plugins.Good),
		})
	}
	return true, in.reduceIR(ctx, failingScript, passingScript)
}

// reproduceInOptimizer finds minimal commands that reproduce the pass's effect. It tries inputs in order.
func (in *inspection) reproduceInOptimizer(
	ctx context.Context, inputs []probe.Artifact, moduleAfter *module, function string,
) error {
	const maxPassNames = 4
	if in.runner.Baseline().Toolchain.FindProgram(llvm.Opt) == "" {
		in.addNote(in.runner.Baseline().Toolchain.Name + " has no opt with which to write a reproducer.")
		return nil
	}
	passNames, err := in.listPassNames(ctx, inputs[0])
	if err != nil {
		return err
	}
	for _, input := range inputs {
		for _, passName := range passNames[:min(len(passNames), maxPassNames)] {
			opt := llvm.ConvertToOpt(in.process.command, passName).WithArgs(input.Path).WithOutput(intermediateIR)
			var isReproduced bool
			switch {
			case in.Standalone == nil:
				isReproduced, err = in.tryReproducerByCode(ctx, script{input, []llvm.Command{opt}}, moduleAfter, function)
			case moduleAfter == nil || !llvm.GeneratesCode(in.process.command) || in.Case.Kind == plugins.KindIR &&
				in.role == plugins.Breaks:
				isReproduced, err = in.tryReproducer(ctx, script{input, []llvm.Command{opt}}, in.buildNoOpScript(input))
			default:
				withPass := script{input, []llvm.Command{opt, in.buildLLCCommand(intermediateIR, 0)}}
				isReproduced, err = in.tryReproducer(ctx, withPass, in.buildLLCScript(input, 0))
			}
			in.optReproduces = isReproduced
			if isReproduced || err != nil {
				return err
			}
		}
	}
	// The pass may depend on state that is not in the IR. The back end depends only on the pass's output.
	if in.Standalone != nil && moduleAfter != nil {
		fullModule := inputs[len(inputs)-1]
		withPass, withoutPass := in.buildLLCScript(moduleAfter.text, 0), in.buildLLCScript(fullModule, 0)
		if isReproduced, err := in.tryReproducer(ctx, withPass, withoutPass); isReproduced || err != nil {
			return err
		}
	}
	in.addNote("opt alone does not reproduce what this pass did, so there is no stand-alone reproducer.")
	return nil
}

// buildNoOpScript returns the script that only verifies input.
func (in *inspection) buildNoOpScript(input probe.Artifact) script {
	opt := llvm.ConvertToOpt(in.process.command, "verify").WithArgs(input.Path).WithOutput(intermediateIR)
	return script{input, []llvm.Command{opt}}
}

// tryReproducerByCode replaces tryReproducer for a failure that requires the full build. It accepts s if opt produces
// the same instructions for function as the compiler did in moduleAfter.
func (in *inspection) tryReproducerByCode(
	ctx context.Context, s script, moduleAfter *module, function string,
) (bool, error) {
	outcome, err := in.runner.ExecuteProbe(ctx, in.planScript(s), probe.Blocking)
	if err != nil || moduleAfter == nil {
		return false, err
	}
	outputIR, ok := outcome.FindArtifact(intermediateIR)
	if !ok {
		return false, nil
	}
	expected, expectedErr := in.extractFunctions(moduleAfter.text, function)
	actual, actualErr := in.extractFunctions(outputIR, function)
	err = cmp.Or(expectedErr, actualErr)
	if err != nil || function == "" || !llvm.HasSameInstructions(expected, actual) {
		return false, err
	}
	in.finding.Reproducer = in.saveScript(s, "")
	if in.runner.Workspace().Settings.Reduce {
		in.addNote("--reduce needs a failure that opt or llc shows by itself.")
	}
	return true, nil
}

// listPassNames returns the candidate values of opt's -passes option for the culprit pass.
func (in *inspection) listPassNames(ctx context.Context, input probe.Artifact) ([]string, error) {
	userPasses := in.process.command.Values("-passes", "--passes")
	if len(userPasses) > 0 && cmp.Or(in.Change.Level, in.Case.FindLevel()) == "" {
		return llvm.ListPipelineNames(in.run.Last.Name, userPasses[0]), nil
	}
	passes, err := in.queryDefaultPipeline(ctx, in.process, input)
	return llvm.ListPipelineNames(in.run.Last.Name, passes), err
}
