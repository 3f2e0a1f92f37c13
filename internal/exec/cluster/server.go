package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/store"
)

// ServerConfig configures Serve.
type ServerConfig struct {
	// Access specifies an external NATS server. If its URL is empty, an embedded server listens on Listen and accepts
	// its Token.
	Access
	Listen          string
	WorkerToken     string
	TLSCert, TLSKey string

	Dir string
	// MaxBytes limits the size of the blobs and, separately, of the cache.
	MaxBytes      int64
	WorkerTimeout time.Duration
	Metrics       string // the address for /healthz and /metrics, or ""
	Log           *slog.Logger
}

const maxQueueBytes = 64 << 20

// A coordinator manages the server's worker registry, queues and cache.
type coordinator struct {
	ServerConfig
	conn  *connection
	store *store.Store

	mu      sync.Mutex
	workers map[string]registeredWorker
	queues  map[queue]bool
	sizes   Status // the most recently measured sizes
}

// A registeredWorker is a worker with the time of its last announcement.
type registeredWorker struct {
	Worker
	updatedAt time.Time
}

// Serve runs a cluster's server until ctx ends.
func Serve(ctx context.Context, config ServerConfig) (err error) {
	co := &coordinator{ServerConfig: config, workers: map[string]registeredWorker{}, queues: map[queue]bool{}}
	if err := os.MkdirAll(config.Dir, 0o700); err != nil {
		return hint.WrapError(err, "give --cache-dir a directory that you can write to")
	}
	// A second NATS server would start on the same files without an error.
	lock := flock.New(filepath.Join(config.Dir, "server.lock"))
	if isLocked, err := lock.TryLock(); !isLocked {
		const hintText = "give each server a separate --cache-dir"
		return hint.WrapError(cmp.Or(err, errors.New("another server uses "+config.Dir)), hintText)
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	if co.store, err = store.Open(config.Dir, func(message string) { config.Log.Warn(message) }); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, co.store.Close()) }()

	var options []nats.Option
	address := ""
	if config.URL == "" {
		embeddedServer, err := startNATS(config)
		if err != nil {
			return err
		}
		defer embeddedServer.Shutdown()
		co.Access, address = Access{URL: "nats://localhost", Token: config.Token}, embeddedServer.Addr().String()
		options = []nats.Option{nats.InProcessServer(embeddedServer)}
	}
	if co.conn, err = openConnection(co.Access, options...); err != nil {
		return err
	}
	defer co.conn.Close()
	stop, err := co.startServices(ctx)
	if err != nil {
		return err
	}
	defer stop()
	config.Log.Info("serving", "address", cmp.Or(address, co.conn.name), "directory", config.Dir)
	for {
		if err := co.runMaintenance(ctx); err != nil && ctx.Err() == nil {
			config.Log.Warn("maintenance failed", "error", err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(co.WorkerTimeout):
		}
	}
}

func (co *coordinator) startServices(ctx context.Context) (stop func(), err error) {
	if err := co.createStreams(ctx); err != nil {
		return nil, hint.WrapError(fmt.Errorf("the streams cannot be created: %w", err),
			"the NATS server needs JetStream, with storage for --max-size")
	}
	err = errors.Join(
		co.conn.serveRequests(ctx, announceSubject, func(a announcement) (time.Duration, error) {
			return co.WorkerTimeout, co.registerWorker(ctx, a)
		}),
		co.conn.serveRequests(ctx, statusSubject, func(struct{}) (Status, error) { return co.collectStatus(ctx), nil }),
		co.conn.serveRequests(ctx, recordsSubject, co.handleRecords),
		co.conn.Flush())
	if err != nil {
		return nil, err
	}
	newGauge := func(read func(Status) int) func() float64 {
		return func() float64 { return float64(read(co.collectStatus(ctx))) }
	}
	return serveMetrics(co.Metrics, co.Log, co.conn.IsConnected, []metric{
		{"rbisect_workers", "Connected workers.", newGauge(func(s Status) int { return len(s.Workers) })},
		{"rbisect_slots", "Total build slots.", newGauge(func(s Status) int { return countSlots(s.Workers) })},
		{"rbisect_queued_probes", "Pending and running probes.", newGauge(func(s Status) int { return int(s.Queued) })},
		{"rbisect_cache_bytes", "Size of the shared cache.", newGauge(func(s Status) int { return int(s.CacheBytes) })},
		{"rbisect_blob_bytes", "Size of the object store.", newGauge(func(s Status) int { return int(s.BlobBytes) })},
	})
}

