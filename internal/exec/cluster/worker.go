package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/sourcegraph/conc"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/exec/sandbox"
	"github.com/rbisect/rbisect/internal/exec/worker"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/store"
)

// WorkerConfig configures RunWorker.
type WorkerConfig struct {
	Access
	Jobs int
	// Discover returns the machine's toolchains and plugin names. It is called every inventoryInterval.
	Discover func(context.Context) (*toolchain.Set, []string)
	// Sandbox is nil only with --no-sandbox. GPUs allows builds to use the machine's GPUs.
	Sandbox *sandbox.Sandbox
	GPUs    bool

	CacheDir string
	MaxBytes int64
	Metrics  string
	Log      *slog.Logger
	// Closing Drain makes the worker finish its probes and exit. Cancelling the worker's context requeues them
	// immediately.
	Drain <-chan struct{}
}

// A node is a running worker.
type node struct {
	WorkerConfig
	id       string
	conn     *connection
	blobs    *blobTransfer
	machine  worker.Machine
	projects openProjects

	inventory atomic.Pointer[inventory]
	timeout   atomic.Int64 // the server's WorkerTimeout

	// exclusiveMutex is read-locked by each probe, and write-locked by a probe that needs exclusive use of the machine.
	exclusiveMutex sync.RWMutex

	mu           sync.Mutex
	jobs         map[string]*job
	pendingSince map[string]time.Time // the time at which each queue was signalled as non-empty
	stateChanged chan struct{}        // wakes the dispatch loop
	isDraining   bool

	finishedCount, failedCount atomic.Int64

	buildsCompiler   atomic.Bool
	compilerLastUsed atomic.Int64 // Unix time of the last use of a built compiler
}

// An inventory is a snapshot of the machine's toolchains and fingerprints.
type inventory struct {
	offer      Worker
	toolchains *toolchain.Set
	updatedAt  time.Time
	// toolchainPaths lists the paths, other than the system's, that the toolchains' fingerprints cover.
	toolchainPaths []string
}

const inventoryInterval = time.Minute

// RunWorker runs a worker until it is drained or ctx ends.
func RunWorker(ctx context.Context, config WorkerConfig) (err error) {
	host, _ := os.Hostname()
	n := &node{
		WorkerConfig: config, id: host + "-" + strings.ToLower(rand.Text()[:6]),
		machine: worker.DetectMachine(config.Sandbox),
		jobs:    map[string]*job{}, pendingSince: map[string]time.Time{}, stateChanged: make(chan struct{}, 1),
	}
	if !config.GPUs {
		n.machine.GPUs = nil
	}
	if n.conn, err = openConnection(config.Access, nats.CustomInboxPrefix(workerInbox)); err != nil {
		return err
	}
	defer n.conn.Close()
	blobs, err := store.Open(config.CacheDir, func(message string) { config.Log.Warn(message) })
	if err != nil {
		return err
	}
	n.blobs = &blobTransfer{conn: n.conn, store: blobs}
	if n.projects.dir, err = worker.NewRunDir(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, n.projects.close()) }()
	stop, err := n.start(ctx)
	if err != nil {
		return err
	}
	defer stop()

	backgroundCtx, stopBackground := context.WithCancel(ctx)
	var backgroundGroup conc.WaitGroup
	backgroundGroup.Go(func() { n.announcePeriodically(backgroundCtx) })
	backgroundGroup.Go(func() { n.runMaintenance(backgroundCtx) })
	n.dispatchTasks(ctx)
	stopBackground()
	backgroundGroup.Wait()
	leaveAnnouncement := announcement{Worker: Worker{ID: n.id}, HasLeft: true}
	_, _ = n.conn.sendRequest[time.Duration](context.WithoutCancel(ctx), announceSubject, leaveAnnouncement)
	n.Log.Info("stopped", "worker", n.id)
	return nil
}

