package built

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/input/git"
	"github.com/rbisect/rbisect/internal/testutil"
)

// newBuilder returns a builder for a history of three commits, of which the second has a file called BROKEN.
func newBuilder(t *testing.T) (_ Builder, commits []string) {
	t.Helper()
	dir := t.TempDir()
	script := exec.CommandContext(t.Context(), "sh", "-ec", `git init -q; echo same >kept
		save() { echo $1 >version; git add -A; git -c user.name=T -c user.email=t@t commit -qm $1; git rev-parse HEAD; }
		save one; touch BROKEN; save two; rm BROKEN; save three`)
	script.Dir = dir
	out, err := script.Output()
	testutil.Must(t, err)
	source, err := git.Open(t.Context(), dir, t.TempDir())
	testutil.Must(t, err)
	b := Builder{Store: &Store{Dir: t.TempDir()}, Source: source, Env: os.Environ()}
	t.Cleanup(source.Close)
	t.Cleanup(b.Store.Close)
	return b, strings.Fields(string(out))
}

const installCommand = `test ! -e BROKEN && mkdir $RBISECT_PREFIX/bin && install version $RBISECT_PREFIX/bin/llc`

var llcOnly = Requirements{Tools: []string{"llc"}, Targets: []string{"AMDGPU", "X86"}}

func buildCompiler(t *testing.T, b Builder, command, commit string) (_ Compiler, output string) {
	t.Helper()
	onLine := func(line string) { output += line + ";" }
	c, err := b.Build(t.Context(), BuildRequest{NewRecipe(command), commit, llcOnly}, onLine)
	testutil.Must(t, err)
	return c, output
}

func TestBuildsAreIncrementalAndStored(t *testing.T) {
	b, commits := newBuilder(t)
	// Modification times have a low resolution, so the command sleeps before and after it touches the marker file.
	const command = `echo $RBISECT_TOOLS $RBISECT_TARGETS $RBISECT_ASSERTIONS $(git log -1 --format=%s)
		mark=$RBISECT_BUILD_DIR/mark; test -e $mark && find kept version -newer $mark
		sleep 0.05; touch $mark; sleep 0.05; ` + installCommand
	for _, step := range []struct {
		commit         int
		expectsSuccess bool
		output         string
	}{
		{1, false, "llc AMDGPU;X86 OFF two;"},
		{1, false, "llc AMDGPU;X86 OFF two;"}, // not stored, because the command has never succeeded
		{0, true, "llc AMDGPU;X86 OFF one;version;"},
		{1, false, "llc AMDGPU;X86 OFF two;version;"},
		{2, true, "llc AMDGPU;X86 OFF three;version;"},
		{1, false, ""},
		{0, true, ""},
	} {
		c, output := buildCompiler(t, b, command, commits[step.commit])
		if c.IsSuccess() != step.expectsSuccess || output != step.output {
			t.Fatalf("%+v: got %+v, which printed %q", step, c, output)
		}
	}
	c, _ := buildCompiler(t, b, command, commits[0])
	if installedContent, err := os.ReadFile(filepath.Join(c.Prefix, "bin/llc")); string(installedContent) != "one\n" {
		t.Errorf("the first compiler is now %q, %v", installedContent, err)
	}
}

func TestUnusableBuilds(t *testing.T) {
	b, commits := newBuilder(t)
	const inBuildDir = "install version $RBISECT_BUILD_DIR/llc; mkdir $RBISECT_PREFIX/bin; cd $RBISECT_PREFIX/bin; "
	for command, expected := range map[string]string{
		"true":                                 "did not install llc",
		"kill -KILL $$":                        "was killed",
		"echo No space left on device; exit 1": "ran out of resources",
		inBuildDir + "ln -s $RBISECT_BUILD_DIR/llc":                                   "the next commit's build would change",
		inBuildDir + `printf '#!/bin/sh\n%s' $RBISECT_BUILD_DIR/x >llc; chmod +x llc`: "the next commit's build would change",
	} {
		_, err := b.Build(t.Context(), BuildRequest{NewRecipe(command), commits[0], llcOnly}, func(string) {})
		if err == nil || !strings.Contains(err.Error(), expected) || len(b.Store.ListRecords(NewRecipe(command))) > 0 {
			t.Errorf("%s: got %v, expected %q and no record", command, err, expected)
		}
	}
}

func TestEditedScriptChangesRecipe(t *testing.T) {
	script, keys := filepath.Join(t.TempDir(), "my build.sh"), map[string]bool{}
	for _, content := range []string{"make", "ninja", "make"} {
		testutil.Must(t, os.WriteFile(script, []byte(content), 0o600))
		keys[NewRecipe("sh '"+script+"'").Key()] = true
	}
	if len(keys) != 2 {
		t.Errorf("there are %d recipes", len(keys))
	}
}

func TestRecordSatisfiesNeeds(t *testing.T) {
	llcAndOpt := Requirements{Tools: []string{"llc", "opt"}, Targets: llcOnly.Targets}
	for name, c := range map[string]struct {
		builtRequirements, requestedRequirements Requirements
		failure                                  string
		expected                                 bool
	}{
		"more tools":          {llcAndOpt, llcOnly, "", true},
		"fewer tools":         {llcOnly, llcAndOpt, "", false},
		"assertions":          {Requirements{llcOnly.Tools, llcOnly.Targets, true}, llcOnly, "", false},
		"the same failed":     {llcOnly, llcOnly, "exited with 1", true},
		"a larger one failed": {llcAndOpt, llcOnly, "exited with 1", false},
	} {
		record := Record{Format: recordFormat, Request: BuildRequest{Needs: c.builtRequirements}, Failure: c.failure}
		if record.Satisfies(Recipe{}, c.requestedRequirements) != c.expected {
			t.Errorf("%s: expected %t", name, c.expected)
		}
	}
}

func TestEvictionSkipsEntriesInUse(t *testing.T) {
	b, commits := newBuilder(t)
	buildCompiler(t, b, installCommand, commits[0])
	b.Store.Close()
	inUse, _ := buildCompiler(t, b, installCommand, commits[2])
	remainingBytes := EvictEntries(b.Store.Dir, time.Time{}, 1e9)
	if remainingBytes == 0 || len(b.Store.ListRecords(inUse.Request.Recipe)) != 2 {
		t.Fatalf("within the limit, %d bytes are kept", remainingBytes)
	}
	EvictEntries(b.Store.Dir, time.Time{}, 0)
	if remainingRecords := b.Store.ListRecords(inUse.Request.Recipe); len(remainingRecords) != 1 ||
		remainingRecords[0].Request.Commit != commits[2] {
		t.Errorf("these are left: %+v", remainingRecords)
	}
}

func TestPackAndReceive(t *testing.T) {
	b, commits := newBuilder(t)
	c, _ := buildCompiler(t, b, installCommand+" && ln -s llc $RBISECT_PREFIX/bin/llc-9", commits[2])
	var archive bytes.Buffer
	testutil.Must(t, c.WriteArchive(&archive))
	remoteStore := &Store{Dir: t.TempDir()}
	defer remoteStore.Close()
	openArchive := func() (io.ReadCloser, error) { return io.NopCloser(&archive), nil }
	actual, err := remoteStore.ReceiveCompiler(t.Context(), c.Record, openArchive)
	testutil.Must(t, err)
	if info, err := os.Stat(filepath.Join(actual.Prefix, "bin/llc-9")); err != nil || info.Mode()&0o100 == 0 {
		t.Errorf("got %v, %v", info, err)
	}
}
