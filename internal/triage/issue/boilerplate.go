package issue

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/probe"
)

// This file adds the boilerplate that reporters omit from a snippet or a command.

var (
	usesHIP     = regexp.MustCompile(`\b(__global__|__device__|threadIdx|blockIdx|hip[A-Z]\w+\()`)
	hasPreamble = regexp.MustCompile(`#\s*(include\s*("|<(hip|roc|ck)\w*[/_])|define\s+__(global|device)__)|^# \d+ "`)
)

func (d *Draft) addAssumption(note string) {
	if !slices.Contains(d.Assumptions, note) {
		d.Assumptions = append(d.Assumptions, note)
	}
}

// addHIPInclude prepends hip_runtime.h to each source that uses HIP and has no include that could provide that header.
func (e *extractor) addHIPInclude() {
	lacksHeaders := func(c command) bool { return c.isCompiler() && c.compiler().Has("-nogpuinc", "-nocudainc", "-cc1") }
	for _, name := range slices.Sorted(maps.Keys(e.Files)) {
		text := e.Files[name]
		isSource := slices.Contains([]string{".hip", ".cpp", ".cc", ".cxx"}, path.Ext(name))
		if isSource && usesHIP.MatchString(text) && !hasPreamble.MatchString(text) &&
			!slices.ContainsFunc(e.commands, lacksHeaders) {
			e.Files[name] = "#include <hip/hip_runtime.h>\n#line 1\n" + text
			e.addAssumption(fmt.Sprintf("#include <hip/hip_runtime.h> was added to %s.", name))
		}
	}
}

// addMain appends an empty main to the only source of a command that links. The reporter's build failed before the link
// step, so the source may lack one.
func (e *extractor) addMain() {
	mentionsMain := func(p probe.Problem) bool { return strings.Contains(p.Message, "main") }
	// If the reporter ran the program, it defined main, so an empty main would change its behavior.
	if e.hasProgramRun() || e.Symptom == WrongResult ||
		slices.ContainsFunc(e.listCode(), hasMain.MatchString) || slices.ContainsFunc(e.Reported, mentionsMain) {
		return
	}
	for _, c := range e.commands {
		compiler, sources := c.compiler(), c.listSources()
		if !compiler.RunsLinker() || len(sources) != 1 || compiler.Has("-shared", "-r", "-nostdlib") {
			continue
		}
		name := toLocalName(sources[0])
		if text := e.Files[name]; text != "" && isCFamily(path.Ext(name)) && path.Ext(name) != ".cl" {
			e.Files[name] = strings.TrimRight(text, "\n") + "\nint main() { return 0; }\n"
			e.addAssumption(fmt.Sprintf("An empty main was added to %s, so that it links.", name))
			return
		}
	}
}

// addRun sets b.run to b's executable if the symptom is WrongResult and the report contains no run command.
func (e *extractor) addRun(b *build) {
	finalStep := b.lastStep()
	if e.Symptom != WrongResult || e.hasProgramRun() || len(b.run.args) > 0 || !finalStep.isCompiler() {
		return
	}
	if outputs := finalStep.listOutputs(); len(outputs) == 1 &&
		(finalStep.compiler().RunsLinker() || outputs[0] == "a.out") {
		b.run = command{args: []string{"./" + outputs[0]}}
	}
}

// forceTextOutput adds -S to an opt command that would write bitcode to stdout. On a terminal, opt prints a warning
// instead of the bitcode.
func forceTextOutput(c command) command {
	compiler := c.compiler()
	isRedirected := slices.ContainsFunc(c.redirects, func(redirect string) bool { return redirect[0] == '>' })
	if compiler.Tool == llvm.Opt && !c.isPiped && !isRedirected &&
		cmp.Or(compiler.Output(), "-") == "-" && !compiler.Has("-S", "--S", "-disable-output", "--disable-output") {
		c.args = append(slices.Clone(c.args), "-S")
	}
	return c
}
