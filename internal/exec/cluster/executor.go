package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/rbisect/rbisect/internal/base/gpu"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/store"
)

// An Executor runs one project's probes on the cluster.
type Executor struct {
	*Client
	ctx     context.Context // the run's context, because several probes may wait for one transfer
	blobs   *blobTransfer
	project *project.Project
	tools   []string
	jobs    int

	uploadMu    sync.Mutex
	projectHash string            // the hash of the projectMessage, once it is uploaded
	projectID   string            // the first projectHash
	repros      map[string]string // maps a repro's digest to the hash of its blob
	// sendableFiles holds the paths of the data files that a build has read. Only their content may be sent.
	sendableFiles map[string]bool
	// The git pack of firstRevision is complete, and each later pack holds only the objects that it lacks. So a worker
	// fetches at most two packs per revision, and a later run produces the same packs.
	firstRevision string
	firstObjects  map[string]bool // set of the git object IDs in the first pack
	packs         map[string]string

	windowsMu sync.Mutex
	windows   map[window]chan struct{}
}

// A projectMessage is a packed project, with the data that a worker needs to create its git repository.
type projectMessage struct {
	project.Snapshot
	ZeroHash string // all-zero hash with the length of the library's object IDs
}

// A window identifies a semaphore that limits one run's tasks in a queue, so that the run cannot starve other runs.
type window struct {
	class         string
	priorityLevel probe.PriorityLevel
}

// Executor returns an executor for p. It reads inputs from blobs, and stores artifacts there. jobs limits the queued
// and running probes of each priority level.
func (c *Client) Executor(
	ctx context.Context, p *project.Project, tools []string, blobs *store.Store, jobs int,
) *Executor {
	return &Executor{
		Client: c, ctx: ctx, blobs: &blobTransfer{conn: c.conn, store: blobs},
		project: p, tools: tools, jobs: jobs,
		repros: map[string]string{}, sendableFiles: map[string]bool{}, firstObjects: map[string]bool{},
		packs: map[string]string{}, windows: map[window]chan struct{}{},
	}
}

// Run implements probe.Executor.
func (e *Executor) Run(ctx context.Context, p probe.Probe, priority *probe.Priority) (*probe.Outcome, error) {
	class, gpus := e.resolveClass(p), e.listGPUs(p)
	if len(gpus) > 0 && slices.ContainsFunc(p.Steps, func(step probe.Step) bool { return step.Role == probe.Script }) {
		class += "-" + gpus[0] // any script may need a GPU
	}
	outcome, err := e.runInClass(ctx, class, p, priority)
	if err != nil {
		return nil, err
	}
	// The required GPU target is known only after the build, and compatibility may be known only by running on that
	// GPU.
	for _, device := range gpu.FindCompatibleDevices(gpus, outcome.NeedsGPU) {
		if outcome, err = e.runInClass(ctx, e.resolveClass(p)+"-"+device, p, priority); err != nil {
			return nil, err
		} else if len(outcome.NeedsGPU) == 0 {
			break
		}
	}
	return outcome, e.blobs.fetchBlobs(e.ctx, listHashes(outcome.AllArtifacts())...)
}

// runInClass runs p on a worker that serves class.
func (e *Executor) runInClass(
	ctx context.Context, class string, p probe.Probe, priority *probe.Priority,
) (*probe.Outcome, error) {
	a := assignment{Probe: p, Class: class}
	if offer, isBuilt := e.lookupBuiltOffer(p.Toolchain); isBuilt {
		a.Compiler, a.Probe.Toolchain = &offer.record, offer.release
	}
	for {
		sentFiles := e.listSendableFiles()
		result, err := e.submitAssignment(ctx, a, priority)
		if err != nil {
			return nil, err
		}
		result.Outcome.Reads = result.Reads
		if !e.allowFiles(p, result.Outcome.DataFiles, sentFiles) {
			return result.Outcome, e.checkFilters(p, result.Outcome)
		}
	}
}

