package git

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// A TreeStore reads, compares and edits the trees of commits.
type TreeStore struct {
	*ObjectDatabase
	trees objectCache[[]Entry]

	mu          sync.Mutex
	editParents map[string]string // maps each commit that CommitEdits created to its parent
}

// A Mode is the type of a tree entry, in git's octal notation.
type Mode string

// The entry modes. A submodule is read as a directory, so that a commit is a single tree of files.
const (
	File       Mode = "100644"
	Executable Mode = "100755"
	Symlink    Mode = "120000"
	Directory  Mode = "40000"
	Submodule  Mode = "160000"
)

// An Entry is a file or directory in a tree. The zero value denotes a missing entry.
type Entry struct {
	Name string
	Mode Mode
	ID   string
}

// IsDir reports whether the entry is a directory or a submodule.
func (e Entry) IsDir() bool { return e.Mode == Directory || e.Mode == Submodule }

// NewRootEntry returns the entry for the root directory of commit, or the zero Entry if commit is "".
func NewRootEntry(commit string) Entry {
	if commit == "" {
		return Entry{}
	}
	return Entry{Mode: Submodule, ID: commit}
}

// ListChildren lists dir, sorted by name. It returns nil for a file, and for a submodule whose commit was never
// fetched.
func (r *TreeStore) ListChildren(dir Entry) ([]Entry, error) {
	if !dir.IsDir() {
		return nil, nil
	}
	if dir.Mode == Submodule {
		commit, err := r.ReadCommit(dir.ID)
		if errors.Is(err, errMissingObject) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		dir.ID = commit.Tree
	}
	return r.trees.get(dir.ID, func() ([]Entry, error) {
		content, err := r.Read(dir.ID)
		var entries []Entry
		for size := len(dir.ID) / 2; len(content) > 0; {
			head, rest, _ := bytes.Cut(content, []byte{0})
			mode, name, _ := strings.Cut(string(head), " ")
			if len(rest) < size {
				return nil, fmt.Errorf("tree %s is damaged", dir.ID)
			}
			// Like git, reject names that would escape the checkout or enter its .git directory.
			isSafe := !slices.Contains([]string{"", ".", ".."}, name) && !strings.EqualFold(name, ".git")
			if isSafe && !strings.Contains(name, "/") {
				entries = append(entries, Entry{name, Mode(strings.TrimPrefix(mode, "0")), hex.EncodeToString(rest[:size])})
			}
			content = rest[size:]
		}
		slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Compare(a.Name, b.Name) })
		return entries, err
	})
}

// LookupEntry returns the entry at the path file in commit. If the path traverses a symbolic link, it returns the link.
func (r *TreeStore) LookupEntry(commit, file string) (Entry, error) {
	entry, _, err := r.resolvePath(commit, file)
	return entry, err
}

// LookupFile returns the file or symbolic link at exactly the path file in commit, or the zero Entry.
func (r *TreeStore) LookupFile(commit, file string) (Entry, error) {
	entry, isExact, err := r.resolvePath(commit, file)
	if !isExact {
		return Entry{}, err
	}
	return filterFile(entry), nil
}

func (r *TreeStore) resolvePath(commit, file string) (_ Entry, isExact bool, err error) {
	entry := NewRootEntry(commit)
	for name := range strings.SplitSeq(file, "/") {
		if entry.Mode == Symlink {
			return entry, false, nil
		}
		children, err := r.ListChildren(entry)
		i, found := slices.BinarySearchFunc(children, name, func(child Entry, name string) int {
			return cmp.Compare(child.Name, name)
		})
		if !found {
			return Entry{}, false, err
		}
		entry = children[i]
	}
	return entry, true, nil
}

// WalkFiles calls visitFile for each file of commit, including those in submodules.
func (r *TreeStore) WalkFiles(commit string, visitFile func(path string, file Entry)) error {
	var walkDir func(prefix string, dir Entry) error
	walkDir = func(prefix string, dir Entry) error {
		children, err := r.ListChildren(dir)
		for _, child := range children {
			if !child.IsDir() {
				visitFile(prefix+child.Name, child)
			} else if err := walkDir(prefix+child.Name+"/", child); err != nil {
				return err
			}
		}
		return err
	}
	return walkDir("", NewRootEntry(commit))
}

// A Change is a file that differs between two commits.
type Change struct {
	Path     string
	From, To Entry
}

