package cmake

import (
	"io/fs"
	"regexp"
	"slices"
	"strings"
)

// An Object is a file that a build compiles. Path is relative to the build directory, and is the same for Make and
// Ninja.
type Object struct{ Path, Source string }

// Rules are the Make or Ninja rules of a build directory.
type Rules struct {
	dir          fs.FS
	isNinja      bool
	dependencies map[string][]string
	// objects maps a node to its objects: for Ninja the node itself, and for Make the objects of the target.
	objects map[string][]Object
	// makeFiles caches the build.make of each target that has been read.
	makeFiles map[string]string
	// libraries is the set of Ninja nodes that may be libraries. ninjaText is the text of build.ninja.
	libraries map[string]bool
	ninjaText string
}

const rootMakefile = "CMakeFiles/Makefile2"

// ReadRules parses the rules in the build directory dir.
func ReadRules(dir fs.FS) (*Rules, error) {
	r := &Rules{
		dir: dir, dependencies: map[string][]string{}, objects: map[string][]Object{}, makeFiles: map[string]string{},
	}
	if text, err := fs.ReadFile(dir, "build.ninja"); err == nil {
		r.isNinja, r.ninjaText, r.libraries = true, string(text), map[string]bool{}
		r.readNinja(string(text))
		return r, nil
	}
	text, err := fs.ReadFile(dir, rootMakefile)
	for _, rule := range makeRule.FindAllStringSubmatch(string(text), -1) {
		r.dependencies[rule[1]] = append(r.dependencies[rule[1]], strings.Fields(rule[2])...)
		if target, ok := strings.CutSuffix(rule[1], "/rule"); ok {
			r.dependencies[rule[1]] = []string{target + "/all"}
		}
	}
	return r, err
}

var (
	makeRule       = regexp.MustCompile(`(?m)^([^\s#:=]+) ?:(.*)$`)
	ninjaToken     = regexp.MustCompile(`(?:\$.|[^\s$:|])+|:`)
	ninjaUnescaper = strings.NewReplacer("$ ", " ", "$:", ":", "$$", "$")
)

func (r *Rules) readNinja(text string) {
	for line := range strings.Lines(text) {
		rest, ok := strings.CutPrefix(line, "build ")
		if !ok {
			continue
		}
		tokens := ninjaToken.FindAllString(rest, -1)
		colonIndex := slices.Index(tokens, ":")
		if colonIndex < 1 || colonIndex+2 >= len(tokens) {
			continue
		}
		for i, token := range tokens {
			tokens[i] = ninjaUnescaper.Replace(token)
		}
		rule := tokens[colonIndex+1]
		for _, output := range tokens[:colonIndex] {
			r.dependencies[output] = tokens[colonIndex+2:]
			r.libraries[output] = rule == "phony" || strings.Contains(rule, "_LIBRARY_LINKER_")
		}
		if strings.Contains(rule, "_COMPILER_") {
			r.objects[tokens[0]] = []Object{{tokens[0], tokens[colonIndex+2]}}
		}
	}
}

// HasTarget reports whether the rules define target.
func (r *Rules) HasTarget(target string) bool {
	_, ok := r.dependencies[target]
	return ok
}

// sortDependencies returns nodes and their transitive dependencies in topological order.
func (r *Rules) sortDependencies(nodes []string) []string {
	var sortedNodes []string
	visitedNodes := map[string]bool{}
	var visitNode func(node string)
	visitNode = func(node string) {
		if !visitedNodes[node] {
			visitedNodes[node] = true
			for _, required := range r.dependencies[node] {
				visitNode(required)
			}
			sortedNodes = append(sortedNodes, node)
		}
	}
	for _, node := range nodes {
		visitNode(node)
	}
	return sortedNodes
}

// ListObjects returns the objects of targets, or of the default target, in build order.
func (r *Rules) ListObjects(targets []string) []Object {
	if len(targets) == 0 {
		targets = []string{"all"}
	}
	var objects []Object
	for _, node := range r.sortDependencies(targets) {
		if dir, ok := strings.CutSuffix(node, ".dir/all"); ok && !r.isNinja {
			r.readTarget(dir + ".dir")
		}
		objects = append(objects, r.objects[node]...)
	}
	return objects
}

// readTarget parses the build.make in the target directory dir, and returns its text.
func (r *Rules) readTarget(dir string) string {
	if text, isCached := r.makeFiles[dir]; isCached {
		return text
	}
	text, _ := fs.ReadFile(r.dir, dir+"/build.make")
	r.makeFiles[dir] = string(text)
	visitedNodes := map[string]bool{}
	for _, rule := range makeRule.FindAllStringSubmatch(string(text), -1) {
		path, source := rule[1], strings.ReplaceAll(strings.TrimSpace(rule[2]), `\ `, " ")
		isObject := strings.HasPrefix(path, dir+"/") && strings.HasSuffix(path, ".o")
		if isObject && !visitedNodes[path] && !strings.HasPrefix(source, dir+"/flags.make") {
			visitedNodes[path], r.objects[dir+"/all"] = true, append(r.objects[dir+"/all"], Object{path, source})
		}
	}
	return string(text)
}

// ExtractTargetDir returns the directory of the target that object belongs to.
func ExtractTargetDir(object string) string {
	dir, _, _ := strings.Cut(object, ".dir/")
	return dir + ".dir"
}
