package wrapper

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/base/lines"
	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/verdict/signature"
)

// A job is one call of a compiler wrapper. It implements compiler.Wrapper.
type job struct {
	Record
	config     Config
	pathPrefix string // the path, without suffix, of each file that the job writes for the worker
	ctx        context.Context
	stderr     *bufio.Writer
	output     lines.Excerpt
	stdin      string // the file that holds the saved standard input
	// sawStopErrors is true if the compiler has reported all the errors in CaptureOptions.StopAt.
	sawStopErrors bool

	processCount     int
	processStartTime time.Time
}

// HipccFlags is the environment variable whose flags hipcc appends to a command. They would override a probe's edits,
// so the wrapper moves them into the arguments.
const HipccFlags = "HIPCC_COMPILE_FLAGS_APPEND"

// shellVariables lists the environment variables that shells and make set internally.
var shellVariables = []string{
	"_", "PWD", "OLDPWD", "SHLVL",
	"MAKEFLAGS", "MAKELEVEL", "MFLAGS", "MAKE_TERMOUT", "MAKE_TERMERR", "MAKEOVERRIDES",
}

// loggingVariables would redirect or add to the compiler's output, which the wrapper parses.
var loggingVariables = []string{
	"HIPCC_VERBOSE", "CC_PRINT_OPTIONS", "CC_PRINT_OPTIONS_FILE", "CC_PRINT_HEADERS", "CC_PRINT_HEADERS_FILE",
	"CC_PRINT_HEADERS_FORMAT", "CC_PRINT_HEADERS_FILTERING", "CC_PRINT_PROC_STAT", "CC_PRINT_PROC_STAT_FILE",
}

func newJob(d Dir, config Config, name string, args []string) (*job, error) {
	dir, err := syscall.Getwd()
	pathPrefix := filepath.Join(d.RecordsDir(), fmt.Sprintf("%020d-%d", time.Now().UnixNano(), os.Getpid()))
	j := &job{config: config, pathPrefix: pathPrefix, stderr: bufio.NewWriter(os.Stderr)}
	j.PID = os.Getpid()
	if name == AnyProgram && len(args) > 0 {
		name, args = args[0], args[1:]
	}
	name = config.Toolchain.ResolveCompiler(name, config.Edits)
	j.Role, j.Dir, j.Name, j.Dialect = config.Role, dir, name, config.Toolchain.FindDialect(name)
	release := d.newReleaseRedirector(config, name)
	for _, entry := range os.Environ() {
		variable, _, _ := strings.Cut(entry, "=")
		addedByBuild := !slices.Contains(config.Env, hashEntry(entry))
		if addedByBuild && !slices.Contains(shellVariables, variable) && !strings.HasPrefix(variable, "HIPCC_") {
			j.Env = append(j.Env, release.redirectText(entry))
		}
	}
	slices.Sort(j.Env)
	err = errors.Join(err, release.redirectEnvironment())
	for _, variable := range loggingVariables {
		err = errors.Join(err, os.Unsetenv(variable))
	}

	if appendedFlags := os.Getenv(HipccFlags); family.IdentifyTool(name).Name == "hipcc" {
		args = append(args, strings.Fields(appendedFlags)...)
		err = errors.Join(err, os.Unsetenv(HipccFlags))
	}
	if j.Dialect == nil {
		args = expandResponseFiles(args)
	}
	for _, arg := range args {
		j.Args = append(j.Args, config.Mirror.RedirectPaths(arg))
	}
	j.Args = release.redirectArgs(j.Args)
	if command := family.ParseJobCommand(j.Job); command.Output() != "" {
		j.Product = j.newRun().Abs(command.Output())
	} else if inputs := command.Inputs(); len(inputs) > 0 {
		j.Product = j.newRun().Abs(inputs[0])
	}
	return j, err
}

// expandResponseFiles replaces each @file with the file's flags, so that edits apply to them too.
func expandResponseFiles(args []string) []string {
	var expandedArgs []string
	for _, arg := range args {
		if file, ok := strings.CutPrefix(arg, "@"); ok {
			text, err := os.ReadFile(file)
			tokens, _ := shell.ParseCommand("words " + strings.NewReplacer("\n", " ", "\r", " ").Replace(string(text)))
			if err == nil && len(tokens) > 0 && tokens[0] == "words" && len(text) < 64<<10 {
				expandedArgs = append(expandedArgs, tokens[1:]...)
				continue
			}
		}
		expandedArgs = append(expandedArgs, arg)
	}
	return expandedArgs
}

func (j *job) newRun() *compiler.Run {
	return &compiler.Run{
		Job: &j.Job, Edits: j.config.Edits, Capture: j.config.Watch, Toolchain: j.config.Toolchain.ToCompilerToolchain(),
		TempPrefix: j.pathPrefix, Wrapper: j,
	}
}

// runCompiler runs the edited command through the compiler's family. A compiler failure is recorded, and is not an
// error.
func (j *job) runCompiler() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	j.ctx, j.processStartTime = ctx, time.Now()

	run, command := j.newRun(), family.ParseJobCommand(j.Job).ApplyEdits(j.config.Edits)
	j.Program, _ = run.ResolveInvocation(command)
	err := command.CompileJob(run)
	if j.Unfinished {
		j.StallDuration = time.Since(j.processStartTime)
	}
	j.Headers, j.Output = run.Headers, j.output.String()
	return err
}

// RelayLine implements compiler.Wrapper.
func (j *job) RelayLine(line []byte) {
	j.output.Add(line)
	_, _ = j.stderr.Write(line)
	_ = j.stderr.WriteByte('\n')
	expected := j.config.Watch.StopAt
	if len(expected) > 0 && j.CurrentProcess() != nil && bytes.Contains(line, []byte("error")) {
		j.sawStopErrors = j.sawStopErrors || signature.ContainsAll(expected, j.CurrentProcess().Problems)
	}
}

// IsInterrupted implements compiler.Wrapper.
func (j *job) IsInterrupted() bool { return j.ctx.Err() != nil }

// SaveStdin implements compiler.Wrapper.
func (j *job) SaveStdin() (string, error) {
	j.stdin = j.pathPrefix + ".stdin"
	file, err := os.Create(j.stdin)
	if err != nil {
		return "", err
	}
	_, err = io.Copy(file, os.Stdin)
	return j.stdin, errors.Join(err, file.Close())
}

// IsPrivate implements compiler.Wrapper.
func (j *job) IsPrivate(file string) bool {
	file = files.RealPath(file)
	return slices.ContainsFunc(j.config.PrivateDirs, func(dir string) bool { return files.ContainsPath(dir, file) })
}

func (j *job) saveRecord() error {
	data, err := json.Marshal(j.Record)
	return errors.Join(err, os.WriteFile(j.pathPrefix+".json", data, 0o600))
}
