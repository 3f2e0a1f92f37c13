package repeat

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/input/git"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
)

// listReads returns the library's files that the trial or the baseline is known to have read.
func (l *layout) listReads() []string {
	var names []string
	for _, outcome := range []*probe.Outcome{l.Outcome, l.BaselineOutcome} {
		names = slices.Concat(names, outcome.Compiled, outcome.BuildFiles)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// needsLibrary reports whether the build uses the library's tracked files, or its repository.
func (l *layout) needsLibrary() bool {
	isTracked := func(name string) bool {
		entry, _ := l.Project.Library.LookupEntry(l.Probe.Revision, name)
		return entry.ID != ""
	}
	return l.Probe.Revision != "" && (l.ReadsLibrary || l.Project.IsLibraryProject() || l.mentions.tokens["git"] ||
		l.mentions.tokens["RBISECT_LIBRARY"] || slices.ContainsFunc(l.listReads(), isTracked))
}

// mayReadAnything reports whether the build system uses files of the library. The files that a build system needs at a
// revision are unknown, because it may only test that a file exists.
func (l *layout) mayReadAnything() bool {
	hasCMakeStep := slices.ContainsFunc(l.Probe.Steps, func(step probe.Step) bool { return step.CMake != nil })
	return l.needsLibrary() && !l.runsOnlyCompilers() &&
		(l.Probe.Prepare != "" || hasCMakeStep || l.BaselineOutcome.AccessUnknown || len(l.BaselineOutcome.BuildFiles) > 0)
}

func (l *layout) readLibraryFile(entry git.Entry) (project.File, error) {
	if entry.ID == "" {
		return project.File{}, nil
	}
	data, err := l.Project.Library.Read(entry.ID)
	if entry.Mode == git.Symlink {
		return project.File{Name: entry.Name, Link: string(data)}, err
	}
	return project.File{Name: entry.Name, Data: data, Executable: entry.Mode == git.Executable}, err
}

// listLibraryScripts returns the library's build scripts that the baseline read, at the probe's revision.
func (l *layout) listLibraryScripts() (scripts []project.File) {
	if l.Probe.Revision == "" || l.runsOnlyCompilers() {
		return nil
	}
	library := l.Project.Library
	for _, name := range l.BaselineOutcome.BuildFiles {
		entry, _ := library.LookupFile(l.Probe.Revision, name)
		file, _ := l.readLibraryFile(entry)
		if entry.ID == "" && l.Project.IsUntracked(name) && (project.File{Name: name}).IsBuildScript() {
			file, _ = readFile(path.Join(library.Dir, name))
		}
		file.Name = name
		if file.Data != nil && file.IsBuildScript() {
			scripts = append(scripts, file)
		}
	}
	return scripts
}

// listUntracked returns the library's untracked files that the build read or mentions. With includeUntraced, it adds
// those that an untraced step, such as --prepare, may have read.
func (l *layout) listUntracked(includeUntraced bool) []string {
	if l.Probe.Revision == "" {
		return nil
	}
	includeUntraced = includeUntraced && (l.Probe.Prepare != "" || l.BaselineOutcome.AccessUnknown)
	readPaths := l.listReads()
	untrackedFiles, _ := l.Project.ListUntracked() // the baseline has already reported any error
	return slices.DeleteFunc(slices.Sorted(maps.Keys(untrackedFiles)), func(name string) bool {
		_, isRead := slices.BinarySearch(readPaths, name)
		file := untrackedFiles[name]
		linksToRead := file.Link != "" &&
			slices.ContainsFunc(readPaths, func(read string) bool { return files.ContainsPath(name, read) })
		// reads omits large files, symbolic links and the programs that --prepare runs.
		isMentioned := (file.Large || file.Link != "") && l.mentions.isMentionedInput(path.Base(name)) ||
			strings.Contains(l.Probe.Prepare, name)
		isNeeded := isRead || linksToRead || isMentioned || includeUntraced && project.IsBuildInput(name)
		if file.Mode.IsDir() || !isNeeded {
			return true
		}
		entry, _ := l.Project.Library.LookupFile(l.Probe.Revision, name)
		inRepro := slices.ContainsFunc(l.Project.Repro(l.Probe.Repro), func(file project.File) bool {
			return path.Join(l.Project.ReproDir, file.Name) == path.Join(l.Project.Library.Dir, name)
		})
		return entry.ID != "" || inRepro
	})
}
