package git

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A Store is a user repository from which a commit can be cloned.
type Store struct {
	Dir       string // the git directory
	IsShallow bool
	// Promisor is the URL from which a partial clone fetches missing objects.
	Promisor string
}

// FindStore returns the repository that contains commit: the checkout's, or a submodule's. It returns the zero value
// for a commit that exists only in the private object directory.
func (r *ObjectDatabase) FindStore(commit string) Store {
	store, _ := r.commitStores.get(commit, func() (Store, error) {
		for _, objectDir := range r.alternateDirs {
			// Without GIT_ALLOW_PROTOCOL=none, git would fetch a missing object into a partial clone.
			env := []string{"GIT_OBJECT_DIRECTORY=" + objectDir, "GIT_ALLOW_PROTOCOL=none"}
			if _, err := runCommand(r.ctx, r.commandDir, env, "cat-file", "-e", commit); err == nil {
				return r.describeStore(filepath.Dir(objectDir)), nil
			}
		}
		return Store{}, nil
	})
	return store
}

func (r *ObjectDatabase) describeStore(dir string) Store {
	readConfig := func(key string) string {
		value, _ := runCommand(r.ctx, r.commandDir, nil, "config", "--file", filepath.Join(dir, "config"), key)
		return strings.TrimSpace(value)
	}
	_, err := os.Stat(filepath.Join(dir, "shallow"))
	store := Store{Dir: dir, IsShallow: err == nil}
	if readConfig("remote.origin.promisor") == "true" {
		store.Promisor = readConfig("remote.origin.url")
	}
	return store
}

var submodulePath = regexp.MustCompile(`(?m)^\s*path\s*=\s*"?(.*?)"?\s*$`)

// ListSubmodules lists the fetched submodules of commit, each before its nested submodules. Each Name is a path.
func (r *TreeStore) ListSubmodules(commit string) (all []Entry) {
	modulesFile, _ := r.LookupFile(commit, ".gitmodules")
	if modulesFile.ID == "" {
		return nil
	}
	text, _ := r.Read(modulesFile.ID)
	for _, match := range submodulePath.FindAllStringSubmatch(string(text), -1) {
		entry, _ := r.LookupEntry(commit, match[1])
		if entry.Mode != Submodule || r.FindStore(entry.ID).Dir == "" {
			continue
		}
		entry.Name = match[1]
		all = append(all, entry)
		for _, inner := range r.ListSubmodules(entry.ID) {
			inner.Name = path.Join(entry.Name, inner.Name)
			all = append(all, inner)
		}
	}
	return all
}

// A DirectoryCopy is a recursive copy of the directory From to To.
type DirectoryCopy struct{ From, To string }

// FindDirectoryCopies splits changes into copies of entire directories of commit, and the remaining changes.
func (r *TreeStore) FindDirectoryCopies(commit string, changes []Change) (copies []DirectoryCopy, rest []Change) {
	addedFiles := map[string]Entry{}
	for _, change := range changes {
		if change.From.ID == "" {
			addedFiles[change.Path] = change.To
		}
	}
	if len(addedFiles) < 2 {
		return nil, changes
	}
	files, _ := r.DiffCommits("", commit)
	byID, triedCopies := map[string][]string{}, map[DirectoryCopy]bool{}
	for _, file := range files {
		byID[file.To.ID] = append(byID[file.To.ID], file.Path)
	}
	for _, change := range changes {
		for _, source := range byID[addedFiles[change.Path].ID] {
			for _, directoryCopy := range listCandidateCopies(source, change.Path) {
				if !triedCopies[directoryCopy] && consumeCopy(directoryCopy, files, addedFiles) {
					copies = append(copies, directoryCopy)
				}
				triedCopies[directoryCopy] = true
			}
		}
	}
	return copies, slices.DeleteFunc(slices.Clone(changes), func(change Change) bool {
		return change.From.ID == "" && addedFiles[change.Path].ID == ""
	})
}

// listCandidateCopies returns the directory copies that would copy the file from to the path to, outermost first.
func listCandidateCopies(from, to string) (copies []DirectoryCopy) {
	for path.Base(from) == path.Base(to) && to != "." {
		from, to = path.Dir(from), path.Dir(to)
		if from == "." || strings.HasPrefix(to, from+"/") {
			break // cp cannot copy a directory into itself
		}
		copies = slices.Insert(copies, 0, DirectoryCopy{from, to})
	}
	return copies
}

// consumeCopy reports whether addedFiles has every file that directoryCopy creates. If so, it deletes those files from
// addedFiles.
func consumeCopy(directoryCopy DirectoryCopy, files []Change, addedFiles map[string]Entry) bool {
	var createdPaths []string
	for _, file := range files {
		if rest, ok := strings.CutPrefix(file.Path, directoryCopy.From+"/"); ok {
			name := path.Join(directoryCopy.To, rest)
			createdPaths = append(createdPaths, name)
			if addedFiles[name].ID != file.To.ID || addedFiles[name].Mode != file.To.Mode {
				return false
			}
		}
	}
	for _, name := range createdPaths {
		delete(addedFiles, name)
	}
	return true
}
