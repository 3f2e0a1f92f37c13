package issue

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/compiler/llvm"
)

// A command is one simple shell command. Its args retain their shell quoting.
type command struct {
	assignments, args []string
	redirects         []string
	// isPiped is true if the next command reads this command's stdout.
	isPiped bool
	// text is the here-document or the argument of echo, and outputFile is the file that text is redirected to.
	text, outputFile string

	output string
	// postIndex is the index of the containing post, and index is the command's index in the thread.
	postIndex, index int
}

func (c command) String() string {
	return strings.Join(slices.Concat(c.assignments, c.args, c.redirects), " ")
}

func (c command) program() string { return path.Base(c.args[0]) }

func (c command) compiler() llvm.Command {
	tool, _ := llvm.ParseToolName(c.args[0])
	return llvm.Command{Tool: tool, Args: c.args[1:]}
}

func (c command) isCompiler() bool {
	return c.compiler().Tool != "" || slices.Contains([]string{"julia", "gcc", "g++"}, c.program())
}

func (c command) isBuildSystem() bool {
	return slices.Contains([]string{"cmake", "make", "ninja"}, c.program())
}

func (c command) echoesStatus() bool {
	return c.args[0] == "echo" && len(c.args) == 2 && strings.Trim(c.args[1], `"`) == "$?"
}

// listSources returns the source files that c passes to a compiler.
func (c command) listSources() []string {
	if !c.isCompiler() {
		return nil
	}
	inputs := c.compiler().Inputs()
	for _, redirect := range c.redirects {
		if file, ok := strings.CutPrefix(redirect, "<"); ok {
			inputs = append(inputs, file)
		}
	}
	for i, input := range inputs {
		inputs[i] = strings.Trim(input, `"'`)
	}
	return slices.DeleteFunc(inputs, func(input string) bool { return !llvm.IsSource(input) && path.Ext(input) != ".jl" })
}

var fileLike = regexp.MustCompile(`\.[A-Za-z]|[$*]`)

// compilesFile reports whether c is a compiler command with an input file. It is false for "clang -v" and for its
// output, "clang version 19.1.0".
func (c command) compilesFile() bool {
	readsFile := slices.ContainsFunc(c.redirects, func(redirect string) bool { return redirect[0] == '<' })
	return c.isCompiler() && (readsFile || slices.ContainsFunc(c.compiler().Inputs(), fileLike.MatchString))
}

// listOutputs returns the files that c writes.
func (c command) listOutputs() []string {
	var outputs []string
	for _, redirect := range c.redirects {
		if file, ok := strings.CutPrefix(redirect, ">"); ok {
			outputs = append(outputs, file)
		}
	}
	compiler, suffixes := c.compiler(), []string{".o", ".s"}
	switch {
	case !c.isCompiler():
	case compiler.Output() != "":
		return append(outputs, compiler.Output())
	case compiler.Has("-emit-llvm") || compiler.Tool == "llvm-as" || compiler.Tool == "llvm-dis":
		suffixes = []string{".ll", ".bc"}
	case compiler.RunsLinker() || compiler.Tool == "" && !compiler.Has("-c", "-S"):
		return append(outputs, "a.out")
	}
	for _, source := range c.listSources() {
		for _, suffix := range suffixes {
			if file := strings.TrimSuffix(path.Base(source), path.Ext(source)) + suffix; file != path.Base(source) {
				outputs = append(outputs, file)
			}
		}
	}
	return outputs
}

// listInputSources returns the sources that commands read, excluding the outputs of earlier commands.
func listInputSources(commands []command) (inputs []string) {
	var generatedFiles []string
	for _, c := range commands {
		isMade := func(source string) bool { return slices.Contains(generatedFiles, source) }
		inputs = append(inputs, slices.DeleteFunc(c.listSources(), isMade)...)
		generatedFiles = append(generatedFiles, c.listOutputs()...)
	}
	return inputs
}

// readsFile reports whether c reads file, which is the output of another command.
func (c command) readsFile(file string) bool {
	name := path.Base(file)
	library := "-l" + strings.TrimPrefix(strings.TrimSuffix(name, path.Ext(name)), "lib")
	args := slices.Concat(c.compiler().WithoutFlags("-o").Args, c.redirects)
	return file != "-" && file != "/dev/null" && slices.ContainsFunc(args, func(arg string) bool {
		isMatch, _ := path.Match(path.Base(arg[strings.LastIndexAny(arg, "=<")+1:]), name)
		return isMatch && arg[0] != '>' || arg == library
	})
}

// isSubsetOf reports whether other runs the same program as c and has all of c's arguments.
func (c command) isSubsetOf(other command) bool {
	isUnique := func(arg string) bool { return !slices.Contains(other.args, arg) }
	return c.program() == other.program() && !slices.ContainsFunc(c.args[1:], isUnique)
}

// isPlausible distinguishes a command in prose from a sentence that starts with a compiler's name.
func (c command) isPlausible() bool {
	if strings.HasPrefix(c.args[0], "./") && !c.isCompiler() {
		return !isFileName(c.args[0])
	}
	isPlainToken := func(input string) bool { return !strings.ContainsAny(input, "./") }
	return c.isCompiler() && len(c.args)+len(c.redirects) > 1 && !slices.ContainsFunc(c.compiler().Inputs(), isPlainToken)
}
