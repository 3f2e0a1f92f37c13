package cluster

import "context"

// SharedCache implements cache.Store with the server's cache. It downloads blobs into a local store.
type SharedCache struct {
	ctx   context.Context
	blobs *blobTransfer
}

// SharedCache returns the server's cache. Calls wait for an unreachable server, until ctx ends.
func (e *Executor) SharedCache(ctx context.Context) SharedCache { return SharedCache{ctx, e.blobs} }

func (s SharedCache) sendRequest(request recordsRequest) (values [][]byte, err error) {
	// Store a finished outcome even if the run is being cancelled.
	err = s.blobs.conn.retryOperation(s.ctx, func() (err error) {
		values, err = s.blobs.conn.sendRequest[[][]byte](context.WithoutCancel(s.ctx), recordsSubject, request)
		return err
	})
	return values, err
}

// Get implements cache.Store.
func (s SharedCache) Get(key string) ([]byte, error) {
	values, err := s.sendRequest(recordsRequest{Get: key})
	if len(values) == 0 {
		return nil, err
	}
	return values[0], err
}

// List implements cache.Store.
func (s SharedCache) List(prefix string) ([][]byte, error) {
	return s.sendRequest(recordsRequest{List: prefix})
}

// Put implements cache.Store.
func (s SharedCache) Put(records map[string][]byte) error {
	_, err := s.sendRequest(recordsRequest{Put: records})
	return err
}

// HasBlob implements cache.Store.
func (s SharedCache) HasBlob(hash string) bool { return s.blobs.fetchBlobs(s.ctx, hash) == nil }
