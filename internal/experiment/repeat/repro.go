package repeat

import (
	"bytes"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/rbisect/rbisect/internal/input/project"
)

// A reproState compares a version of the repro with the user's directory.
type reproState struct {
	// onDisk has a key for each file that has the same content in the directory. The value is true if the mode matches
	// too.
	onDisk   map[string]bool
	mentions *mentionIndex
}

func (l *layout) getReproState() reproState {
	return l.History.getRepro(l.Probe.Repro, func() reproState {
		state := reproState{onDisk: map[string]bool{}, mentions: newMentionIndex()}
		for _, file := range l.Project.Repro(l.Probe.Repro) {
			state.mentions.addSource(file.Data, file.IsBuildScript())
			fullPath := filepath.Join(l.Project.OriginalReproDir, file.Name)
			info, err := os.Lstat(fullPath)
			if l.needsUserSuppliedFiles() {
				state.onDisk[file.Name] = !file.Executable
			} else if target, _ := os.Readlink(fullPath); err != nil || l.Untrusted || target != file.Link {
				continue
			} else if target != "" {
				state.onDisk[file.Name] = true
			} else if data, _ := os.ReadFile(fullPath); bytes.Equal(data, file.Data) {
				state.onDisk[file.Name] = !file.Executable || info.Mode()&0o100 != 0
			}
		}
		return state
	})
}

// needsUserSuppliedFiles reports whether the repro is not on disk, so that the user must supply its files in the
// working directory.
func (l *layout) needsUserSuppliedFiles() bool { return l.Untrusted && !l.Saved.IsEnabled() }

// rewritePaths returns the repro's file with its paths redirected as in a trial, and whether any path changed.
func (l *layout) rewritePaths(file project.File) (_ project.File, isChanged bool) {
	rewrittenFile := file
	if file.Link != "" {
		rewrittenFile.Link = l.expandPaths(file.Link)
	} else if file.IsBuildScript() {
		rewrittenFile.Data = []byte(l.expandPaths(l.mirror.StripCompilerPaths(string(file.Data))))
	}
	return rewrittenFile, rewrittenFile.Link != file.Link || !bytes.Equal(rewrittenFile.Data, file.Data)
}

// copyRepro copies the repro's files from the user's directory, and writes those that the directory lacks.
func (w *sourceWriter) copyRepro() {
	to, state := w.mapPath(w.Project.ReproDir), w.getReproState()
	var copiedPaths, executablePaths, products []string
	var filesToWrite []project.File
	for _, file := range w.Project.Repro(w.Probe.Repro) {
		sameMode, onDisk := state.onDisk[file.Name]
		if rewrittenFile, isChanged := w.rewritePaths(file); isChanged || !onDisk {
			filesToWrite = append(filesToWrite, rewrittenFile)
		} else {
			copiedPaths = append(copiedPaths, file.Name)
			if !sameMode {
				executablePaths = append(executablePaths, path.Join(to, file.Name))
			}
		}
		if isProduct(file) {
			products = append(products, path.Join(to, file.Name))
		}
	}
	switch names, coversAll := findCoveringPaths(w.Project.OriginalReproDir, ".", copiedPaths); {
	case w.needsUserSuppliedFiles() || coversAll && !w.Project.SharesDirectory:
		w.script.makeDirectory(path.Dir(to))
		w.script.addCommand("cp", "-R", w.getOriginalReproDir(), to)
		w.script.directories[to] = true
	default:
		w.script.copyFiles(w.Project.OriginalReproDir, names, to)
	}
	w.script.makeDirectory(to)
	w.script.writeFiles(to, filesToWrite)
	if len(executablePaths) > 0 {
		w.script.addCommand(append([]string{"chmod", "+x"}, executablePaths...)...)
	}
	w.markStale(products)
}

func isProduct(file project.File) bool {
	return project.IsBuildArtifact(file.Data) || path.Ext(file.Name) == ".s"
}

// markStale sets an old modification time on the build artifacts at products, so that make rebuilds them.
func (w *sourceWriter) markStale(products []string) {
	if len(products) > 0 && !w.runsOnlyCompilers() {
		w.script.addCommand(append([]string{"touch", "-h", "-t", "200101010000"}, products...)...)
	}
}

// findCoveringPaths returns the fewest paths under root/dir that contain exactly files, and whether root/dir contains
// no other file.
func findCoveringPaths(root, dir string, files []string) (paths []string, coversAll bool) {
	filesByEntry := map[string][]string{}
	for _, file := range files {
		firstComponent, subpath, _ := strings.Cut(file, "/")
		filesByEntry[firstComponent] = append(filesByEntry[firstComponent], subpath)
	}
	entries, _ := os.ReadDir(filepath.Join(root, dir))
	coversAll = len(entries) > 0
	for _, entry := range entries {
		name, expected := path.Join(dir, entry.Name()), filesByEntry[entry.Name()]
		childPaths, isComplete := []string(nil), len(expected) > 0
		if isComplete && entry.IsDir() {
			childPaths, isComplete = findCoveringPaths(root, name, expected)
		}
		if isComplete {
			childPaths = []string{name}
		}
		paths, coversAll = append(paths, childPaths...), coversAll && isComplete
	}
	return paths, coversAll
}
