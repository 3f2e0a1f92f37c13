package llvm

import (
	"bytes"
	"hash/maphash"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// A Module is a summary of textual IR, read line by line. It stores no function bodies, to limit its size.
type Module struct {
	// Construct is a substring, such as " asm ", to search for in each function body. See FindConstructUsers.
	Construct string

	functions       map[string]*function
	functionNames   []string
	currentFunction *function
	buffer          []byte // a buffer for the line being read
	// A slice must keep the bodies of aliased functions, and the declarations of referenced ones.
	aliasedFunctions, referencedGlobals FunctionSet
}

type function struct {
	usedGlobals  FunctionSet
	hasConstruct bool         // the body contains Module.Construct
	sum          maphash.Hash // the hash of the function body
}

// A FunctionSet holds the mangled names of functions.
type FunctionSet map[string]bool

var hashSeed = maphash.MakeSeed()

// ReadLine parses the next line of the IR.
func (m *Module) ReadLine(line []byte) {
	if m.functions == nil {
		m.functions, m.aliasedFunctions, m.referencedGlobals = map[string]*function{}, FunctionSet{}, FunctionSet{}
	}
	if name := parseDefinitionName(line); name != "" {
		m.currentFunction = &function{usedGlobals: FunctionSet{}}
		m.currentFunction.sum.SetSeed(hashSeed)
		m.functions[name], m.functionNames = m.currentFunction, append(m.functionNames, name)
	}
	switch {
	case m.currentFunction == nil && (bytes.Contains(line, []byte(" alias ")) || bytes.Contains(line, []byte(" ifunc "))):
		addGlobals(m.aliasedFunctions, line)
	case m.currentFunction == nil:
		addGlobals(m.referencedGlobals, line)
	case string(line) == "}":
		m.currentFunction = nil
	default:
		addGlobals(m.currentFunction.usedGlobals, line)
		m.currentFunction.hasConstruct = m.currentFunction.hasConstruct || m.Construct != "" &&
			bytes.Contains(line, []byte(m.Construct))
		m.buffer = appendUnnumbered(m.buffer[:0], line)
		_, _ = m.currentFunction.sum.Write(m.buffer)
	}
}

func addGlobals(names FunctionSet, line []byte) {
	for {
		_, suffix, found := bytes.Cut(line, []byte("@"))
		if !found {
			return
		}
		end := bytes.IndexAny(suffix, " (),]}")
		if quoted, ok := bytes.CutPrefix(suffix, []byte(`"`)); ok {
			suffix, end = quoted, bytes.IndexByte(quoted, '"')
		}
		if end < 0 {
			end = len(suffix)
		}
		if !names[string(suffix[:end])] {
			names[string(suffix[:end])] = true
		}
		line = suffix[end:]
	}
}

// appendUnnumbered appends line to buffer without its metadata and attribute group numbers, which change whenever
// another function changes.
func appendUnnumbered(buffer, line []byte) []byte {
	if bytes.IndexByte(line, '!') < 0 && bytes.IndexByte(line, '#') < 0 {
		return append(buffer, line...)
	}
	for i := 0; i < len(line); i++ {
		buffer = append(buffer, line[i])
		if line[i] == '!' || line[i] == '#' {
			for i+1 < len(line) && '0' <= line[i+1] && line[i+1] <= '9' {
				i++
			}
		}
	}
	return buffer
}

// Size returns the number of functions that have a body.
func (m *Module) Size() int { return len(m.functionNames) }

// HasDefinition reports whether the function name has a body.
func (m *Module) HasDefinition(name string) bool { return m.functions[name] != nil }

// FindConstructUsers returns the functions that contain m.Construct.
func (m *Module) FindConstructUsers() []string {
	return slices.DeleteFunc(slices.Clone(m.functionNames),
		func(name string) bool { return !m.functions[name].hasConstruct })
}

// ListChanged returns the functions that differ between m and other, or that only one of them defines.
func (m *Module) ListChanged(other *Module) []string {
	changedNames := slices.DeleteFunc(slices.Clone(m.functionNames), func(name string) bool {
		return other.HasDefinition(name) && other.functions[name].sum.Sum64() == m.functions[name].sum.Sum64()
	})
	return append(changedNames, slices.DeleteFunc(slices.Clone(other.functionNames), m.HasDefinition)...)
}

// WithCallers returns the named functions and their direct and indirect callers.
func (m *Module) WithCallers(names ...string) FunctionSet {
	callers := m.indexCallers()
	return m.computeClosure(names, func(name string) FunctionSet { return callers[name] })
}

// ComputeDepths returns the call depth of each function in set, counted from the functions that have no caller in set.
// It omits the functions that are reachable only from a cycle.
func (m *Module) ComputeDepths(set FunctionSet) map[string]int {
	callers, depths := m.indexCallers(), map[string]int{}
	var queue []string
	for name := range set {
		if !slices.ContainsFunc(slices.Collect(maps.Keys(callers[name])), func(caller string) bool {
			return set[caller] && caller != name
		}) {
			queue, depths[name] = append(queue, name), 0
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		for callee := range m.functions[queue[0]].usedGlobals {
			if _, isVisited := depths[callee]; set[callee] && !isVisited {
				queue, depths[callee] = append(queue, callee), depths[queue[0]]+1
			}
		}
	}
	return depths
}

// indexCallers maps each global name to the functions that reference it.
func (m *Module) indexCallers() map[string]FunctionSet {
	callers := map[string]FunctionSet{}
	for caller, f := range m.functions {
		for callee := range f.usedGlobals {
			if callers[callee] == nil {
				callers[callee] = FunctionSet{}
			}
			callers[callee][caller] = true
		}
	}
	return callers
}

// WithCallees returns the named functions and their direct and indirect callees.
func (m *Module) WithCallees(names ...string) FunctionSet {
	return m.computeClosure(names, func(name string) FunctionSet { return m.functions[name].usedGlobals })
}

// WithHelpers returns set plus its small callees and everything that they call. A callee is small if it and its
// transitive callees number at most maxSize.
func (m *Module) WithHelpers(set FunctionSet, maxSize int) FunctionSet {
	extendedSet := maps.Clone(set)
	for name := range set {
		for callee := range m.functions[name].usedGlobals {
			if extendedSet[callee] {
				continue
			}
			if reachableSet := m.WithCallees(callee); len(reachableSet) <= maxSize {
				maps.Copy(extendedSet, reachableSet)
			}
		}
	}
	return extendedSet
}

func (m *Module) computeClosure(names []string, listNeighbors func(string) FunctionSet) FunctionSet {
	reachableSet := FunctionSet{}
	for queue := slices.Clone(names); len(queue) > 0; queue = queue[1:] {
		if name := queue[0]; !reachableSet[name] && m.HasDefinition(name) {
			reachableSet[name], queue = true, slices.AppendSeq(queue, maps.Keys(listNeighbors(name)))
		}
	}
	return reachableSet
}

// NewSliceWriter returns a function that takes each line of the module, and writes the module to out with only the
// bodies of the functions in retainedSet. Unlike llvm-extract, it preserves their linkage, which affects the optimizer.
func (m *Module) NewSliceWriter(retainedSet FunctionSet, out *bytes.Buffer) func(line []byte) {
	requiredGlobals := maps.Clone(m.referencedGlobals)
	for name, f := range m.functions {
		if retainedSet[name] || m.aliasedFunctions[name] {
			maps.Copy(requiredGlobals, f.usedGlobals)
		}
	}
	isSkippingBody := false
	return func(line []byte) {
		name := parseDefinitionName(line)
		switch {
		case name != "" && !retainedSet[name] && !m.aliasedFunctions[name]:
			isSkippingBody = true
			if requiredGlobals[name] {
				out.WriteString(convertToDeclaration(string(line)) + "\n")
			}
		case isSkippingBody:
			isSkippingBody = string(line) != "}"
		case len(line) > 0 && line[0] != ';':
			out.Write(line)
			out.WriteByte('\n')
		}
	}
}

var (
	definePrefix = regexp.MustCompile(
		`^define ((private|internal|available_externally|linkonce|weak|linkonce_odr|weak_odr) )?`)
	attributePattern = regexp.MustCompile(` addrspace\(\d+\)| #\d+`)
)

// convertToDeclaration converts the first line of a function definition to a declaration.
func convertToDeclaration(definition string) string {
	end, depth, quoted := strings.IndexByte(definition, '@'), 0, false
	for ; end < len(definition)-1; end++ {
		if c := definition[end]; c == '"' {
			quoted = !quoted
		} else if c == '(' && !quoted {
			depth++
		} else if c == ')' && !quoted {
			depth--
			if depth == 0 {
				break
			}
		}
	}
	prototype, suffix := definition[:end+1], definition[end+1:]
	return definePrefix.ReplaceAllString(prototype, "declare ") +
		strings.Join(attributePattern.FindAllString(suffix, 2), "")
}

var attachmentPattern = regexp.MustCompile(` #\d+|,? ![\w.]+ !\d+`)

// NewExtractor returns a function that takes each line of a module, and writes the functions in names to out, without
// their attribute groups and metadata.
func NewExtractor(names []string, out *bytes.Buffer) func(line []byte) {
	isInFunction := false
	return func(line []byte) {
		isInFunction = isInFunction || slices.Contains(names, parseDefinitionName(line))
		if isInFunction {
			out.Write(appendUnnumbered(nil, attachmentPattern.ReplaceAll(line, nil)))
			out.WriteByte('\n')
			isInFunction = string(line) != "}"
		}
	}
}

var localName = regexp.MustCompile(`%[\w.$-]+|^[\w.$-]+:.*`)

// HasSameInstructions reports whether the function bodies a and b differ only in the names of values and blocks.
func HasSameInstructions(a, b string) bool {
	return slices.EqualFunc(strings.Split(a, "\n"), strings.Split(b, "\n"), func(x, y string) bool {
		return localName.ReplaceAllString(x, "") == localName.ReplaceAllString(y, "")
	})
}
