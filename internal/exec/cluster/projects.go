package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/base/isolation"
	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/exec/worker"
	"github.com/rbisect/rbisect/internal/input/git"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// An openProject is one project on a worker, with the pool that runs its probes. Runs of the same project share it.
type openProject struct {
	key        string
	dir        string
	project    *project.Project
	pool       *worker.Pool
	toolchains *toolchain.Set // the toolchain set that pool uses

	// openProjects.mu guards refCount and lastUsed.
	refCount int
	lastUsed time.Time

	mu sync.Mutex
	// receivedHashes holds the hashes of the packs, repros and project messages that have been applied to project.
	receivedHashes map[string]bool
}

// maxIdleProjects limits the disk space used by a worker's project copies.
const maxIdleProjects = 4

type openProjects struct {
	dir worker.RunDir

	mu           sync.Mutex
	projects     []*openProject
	createdCount int
}

// acquireProject returns the project of a, and opens it if necessary. The caller must release it.
func (ps *openProjects) acquireProject(
	ctx context.Context, n *node, inv *inventory, a assignment,
) (*openProject, error) {
	// A pool keeps the toolchains that it started with, so a change of toolchains needs a new pool.
	key := fmt.Sprint(a.ProjectID, a.Tools, inv.offer.listClasses())
	if err := n.blobs.fetchBlobs(ctx, a.Project); err != nil {
		return nil, err
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if i := slices.IndexFunc(ps.projects, func(p *openProject) bool { return p.key == key }); i >= 0 {
		ps.projects[i].refCount++
		return ps.projects[i], nil
	}
	description, err := n.blobs.fetchValue[projectMessage](ctx, a.Project)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(a.Tools, func(name string) bool { return filepath.Base(name) != name }) {
		return nil, errors.New("a tool name contains a path separator")
	}
	ps.createdCount++
	dir := filepath.Join(ps.dir.Path, fmt.Sprintf("%06d", ps.createdCount%1e6))
	p := &openProject{key: key, dir: dir, refCount: 1, toolchains: inv.toolchains, receivedHashes: map[string]bool{}}
	var library *git.Repo
	if description.LibraryDir != "" {
		gitDir := filepath.Join(p.dir, "git")
		library, err = git.OpenWorkerRepo(
			context.WithoutCancel(ctx), gitDir, description.LibraryDir, description.ZeroHash)
		if err != nil {
			return nil, errors.Join(err, files.RemoveAll(p.dir))
		}
	}
	if p.project, err = project.RestoreSnapshot(description.Snapshot, library); err != nil {
		if library != nil {
			library.Close()
		}
		return nil, errors.Join(err, files.RemoveAll(p.dir))
	}
	p.pool = worker.Start(worker.Config{
		Project: p.project, Toolchains: inv.toolchains, Store: n.blobs.store, Machine: n.machine,
		Tools: a.Tools, Dir: p.dir, Jobs: n.Jobs, Sandbox: n.Sandbox,
		ChooseIsolation: func(ctx context.Context) (isolation.Method, error) {
			method, _ := proc.DetectIsolation(ctx, p.dir)
			return method, nil
		},
	})
	ps.projects = append(ps.projects, p)
	return p, nil
}

func (ps *openProjects) releaseProject(p *openProject) {
	ps.mu.Lock()
	p.refCount, p.lastUsed = p.refCount-1, time.Now()
	ps.mu.Unlock()
	ps.closeIdle(time.Hour)
}

// closeIdle closes the projects that have been idle for the duration age, and the oldest idle projects in excess of
// maxIdleProjects.
func (ps *openProjects) closeIdle(age time.Duration) {
	ps.mu.Lock()
	var projectsToClose []*openProject
	idleCount := 0
	slices.SortFunc(ps.projects, func(a, b *openProject) int { return b.lastUsed.Compare(a.lastUsed) })
	ps.projects = slices.DeleteFunc(ps.projects, func(p *openProject) bool {
		if p.refCount > 0 {
			return false
		}
		idleCount++
		if idleCount <= maxIdleProjects && time.Since(p.lastUsed) < age {
			return false
		}
		projectsToClose = append(projectsToClose, p)
		return true
	})
	ps.mu.Unlock()
	for _, p := range projectsToClose {
		p.pool.Close()
		p.project.Close()
		_ = files.RemoveAll(p.dir)
	}
}

func (ps *openProjects) close() error {
	ps.closeIdle(0)
	return ps.dir.Remove()
}

// fetchSources fetches the version of the repro and the library's git objects that an assignment needs.
func (p *openProject) fetchSources(ctx context.Context, transfer *blobTransfer, a assignment) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if a.Repro != "" && !p.receivedHashes[a.Probe.Repro+a.Repro] {
		reproFiles, err := transfer.fetchValue[[]project.File](ctx, a.Repro)
		if err != nil {
			return err
		} else if err := p.project.ReceiveRepro(a.Probe.Repro, reproFiles); err != nil {
			return err
		}
		p.receivedHashes[a.Probe.Repro+a.Repro] = true
	}
	if a.Project != a.ProjectID && !p.receivedHashes[a.Project] {
		description, err := transfer.fetchValue[projectMessage](ctx, a.Project)
		if err != nil {
			return err
		}
		p.project.ReceiveUntracked(description.Contents)
		p.receivedHashes[a.Project] = true
	}
	for _, hash := range a.Packs {
		if p.receivedHashes[hash] {
			continue
		}
		if err := transfer.fetchBlobs(ctx, hash); err != nil {
			return err
		}
		pack := newPipeReader(func(w io.Writer) error { return transfer.store.ReadBlob(hash, w) })
		if err := errors.Join(p.project.Library.ImportPackfile(pack), pack.Close()); err != nil {
			return err
		}
		p.receivedHashes[hash] = true
	}
	return nil
}
