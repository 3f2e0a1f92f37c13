package worker

import (
	"bufio"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/rbisect/rbisect/internal/base/trace"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
)

// A session variable differs from one terminal, login or CI job to the next. Builds inherit session variables like any
// other variable, but each is part of an outcome's cache key only if a command, or a file that the build reads,
// contains its name. The system's and the toolchain's own programs are excluded: they use such variables only to format
// output or to reach a service.
var (
	sessionNames = []string{
		"OLDPWD", "SHLVL", "TERM", "COLORTERM", "COLORFGBG", "LINES", "COLUMNS", "STY", "WINDOW", "WINDOWID", "WINDOWPATH",
		"DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "LS_COLORS", "PS1", "PS2", "PS3", "PS4", "TMUX", "ZELLIJ", "SHELL_PID",
		"INVOCATION_ID", "JOURNAL_STREAM", "SYSTEMD_EXEC_PID", "MANAGERPID", "SESSION_MANAGER", "HOSTNAME", "KRB5CCNAME",
		"MAKE_TERMOUT", "MAKE_TERMERR", "XDG_VTNR", "XDG_SEAT", "XDG_ACTIVATION_TOKEN", "DESKTOP_STARTUP_ID", "WSL_INTEROP",
		"LC_TERMINAL", "LC_TERMINAL_VERSION", "BUILD_ID", "BUILD_NUMBER", "BUILD_TAG", "BUILD_URL", "SUDO_COMMAND",
	}
	sessionPrefixes = []string{
		"TERM_", "TERMINAL_", "TERMINATOR_", "TMUX_", "ZELLIJ_", "SSH_", "XDG_SESSION_", "DBUS_", "GPG_", "VSCODE_", "KITTY_",
		"KONSOLE_", "GNOME_", "ITERM_", "WT_", "VTE_", "ALACRITTY_", "WEZTERM_", "GHOSTTY_", "TILIX_", "STARSHIP_", "ATUIN_",
		"GITHUB_", "RUNNER_", "ACTIONS_", "CI_", "GITLAB_", "BUILDKITE_", "JENKINS_", "SLURM_", "SLURMD_", "SRUN_", "PBS_",
	}
)

// isSessionVariable is also true for "_", which the shell sets for each command, so no build can depend on it.
func isSessionVariable(name string) bool {
	return name == "_" || slices.Contains(sessionNames, name) ||
		slices.ContainsFunc(sessionPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// SelectVariables returns the entries of env whose variable is in names, a Reads.Variables list.
func SelectVariables(env, names []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		return !slices.ContainsFunc(names, func(name string) bool {
			return strings.HasPrefix(entry, name+"=") || strings.HasSuffix(name, "_") && strings.HasPrefix(entry, name)
		})
	})
}

// scanVariables returns the session variables whose names occur in text, which may be binary.
func scanVariables(text io.Reader) []string {
	const maxNameLength = 100
	found, reader := set{}, bufio.NewReaderSize(text, 64<<10)
	var name []byte
	for {
		char, err := reader.ReadByte()
		if err == nil && (char >= 'A' && char <= 'Z' || char == '_' || char >= '0' && char <= '9') {
			name = append(name[:min(len(name), maxNameLength)], char)
			continue
		}
		if len(name) > 1 && isSessionVariable(string(name)) {
			found[string(name)] = true
		}
		name = name[:0]
		if err != nil {
			return found.listSorted()
		}
	}
}

// A variableScanner caches the result of scanVariables for each version of a file.
type variableScanner struct{ results sync.Map }

func (s *variableScanner) scanFile(path string) []string {
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	key := path + project.ComputeStamp(info)
	if cachedNames, ok := s.results.Load(key); ok {
		names, _ := cachedNames.([]string)
		return names
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	names := scanVariables(file)
	s.results.Store(key, names)
	return names
}

// interpreterFile matches the standard library of an interpreter or of CMake that is installed outside the system's
// paths.
var interpreterFile = regexp.MustCompile(
	`/(lib/(lib)?python\d|lib/perl|share/cmake-\d|bin/(python[\d.]*|cmake|ninja)$)`)

// findMentionedVariables returns the session variables that a command may have used.
func (e *execution) findMentionedVariables(step probe.Step, stepTrace trace.Trace) set {
	referencedVariables := set{}
	if e.config.Sandbox != nil {
		return referencedVariables
	}
	referencedVariables.add(scanVariables(strings.NewReader(strings.Join(slices.Concat(step.Args, step.Env), " ")))...)
	compiledFiles := set{}
	for _, group := range stepTrace.Groups {
		compiledFiles.add(group...) // a compiler does not expand the variables that occur in a source file
	}
	for path, use := range stepTrace.Paths {
		if use.Has(trace.Read) && !compiledFiles[path] && e.isUserCode(path) {
			referencedVariables.add(e.config.variables.scanFile(e.view.locateFile(path))...)
		}
	}
	return referencedVariables
}
