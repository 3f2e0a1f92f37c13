// Package compiler defines the interface to a family of compilers: how rbisect parses, edits and runs the family's
// commands, how it parses their diagnostics, and how it limits the passes that run.
//
// Packages llvm and gcc implement [Family], and package family lists the implementations. The engine depends on no
// specific family.
package compiler

import (
	"strings"

	"github.com/rbisect/rbisect/internal/probe"
)

// A Family is a group of compilers that share their flags and diagnostics.
type Family interface {
	// ListPrograms returns the program names by which builds usually call the family's compilers. Each gets a compiler
	// wrapper.
	ListPrograms() []string
	// IdentifyTool returns the tool for program, a name or a path, or the zero Tool if it belongs to another family.
	IdentifyTool(program string) Tool
	// ParseCommand parses the command line of program.
	ParseCommand(program string, args []string) Command

	// ParseProblems parses the output of a build whose compilers ran without a wrapper.
	ParseProblems(output string) []probe.Problem
	// NormalizeMessage normalizes message, so that one error has the same text in every release and in every function.
	NormalizeMessage(message string) string
	// FindMissingHeader returns the header that message reports as not found, or "".
	FindMissingHeader(message string) string
	// SuggestFlags returns the flags whose absence commonly causes the error message in a process for target, or nil.
	SuggestFlags(message, target string) []string

	// FindProducers returns the processes in earlier whose temporary files consumer reads, directly or transitively.
	FindProducers(earlierProcesses []probe.Process, consumer probe.Process) []probe.Process

	// FormatLimitFlags returns the process flags that allow at most limit pass runs. The compiler then prints each run.
	FormatLimitFlags(limit int) []string
	// DescribePass returns readable names for the IR unit and the function on which passes.Last ran.
	DescribePass(passes probe.Passes) (unit, function string)
	// IsDiagnosticPass reports whether the named pass only prints diagnostics and changes no code.
	IsDiagnosticPass(name string) bool
}

// An OptionLister is a command whose compiler has no pass limit. Its optimizations are disabled by options instead.
type OptionLister interface {
	// BuildOptionsQuery returns the arguments that make the compiler print the state of each option for this command.
	BuildOptionsQuery() []string
	// ParseEnabledOptions parses the output of that query, and returns the enabled optimizations, such as "-ftree-pre".
	ParseEnabledOptions(output string) []string
}

// A Preprocessor is a command that can write its preprocessed source.
type Preprocessor interface {
	// BuildPreprocessFlags returns the flags that write the preprocessed source to output, with privateDir removed from
	// paths. It returns nil if problem could depend on the level or the GPU other than through the preprocessed source.
	BuildPreprocessFlags(problem probe.Problem, output, privateDir string) []string
}

// A Slicer is a command that can exclude functions from code generation.
type Slicer interface {
	// SelectSlice returns the Edits.Slice that keeps every function in which the back-end problem can occur, or "".
	SelectSlice(problem probe.Problem) string
}

// A PassSwitcher is a command whose compiler has flags that disable individual passes.
type PassSwitcher interface {
	// ListSwitches returns the switches that apply to target, which is a GPU or probe.Host.
	ListSwitches(target string) []Switch
}

// A Switch holds the flags that disable one pass.
type Switch struct {
	Pass  string
	Flags []string
}

// A PassTimer is a command whose compiler can report the duration of each pass.
type PassTimer interface {
	// TimingFlags returns the flags that make the compiler print a timing report.
	TimingFlags() []string
	// ParsePassTimes parses report, and returns the duration of each pass in seconds.
	ParsePassTimes(report string) map[string]float64
}

// NoLimit is the pass limit at which every pass runs, and the compiler still prints each run with its index.
const NoLimit = -1

// A Tool is a program in a toolchain, identified by its canonical name.
type Tool struct {
	Name string
	// Version is the suffix of the program's name: "16" for clang++-16.
	Version string
	// Compiles is true for a compiler, whose invocations rbisect edits and records as jobs. It is false for a linker.
	Compiles bool
}

