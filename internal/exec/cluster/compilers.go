package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/input/git"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/internal/toolchain/built"
)

// A worker builds a compiler commit from git packs, as it does a library, and uploads the installation as one blob. The
// shared cache has a record of each build. An assignment whose probe uses such a compiler contains the blob's hash.

// A CompilerBuilder builds the commits of one compiler on a cluster's workers.
type CompilerBuilder struct {
	executor *Executor // executor whose project is the compiler's source repository
	store    *built.Store
	// usesSharedCache enables reading and writing build records in the cluster's cache.
	usesSharedCache bool
}

// NewCompilerBuilder returns the builder for the compiler repository source. commit is any commit in source. The
// builder keeps a local copy of each compiler in store.
func (e *Executor) NewCompilerBuilder(
	source *git.Repo, commit string, store *built.Store, usesSharedCache bool,
) *CompilerBuilder {
	p := project.NewFromCommit(source, commit)
	return &CompilerBuilder{e.Executor(e.ctx, p, nil, e.blobs.store, e.jobs), store, usesSharedCache}
}

// MaxConcurrentBuilds returns the number of compilers that can be built concurrently.
func (c *CompilerBuilder) MaxConcurrentBuilds() int { return len(c.executor.Workers()) }

func formatRecordPrefix(recipe built.Recipe) string { return "compiler " + recipe.Key() + " " }

// ListRecords returns the cluster's build records for recipe.
func (c *CompilerBuilder) ListRecords(recipe built.Recipe) (records []built.Record) {
	if !c.usesSharedCache {
		return nil
	}
	// An error only causes the commits to be rebuilt.
	values, _ := c.executor.SharedCache(c.executor.ctx).List(formatRecordPrefix(recipe))
	for _, value := range values {
		var record built.Record
		if json.Unmarshal(value, &record) == nil {
			records = append(records, record)
		}
	}
	return records
}

// Build runs built.Builder.Build on a worker. The build output is not forwarded.
func (c *CompilerBuilder) Build(
	ctx context.Context, request built.BuildRequest, _ func(string),
) (built.Compiler, error) {
	e, records := c.executor, c.ListRecords(request.Recipe)
	cache := e.SharedCache(e.ctx)
	index := slices.IndexFunc(records, func(r built.Record) bool {
		return r.Request.Commit == request.Commit && r.Satisfies(request.Recipe, request.Needs) &&
			(!r.IsSuccess() || cache.HasBlob(r.Archive))
	})
	if index >= 0 {
		return c.receiveBuild(ctx, records[index])
	}
	a := assignment{Probe: probe.Probe{Revision: request.Commit}, Class: noToolchain, Order: &request}
	result, err := e.submitAssignment(ctx, a, probe.NewPriority(probe.Required))
	if err != nil {
		return built.Compiler{}, err
	}
	record := *result.Compiler
	if c.usesSharedCache && (record.IsSuccess() || slices.ContainsFunc(records, built.Record.IsSuccess)) {
		value, _ := json.Marshal(record) // cannot fail: record has only numbers and strings
		// This run can use the compiler even if the cache write fails.
		key := formatRecordPrefix(request.Recipe) + request.Commit + " " + request.Needs.Key()
		_ = cache.Put(map[string][]byte{key: value})
	}
	return c.receiveBuild(ctx, record)
}

func (c *CompilerBuilder) receiveBuild(ctx context.Context, record built.Record) (built.Compiler, error) {
	if !record.IsSuccess() {
		return built.Compiler{Record: record}, nil
	}
	return c.executor.blobs.receiveCompiler(ctx, c.store, record)
}

func (t *blobTransfer) receiveCompiler(
	ctx context.Context, store *built.Store, record built.Record,
) (built.Compiler, error) {
	return store.ReceiveCompiler(ctx, record, func() (io.ReadCloser, error) {
		if err := t.fetchBlobs(ctx, record.Archive); err != nil {
			return nil, err
		}
		return newPipeReader(func(w io.Writer) error { return t.store.ReadBlob(record.Archive, w) }), nil
	})
}

