package simulate

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// Header is the initial path of the only library file that builds read. It consists of settings of the form "name =
// value;".
const Header = "lib.h"

// A History is a library's commit graph. Commits are numbered from the root, 0, and parents have lower numbers than
// their children.
//
// A commit may change one setting. If two branches change the same setting, a merge keeps the later change.
type History struct {
	Parents [][]int
	changes []change
	moves   map[int]string
	hashes  []string
}

type change struct {
	commit      int
	name, value string
}

// NewLinearHistory returns a history of commitCount commits with no merges.
func NewLinearHistory(commitCount int) *History {
	h := &History{Parents: make([][]int, commitCount)}
	for commit := 1; commit < commitCount; commit++ {
		h.Parents[commit] = []int{commit - 1}
	}
	return h
}

// NewRandomHistory returns a history of at least commitCount commits, with random branches and merges and a single tip.
func NewRandomHistory(r *rand.Rand, commitCount int) *History {
	h, heads := &History{Parents: [][]int{nil}}, []int{0}
	for len(h.Parents) < commitCount || len(heads) > 1 {
		r.Shuffle(len(heads), func(i, j int) { heads[i], heads[j] = heads[j], heads[i] })
		commit, parentCount := len(h.Parents), 1
		if r.IntN(5) == 0 && commit < commitCount {
			h.Parents, heads = append(h.Parents, []int{r.IntN(commit)}), append(heads, commit)
			continue
		} else if r.IntN(4) == 0 {
			parentCount = min(len(heads), 2)
		}
		h.Parents, heads = append(h.Parents, slices.Clone(heads[:parentCount])), append(heads[parentCount:], commit)
	}
	return h
}

// Tip returns the newest commit.
func (h *History) Tip() int { return len(h.Parents) - 1 }

// Set makes commit assign value to the setting name.
func (h *History) Set(commit int, name, value string) {
	h.changes = append(h.changes, change{commit, name, value})
	slices.SortStableFunc(h.changes, func(a, b change) int { return a.commit - b.commit })
}

// MoveHeader makes commit rename the header to newPath. If two branches rename it, a merge keeps the later path.
func (h *History) MoveHeader(commit int, newPath string) {
	if h.moves == nil {
		h.moves = map[int]string{}
	}
	h.moves[commit] = newPath
}

// FindHeaderPath returns the path of the header at commit.
func (h *History) FindHeaderPath(commit int) string {
	for _, renameCommit := range slices.Backward(slices.Sorted(maps.Keys(h.moves))) {
		if h.IsAncestor(renameCommit, commit) {
			return h.moves[renameCommit]
		}
	}
	return Header
}

// IsAncestor reports whether ancestor is commit or one of its ancestors.
func (h *History) IsAncestor(ancestor, commit int) bool {
	isReachable := map[int]bool{commit: true}
	for ; commit > ancestor; commit-- {
		for _, parent := range h.Parents[commit] {
			isReachable[parent] = isReachable[parent] || isReachable[commit]
		}
	}
	return isReachable[ancestor]
}

// PickDescendant returns a random descendant of ancestor. At least one must exist.
func (h *History) PickDescendant(r *rand.Rand, ancestor int) int {
	for {
		if commit := ancestor + 1 + r.IntN(h.Tip()-ancestor); h.IsAncestor(ancestor, commit) {
			return commit
		}
	}
}

// RenderHeader returns the content of the header at commit. Filler lines separate the settings, so that each is a
// separate diff hunk.
func (h *History) RenderHeader(commit int) string {
	values := map[string]string{}
	for _, c := range h.changes {
		if h.IsAncestor(c.commit, commit) {
			values[c.name] = c.value
		} else if _, isSet := values[c.name]; !isSet {
			values[c.name] = "" // every commit has a line for every setting
		}
	}
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(values)) {
		fmt.Fprintf(&text, "%s = %s;\n", name, values[name])
		for line := range 7 {
			fmt.Fprintf(&text, "// line %d about %s\n", line, name)
		}
	}
	return text.String()
}

// IsOn reports whether the setting name has the value "on" in the header content text.
func IsOn(text, name string) bool { return strings.Contains("\n"+text, "\n"+name+" = on;\n") }

// Hash returns the hash of commit. It is valid only after Scenario.CreateFiles; before that, use the commit's tag.
func (h *History) Hash(commit int) string { return h.hashes[commit] }

// FormatTag returns the name of the git tag of commit.
func FormatTag(commit int) string { return fmt.Sprint("c", commit) }

// FindCommit returns the number of the commit with the given hash, or -1.
func (h *History) FindCommit(hash string) int { return slices.Index(h.hashes, hash) }

// createRepository creates a git repository of the history in dir, and checks out its tip.
func (h *History) createRepository(t *testing.T, dir string) {
	t.Helper()
	var stream strings.Builder
	tags := []string{"rev-parse"}
	for commit, parents := range h.Parents {
		fmt.Fprintf(
			&stream,
			"commit refs/tags/%s\nmark :%d\ncommitter Test <test@example.com> %d +0000\ndata <<END\n%s\nEND\n",
			FormatTag(commit),
			commit+1,
			1600000000+commit*3600,
			FormatTag(commit),
		)
		for i, parent := range parents {
			fmt.Fprintf(&stream, "%s :%d\n", []string{"from", "merge"}[min(i, 1)], parent+1)
		}
		fmt.Fprintf(&stream, "deleteall\nM 100644 inline %s\ndata <<END\n%sEND\n", h.FindHeaderPath(commit),
			h.RenderHeader(commit))
		fmt.Fprintf(&stream, "M 100644 inline NEWS\ndata <<END\n%d\nEND\n\n", commit)
		tags = append(tags, FormatTag(commit))
	}
	runGit := func(stdin string, args ...string) string {
		command := exec.CommandContext(t.Context(), "git", append([]string{"-C", dir}, args...)...)
		command.Stdin, command.Stderr = strings.NewReader(stdin), os.Stderr
		out, err := command.Output()
		requireNoError(t, err)
		return string(out)
	}
	runGit("", "init", "-q", "--template=", "-b", "unborn")
	runGit(stream.String(), "fast-import", "--quiet")
	runGit("", "checkout", "-q", "-b", "main", FormatTag(h.Tip()))
	h.hashes = strings.Fields(runGit("", tags...))
}
