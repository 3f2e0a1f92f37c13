package worker

import (
	"bytes"
	"cmp"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/input/project"
)

// extraFiles maps paths to the files of a tree other than the library's tracked files.
type extraFiles map[string]fileSource

// listExtraFiles returns the extra files that the probe needs, and sets tree.directories and tree.reproPaths.
func (b *treeBuilder) listExtraFiles(features treeFeatures) (extraFiles, error) {
	extras, proj := extraFiles{}, b.config.Project
	b.tree.directories, b.tree.reproPaths = map[string]bool{}, set{}
	var untrackedFiles map[string]project.UntrackedFile
	if b.probe.Revision != "" && (!b.view.inPlace || features.runsBuildSystem) {
		var err error
		if untrackedFiles, err = proj.ListUntracked(); err != nil {
			return nil, err
		}
		untrackedFiles = maps.Clone(untrackedFiles)
		maps.DeleteFunc(untrackedFiles,
			func(name string, _ project.UntrackedFile) bool { return b.isReplacedByTracked(name) })
	}
	if b.view.inPlace {
		b.addCopiedPaths(extras)
		if features.runsBuildSystem {
			b.addEarlierBuilds(extras, untrackedFiles, features.configuresCMake)
		}
	} else {
		b.addUntrackedCopies(extras, untrackedFiles)
	}
	b.addReproFiles(extras, features)
	if !b.view.inPlace && b.config.Sandbox == nil && !proj.IsRemote {
		b.addSiblingLinks(extras)
	}
	return extras, nil
}

// isReplacedByTracked reports whether the probe's revision has a file at name or at one of its ancestors, or a
// directory where the checkout has a file.
func (b *treeBuilder) isReplacedByTracked(name string) bool {
	for current := name; current != "."; current = filepath.Dir(current) {
		if entry, _ := b.config.Project.Library.LookupEntry(b.probe.Revision, current); entry.ID != "" {
			return current == name || !entry.IsDir()
		}
	}
	return false
}

// addReproFiles adds the probe's version of the repro. That may be patched, or come from an archive, and its text files
// are normalized, so even an overlay has its own copy.
func (b *treeBuilder) addReproFiles(extras extraFiles, features treeFeatures) {
	proj, rocm := b.config.Project, b.newROCmRedirector(b.wrappers.ROCm())
	stripCompilerPaths := proj.NewMirror(b.tree.root, b.config.Dir, b.toolchain.Root).StripCompilerPaths
	if b.view.inPlace {
		for _, file := range proj.Repro(proj.Digest) {
			extras[filepath.Join(proj.ReproDir, file.Name)] = whiteout // overwritten if the probe's repro has the file
		}
	}
	for _, file := range proj.Repro(b.probe.Repro) {
		path := filepath.Join(proj.ReproDir, file.Name)
		source := newDataSource(b.probe.Repro, 0o644, file.Data)
		source.rewriteScript = func(text string) string {
			return rocm.RedirectPaths(b.mirror.RedirectPaths(stripCompilerPaths(text)))
		}
		switch {
		case file.Link != "":
			source = newLinkSource(b.mirror.RedirectPaths(file.Link))
		case file.Withheld && b.config.Machine.Untraced:
			continue // the build must fail, because no trace would show that it read an empty stub
		case file.Withheld:
			source.id = withheldID
		}
		if file.Executable {
			source.mode |= 0o111
		}
		if b.probe.Repro != proj.Digest {
			b.tree.markReplaced(path)
		}
		if !features.keepsBuildDirectory || !b.tree.wasReplaced(path) {
			source.modTime = readTimeIfEqual(filepath.Join(proj.OriginalReproDir, file.Name), file.Data)
		}
		extras[path], b.tree.reproPaths[path] = source, true
	}
}

// withheldID is the id of the empty stub for a file that was not sent to a cluster's worker.
const withheldID = "withheld"

// readTimeIfEqual returns the modification time of the file at path if it holds data, and otherwise the zero time.
func readTimeIfEqual(path string, data []byte) time.Time {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() != int64(len(data)) {
		return time.Time{}
	} else if onDisk, _ := os.ReadFile(path); !bytes.Equal(onDisk, data) {
		return time.Time{}
	}
	return info.ModTime()
}

// addUntrackedCopies adds the library's untracked files to a copy. A file that is too large to copy becomes a
// symbolic link, and isolation denies writes through it.
func (b *treeBuilder) addUntrackedCopies(extras extraFiles, untrackedFiles map[string]project.UntrackedFile) {
	proj := b.config.Project
	for name, file := range untrackedFiles {
		path := filepath.Join(proj.Library.Dir, name)
		isLinked := file.Kind == project.ToolDirectory || file.Large
		switch {
		case file.Kind == project.CMakeState || isLinked && b.config.Sandbox != nil && !proj.IsRemote:
		case file.Link != "":
			extras[path] = newLinkSource(b.mirror.RedirectPaths(file.Link))
		case proj.IsRemote && !file.Mode.IsDir():
			if content, isReceived := proj.LookUpReceived(name); isReceived {
				extras[path] = newDataSource(file.Stamp, file.Mode.Perm()|0o600, content)
			} else if !b.config.Machine.Untraced {
				extras[path] = newDataSource(withheldID, file.Mode.Perm()|0o600, nil)
			}
		case isLinked:
			extras[path] = newLinkSource(path)
		case file.Mode.IsDir():
			b.tree.directories[path] = false
		default:
			extras[path] = newCopySource(path, file.Mode)
		}
		if source, isAdded := extras[path]; isAdded {
			source.rewriteScript = b.mirror.RedirectPaths // a configure script may have recorded the checkout's path
			extras[path] = source
		}
	}
}

