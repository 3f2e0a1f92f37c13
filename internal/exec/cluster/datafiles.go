package cluster

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
)

// A working tree may contain private files and credentials. So a worker initially receives an empty placeholder for
// each untracked file and each data file of the repro. If a build reads one, the run sends the content and resubmits
// the probe.

func (e *Executor) listSendableFiles() map[string]bool {
	e.uploadMu.Lock()
	defer e.uploadMu.Unlock()
	return maps.Clone(e.sendableFiles)
}

// allowFiles adds dataFiles, which a build of p has read, to e.sendableFiles. It reports whether one of them is missing
// from sentFiles, the set with which the build was submitted.
func (e *Executor) allowFiles(p probe.Probe, dataFiles []string, sentFiles map[string]bool) (wasMissing bool) {
	e.uploadMu.Lock()
	defer e.uploadMu.Unlock()
	for _, file := range dataFiles {
		path := e.toOriginalPath(file)
		if sentFiles[path] || !e.isDataFile(p, path) {
			continue
		}
		wasMissing = true
		if !e.sendableFiles[path] {
			e.sendableFiles[path], e.projectHash = true, ""
			clear(e.repros)
		}
	}
	return wasMissing
}

func (e *Executor) toOriginalPath(file string) string {
	if name, inLibrary := strings.CutPrefix(file, probe.LibraryDir); inLibrary && e.project.Library != nil {
		return filepath.Join(e.project.Library.Dir, name)
	}
	return filepath.Join(e.project.ReproDir, strings.TrimPrefix(file, probe.ReproDir))
}

// isDataFile reports whether path is an untracked file or a file of p's repro. It prevents a worker from requesting any
// other path.
func (e *Executor) isDataFile(p probe.Probe, path string) bool {
	_, isUntracked := e.toUntrackedName(path)
	return isUntracked || slices.ContainsFunc(e.project.Repro(p.Repro), func(file project.File) bool {
		return filepath.Join(e.project.ReproDir, file.Name) == path
	})
}

func (e *Executor) toUntrackedName(path string) (name string, isUntracked bool) {
	if e.project.Library == nil {
		return "", false
	}
	name, _ = filepath.Rel(e.project.Library.Dir, path)
	untrackedFiles, _ := e.project.ListUntracked() // CreateSnapshot has already returned any error
	file, isListed := untrackedFiles[name]
	return name, isListed && file.Mode.IsRegular()
}

func (e *Executor) listSendableUntracked() (names []string) {
	for path := range e.sendableFiles {
		if name, isUntracked := e.toUntrackedName(path); isUntracked {
			names = append(names, name)
		}
	}
	return names
}

// withholdFiles returns a copy of reproFiles without the content of the data files that no build has read.
func (e *Executor) withholdFiles(reproFiles []project.File) []project.File {
	reproFiles = slices.Clone(reproFiles)
	for index, file := range reproFiles {
		if file.IsSentOnDemand() && !e.sendableFiles[filepath.Join(e.project.ReproDir, file.Name)] {
			reproFiles[index].Data, reproFiles[index].Withheld = nil, true
		}
	}
	return reproFiles
}

// checkFilters marks outcome as untestable if the build read a file that needs a git filter, such as LFS. A worker has
// only the unfiltered blob.
func (e *Executor) checkFilters(p probe.Probe, outcome *probe.Outcome) error {
	if p.Revision == "" {
		return nil
	}
	name, err := e.project.Library.FindFiltered(p.Revision, slices.Concat(outcome.Compiled, outcome.BuildFiles))
	if name != "" {
		outcome.Untestable = "the build reads " + name + ", which needs a git filter that the cluster's workers lack"
		outcome.Hint = "run it on this machine, without --cluster"
	}
	return err
}
