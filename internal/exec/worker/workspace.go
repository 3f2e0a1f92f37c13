package worker

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/base/isolation"
	"github.com/rbisect/rbisect/internal/exec/sandbox"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// A workspace is the file system that one attempt at a probe sees in a slot. It classifies the trial's paths, and
// writes to them without changing the user's files. It contains no results.
type workspace struct {
	*slot
	probe        probe.Probe
	toolchain    toolchain.Toolchain
	adjustments  adjustments
	policy       isolation.Policy
	view         view
	mirror       project.Mirror
	placeholders placeholders
	// toolchainPaths lists the paths that the sandbox makes readable, if there is a sandbox.
	toolchainPaths []string
	// ignoredPaths lists the directories whose content cannot change an outcome.
	ignoredPaths []string
	// providedPaths contains the files and directories that the worker has created for the probe.
	providedPaths set
}

func newWorkspace(s *slot, p probe.Probe) *workspace {
	w := &workspace{slot: s, probe: p, adjustments: s.isolator.getAdjustments(), providedPaths: set{}}
	w.toolchain, _ = s.config.Toolchains.Get(p.Toolchain)
	w.policy, w.ignoredPaths = w.newPolicy(), w.listIgnoredPaths()
	w.view = view{root: s.tree.root, scratchDir: filepath.Join(s.dir, "tmp"), slotDir: s.dir, inPlace: s.isolator.inPlace}
	w.mirror = s.config.Project.NewMirror(w.view.prefix(), s.config.Dir, w.toolchain.Root)
	if w.view.inPlace {
		// Only a repro that was moved into a library's clone needs its paths redirected.
		w.view.overlays = w.policy.Overlays
		w.mirror.Mappings = slices.DeleteFunc(w.mirror.Mappings, func(mapping project.PathMapping) bool {
			return files.RealPath(mapping.Original) == mapping.Copy
		})
	}
	w.placeholders = w.newPlaceholders()
	if s.config.Sandbox != nil {
		w.toolchainPaths = sandbox.ListToolchainPaths(w.toolchain)
	}
	return w
}

// isInProject reports whether a trial's path is inside the repro's directory or the library.
func (w *workspace) isInProject(path string) bool {
	originalPath, ok := w.view.toOriginal(path)
	return ok &&
		slices.ContainsFunc(w.listProjectDirs(), func(dir string) bool { return files.ContainsPath(dir, originalPath) })
}

// toLibraryName returns a trial's path relative to the library. ok is false if path is outside the library or belongs
// to the repro.
func (w *workspace) toLibraryName(path string) (name string, ok bool) {
	proj := w.config.Project
	originalPath, ok := w.view.toOriginal(path)
	if !ok || w.probe.Revision == "" || !files.ContainsPath(proj.Library.Dir, originalPath) {
		return "", false
	}
	name, _ = filepath.Rel(proj.Library.Dir, originalPath)
	return name, !proj.IsInReproDir(name) && !w.tree.reproPaths[originalPath]
}

func (w *workspace) isTracked(name string) bool {
	entry, _ := w.config.Project.Library.LookupFile(w.probe.Revision, name)
	return entry.ID != ""
}

// isGenerated reports whether the build created or modified the file at path, which must be resolved.
func (w *workspace) isGenerated(path string) bool {
	file, isPrivate := w.view.toPrivate(path)
	if !isPrivate {
		return false
	}
	info, err := os.Lstat(file)
	recordedState, isManaged := w.tree.files[strings.TrimPrefix(file, w.tree.root)]
	return err == nil && info.Mode().IsRegular() && (!isManaged || !recordedState.matches(info))
}

// isUserCode reports whether the trial's path belongs to neither the system, the toolchain nor rbisect.
func (w *workspace) isUserCode(path string) bool {
	containsPath := func(dir string) bool { return files.ContainsPath(dir, path) }
	switch {
	case slices.ContainsFunc(w.ignoredPaths, containsPath) && !containsPath(w.tree.root) &&
		!containsPath(w.view.scratchDir):
		return false
	case interpreterFile.MatchString(path) || strings.Contains(path, "/.git/"):
		return false
	}
	return w.isInProject(path) || !sandbox.IsSystemPath(path) && !containsPath("/etc") && !containsPath(w.toolchain.Root)
}

// makeDirectory creates the directory that the trial sees at dir. It does nothing if that would create a directory
// among the user's files.
func (w *workspace) makeDirectory(dir string) error {
	dir = w.view.resolvePath(dir)
	privatePath, isPrivate := w.view.toPrivate(dir)
	if !isPrivate {
		return nil
	} else if !files.ContainsPath(w.tree.root, privatePath) {
		return os.MkdirAll(privatePath, 0o700)
	}
	for missingDir := dir; !isDir(w.view.locateFile(missingDir)); missingDir = filepath.Dir(missingDir) {
		w.providedPaths[missingDir] = true
	}
	return w.tree.makeDirectory(filepath.Join("/", privatePath[len(w.tree.root):]))
}

// replaceFile removes the entry that is visible to the trial at path, and returns the private file to create instead.
func (w *workspace) replaceFile(path string) (file string, err error) {
	file, isPrivate := w.view.resolvePrivate(path)
	if !isPrivate {
		return "", fmt.Errorf("%s is outside the repro", path)
	}
	if err := w.makeDirectory(filepath.Dir(path)); err != nil {
		return "", err
	}
	w.tree.touchAll(file)
	w.providedPaths[path] = true
	return file, files.RemoveAll(file)
}

func (w *workspace) writeFile(path, text string) error {
	file, err := w.replaceFile(path)
	if err != nil {
		return err
	}
	return os.WriteFile(file, []byte(text), 0o600)
}

func (w *workspace) removePrivate(path string) error {
	if file, isPrivate := w.view.resolvePrivate(path); isPrivate {
		return os.RemoveAll(file)
	}
	return nil
}

// expandWildcard returns the first file in the parent directory if the base name of path is "*". Otherwise it returns
// path unchanged.
func (w *workspace) expandWildcard(path string) string {
	if dir, name := filepath.Split(path); name == "*" {
		if names := w.view.listDirectory(w.view.resolvePath(dir)); len(names) > 0 {
			return dir + names[0]
		}
	}
	return path
}

// storeArtifact copies a file that the trial has written to the store.
func (w *workspace) storeArtifact(path string) (probe.Artifact, error) {
	privatePath, isPrivate := w.view.toPrivate(w.view.resolvePath(path))
	if !isPrivate || !isRegular(privatePath) {
		return probe.Artifact{}, os.ErrNotExist
	}
	file, err := os.Open(privatePath)
	if err != nil {
		return probe.Artifact{}, err
	}
	hash, err := w.config.Store.PutBlob(file)
	return probe.Artifact{Path: path, Hash: hash}, errors.Join(err, file.Close())
}
