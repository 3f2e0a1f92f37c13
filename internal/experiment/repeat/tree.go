package repeat

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/input/git"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
)

// A fileLoader reads each file of a bundle's trees once, and limits their total size.
type fileLoader struct {
	filesByID map[string]project.File
	byteCount int
}

func (l *fileLoader) loadFile(id string, read func() (project.File, error)) (project.File, error) {
	if file, ok := l.filesByID[id]; ok {
		return file, nil
	}
	file, err := read()
	l.filesByID[id] = file
	l.byteCount += len(file.Data)
	if l.byteCount > MaxBundleBytes {
		return file, errTooLarge
	}
	return file, err
}

// A treeCollector selects the files that one side of a bundle needs.
type treeCollector struct {
	*layout
	loader *fileLoader
	// readPaths and dataFiles list the library files and the Outcome.DataFiles that any trial of the bundle read.
	readPaths, dataFiles []string
}

// collectFiles returns the files that the script expects in the scratch directory.
func (c *treeCollector) collectFiles() (map[string]project.File, error) {
	tree := map[string]project.File{}
	var firstErr error
	addFile := func(originalPath, id string, read func() (project.File, error)) {
		if firstErr == nil {
			tree[strings.TrimPrefix(c.mapPath(originalPath), scratchDir+"/")], firstErr = c.loader.loadFile(id, read)
		}
	}
	addFromDisk := func(originalPath string) {
		addFile(originalPath, originalPath, func() (project.File, error) { return readFile(originalPath) })
	}
	if library := c.Project.Library; c.Probe.Revision != "" {
		err := c.walkLibrary(func(name string, entry git.Entry) {
			if !c.Project.IsInReproDir(name) {
				addFile(path.Join(library.Dir, name), entry.ID+string(entry.Mode),
					func() (project.File, error) { return c.readLibraryFile(entry) })
			}
		})
		if err != nil {
			return nil, err
		}
		for _, name := range c.listUntracked(false) {
			addFromDisk(path.Join(library.Dir, name))
		}
	}
	for _, file := range c.Project.Repro(c.Probe.Repro) {
		if c.belongsInBundle(file) {
			originalPath := path.Join(c.Project.ReproDir, file.Name)
			addFile(originalPath, c.Probe.Repro+originalPath, func() (project.File, error) { return file, nil })
		}
	}
	for _, file := range c.findMentionedInputs(c.listSiblings()) {
		addFromDisk(file)
	}
	return tree, firstErr
}

// belongsInBundle excludes the data files, scripts and hidden files that no build read, such as .env, and the unused
// headers in the directory of a single-file repro.
func (c *treeCollector) belongsInBundle(file project.File) bool {
	isMentioned := c.mentions.names[path.Base(file.Name)]
	if !file.IsSentOnDemand() {
		return isMentioned || !c.Project.SharesDirectory
	}
	// dataFiles omits a file that only has to exist, such as a prerequisite in a makefile.
	return slices.Contains(c.dataFiles, probe.ReproDir+"/"+file.Name) || c.mentions.tokens[path.Base(file.Name)]
}

func (c *treeCollector) walkLibrary(visit func(name string, entry git.Entry)) error {
	library, revision := c.Project.Library, c.Probe.Revision
	if c.bundle.HasFullLibrary {
		return library.WalkFiles(revision, visit)
	}
	for _, name := range c.readPaths {
		// An ancestor may be a symbolic link to a directory.
		for ; name != "."; name = path.Dir(name) {
			if entry, err := library.LookupFile(revision, name); err != nil {
				return err
			} else if entry.ID != "" {
				visit(name, entry)
			}
		}
	}
	return nil
}

// findMentionedInputs returns the sources and libraries under paths that the build mentions, directly or transitively.
func (c *treeCollector) findMentionedInputs(paths []string) (inputs []string) {
	var files []string
	for _, root := range paths {
		if !isLarge(root) {
			files = append(files, c.listFilesRecursively(root, 0)...)
		}
	}
	for count := -1; count < len(inputs); {
		count = len(inputs)
		for _, file := range files {
			if !c.mentions.isMentionedInput(path.Base(file)) || slices.Contains(inputs, file) {
				continue
			}
			if content, err := os.ReadFile(file); err == nil {
				inputs = append(inputs, file)
				c.mentions.addSource(content, false)
			}
		}
	}
	return inputs
}

// listFilesRecursively lists the files under root. It follows a symbolic link only if the build mentions its name.
func (c *treeCollector) listFilesRecursively(root string, linkDepth int) (files []string) {
	const maxLinks = 2
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return []string{root}
	}
	entries, _ := os.ReadDir(root)
	for _, entry := range entries {
		if name := path.Join(root, entry.Name()); entry.Name() == ".git" {
			continue
		} else if entry.Type()&fs.ModeSymlink == 0 {
			files = append(files, c.listFilesRecursively(name, linkDepth)...)
		} else if linkDepth < maxLinks && (c.mentions.names[entry.Name()] || c.mentions.isMentionedInput(entry.Name())) {
			files = append(files, c.listFilesRecursively(name, linkDepth+1)...)
		}
	}
	return files
}

// readFile reads the user's file at name. A symbolic link to a directory is returned as a link.
func readFile(name string) (project.File, error) {
	info, err := os.Stat(name)
	if err != nil || !info.Mode().IsRegular() {
		target, _ := os.Readlink(name)
		return project.File{Link: target}, err
	} else if info.Size() > MaxBundleBytes {
		return project.File{}, errTooLarge
	}
	data, err := os.ReadFile(name)
	return project.File{Data: data, Executable: info.Mode()&0o100 != 0}, err
}

// adaptTree writes the commands that adapt the copy of a bundle's tree to its location and toolchain. isIncluded
// selects the repro's files that the tree contains.
func (w *sourceWriter) adaptTree(isIncluded func(project.File) bool) {
	to := w.mapPath(w.Project.ReproDir)
	w.script.makeDirectory(to)
	var products []string
	for _, file := range w.Project.Repro(w.Probe.Repro) {
		if !isIncluded(file) {
			continue
		}
		if rewrittenFile, isChanged := w.rewritePaths(file); isChanged && (file.Link != "" || !w.runsOnlyCompilers()) {
			w.script.writeFile(path.Join(to, file.Name), rewrittenFile)
		} else if isProduct(file) {
			products = append(products, path.Join(to, file.Name))
		}
	}
	w.markStale(products)
	w.redirectLibraryScripts()
}
