// Package recipe detects how to build a repro.
package recipe

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
)

// ReproFormatHint is the hint that lists the supported kinds of repro.
const ReproFormatHint = "a repro holds a CMakeLists.txt, a Makefile, a build script or source files; " +
	"or give its build command after --"

const (
	cmakeFile    = "CMakeLists.txt"
	databaseFile = "compile_commands.json"
)

var makefiles = []string{"GNUmakefile", "makefile", "Makefile"}

// A Recipe holds the steps that build a repro.
type Recipe struct {
	Steps []probe.Step
	// DetectedBuild describes the build that rbisect selected, if the user gave no command.
	DetectedBuild string
	// UsesDefaultOptLevel is true if rbisect also selected the optimization level.
	UsesDefaultOptLevel bool
	// Compilers describes the compilers that the steps and their scripts refer to.
	Compilers Compilers

	// IsProject is true if the steps build a full CMake project, whose objects can be built individually.
	IsProject bool
	// Options lists the CMake options that are not yet in Steps. See ApplyOptions.
	Options []string
	// Env holds environment variables for every step.
	Env []string

	isLinked bool // the steps link sources for which the user gave no command
	detector *detector
}

// A Request holds the user's settings for the build.
type Request struct {
	Build, Run, Script string          // shell commands
	Main               string          // the repro's only file, or ""
	Arch               string          // the default GPU target
	Dialects           []probe.Dialect // the programs that plugins declare
	CMake              CMakeSettings
}

// IsBuildDefinition reports whether the file name defines the build of its directory.
func IsBuildDefinition(name string) bool {
	name = project.TrimAttachmentSuffix(name)
	return name == cmakeFile || name == databaseFile || slices.Contains(makefiles, name)
}

// IsBuildable reports whether a directory that contains the file name is a repro.
func IsBuildable(name string) bool {
	name = project.TrimAttachmentSuffix(name)
	return IsBuildDefinition(name) || llvm.IsSource(name) || path.Ext(name) == ".sh" || path.Ext(name) == ".jl"
}

// DetectRecipe returns the recipe for p, whose repro directory contains files.
func DetectRecipe(p *project.Project, files []project.File, request Request) (Recipe, error) {
	d := detector{Request: request, project: p, files: files, mirror: p.NewMirror(probe.MirrorDir)}
	d.Main = project.TrimAttachmentSuffix(d.Main)
	if err := d.detectBuild(); err != nil {
		return Recipe{}, err
	}
	for _, step := range []struct {
		role    probe.Role
		command string
	}{{probe.Run, request.Run}, {probe.Script, request.Script}} {
		if step.command != "" {
			if err := d.addCommand(step.role, step.command); err != nil {
				return Recipe{}, err
			}
		}
	}
	d.Compilers = findCompilers(d.commands, d.listScriptTexts(), d.files, d.Dialects)
	recipe := d.Recipe
	recipe.detector = &d
	return recipe, nil
}

type detector struct {
	Request
	Recipe
	project  *project.Project
	files    []project.File
	mirror   project.Mirror
	commands []string // the user's commands, verbatim
	sources  []string // the sources for which the user gave no command
	entry    string   // the entry script of the build, if rbisect selected it
}

func (d *detector) detectBuild() error {
	makefileIndex := slices.IndexFunc(makefiles, d.hasFile)
	scripts := d.listRootFiles(func(name string) bool {
		return path.Ext(name) == ".sh" && !strings.Contains(d.Run, name)
	})
	switch {
	case d.Build != "":
		return d.addCommand(probe.Build, d.Build)
	case d.Main == "" && d.hasFile(cmakeFile) && (d.CMake.IsSet() && (d.Script == "" || d.CMake.Directory == nil) ||
		d.Script == "" && d.project.IsLibraryProject()):
		d.addProject()
		return nil
	case d.Script != "":
		return nil
	case d.Main != "":
		return d.addFiles([]string{d.Main})
	case d.hasFile(cmakeFile):
		d.addCMake()
		return nil
	case makefileIndex >= 0:
		d.entry, d.DetectedBuild = makefiles[makefileIndex], "built with make"
		// A stale artifact would prevent make from compiling.
		d.addStep(probe.Build, append([]string{"make", "--keep-going", "--always-make"}, d.CMake.Targets...)...)
		return nil
	case d.hasFile(databaseFile):
		return d.addDatabase()
	case len(scripts) > 1:
		buildScripts := slices.DeleteFunc(slices.Clone(scripts), func(name string) bool {
			return !buildScript.MatchString(name)
		})
		if len(buildScripts) != 1 {
			return hint.New("the repro has several scripts: "+english.JoinAnd(scripts),
				"specify which one builds it, as in -- ./"+scripts[0])
		}
		return d.addFiles(buildScripts)
	case len(scripts) == 1:
		return d.addFiles(scripts)
	}
	return d.addFiles(d.listRootFiles(func(name string) bool {
		return llvm.IsSource(name) || d.findInterpreter(name) != ""
	}))
}

