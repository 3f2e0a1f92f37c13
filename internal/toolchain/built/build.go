package built

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/base/lines"
	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/internal/input/git"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// A Builder runs build commands on this machine.
type Builder struct {
	Store  *Store
	Source *git.Repo
	// Env is the command's base environment, to which rbisect appends its variables.
	Env []string
	// Jail, if set, confines the command. Timeout is the timeout of the confined command.
	Jail    func(dir string, readableDirs, writableDirs []string) *proc.Jail
	Timeout time.Duration
	// NewIsolator, if set, isolates a command that has no Jail.
	NewIsolator func(context.Context) (proc.Isolator, error)
}

// Build returns the compiler for request, and builds it unless the store has it. It calls onLine for each output line.
//
// If the command fails, the record has a Failure. That record is stored only if the command has succeeded for another
// commit, because otherwise the cause may be the command or the machine.
func (b Builder) Build(ctx context.Context, request BuildRequest, onLine func(line string)) (c Compiler, err error) {
	workDir, entry := filepath.Join(b.Store.Dir, "work-"+request.Recipe.Key()), b.Store.entryDir(request)
	err = b.Store.withWriteLock(ctx, workDir, func() (err error) {
		var found bool
		if c, found, err = b.Store.Get(ctx, request); found || err != nil {
			return err
		}
		c = Compiler{Record{Format: recordFormat, Request: request}, filepath.Join(entry, prefixDir)}
		start := time.Now()
		c.Failure, err = b.runBuild(ctx, request, workDir, entry, onLine)
		c.Seconds = time.Since(start).Seconds()
		_ = saveSize(workDir)
		if err == nil && c.Failure == "" {
			err = checkInstalled(c, workDir)
		}
		if err != nil || c.Failure != "" {
			_ = errors.Join(files.RemoveAll(c.Prefix), saveSize(entry))
		}
		if err != nil || c.Failure != "" && !slices.ContainsFunc(b.Store.ListRecords(request.Recipe), Record.IsSuccess) {
			return err
		}
		return writeEntry(entry, c.Record)
	})
	return c, err
}

// IsSuccess reports whether the build succeeded.
func (r Record) IsSuccess() bool { return r.Failure == "" }

// LogPath returns the path of the build log of a local build.
func (c Compiler) LogPath() string { return filepath.Join(filepath.Dir(c.Prefix), logFile) }

// exhaustionPattern matches the error messages of build tools for exhausted disk space or memory.
var exhaustionPattern = regexp.MustCompile(`No space left on device|Disk quota exceeded|Cannot allocate memory|` +
	`Killed signal terminated|unable to execute command: Killed|terminated with signal 9`)

// runBuild checks out the commit and runs the command. It returns a description of the command's failure, or "".
func (b Builder) runBuild(
	ctx context.Context, request BuildRequest, workDir, entry string, onLine func(string),
) (string, error) {
	source, build := filepath.Join(workDir, "source"), filepath.Join(workDir, "build")
	prefix := filepath.Join(entry, prefixDir)
	args, err := shell.ParseCommand(request.Recipe.Command)
	err = errors.Join(err, files.RemoveAll(entry), os.MkdirAll(prefix, 0o700), os.MkdirAll(build, 0o700))
	if err != nil {
		return "", err
	} else if err := b.Source.CheckOut(source, filepath.Join(workDir, "index"), request.Commit); err != nil {
		return "", err
	}
	log, err := os.Create(filepath.Join(entry, logFile))
	if err != nil {
		return "", err
	}
	var excerpt lines.Excerpt
	lineWriter := &lines.Writer{Line: func(line []byte) {
		excerpt.Add(line)
		onLine(string(line))
	}}
	output := io.MultiWriter(log, lineWriter)
	command := proc.Command{
		Args: args, Dir: source, Stdout: output, Stderr: output, Timeout: b.Timeout,
		Env: slices.Concat(b.Env, request.Needs.formatEnv(), []string{
			"PWD=" + source, "RBISECT_PREFIX=" + prefix, "RBISECT_BUILD_DIR=" + build, "RBISECT_COMMIT=" + request.Commit,
			"RBISECT_BUILD_JOBS=" + strconv.Itoa(runtime.GOMAXPROCS(0)),
		}),
	}
	status, err := b.runConfined(ctx, command, []string{source, build, prefix})
	lineWriter.Flush()
	err = errors.Join(err, log.Close())
	switch {
	case err != nil || status.OK():
		return "", err
	case status.Exit == 0 || exhaustionPattern.MatchString(excerpt.String()): // failure unrelated to the commit
		return "", hint.New(fmt.Sprintf("the compiler's build at %s was killed or ran out of resources%s",
			english.AbbreviateHash(request.Commit), english.FormatLastLines(excerpt.String(), 3)),
			"free some disk or memory, or raise the sandbox's limits, and run rbisect again to resume")
	}
	return status.String() + english.FormatLastLines(excerpt.String(), 12), nil
}

