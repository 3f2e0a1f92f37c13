package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/singleflight"

	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/store"
)

// withBucket calls operation with the object store, and retries after errors.
func (conn *connection) withBucket(
	ctx context.Context, operation func(context.Context, jetstream.ObjectStore) error,
) error {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	return conn.retryOperation(ctx, func() error {
		// Cancel the request when the connection drops, instead of waiting for transferTimeout.
		attemptCtx, cancelAttempt := context.WithCancel(ctx)
		defer cancelAttempt()
		changes := conn.StatusChanged(nats.RECONNECTING, nats.CLOSED)
		defer conn.RemoveStatusListener(changes)
		go func() {
			select {
			case <-changes:
				cancelAttempt()
			case <-attemptCtx.Done():
			}
		}()
		if !conn.IsConnected() {
			return nats.ErrDisconnected
		}
		bucket, err := conn.js.ObjectStore(attemptCtx, blobBucket)
		if err != nil {
			return err
		}
		return operation(attemptCtx, bucket)
	})
}

// uploadObject stores the output of write as hash, unless that object exists. Two puts of one name would leak chunks.
func (conn *connection) uploadObject(ctx context.Context, hash string, write func(io.Writer) error) error {
	return conn.withBucket(ctx, func(ctx context.Context, bucket jetstream.ObjectStore) error {
		if _, err := bucket.GetInfo(ctx, hash); !errors.Is(err, jetstream.ErrObjectNotFound) {
			return err
		}
		content := newPipeReader(write)
		_, err := bucket.Put(ctx, jetstream.ObjectMeta{Name: hash}, content)
		return errors.Join(err, content.Close())
	})
}

func (conn *connection) downloadObject(ctx context.Context, hash string, read func(io.Reader) error) error {
	return conn.withBucket(ctx, func(ctx context.Context, bucket jetstream.ObjectStore) error {
		object, err := bucket.Get(ctx, hash)
		if err != nil {
			return err
		}
		return errors.Join(read(object), object.Close())
	})
}

// newPipeReader runs write in a goroutine, and returns a reader of its output.
func newPipeReader(write func(io.Writer) error) io.ReadCloser {
	reader, writer := io.Pipe()
	go func() { writer.CloseWithError(write(writer)) }()
	return reader
}

// A blobTransfer copies blobs between the local store and the cluster's object store, and deduplicates transfers.
type blobTransfer struct {
	conn       *connection
	store      *store.Store
	inProgress singleflight.Group
	// fetchedBytes counts the bytes downloaded from the cluster.
	fetchedBytes atomic.Int64
}

func (t *blobTransfer) sendBlobs(ctx context.Context, hashes ...string) error {
	for _, hash := range hashes {
		_, err, _ := t.inProgress.Do("send "+hash, func() (any, error) {
			return nil, t.conn.uploadObject(ctx, hash, func(w io.Writer) error { return t.store.ReadBlob(hash, w) })
		})
		if err != nil {
			return fmt.Errorf("sending a file to the cluster: %w", err)
		}
	}
	return nil
}

func (t *blobTransfer) fetchBlobs(ctx context.Context, hashes ...string) error {
	for _, hash := range hashes {
		_, err, _ := t.inProgress.Do("fetch "+hash, func() (any, error) {
			if t.store.HasBlob(hash) {
				return nil, nil
			}
			return nil, t.conn.downloadObject(ctx, hash, func(r io.Reader) error {
				countingReader := &io.LimitedReader{R: r, N: math.MaxInt64}
				actualHash, err := t.store.PutBlob(countingReader)
				t.fetchedBytes.Add(math.MaxInt64 - countingReader.N)
				if err == nil && actualHash != hash {
					return errors.New("the file's content does not match its hash")
				}
				return err
			})
		})
		if err != nil {
			return fmt.Errorf("fetching a file from the cluster: %w", err)
		}
	}
	return nil
}

// sendValue stores the JSON of value as a blob, locally and in the cluster, and returns its hash.
func (t *blobTransfer) sendValue[T any](ctx context.Context, value T) (string, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return "", err
	}
	hash, err := t.store.PutBlob(bytes.NewReader(data))
	if err != nil {
		return "", err
	}
	return hash, t.sendBlobs(ctx, hash)
}

func (t *blobTransfer) fetchValue[T any](ctx context.Context, hash string) (value T, err error) {
	var data bytes.Buffer
	if err := t.fetchBlobs(ctx, hash); err != nil {
		return value, err
	}
	if err := t.store.ReadBlob(hash, &data); err != nil {
		return value, err
	}
	err = json.Unmarshal(data.Bytes(), &value)
	return value, err
}

func listHashes(artifacts []probe.Artifact) []string {
	hashes := make([]string, len(artifacts))
	for i, artifact := range artifacts {
		hashes[i] = artifact.Hash
	}
	return hashes
}
