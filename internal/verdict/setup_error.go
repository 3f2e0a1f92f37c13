package verdict

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/plugins"
)

// A SetupError is the reason that a build cannot be classified as good or bad, with a hint on how to fix it.
type SetupError struct {
	Reason, Hint string
	// wasTestable is true if the trial ran and failed in an unrelated way. The verdict is then Other, not Untestable.
	wasTestable bool
}

func (o *SetupError) toVerdict() (_ plugins.Verdict, reason string) {
	if o.wasTestable {
		return plugins.Other, english.ExtractFirstLine(o.Reason)
	}
	return plugins.Untestable, english.ExtractFirstLine(o.Reason)
}

// findSetupError returns nil if every step of record.Outcome completed.
func findSetupError(record BuildRecord, capture probe.CaptureOptions) *SetupError {
	outcome := record.Outcome
	for _, find := range []func(*probe.Outcome) *SetupError{
		findUntestableReason, findJobSetupError, findBuildStepError, findPostBuildError,
	} {
		if setupError := find(outcome); setupError != nil {
			return setupError
		}
	}
	if lacksReference(record) {
		return &SetupError{
			Reason: "the program's output has changed, and its -O0 build does not run to show the expected output",
			Hint:   "give the expected output with --expect-stdout", wasTestable: true,
		}
	}
	if len(capture.Asm)+len(capture.IR) > 0 &&
		!slices.ContainsFunc(outcome.Jobs, func(job probe.Job) bool { return len(job.Inspected) > 0 }) {
		return &SetupError{
			Reason: "the build produces no assembly or IR in which to look for the pattern",
			Hint:   "check that the build compiles something with clang, hipcc, llc or opt, or for assembly with gcc",
		}
	}
	return nil
}

func findUntestableReason(outcome *probe.Outcome) *SetupError {
	// A --prepare step is in an outcome only if it failed.
	switch _, prepareFailed := outcome.Step(probe.Prepare); {
	case outcome.Hint != "":
		return &SetupError{Reason: outcome.Untestable, Hint: outcome.Hint}
	case prepareFailed:
		return &SetupError{
			Reason: outcome.Untestable,
			Hint:   "check that the --prepare command works in a fresh checkout of the library",
		}
	case outcome.Untestable == "":
		return nil
	case outcome.OtherROCm != "":
		return &SetupError{
			Reason: outcome.Untestable,
			Hint:   "have the build take ROCm's directory from ROCM_PATH, and install the parts that the release lacks",
		}
	case len(outcome.NeedsGPU) > 0:
		return &SetupError{
			Reason: outcome.Untestable,
			Hint:   "run rbisect on a machine with that GPU, or look for the fault in the code with --bad-asm or --bad-ir",
		}
	}
	return &SetupError{
		Reason: outcome.Untestable,
		Hint:   "fix that, and run rbisect again",
	}
}

func findJobSetupError(outcome *probe.Outcome) *SetupError {
	step, hasFailedStep := findFailedBuildStep(outcome)
	for _, job := range outcome.Jobs {
		// A successful build may ignore a compiler that fails, but not one that succeeds for the wrong GPU.
		isRelevant := job.Role == probe.Build && step.Role != probe.Configure && (hasFailedStep || job.Status.OK())
		problems := job.Problems()
		if i := slices.IndexFunc(problems, probe.Problem.IsSetUp); i >= 0 && isRelevant {
			return &SetupError{
				Reason: problems[i].Message,
				Hint:   "check the build command, or pick another toolchain with --toolchain",
			}
		}
	}
	return nil
}

func findBuildStepError(outcome *probe.Outcome) *SetupError {
	switch step, hasFailedStep := findFailedBuildStep(outcome); {
	case !hasFailedStep:
		return nil
	case step.Status.TimedOut:
		return &SetupError{
			Reason: fmt.Sprintf("the %s step does not finish in %s, and no single compiler process takes that long",
				step.Role, step.Timeout),
			Hint: "allow it more time with --timeout", wasTestable: true,
		}
	case step.Role == probe.Configure:
		return &SetupError{
			Reason: "CMake could not configure the project: " + extractCMakeCause(step.Output),
			Hint:   "check that cmake -S . -B build works in the repro's directory",
		}
	case failedToStart(step):
		return &SetupError{
			Reason: "a program of the build could not be started" + english.FormatLastLines(step.Output, 4),
			Hint:   "install it, or check its name; the build starts in a copy of the repro's directory",
		}
	default:
		return &SetupError{
			Reason: fmt.Sprintf(
				"the build %s, and no compiler reported an error%s",
				step.Status,
				english.FormatLastLines(step.Output, 12),
			),
			Hint: "if this is the failure that you want to bisect, give the command with --script",
		}
	}
}

func findPostBuildError(outcome *probe.Outcome) *SetupError {
	if script, _ := outcome.Step(probe.Script); script.Status.Signal != "" || script.Status.Exit >= exitUntestable {
		hint := "a script exits with 0 for good, 1 to 124 for bad, and 125 for untestable"
		if script.Status.Exit == exitCannotExecute || script.Status.Exit == exitNotFound {
			hint = "the shell could not find or start a command; the script starts in a copy of the repro's directory"
		}
		return &SetupError{
			Reason: fmt.Sprintf("the script %s%s", script.Status, english.FormatLastLines(script.Output, 12)),
			Hint:   hint,
		}
	}
	if run, _ := outcome.Step(probe.Run); failedToStart(run) {
		return &SetupError{
			Reason: "the program could not be started" + english.FormatLastLines(run.Output, 4),
			Hint:   "--run starts in a copy of the repro's directory, after the build",
		}
	}
	return nil
}

// The exit codes of a shell that could not start a command.
const (
	exitCannotExecute = 126
	exitNotFound      = 127
)

var startErrorPattern = regexp.MustCompile(
	`not found|No such file or directory|[Pp]ermission denied|error while loading shared libraries`)

func failedToStart(step probe.StepResult) bool {
	return (step.Status.Exit == exitCannotExecute || step.Status.Exit == exitNotFound) &&
		startErrorPattern.MatchString(step.Output)
}

// extractCMakeCause returns the compiler error, or else the CMake error, in the output of a failed configure step.
func extractCMakeCause(output string) string {
	for line := range strings.Lines(output) {
		if _, cause, ok := strings.Cut(line, " error: "); ok {
			return strings.TrimSpace(cause)
		}
	}
	if index := strings.Index(output, "CMake Error"); index >= 0 {
		output = output[index:]
	}
	return english.TruncateText(strings.Join(strings.Fields(output), " "), 600)
}
