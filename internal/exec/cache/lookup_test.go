package cache

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/exec/worker"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/internal/toolchain"
)

var readsHeader = probe.Reads{Library: []string{"include", "include/a.h", "other"}}

var listsDirectory = probe.Reads{Library: []string{"include"}, LibraryDirs: []string{"include"}}

func TestLaterRunLoadsTheStoredOutcome(t *testing.T) {
	f := newFixture(t)
	executor := newConstantExecutor(probe.Outcome{Reads: readsHeader, Steps: []probe.StepResult{{Output: "an error"}}})
	builtOutcome := f.run(f.newRun(executor), newProbe(f.first))
	c := f.newRun(executor)
	actual, err := c.Run(t.Context(), newProbe(f.first), probe.Required, func() { t.Error("a cache hit called building") })
	testutil.Must(t, err)
	if _, buildCount, loadedCount := c.Counts(); buildCount != 0 || loadedCount != 1 || actual.ID != builtOutcome.ID {
		t.Errorf("%d builds and %d loads gave the ID %q, expected %q", buildCount, loadedCount, actual.ID, builtOutcome.ID)
	}
	if actual.Steps[0].Output != "an error" {
		t.Errorf("the outcome is %+v", actual)
	}
}

func TestCommitsShareABuildUnlessItsReadsDiffer(t *testing.T) {
	for name, test := range map[string]struct {
		reads  probe.Reads
		change testutil.Files
		hit    bool
	}{
		"another file changes":            {readsHeader, testutil.Files{"README": "2"}, true},
		"another header appears":          {readsHeader, testutil.Files{"include/b.h": "1"}, true},
		"the header changes":              {readsHeader, testutil.Files{"include/a.h": "2"}, false},
		"a missing directory appears":     {readsHeader, testutil.Files{"other/deep/a.h": "1"}, false},
		"a listed directory gains a file": {listsDirectory, testutil.Files{"include/b.h": "1"}, false},
		"a listed file changes":           {listsDirectory, testutil.Files{"include/a.h": "2"}, true},
		"an older worker built it":        {probe.Reads{Names: []string{"a.h"}}, testutil.Files{"README": "2"}, false},
		"the reads are not known":         {probe.Reads{AllTracked: true}, testutil.Files{"README": "2"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			second := f.user.Commit(test.change)
			c := f.newRun(newConstantExecutor(probe.Outcome{Reads: test.reads}))
			first := f.run(c, newProbe(f.first))
			hit := f.isCacheHit(c, newProbe(second))
			if sameID := f.run(c, newProbe(second)).ID == first.ID; hit != test.hit || sameID != test.hit {
				t.Errorf("hit = %t and same ID = %t, expected %t", hit, sameID, test.hit)
			}
		})
	}
}

func TestLookUpTriesEveryReadSetOfAProbe(t *testing.T) {
	f := newFixture(t)
	second := f.user.Commit(testutil.Files{"include/a.h": "includes b.h", "include/b.h": "1"})
	sameReadsAsSecond := f.user.Commit(testutil.Files{"README": "2"})
	sameReadsAsFirst := f.user.Commit(testutil.Files{"include/a.h": "1", "include/b.h": "2"})
	c := f.newRun(executorFunc(func(_ context.Context, p probe.Probe, _ *probe.Priority) (*probe.Outcome, error) {
		outcome := &probe.Outcome{Reads: readsHeader, Steps: []probe.StepResult{{Output: p.Revision}}}
		if p.Revision == second {
			outcome.Reads = probe.Reads{Library: []string{"include/a.h", "include/b.h"}}
		}
		return outcome, nil
	}))
	f.run(c, newProbe(f.first))
	f.run(c, newProbe(second))
	for revision, expected := range map[string]string{sameReadsAsFirst: f.first, sameReadsAsSecond: second} {
		if actual := f.run(c, newProbe(revision)).Steps[0].Output; actual != expected {
			t.Errorf("%s has the outcome of %s, expected that of %s", revision, actual, expected)
		}
	}
}

func TestAnyChangeToAProbeIsAMiss(t *testing.T) {
	f := newFixture(t)
	c := f.newRun(newConstantExecutor(probe.Outcome{}))
	f.run(c, newProbe(f.first))
	for name, change := range map[string]func(*probe.Probe){
		"repro":       func(p *probe.Probe) { p.Repro = "other" },
		"toolchain":   func(p *probe.Probe) { p.Toolchain = "other" },
		"edits":       func(p *probe.Probe) { p.Edits.Level = "O1" },
		"environment": func(p *probe.Probe) { p.Env = []string{"A=1"} },
		"sample":      func(p *probe.Probe) { p.Sample = 1 },
		"no library":  func(p *probe.Probe) { p.Revision = "" },
	} {
		p := newProbe(f.first)
		change(&p)
		if f.isCacheHit(c, p) {
			t.Errorf("%s: a cache hit", name)
		}
	}
}

