package compiler

import (
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/probe"
)

// A Run is the execution of one job inside a compiler wrapper. Its paths contain no placeholders.
type Run struct {
	// Job holds the build's invocation of the compiler. The family adds the log, the status and the captured data.
	Job *probe.Job
	// Headers is set by the family to the header files that were read, as the compiler prints their paths.
	Headers []string

	Edits     probe.Edits
	Capture   probe.CaptureOptions
	Toolchain Toolchain
	// TempPrefix is the path prefix of the family's temporary files.
	TempPrefix string
	Wrapper
}

// A Wrapper starts the processes of a job, and connects them to the user's build.
type Wrapper interface {
	// ExecuteProgram runs program and waits for it to exit.
	ExecuteProgram(program Program) (proc.Status, error)
	// RelayLine forwards a line of the compiler's standard error to the build, after the line is parsed into the job's
	// log.
	RelayLine(line []byte)
	// IsInterrupted reports whether the job was asked to terminate, for example because its step timed out.
	IsInterrupted() bool
	// SaveStdin saves standard input to a file and returns its path. Every later program reads that file as its input.
	SaveStdin() (string, error)
	// IsPrivate reports whether file is the trial's private copy, and so may be modified.
	IsPrivate(file string) bool
}

// A Program is one process to start.
type Program struct {
	Path string
	Args []string
	Env  []string // added to the wrapper's environment
	// Stdout may be nil to discard the output.
	Stdout io.Writer
	// Stderr is called with each line of standard error.
	Stderr func(line []byte)
}

// Abs resolves path against the job's working directory.
func (r *Run) Abs(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(r.Job.Dir, path)
}

// ResolveInvocation returns the program and the arguments that run command. If the build called the compiler by path,
// that path is the program; otherwise the toolchain provides it.
func (r *Run) ResolveInvocation(command Command) (program string, args []string) {
	if strings.ContainsRune(r.Job.Name, filepath.Separator) {
		_, args = command.CommandLine()
		return r.Job.Name, args
	}
	return command.ResolveInvocation(r.Toolchain)
}

// SelectProcessFlags returns the process flags that apply to the compilation of one of sources.
func (r *Run) SelectProcessFlags(sources []string) []probe.ProcessFlags {
	return slices.DeleteFunc(slices.Clone(r.Edits.ProcessFlags), func(flags probe.ProcessFlags) bool {
		isFlagged := func(source string) bool { return r.Abs(source) == flags.Process.File }
		return flags.Process.Linker || !slices.ContainsFunc(sources, isFlagged)
	})
}

// RecordCompletion sets Job.Unfinished, and reports whether the job ran to completion.
func (r *Run) RecordCompletion() bool {
	r.Job.Unfinished = r.IsInterrupted() || r.Job.Status.Signal == "SIGTERM"
	return !r.Job.Unfinished
}

// ListTempDirs returns the directories under tempDir that a driver would have created for a process with args.
func ListTempDirs(args []string, tempDir string) []string {
	var dirs []string
	for _, arg := range args {
		if index := strings.Index(arg, tempDir+"/"); index >= 0 && !strings.Contains(arg, ",") {
			dirs = append(dirs, filepath.Dir(arg[index:]))
		}
	}
	return dirs
}
