package repeat

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/secret"
	"github.com/rbisect/rbisect/internal/input/project"
)

// A sourceWriter writes the commands that copy the library, the repro and their siblings to the scratch directory.
type sourceWriter struct {
	*layout
	script *script
}

func (w *sourceWriter) copySources() {
	if w.needsLibrary() {
		w.checkOutLibrary()
	}
	w.copyRepro()
	w.copyUntracked()
	w.copySiblings()
	w.redirectLibraryScripts()
}

// checkOutLibrary clones the library into the scratch directory, at the probe's revision.
func (w *sourceWriter) checkOutLibrary() {
	library, to := w.Project.Library, w.mapPath(w.Project.Library.Dir)
	// A synthetic revision is derived from one of the user's commits.
	ancestry := []string{w.Probe.Revision}
	for library.FindEditParent(ancestry[0]) != "" {
		ancestry = slices.Insert(ancestry, 0, library.FindEditParent(ancestry[0]))
	}
	if library.FindStore(ancestry[0]).Dir == "" {
		ancestry = slices.Insert(ancestry, 0, w.Project.WorkTree.Head) // rbisect has fetched a pull request
	}
	submodules := library.ListSubmodules(ancestry[0])
	if w.URL != "" {
		w.script.addCommand("git", "clone", "-qn", secret.StripUserInfo(w.URL), to)
		w.script.addCommand("git", "-C", to, "checkout", "-q", ancestry[0][:12])
		if len(submodules) > 0 {
			w.script.addCommand("git", "-C", to, "submodule", "-q", "update", "--init", "--recursive")
		}
	} else {
		w.cloneCommit(library.Dir, ancestry[0], to)
		for _, submodule := range submodules {
			w.cloneCommit(library.FindStore(submodule.ID).Dir, submodule.ID, path.Join(to, submodule.Name))
		}
	}
	w.script.recordDirectory(to)
	for i := range ancestry[1:] {
		w.applyChanges(ancestry[i], ancestry[i+1])
	}
	if name, ok := strings.CutPrefix(w.Project.ReproDir, library.Dir+"/"); ok && w.Project.IsInReproDir(name) {
		if entry, _ := library.LookupEntry(w.Probe.Revision, name); entry.ID != "" {
			w.script.addCommand("rm", "-rf", w.mapPath(w.Project.ReproDir)) // the repro is the same at every revision
			delete(w.script.directories, w.mapPath(w.Project.ReproDir))
		}
	}
}

// cloneCommit clones the repository from into the directory to, and checks out commit. The clone uses the objects of
// the user's repository as alternates, and does not modify that repository.
func (w *sourceWriter) cloneCommit(from, commit, to string) {
	store := w.Project.Library.FindStore(commit)
	switch {
	case store.Promisor != "":
		// A partial clone lacks the blobs of old commits. The scratch clone fetches them from the promisor remote.
		w.script.addCommand("git", "init", "-q", to)
		w.script.addShellText(joinArgs("echo", store.Dir+"/objects") + " >" + quoteArg(to+"/.git/objects/info/alternates"))
		w.script.addCommand("git", "-C", to, "remote", "add", "origin", secret.StripUserInfo(store.Promisor))
		w.script.addCommand("git", "-C", to, "config", "remote.origin.promisor", "true")
	case store.IsShallow:
		// git clones from a shallow repository only the commits that are reachable from its branches.
		w.script.addCommand("git", "init", "-q", to)
		w.script.addCommand("git", "-C", to, "fetch", "-q", "--depth=1", from, commit)
	default:
		w.script.addCommand("git", "clone", "-qsn", from, to)
	}
	w.script.addCommand("git", "-C", to, "checkout", "-q", commit[:12])
}

// applyChanges updates the clone's working tree from the commit from to the commit to.
func (w *sourceWriter) applyChanges(from, to string) {
	library, dir := w.Project.Library, w.mapPath(w.Project.Library.Dir)
	changes, _ := library.DiffCommits(from, to)
	copies, changes := library.FindDirectoryCopies(from, changes)
	for _, copied := range copies {
		w.script.makeDirectory(path.Join(dir, copied.To))
		w.script.addCommand("cp", "-R", path.Join(dir, copied.From)+"/.", path.Join(dir, copied.To))
	}
	patch, unpatchableChanges, _ := library.FormatPatch(changes)
	for _, change := range unpatchableChanges {
		if change.From.ID != "" {
			w.script.addCommand("rm", path.Join(dir, change.Path))
		}
	}
	if patch != "" {
		if file := w.script.storeFile("change.patch", []byte(patch)); file != "" {
			w.script.addCommand("git", "-C", dir, "apply", file)
		} else {
			w.script.addShellText(w.script.formatPrintCommand("", []byte(patch)) + " | " + joinArgs("git", "-C", dir, "apply"))
		}
	}
	for _, change := range unpatchableChanges {
		if file, err := w.readLibraryFile(change.To); change.To.ID != "" && err == nil {
			w.script.writeFile(path.Join(dir, change.Path), file)
		}
	}
}

// redirectLibraryScripts rewrites the paths in the library's build scripts to point to the scratch copies and to the
// probe's toolchain.
func (w *sourceWriter) redirectLibraryScripts() {
	for _, file := range w.listLibraryScripts() {
		if text := w.expandPaths(string(file.Data)); text != string(file.Data) {
			file.Data, file.Executable = []byte(text), false // the file keeps its mode
			w.script.writeFile(w.mapPath(path.Join(w.Project.Library.Dir, file.Name)), file)
		}
	}
}

func (w *sourceWriter) copyUntracked() {
	if names := w.listUntracked(true); len(names) > 0 {
		dir := w.Project.Library.Dir
		var products []string
		for _, name := range names {
			if start, _ := project.ReadPrefix(os.DirFS(dir), name, 64); isProduct(project.File{Name: name, Data: start}) {
				products = append(products, w.mapPath(path.Join(dir, name)))
			}
		}
		names, _ = findCoveringPaths(dir, ".", names)
		w.script.copyFiles(dir, names, w.mapPath(dir))
		w.markStale(products)
	}
}

// copySiblings copies the paths from listSiblings. A large directory, such as an installed package, gets a symbolic
// link instead.
func (w *sourceWriter) copySiblings() {
	for _, path := range w.listSiblings() {
		w.script.makeDirectory(filepath.Dir(w.mapPath(path)))
		if isLarge(path) {
			w.script.addCommand("ln", "-s", path, w.mapPath(path))
		} else {
			w.script.addCommand("cp", "-RH", path, w.mapPath(path))
		}
	}
}