// addCopiedPaths adds the files and directories of adjustments.copiedPaths.
func (b *treeBuilder) addCopiedPaths(extras extraFiles) {
	layout := b.newLibraryLayout(b.features)
	for _, path := range b.adjustments.copiedPaths {
		info, err := os.Lstat(path)
		if name, inLibrary := b.toLibraryName(path); inLibrary && name != "." {
			checkedOut, _ := b.config.Project.Library.LookupEntry(b.config.Project.WorkTree.Commit, name)
			expected, _ := b.config.Project.Library.LookupEntry(b.probe.Revision, name)
			areDirectories := checkedOut.IsDir() && expected.IsDir()
			if checkedOut != expected && !areDirectories && !layout.isExcluded(name) {
				continue // the revision's entry takes precedence
			}
		}
		if err == nil && info.IsDir() {
			b.tree.directories[path] = false
		} else if err == nil && (info.Mode().IsRegular() || info.Mode()&fs.ModeSymlink != 0) {
			extras[path] = newCopySource(path, info.Mode())
		}
	}
}

// addEarlierBuilds hides the artifacts of the user's earlier builds or marks them as stale, so that the probe rebuilds
// them.
func (b *treeBuilder) addEarlierBuilds(
	extras extraFiles, untrackedFiles map[string]project.UntrackedFile, hidesCMakeState bool,
) {
	proj := b.config.Project
	candidates := map[string]project.UntrackedFile{}
	for name, file := range untrackedFiles {
		candidates[filepath.Join(proj.Library.Dir, name)] = file
	}
	if proj.Library == nil || !proj.SharesDirectory || !files.ContainsPath(proj.Library.Dir, proj.ReproDir) {
		maps.Copy(candidates, proj.ListNonReproFiles())
	}
	var productPaths []string
	for path, file := range candidates {
		switch {
		case file.Kind == project.CMakeState && hidesCMakeState:
			extras[path] = whiteout
		case file.Kind == project.Ordinary && file.Mode.IsRegular() && b.config.products.isProduct(path, file):
			productPaths = append(productPaths, path)
		}
	}
	// Each copy's modification time is staleTime. Beyond project.MaxBytes, an object file is replaced by a whiteout
	// instead, which also forces a relink.
	slices.SortFunc(productPaths, func(a, b string) int {
		return cmp.Or(cmp.Compare(candidates[a].Size, candidates[b].Size), cmp.Compare(a, b))
	})
	var byteCount int64
	for _, path := range productPaths {
		byteCount += candidates[path].Size
		if byteCount <= project.MaxBytes {
			extras[path] = newCopySource(path, candidates[path].Mode)
		} else if filepath.Ext(path) == ".o" {
			extras[path] = whiteout
		}
	}
}

// A productDetector caches which of the user's files are build artifacts.
type productDetector struct{ results sync.Map }

var productSuffix = regexp.MustCompile(`\.(o|a|s|bc|co|hsaco|so[.\d]*)$`)

func (d *productDetector) isProduct(path string, file project.UntrackedFile) bool {
	if file.Mode&0o100 == 0 && !productSuffix.MatchString(path) {
		return false
	}
	result, isCached := d.results.Load(path)
	if !isCached {
		start, _ := project.ReadPrefix(os.DirFS(filepath.Dir(path)), filepath.Base(path), 64)
		result = isProduct(path, start)
		d.results.Store(path, result)
	}
	return result == true
}

// addSiblingLinks adds symbolic links to the siblings of the copied repro and library, so that paths like ../common
// resolve.
func (b *treeBuilder) addSiblingLinks(extras extraFiles) {
	const maxEntries = 2000 // a directory with more entries, such as /tmp, is not part of a project
	proj, projectDirs := b.config.Project, b.listProjectDirs()
	if b.probe.Revision == "" {
		projectDirs = projectDirs[:1]
	}
	isCopied := func(path string) bool {
		return slices.ContainsFunc(projectDirs,
			func(projectDir string) bool { return files.ContainsPath(path, projectDir) }) ||
			files.ContainsPath(path, b.config.Dir) && filepath.Dir(path) == filepath.Dir(b.config.Dir)
	}
	for _, projectDir := range projectDirs {
		dir := projectDir
		if projectDir != proj.ReproDir || !proj.SharesDirectory {
			dir = filepath.Dir(projectDir)
		}
		for ; dir != "/"; dir = filepath.Dir(dir) {
			entries, _ := os.ReadDir(dir)
			if len(entries) > maxEntries || len(projectDirs) > 1 && files.ContainsPath(proj.Library.Dir, dir) {
				continue
			}
			for _, entry := range entries {
				path := filepath.Join(dir, entry.Name())
				// Only inputs are linked, because a link would prevent a build from creating an output of the same
				// name.
				isInput := entry.IsDir() || entry.Type()&fs.ModeSymlink != 0 && isDir(path) || project.IsBuildInput(path)
				if _, exists := extras[path]; !exists && isInput && !isCopied(path) {
					extras[path] = newLinkSource(path)
				}
			}
		}
	}
}
