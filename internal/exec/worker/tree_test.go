package worker

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/base/isolation"
	"github.com/rbisect/rbisect/internal/exec/exectest"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/testutil"
)

// newLibraryProbe returns a probe that runs script in the library's root directory.
func (f *fixture) newLibraryProbe(script string) probe.Probe {
	return f.probe(exectest.NewScriptStep("cd ../lib && { " + script + "\n}"))
}

// forEachMethod runs test with each isolation method. The method None uses the same layout as Landlock.
func forEachMethod(t *testing.T, test func(t *testing.T, method isolation.Method)) {
	t.Parallel()
	for _, method := range []isolation.Method{isolation.Namespace, isolation.Landlock} {
		t.Run(string(method), func(t *testing.T) { test(t, method) })
	}
}

func (f *fixture) useMethod(method isolation.Method) *fixture {
	f.method = method
	return f
}

// listScript prints the type of each entry beneath the working directory, each link's target and each file's content.
const listScript = `find . -name .git -prune -o -printf '%p %y %l\n' | sort
	find . -name .git -prune -o -type f -exec grep -H '' {} + | sort`

func (f *fixture) listUserLibrary() string {
	cmd := exec.CommandContext(f.Context(), "sh", "-c", listScript)
	cmd.Dir = f.userDir.Library
	out, err := cmd.Output()
	testutil.Must(f.T, err)
	return string(out)
}

func TestCheckoutRevertsChangesOfEarlierBuilds(t *testing.T) {
	// Some of these scripts access a path only in the system call that modifies it.
	scripts := []string{
		"echo more >>d/a", "echo new >>d/log", "unlink d/e/b", "unlink x", "mv d/a d/c", "mv d moved", "rm -r d",
		"mkdir -p d/new/deep; touch d/new/deep/f", "ln d/a hard; echo more >>hard", "truncate -s 0 top", "chmod 0 d/e",
		"rm -r d; ln -s ../../outside d", "rm top; mkdir top; touch top/f", "rm -r d; touch d", "rm -rf .git",
		"mkfifo d/pipe", "ln -s top l; echo more >>l", "mv d t; mv t d; unlink d/a", "echo more >>x/y", "true",
		"rm -r d; mkdir d", "rm -r ./*",
	}
	forEachMethod(t, func(t *testing.T, method isolation.Method) {
		t.Parallel()
		for _, untraced := range []bool{false, true} {
			t.Run(fmt.Sprint("untraced ", untraced), func(t *testing.T) {
				f := newFixture(t, nil, testutil.Files{"top": "1", "d/a": "a", "d/e/b": "b", "x": "a file"}).useMethod(method)
				externalDir := filepath.Join(f.userDir.Dir, "outside")
				testutil.WriteFiles(t, externalDir, testutil.Files{"a": "outside", "e/b": "outside"})
				revisions, expected := []string{f.revision}, []string{f.listUserLibrary()}
				commitChanges := func(removedPath string, files testutil.Files) {
					testutil.Must(t, os.RemoveAll(filepath.Join(f.userDir.Library, removedPath)))
					revisions, expected = append(revisions, f.userDir.Commit(files)), append(expected, f.listUserLibrary())
				}
				commitChanges("x", testutil.Files{"x/y": "in a directory", "top": "2"})
				commitChanges("d/e", testutil.Files{"d/a": "changed"})
				testutil.Must(t, os.RemoveAll(f.userDir.Library+"/x"))
				testutil.Must(t, os.Symlink("../outside", f.userDir.Library+"/x"))
				commitChanges("top", testutil.Files{"new/deep/file": "new"})
				f.startPool().pool.config.Machine.Untraced = untraced
				before := takeSnapshot(t, f.userDir.Dir)
				random := rand.New(rand.NewPCG(1, 2))
				for _, script := range slices.Concat(scripts, scripts) {
					from, to := random.IntN(len(revisions)), random.IntN(len(revisions))
					f.revision = revisions[from]
					f.run(f.newLibraryProbe(script))
					f.revision = revisions[to]
					if actual := f.runToSuccess(f.newLibraryProbe(listScript)).Steps[0].Output; actual != expected[to] {
						t.Fatalf("after %q at revision %d, revision %d is\n%s\nexpected\n%s", script, from, to, actual, expected[to])
					}
				}
				checkUnchanged(t, f.userDir.Dir, before)
			})
		}
	})
}

func TestCheckoutVisitsOnlyChangedPaths(t *testing.T) {
	f := newFixture(t, nil, testutil.Files{"same": "1", "changed": "1", "far/away": "1"}).useMethod(isolation.Landlock)
	secondRevision := f.userDir.Commit(testutil.Files{"changed": "2"})
	f.startPool().runToSuccess(f.newLibraryProbe("cat same changed"))
	dir := f.pool.slots[0].tree.root + f.userDir.Library
	before := takeSnapshot(t, dir)
	testutil.WriteFiles(t, dir, testutil.Files{"far/marker": "a walk of the tree would remove this"})
	f.revision = secondRevision
	f.runToSuccess(f.newLibraryProbe("grep 2 changed && test -f far/marker"))
	if after := takeSnapshot(t, dir); after[dir+"/same"] != before[dir+"/same"] {
		t.Errorf("the file went from %s to %s", before[dir+"/same"], after[dir+"/same"])
	}
}

