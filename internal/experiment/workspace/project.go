package workspace

import (
	"context"
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/exec/worker"
	"github.com/rbisect/rbisect/internal/input/cmake"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/input/recipe"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/repro"
)

func (w *Workspace) openProject(ctx context.Context, r *repro.Repro, requiresLibrary bool) (err error) {
	if w.runDir, err = worker.NewRunDir(); err != nil {
		return err
	}
	if w.CMake, err = readCMakeSettings(ctx, r, w.Untrusted); err != nil {
		return err
	}
	s, buildDir := w.Settings, ""
	if w.CMake.Directory != nil {
		buildDir = w.CMake.Directory.Dir
	}
	w.Project, err = project.Open(ctx, project.Source{
		IsProject: w.CMake.IsSet() && s.Build == "", BuildDir: buildDir,
		Dir: r.Dir, Files: r.Files, Main: r.Main, Library: s.Library, OmitsUntracked: w.Untrusted,
		Commands: s.Build + " " + s.Run + " " + s.Script,
		CacheDir: w.runnerConfig.CacheDir, RunDir: w.runDir.Path, Warn: w.Log.Warn,
	})
	if err != nil {
		return err
	}
	if err := w.resolveRevisions(requiresLibrary); err != nil {
		return err
	}
	return w.detectRecipe(r.Main)
}

func (w *Workspace) detectRecipe(mainFile string) (err error) {
	s := w.Settings
	request := recipe.Request{
		Build: s.Build, Run: s.Run, Script: s.Script, Main: mainFile, Dialects: w.Releases.Toolchains.Dialects,
		CMake: w.CMake,
	}
	if len(s.Archs) > 0 {
		request.Arch = s.Archs[0]
	}
	if w.Recipe, err = recipe.DetectRecipe(w.Project, w.Project.ListRootFiles(), request); err != nil {
		return err
	}
	if len(s.Defines) > 0 && !w.Recipe.IsProject && w.Project.Library == nil {
		return hint.New("-D is for CMake, which rbisect does not run for this repro",
			"put a compiler's -D in the build command, after --")
	}
	for _, step := range w.Recipe.Steps {
		if step.Role != probe.Configure || w.runnerConfig.Cluster != nil {
			continue
		}
		if _, err := exec.LookPath(step.Args[0]); err != nil {
			return toolchain.NewMissingError("the repro is a CMake project, and cmake is not installed", "install cmake")
		}
	}
	return nil
}

// readCMakeSettings returns the CMake configuration in the settings of r, and the user's build directory if any.
func readCMakeSettings(
	ctx context.Context, r *repro.Repro, isUntrusted bool,
) (settings recipe.CMakeSettings, err error) {
	s := r.Settings
	settings.Targets = s.Targets
	namesConfiguration := s.Preset != "" || s.BuildDir != ""
	if s.Build != "" && (namesConfiguration || len(s.Targets) > 0) {
		return settings, hint.New("--preset, --build-dir and --target cannot be combined with a build command",
			"leave out the build command, or put those options in the command itself")
	}
	_, statErr := fs.Stat(r.Files, "CMakeLists.txt")
	switch {
	case isUntrusted && namesConfiguration:
		return settings, hint.New("an untrusted repro cannot name a build directory or a preset",
			"give CMake's options with -D")
	case s.BuildDir != "":
		dir, _ := filepath.Abs(s.BuildDir)
		if settings.Directory, err = cmake.OpenDirectory(files.RealPath(dir)); err != nil {
			return settings, err
		}
		if !settings.Directory.IsConfiguredFor(r.Dir) {
			return settings, hint.New(fmt.Sprintf("%s was configured for %s", s.BuildDir, settings.Directory.Cache.SourceDir()),
				"run rbisect on that project, or give another --build-dir")
		}
	case statErr == nil && r.Main == "" && s.Build == "" && s.Script == "" && !isUntrusted:
		settings.Directory = cmake.FindDirectory(files.RealPath(r.Dir))
	}
	if s.Preset != "" {
		preset, err := cmake.ReadPreset(ctx, r.Dir, s.Preset)
		if err != nil {
			return settings, err
		}
		settings.Entries, settings.Env, settings.IgnoreDirectoryOptions = preset.Entries, preset.Env, true
	}
	for _, definition := range s.Defines {
		entry, err := cmake.ParseDefinition(definition)
		if err != nil {
			return settings, err
		}
		settings.Entries = append(settings.Entries, entry)
	}
	return settings, nil
}
