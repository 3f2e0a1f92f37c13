package git

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestHunksApplyAndRevert(t *testing.T) {
	dir := t.TempDir()
	for _, args := range [][]string{
		{"init", "-q"},
		{"-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-q", "--allow-empty", "-m", "start"},
	} {
		if _, err := runCommand(t.Context(), dir, []string{"GIT_CONFIG_GLOBAL=" + os.DevNull}, args...); err != nil {
			t.Fatal(err)
		}
	}
	r, err := Open(t.Context(), dir, filepath.Join(t.TempDir(), "objects"))
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	requireValue := func(value string, err error) string {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
	root := requireValue(r.ResolveRevision("HEAD"))
	commitText := func(text string) string {
		entry, err := r.WriteFile([]byte(text), File, root)
		requireValue(entry.ID, err)
		return requireValue(r.CommitEdits(root, "text", map[string]Entry{"a file": entry}))
	}
	readText := func(commit string) string {
		entry, _ := r.LookupEntry(commit, "a file")
		data, err := r.Read(entry.ID)
		return requireValue(string(data), err)
	}

	random := rand.New(rand.NewPCG(1, 2))
	for range 40 {
		var old, changedLines []string
		for i := range 1 + random.IntN(12) {
			old = append(old, fmt.Sprint("line ", i))
			outcomes := [][]string{{old[i]}, {old[i]}, {}, {fmt.Sprint("new ", i)}, {fmt.Sprint("added ", i), old[i]}}
			changedLines = append(changedLines, outcomes[random.IntN(len(outcomes))]...)
		}
		from, to := strings.Join(old, "\n")+"\n", strings.Join(changedLines, "\n")+strings.Repeat("\n", random.IntN(2))
		changes, _ := r.DiffCommits(commitText(from), commitText(to))
		if len(changes) == 0 {
			continue
		}
		hunks, err := r.SplitChange(changes[0])
		if actual := readText(requireValue(r.ApplyHunks(commitText(from), hunks))); actual != to || err != nil {
			t.Fatalf("all hunks of %q to %q give %q, %v", from, to, actual, err)
		}
		// Reverting hunks[i] in the new text must equal applying all other hunks to the old text.
		i := random.IntN(len(hunks))
		singleChange, _ := r.DiffCommits(commitText(from), requireValue(r.ApplyHunks(commitText(from), hunks[i:i+1])))
		expected := readText(requireValue(r.ApplyHunks(commitText(from), slices.Delete(slices.Clone(hunks), i, i+1))))
		if revertCommit := requireValue(r.RevertChanges(commitText(to), singleChange)); revertCommit == "" ||
			readText(revertCommit) != expected {
			t.Fatalf("hunk %d of %q to %q is not undone to %q", i, from, to, expected)
		}
	}
}