func (n *node) start(ctx context.Context) (stop func(), err error) {
	n.refreshInventory(ctx)
	_, wakeErr := n.conn.Subscribe(wakeSubject("*"), func(msg *nats.Msg) {
		n.markPending(strings.TrimPrefix(msg.Subject, wakeSubject("")))
	})
	_, pingErr := n.conn.Subscribe(pingSubject("*"), func(msg *nats.Msg) {
		n.requestHeartbeat(strings.TrimPrefix(msg.Subject, pingSubject("")))
	})
	if err := errors.Join(wakeErr, pingErr,
		n.conn.retryOperation(ctx, func() error { return n.announceWorker(ctx) })); err != nil {
		return nil, hint.WrapError(errors.New("the cluster at "+n.conn.name+" does not respond: "+err.Error()),
			"check that rbisect serve is running there, and is the same version as this rbisect")
	}
	readCounter := func(counter *atomic.Int64) func() float64 {
		return func() float64 { return float64(counter.Load()) }
	}
	isHealthy := func() bool { return n.conn.IsConnected() && !n.describeWorker().Draining }
	stop, err = serveMetrics(n.Metrics, n.Log, isHealthy, []metric{
		{"rbisect_worker_slots", "Maximum concurrent builds.", func() float64 { return float64(n.Jobs) }},
		{"rbisect_worker_busy_slots", "Running builds.",
			func() float64 { return float64(n.describeWorker().Busy) }},
		{"rbisect_worker_probes_total", "Finished probes.", readCounter(&n.finishedCount)},
		{"rbisect_worker_probe_errors_total", "Probes that ended with an error.", readCounter(&n.failedCount)},
		{"rbisect_worker_fetched_bytes_total", "Bytes fetched from the object store.",
			readCounter(&n.blobs.fetchedBytes)},
	})
	if err == nil {
		n.Log.Info("working", "worker", n.id, "cluster", n.conn.name, "slots", n.Jobs,
			"toolchains", len(n.describeWorker().Toolchains), "sandbox", n.Sandbox != nil)
	}
	return stop, err
}

// refreshInventory discovers the machine's toolchains, and computes the toolchain and system fingerprints.
func (n *node) refreshInventory(ctx context.Context) {
	inv := &inventory{updatedAt: time.Now(), offer: Worker{
		ID: n.id, Slots: n.Jobs, Sandbox: n.Sandbox != nil,
		GPUs: append([]string{}, n.machine.GPUs...), Toolchains: []Toolchain{},
		System: fingerprintSystem(n.machine, n.Sandbox != nil),
	}}
	inv.offer.Host, _ = os.Hostname()
	inv.toolchains, inv.offer.Plugins = n.Discover(ctx)
	for _, t := range inv.toolchains.ListFamily("") {
		inv.offer.Toolchains = append(inv.offer.Toolchains, fingerprintToolchain(t))
		inv.toolchainPaths = slices.Concat(inv.toolchainPaths, t.Files, sandbox.ListToolchainPaths(t))
	}
	n.inventory.Store(inv)
}

func (n *node) describeWorker() Worker {
	offer := n.inventory.Load().offer
	n.mu.Lock()
	defer n.mu.Unlock()
	offer.Busy, offer.Draining = len(n.jobs), n.isDraining
	return offer
}

func (n *node) announceWorker(ctx context.Context) error {
	timeout, err := n.conn.sendRequest[time.Duration](ctx, announceSubject, announcement{Worker: n.describeWorker()})
	if err == nil {
		n.timeout.Store(int64(timeout))
	}
	return err
}

func (n *node) heartbeatInterval() time.Duration {
	return time.Duration(n.timeout.Load()) / heartbeatsPerTimeout
}

func (n *node) announcePeriodically(ctx context.Context) {
	for isReachable := true; sleepContext(ctx, n.heartbeatInterval()); {
		if err := n.announceWorker(ctx); ctx.Err() == nil && isReachable != (err == nil) {
			isReachable = !isReachable
			n.Log.Warn("cluster reachability changed", "reachable", isReachable, "error", err)
		}
	}
}

// runMaintenance periodically refreshes the inventory, closes idle projects and prunes the store, until ctx is done.
func (n *node) runMaintenance(ctx context.Context) {
	for elapsed := time.Duration(0); sleepContext(ctx, max(inventoryInterval, 50*elapsed)); {
		start := time.Now()
		n.refreshInventory(ctx)
		elapsed = time.Since(start)
		n.projects.closeIdle(inventoryInterval)
		n.evictCompilers()
		if stats, err := n.blobs.store.Stats(); err == nil && stats.Bytes > n.MaxBytes {
			if err := n.blobs.store.Prune(time.Time{}, n.MaxBytes/2); err != nil {
				n.Log.Warn("pruning failed", "error", err)
			}
		}
	}
}

// sleepContext blocks for the duration d, and returns false if ctx is done first.
func sleepContext(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
