package git

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/testutil"
)

// A checkout is a real repository that a test builds.
type checkout struct {
	t   *testing.T
	dir string
}

func newCheckout(t *testing.T, initFlags ...string) checkout {
	t.Helper()
	config := filepath.Join(t.TempDir(), "config")
	const settings = "[user]\nname=A\nemail=a@example.com\n[protocol \"file\"]\nallow=always\n[maintenance]\nauto=false\n"
	testutil.Must(t, os.WriteFile(config, []byte(settings), 0o600))
	t.Setenv("GIT_CONFIG_GLOBAL", config)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	c := checkout{t, t.TempDir()}
	c.runGit(append([]string{"init", "--initial-branch=main"}, initFlags...)...)
	return c
}

func (c checkout) runGit(args ...string) string {
	c.t.Helper()
	out, err := runCommand(c.t.Context(), c.dir, nil, args...)
	testutil.Must(c.t, err)
	return strings.TrimSpace(out)
}

// writeFiles writes files to the checkout. pairs alternates file names and contents.
func (c checkout) writeFiles(pairs ...string) {
	c.t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		testutil.WriteFiles(c.t, c.dir, testutil.Files{pair[0]: pair[1]})
	}
}

func (c checkout) joinPath(name string) string { return filepath.Join(c.dir, name) }

func (c checkout) commitFiles(pairs ...string) string {
	c.t.Helper()
	c.writeFiles(pairs...)
	c.runGit("add", "--all")
	c.runGit("commit", "--allow-empty", "--message=Subject\n\nBody", "--date=@1000000000")
	return c.runGit("rev-parse", "HEAD")
}

func (c checkout) openRepo() *Repo {
	c.t.Helper()
	r, err := Open(c.t.Context(), c.dir, c.t.TempDir())
	testutil.Must(c.t, err)
	c.t.Cleanup(r.Close)
	return r
}

// readAllFiles returns the content of every file, including those in .git.
func (c checkout) readAllFiles() map[string]string {
	c.t.Helper()
	files := map[string]string{}
	testutil.Must(c.t, filepath.WalkDir(c.dir, func(path string, _ fs.DirEntry, err error) error {
		data, _ := os.ReadFile(path)
		files[path] = string(data)
		return err
	}))
	return files
}

// checkDiff compares the diff between from and to with expected, which lists each change as path:from>to.
func checkDiff(t *testing.T, r *Repo, from, to, expected string) {
	t.Helper()
	formatContent := func(entry Entry) string {
		if entry.ID == "" {
			return ""
		}
		data, err := r.Read(entry.ID)
		testutil.Must(t, err)
		return map[Mode]string{Executable: "*", Symlink: "@"}[entry.Mode] + string(data)
	}
	changes, err := r.DiffCommits(from, to)
	testutil.Must(t, err)
	var actual []string
	for _, change := range changes {
		actual = append(actual, fmt.Sprintf("%s:%s>%s", change.Path, formatContent(change.From), formatContent(change.To)))
	}
	if strings.Join(actual, " ") != expected {
		t.Errorf("the diff is %s, expected %s", strings.Join(actual, " "), expected)
	}
}

func TestDiffAndLookup(t *testing.T) {
	c := newCheckout(t)
	first := c.commitFiles("dir/é b", "1", "gone", "1", "run", "1", "same", "1", "turns", "1")
	c.runGit("rm", "gone", "turns")
	testutil.Must(t, os.Chmod(c.joinPath("run"), 0o700))
	testutil.Must(t, os.Symlink("dir", c.joinPath("link")))
	second := c.commitFiles("dir/é b", "2", "turns/directory", "2")
	r := c.openRepo()

	checkDiff(t, r, first, second, "dir/é b:1>2 gone:1> link:>@dir run:1>*1 turns:1> turns/directory:>2")
	checkDiff(t, r, "", first, "dir/é b:>1 gone:>1 run:>1 same:>1 turns:>1")
	checkDiff(t, r, second, second, "")
	for file, expected := range map[string]Mode{
		"dir": Directory, "dir/é b": File, "run": Executable, "link/é b": Symlink, "gone": "", "same/x": "",
	} {
		if actual, err := r.LookupEntry(second, file); err != nil || actual.Mode != expected {
			t.Errorf("Lookup(%q) = %+v, %v", file, actual, err)
		}
	}
	actual, err := r.ReadCommit(second)
	if err != nil || actual.Subject != "Subject" || !slices.Equal(actual.Parents, []string{first}) {
		t.Errorf("got %+v, %v", actual, err)
	}
}

