package bot

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/triage/tracker"
)

// formatVersion is the version of the format of jobs.db.
const formatVersion = 1

var (
	metaBucket = []byte("meta")
	jobsBucket = []byte("jobs")
)

// A job is one command or new issue to process. It is retained when done, to deduplicate repeated webhook deliveries.
type job struct {
	Key   string        `json:"Key"`
	Event tracker.Event `json:"Event"`
	Added time.Time     `json:"Added"`
	// Marker is a random token in the reply's HTML comment. It identifies the reply if the bot crashes before it stores
	// CommentID.
	Marker       string    `json:"Mark"`
	CommentID    int64     `json:"CommentID"`
	AttemptCount int       `json:"Tries"`
	NotBefore    time.Time `json:"NotBefore"`
	Done         bool      `json:"Done"`

	// Watch is set while the issue is to be retested.
	Watch *retestState `json:"Watch,omitempty"`
}

// A retestState records the revision and toolchain that reproduced an issue, and the time of the last test.
type retestState struct {
	Revision  string    `json:"Revision"`
	Toolchain string    `json:"Toolchain"`
	Tested    time.Time `json:"Tested"`
}

func newJob(event tracker.Event) *job {
	key := fmt.Sprintf("%s/%d/%d", event.Repo, event.Number, event.Comment.ID)
	return &job{Key: key, Event: event, Added: time.Now(), Marker: rand.Text()}
}

// A jobStore persists jobs in a bbolt database.
type jobStore struct{ db *bolt.DB }

func openJobStore(dir string) (jobStore, error) {
	path := filepath.Join(dir, "jobs.db")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return jobStore{}, hint.WrapError(err, "give --data-dir a directory that you can write to")
	}
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: 2 * time.Second})
	if err != nil {
		const hintText = "another bot may be using it; give each bot a separate --data-dir"
		return jobStore{}, hint.WrapError(fmt.Errorf("%s: %w", path, err), hintText)
	}
	err = db.Update(func(tx *bolt.Tx) error {
		meta, metaErr := tx.CreateBucketIfNotExists(metaBucket)
		if _, err := tx.CreateBucketIfNotExists(jobsBucket); err != nil || metaErr != nil {
			return errors.Join(err, metaErr)
		}
		if found, _ := strconv.Atoi(string(meta.Get([]byte("format")))); found > formatVersion {
			return hint.New(path+" was written by a newer rbisect", "upgrade, or name another --data-dir")
		}
		return meta.Put([]byte("format"), []byte(strconv.Itoa(formatVersion)))
	})
	if err != nil {
		return jobStore{}, errors.Join(err, db.Close())
	}
	return jobStore{db}, nil
}

// putJob stores j. If shouldReplace is false, it keeps an existing job with the same key, and isNew reports whether
// there was none.
func (s jobStore) putJob(j *job, shouldReplace bool) (isNew bool, err error) {
	data, err := json.Marshal(j)
	if err != nil {
		return false, err
	}
	err = s.db.Update(func(tx *bolt.Tx) error {
		if shouldReplace {
			return tx.Bucket(jobsBucket).Put([]byte(j.Key), data)
		}
		// Compare case-insensitively: the operator's repository name may differ in case from the webhook's.
		isNew = true
		_ = tx.Bucket(jobsBucket).ForEach(func(key, _ []byte) error {
			isNew = isNew && !strings.EqualFold(string(key), j.Key)
			return nil
		})
		if !isNew {
			return nil
		}
		return tx.Bucket(jobsBucket).Put([]byte(j.Key), data)
	})
	return isNew, err
}

// listJobs returns the jobs, oldest first. It deletes malformed jobs, and finished jobs older than the retention
// period.
func (s jobStore) listJobs() (jobs []*job, err error) {
	const retention = 30 * 24 * time.Hour
	var staleKeys [][]byte
	err = s.db.View(func(tx *bolt.Tx) error {
		return tx.Bucket(jobsBucket).ForEach(func(key, data []byte) error {
			j := &job{}
			if json.Unmarshal(data, j) != nil || j.Done && j.Watch == nil && time.Since(j.Added) > retention {
				staleKeys = append(staleKeys, slices.Clone(key))
			} else {
				jobs = append(jobs, j)
			}
			return nil
		})
	})
	for _, key := range staleKeys {
		err = errors.Join(err, s.db.Update(func(tx *bolt.Tx) error { return tx.Bucket(jobsBucket).Delete(key) }))
	}
	slices.SortFunc(jobs, func(a, b *job) int { return a.Added.Compare(b.Added) })
	return jobs, err
}

var heartbeatKey = []byte("listening")

// readHeartbeat returns the last time at which the bot was known to be running, or the zero time.
func (s jobStore) readHeartbeat() (lastHeartbeat time.Time) {
	_ = s.db.View(func(tx *bolt.Tx) error { return lastHeartbeat.UnmarshalText(tx.Bucket(metaBucket).Get(heartbeatKey)) })
	return lastHeartbeat
}

func (s jobStore) writeHeartbeat(now time.Time) error {
	text, _ := now.MarshalText()
	return s.db.Update(func(tx *bolt.Tx) error { return tx.Bucket(metaBucket).Put(heartbeatKey, text) })
}
