package reducer

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/driver"
	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/reduce"
)

// programName is the output file name of a linked reduced program.
const programName = "a.out"

func isIRFile(name string) bool { return path.Ext(name) == ".ll" || path.Ext(name) == ".bc" }

func isCC1(args []string) bool { return len(args) > 0 && args[0] == "-cc1" }

// isOffloading reports whether c is a driver command that compiles its source for the host and for GPUs.
func isOffloading(c llvm.Command) bool {
	isCUDA := func(source string) bool { return inferSuffix(c.Tool, c.Args, source) == ".cu" }
	return c.IsDriver() && (c.IsHIP() || slices.ContainsFunc(c.Sources(), isCUDA))
}

var offloadModeFlags = []string{
	"--cuda-device-only", "--offload-device-only", "--cuda-host-only", "--offload-host-only",
}

// restrictToTarget restricts command to target, which is one GPU or probe.Host, so that each macro has a single value.
func restrictToTarget(command compiler.Command, target string) compiler.Command {
	c, isLLVM := command.(llvm.Command)
	switch {
	case !isLLVM || target == "" || !isOffloading(c):
		return command
	case target == probe.Host:
		return c.WithoutFlags(offloadModeFlags...).WithArgs("--cuda-host-only")
	}
	return llvm.RestrictToGPU(c, target).WithoutFlags(offloadModeFlags...).WithArgs("--cuda-device-only")
}

var (
	languageSuffixes = map[string]string{
		"c": ".c", "cpp-output": ".c", "c++": ".cpp", "c++-cpp-output": ".cpp", "hip": ".hip", "hip-cpp-output": ".hip",
		"cuda": ".cu", "cuda-cpp-output": ".cu", "cl": ".cl", "clcpp": ".clcpp", "ir": ".ll",
	}
	sourceSuffixes = map[string]string{".i": ".c", ".ii": ".cpp", ".hipi": ".hip", ".cui": ".cu", ".bc": ".ll"}
	languages      = map[string]string{".c": "c", ".hip": "hip", ".cu": "cuda", ".cl": "cl", ".clcpp": "clcpp"}
)

// inferSuffix returns the file suffix that selects the language of source without a -x option.
func inferSuffix(tool string, args driver.Args, source string) string {
	language := ""
	for _, option := range args.Options() {
		if option[0] == source {
			break
		} else if value, ok := option.Language(); ok {
			language = value
		}
	}
	suffix := cmp.Or(sourceSuffixes[path.Ext(source)], path.Ext(source))
	switch {
	case languageSuffixes[language] != "":
		return languageSuffixes[language]
	case tool == llvm.Hipcc && suffix != ".c" && suffix != ".ll":
		return ".hip"
	case suffix == ".c" && strings.HasSuffix(tool, "++"):
		return ".cpp"
	}
	return suffix
}

// isProjectPath reports whether file is in the repro, library or build directory.
func isProjectPath(file string) bool {
	return !path.IsAbs(file) && !strings.HasPrefix(file, probe.ToolchainDir)
}

func isSystemDir(dir string) bool {
	return strings.HasPrefix(dir, probe.ToolchainDir) || strings.HasPrefix(dir, "/usr/include") ||
		strings.HasPrefix(dir, "/opt/rocm") || strings.HasPrefix(dir, "/usr/local/cuda")
}

// parsePathOption returns the flag and the path of an option that names a header, or a header or library directory.
func parsePathOption(option driver.Option) (flag, file string) {
	for _, flag := range []string{"-I", "-isystem", "-iquote", "-idirafter", "-L",
		"-include-pch", "-include", "-imacros"} {
		argv := slices.DeleteFunc(slices.Clone(option), func(arg string) bool { return arg == "-Xclang" })
		if file, ok := strings.CutPrefix(strings.Join(argv, ""), flag); ok {
			return flag, file
		}
	}
	return "", ""
}

var outputFlags = slices.Concat([]string{"-o", "-c", "-dependency-file", "-save-temps", "--save-temps"},
	driver.MakeRuleFlags)

func removeFileArguments(args driver.Args) driver.Args {
	return args.WithoutFlags(outputFlags...).WithoutOptions(func(o driver.Option) bool {
		_, isLanguage := o.Language()
		return o.IsInput() || isLanguage
	})
}

// buildPreprocessCommand returns the command that writes the preprocessed source of u to output, or disassembles it if
// it is IR. The compiler classifies a system header by the flag of its include directory, so -I and -isystem are
// rewritten to match isSystemDir.
func buildPreprocessCommand(tool string, args driver.Args, u unit, output string) []string {
	if isIRFile(u.source) {
		return []string{llvm.Opt, "-S", "-disable-verify", u.source, "-o", output}
	}
	language := cmp.Or(languages[inferSuffix(tool, args, u.source)], "c++")
	if c := (llvm.Command{Tool: tool, Args: args}); u.target == "" && isOffloading(c) {
		_, args = restrictToTarget(c, probe.Host).CommandLine()
	}
	argv := []string{tool}
	for _, option := range removeFileArguments(args).WithoutFlags("-S", "-fsyntax-only",
		"-emit-obj", "-emit-llvm", "-P").Options() {
		switch flag, file := parsePathOption(option); {
		case flag == "-include-pch":
		case flag == "-I" && isSystemDir(file):
			argv = append(argv, "-isystem", file)
		case flag == "-isystem" && !isSystemDir(file):
			argv = append(argv, "-I", file)
		default:
			argv = append(argv, option...)
		}
	}
	return append(argv, "-E", "-dI", "-dD", "-w", "-x", language, u.source, "-o", output)
}

