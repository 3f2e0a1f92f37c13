package bisect

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/rbisect/rbisect/internal/axes"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/base/isolation"
	"github.com/rbisect/rbisect/internal/exec/cluster"
	"github.com/rbisect/rbisect/internal/exec/runner"
	"github.com/rbisect/rbisect/internal/exec/sandbox"
	"github.com/rbisect/rbisect/internal/experiment/baseline"
	"github.com/rbisect/rbisect/internal/experiment/releases"
	"github.com/rbisect/rbisect/internal/experiment/repeat"
	"github.com/rbisect/rbisect/internal/experiment/saved"
	"github.com/rbisect/rbisect/internal/experiment/workspace"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/internal/toolchain/install"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/repro"
)

// ErrNoCompiler matches the error for a repro that needs a compiler which this machine lacks.
var ErrNoCompiler = toolchain.ErrMissing

// ErrUnbuildable matches the error for a repro that no toolchain can build, because its setup is incomplete.
var ErrUnbuildable = baseline.ErrUnbuildable

const defaultCacheLimit = 10e9

// Options configure how this machine runs a search. The zero value is valid.
type Options struct {
	// CacheDir is the cache's directory. The default is rbisect in the user's cache directory.
	CacheDir string
	// CacheLimit is the size in bytes that the cache is reduced to when a run ends. The default is 10 GB.
	CacheLimit int64
	// NoCache disables reading and writing results in CacheDir.
	NoCache bool
	// VerifyCache builds each cached result again, and ends the run with an error if the two differ.
	VerifyCache bool
	// OutDir is the output directory for the files that a report refers to. The default is a subdirectory of CacheDir.
	// No file is saved if OutDir is os.DevNull, or if it is empty and NoCache is set.
	OutDir string
	// ToolchainPath lists directories of toolchains. Those of ROCM_PATH, /opt/rocm* and PATH are always found.
	ToolchainPath []string
	// PluginPath lists the absolute paths of plugins and plugin directories. Plugins lists in-process plugins.
	PluginPath []string
	Plugins    []plugins.Plugin
	// Sources enables downloads of a toolchain range if its Dir is set. Confirm is first called with the download size.
	Sources Sources
	Confirm func(prompt string) bool
	// Cluster, if it has a URL, runs the builds and holds the cache.
	Cluster Cluster
	// Isolation is the method that prevents local builds from modifying the user's files: "namespace", "landlock" or
	// "none". The default is the first available method. If that is "none", Confirm is called before the first build.
	Isolation string
	// Sandbox confines builds on this machine, within Limits. Cluster workers configure their own sandbox.
	Sandbox bool
	Limits  Limits
	// Untrusted means that the repro's author is not trusted. The repro is then built only in a sandbox, without
	// access to local GPUs, the library's untracked files, or any file or compiler that it names by a path.
	Untrusted bool
	// Trust overrides the Untrusted field of the repro, which otherwise implies Untrusted here.
	Trust bool
	// BaselineOnly ends the run after the baseline's failures are identified, without searching any axis.
	BaselineOnly bool
	// Progress, if set, is called for each event. Calls are serialized.
	Progress func(Event)

	// FailureFilter, if set, selects the failure that an issue reports. rbisect triage sets it.
	FailureFilter baseline.FailureFilter
	// OnBundle, if set, receives the sources and scripts that repeat the findings on another machine, for --bundle.
	// report is complete only after the search has returned.
	OnBundle func(report *Report, bundle *repeat.Bundle, err error)

	// newExecutor, if set, returns an executor that replaces this machine's workers. Tests simulate compilers with it.
	newExecutor func(*project.Project) probe.Executor
}

// Sources configure where toolchains are downloaded from and installed. docs/toolchains.md has the defaults.
type Sources struct {
	Dir      string
	MaxBytes int64

	AptURL, AptKey         string
	TarballURL, NightlyURL string
	GPUFamily              string
	CondaChannel           string
}

