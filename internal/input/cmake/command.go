package cmake

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/shell"
)

// A BuildRequest selects the objects to build.
type BuildRequest struct {
	Objects []string
	Jobs    int
	// RulesFile is the path to which the caller writes the rules that GenerateCommand returns.
	RulesFile string
	// WithLibraries builds the libraries that the requested targets link before any code generator runs, as the rules
	// of CMake do. Few code generators require those libraries.
	WithLibraries bool
}

// GenerateCommand returns a command that builds only the objects in request and their generated inputs. The caller
// writes rules to request.RulesFile, and runs the command in the build directory.
func (r *Rules) GenerateCommand(request BuildRequest) (args []string, rules string) {
	objects, jobs, file := request.Objects, request.Jobs, request.RulesFile
	if r.isNinja {
		rules = r.ninjaText
		if !request.WithLibraries {
			rules = r.removeLibraryDependencies()
		}
		return append([]string{"ninja", "-f", file, "-k", "0", "-j", fmt.Sprint(jobs)}, objects...), rules
	}
	var dirs []string
	byDir := map[string][]string{}
	for _, object := range objects {
		dir := ExtractTargetDir(object)
		if len(byDir[dir]) == 0 {
			dirs = append(dirs, dir)
		}
		byDir[dir] = append(byDir[dir], object)
	}
	var text strings.Builder
	writeRecipe := func(rules string, goals ...string) {
		args := shell.JoinArgs(append([]string{rules}, goals...))
		fmt.Fprintf(&text, "\t@$(MAKE) -s -f %s\n", strings.ReplaceAll(args, "$", "$$"))
	}
	text.WriteString("generated:\n")
	r.writeGenerators(dirs, request.WithLibraries, writeRecipe)
	for i, dir := range dirs {
		fmt.Fprintf(&text, "objects: target%d\ntarget%[1]d: generated\n", i)
		writeRecipe(dir+"/build.make", dir+"/depend")
		writeRecipe(dir+"/build.make", byDir[dir]...)
	}
	return []string{"make", "-s", "--keep-going", "-j", fmt.Sprint(jobs), "-f", file, "objects"}, text.String()
}

// writeGenerators writes the recipes for the generated files of all dependencies of the targets in dirs. The rules of
// CMake would first build every linked library. These recipes build only custom targets and executables, since an
// executable that a target depends on is a code generator.
func (r *Rules) writeGenerators(dirs []string, withLibraries bool, writeRecipe func(rules string, goals ...string)) {
	var requiredNodes []string
	for _, dir := range dirs {
		requiredNodes = append(requiredNodes, r.dependencies[dir+"/all"]...)
	}
	for _, node := range r.sortDependencies(requiredNodes) {
		dir := strings.TrimSuffix(node, "/all")
		switch text := r.readTarget(dir); {
		case withLibraries || len(r.objects[node]) == 0 || executableLinkPattern.MatchString(text):
			writeRecipe(rootMakefile, node)
		case strings.Contains(text, "\n"+dir+"/depend: "):
			writeRecipe(dir+"/build.make", dir+"/depend")
		}
	}
}

var executableLinkPattern = regexp.MustCompile(`"Linking \w+ executable `)

// removeLibraryDependencies returns the Ninja rules without the order-only dependencies of custom commands on the
// libraries that their targets link. A command that lists a library as an input still depends on it.
func (r *Rules) removeLibraryDependencies() string {
	var text strings.Builder
	for line := range strings.Lines(r.ninjaText) {
		head, orderOnly, found := strings.Cut(line, " || ")
		if !found || !strings.HasPrefix(line, "build ") || !strings.Contains(head, ": CUSTOM_COMMAND") {
			text.WriteString(line)
			continue
		}
		text.WriteString(head + " ||")
		for _, token := range ninjaToken.FindAllString(orderOnly, -1) {
			for _, node := range r.replaceLibraryNode(ninjaUnescaper.Replace(token)) {
				text.WriteString(" " + ninjaEscaper.Replace(node))
			}
		}
		text.WriteString("\n")
	}
	return text.String()
}

var ninjaEscaper = strings.NewReplacer(" ", "$ ", ":", "$:", "$", "$$")

// replaceLibraryNode returns the nodes for the generated files of a library node. It returns any other node unchanged.
func (r *Rules) replaceLibraryNode(node string) []string {
	dependencies := r.dependencies[node]
	// The first input of a library is an object. An object library is a phony node with only objects as inputs.
	if len(dependencies) == 0 || len(r.objects[dependencies[0]]) == 0 || !r.libraries[node] {
		return []string{node}
	}
	return slices.DeleteFunc(slices.Clone(r.dependencies[dependencies[0]]), func(dependency string) bool {
		return !strings.HasPrefix(dependency, "cmake_object_order_depends_target_")
	})
}