func TestEditCreatesSameTreeAsGit(t *testing.T) {
	// These names sort differently as files and as directories.
	names := []string{"a.b", "a/b", "a/c/d", "a/c.d", "a-", "a0", "b/c"}
	for _, format := range []string{"sha1", "sha256"} {
		c := newCheckout(t, "--object-format="+format)
		parent, random := c.commitFiles("a/kept", "0"), rand.New(rand.NewPCG(1, 1))
		r := c.openRepo()
		for round := range 6 {
			edits, content := map[string]Entry{}, fmt.Sprint(round)
			entry, err := r.WriteFile([]byte(content), File, parent)
			testutil.Must(t, err)
			for _, i := range random.Perm(len(names))[:3] {
				edits[names[i]] = entry
				c.writeFiles(names[i], content)
			}
			if round%2 == 1 {
				edits["a.b"] = Entry{}
				testutil.Must(t, os.RemoveAll(c.joinPath("a.b")))
			}
			editedCommit, err := r.CommitEdits(parent, "Edit", edits)
			testutil.Must(t, err)
			repeatedCommit, err := r.CommitEdits(parent, "Edit", edits)
			testutil.Must(t, err)
			actual, err := r.runGit("rev-parse", editedCommit+"^", editedCommit+"^{tree}")
			expected := []string{parent, c.runGit("rev-parse", c.commitFiles()+"^{tree}")}
			if err != nil || repeatedCommit != editedCommit || !slices.Equal(strings.Fields(actual), expected) {
				t.Fatalf("%s, %v: parent and tree are %q, %v, expected %q", format, edits, actual, err, expected)
			}
			parent = editedCommit
		}
	}
}

func TestWorkTreeIsNotModified(t *testing.T) {
	c := newCheckout(t)
	head := c.commitFiles(".gitignore", "*.o", "changed", "1", "gone", "1", "moved", "1",
		"skipped", "1", "undone", "1", "d/f", "1", "f", "1")
	shouldSkip := func(path string) bool { return path == "skipped" }
	r := c.openRepo()
	if tree, err := r.ReadWorkTree(shouldSkip); err != nil || tree.Commit != head {
		t.Errorf("a clean checkout: %+v, %v", tree, err)
	}

	c.runGit("mv", "moved", "new name")
	c.runGit("rm", "-r", "d", "f")
	c.writeFiles("staged", "2", "undone", "2", "d", "2", "f/f", "2")
	c.runGit("add", "--all")
	c.writeFiles("changed", "2", "skipped", "2", "undone", "1", "notes/a", "", "a.o", "")
	testutil.Must(t, os.Remove(c.joinPath("gone")))
	testutil.Must(t, os.Chmod(c.joinPath("changed"), 0o700))
	filesBefore := c.readAllFiles()
	t.Setenv("GIT_INDEX_FILE", filepath.Join(t.TempDir(), "index")) // git sets this variable for hooks

	tree, err := r.ReadWorkTree(shouldSkip)
	untrackedFiles, untrackedErr := r.ListUntracked()
	if errors.Join(err, untrackedErr) != nil || tree.Head != head || fmt.Sprint(untrackedFiles) != "[a.o notes]" {
		t.Fatalf("got %+v, %v and %q, %v", tree, err, untrackedFiles, untrackedErr)
	}
	checkDiff(t, r, head, tree.Commit, "changed:1>*2 d:>2 d/f:1> f:1> f/f:>2 gone:1> moved:1> new name:>1 staged:>2")
	if !maps.Equal(c.readAllFiles(), filesBefore) {
		t.Error("the checkout was changed")
	}
}

