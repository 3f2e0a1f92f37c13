// Package runner wraps an executor, either the local worker pool or a cluster, with the cache. It is the engine's only
// interface for running probes and storing artifacts.
package runner

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/base/isolation"
	"github.com/rbisect/rbisect/internal/base/lines"
	"github.com/rbisect/rbisect/internal/exec/cache"
	"github.com/rbisect/rbisect/internal/exec/cluster"
	"github.com/rbisect/rbisect/internal/exec/sandbox"
	"github.com/rbisect/rbisect/internal/exec/worker"
	"github.com/rbisect/rbisect/internal/input/git"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/internal/toolchain/built"
	"github.com/rbisect/rbisect/store"
)

// Config specifies where probes run, and where their outcomes are stored.
type Config struct {
	// Cluster, if set, runs the builds. Otherwise Sandbox, if set, confines them.
	Cluster *cluster.Client
	Sandbox *sandbox.Sandbox
	// Isolation is the method for builds on this machine outside a sandbox, or "" for the best available method. If
	// none is available, builds run only if Confirm returns true.
	Isolation isolation.Method
	Confirm   func(question string) bool
	// NewExecutor, if set, creates a replacement for the local workers. Tests use it to simulate compilers.
	NewExecutor func(*project.Project) probe.Executor

	// CacheDir holds the store, unless NoCache is set. CacheLimit is in bytes.
	CacheDir   string
	NoCache    bool
	CacheLimit int64
	// VerifyCache rebuilds each cache hit, and returns an error if the outcomes differ.
	VerifyCache bool
}

// Workload describes the project and toolchains that the probes build.
type Workload struct {
	Project    *project.Project
	Toolchains *toolchain.Set
	// Tools lists additional program names for which a compiler wrapper is installed.
	Tools []string
	Jobs  int
	// Dir is a directory that exists for the runner's lifetime.
	Dir string
	// ReportCounts receives the numbers of running, finished and cached builds. Warn receives the problems that only
	// affect performance. Both may be called from any goroutine.
	ReportCounts func(runningCount, builtCount, cachedCount int)
	Warn         func(message string)
}

// A Runner runs probes. It is safe for concurrent use.
type Runner struct {
	config          Config
	workload        Workload
	store           *store.Store
	pool            *worker.Pool      // nil unless builds run on this machine
	clusterExecutor *cluster.Executor // nil unless builds run on a cluster
	cache           *cache.Cache

	compilers *built.Store
	isolation struct {
		once   sync.Once
		method isolation.Method
		err    error
	}
	// isCancelled reports whether the run has ended early.
	isCancelled func() bool
}

// Start opens the store, and starts the workers.
func Start(ctx context.Context, config Config, workload Workload) (*Runner, error) {
	r := &Runner{config: config, workload: workload, isCancelled: func() bool { return ctx.Err() != nil }}
	if err := r.openStore(); err != nil {
		return nil, err
	}
	r.compilers = (&built.Store{Dir: built.StoreDir(config.CacheDir)})
	if r.config.NoCache {
		r.compilers.Dir = built.StoreDir(workload.Dir)
	}
	if library := workload.Project.Library; library != nil && !r.config.NoCache && !config.VerifyCache {
		library.SetQueryStore(r.store)
	}
	executor, host, records := r.startExecutor(ctx)
	var storeWarning, inputsWarning sync.Once
	r.cache = cache.New(executor, records, cache.NewKeys(workload.Project, host), r.reportCounts, func(err error) {
		if _, hasUnknownInputs := errors.AsType[cache.UnknownInputsError](err); hasUnknownInputs && !r.config.NoCache {
			inputsWarning.Do(func() { workload.Warn(err.Error()) })
		} else if !hasUnknownInputs && ctx.Err() == nil {
			storeWarning.Do(func() { workload.Warn("results are not being cached: " + err.Error()) })
		}
	})
	r.cache.Verify = config.VerifyCache
	return r, nil
}

func (r *Runner) startExecutor(ctx context.Context) (probe.Executor, cache.Host, cache.Store) {
	config, workload := r.config, r.workload
	if config.Cluster != nil {
		r.clusterExecutor = config.Cluster.Executor(ctx, workload.Project, workload.Tools, r.store, workload.Jobs)
		if config.NoCache {
			return r.clusterExecutor, config.Cluster, r.store
		}
		return r.clusterExecutor, config.Cluster, r.clusterExecutor.SharedCache(ctx)
	}
	machine := worker.DetectMachine(config.Sandbox)
	machine.Isolation = config.Isolation
	host := cache.NewLocalHost(workload.Toolchains, machine)
	if config.NewExecutor != nil {
		return config.NewExecutor(workload.Project), host, r.store
	}
	r.pool = worker.Start(worker.Config{
		Project: workload.Project, Toolchains: workload.Toolchains, Store: r.store, Machine: machine,
		Tools: workload.Tools, Dir: workload.Dir, Jobs: workload.Jobs, Sandbox: config.Sandbox,
		ChooseIsolation: r.chooseIsolation,
	})
	return r.pool, host, r.store
}