// A Command is one invocation of a compiler. It is immutable: a method that edits it returns a copy.
type Command interface {
	// CommandLine returns the tool's name and its arguments.
	CommandLine() (tool string, args []string)
	// Inputs returns the files to compile or link. Sources returns the inputs that are compiled.
	Inputs() []string
	Sources() []string
	// Output returns the output file that the command specifies, or "". ListOutputFiles adds auxiliary files, such as
	// dependency files.
	Output() string
	ListOutputFiles() []string
	// Level returns the requested optimization level, such as "O2". It is "" if the command uses the tool's default, or
	// requests several levels. ListLevels returns the levels to compare.
	Level() string
	ListLevels() []string
	// Archs returns the GPU targets that the command specifies.
	Archs() []string
	// CountTargets returns how many times each source is compiled: once for each GPU, and once for the host.
	CountTargets() int
	// ListStandards returns the -std flags for the language standards that different releases use by default. It is empty
	// if the command specifies a standard.
	ListStandards() []string
	// Flags returns the options, each with its value, except those that specify files, levels and targets.
	Flags() []string
	// RunsLinker reports whether the command runs a linker.
	RunsLinker() bool
	// IsQuery reports whether the command only prints information about the compiler, as --version does.
	IsQuery() bool
	// CanRunPartially reports whether Edits.Only would save work, given the value of Edits.FrontEndOnly.
	CanRunPartially(frontEndOnly bool) bool

	// ApplyEdits returns a copy with the edits that apply equally to all of the command's processes.
	ApplyEdits(edits probe.Edits) Command
	// WithProcessFlags adds optimizer and back-end flags to the command of a single process.
	WithProcessFlags(flags ...string) Command
	// ResolveInvocation returns the program and the arguments that run the command with toolchain. The program is "" if
	// toolchain does not have the tool.
	ResolveInvocation(toolchain Toolchain) (program string, args []string)
	// CompileJob runs the command, which must already be edited, and populates run.Job. It returns an error only if the
	// compiler could not be run, not if the compilation fails.
	CompileJob(run *Run) error
	// BuildUserCommand returns a command with which the user can reproduce a probe's result, and its environment
	// variables.
	BuildUserCommand(options RepeatOptions) (command Command, env []string)
	// BuildSelfTest returns a compilation that fails only if the toolchain's headers are broken for this kind of
	// command.
	BuildSelfTest() (test SelfTest, ok bool)
}

// A Toolchain is the subset of an installed release's properties that a family uses.
type Toolchain struct {
	// Program returns the path of tool, or "" if it is not installed.
	Program func(tool string) string
	// HIPFlags specify the location of HIP, if the compiler cannot detect it.
	HIPFlags []string
}

// RepeatOptions specifies how a command that is printed in a report repeats a probe.
type RepeatOptions struct {
	ProcessFlags []probe.ProcessFlags
	// Capture holds the failure's patterns. The command prints the code that they are matched against.
	Capture probe.CaptureOptions
	// KeepOutput is true if a later command reads the output. Otherwise the output is discarded.
	KeepOutput bool
	// LinkerGeneratesCode is true if the GPU back end runs in a linker, which the command must then run too.
	LinkerGeneratesCode bool
	// Source is the only relevant source file, if the command has several and it is known.
	Source string
}

// A SelfTest is a source file and the arguments that compile it. The caller appends the file's path to Args.
type SelfTest struct {
	// Subject names the headers, such as "HIP".
	Subject      string
	File, Source string
	Args         []string
}

// NormalizePassName returns the same key for each spelling of a pass name, such as "InstCombinePass" and
// "instcombine<max-iterations=1>".
func NormalizePassName(name string) string {
	name, _, _ = strings.Cut(strings.ToLower(name), "<")
	return strings.TrimSuffix(strings.ReplaceAll(name, "-", ""), "pass")
}
