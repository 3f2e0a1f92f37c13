package git

import (
	"context"
	"fmt"
	"maps"
	"math"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/testutil"
)

func TestSearchChangedLines(t *testing.T) {
	c := newCheckout(t)
	root := c.commitFiles("a.h", "int fence;\nint other;\n", "fence", "")
	addCommit := c.commitFiles("a.h", "int fence;\nint other;\nfence(1);\n")
	longerNameCommit := c.commitFiles("a.h", "int fence;\nint other_fence2;\nfence(1);\n")
	c.commitFiles("unread.h", "fence\n")
	fileNameCommit := c.commitFiles("fence", "++ looks like a header\n")
	removeCommit := c.commitFiles("a.h", "int other_fence2;\nfence(1);\n")

	texts := []string{"fence", "int fence;", "header", ""}
	actual, err := c.openRepo().SearchChangedLines(root, removeCommit, []string{"a.h", "fence"}, texts)
	expected := []FileCommit{
		{
			removeCommit, []string{"a.h"}, []string{"fence", "int fence;"},
		}, {fileNameCommit, []string{"fence"}, []string{"header"}},
		{longerNameCommit, []string{"a.h"}, nil}, {addCommit, []string{"a.h"}, []string{"fence"}},
	}
	if err != nil || !reflect.DeepEqual(actual, expected) {
		t.Errorf("got %q, %v, expected %q", actual, err, expected)
	}
}

func TestSearchChangedLinesKeepsOrderAcrossBatches(t *testing.T) {
	const commits = 3 * pairsPerProcess
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	c := newCheckout(t)
	var stream strings.Builder
	for i := range commits {
		fmt.Fprintf(&stream, "commit refs/heads/main\ncommitter A <a@example.com> %d +0000\ndata 0\n", i)
		fmt.Fprintf(&stream, "M 644 inline a.h\ndata <<END\n%s\nEND\n", strings.Repeat("fence ", 1+i%2))
	}
	cmd := newCommand(t.Context(), c.dir, nil, "fast-import", "--quiet")
	cmd.Stdin = strings.NewReader(stream.String())
	testutil.Must(t, cmd.Run())

	newestFirst := strings.Fields(c.runGit("rev-list", "main"))
	var expected []FileCommit
	for _, commit := range newestFirst[:commits-1] {
		expected = append(expected, FileCommit{commit, []string{"a.h"}, []string{"fence"}})
	}
	actual, err := c.openRepo().SearchChangedLines(newestFirst[commits-1], newestFirst[0], []string{"a.h"},
		[]string{"fence"})
	if err != nil || !reflect.DeepEqual(actual, expected) {
		t.Errorf("got %d commits and %v, want each of %d once, newest first", len(actual), err, len(expected))
	}
}

func TestPathRejectsNonAncestor(t *testing.T) {
	c, records := newCheckout(t), mapRecords{}
	olderCommit, newerCommit := c.commitFiles("a", "1"), c.commitFiles("a", "2")
	for _, r := range []*Repo{c.openWithRecords(records), newCheckout(t).openWithRecords(records)} {
		if actual, err := r.Path(newerCommit, olderCommit); err == nil ||
			!strings.Contains(err.Error(), "is not an ancestor") {
			t.Errorf("got %q, %v", actual, err)
		}
	}
}

type mapRecords map[string][]byte

func (m mapRecords) Get(key string) ([]byte, error) { return m[key], nil }

func (m mapRecords) Put(records map[string][]byte) error {
	maps.Copy(m, records)
	return nil
}

// openWithRecords opens a checkout that persists every query result, regardless of the query's duration.
func (c checkout) openWithRecords(records Records) *Repo {
	r := c.openRepo()
	r.SetQueryStore(records)
	r.queries.minTime = 0
	return r
}

