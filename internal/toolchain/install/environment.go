package install

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// A directory is a Source for a toolchain that is already on this machine. It is "" for one that is found through the
// record's PATH.
type directory string

func (d directory) String() string { return cmp.Or(string(d), "the environment") }

func (directory) Size(context.Context) (int64, error) { return 0, nil }

func (d directory) unpackToolchain(_ context.Context, stagingDir string) (string, toolchain.Record, error) {
	return stagingDir, toolchain.Record{Root: string(d)}, nil
}

// CaptureEnvironment returns the variables that setup, and then the NAME=value entries of variables, add to the
// environment. The result is recorded at install time, because Spack and environment modules take seconds to load.
// setup may be a file, a bash command, or "".
func CaptureEnvironment(ctx context.Context, setup string, variables []string) (toolchain.Record, error) {
	var record toolchain.Record
	if i := slices.IndexFunc(variables, func(entry string) bool { return strings.Index(entry, "=") < 1 }); i >= 0 {
		return record, hint.New(fmt.Sprintf("%q sets no variable", variables[i]), "write it as --env NAME=value")
	}
	changedVariables, err := captureEnvChanges(ctx, setup)
	currentPath := filepath.SplitList(os.Getenv("PATH"))
	isExcluded := func(dir string) bool { return slices.Contains(currentPath, dir) || !filepath.IsAbs(dir) }
	for _, entry := range append(changedVariables, variables...) {
		if pathList, isPath := strings.CutPrefix(entry, "PATH="); isPath {
			record.Path = append(record.Path, slices.DeleteFunc(filepath.SplitList(pathList), isExcluded)...)
		} else {
			record.Env = append(record.Env, entry)
		}
	}
	return record, err
}

// setByBash lists the variables that differ in any new shell. "" matches the empty string after env's last NUL.
var setByBash = []string{"", "_", "SHLVL", "PWD", "OLDPWD"}

// captureEnvChanges returns the environment variables that setup adds or changes, as NAME=value.
func captureEnvChanges(ctx context.Context, setup string) ([]string, error) {
	if setup == "" {
		return nil, nil
	}
	if info, err := os.Stat(setup); err == nil && !info.IsDir() {
		path, _ := filepath.Abs(setup)
		setup = ". " + shell.QuoteToken(path)
	}
	var out, stderr bytes.Buffer
	status, err := proc.Run(ctx, proc.Command{
		Args: []string{"bash", "-c", "{ " + setup + "\n} >&2 && env -0"},
		Env:  os.Environ(), Stdout: &out, Stderr: &stderr, Timeout: 10 * time.Minute,
	})
	if err != nil {
		return nil, err
	} else if !status.OK() {
		return nil, hint.New(fmt.Sprintf("the set-up %s%s", status, english.FormatLastLines(stderr.String(), 8)),
			"give --setup a script for bash to source, or a command such as 'module load rocm'")
	}
	return slices.DeleteFunc(strings.Split(out.String(), "\x00"), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		isUnchanged := slices.Contains(os.Environ(), entry)
		return isUnchanged || slices.Contains(setByBash, name) || strings.HasPrefix(name, "BASH_FUNC_")
	}), nil
}
