package recipe

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/gpu"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/input/cmake"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
)

// CMakeSettings holds the CMake settings from the command line, a preset or an existing build directory.
type CMakeSettings struct {
	Directory *cmake.Directory
	// Entries come from a preset and from -D, and override the cache of Directory. Env comes from a preset.
	Entries []cmake.Entry
	Env     []string
	Targets []string
	// IgnoreDirectoryOptions is true if a preset supplies all options, so the cache of Directory is not used.
	IgnoreDirectoryOptions bool
}

// IsSet reports whether any field of s is set.
func (s CMakeSettings) IsSet() bool {
	return s.Directory != nil || len(s.Entries)+len(s.Targets) > 0 || s.IgnoreDirectoryOptions
}

// A cmakeBuild holds the parameters to configure and build one CMake project.
type cmakeBuild struct {
	source, dir string
	usesNinja   bool
	env         []string
}

func (b cmakeBuild) newConfigureStep() probe.Step {
	generator := "Unix Makefiles"
	if b.usesNinja {
		generator = "Ninja"
	}
	return probe.Step{Role: probe.Configure, Dir: probe.ReproDir, Env: b.env, Args: []string{
		"cmake", "-S", b.source, "-B", b.dir, "-G", generator, "-Wno-dev", "--no-warn-unused-cli",
	}}
}

func (b cmakeBuild) newBuildStep(targets []string, toolFlags ...string) probe.Step {
	args, keepGoing := []string{"cmake", "--build", b.dir}, []string{"--", "--keep-going"}
	if len(targets) > 0 {
		args = slices.Concat(args, []string{"--target"}, targets)
	}
	if b.usesNinja {
		keepGoing = []string{"--", "-k", "0"}
	}
	return probe.Step{Role: probe.Build, Dir: probe.ReproDir, Args: slices.Concat(args, keepGoing, toolFlags)}
}

// languages lists the CMake languages, each with the environment variable that selects its compiler.
var languages = []struct{ name, variable string }{{"HIP", "HIPCXX"}, {"CXX", "CXX"}, {"C", "CC"}}

// newCMakeBuild takes the generator and the compilers from d.CMake, if it specifies them.
func (d *detector) newCMakeBuild(source, dir string, cmakeLists []byte) cmakeBuild {
	// CMake rejects hipcc for its HIP language. Without that language, a HIP project relies on hipcc for C++.
	defaultCompilers := map[string]string{"HIP": llvm.ClangXX, "CXX": llvm.ClangXX, "C": llvm.Clang}
	userCXX, _ := llvm.ParseToolName(os.Getenv("CXX"))
	if userCXX == llvm.Hipcc || !hipLanguage.Match(cmakeLists) && usesHIP(string(cmakeLists), d.files) {
		defaultCompilers["CXX"] = llvm.Hipcc
	}
	b := cmakeBuild{source: source, dir: dir, usesNinja: !isOnPath("make") && isOnPath("ninja")}
	if directory := d.CMake.Directory; directory != nil {
		b.usesNinja = directory.UsesNinja()
	}
	b.env = slices.Clone(d.CMake.Env)
	for _, language := range slices.Backward(languages) {
		compiler, name := d.CMake.resolveCompiler(language.name, language.variable)
		name = cmp.Or(name, defaultCompilers[language.name])
		if compiler == "" || family.IdentifyTool(name).Compiles {
			compiler = probe.WrapperDir + "/bin/" + name
		}
		b.env = append(b.env, language.variable+"="+compiler)
	}
	for _, language := range languages {
		compiler, name := d.CMake.resolveCompiler(language.name, language.variable)
		if language.name == "HIP" && compiler != "" {
			d.commands = append(d.commands, compiler+" -x hip")
		} else if compiler != "" {
			d.commands = append(d.commands, compiler+" "+name)
		}
	}
	return b
}

// resolveCompiler returns the compiler that s specifies for language, and the name of its wrapper.
func (s CMakeSettings) resolveCompiler(language, variable string) (program, name string) {
	compilerID := ""
	if s.Directory != nil && !s.IgnoreDirectoryOptions {
		program, compilerID = s.Directory.ReadCompiler(language)
	}
	for _, entry := range s.Env {
		if value, ok := strings.CutPrefix(entry, variable+"="); ok {
			program, compilerID = value, ""
		}
	}
	for _, entry := range s.Entries {
		if entry.Name == "CMAKE_"+language+"_COMPILER" {
			program, compilerID = entry.Value, ""
		}
	}
	name = path.Base(program)
	switch {
	case program == "":
		return "", ""
	case compilerID == "GNU" && (name == "cc" || name == "c++"):
		return program, map[string]string{"cc": "gcc", "c++": "g++"}[name] // keeps gcc with a ROCm toolchain
	}
	return program, name
}

var (
	hipArchPattern   = regexp.MustCompile(`HIP_ARCHITECTURES|--offload-arch`)
	compilerVariable = regexp.MustCompile(`^CMAKE_(C|CXX|HIP)_COMPILER$`)
	// A compiler cache would bypass the compiler, so a probe's command-line edits would have no effect.
	cachingLauncher = regexp.MustCompile(`^-DCMAKE_\w+_LAUNCHER=(.*/)?s?ccache$`)
)

