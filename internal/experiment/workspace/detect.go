package workspace

import (
	"context"
	"strings"

	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/internal/exec/runner"
	"github.com/rbisect/rbisect/internal/experiment/releases"
	"github.com/rbisect/rbisect/internal/experiment/runlog"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/repro"
)

// Detected holds the settings that can be inferred without building the repro. Unknown fields are empty.
type Detected struct {
	// Dir is the repro's directory, and Build is a shell command to run there.
	Dir, Build string
	Library    string
	// Toolchain is the first baseline candidate, and Toolchains lists those that it would be compared with.
	Toolchain  string
	Toolchains []string
}

// A warningReporter discards all progress except warnings.
type warningReporter struct {
	runlog.NoProgress
	warn func(message string)
}

func (w warningReporter) Warn(message string) { w.warn(message) }

// DetectSettings infers the build command, library and toolchains of r in the same way as [Open].
func DetectSettings(
	ctx context.Context, r *repro.Repro, toolchains *toolchain.Set, cacheDir string, warn func(message string),
) (Detected, error) {
	w := newWorkspace(r, Config{
		Runner: runner.Config{CacheDir: cacheDir}, Releases: releases.Config{Toolchains: toolchains},
		Log: runlog.New(warningReporter{warn: warn}),
	})
	defer w.Close()
	if err := w.openProject(ctx, r, false); err != nil {
		return Detected{}, err
	}
	detectedSettings := Detected{Dir: w.Project.OriginalReproDir}
	// The shortcuts for a CMake project do not apply if its build is specified as one shell command.
	if !w.Recipe.IsProject {
		var commands []string
		for _, step := range w.Recipe.Steps {
			command := w.NewPrinter(toolchain.Toolchain{}).ExpandPlaceholders(shell.FormatCommand(step.Args))
			commands = append(commands, strings.ReplaceAll(command, detectedSettings.Dir+"/", ""))
		}
		detectedSettings.Build = strings.Join(commands, " && ")
	}
	if w.Project.Library != nil {
		detectedSettings.Library = w.Project.Library.Dir
	}
	if candidates, err := w.SelectCandidates(w.Recipe); err == nil && len(candidates.Installed) > 0 {
		detectedSettings.Toolchain = candidates.Installed[0].Name
		for _, compared := range w.Releases.ListInstalled(candidates.Installed[0]) {
			detectedSettings.Toolchains = append(detectedSettings.Toolchains, compared.Name)
		}
	}
	return detectedSettings, nil
}
