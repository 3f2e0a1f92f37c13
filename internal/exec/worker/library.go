package worker

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/exec/rocmpath"
	"github.com/rbisect/rbisect/internal/input/git"
	"github.com/rbisect/rbisect/internal/input/project"
)

// A libraryLayout decides which of the library's tracked files a tree needs for one revision. A copy needs all of them.
// An overlay needs only those that differ from the user's working tree, and whiteouts for those that the revision
// lacks.
type libraryLayout struct {
	project  *project.Project
	tree     *tree
	revision string
	inPlace  bool
	features treeFeatures
	// editedFiles lists the files whose working tree version no longer matches the project's WorkTree.Commit.
	editedFiles []string
	rocm        rocmpath.Redirector

	// convertedNames contains the names of the files that git's filters have written to convertedDir.
	convertedNames set
	convertedDir   string
}

func (w *workspace) newLibraryLayout(features treeFeatures) *libraryLayout {
	return &libraryLayout{
		project: w.config.Project, tree: &w.tree, revision: w.probe.Revision, inPlace: w.view.inPlace, features: features,
		editedFiles: w.adjustments.editedFiles, rocm: w.newROCmRedirector(w.wrappers.ROCm()),
		convertedNames: set{}, convertedDir: filepath.Join(w.dir, "converted"),
	}
}

func (l *libraryLayout) toPath(name string) string { return filepath.Join(l.project.Library.Dir, name) }

func (l *libraryLayout) toName(path string) (name string, inLibrary bool) {
	return strings.CutPrefix(path, strings.TrimSuffix(l.project.Library.Dir, "/")+"/")
}

// markStale marks the paths at which the tree, last populated with previousFeatures, may differ from l.revision.
func (l *libraryLayout) markStale(previousFeatures treeFeatures) error {
	library := l.project.Library
	if library == nil {
		return nil
	}
	from, to := l.tree.revision, l.revision
	if l.inPlace {
		from, to = cmp.Or(from, l.project.WorkTree.Commit), cmp.Or(to, l.project.WorkTree.Commit)
	}
	changes, err := library.DiffCommits(from, to)
	for _, change := range changes {
		l.tree.stalePaths[l.toPath(change.Path)] = true
		for dir := path.Dir(change.Path); l.inPlace && dir != "."; dir = path.Dir(dir) {
			l.tree.stalePaths[l.toPath(dir)] = true // the directory itself may be added or removed
		}
	}
	for _, name := range l.editedFiles {
		l.tree.stalePaths[l.toPath(name)] = true
	}
	rewritesScripts := func(f treeFeatures) bool { return f.redirectsROCm && f.runsBuildSystem }
	if err != nil || !l.inPlace || !rewritesScripts(l.features) || rewritesScripts(previousFeatures) {
		return err
	}
	return library.WalkFiles(l.project.WorkTree.Commit, func(name string, entry git.Entry) {
		if mayBeScript(name, entry) {
			l.tree.stalePaths[l.toPath(name)] = true
		}
	})
}

func mayBeScript(name string, entry git.Entry) bool {
	return entry.Mode == git.Executable || entry.Mode == git.File && project.File{Name: name}.IsBuildScript()
}

// convertFiles runs git's filters on the stale files that cannot be taken from the user's working tree.
func (l *libraryLayout) convertFiles() error {
	if l.revision == "" {
		return nil
	}
	var names []string
	for path := range l.tree.stalePaths {
		name, inLibrary := l.toName(path)
		if !inLibrary || l.isExcluded(name) {
			continue
		}
		entry, _ := l.project.Library.LookupFile(l.revision, name)
		if entry.ID != "" && !l.isInWorkTree(name, entry) && l.tree.files[path].id != entry.ID+string(entry.Mode) {
			names = append(names, name)
		}
	}
	convertedNames, err := l.project.Library.CheckOutConverted(l.convertedDir, l.revision, names)
	l.convertedNames.add(convertedNames...)
	return err
}