func TestCachedResultsNeedNoRepository(t *testing.T) {
	c, records := newCheckout(t), mapRecords{}
	commits := []string{c.commitFiles("caf\xe9.h", "1\n"), c.commitFiles("caf\xe9.h", "2\n"), c.commitFiles("other", "")}
	type queryResults struct {
		path, rangeCommits []string
		touches            []FileCommit
		blamedCommit       string
	}
	runQueries := func(r *Repo) (s queryResults) {
		s.path, _ = r.Path(commits[0], commits[2])
		s.rangeCommits, _ = r.Between(commits[0], commits[2])
		s.touches, _ = r.SearchChangedLines(commits[0], commits[2], []string{"caf\xe9.h"}, []string{"2"})
		s.blamedCommit = r.BlameLine("", commits[2], "caf\xe9.h", 1)
		return s
	}
	touches := []FileCommit{{commits[1], []string{"caf\xe9.h"}, []string{"2"}}}
	expected := queryResults{commits, []string{commits[2], commits[1]}, touches, commits[1]}
	first := runQueries(c.openWithRecords(records))
	second := runQueries(newCheckout(t).openWithRecords(records))
	if !reflect.DeepEqual(first, expected) || !reflect.DeepEqual(second, expected) {
		t.Errorf("got %q and then %q, expected %q", first, second, expected)
	}
}

func TestMutableHistoryIsNotCached(t *testing.T) {
	origin := newCheckout(t)
	commits := []string{origin.commitFiles("a", "1"), origin.commitFiles("a", "2"), origin.commitFiles("a", "3")}
	for name, change := range map[string]func(c checkout) (tip string){
		"a branch's name": func(c checkout) string {
			c.runGit("reset", "--hard", commits[1])
			return "main"
		},
		"a shallow clone": func(c checkout) string {
			c.runGit("fetch", "--depth=2")
			return commits[2]
		},
		"a replaced commit": func(c checkout) string {
			c.runGit("replace", "--graft", commits[2], commits[0])
			return commits[2]
		},
		"a graft": func(c checkout) string {
			c.writeFiles(".git/info/grafts", commits[1]+"\n")
			return commits[2]
		},
	} {
		c, records := checkout{t, t.TempDir()}, mapRecords{}
		c.runGit("clone", "file://"+origin.dir, ".")
		for _, tip := range []string{"main", commits[2]} {
			if actual, err := c.openWithRecords(records).Path("", tip); err != nil || !slices.Equal(actual, commits) {
				t.Fatalf("%s: at first got %q, %v", name, actual, err)
			}
		}
		tip := change(c)
		if actual, err := c.openWithRecords(records).Path("", tip); err != nil || len(actual) != 2 {
			t.Errorf("%s: got %q, %v", name, actual, err)
		}
	}
}

func TestEvictClones(t *testing.T) {
	cache := t.TempDir()
	var roots []string
	var cancelFuncs []context.CancelFunc
	for age := range 3 {
		origin := newCheckout(t)
		origin.commitFiles("a", "1")
		ctx, cancel := context.WithCancel(t.Context())
		root, err := CloneRepository(ctx, "file://"+origin.dir, cache, func(message string) { t.Error(message) })
		testutil.Must(t, err)
		testutil.Must(t, os.Chtimes(root+".stamp", time.Time{}, time.Now().Add(-time.Duration(age)*time.Hour)))
		roots, cancelFuncs = append(roots, root), append(cancelFuncs, cancel)
	}
	// The lock of a clone is released asynchronously after its context is cancelled.
	evictUntilRemaining := func(cutoff time.Time, maxBytes int64, expected ...string) {
		t.Helper()
		testutil.WaitUntil(t, fmt.Sprintf("only the clones %q to remain", expected), func() bool {
			EvictClones(cache, cutoff, maxBytes)
			remainingRoots := slices.DeleteFunc(slices.Clone(roots), func(root string) bool {
				_, err := os.Stat(root)
				return err != nil
			})
			if len(remainingRoots) < len(expected) {
				t.Fatalf("%q remain, expected %q", remainingRoots, expected)
			}
			return slices.Equal(remainingRoots, expected)
		})
	}
	size := EvictClones(cache, time.Time{}, math.MaxInt64)
	evictUntilRemaining(time.Time{}, 0, roots...)
	for _, cancel := range cancelFuncs {
		cancel()
	}
	evictUntilRemaining(time.Time{}, size-1, roots[:2]...)
	evictUntilRemaining(time.Now().Add(-time.Minute), math.MaxInt64, roots[0])
	if remainingRoots := EvictClones(cache, time.Time{}, math.MaxInt64); remainingRoots < size/4 ||
		remainingRoots > size/2 {
		t.Errorf("one clone of three has %d bytes of %d", remainingRoots, size)
	}
}
