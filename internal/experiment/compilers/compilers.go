// Package compilers builds toolchains from the commits of a compiler repository.
package compilers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/exec/runner"
	"github.com/rbisect/rbisect/internal/experiment/runlog"
	"github.com/rbisect/rbisect/internal/input/git"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/internal/toolchain/built"
	"github.com/rbisect/rbisect/repro"
)

// Config holds the dependencies of a Source.
type Config struct {
	// CacheDir stores the clones of remote repositories. RunDir is deleted when the run ends.
	CacheDir, RunDir string
	Sandboxed        bool
	Runner           *runner.Runner
	Toolchains       *toolchain.Set
	Log              *runlog.Log
}

// A Source is a compiler repository and the recipe that builds its commits. It is safe for concurrent use.
type Source struct {
	Repo *git.Repo
	// Good and Bad are the commits of --compiler-good and --compiler-bad. Each is empty if its flag is not set.
	Good, Bad string

	config Config
	recipe built.Recipe

	mu      sync.Mutex
	builder runner.CompilerBuilder
	// remainingBuilds is the estimated number of builds that the search still needs, for the progress display.
	remainingBuilds int
}

// Open opens settings.CompilerSource. It returns nil if that is empty.
func Open(ctx context.Context, settings repro.Settings, config Config) (_ *Source, err error) {
	dir := settings.CompilerSource
	if dir == "" && (settings.CompilerGood != "" || settings.CompilerBad != "") {
		return nil, hint.New("a compiler commit is specified without the compiler's source",
			"give --compiler-source the path or URL of the compiler's git repository")
	} else if dir == "" {
		return nil, nil //nolint:nilnil // there is no source
	}
	if git.IsURL(dir) {
		dir, err = git.CloneRepository(ctx, dir, git.CloneCacheDir(config.CacheDir), config.Log.Warn)
	} else if _, err = os.Stat(dir); err == nil {
		dir, err = git.FindRepositoryRoot(ctx, dir)
	}
	if err != nil {
		return nil, hint.WrapError(fmt.Errorf("the compiler's source cannot be opened: %w", err),
			"give --compiler-source the path or URL of a git repository, such as a clone of llvm-project")
	}
	s := &Source{config: config, recipe: built.NewRecipe(settings.CompilerBuild)}
	s.recipe.Sandboxed = config.Sandboxed
	if s.Repo, err = git.Open(ctx, dir, filepath.Join(config.RunDir, "compiler-objects")); err != nil {
		return nil, err
	}
	if err := s.resolveEndpoints(settings.CompilerGood, settings.CompilerBad); err != nil {
		s.Repo.Close()
		return nil, err
	}
	return s, nil
}

func (s *Source) resolveEndpoints(good, bad string) (err error) {
	if good != "" {
		s.Good, err = s.Repo.ResolveRevision(good)
	}
	if bad != "" && err == nil {
		s.Bad, err = s.Repo.ResolveRevision(bad)
	}
	if err == nil && s.Good != "" && s.Good == s.Bad {
		return hint.New("--compiler-good and --compiler-bad name the same commit",
			"name one that works and one that fails")
	}
	return err
}

// CanBuild reports whether a build command is configured. s may be nil.
func (s *Source) CanBuild() bool { return s != nil && s.recipe.Command != "" }

func (s *Source) getBuilder(commit string) runner.CompilerBuilder {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.builder == nil {
		s.builder = s.config.Runner.NewCompilerBuilder(s.Repo, commit)
	}
	return s.builder
}

// A Plan specifies how the commits of one search are built.
type Plan struct {
	*Source
	Needs built.Requirements
	// Release supplies the components that a built compiler lacks.
	Release toolchain.Toolchain
	// NeedsLinker is true if lld generates code, so that the lld of Release cannot be used.
	NeedsLinker bool
}

// ListStoredBuilds returns the stored builds that satisfy p, keyed by commit. commit may be any commit of Repo.
func (p Plan) ListStoredBuilds(commit string) map[string]built.Record {
	recordsByCommit := map[string]built.Record{}
	for _, record := range p.getBuilder(commit).ListRecords(p.recipe) {
		previousRecord, ok := recordsByCommit[record.Request.Commit]
		if record.Satisfies(p.recipe, p.Needs) && (!ok || !previousRecord.IsSuccess()) {
			recordsByCommit[record.Request.Commit] = record
		}
	}
	return recordsByCommit
}

// MaxConcurrentBuilds returns the number of commits that can be built concurrently. commit may be any commit of Repo.
func (p Plan) MaxConcurrentBuilds(commit string) int {
	return p.getBuilder(commit).MaxConcurrentBuilds()
}

// A BuildError reports that the build command failed at Commit.
type BuildError struct{ Commit, Failure string }

func (e BuildError) Error() string {
	return fmt.Sprintf("at %s, the compiler's build command %s", english.AbbreviateHash(e.Commit), e.Failure)
}

// Toolchain returns the toolchain for commit. It builds the commit unless a stored build satisfies p.
func (p Plan) Toolchain(ctx context.Context, commit string) (toolchain.Toolchain, error) {
	builder, request := p.getBuilder(commit), built.BuildRequest{Recipe: p.recipe, Commit: commit, Needs: p.Needs}
	handleOutput := func(string) {}
	if record, isStored := p.ListStoredBuilds(commit)[commit]; isStored {
		request = record.Request
	} else {
		handleOutput = p.startProgress(commit)
	}
	compiler, err := builder.Build(ctx, request, handleOutput)
	if err != nil {
		return toolchain.Toolchain{}, err
	} else if !compiler.IsSuccess() {
		hintText := "the command runs in rbisect's own copy of the compiler's source, so name your script by its full path"
		if compiler.Prefix != "" {
			hintText += "; the full output is in " + compiler.LogPath()
		}
		return toolchain.Toolchain{}, hint.WrapError(BuildError{commit, compiler.Failure}, hintText)
	}
	_, err = os.Stat(filepath.Join(compiler.Prefix, "bin/ld.lld"))
	if p.NeedsLinker && errors.Is(err, os.ErrNotExist) {
		return toolchain.Toolchain{}, hint.New("the compiler's build command did not install ld.lld",
			"in this build the linker generates the code, so the command must install lld too")
	}
	t := toolchain.DescribeSourceBuild(compiler.Prefix, p.Release)
	tool := cmp.Or(append(slices.Clone(p.Needs.Tools), "compiler")...)
	t = p.registerToolchain(t, tool+"@"+english.AbbreviateHash(commit))
	builder.RegisterToolchain(t, compiler)
	return t, nil
}

// registerToolchain adds t to the toolchain set under name, such as clang@1a2b3c4d5. If a different build already has
// that name, it appends a number.
func (s *Source) registerToolchain(t toolchain.Toolchain, name string) toolchain.Toolchain {
	t.Name = name
	for n := 2; ; n++ {
		if addedToolchain := s.config.Toolchains.Add(t); addedToolchain.Built == t.Built &&
			addedToolchain.Release == t.Release {
			return addedToolchain
		}
		t.Name = fmt.Sprintf("%s-%d", name, n)
	}
}
