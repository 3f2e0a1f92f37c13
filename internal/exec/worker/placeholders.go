package worker

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/probe"
)

// placeholders translates between the placeholders of package probe and the paths of one trial.
type placeholders struct {
	toPaths *strings.Replacer
	// directories is sorted so that a directory comes before any that contains it.
	directories []namedDirectory
}

type namedDirectory struct{ placeholder, path string }

func (w *workspace) newPlaceholders() placeholders {
	proj, prefix := w.config.Project, w.view.prefix()
	directories := []namedDirectory{
		{probe.BuildDir, w.buildPath()}, {probe.ReproDir, prefix + proj.ReproDir}, {probe.MirrorDir, prefix},
		{probe.ScratchDir, w.view.scratchDir}, {probe.WrapperDir, string(w.wrappers)},
	}
	if proj.Library != nil {
		directories = append(directories, namedDirectory{probe.LibraryDir, prefix + proj.Library.Dir})
	}
	toolchainDir := w.toolchain.Root
	if strings.Count(toolchainDir, "/") > 1 {
		directories, toolchainDir = append(directories, namedDirectory{probe.ToolchainDir, toolchainDir}), probe.ToolchainDir
	}
	var pairs []string
	for _, dir := range directories {
		pairs = append(pairs, dir.placeholder, dir.path)
	}

	directories = append(directories, namedDirectory{toolchainDir, w.wrappers.ROCm()})
	for _, mapping := range proj.NewMirror("").Mappings { // the user may reach the project through a symbolic link
		isMapped := func(dir namedDirectory) bool { return dir.path == mapping.Copy }
		if index := slices.IndexFunc(directories, isMapped); w.view.inPlace && index >= 0 {
			directories = append(directories, namedDirectory{directories[index].placeholder, mapping.Original})
		}
	}
	directories = slices.DeleteFunc(directories, func(dir namedDirectory) bool { return len(dir.path) <= 1 })
	slices.SortStableFunc(directories, func(a, b namedDirectory) int { return cmp.Compare(len(b.path), len(a.path)) })
	return placeholders{strings.NewReplacer(pairs...), directories}
}

// expandText replaces the placeholders in text with the trial's paths.
func (p placeholders) expandText(text string) string { return p.toPaths.Replace(text) }

// pathStart matches text, which may be JSON, after which an absolute path can begin: a separator, an option such as -I,
// or an escape sequence. After any other text, a slash continues a longer path.
var pathStart = regexp.MustCompile(`(^|[^\w./+~})-]|//|(^|[^\w./+~-])-[A-Za-z-]*|\\[nrt]|\\u00\w\w|\[[\d;]*[mK])$`)

var nameStart = regexp.MustCompile(`^([\w+~-]|\.\w)`)

// replaceDirectories replaces each path in text that starts with one of directories.
func replaceDirectories(text string, directories []namedDirectory) string {
	const maxLookBehind = 40
	for _, dir := range directories {
		var output strings.Builder
		copyOffset := 0
		for searchOffset := 0; ; {
			offset := strings.Index(text[searchOffset:], dir.path)
			if offset < 0 {
				break
			}
			start := searchOffset + offset
			searchOffset = start + len(dir.path)
			if pathStart.MatchString(text[max(0, start-maxLookBehind):start]) && !nameStart.MatchString(text[searchOffset:]) {
				output.WriteString(text[copyOffset:start] + dir.placeholder)
				copyOffset = searchOffset
			}
		}
		if copyOffset > 0 {
			text = output.String() + text[copyOffset:]
		}
	}
	return text
}

// replacePaths returns a copy of outcome with placeholders for the trial's directories. It round-trips through JSON to
// cover every field.
func (p placeholders) replacePaths(outcome *probe.Outcome) (*probe.Outcome, error) {
	data, err := json.Marshal(outcome)
	if err != nil {
		return nil, err
	}
	escapedDirs := slices.Clone(p.directories)
	for index, dir := range escapedDirs {
		quotedPath, _ := json.Marshal(dir.path)
		escapedDirs[index].path = string(bytes.Trim(quotedPath, `"`))
	}
	portableOutcome := &probe.Outcome{Reads: outcome.Reads}
	return portableOutcome, json.Unmarshal([]byte(replaceDirectories(string(data), escapedDirs)), portableOutcome)
}
