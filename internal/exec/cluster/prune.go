package cluster

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// runMaintenance enforces the limits of the cache, the blobs and the queues. It also recreates the streams if an
// external NATS server has lost them.
func (co *coordinator) runMaintenance(ctx context.Context) error {
	if err := errors.Join(co.restoreStreams(ctx), co.store.Close(), co.pruneQueues(ctx)); err != nil {
		return err
	}
	stats, err := co.store.Stats()
	if err == nil && stats.Bytes > co.MaxBytes {
		err = co.store.Prune(time.Time{}, co.MaxBytes/4) // the database file is larger than its records
	}
	blobBytes, blobErr := co.pruneBlobs(ctx)
	co.mu.Lock()
	defer co.mu.Unlock()
	co.sizes = Status{CacheBytes: stats.Bytes, BlobBytes: blobBytes}
	return errors.Join(err, blobErr)
}

// restoreStreams creates the streams only if one is missing, because nats-server has a data race between updating a
// stream and creating one of its consumers.
func (co *coordinator) restoreStreams(ctx context.Context) error {
	_, queueErr := co.conn.js.Stream(ctx, workStream)
	_, blobErr := co.conn.js.Stream(ctx, blobStream)
	if err := errors.Join(queueErr, blobErr); !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	co.mu.Lock() // prevents registerWorker from creating consumers
	defer co.mu.Unlock()
	return co.createStreams(ctx)
}

// pruneQueues removes the queues that no worker has served for a day, because a stream has a maximum consumer count.
func (co *coordinator) pruneQueues(ctx context.Context) error {
	stream, err := co.conn.js.Stream(ctx, workStream)
	if err != nil {
		return err
	}
	servedQueues, retainedQueues := map[string]bool{}, map[string]bool{}
	for _, worker := range co.collectStatus(ctx).Workers {
		for _, class := range worker.listClasses() {
			servedQueues[queue{class, false}.String()], servedQueues[queue{class, true}.String()] = true, true
		}
	}
	co.mu.Lock()
	defer co.mu.Unlock()
	consumers := stream.ListConsumers(ctx)
	for info := range consumers.Info() {
		lastDelivery := cmp.Or(info.Delivered.Last, &info.Created)
		retainedQueues[info.Name] = servedQueues[info.Name] || time.Since(*lastDelivery) < 24*time.Hour
		if !retainedQueues[info.Name] {
			err = errors.Join(err, stream.DeleteConsumer(ctx, info.Name))
		}
	}
	maps.DeleteFunc(co.queues, func(q queue, _ bool) bool { return !retainedQueues[q.String()] })
	return errors.Join(err, consumers.Err())
}

// pruneBlobs deletes the oldest blobs when the object store reaches 75% of MaxBytes, because a full store rejects new
// blobs.
func (co *coordinator) pruneBlobs(ctx context.Context) (size uint64, err error) {
	err = co.conn.withBucket(ctx, func(ctx context.Context, bucket jetstream.ObjectStore) error {
		status, err := bucket.Status(ctx)
		if err != nil {
			return err
		}
		size = status.Size()
		if size < uint64(co.MaxBytes)/4*3 {
			return nil
		}
		objects, err := bucket.List(ctx)
		slices.SortFunc(objects, func(a, b *jetstream.ObjectInfo) int { return a.ModTime.Compare(b.ModTime) })
		for _, object := range objects {
			if size > uint64(co.MaxBytes)/2 {
				err, size = errors.Join(err, bucket.Delete(ctx, object.Name)), size-min(size, object.Size)
			}
		}
		return err
	})
	return size, err
}