// A Cluster holds a cluster's URL and credentials.
type Cluster struct {
	URL   string
	Token string
	// Credentials is the path of a NATS credentials file, and CA is the path of a file of trusted CA certificates.
	Credentials, CA string
}

// Limits bound each step of a build in the sandbox. Sizes are in bytes, and zero selects the default.
type Limits struct {
	Memory, Processes, Disk, Output int64
	Time                            time.Duration
}

// newWorkspaceConfig returns the configuration, except for the fields that configureExecution sets.
func (s *session) newWorkspaceConfig(settings repro.Settings) (config workspace.Config, err error) {
	o := s.options
	config = workspace.Config{
		Runner: runner.Config{
			NewExecutor: o.newExecutor, NoCache: o.NoCache, CacheLimit: cmp.Or(o.CacheLimit, defaultCacheLimit),
			VerifyCache: o.VerifyCache, Confirm: o.Confirm,
		},
		Releases: releases.Config{Toolchains: s.extensions.Toolchains, Confirm: o.Confirm},
		Judges:   s.extensions.Judges, Log: s.log, Untrusted: o.Untrusted,

		RequiresLibrary: s.mode != reduceMode && slices.Equal(settings.Axes, []string{axes.Commit}),
		VerifiesFix:     s.mode == verifyMode, SearchesPasses: s.isAxisSelected(settings, axes.Pass),
	}
	if sources := o.Sources; sources.Dir != "" && o.Confirm != nil && o.Cluster.URL == "" {
		config.Releases.Installer = install.New(install.Config{
			Dir: sources.Dir, MaxBytes: sources.MaxBytes, AptURL: sources.AptURL, AptKey: sources.AptKey,
			TarballURL: sources.TarballURL, NightlyURL: sources.NightlyURL, GPUFamily: sources.GPUFamily,
			CondaChannel: sources.CondaChannel,
		}, func(message string) { s.notify(Event{Kind: Downloading, Text: message}) })
	}
	if config.Runner.Isolation, err = isolation.ParseMethod(o.Isolation); err != nil {
		return config, err
	}
	if config.Runner.CacheDir, err = o.resolveCacheDir(); err != nil {
		return config, err
	}
	if o.OutDir != "" {
		config.OutputDir, err = filepath.Abs(o.OutDir)
	} else if !o.NoCache {
		config.OutputDir = saved.DefaultDir(config.Runner.CacheDir)
	}
	return config, err
}

// resolveCacheDir returns the cache directory. Even with NoCache, it holds the clones of libraries.
func (o Options) resolveCacheDir() (string, error) {
	if o.CacheDir != "" {
		return filepath.Abs(o.CacheDir)
	}
	dir, err := os.UserCacheDir()
	if err != nil && !o.NoCache {
		return "", hint.WrapError(err, "name a cache directory with --cache-dir")
	}
	return filepath.Abs(filepath.Join(cmp.Or(dir, os.TempDir()), "rbisect"))
}

// configureExecution connects to the cluster, or sets up the sandbox.
func (o Options) configureExecution(ctx context.Context, config *workspace.Config) (err error) {
	switch c, l := o.Cluster, o.Limits; {
	case c.URL != "":
		access := cluster.Access{URL: c.URL, Token: c.Token, Credentials: c.Credentials, CA: c.CA}
		if config.Runner.Cluster, err = cluster.Dial(ctx, access); err != nil {
			return err
		}
		config.Releases.Toolchains = config.Runner.Cluster.Toolchains()
		if o.Untrusted {
			return config.Runner.Cluster.RequireSandboxes()
		}
	case o.Sandbox || o.Untrusted:
		limits := sandbox.Limits{Memory: l.Memory, Processes: l.Processes, Disk: l.Disk, Output: l.Output, Time: l.Time}
		config.Runner.Sandbox, err = sandbox.New(ctx, limits, !o.Untrusted)
	}
	return err
}
