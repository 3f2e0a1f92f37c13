package git

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// Records is a persistent key-value store for query results. store.Store implements it.
type Records interface {
	Get(key string) ([]byte, error)
	Put(records map[string][]byte) error
}

// minStoredQueryTime is the minimum duration of a query whose result is persisted.
const minStoredQueryTime = 30 * time.Millisecond

// A queryCache caches the results of history queries. Walking 100,000 commits takes a second, and the result depends
// only on the commit hashes in the query.
type queryCache struct {
	// records returns nil if results cannot be persisted.
	records func() Records
	minTime time.Duration

	mu      sync.Mutex
	results map[string]func() ([]byte, error)
	// longestChain is the longest chain that Path has returned.
	longestChain []string
}

// SetQueryStore persists the results of slow history queries in records. Call it before the repository is used
// concurrently.
func (r *History) SetQueryStore(records Records) {
	r.queries.records = sync.OnceValue(func() Records {
		if r.hasImmutableHistory() {
			return records
		}
		return nil
	})
}

// hasImmutableHistory reports whether git reads each commit's parents from the commit object. In a shallow clone, and
// with grafts or replace refs, the history of a hash can change.
func (r *History) hasImmutableHistory() bool {
	out, err := r.runGit("rev-parse", "--is-shallow-repository", "--git-path", "info/grafts", "--glob=refs/replace/*")
	fields := strings.Split(strings.TrimSpace(out), "\n")
	if err != nil || len(fields) != 2 || fields[0] != "false" {
		return false
	}
	grafts := fields[1]
	if !filepath.IsAbs(grafts) {
		grafts = filepath.Join(r.commandDir, grafts)
	}
	_, err = os.Stat(grafts)
	return err != nil
}

// A historyQuery identifies a query about the history. Its formatted value is the cache key.
type historyQuery struct {
	Kind string
	// Commits are the commits that the result depends on. An empty string denotes the root commit.
	Commits []string
	Details [][]string
}

// runCachedQuery returns the result of q. It calls computeResult only if the result is not cached.
func (r *History) runCachedQuery[T any](q historyQuery, computeResult func() (T, error)) (result T, err error) {
	isMutableRef := func(name string) bool { return name != "" && !isHash(name) }
	if slices.ContainsFunc(q.Commits, isMutableRef) {
		return computeResult()
	}
	key := fmt.Sprintf("history/1/%x", sha256.Sum256(fmt.Appendf(nil, "%q", q)))
	data, err := r.queries.get(key, func() ([]byte, error) {
		result, err := computeResult()
		if err != nil {
			return nil, err
		}
		// Unlike JSON, gob preserves file names that are not UTF-8.
		var encodedResult bytes.Buffer
		err = gob.NewEncoder(&encodedResult).Encode(result)
		return encodedResult.Bytes(), err
	})
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(data)).Decode(&result)
	}
	return result, err
}

func isHash(name string) bool {
	return len(name) >= sha1Length && strings.Trim(name, "0123456789abcdef") == ""
}

// get calls computeResult at most once for each key, even if several searches request it concurrently.
func (c *queryCache) get(key string, computeResult func() ([]byte, error)) ([]byte, error) {
	c.mu.Lock()
	if c.results[key] == nil {
		c.results[key] = sync.OnceValues(func() ([]byte, error) { return c.loadOrCompute(key, computeResult) })
	}
	result := c.results[key]
	c.mu.Unlock()
	return result()
}

// loadOrCompute ignores errors from records, because they only cause a cache miss.
func (c *queryCache) loadOrCompute(key string, computeResult func() ([]byte, error)) ([]byte, error) {
	records := c.records()
	if records == nil {
		return computeResult()
	} else if data, _ := records.Get(key); data != nil {
		return data, nil
	}
	start := time.Now()
	data, err := computeResult()
	if err == nil && time.Since(start) >= c.minTime {
		_ = records.Put(map[string][]byte{key: data})
	}
	return data, err
}

func (c *queryCache) recordChain(chain []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(chain) > len(c.longestChain) {
		c.longestChain = slices.Clone(chain)
	}
}

// findChain returns the part of longestChain from base to tip, or nil.
func (c *queryCache) findChain(base, tip string) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	from, to := slices.Index(c.longestChain, base), slices.Index(c.longestChain, tip)
	if from < 0 || to < from {
		return nil
	}
	return slices.Clone(c.longestChain[from : to+1])
}