// openStore opens the cache. It falls back to a temporary store if the disk is full or not writable.
func (r *Runner) openStore() (err error) {
	tempCacheDir := filepath.Join(r.workload.Dir, "cache")
	if !r.config.NoCache {
		if r.store, err = store.Open(r.config.CacheDir, r.workload.Warn); err == nil {
			if err = r.store.SetSpillDirectory(tempCacheDir); err != nil {
				return errors.Join(err, r.store.Close())
			}
			return nil
		} else if !isStorageUnavailable(err) {
			return hint.WrapError(err, cmp.Or(hint.ExtractFromError(err), "name another directory with --cache-dir"))
		}
		r.config.NoCache = true
		r.workload.Warn("results are not being cached: " + err.Error())
	}
	r.store, err = store.Open(tempCacheDir, r.workload.Warn)
	return err
}

func isStorageUnavailable(err error) bool {
	causes := []error{syscall.ENOSPC, syscall.EDQUOT, syscall.EROFS, fs.ErrPermission}
	return slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
}

// Close stops the workers, and evicts cache entries down to CacheLimit. evictOthers evicts the other content of the
// cache directory down to limit, and returns its remaining size.
func (r *Runner) Close(evictOthers func(limit int64) (remainingBytes int64)) {
	r.cache.Wait()
	if r.pool != nil {
		r.pool.Close()
	}
	err := r.store.Close()
	if !r.config.NoCache {
		err = errors.Join(err, r.evictCacheEntries(evictOthers))
	}
	r.compilers.Close()
	if err != nil {
		r.workload.Warn("the cache could not be updated or pruned: " + english.ExtractFirstLine(err.Error()))
	}
}

func (r *Runner) evictCacheEntries(evictOthers func(limit int64) (remainingBytes int64)) error {
	// This run's clones and compilers are never evicted, so cap their share to leave space for outcomes.
	limit := r.config.CacheLimit
	cloneLimit := limit / 2
	if r.isCancelled() {
		cloneLimit = math.MaxInt64 // the run has released its clone, but needs it to resume
	}
	limit -= min(limit/2, git.EvictClones(git.CloneCacheDir(r.config.CacheDir), time.Time{}, cloneLimit))
	limit -= min(limit/2, built.EvictEntries(r.compilers.Dir, time.Time{}, limit/2))
	return r.store.EnforceSizeLimit(limit - evictOthers(limit))
}

// Run returns the outcome of p, which is shared and must not be modified. On a cache miss, it calls onBuild after p is
// queued.
func (r *Runner) Run(
	ctx context.Context, p probe.Probe, level probe.PriorityLevel, onBuild func(),
) (*probe.Outcome, error) {
	defer r.reportCounts()
	outcome, err := r.cache.Run(ctx, p, level, onBuild)
	if errors.Is(err, probe.ErrExhausted) && !p.Exclusive && level != probe.Speculative {
		p.Exclusive = true // the probe may succeed with no concurrent build
		return r.cache.Run(ctx, p, level, onBuild)
	}
	return outcome, err
}

func (r *Runner) reportCounts() {
	pendingCount, builtCount, cachedCount := r.cache.Counts()
	r.workload.ReportCounts(min(pendingCount, r.workload.Jobs), builtCount, cachedCount)
}

// Counts returns the number of executed builds and the number of outcomes loaded from earlier runs.
func (r *Runner) Counts() (builtCount, cachedCount int) {
	_, builtCount, cachedCount = r.cache.Counts()
	return builtCount, cachedCount
}

// CanOpenShell reports whether builds run on this machine, with the user's permissions.
func (r *Runner) CanOpenShell() bool { return r.pool != nil && r.config.Sandbox == nil }

// OpenShell starts the user's shell in the directory and environment of the steps of p.
func (r *Runner) OpenShell(ctx context.Context, p probe.Probe) error { return r.pool.OpenShell(ctx, p) }

// PutArtifact stores content as an artifact that a probe receives at path.
func (r *Runner) PutArtifact(path string, content []byte) (probe.Artifact, error) {
	artifact := probe.Artifact{Path: path, Hash: fmt.Sprintf("%x", sha256.Sum256(content))}
	if r.HasArtifact(artifact) {
		return artifact, nil
	}
	_, err := r.store.PutBlob(bytes.NewReader(content))
	return artifact, err
}

// HasArtifact reports whether the store holds an artifact.
func (r *Runner) HasArtifact(artifact probe.Artifact) bool { return r.store.HasBlob(artifact.Hash) }

// CopyArtifact writes the content of artifact to w.
func (r *Runner) CopyArtifact(artifact probe.Artifact, w io.Writer) error {
	return r.store.ReadBlob(artifact.Hash, w)
}

// ReadArtifact returns an artifact's content.
func (r *Runner) ReadArtifact(artifact probe.Artifact) ([]byte, error) {
	var content bytes.Buffer
	err := r.CopyArtifact(artifact, &content)
	return content.Bytes(), err
}

// ReadLines calls read for each line of artifact, which may be too large for memory.
func (r *Runner) ReadLines(artifact probe.Artifact, read func(line []byte)) error {
	lineWriter := &lines.Writer{Line: read}
	defer lineWriter.Flush()
	return r.CopyArtifact(artifact, lineWriter)
}