// FormatOptions returns the cmake arguments for directoryEntries and then for s.Entries.
func (s CMakeSettings) FormatOptions(directoryEntries []cmake.Entry) []string {
	var options []string
	all := slices.Concat(directoryEntries, s.Entries)
	for i, entry := range all {
		isOverridden := slices.ContainsFunc(all[i+1:],
			func(laterEntry cmake.Entry) bool { return laterEntry.Name == entry.Name })
		if !isOverridden && !compilerVariable.MatchString(entry.Name) &&
			!cachingLauncher.MatchString(entry.FormatOption()) {
			options = append(options, entry.FormatOption())
		}
	}
	return options
}

// formatDefaultArch returns the option that sets the GPU target, if the project builds HIP and no script sets one.
func (d *detector) formatDefaultArch(cmakeLists []byte) []string {
	setsArch := slices.ContainsFunc(d.files, func(f project.File) bool {
		return f.IsBuildScript() && hipArchPattern.Match(f.Data)
	})
	if !hipLanguage.Match(cmakeLists) || setsArch {
		return nil
	}
	return []string{"-DCMAKE_HIP_ARCHITECTURES=" + cmp.Or(d.Arch, gpu.DefaultTarget)}
}

// addCMake adds steps that build a small repro from scratch, in the repro directory.
func (d *detector) addCMake() {
	d.entry, d.DetectedBuild = cmakeFile, "built with CMake"
	dir := "build"
	if _, err := os.Lstat(filepath.Join(d.project.OriginalReproDir, dir)); err == nil && d.project.SharesDirectory {
		dir = "rbisect-build"
	}
	cmakeLists, _ := d.findFile(cmakeFile)
	b := d.newCMakeBuild(".", dir, cmakeLists.Data)
	configureStep, build := b.newConfigureStep(), b.newBuildStep(nil)
	if b.usesNinja {
		build = b.newBuildStep(nil, "-j", "1")
	}
	configureStep.Args = append(configureStep.Args, d.formatDefaultArch(cmakeLists.Data)...)
	d.Steps = append(d.Steps, configureStep, build)
	d.linkPrograms(dir)
}

// linkPrograms symlinks the executables in dir into the repro directory, so both --run ./test and --run build/test
// work.
func (d *detector) linkPrograms(dir string) {
	if d.Run != "" {
		d.addStep(probe.Build, "find", dir, "-maxdepth", "1", "-type", "f", "-perm", "-100",
			"-exec", "ln", "-sf", "{}", ".", ";")
	}
}

// addProject adds steps that build a full project in a persistent build directory. They first search for failing
// objects among those that the user's build has not produced.
func (d *detector) addProject() {
	settings := d.CMake
	cmakeLists, _ := d.findFile(cmakeFile)
	b := d.newCMakeBuild(".", probe.BuildDir, cmakeLists.Data)
	d.entry, d.DetectedBuild, d.Options, d.IsProject = cmakeFile, "built with CMake", settings.FormatOptions(nil), true
	configureStep := b.newConfigureStep()
	searchStep, build := b.newBuildStep(settings.Targets), b.newBuildStep(settings.Targets)
	configureStep.CMake = &probe.CMakeStep{Targets: settings.Targets}
	searchStep.CMake = &probe.CMakeStep{Targets: settings.Targets, Search: true}
	build.CMake = &probe.CMakeStep{Targets: settings.Targets}

	userBuildDir, needsSearch := filepath.Join(d.project.OriginalReproDir, "build"), true
	if directory := settings.Directory; directory != nil {
		var hasRules bool
		searchStep.CMake.Objects, hasRules = directory.ListUnbuiltObjects(settings.Targets)
		userBuildDir, needsSearch = directory.Dir, !hasRules || len(searchStep.CMake.Objects) > 0
		d.DetectedBuild += ", as configured in " + directory.Dir
	}
	if settings.Directory == nil || settings.Directory.Cache.Value("CMAKE_HIP_ARCHITECTURES") == "" {
		configureStep.Args = append(configureStep.Args, d.formatDefaultArch(cmakeLists.Data)...)
	}
	hasTestCommand := d.Run != "" || d.Script != ""
	if hasTestCommand && userBuildDir != d.project.OriginalReproDir {
		configureStep.CMake.LinkAs = d.mirror.RedirectPaths(userBuildDir)
	}
	d.Steps = append(d.Steps, configureStep)
	if needsSearch && d.Run == "" {
		d.Steps = append(d.Steps, searchStep)
	}
	d.Steps = append(d.Steps, build)
	d.linkPrograms(probe.BuildDir)
}

// ApplyOptions returns a copy of r.Steps with options appended to the CMake configure step.
func (r Recipe) ApplyOptions(options []string) []probe.Step {
	steps := slices.Clone(r.Steps)
	for i, step := range steps {
		if step.CMake != nil && step.Role == probe.Configure {
			steps[i].Args = slices.Concat(step.Args, options)
		}
	}
	return steps
}
