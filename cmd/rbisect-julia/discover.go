package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/rbisect/rbisect/plugins"
)

// Discover returns the installations in directories, then those on PATH, then those of juliaup.
func (family) Discover(ctx context.Context, directories []string) ([]plugins.Toolchain, error) {
	// This timeout skips an installation that hangs, well before rbisect's timeout for the Discover call.
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()

	var found []plugins.Toolchain
	var binaries []string
	for _, directory := range directories {
		program := filepath.Join(directory, "bin", tool)
		if toolchain, ok := inspectInstallation(ctx, program); ok {
			binaries = append(binaries, toolchain.Program)
			toolchain.Name, toolchain.Root, toolchain.Program = filepath.Base(directory), directory, program
			found = append(found, toolchain)
		}
	}
	for _, program := range slices.Concat(listPathPrograms(), listJuliaupPrograms()) {
		toolchain, ok := inspectInstallation(ctx, program)
		hasSameName := func(other plugins.Toolchain) bool { return other.Name == toolchain.Name }
		if ok && !slices.Contains(binaries, toolchain.Program) && !slices.ContainsFunc(found, hasSameName) {
			found = append(found, toolchain)
		}
	}
	return found, nil
}

func listPathPrograms() []string {
	var programs []string
	for _, directory := range filepath.SplitList(os.Getenv("PATH")) {
		if filepath.IsAbs(directory) {
			programs = append(programs, filepath.Join(directory, tool))
		}
	}
	return programs
}

func listJuliaupPrograms() []string {
	depot := os.Getenv("JULIAUP_DEPOT_PATH")
	if depot == "" {
		depot = defaultDepot()
	}
	return globDirectory(depot,
		"juliaup/julia-*/bin/julia", "juliaup/julia-*/Julia-*.app/Contents/Resources/julia/bin/julia")
}

// inspectInstallation returns the toolchain that contains program, if there is one.
func inspectInstallation(ctx context.Context, program string) (plugins.Toolchain, bool) {
	binary, err := filepath.EvalSymlinks(program)
	if err == nil {
		_, err = exec.LookPath(binary)
	}
	if err != nil {
		return plugins.Toolchain{}, false
	}
	root := filepath.Dir(filepath.Dir(binary))
	version := detectVersion(ctx, root, binary)
	if version == "" {
		return plugins.Toolchain{}, false
	}
	return plugins.Toolchain{
		Name: tool + "-" + version, Version: version, Root: root, Program: binary,
		// Julia would abbreviate the home directory to "~", and rbisect would not recognize the repro's files in a
		// stack trace.
		Env:   []string{"JULIA_STACKTRACE_CONTRACT_HOMEDIR=false"},
		Files: listSettingsFiles(root, version),
	}, true
}

var (
	definedVersion = regexp.MustCompile(`#define JULIA_VERSION_STRING "(\d+\.\d+\.[\w.+-]+)"`)
	printedVersion = regexp.MustCompile(`(?m)^julia version (\d+\.\d+\.[\w.+-]+)`)
)

func detectVersion(ctx context.Context, root, binary string) string {
	header, _ := os.ReadFile(filepath.Join(root, "include", "julia", "julia_version.h"))
	match := definedVersion.FindSubmatch(header)
	if match == nil && !isLauncher(binary) {
		cmd := exec.CommandContext(ctx, binary, "--version")
		cmd.WaitDelay = time.Second
		output, _ := cmd.Output()
		match = printedVersion.FindSubmatch(output)
	}
	if match == nil {
		return ""
	}
	return string(match[1])
}

// isLauncher recognizes juliaup's launcher. The launcher is not a release, and running it may start a download.
func isLauncher(binary string) bool {
	_, err := os.Stat(filepath.Join(filepath.Dir(binary), "juliaup"))
	return err == nil || filepath.Base(binary) == "julialauncher"
}
