package pluginhost

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/proc"
)

const executablePrefix = "rbisect-"

// FindExecutables returns the plugin executables in paths. Each path is an executable, or a directory that is searched
// for executables named rbisect-*. The first plugin with each name takes precedence. FindExecutables ignores missing
// paths, and relative paths, which could resolve into a repro.
func FindExecutables(paths []string) []string {
	var programs []string
	for _, path := range paths {
		for _, program := range listExecutables(path) {
			hasSameName := func(otherProgram string) bool { return parsePluginName(otherProgram) == parsePluginName(program) }
			if !slices.ContainsFunc(programs, hasSameName) && !isSelf(program) {
				programs = append(programs, program)
			}
		}
	}
	return programs
}

func listExecutables(path string) []string {
	info, err := os.Stat(path)
	if err != nil || !filepath.IsAbs(path) {
		return nil
	}
	if info.Mode().IsRegular() {
		return []string{filepath.Clean(path)} // Start reports a file that is not executable
	}
	var programs []string
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), executablePrefix) || entry.Name() == executablePrefix {
			continue
		}
		program := filepath.Join(path, entry.Name())
		if info, err := os.Stat(program); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			programs = append(programs, program)
		}
	}
	return programs
}

func parsePluginName(program string) string {
	return strings.TrimPrefix(filepath.Base(program), executablePrefix)
}

// isSelf reports whether program is the running executable, which may have a name such as rbisect-linux-amd64.
func isSelf(program string) bool {
	selfPath, _ := proc.FindExecutable()
	selfInfo, _ := os.Stat(selfPath)
	programInfo, _ := os.Stat(program)
	return os.SameFile(selfInfo, programInfo)
}
