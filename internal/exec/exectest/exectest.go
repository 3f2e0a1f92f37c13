// Package exectest provides shared test fixtures for the packages under internal/exec.
package exectest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/store"
)

// A Result contains the return values of a probe's run.
type Result struct {
	Outcome *probe.Outcome
	Err     error
}

// RunAsync calls run in a goroutine, and returns a channel that receives its result.
func RunAsync(run func() (*probe.Outcome, error)) <-chan Result {
	result := make(chan Result, 1)
	go func() {
		outcome, err := run()
		result <- Result{outcome, err}
	}()
	return result
}

// ClangName is the toolchain that the tests compile with, and the name of its compiler.
const ClangName = "clang-19"

var discoverToolchains = sync.OnceValue(func() *toolchain.Set { return toolchain.DiscoverToolchains(nil) })

// RequireClang returns the toolchain named ClangName, and a set that holds only that toolchain.
func RequireClang(t *testing.T) (toolchain.Toolchain, *toolchain.Set) {
	t.Helper()
	testutil.RequirePrograms(t, ClangName)
	clang, err := discoverToolchains().ResolveName(ClangName)
	testutil.Must(t, err)
	set := &toolchain.Set{}
	return set.Add(clang), set
}

// OpenStore opens an empty store.
func OpenStore(t *testing.T) *store.Store {
	t.Helper()
	s, err := store.Open(t.TempDir(), func(message string) { t.Error(message) })
	testutil.Must(t, err)
	t.Cleanup(func() { testutil.Must(t, s.Close()) })
	return s
}

// ReadBlob returns the content of the blob hash in s.
func ReadBlob(t *testing.T, s *store.Store, hash string) string {
	t.Helper()
	var content strings.Builder
	testutil.Must(t, s.ReadBlob(hash, &content))
	return content.String()
}

// A UserDir is a user's directory, with a repro in repro/ and a git checkout of a library in lib/.
type UserDir struct {
	t                   *testing.T
	Dir, Repro, Library string
}

// NewUserDir returns a UserDir whose repro directory contains the files in repro. The library has no commits yet.
func NewUserDir(t *testing.T, repro testutil.Files) UserDir {
	t.Helper()
	testutil.RequirePrograms(t, "git")
	dir := files.RealPath(t.TempDir())
	u := UserDir{t: t, Dir: dir, Repro: filepath.Join(dir, "repro"), Library: filepath.Join(dir, "lib")}
	testutil.Must(t, os.Mkdir(u.Repro, 0o700))
	testutil.Must(t, os.Mkdir(u.Library, 0o700))
	testutil.WriteFiles(t, u.Repro, repro)
	u.runGit("init", "-q", "-b", "main")
	return u
}

func (u UserDir) runGit(args ...string) string {
	u.t.Helper()
	settings := []string{"-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "maintenance.auto=false"}
	cmd := exec.CommandContext(u.t.Context(), "git", append(settings, args...)...)
	cmd.Dir, cmd.Env = u.Library, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		u.t.Fatalf("git %s: %v: %s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

// Commit writes files to the library, and returns the hash of the commit that holds them.
func (u UserDir) Commit(files testutil.Files) string {
	u.t.Helper()
	testutil.WriteFiles(u.t, u.Library, files)
	u.runGit("add", "-A")
	u.runGit("commit", "-q", "--allow-empty", "-m", "Change")
	return u.runGit("rev-parse", "HEAD")
}

// Open opens the project in its current state. The library must have at least one commit.
func (u UserDir) Open() *project.Project {
	u.t.Helper()
	p, err := project.Open(u.t.Context(), project.Source{
		Dir: u.Repro, Files: os.DirFS(u.Repro), Library: u.Library,
		CacheDir: u.t.TempDir(), RunDir: u.t.TempDir(), Warn: func(message string) { u.t.Error(message) },
	})
	testutil.Must(u.t, err)
	u.t.Cleanup(p.Close)
	return p
}

// NewScriptStep returns a step that runs a shell script in the repro's directory.
func NewScriptStep(script string) probe.Step {
	return probe.Step{Role: probe.Script, Dir: probe.ReproDir, Args: []string{"sh", "-c", script}}
}

// NewCompileStep returns a step that runs clang in the repro's directory.
func NewCompileStep(args ...string) probe.Step {
	return probe.Step{Role: probe.Build, Dir: probe.ReproDir, Args: append([]string{"clang"}, args...)}
}