func (co *coordinator) createStreams(ctx context.Context) error {
	_, queueErr := co.conn.js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{
		Name: workStream, Subjects: []string{root + ".work.>"}, Retention: jetstream.WorkQueuePolicy,
		MaxBytes: maxQueueBytes, MaxAge: 24 * time.Hour,
	})
	bucket := jetstream.ObjectStoreConfig{Bucket: blobBucket, MaxBytes: co.MaxBytes}
	_, blobErr := co.conn.js.CreateOrUpdateObjectStore(ctx, bucket)
	return errors.Join(queueErr, blobErr)
}

// registerWorker records the announcement a, and creates the queues that its worker serves.
func (co *coordinator) registerWorker(ctx context.Context, a announcement) error {
	co.mu.Lock()
	defer co.mu.Unlock()
	if a.HasLeft {
		co.Log.Info("worker left", "worker", a.Worker.ID)
		delete(co.workers, a.Worker.ID)
		return nil
	}
	for _, class := range a.Worker.listClasses() {
		for _, q := range []queue{{class, false}, {class, true}} {
			if co.queues[q] {
				continue
			}
			// Each run enforces maxLostWorkers per probe, so the queue needs no delivery limit.
			if _, err := co.conn.js.CreateOrUpdateConsumer(ctx, workStream, jetstream.ConsumerConfig{
				Durable: q.String(), FilterSubject: q.formatFilter(), AckWait: co.WorkerTimeout,
				MaxDeliver: -1, MaxAckPending: -1,
			}); err != nil {
				return err
			}
			co.queues[q] = true
		}
	}
	if _, isRegistered := co.workers[a.Worker.ID]; !isRegistered {
		co.Log.Info("worker joined", "worker", a.Worker.ID, "slots", a.Worker.Slots,
			"toolchains", len(a.Worker.Toolchains))
	}
	co.workers[a.Worker.ID] = registeredWorker{a.Worker, time.Now()}
	return nil
}

func (co *coordinator) collectStatus(ctx context.Context) Status {
	co.mu.Lock()
	status := co.sizes
	status.Workers, status.WorkerTimeout = []Worker{}, co.WorkerTimeout
	for id, worker := range co.workers {
		if time.Since(worker.updatedAt) > co.WorkerTimeout {
			co.Log.Warn("worker lost", "worker", id)
			delete(co.workers, id)
		} else {
			status.Workers = append(status.Workers, worker.Worker)
		}
	}
	co.mu.Unlock()
	slices.SortFunc(status.Workers, func(a, b Worker) int { return cmp.Compare(a.ID, b.ID) })
	if stream, err := co.conn.js.Stream(ctx, workStream); err == nil {
		status.Queued = stream.CachedInfo().State.Msgs
	}
	return status
}

func (co *coordinator) handleRecords(c recordsRequest) ([][]byte, error) {
	switch {
	case c.Get != "":
		value, err := co.store.Get(c.Get)
		return [][]byte{value}, err
	case c.List != "":
		return co.store.List(c.List)
	}
	return nil, co.store.Put(c.Put)
}

func countSlots(workers []Worker) (slotCount int) {
	for _, worker := range workers {
		slotCount += worker.Slots
	}
	return slotCount
}