// DiffCommits lists the files that differ between from and to, including those in submodules. Either commit may be "".
func (r *TreeStore) DiffCommits(from, to string) ([]Change, error) {
	var changes []Change
	var compareEntries func(entryPath string, from, to Entry) error
	compareEntries = func(entryPath string, from, to Entry) error {
		if from.ID == to.ID && from.Mode == to.Mode {
			return nil
		}
		if change := (Change{entryPath, filterFile(from), filterFile(to)}); change.From != change.To {
			changes = append(changes, change)
		}
		pairs := map[string][2]Entry{}
		for side, dir := range []Entry{from, to} {
			children, err := r.ListChildren(dir)
			if err != nil {
				return err
			}
			for _, child := range children {
				pair := pairs[child.Name]
				pair[side] = child
				pairs[child.Name] = pair
			}
		}
		for _, name := range slices.Sorted(maps.Keys(pairs)) {
			if err := compareEntries(path.Join(entryPath, name), pairs[name][0], pairs[name][1]); err != nil {
				return err
			}
		}
		return nil
	}
	err := compareEntries("", NewRootEntry(from), NewRootEntry(to))
	return changes, err
}

func filterFile(entry Entry) Entry {
	if entry.IsDir() {
		return Entry{}
	}
	return entry
}

// WriteFile stores content as a blob for use in CommitEdits. sampleID is any object's ID, and selects SHA-1 or SHA-256.
func (r *TreeStore) WriteFile(content []byte, mode Mode, sampleID string) (Entry, error) {
	id, err := r.writeObject("blob", content, sampleID)
	return Entry{Mode: mode, ID: id}, err
}

// CommitEdits creates a child of commit in which each path of edits has the given entry. The hash is deterministic.
func (r *TreeStore) CommitEdits(commit, subject string, edits map[string]Entry) (string, error) {
	tree, err := r.editTree(NewRootEntry(commit), edits, commit)
	if err != nil {
		return "", err
	}
	const author = "rbisect <> 0 +0000"
	content := fmt.Appendf(nil, "tree %s\nparent %s\nauthor %s\ncommitter %[3]s\n\n%s\n", tree, commit, author, subject)
	id, err := r.writeObject("commit", content, commit)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.editParents[id] = commit
	return id, err
}

// FindEditParent returns the parent of commit if CommitEdits created it, or else "".
func (r *TreeStore) FindEditParent(commit string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.editParents[commit]
}

func (r *TreeStore) editTree(dir Entry, edits map[string]Entry, sampleID string) (string, error) {
	children, err := r.ListChildren(dir)
	if err != nil {
		return "", err
	}
	entries := map[string]Entry{}
	for _, child := range children {
		entries[child.Name] = child
	}
	nestedEdits := map[string]map[string]Entry{}
	for file, entry := range edits {
		name, rest, isNested := strings.Cut(file, "/")
		if !isNested {
			entries[name] = Entry{name, entry.Mode, entry.ID}
			continue
		}
		if nestedEdits[name] == nil {
			nestedEdits[name] = map[string]Entry{}
		}
		nestedEdits[name][rest] = entry
	}
	for name, inner := range nestedEdits {
		if edits[name].ID != "" {
			continue // a file replaces the directory
		}
		id, err := r.editTree(entries[name], inner, sampleID)
		if err != nil {
			return "", err
		}
		entries[name] = Entry{name, Directory, id}
	}
	return r.writeObject("tree", encodeTree(slices.Collect(maps.Values(entries))), sampleID)
}

func encodeTree(entries []Entry) []byte {
	// git sorts a directory as if its name ended in a slash.
	key := func(e Entry) string {
		if e.Mode == Directory {
			return e.Name + "/"
		}
		return e.Name
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(key(a), key(b)) })
	var content []byte
	for _, entry := range entries {
		if id, _ := hex.DecodeString(entry.ID); len(id) > 0 {
			content = append(fmt.Appendf(content, "%s %s\x00", entry.Mode, entry.Name), id...)
		}
	}
	return content
}

// A Size is the number and total size of a set of files.
type Size struct{ Files, Bytes int64 }

// MeasureCommit measures the files of commit, including those in submodules.
func (r *TreeStore) MeasureCommit(commit string) (size Size, err error) {
	var ids strings.Builder
	if err := r.WalkFiles(commit, func(_ string, file Entry) { ids.WriteString(file.ID + "\n") }); err != nil {
		return size, err
	}
	cmd := newCommand(r.ctx, r.commandDir, r.env, "cat-file", "--buffer", "--batch-check=%(objectsize)")
	cmd.Stdin = strings.NewReader(ids.String())
	out, err := readOutput(r.ctx, cmd, "cat-file")
	for line := range strings.Lines(out) {
		bytes, _ := strconv.ParseInt(strings.TrimSpace(line), 10, 64) // a missing object counts as empty
		size.Files, size.Bytes = size.Files+1, size.Bytes+bytes
	}
	return size, err
}
