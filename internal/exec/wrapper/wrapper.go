// Package wrapper is the compiler wrapper that a user's build finds first on its PATH. The wrapper applies a probe's
// edits, runs the toolchain's real compiler, and records the result.
//
// Each wrapper is a link to a two-line script that runs the current executable with the argument --rbisect-shim. This
// package's init function detects that argument, runs the wrapper and exits, so main never starts. Any program that
// links the package, including a test binary or a user of package bisect, thus serves as its own compiler wrapper
// without any setup.
package wrapper

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/exec/rocmpath"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
)

const (
	wrapperArg = "--rbisect-shim"
	// AnyProgram is the wrapper whose first argument is the path of the compiler to run.
	AnyProgram = "rbisect-compiler"
)

// Config is the wrappers' configuration for one step.
type Config struct {
	Toolchain toolchain.Toolchain
	Role      probe.Role
	Edits     probe.Edits
	Watch     probe.CaptureOptions
	Mirror    project.Mirror
	// PrivateDirs lists the directories in which a write does not modify the user's files.
	PrivateDirs []string
	// ROCm redirects to the toolchain's root, if the toolchain is a ROCm release.
	ROCm rocmpath.Redirector
	// Env contains a hash of each entry of the step's environment. A wrapper can then detect the variables that the build
	// added, and no secret is written to disk.
	Env []uint64
}

// Any program that links this package acts as the compiler wrapper when it is started with wrapperArg.
func init() {
	if len(os.Args) > 3 && os.Args[1] == wrapperArg {
		exitCode, err := Dir(os.Args[2]).runWrapper(filepath.Base(os.Args[3]), os.Args[4:])
		if err != nil {
			fmt.Fprintln(os.Stderr, "rbisect:", err)
			exitCode = max(exitCode, 1)
		}
		syscall.Exit(exitCode)
	}
}

// configureCheck matches the test programs with which CMake, autoconf and Meson check a compiler.
var configureCheck = regexp.MustCompile(
	`CMakeFiles/(CMakeTmp|CMakeScratch|_CMakeLTOTest|[\d.]+[^/]*/CompilerId)|(^|[ /])conftest\.|meson-private/`)

// bypassesToolchain reports whether a call of name runs the program on PATH unchanged, regardless of the toolchain.
func bypassesToolchain(config Config, name string) bool {
	tool := family.IdentifyTool(name)
	// gcc has no tools such as llvm-ar.
	return isCalledByNVCC() || config.Toolchain.Family == toolchain.GCC && tool.Name != "" && !tool.Compiles
}

// runWrapper handles one call of the wrapper with this name, and returns the exit code.
func (d Dir) runWrapper(name string, args []string) (int, error) {
	var config Config
	if data, err := os.ReadFile(d.ConfigFile()); err != nil {
		return 1, err
	} else if err := json.Unmarshal(data, &config); err != nil {
		return 1, err
	}
	j, err := newJob(d, config, name, args)
	if err != nil {
		return 1, err
	}
	// The real compiler may be a script that calls another compiler, which must not be wrapped a second time.
	path := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool { return dir == d.Bin() })
	if err := os.Setenv("PATH", strings.Join(path, string(os.PathListSeparator))); err != nil {
		return 1, err
	}
	if onPath, err := exec.LookPath(name); err == nil && bypassesToolchain(config, name) {
		return 126, syscall.Exec(onPath, append([]string{onPath}, args...), os.Environ())
	}

	command := family.ParseJobCommand(j.Job)
	program, args := j.newRun().ResolveInvocation(command)
	if program == "" && config.Toolchain.Name == "" {
		program, _ = exec.LookPath(name)
	} else if err := os.WriteFile(d.usedFile(), nil, 0o600); err != nil {
		return 1, err
	}
	if program == "" {
		tool, _ := command.CommandLine()
		missingToolMessage := fmt.Sprintf("%s has no %s", config.Toolchain.Name, tool)
		j.Driver, j.Status.Exit = []probe.Problem{{Message: missingToolMessage, Stage: probe.StageSetUp}}, 127
		return 127, errors.Join(errors.New(missingToolMessage), j.saveRecord())
	}
	appliesEdits := slices.Contains([]probe.Role{probe.Prepare, probe.Build, probe.Script, probe.Plan}, config.Role) &&
		config.Toolchain.Name != ""
	isCompilation := family.FindByProgram(j.Name, j.Dialect).IdentifyTool(j.Name).Compiles && !command.IsQuery()
	if !appliesEdits || !isCompilation || configureCheck.MatchString(j.Dir+" "+strings.Join(args, " ")) {
		return 126, syscall.Exec(program, append([]string{program}, args...), os.Environ())
	}
	if err := errors.Join(j.runCompiler(), j.saveRecord()); err != nil {
		return 1, err
	}
	if j.HasFailed() {
		return max(j.Status.ShellExitCode(), 1), nil
	}
	return 0, nil
}
