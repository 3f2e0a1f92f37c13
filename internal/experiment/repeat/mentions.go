package repeat

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/rbisect/rbisect/internal/input/project"
)

// A mentionIndex contains the names that occur in commands and files. An outcome does not list the files that a build
// read outside the library, so these names determine which siblings of the repro it needs.
type mentionIndex struct {
	// names contains each component of every path-like token, and parentNames the components that follow "../".
	names, parentNames map[string]bool
	// tokens contains every token of the commands and build scripts.
	tokens map[string]bool
	// parentDepth is the largest number of ".." components in one path.
	parentDepth int
	// searchesParent is true if a parent directory is on a search path, so that any name may resolve there.
	searchesParent bool
}

var (
	pathPattern = regexp.MustCompile(`[\pL\d_.+@/-]+`)
	pathFlag    = regexp.MustCompile(`^(-[IL]|@)`)
)

func newMentionIndex() *mentionIndex {
	return &mentionIndex{names: map[string]bool{}, parentNames: map[string]bool{}, tokens: map[string]bool{}}
}

// addSource indexes a file's text. It skips binary and large files, which are data or preprocessed code.
func (m *mentionIndex) addSource(text []byte, isCommand bool) {
	if len(text) < 1<<20 && !bytes.Contains(text, []byte{0}) {
		m.add(string(text), isCommand)
	}
}

func (m *mentionIndex) add(text string, isCommand bool) {
	for _, token := range pathPattern.FindAllString(text, -1) {
		if !isCommand && !strings.ContainsAny(token, "./") {
			continue
		}
		parts, parentDepth := strings.Split(strings.TrimRight(pathFlag.ReplaceAllString(token, ""), "/"), "/"), 0
		for i, part := range parts {
			m.names[part] = true
			if isCommand {
				m.tokens[part] = true
			}
			if part == ".." && (isCommand || len(parts) > 1) {
				parentDepth++
			} else if i > 0 && parts[i-1] == ".." {
				m.parentNames[part] = true
			}
		}
		m.parentDepth = max(m.parentDepth, parentDepth)
		m.searchesParent = m.searchesParent || isCommand && parts[len(parts)-1] == ".."
	}
}

var libraryName = regexp.MustCompile(`^lib(.+)\.(a|so[.\d]*)$`)

// isMentionedInput reports whether the file name is mentioned, and is a source file or a linker input.
func (m *mentionIndex) isMentionedInput(name string) bool {
	if match := libraryName.FindStringSubmatch(name); match != nil {
		return m.names[name] || m.tokens["-l"+match[1]]
	}
	return m.tokens[name] || m.names[name] && project.IsBuildInput(name)
}