// findInterpreter returns the plugin-declared program that runs the file name, or "".
func (d *detector) findInterpreter(name string) string {
	for _, dialect := range d.Dialects {
		if slices.Contains(dialect.Suffixes, path.Ext(name)) {
			return dialect.Tool
		}
	}
	return ""
}

var buildScript = regexp.MustCompile(`^(build|compile|repro\w*)\.sh$`)

func (d *detector) findFile(name string) (project.File, bool) {
	if i := slices.IndexFunc(d.files, func(f project.File) bool { return f.Name == name }); i >= 0 {
		return d.files[i], true
	}
	return project.File{}, false
}

func (d *detector) hasFile(name string) bool {
	_, ok := d.findFile(name)
	return ok
}

func (d *detector) listRootFiles(match func(name string) bool) []string {
	var names []string
	for _, file := range d.files {
		if !strings.Contains(file.Name, "/") && match(file.Name) {
			names = append(names, file.Name)
		}
	}
	return names
}

// listScriptTexts returns the text of each build script that the recipe may run, with d.entry first.
func (d *detector) listScriptTexts() []string {
	if len(d.Steps) > 0 && family.RunsOnlyCompilers(probe.Probe{Steps: d.Steps}) {
		return nil
	}
	var texts []string
	for _, file := range d.files {
		inCommand := strings.Contains(strings.Join(d.commands, " "), file.Name)
		if file.Name == d.entry || d.entry == "" && inCommand && file.IsBuildScript() {
			texts = slices.Insert(texts, 0, string(file.Data))
		} else if file.IsBuildScript() && (d.entry == "" || path.Ext(file.Name) != ".sh") {
			texts = append(texts, string(file.Data))
		}
	}
	return texts
}

func (d *detector) addStep(role probe.Role, args ...string) {
	d.Steps = append(d.Steps, probe.Step{Role: role, Dir: probe.ReproDir, Args: args})
}

func (d *detector) addCommand(role probe.Role, command string) error {
	d.commands = append(d.commands, command)
	args, err := shell.ParseCommand(d.mirror.StripCompilerPaths(command))
	if err != nil {
		return hint.WrapError(fmt.Errorf("the %s command is not a valid shell command: %w", role, err),
			"check its quotes and brackets")
	}
	file, ok := d.findFile(path.Clean(args[0]))
	if ok && file.IsBuildScript() && !strings.Contains(args[0], "/") {
		args[0] = "./" + args[0]
	}
	d.addStep(role, args...)
	return nil
}

// addFiles adds steps that build the files in names, for which the user gave no command.
func (d *detector) addFiles(names []string) error {
	if len(names) == 0 {
		return hint.New("there is nothing to build in "+d.project.OriginalReproDir, ReproFormatHint)
	}
	firstFile, _ := d.findFile(names[0])
	switch tool := d.findInterpreter(names[0]); {
	case firstFile.IsBuildScript():
		d.entry, d.DetectedBuild = names[0], "built with "+names[0]
		d.addStep(probe.Build, "./"+names[0])
		return nil
	case tool != "" && len(names) == 1:
		d.commands = []string{shell.JoinArgs([]string{tool, names[0]})}
		d.addStep(probe.Build, tool, names[0])
	case slices.ContainsFunc(names, func(name string) bool { return !llvm.IsSource(name) }):
		return hint.New("rbisect does not know how to build "+english.JoinAnd(names), "give its build command after --")
	default:
		d.addSources(names)
	}
	d.DetectedBuild = "built with " + strings.Join(d.commands, "; ")
	return nil
}
