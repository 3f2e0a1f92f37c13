package git

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
)

func (r *ObjectDatabase) runGit(args ...string) (string, error) {
	return runCommand(r.ctx, r.commandDir, r.env, args...)
}

// IsRepositoryOverride reports whether the environment variable overrides the repository that git finds from its
// working directory.
func IsRepositoryOverride(variable string) bool {
	return slices.Contains([]string{
		"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR",
		"GIT_PREFIX", "GIT_ALTERNATE_OBJECT_DIRECTORIES",
	}, variable)
}

// fixedConfig and fixedEnv prevent git from writing to the repository, running hooks, prompting or varying its output.
var (
	fixedConfig = []string{
		"-c", "gc.auto=0", "-c", "core.fsmonitor=false", "-c", "core.hooksPath=" + os.DevNull, "-c", "core.quotePath=false",
	}
	fixedEnv = []string{"GIT_OPTIONAL_LOCKS=0", "GIT_TERMINAL_PROMPT=0", "GIT_LITERAL_PATHSPECS=1", "LC_ALL=C"}
)

func newCommand(ctx context.Context, dir string, env []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", slices.Concat(fixedConfig, args)...)
	inheritedEnv := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return IsRepositoryOverride(name)
	})
	cmd.Dir, cmd.Env = dir, slices.Concat(inheritedEnv, env, fixedEnv)
	// In a separate process group, git does not receive the terminal's SIGINT before rbisect handles it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

func runCommand(ctx context.Context, dir string, env []string, args ...string) (string, error) {
	return readOutput(ctx, newCommand(ctx, dir, env, args...), args[0])
}

func readOutput(ctx context.Context, cmd *exec.Cmd, name string) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	} else if err != nil {
		return "", fmt.Errorf("git %s: %w: %s", name, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(out), nil
}

func splitNUL(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == 0 })
}