// submitAssignment uploads the sources of a, and runs it on a worker. It retries after a transient error.
func (e *Executor) submitAssignment(ctx context.Context, a assignment, priority *probe.Priority) (report, error) {
	const maxAttempts = 3
	release, err := e.acquireWindowSlot(ctx, a.Class, priority)
	if err != nil {
		return report{}, err
	}
	defer release()
	for attempt := 1; ; attempt++ {
		uploadedAssignment, err := e.uploadSources(a.Probe, attempt > 1)
		if err == nil && a.Compiler != nil && attempt > 1 {
			err = e.blobs.sendBlobs(e.ctx, a.Compiler.Archive)
		}
		if err != nil {
			return report{}, err
		}
		uploadedAssignment.Class, uploadedAssignment.Order, uploadedAssignment.Compiler = a.Class, a.Order, a.Compiler
		result, err := e.awaitResult(ctx, uploadedAssignment, priority)
		switch {
		case err != nil:
			return result, err
		case result.Retry && attempt < maxAttempts:
		case result.Exhausted:
			reason := strings.TrimPrefix(result.Error, probe.ErrExhausted.Error()+": ")
			return result, fmt.Errorf("%w: %s", probe.ErrExhausted, reason)
		case result.Outcome == nil:
			return result, errors.New("on the worker " + result.Worker + ": " + result.Error)
		default:
			return result, nil
		}
	}
}

// acquireWindowSlot blocks until the window for class and the current level of priority has a free slot.
func (e *Executor) acquireWindowSlot(
	ctx context.Context, class string, priority *probe.Priority,
) (release func(), err error) {
	for {
		e.windowsMu.Lock()
		key := window{class, priority.Level()}
		if e.windows[key] == nil {
			e.windows[key] = make(chan struct{}, max(1, min(e.jobs, countSlots(e.listWorkers(class)))))
		}
		semaphore := e.windows[key]
		e.windowsMu.Unlock()
		select {
		case semaphore <- struct{}{}:
			return func() { <-semaphore }, nil
		case <-priority.RaiseEvents():
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// uploadSources uploads the inputs of p that have not been sent. If forceUpload is true, it uploads all of them,
// because the server may have evicted blobs.
func (e *Executor) uploadSources(p probe.Probe, forceUpload bool) (a assignment, err error) {
	if err := e.blobs.sendBlobs(e.ctx, listHashes(p.Inputs)...); err != nil {
		return a, err
	}
	e.uploadMu.Lock()
	defer e.uploadMu.Unlock()
	if e.projectHash == "" || forceUpload {
		snapshot, err := e.project.CreateSnapshot(e.listSendableUntracked())
		if err != nil {
			return a, err
		}
		message := projectMessage{snapshot, strings.Repeat("0", len(e.project.WorkTree.Head))}
		if e.projectHash, err = e.blobs.sendValue(e.ctx, message); err != nil {
			e.projectHash = ""
			return a, err
		}
		e.projectID = cmp.Or(e.projectID, e.projectHash)
	}
	if p.Repro != "" && (e.repros[p.Repro] == "" || forceUpload) {
		hash, err := e.blobs.sendValue(e.ctx, e.withholdFiles(e.project.Repro(p.Repro)))
		if err != nil {
			return a, err
		}
		e.repros[p.Repro] = hash
	}
	if p.Revision != "" && e.packs[p.Revision] == "" {
		if err := e.uploadPack(p.Revision); err != nil {
			return a, err
		}
	}
	a = assignment{Probe: p, Project: e.projectHash, ProjectID: e.projectID, Repro: e.repros[p.Repro], Tools: e.tools}
	if p.Revision != "" {
		a.Packs = slices.Compact([]string{e.packs[e.firstRevision], e.packs[p.Revision]})
	}
	if forceUpload {
		err = e.blobs.sendBlobs(e.ctx, a.Packs...)
	}
	return a, err
}

func (e *Executor) uploadPack(revision string) error {
	var objects map[string]bool
	content := newPipeReader(func(w io.Writer) (err error) {
		objects, err = e.project.Library.WritePackfile(revision, e.firstObjects, w)
		return err
	})
	hash, err := e.blobs.store.PutBlob(content)
	if err = errors.Join(err, content.Close()); err != nil {
		return err
	}
	if err := e.blobs.sendBlobs(e.ctx, hash); err != nil {
		return err
	}
	e.packs[revision] = hash
	if e.firstRevision == "" {
		e.firstRevision, e.firstObjects = revision, objects
	}
	return nil
}
