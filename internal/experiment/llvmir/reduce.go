package llvmir

import (
	"context"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/plugins"
)

// reduceIR minimizes the input of failingScript with llvm-reduce. The interestingness test only matches text, so the
// reduced IR is classified again.
func (in *inspection) reduceIR(ctx context.Context, failingScript, passingScript script) error {
	if !in.runner.Workspace().Settings.Reduce {
		return nil
	}
	if in.runner.Baseline().Toolchain.FindProgram("llvm-reduce") == "" {
		in.addNote(in.runner.Baseline().Toolchain.Name +
			" has no llvm-reduce. In AMD's apt repository, rocm-llvm-dev has it.")
		return nil
	}
	if passingScript.input != failingScript.input {
		passingScript = script{}
	}
	test := in.formatInterestingnessTest(failingScript, passingScript)
	if test == "" {
		in.addNote("--reduce works only for an error, a crash or an unwanted pattern.")
		return nil
	}
	file, err := in.runner.Workspace().Executor.PutArtifact(probe.ScratchDir+"/interesting.sh", []byte(test))
	if err != nil {
		return err
	}
	reducedPath := probe.ScratchDir + "/reduced.ll"
	p := in.runner.Planner().PlanStandalone([]probe.Artifact{failingScript.input, file}, probe.Step{
		Role: probe.Tool,
		Args: []string{
			"llvm-reduce", "--test=/bin/sh", "--test-arg=" + file.Path, "--output=" + reducedPath, failingScript.input.Path,
		},
	})
	p.Outputs = []string{reducedPath}
	outcome, err := in.runner.ExecuteProbe(ctx, p, probe.Blocking)
	if err != nil {
		return err
	}
	if reducedIR, ok := outcome.FindArtifact(reducedPath); ok {
		failingScript = failingScript.withInput(reducedIR)
		if result, err := in.runScript(ctx, failingScript); err != nil || result.Verdict == plugins.Bad {
			in.finding.Reduced = in.saveScript(failingScript, plugins.Bad)
			return err
		}
	}
	in.addNote("llvm-reduce found no smaller IR with the same failure.")
	return nil
}

func (s script) withInput(input probe.Artifact) script {
	updatedScript := script{input: input}
	for _, command := range s.commands {
		command.Args = slices.Clone(command.Args)
		if i := slices.Index(command.Args, s.input.Path); i >= 0 {
			command.Args[i] = input.Path
		}
		updatedScript.commands = append(updatedScript.commands, command)
	}
	return updatedScript
}

// formatInterestingnessTest returns the shell script for llvm-reduce, or "" if the failure cannot be detected by
// matching output.
func (in *inspection) formatInterestingnessTest(failingScript, passingScript script) string {
	settings := in.runner.Workspace().Settings
	formatScript := func(s script) string {
		getTool := func(command llvm.Command) string { return command.Tool }
		return "{ " + s.formatPipeline(`"$1"`, getTool, shell.QuoteToken) + "; } 2>&1"
	}
	var formatMatch func(s script) string
	switch in.Case.Kind {
	case plugins.KindError, plugins.KindCrash:
		formatMatch = func(s script) string {
			return formatScript(s) + " | grep -qE -e " + shell.QuoteToken(llvm.BuildProblemPattern(in.Case.Problem))
		}
	case plugins.KindAsm, plugins.KindIR:
		formatMatch = func(s script) string {
			lastIndex := len(s.commands) - 1
			printCommand, pattern := llvm.EmitCode(s.commands[lastIndex], llvm.Assembly, "-"), settings.BadAsm
			if in.Case.Kind == plugins.KindIR {
				pattern = settings.BadIR
			}
			if in.Case.Kind == plugins.KindIR && llvm.GeneratesCode(printCommand) {
				printCommand = printCommand.WithLLVMFlags(llvm.PrintLateIR)
			}
			s.commands = append(slices.Clone(s.commands[:lastIndex]), printCommand)
			return formatScript(s) + " | grep -qP -e " + shell.QuoteToken(pattern)
		}
	default:
	}
	if formatMatch == nil || in.Case.Missing {
		return ""
	}
	test := "export LLVM_DISABLE_SYMBOLIZATION=1\n" + formatMatch(failingScript) + " || exit 1\n"
	if len(passingScript.commands) > 0 {
		test += "! " + formatMatch(passingScript) + " && " +
			strings.TrimSuffix(formatScript(passingScript), " 2>&1") + " >/dev/null 2>&1\n"
	}
	return test
}
