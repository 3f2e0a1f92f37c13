package install

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/internal/toolchain"
)

func (s *server) installTar(t *testing.T, name string, extraFields toolchain.Record, entries ...string) (bool, error) {
	t.Helper()
	source, err := s.in.ParseSource(s.addFile("/"+filepath.Base(name)+".tar", createTar(t, entries...)), "")
	testutil.Must(t, err)
	return s.in.InstallToolchain(t.Context(), name, source, extraFields)
}

func (s *server) listInstalled() string {
	var names []string
	for _, dir := range toolchain.ListEntries([]string{s.in.Dir}) {
		names = append(names, filepath.Base(dir))
	}
	return strings.Join(names, " ")
}

func TestTarballIsInstalledOnceAndRemoved(t *testing.T) {
	s := newServer(t)
	extraFields := toolchain.Record{Version: "1.2", Env: []string{"A=b"}}
	entries := []string{"top/bin/clang=12345", "top/bin/clang++ -> clang", "top/bin/llc == top/bin/clang"}
	for _, expectedExisted := range []bool{false, true} {
		if wasInstalled, err := s.installTar(t, "mine", extraFields, entries...); err != nil ||
			wasInstalled != expectedExisted {
			t.Fatalf("got %t, %v", wasInstalled, err)
		}
	}
	found, ok := toolchain.DescribeInstallation(filepath.Join(s.in.Dir, "mine"))
	if !ok || found.Version != "1.2" || !slices.Equal(found.Env, extraFields.Env) || found.FindProgram("llc") == "" {
		t.Errorf("it is found as %+v", found)
	}
	if record, err := toolchain.ReadRecord(found.Root); err != nil || record.Source != s.url+"/mine.tar" {
		t.Errorf("its record is %+v, %v", record, err)
	}

	unlock, err := s.in.AcquireToolchain(t.Context(), "mine")
	testutil.Must(t, err)
	if err := s.in.RemoveToolchain("mine"); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("removing a held toolchain: %v", err)
	}
	unlock()
	testutil.Must(t, s.in.RemoveToolchain("mine"))
	if s.listInstalled() != "" || s.in.RemoveToolchain("mine") == nil {
		t.Errorf("after Remove there is %q", s.listInstalled())
	}
}

func TestBadTarballInstallsNothing(t *testing.T) {
	outsideDir := t.TempDir()
	for _, c := range []struct {
		name, publishedSum, message string
		entries                     []string
	}{
		{message: "escapes", entries: []string{"../escaped=x"}},
		{message: "escapes", entries: []string{"out -> " + outsideDir, "out/escaped=x"}},
		{message: "has no compiler", entries: []string{"README=x"}},
		{message: "not 1111", entries: []string{"bin/clang=x"}, publishedSum: strings.Repeat("1", 64)},
		{message: "cannot be a toolchain's name", entries: []string{"bin/clang=x"}, name: "../t"},
	} {
		s := newServer(t)
		s.addFile("/t.tar.sha256", []byte(c.publishedSum))
		_, err := s.installTar(t, cmp.Or(c.name, "t"), toolchain.Record{}, c.entries...)
		stagedEntries, _ := os.ReadDir(filepath.Join(s.in.Dir, ".stage"))
		escapedEntries, _ := os.ReadDir(outsideDir)
		if err == nil || !strings.Contains(err.Error(), c.message) || hint.ExtractFromError(err) == "" {
			t.Errorf("%q: got %v", c.entries, err)
		}
		if s.listInstalled() != "" || len(stagedEntries)+len(escapedEntries) > 0 {
			t.Errorf("%q left %q, %v and %v", c.entries, s.listInstalled(), stagedEntries, escapedEntries)
		}
	}
}

func TestEvictionRemovesLeastRecentlyUsedAutomaticToolchain(t *testing.T) {
	s := newServer(t)
	const size = 10_000
	s.in.MaxBytes = 4 * size
	installToolchain := func(name string, isAutomatic bool) error {
		_, err := s.installTar(t, name, toolchain.Record{Automatic: isAutomatic}, "bin/clang="+strings.Repeat("x", size))
		return err
	}
	for i, name := range []string{"asked-for", "held", "older", "newer"} {
		testutil.Must(t, installToolchain(name, true))
		if name == "held" {
			unlock, err := s.in.AcquireToolchain(t.Context(), name)
			testutil.Must(t, err)
			defer unlock()
		}
		testutil.Must(t, os.Chtimes(filepath.Join(s.in.Dir, ".locks", name), time.Time{}, time.Unix(int64(i+1), 0)))
	}
	testutil.Must(t, installToolchain("asked-for", false))
	testutil.Must(t, installToolchain("x", false))
	if s.listInstalled() != "asked-for held newer x" {
		t.Errorf("it kept %s", s.listInstalled())
	}
	testutil.Must(t, installToolchain("y", false))
	if err := installToolchain("z", false); !strings.Contains(hint.ExtractFromError(err), "--max-toolchain-size") ||
		s.in.Has("z") {
		t.Errorf("with nothing left to evict: %v", err)
	}
}

func TestRemovingADirectoryToolchainKeepsTheDirectory(t *testing.T) {
	s, dir := newServer(t), t.TempDir()
	testutil.Must(t, os.Mkdir(dir+"/bin", 0o700))
	testutil.Must(t, os.WriteFile(dir+"/bin/clang", nil, 0o700))
	source, err := s.in.ParseSource(dir, "")
	testutil.Must(t, err)
	_, err = s.in.InstallToolchain(t.Context(), "own", source, toolchain.Record{})
	testutil.Must(t, err)
	found, _ := toolchain.DescribeInstallation(s.in.Dir + "/own")
	testutil.Must(t, s.in.RemoveToolchain("own"))
	if _, err := os.Stat(found.FindProgram("clang")); err != nil || found.Root != dir {
		t.Errorf("its root was %q: %v", found.Root, err)
	}
}

func TestEnvironmentRecordsOnlyChangedVariables(t *testing.T) {
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	t.Setenv("SAME", "1")
	script := filepath.Join(t.TempDir(), "set up.sh")
	const content = "echo hello; export SAME=1 NEW='a\nb' PATH=/new/bin:relative:$PATH"
	testutil.Must(t, os.WriteFile(script, []byte(content), 0o600))
	record, err := CaptureEnvironment(t.Context(), script, []string{"GIVEN=x"})
	expectedEnv := []string{"NEW=a\nb", "GIVEN=x"}
	if err != nil || !slices.Equal(record.Env, expectedEnv) || !slices.Equal(record.Path, []string{"/new/bin"}) {
		t.Errorf("got %+v, %v", record, err)
	}
	if _, err := CaptureEnvironment(t.Context(), "echo no module; false",
		nil); !strings.Contains(hint.ExtractFromError(err),
		"--setup") {
		t.Errorf("a set-up that fails: %v", err)
	}
	if _, err := CaptureEnvironment(t.Context(), "", []string{"=x"}); !strings.Contains(hint.ExtractFromError(err),
		"NAME=value") {
		t.Errorf("a variable with no name: %v", err)
	}
}
