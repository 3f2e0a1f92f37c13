package reducer

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/reduce"
	"github.com/rbisect/rbisect/internal/reduce/syntax"
	"github.com/rbisect/rbisect/plugins"
)

// An externalTool is a third-party reducer that tests its candidates with a shell script.
type externalTool struct {
	name string
	// inputName returns the file name under which the tool receives the source. The script reads each candidate from
	// "$1", or from that file if it has no argument.
	inputName func(originalName string) string
	buildArgs func(script, file string) []string
}

var llvmReduce = externalTool{
	name:      "llvm-reduce",
	inputName: func(string) string { return "input.ll" },
	buildArgs: func(script, file string) []string {
		return []string{"llvm-reduce", "--test=/bin/sh", "--test-arg=" + script, "--output=" + file, file}
	},
}

func newCViseTool(workers int) externalTool {
	return externalTool{
		name: "C-Vise",
		// The C-Vise parser rejects the file suffixes of HIP, CUDA and OpenCL.
		inputName: func(originalName string) string {
			if path.Ext(originalName) == ".c" || path.Ext(originalName) == ".cl" {
				return "input.c"
			}
			return "input.cpp"
		},
		buildArgs: func(script, file string) []string {
			// C-Vise makes a Unix socket in TMPDIR, and a socket's path may have at most 107 bytes.
			const shortenTempDir = `exec 9<"$TMPDIR"; [ ! -d /proc/$$/fd/9 ] || TMPDIR=/proc/$$/fd/9; `
			return []string{"sh", "-c", shortenTempDir + `chmod +x "$2" && exec cvise --n "$1" --tidy "$2" "$3"`,
				"sh", fmt.Sprint(workers), script, file}
		},
	}
}

// runExternalTool reduces a single-file program with tool. The test script only matches output patterns, so the result
// is tested again. It returns program unchanged if the tool or that test fails.
func (r *reduction) runExternalTool(
	ctx context.Context, program reduce.Program, tool externalTool,
) (reduce.Program, error) {
	originalFile := program.Files[0]
	file := tool.inputName(originalFile.Name)
	script := r.checker.buildTestScript(program, file)
	if script == "" {
		r.addNote("%s was not run. It needs an error, a crash or a pattern in one source.", tool.name)
		return program, nil
	}
	source, sourceErr := r.runner.Workspace().Executor.PutArtifact(probe.ScratchDir+"/"+file, []byte(originalFile.Text))
	test, testErr := r.runner.Workspace().Executor.PutArtifact(probe.ScratchDir+"/interesting.sh", []byte(script))
	if err := cmp.Or(sourceErr, testErr); err != nil {
		return program, err
	}
	p := r.runner.Planner().PlanStandalone([]probe.Artifact{source, test},
		probe.Step{Role: probe.Tool, Args: tool.buildArgs(test.Path, file)})
	p.Outputs, p.Timeout = []string{source.Path}, r.runner.Workspace().Settings.PrepareTimeout
	outcome, err := r.runner.ExecuteProbe(ctx, p, probe.Blocking)
	if err != nil {
		return program, err
	}
	artifact, _ := outcome.FindArtifact(source.Path)
	if step, _ := outcome.Step(probe.Tool); artifact.Hash == "" || !step.Status.OK() && artifact.Hash == source.Hash {
		lastLine := strings.TrimSpace(english.FormatLastLines(cmp.Or(outcome.Untestable, step.Output), 1))
		r.addNote("%s could not be used: %s", tool.name, english.ExtractFirstLine(lastLine))
		return program, nil
	}
	content, err := r.runner.Workspace().Executor.ReadArtifact(artifact)
	text := string(content)
	if !originalFile.IsIR() {
		text = syntax.Format(syntax.Lex(text))
	}
	if err != nil || len(text) >= len(originalFile.Text) {
		return program, err
	}
	reducedProgram := program.WithText(0, text)
	if result, err := r.checker.testProgram(ctx, reducedProgram); err != nil {
		return program, err
	} else if !result.Interesting {
		r.addNote("The result of %s was rejected: it lacks the failure, or fails where the original was good.",
			tool.name)
		return program, nil
	}
	r.ReportLineCount(reducedProgram.CountLines())
	return reducedProgram, nil
}

// buildTestScript returns a script that exits with 0 if a candidate reproduces the failure and is good at the good
// optimization level. It returns "" if the output of a single command cannot identify the failure.
func (c *checker) buildTestScript(program reduce.Program, file string) string {
	if len(program.Files) != 1 || program.Link.Tool != "" || c.trialCase.Missing {
		return ""
	}
	argv := listBuildCommands(program)[0]
	command, settings := family.FindByProgram(argv[0], nil).ParseCommand(argv[0], argv[1:]), c.runner.Workspace().Settings
	var options compiler.RepeatOptions
	var grepCommand string
	switch c.trialCase.Kind {
	case plugins.KindError, plugins.KindCrash:
		grepCommand = "-E -e " + shell.QuoteToken(llvm.BuildProblemPattern(c.trialCase.Problem))
	case plugins.KindAsm:
		grepCommand, options.Capture.Asm = "-P -e "+shell.QuoteToken(settings.BadAsm), []string{settings.BadAsm}
	case plugins.KindIR:
		grepCommand, options.Capture.IR = "-P -e "+shell.QuoteToken(settings.BadIR), []string{settings.BadIR}
	case plugins.KindOutput:
		grepCommand, options.KeepOutput = "-P -e "+shell.QuoteToken(settings.BadOutput), true
	default:
		return ""
	}
	formatCommand := func(level string) string {
		editedArgs, env := command.ApplyEdits(probe.Edits{Level: level}).BuildUserCommand(options)
		tool, args := editedArgs.CommandLine()
		return shell.FormatAssignments(env) + shell.JoinArgs(append([]string{tool}, args...)) + " >log 2>&1"
	}
	var script strings.Builder
	fmt.Fprintf(&script, "#!/bin/sh\nexport LLVM_DISABLE_SYMBOLIZATION=1\n"+
		"dir=$(mktemp -d) && trap 'rm -rf \"$dir\"' EXIT\n"+
		"cp \"${1:-%s}\" \"$dir\"/%s && cd \"$dir\" || exit 1\n%s\ngrep -q %s log || exit 1\n",
		file, program.Files[0].Name, formatCommand(""), grepCommand)
	if c.trialCase.Kind == plugins.KindError {
		script.WriteString("! grep 'error: ' log | grep -qv " + grepCommand + " || exit 1\n")
	}
	for _, point := range c.goodChanges {
		if point.Level != "" {
			script.WriteString(formatCommand(point.Level) + " && ! grep -q " + grepCommand + " log\n")
		}
	}
	return script.String()
}