// A builtOffer is a compiler that the cluster has built, and the release that supplies its missing components.
type builtOffer struct {
	record  built.Record
	release string
}

// RegisterToolchain registers t, a toolchain based on compiler, so that probes can refer to it by name.
func (c *CompilerBuilder) RegisterToolchain(t toolchain.Toolchain, compiler built.Compiler) {
	client := c.executor.Client
	client.mu.Lock()
	defer client.mu.Unlock()
	client.builtOffers[t.Name] = builtOffer{compiler.Record, t.Release}
}

func (c *Client) lookupBuiltOffer(name string) (builtOffer, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	offer, isBuilt := c.builtOffers[name]
	return offer, isBuilt
}

// buildCompiler builds a.Order, and uploads the compiler.
func (j *job) buildCompiler(a assignment) (*built.Record, error) {
	openedProject, err := j.projects.acquireProject(j.ctx, j.node, j.inventory.Load(), a)
	if err != nil {
		return nil, transientError{err}
	}
	defer j.projects.releaseProject(openedProject)
	if openedProject.project.Library == nil || a.Order.Commit != a.Probe.Revision {
		return nil, errors.New("the compiler build request has no source")
	} else if err := openedProject.fetchSources(j.ctx, j.blobs, a); err != nil {
		return nil, transientError{err}
	}
	j.exclusiveMutex.RLock()
	defer j.exclusiveMutex.RUnlock()
	builder := built.Builder{Store: j.compilerStore(), Source: openedProject.project.Library, Env: j.machine.Env}
	builder.NewIsolator = func(ctx context.Context) (proc.Isolator, error) {
		method, _ := proc.DetectIsolation(ctx, openedProject.dir)
		return proc.Isolator{Method: method, TempDir: openedProject.dir}, nil
	}
	defer builder.Store.Close()
	if j.Sandbox != nil {
		builder.Jail, builder.Timeout = j.Sandbox.NewJail, j.Sandbox.Time
	}
	j.Log.Info("compiler", "run", j.run, "task", j.task, "commit", a.Order.Commit)
	compiler, err := builder.Build(j.ctx, *a.Order, func(string) {})
	if err != nil || !compiler.IsSuccess() {
		return &compiler.Record, err
	}
	archive := newPipeReader(compiler.WriteArchive)
	compiler.Archive, err = j.blobs.store.PutBlob(archive)
	if err := errors.Join(err, archive.Close()); err != nil {
		return nil, err
	} else if err := j.blobs.sendBlobs(j.ctx, compiler.Archive); err != nil {
		return nil, transientError{err}
	}
	return &compiler.Record, nil
}

// addCompiler adds a.Compiler to the toolchains of the destination project, to. The release a.Probe.Toolchain supplies
// the missing components. The compiler is not evicted until store is closed.
func (j *job) addCompiler(a assignment, store *built.Store, to *openProject) (toolchain.Toolchain, error) {
	compiler, err := j.blobs.receiveCompiler(j.ctx, store, *a.Compiler)
	if err != nil {
		return toolchain.Toolchain{}, err
	}
	release, _ := to.toolchains.Get(a.Probe.Toolchain)
	t := toolchain.DescribeSourceBuild(compiler.Prefix, release)
	t.Name = fmt.Sprintf("%.16s+%s", a.Compiler.Archive, release.Name)
	return to.toolchains.Add(t), nil
}

func (n *node) compilerStore() *built.Store {
	n.compilerLastUsed.Store(time.Now().Unix())
	return &built.Store{Dir: built.StoreDir(n.CacheDir)}
}

// evictCompilers deletes built compilers only if none has been used for an hour. Otherwise each build of a running
// search would start from an empty build directory.
func (n *node) evictCompilers() {
	if time.Since(time.Unix(n.compilerLastUsed.Load(), 0)) > time.Hour && !n.buildsCompiler.Load() {
		built.EvictEntries(built.StoreDir(n.CacheDir), time.Time{}, n.MaxBytes/2)
	}
}