// runConfined runs command with write access only to the writable directories and, outside a Jail, to ccache's
// directory, without which each commit would need a full build.
func (b Builder) runConfined(ctx context.Context, command proc.Command, writableDirs []string) (proc.Status, error) {
	if b.Jail != nil {
		command.Jail = b.Jail(command.Dir, b.Source.ObjectDirs(), writableDirs)
	}
	if b.Jail != nil || b.NewIsolator == nil {
		return proc.Run(ctx, command)
	}
	isolator, err := b.NewIsolator(ctx)
	if err != nil {
		return proc.Status{}, err
	}
	isolator.Writable = writableDirs
	if out, err := exec.CommandContext(ctx, "ccache", "--get-config", "cache_dir").Output(); err == nil {
		if dir := strings.TrimSpace(string(out)); os.MkdirAll(dir, 0o700) == nil {
			isolator.Writable = append(isolator.Writable, dir)
			command.Env = append(command.Env, "CCACHE_TEMPDIR="+filepath.Join(dir, "tmp"))
		}
	}
	return isolator.Run(ctx, command)
}

// checkInstalled rejects a compiler that lacks a required tool, or that depends on files in workDir.
func checkInstalled(c Compiler, workDir string) error {
	t := toolchain.DescribeSourceBuild(c.Prefix, toolchain.Toolchain{})
	for _, tool := range c.Request.Needs.Tools {
		// The release's lld is sufficient unless the linker generates code, which the caller checks.
		if tool != "lld" && t.FindProgram(tool) == "" {
			return hint.New("the compiler's build command did not install "+tool,
				"it must put the programs of $RBISECT_TOOLS in $RBISECT_PREFIX/bin")
		}
	}
	programs, _ := fs.Glob(os.DirFS(c.Prefix), "bin/*")
	if len(programs) == 0 {
		return hint.New("the compiler's build command installed nothing", "it must put the compiler in $RBISECT_PREFIX/bin")
	}
	if file := findWorkDirReference(workDir, c.Prefix, programs); file != "" {
		return hint.New(fmt.Sprintf("the installed compiler uses %s, which the next commit's build would change", file),
			"have the build command copy files to $RBISECT_PREFIX, and not link to its source or build directory")
	}
	return nil
}

// findWorkDirReference returns a path in workDir that the installation in prefix depends on: through a symbolic link, a
// shared library or a script. It returns "" if there is none.
func findWorkDirReference(workDir, prefix string, programs []string) (found string) {
	const maxScriptBytes = 1 << 20
	realWorkDir, _ := filepath.EvalSymlinks(workDir)
	isInWorkDir := func(path string) bool {
		resolvedPath, _ := filepath.EvalSymlinks(path)
		return strings.HasPrefix(resolvedPath, realWorkDir+"/")
	}
	_ = filepath.WalkDir(prefix, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type()&fs.ModeSymlink != 0 && isInWorkDir(path) {
			found, _ = filepath.EvalSymlinks(path)
		}
		return nil
	})
	for _, program := range programs {
		program = filepath.Join(prefix, program)
		if info, err := os.Stat(program); err != nil || !info.Mode().IsRegular() {
			continue
		} else if info.Size() <= maxScriptBytes {
			if text, _ := os.ReadFile(program); bytes.HasPrefix(text, []byte("#!")) && bytes.Contains(text, []byte(workDir)) {
				found = "the directory " + workDir
			}
		}
		if all := toolchain.ListDependencies(program); slices.ContainsFunc(all, isInWorkDir) {
			found = all[slices.IndexFunc(all, isInWorkDir)]
		}
	}
	return found
}
