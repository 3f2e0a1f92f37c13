package recipe

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/probe"
)

// A recipe starts with the minimal steps that may reproduce a failure. These methods return extended recipes, for use
// when the baseline build requires them.

var projectCommand = regexp.MustCompile(`(?im)^\s*project\s*\(`)

// findLibraryBuild returns the build of the innermost CMake project of the library that contains file.
func (d *detector) findLibraryBuild(file string) (_ cmakeBuild, found bool) {
	library := d.project.Library
	for dir := file; library != nil && dir != "."; {
		dir = path.Dir(dir)
		entry, _ := library.LookupEntry(d.project.WorkTree.Commit, path.Join(dir, cmakeFile))
		if entry.ID == "" {
			continue
		}
		if cmakeLists, _ := library.Read(entry.ID); projectCommand.Match(cmakeLists) {
			return d.newCMakeBuild(path.Join(probe.LibraryDir, dir), probe.BuildDir, cmakeLists), true
		}
	}
	return cmakeBuild{}, false
}

// AddLibraryConfigureStep returns a recipe that first configures the library, to generate a header from template.
func (r Recipe) AddLibraryConfigureStep(template string) (_ Recipe, ok bool) {
	d := *r.detector
	b, found := d.findLibraryBuild(template)
	if !found || r.IsProject {
		return r, false
	} else if r.Steps[0].CMake != nil {
		return r, true
	}
	// The configure step of a library often needs packages that its headers do not.
	configureStep := b.newConfigureStep()
	configureStep.CMake = &probe.CMakeStep{MayFail: true}
	r.Steps, r.Options = slices.Insert(slices.Clone(r.Steps), 0, configureStep), d.CMake.FormatOptions(nil)
	return r, true
}

var mainFunction = regexp.MustCompile(`(?m)^[^/\n]*\b(int|auto)\s+main\s*\(`)

// AddLinkStep returns a recipe that also links, if r only compiles sources and exactly one has a main function.
func (r Recipe) AddLinkStep() (_ Recipe, ok bool) {
	d := *r.detector
	mainCount := 0
	for _, name := range d.sources {
		if file, _ := d.findFile(name); mainFunction.Match(file.Data) {
			mainCount++
		}
	}
	if d.Run != "" || mainCount != 1 || r.isLinked || d.selectLinkCommand().Tool == "" {
		return r, false
	}
	d.Steps, d.commands = nil, nil
	d.addProgram()
	cmakeSteps := slices.DeleteFunc(slices.Clone(r.Steps), func(step probe.Step) bool { return step.CMake == nil })
	r.Steps, r.DetectedBuild, r.isLinked = slices.Concat(cmakeSteps, d.Steps), "built with "+d.commands[0], true
	return r, true
}

// reproTarget is CMake code that adds the repro to a project and links it against each library of that project. The
// repro thus inherits their include directories, definitions and dependencies at every revision.
const reproTarget = `include_guard(GLOBAL)
enable_language(C CXX)
function(rbisect_link_libraries dir)
  get_directory_property(targets DIRECTORY "${dir}" BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    get_target_property(optional ${target} EXCLUDE_FROM_ALL)
    if(type MATCHES "^(STATIC|SHARED|INTERFACE)_LIBRARY$" AND NOT optional)
      target_link_libraries(rbisect-repro PRIVATE ${target})
    endif()
  endforeach()
  get_directory_property(subdirs DIRECTORY "${dir}" SUBDIRECTORIES)
  list(FILTER subdirs EXCLUDE REGEX "/(tests?|examples?|bench[a-z]*|_deps/.*)$")
  foreach(subdir IN LISTS subdirs)
    rbisect_link_libraries("${subdir}")
  endforeach()
endfunction()
function(rbisect_add_repro)
  add_executable(rbisect-repro EXCLUDE_FROM_ALL ${RBISECT_SOURCES})
  if(RBISECT_AS_CXX)
    set_source_files_properties(${RBISECT_SOURCES} PROPERTIES LANGUAGE CXX)
  endif()
  target_compile_options(rbisect-repro PRIVATE ${RBISECT_FLAGS} -UNDEBUG)
  rbisect_link_libraries("${CMAKE_SOURCE_DIR}")
  target_link_libraries(rbisect-repro PRIVATE m)
  set_target_properties(rbisect-repro PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}")
endfunction()
cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL rbisect_add_repro)
`

// AddLibraryLinkSteps returns a recipe that builds the library with CMake, and links the repro against it.
func (r Recipe) AddLibraryLinkSteps() (_ Recipe, ok bool) {
	const target, file = "rbisect-repro", probe.BuildDir + "/rbisect-repro.cmake"
	d := *r.detector
	b, found := d.findLibraryBuild(cmakeFile)
	program := d.selectLinkCommand()
	if !found || !r.isLinked || r.IsProject || program.Tool == "" {
		return r, false
	}
	var sources, flags []string
	for _, name := range d.sources {
		sources = append(sources, probe.ReproDir+"/"+name)
	}
	for _, flag := range program.Args {
		if flag == "-Iinclude" {
			flag = "-I" + probe.ReproDir + "/include"
		}
		if !strings.HasPrefix(flag, "-std=") { // the targets of the library set the language standard
			flags = append(flags, flag)
		}
	}
	configureStep, build := b.newConfigureStep(), b.newBuildStep([]string{target})
	configureStep.CMake = &probe.CMakeStep{Targets: []string{target}}
	build.CMake = configureStep.CMake
	writeScript := `mkdir -p "${0%/*}" && printf %s ` + shell.QuoteToken(reproTarget) + ` >"$0" && exec "$@"`
	configureStep.Args = slices.Concat([]string{"sh", "-c", writeScript, file}, configureStep.Args, []string{
		"-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_PROJECT_INCLUDE=" + file,
		"-DRBISECT_SOURCES=" + strings.Join(sources, ";"), "-DRBISECT_FLAGS=" + strings.Join(flags, ";"),
	})
	if program.IsHIP() {
		configureStep.Args = append(configureStep.Args, "-DRBISECT_AS_CXX=ON")
		configureStep.Env = append(slices.Clone(configureStep.Env), "CXX="+probe.WrapperDir+"/bin/"+llvm.Hipcc)
	}
	copyProgram := probe.Step{
		Role: probe.Build, Dir: probe.ReproDir,
		Args: []string{"cp", probe.BuildDir + "/" + target, d.selectProgramName()},
	}
	runSteps := slices.DeleteFunc(slices.Clone(r.Steps), func(step probe.Step) bool { return step.Role != probe.Run })
	r.Steps, r.Options = append([]probe.Step{configureStep, build, copyProgram}, runSteps...), d.CMake.FormatOptions(nil)
	r.DetectedBuild = "linked against the library, which was built with CMake"
	r.IsProject, r.UsesDefaultOptLevel = true, false
	return r, true
}