func TestSubmoduleIsADirectory(t *testing.T) {
	origin, c := newCheckout(t), newCheckout(t)
	origin.commitFiles("a.h", "1", "b.h", "1")
	c.runGit("submodule", "add", origin.dir, "third/sub")
	sub := checkout{t, c.joinPath("third/sub")}
	first := c.commitFiles()
	sub.commitFiles("a.h", "2")
	second := c.commitFiles()
	sub.writeFiles("b.h", "3", "new.h", "")
	r := c.openRepo()

	checkDiff(t, r, first, second, "third/sub/a.h:1>2")
	old, err := r.LookupEntry(first, "third/sub/a.h")
	testutil.Must(t, err)
	revertCommit, err := r.CommitEdits(second, "Revert", map[string]Entry{"third/sub/a.h": old})
	testutil.Must(t, err)
	checkDiff(t, r, first, revertCommit, "")

	tree, err := r.ReadWorkTree(func(string) bool { return false })
	untrackedFiles, untrackedErr := r.ListUntracked()
	if errors.Join(err, untrackedErr) != nil || !slices.Equal(untrackedFiles, []string{"third/sub/new.h"}) {
		t.Fatalf("got %+v, %v and %q, %v", tree, err, untrackedFiles, untrackedErr)
	}
	checkDiff(t, r, second, tree.Commit, "third/sub/b.h:1>3")

	unfetchedClone := checkout{t, t.TempDir()}
	unfetchedClone.runGit("clone", c.dir, ".")
	checkDiff(t, unfetchedClone.openRepo(), first, second, "")

	c.runGit("rm", "--force", "third/sub")
	checkDiff(t, c.openRepo(), first, second, "third/sub/a.h:1>2")
}

func TestHistory(t *testing.T) {
	c := newCheckout(t)
	root := c.commitFiles("root", "")
	c.runGit("checkout", "-b", "branch")
	side1, side2 := c.commitFiles("side", "1"), c.commitFiles("side", "2")
	c.runGit("checkout", "main")
	trunk := c.commitFiles("trunk", "")
	c.runGit("merge", "--no-commit", "branch")
	merge := c.commitFiles()
	c.runGit("checkout", "--orphan", "apart")
	orphan := c.commitFiles()
	r := c.openRepo()

	for base, expected := range map[string][]string{
		"": {root, trunk, merge}, root: {root, trunk, merge}, side1: {side1, side2, merge}, merge: {merge}, orphan: nil,
	} {
		if actual, err := r.Path(base, merge); !slices.Equal(actual, expected) || (err != nil) != (expected == nil) {
			t.Errorf("Path(%q) = %q, %v, expected %q", base, actual, err, expected)
		}
	}
	for commit, expected := range map[string][]string{merge: {trunk, side2}, root: nil} {
		if actual, err := r.Parents(commit); err != nil || !slices.Equal(actual, expected) {
			t.Errorf("Parents(%s) = %q, %v", commit, actual, err)
		}
	}
	for commit, expected := range map[string]string{side2: root, merge: trunk, orphan: ""} {
		if actual, err := r.MergeBase(trunk, commit); err != nil || actual != expected {
			t.Errorf("MergeBase with %s = %q, %v", commit, actual, err)
		}
	}
	if actual, err := r.Between(trunk, merge); err != nil || !slices.Equal(actual, []string{merge, side2, side1}) {
		t.Errorf("Between = %q, %v", actual, err)
	}
}

func TestShallowCloneHint(t *testing.T) {
	origin, c := newCheckout(t), checkout{t, t.TempDir()}
	first, second := origin.commitFiles("a", "1"), origin.commitFiles("a", "2")
	c.runGit("clone", "--depth=1", "file://"+origin.dir, ".")
	r := c.openRepo()
	if _, err := r.ResolveRevision(first); !strings.Contains(hint.ExtractFromError(err), "--unshallow") {
		t.Errorf("got %v, with the hint %q", err, hint.ExtractFromError(err))
	}
	if parents, err := r.Parents(second); err != nil || len(parents) > 0 {
		t.Errorf("got parents %q, %v", parents, err)
	}
}

func TestCloneUpdatesFromOrigin(t *testing.T) {
	origin, cache := newCheckout(t), t.TempDir()
	for _, name := range []string{"one", "two"} {
		expected := origin.commitFiles("a", name)
		origin.runGit("branch", name)
		origin.runGit("tag", "--message=Release", "v-"+name)
		root, err := CloneRepository(t.Context(), "file://"+origin.dir, cache, func(message string) { t.Error(message) })
		testutil.Must(t, err)
		r := checkout{t, root}.openRepo()
		for _, revision := range []string{"HEAD", name, "v-" + name, expected[:10]} {
			if actual, err := r.ResolveRevision(revision); err != nil || actual != expected {
				t.Errorf("Resolve(%q) = %q, %v, expected %s", revision, actual, err, expected)
			}
		}
	}
}

