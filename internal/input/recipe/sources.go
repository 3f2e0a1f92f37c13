package recipe

import (
	"bytes"
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/gpu"
	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
)

var amdgpuTriple = regexp.MustCompile(`amdgcn-|amdgpu[\d.a-f]*-amd-`)

// addSources adds a compile step for each source, or one step that links all of them if d.Run is set.
func (d *detector) addSources(names []string) {
	d.UsesDefaultOptLevel, d.sources = true, names
	for _, name := range names {
		file, _ := d.findFile(name)
		if command := d.selectCompiler(file); d.Run == "" || command.Tool == llvm.LLC {
			d.addCompile(command.WithArgs(formatCompileArgs(command, name)...))
		}
	}
	d.isLinked = d.Run != "" && d.selectLinkCommand().Tool != ""
	if d.isLinked {
		d.addProgram()
	}
}

// selectLinkCommand returns a command, without input files, that can compile all of d.sources. Its Tool is "" if they
// are all IR.
func (d *detector) selectLinkCommand() (program llvm.Command) {
	for _, name := range d.sources {
		file, _ := d.findFile(name)
		command := d.selectCompiler(file)
		if command.Tool != llvm.LLC && (program.Tool == "" || program.Tool == llvm.Clang || command.IsHIP()) {
			program = command
		}
	}
	return program
}

func (d *detector) addProgram() {
	program := d.selectLinkCommand()
	if program.IsHIP() {
		program = program.WithArgs("--hip-link") // only some releases link the HIP runtime by default
	}
	d.addCompile(program.WithArgs(d.sources...).WithArgs("-lm", "-o", d.selectProgramName()))
}

// selectProgramName returns the path with which --run starts the program.
func (d *detector) selectProgramName() string {
	programs := shell.ListPrograms(d.Run)
	if len(programs) > 0 && strings.HasPrefix(programs[0], "./") && !d.hasFile(path.Clean(programs[0])) {
		return programs[0]
	}
	return "a.out"
}

func formatCompileArgs(command llvm.Command, name string) []string {
	if command.Tool == llvm.LLC {
		// Inline assembly is assembled only when the output is an object file.
		return []string{"-filetype=obj", name}
	}
	return []string{"-c", name}
}

func (d *detector) addCompile(command llvm.Command) {
	name := command.Tool
	if command.IsHIP() {
		name = "amdclang++"
	}
	args := append([]string{name}, command.Args...)
	d.commands = append(d.commands, strings.Join(args, " "))
	d.Steps = append(d.Steps, probe.Step{
		Role: probe.Build, Dir: probe.ReproDir, Args: args, Independent: d.Run == "",
	})
}

func (d *detector) selectCompiler(file project.File) llvm.Command {
	arch := cmp.Or(d.Arch, gpu.DefaultTarget)
	command := llvm.Command{Tool: llvm.ClangXX, Args: []string{"-O2"}}
	switch suffix := path.Ext(file.Name); {
	case (suffix == ".ll" || suffix == ".bc") && (d.Run == "" || amdgpuTriple.Match(file.Data)):
		command.Tool = llvm.LLC
		arch = cmp.Or(llvm.ParseIRArch(file.Data), arch)
		if amdgpuTriple.Match(file.Data) {
			command = command.WithArgs("-mcpu=" + gpu.StripFeatures(arch))
		}
		return command
	case suffix == ".hip" || suffix == ".cu" || hipHeader.Match(file.Data) ||
		kernelPattern.Match(file.Data) && suffix != ".c":
		command = command.WithArgs("-x", "hip", "-std=c++17", "--offload-arch="+arch)
	case suffix == ".cl" && bytes.Contains(file.Data, []byte("__builtin_amdgcn_")):
		command.Tool = llvm.Clang
		command = command.WithArgs("--target=amdgcn-amd-amdhsa", "-mcpu="+arch, "-nogpulib")
	case slices.Contains([]string{".c", ".i", ".cl", ".ll", ".bc"}, suffix):
		command.Tool = llvm.Clang
	default:
		command = command.WithArgs("-std=c++17")
	}
	return command.WithArgs(d.listIncludeFlags()...)
}

var kernelPattern = regexp.MustCompile(`(?m)^[^/\n]*\b__global__\b`)

// listIncludeFlags returns -I flags for the conventional include directories of the repro and the library.
func (d *detector) listIncludeFlags() []string {
	var flags []string
	if slices.ContainsFunc(d.files, func(f project.File) bool { return strings.HasPrefix(f.Name, "include/") }) {
		flags = append(flags, "-Iinclude")
	}
	if library := d.project.Library; library != nil {
		if entry, _ := library.LookupEntry(d.project.WorkTree.Commit, "include"); entry.IsDir() {
			flags = append(flags, "-I"+probe.LibraryDir+"/include")
		}
	}
	return flags
}