func TestOverlayHoldsOnlyTheFilesThatDifferFromTheWorkTree(t *testing.T) {
	f := newFixture(t, nil, testutil.Files{"same": "1", "changed": "1"})
	f.userDir.Commit(testutil.Files{"changed": "2", "added": "2"})
	output := f.startPool().runToSuccess(f.newLibraryProbe(`pwd; stat -c %y same`)).Steps[0].Output
	info, err := os.Stat(f.userDir.Library + "/same")
	testutil.Must(t, err)
	if !strings.HasPrefix(output, probe.LibraryDir+"\n"+info.ModTime().Format("2006-01-02 15:04:05.000000000")) {
		t.Errorf("the build printed %q, and the user's file has the time %v", output, info.ModTime())
	}
	expected := []string{f.userDir.Library + "/added", f.userDir.Library + "/changed"}
	if actual := slices.Sorted(maps.Keys(f.pool.slots[0].tree.files)); !slices.Equal(actual, expected) {
		t.Errorf("the overlay holds %q", actual)
	}
}

func TestCancelledBuildLeavesNothingInTheTree(t *testing.T) {
	f := newFixture(t, nil, testutil.Files{"d/a": "a"}).startPool()
	ctx, cancel := context.WithCancel(t.Context())
	result := exectest.RunAsync(func() (*probe.Outcome, error) {
		return f.pool.Run(ctx, f.newLibraryProbe("echo >d/left; sleep 600"), probe.NewPriority(probe.Required))
	})
	writtenPath := f.pool.slots[0].tree.root + f.userDir.Library + "/d/left"
	testutil.WaitUntil(t, "the build's file", func() bool { return isRegular(writtenPath) })
	cancel()
	testutil.ReceiveValue(t, result)
	f.runToSuccess(f.newLibraryProbe("test ! -e d/left"))
}

func TestEditDuringTheRunDoesNotReachATrial(t *testing.T) {
	forEachMethod(t, func(t *testing.T, method isolation.Method) {
		f := newFixture(t, nil, testutil.Files{"edited": "old", "removed": "old",
			"kept": "old"}).useMethod(method).startPool()
		time.Sleep(20 * time.Millisecond) // a file's change time lags the clock by up to one tick
		testutil.WriteFiles(t, f.userDir.Library, testutil.Files{"edited": "new"})
		testutil.Must(t, os.Remove(f.userDir.Library+"/removed"))
		actual := f.runToSuccess(f.newLibraryProbe("cat edited removed kept")).Steps[0].Output
		if strings.TrimSpace(actual) != "oldoldold" {
			t.Errorf("the build read %q", actual)
		}
	})
}

func TestTrackedFileTemporarilyReplacesUntrackedFile(t *testing.T) {
	forEachMethod(t, func(t *testing.T, method isolation.Method) {
		f := newFixture(t, nil, testutil.Files{"a.h": "tracked ", "gen": "a file"}).useMethod(method)
		firstRevision := f.revision
		testutil.Must(t, os.Remove(f.userDir.Library+"/a.h"))
		testutil.Must(t, os.Remove(f.userDir.Library+"/gen"))
		secondRevision := f.userDir.Commit(nil)
		testutil.WriteFiles(t, f.userDir.Library, testutil.Files{"a.h": "untracked ", "gen/b.h": "in a directory"})
		f.startPool()
		expected := map[string]string{firstRevision: "tracked a file", secondRevision: "untracked in a directory"}
		for _, f.revision = range []string{secondRevision, firstRevision, secondRevision} {
			output := f.run(f.newLibraryProbe("cat a.h gen gen/b.h 2>/dev/null")).Steps[0].Output
			if actual := strings.TrimSpace(output); actual != expected[f.revision] {
				t.Errorf("the build read %q, expected %q", actual, expected[f.revision])
			}
		}
	})
}

func TestGitSeesEachRevisionAsClean(t *testing.T) {
	forEachMethod(t, func(t *testing.T, method isolation.Method) {
		f := newFixture(t, nil, testutil.Files{"a": "1", "b": "1"}).useMethod(method)
		firstRevision, secondRevision := f.revision, f.userDir.Commit(testutil.Files{"a": "2", "c": "2"})
		f.startPool()
		for i, revision := range []string{
			firstRevision, firstRevision, firstRevision, secondRevision, secondRevision, firstRevision,
		} {
			f.revision = revision
			script := "git status --short; git rev-parse HEAD; " + []string{"git rm -q b", "", "echo >.git/index"}[i%3]
			if actual := strings.TrimSpace(f.runToSuccess(f.newLibraryProbe(script)).Steps[0].Output); actual != revision {
				t.Errorf("in probe %d git printed %q, expected %s", i, actual, revision)
			}
		}
	})
}