// isInWorkTree reports whether the working tree's file at name is an unmodified checkout of entry.
func (l *libraryLayout) isInWorkTree(name string, entry git.Entry) bool {
	if l.project.IsRemote || slices.Contains(l.editedFiles, name) {
		return false
	}
	checkedOut, _ := l.project.Library.LookupFile(l.project.WorkTree.Commit, name)
	return checkedOut.ID == entry.ID && checkedOut.Mode == entry.Mode
}

// isExcluded reports whether the library's entry at name is ignored, because it is inside the repro or a sparse
// checkout omits it.
func (l *libraryLayout) isExcluded(name string) bool {
	sparsePaths := l.project.WorkTree.Sparse
	if _, isSparse := slices.BinarySearch(sparsePaths, name); isSparse || l.project.IsInReproDir(name) {
		return true
	}
	for dir := path.Dir(name); len(sparsePaths) > 0 && dir != "."; dir = path.Dir(dir) {
		index, _ := slices.BinarySearch(sparsePaths, dir+"/")
		if index < len(sparsePaths) && files.ContainsPath(dir, sparsePaths[index]) {
			return !isDir(l.toPath(dir))
		}
	}
	return false
}

// findSource returns the tracked file that the tree needs at path, if any.
func (l *libraryLayout) findSource(path string) (fileSource, error) {
	name, inLibrary := l.toName(path)
	if !inLibrary || l.isExcluded(name) {
		return fileSource{}, nil
	}
	entry, err := l.project.Library.LookupFile(l.revision, name)
	switch {
	case err != nil:
		return fileSource{}, err
	case entry.ID == "" && l.inPlace:
		return l.findWhiteout(name)
	case entry.ID == "":
		return fileSource{}, nil
	}
	source := l.newTrackedSource(name, entry)
	if !l.isInWorkTree(name, entry) {
		l.tree.markReplaced(path)
		return source, nil
	}
	source.keepsTime = !l.features.keepsBuildDirectory || !l.tree.wasReplaced(path)
	if l.inPlace && source.keepsTime && !l.containsROCmPath(name, entry) {
		return fileSource{}, nil
	}
	source.copyFrom, source.validUntil = path, l.project.SnapshotTime
	return source, nil
}

func (l *libraryLayout) newTrackedSource(name string, entry git.Entry) fileSource {
	source := fileSource{id: entry.ID + string(entry.Mode), mode: 0o644, loadContent: func() ([]byte, error) {
		return l.project.Library.Read(entry.ID)
	}}
	switch entry.Mode {
	case git.Symlink:
		source.mode |= fs.ModeSymlink
	case git.Executable:
		source.mode |= 0o111
	}
	if l.features.redirectsROCm {
		source.rewriteScript = l.rocm.RedirectPaths
	}
	if l.convertedNames[name] {
		source.copyFrom = filepath.Join(l.convertedDir, name)
	}
	return source
}

// containsROCmPath reports whether the user's file at name is a build script with a path that must be redirected to the
// probe's release.
func (l *libraryLayout) containsROCmPath(name string, entry git.Entry) bool {
	const maxScriptSize = 4 << 20
	if !l.features.redirectsROCm || !l.features.runsBuildSystem || !mayBeScript(name, entry) {
		return false
	}
	data, _ := project.ReadPrefix(os.DirFS(l.project.Library.Dir), name, maxScriptSize)
	return project.File{Name: name, Data: data}.IsBuildScript() && l.rocm.RedirectPaths(string(data)) != string(data)
}

// findWhiteout returns a whiteout if the working tree has a tracked file or directory at name, and the revision has
// neither. As with git checkout, a directory stays if it has untracked files.
func (l *libraryLayout) findWhiteout(name string) (fileSource, error) {
	library := l.project.Library
	checkedOut, err := library.LookupEntry(l.project.WorkTree.Commit, name)
	expected, expectedErr := library.LookupEntry(l.revision, name)
	if err := cmp.Or(err, expectedErr); err != nil || checkedOut.Name != path.Base(name) || expected.IsDir() {
		return fileSource{}, err
	}
	if !checkedOut.IsDir() {
		return whiteout, nil
	}
	if l.project.ContainsUntracked(name) || files.ContainsPath(l.toPath(name), l.project.ReproDir) {
		return fileSource{}, nil
	}
	return whiteout, nil
}