func TestChangesOutsideGitAreAMissOnlyIfTheyAffectTheBuild(t *testing.T) {
	newFileChange := func(name string) func(*fixture) {
		return func(f *fixture) { testutil.WriteFiles(f.T, f.user.Dir, testutil.Files{name: "changed"}) }
	}
	for name, test := range map[string]struct {
		change func(*fixture)
		hit    bool
	}{
		"an unread header appears":          {newFileChange("searched/b.h"), true},
		"an unread untracked file appears":  {newFileChange("lib/notes.h"), true},
		"a host header changes":             {newFileChange("system/a.h"), false},
		"a header of its name appears":      {newFileChange("searched/a.h"), false},
		"an untracked header of its name":   {newFileChange("lib/a.h"), false},
		"the host's fingerprint changes":    {func(f *fixture) { f.host = fakeHost{fingerprint: "new"} }, false},
		"no machine has the build's system": {func(f *fixture) { f.host = fakeHost{system: "new"} }, false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			testutil.WriteFiles(t, f.user.Dir, testutil.Files{"system/a.h": "1"})
			executor := newConstantExecutor(probe.Outcome{Reads: probe.Reads{
				Library:    []string{"a.h"},
				HostFiles:  []string{filepath.Join(f.user.Dir, "system/a.h")},
				HostAbsent: map[string][]string{filepath.Join(f.user.Dir, "searched"): {"a.h"}},
			}})
			f.run(f.newRun(executor), newProbe(f.first))
			test.change(f)
			if hit := f.isCacheHit(f.newRun(executor), newProbe(f.first)); hit != test.hit {
				t.Errorf("hit = %t, expected %t", hit, test.hit)
			}
		})
	}
}

func TestBuildIsNotStoredIfHostFileChangesDuringIt(t *testing.T) {
	f := newFixture(t)
	header := filepath.Join(f.user.Dir, "a.h")
	testutil.WriteFiles(t, f.user.Dir, testutil.Files{"a.h": "1"})
	outcome := probe.Outcome{Reads: probe.Reads{HostFiles: []string{header}}}
	f.run(f.newRun(executorFunc(func(context.Context, probe.Probe, *probe.Priority) (*probe.Outcome, error) {
		// File timestamps have a lower resolution than time.Now.
		start := time.Now()
		testutil.WaitUntil(t, "a later time on the file", func() bool {
			testutil.WriteFiles(t, f.user.Dir, testutil.Files{"a.h": "2"})
			info, err := os.Stat(header)
			return err == nil && info.ModTime().After(start)
		})
		return new(outcome), nil
	})), newProbe(f.first))
	if f.isCacheHit(f.newRun(newConstantExecutor(outcome)), newProbe(f.first)) {
		t.Error("the build was stored")
	}
}

func TestOutcomeWithMissingArtifactIsRebuilt(t *testing.T) {
	f := newFixture(t)
	missingArtifact := probe.Artifact{Path: "t.o", Hash: strings.Repeat("0", 64)}
	executor := newConstantExecutor(probe.Outcome{Artifacts: []probe.Artifact{missingArtifact}})
	f.run(f.newRun(executor), newProbe(f.first))
	if f.isCacheHit(f.newRun(executor), newProbe(f.first)) {
		t.Error("the outcome was a cache hit without its artifact")
	}
}

func TestOutcomeIsReusedUnderTimeoutsThatGiveTheSameResult(t *testing.T) {
	finishedStep := probe.StepResult{Role: probe.Build, Elapsed: 10 * time.Second, Timeout: time.Minute}
	timedOut := probe.StepResult{Role: probe.Build, Status: proc.Status{TimedOut: true}, Timeout: time.Minute}
	for name, test := range map[string]struct {
		step               probe.StepResult
		stepLimit, timeout time.Duration
		hit                bool
	}{
		"finished, longer timeout":         {finishedStep, 0, time.Hour, true},
		"finished, shorter but sufficient": {finishedStep, 0, 20 * time.Second, true},
		"finished, too short":              {finishedStep, 0, 5 * time.Second, false},
		"timed out, shorter timeout":       {timedOut, 0, time.Second, true},
		"timed out, same timeout":          {timedOut, 0, time.Minute, true},
		"timed out, longer timeout":        {timedOut, 0, time.Hour, false},
		"timed out at the step's limit":    {timedOut, time.Minute, time.Hour, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			c, p := f.newRun(newConstantExecutor(probe.Outcome{Steps: []probe.StepResult{test.step}})), newProbe(f.first)
			p.Steps[0].Timeout = test.stepLimit
			f.run(c, p)
			p.Timeout = test.timeout
			if hit := f.isCacheHit(c, p); hit != test.hit {
				t.Errorf("hit = %t, expected %t", hit, test.hit)
			}
		})
	}
}

func TestHostFingerprintCoversToolsConfigFilesAndEnvironment(t *testing.T) {
	bin := t.TempDir()
	testutil.WriteFiles(t, bin, testutil.Files{"clang": "1", "clang.cfg": "-O1"})
	set := &toolchain.Set{}
	set.Add(toolchain.Toolchain{Name: "c", BinDirs: []string{bin}, Tools: map[string]string{"clang": bin + "/clang"}})
	computeFingerprint := func(env ...string) string {
		return NewLocalHost(set, worker.Machine{Env: env}).Fingerprint(probe.Probe{Toolchain: "c"})
	}
	lastFingerprint := computeFingerprint()
	if computeFingerprint() != lastFingerprint || computeFingerprint("CPATH=/include") == lastFingerprint {
		t.Error("the fingerprint must change with the environment, and not by itself")
	}
	for _, file := range []string{"clang", "clang.cfg", "ld.lld"} {
		testutil.WriteFiles(t, bin, testutil.Files{file: "changed"})
		if computeFingerprint() == lastFingerprint {
			t.Errorf("writing %s left the fingerprint as it was", file)
		}
		lastFingerprint = computeFingerprint()
	}
}