func TestDescribeWorksInCopiedTree(t *testing.T) {
	c, checkoutCopy := newCheckout(t), checkout{t, t.TempDir()}
	taggedCommit := c.commitFiles("a", "1")
	c.runGit("tag", "--message=Release", "v1")
	c.commitFiles("a", "2")
	checkoutCopy.writeFiles("a", "1")
	repo := c.openRepo()
	testutil.Must(t, repo.WriteGitDir(checkoutCopy.dir, taggedCommit))
	checkoutCopy.writeFiles(".git/index", "damaged")
	testutil.Must(t, repo.WriteIndex(checkoutCopy.joinPath(".git/index"), taggedCommit))
	if actual := checkoutCopy.runGit("describe", "--dirty"); actual != "v1" {
		t.Errorf("got %q", actual)
	}
}

func TestMainBranchesOrderAndDeduplication(t *testing.T) {
	c := newCheckout(t)
	old, trunk, release := c.commitFiles("a", "1"), c.commitFiles("a", "2"), c.commitFiles("a", "3")
	c.runGit("remote", "add", "origin", t.TempDir())
	c.runGit("update-ref", "refs/remotes/origin/trunk", trunk)
	c.runGit("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/trunk")
	c.runGit("update-ref", "refs/remotes/origin/release", release)
	c.runGit("checkout", "--track", "-b", "mine", "origin/release")
	c.runGit("branch", "develop", old)
	c.commitFiles("a", "4")
	actual, err := c.openRepo().ListMainBranches()
	testutil.Must(t, err)
	expected := []Branch{{"origin/release", release}, {"origin/trunk", trunk}, {"develop", old}}
	if !slices.Equal(actual, expected) {
		t.Errorf("got %v, expected %v", actual, expected)
	}
}

func TestMeasureCommit(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		c := newCheckout(t, "--object-format="+format)
		commit := c.commitFiles("d/same", "123", "d.edited", "45", "empty", "")
		c.writeFiles("d.edited", "5432")
		if size, err := c.openRepo().MeasureCommit(commit); err != nil || size != (Size{Files: 3, Bytes: 5}) {
			t.Errorf("with %s the size is %+v (%v)", format, size, err)
		}
	}
}

func TestWorkTreeIncludesSkipWorktreeFiles(t *testing.T) {
	c := newCheckout(t)
	head := c.commitFiles("skipped", "1", "assumed", "1", "unchanged", "1", "sparse/a", "1", "edited", "1")
	c.runGit("update-index", "--skip-worktree", "skipped", "unchanged", "sparse/a")
	c.runGit("update-index", "--assume-unchanged", "assumed")
	c.writeFiles("skipped", "2", "assumed", "2", "edited", "2")
	testutil.Must(t, os.RemoveAll(c.joinPath("sparse")))
	r := c.openRepo()
	tree, err := r.ReadWorkTree(func(string) bool { return false })
	if err != nil || !slices.Equal(tree.Sparse, []string{"sparse/a"}) || r.FindEditParent(tree.Commit) != head {
		t.Fatalf("got %+v, %v", tree, err)
	}
	checkDiff(t, r, head, tree.Commit, "assumed:1>2 edited:1>2 skipped:1>2")
}

func TestCheckOutConvertedAppliesTheAttributesOfItsCommit(t *testing.T) {
	c := newCheckout(t)
	c.runGit("config", "filter.upper.clean", "tr A-Z a-z")
	c.runGit("config", "filter.upper.smudge", "tr a-z A-Z")
	old := c.commitFiles("d/.gitattributes", "*.h filter=upper\n*.bat eol=crlf\n",
		"d/a.h", "TEXT", "d/b.bat", "x\n", "c.h", "text")
	c.runGit("rm", "-r", "d")
	c.commitFiles()
	r, dir, filesBefore := c.openRepo(), filepath.Join(t.TempDir(), "converted"), c.readAllFiles()
	names := []string{"d/a.h", "d/b.bat", "c.h"}
	convertedFiles, err := r.CheckOutConverted(dir, old, names)
	if err != nil || !slices.Equal(convertedFiles, names[:2]) {
		t.Fatalf("got %q, %v", convertedFiles, err)
	}
	for name, expected := range map[string]string{"d/a.h": "TEXT", "d/b.bat": "x\r\n"} {
		if actual, _ := os.ReadFile(filepath.Join(dir, name)); string(actual) != expected {
			t.Errorf("%s contains %q, expected %q", name, actual, expected)
		}
	}
	if name, err := r.FindFiltered(old, []string{"c.h", "d/b.bat", "d/a.h"}); name != "d/a.h" || err != nil {
		t.Errorf("the filtered file is %q (%v)", name, err)
	}
	if !maps.Equal(c.readAllFiles(), filesBefore) {
		t.Error("the checkout was changed")
	}
}