// makeStandaloneCommand returns the command without duplicate options and options that refer to project files.
func makeStandaloneCommand(tool string, args driver.Args) reduce.Command {
	command := reduce.Command{Tool: tool}
	for _, option := range removeFileArguments(args).Options() {
		flag, file := parsePathOption(option)
		text := strings.ReplaceAll(option.String(), probe.ToolchainDir, "")
		isKept := flag == "" || isSystemDir(file) || flag == "-L" && !isProjectPath(file)
		isDuplicate := slices.ContainsFunc(command.Options, func(existingOption reduce.Option) bool {
			return existingOption.String() == option.String() && !strings.HasPrefix(option[0], "-X")
		})
		if !isKept || isDuplicate || strings.Contains(text, "{rbisect:") {
			continue
		}
		parsedCommand := llvm.Command{Tool: tool, Args: driver.Args(option)}
		isFixed := parsedCommand.Level() != "" || len(parsedCommand.Archs()) > 0 || isCC1(option) ||
			parsedCommand.Has("-S", "-emit-obj", "-shared")
		command.Options = append(command.Options,
			reduce.Option{Args: option, Fixed: isFixed, SavesTime: parsedCommand.Has(offloadModeFlags...)})
	}
	return command
}

// disableGPUHeaders stops the driver from including the GPU headers that a fully preprocessed source already contains.
func disableGPUHeaders(command reduce.Command, args driver.Args) reduce.Command {
	if isOffloading(llvm.Command{Tool: command.Tool, Args: args}) {
		for _, flag := range []string{"-nogpuinc", "-Wno-invalid-constexpr"} {
			command.Options = append(command.Options, reduce.Option{Args: []string{flag}})
		}
	}
	return command
}

// listTemporaryFlags returns the groups of flags that apply only during the search. See reduce.Search.
func listTemporaryFlags(p reduce.Program) (flags [][]string) {
	file := p.Files[0]
	c := llvm.Command{Tool: file.Compile.Tool, Args: append(file.Compile.Flags(), file.Name)}
	if file.IsIR() {
		return nil
	} else if isOffloading(c) && p.Link.Tool == "" {
		flags = append(flags, []string{"-nogpuinc", "-nogpulib"}) // these flags reduce the time of a small build by 90%
	}
	strictFlags := []string{"-Werror=return-type", "-Werror=uninitialized"}
	if path.Ext(file.Name) == ".c" || path.Ext(file.Name) == ".cl" {
		strictFlags = append(strictFlags,
			"-Werror=implicit-int", "-Werror=implicit-function-declaration", "-Werror=int-conversion")
	}
	if p.Link.Tool != "" {
		strictFlags = append(strictFlags, "-Wformat", "-Werror=format")
	}
	return append(flags, strictFlags)
}

// listBuildCommands returns the commands that build p in its directory. It combines compiling and linking into one
// command if possible.
func listBuildCommands(p reduce.Program) (commands [][]string) {
	buildCompileArgs := func(file reduce.File) []string {
		return slices.Concat([]string{file.Compile.Tool}, file.Compile.Flags(), p.TemporaryFlags)
	}
	var sources, objects []string
	haveSameCommand := true
	for _, file := range p.Files {
		argv := buildCompileArgs(file)
		haveSameCommand = haveSameCommand && slices.Equal(argv, buildCompileArgs(p.Files[0]))
		isDriver := file.Compile.Tool != llvm.LLC && file.Compile.Tool != llvm.Opt && !isCC1(argv[1:])
		if isDriver && !driver.Args(argv).StopsBeforeLink() {
			argv = append(argv, "-c")
		} else if file.Compile.Tool == llvm.Opt && !slices.Contains(argv, "-S") {
			argv = append(argv, "-S")
		}
		commands, sources = append(commands, append(argv, file.Name)), append(sources, file.Name)
		objects = append(objects, strings.TrimSuffix(file.Name, path.Ext(file.Name))+".o")
	}
	if p.Link.Tool == "" || len(p.Files) == 0 {
		return commands
	} else if !haveSameCommand || p.Link.Tool != p.Files[0].Compile.Tool {
		return append(commands, slices.Concat([]string{p.Link.Tool}, objects, p.Link.Flags()))
	}
	// Libraries must follow the sources.
	leadingArgs, trailingArgs := []string{p.Link.Tool}, sources
	for _, option := range p.Files[0].Compile.Options {
		if !strings.HasPrefix(option.Args[0], "-l") {
			leadingArgs = append(leadingArgs, option.Args...)
		}
	}
	for _, option := range p.Link.Options {
		if !strings.Contains(strings.Join(leadingArgs, " ")+" ", " "+option.String()+" ") {
			trailingArgs = append(trailingArgs, option.Args...)
		}
	}
	return [][]string{slices.Concat(leadingArgs, p.TemporaryFlags, trailingArgs)}
}
