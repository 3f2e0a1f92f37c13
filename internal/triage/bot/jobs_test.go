package bot

import (
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/rbisect/rbisect/internal/testutil"
)

func newJobStore(t *testing.T, jobs ...*job) jobStore {
	t.Helper()
	store, err := openJobStore(t.TempDir())
	testutil.Must(t, err)
	t.Cleanup(func() { _ = store.db.Close() })
	for _, j := range jobs {
		_, err := store.putJob(j, false)
		testutil.Must(t, err)
	}
	return store
}

func listStoredJobs(t *testing.T, store jobStore) []*job {
	t.Helper()
	jobs, err := store.listJobs()
	testutil.Must(t, err)
	return jobs
}

func TestPutJobReplacesOnlyIfRequested(t *testing.T) {
	store := newJobStore(t, &job{Key: "key"})
	for _, replace := range []bool{false, true} {
		isNew, err := store.putJob(&job{Key: "key", AttemptCount: 1}, replace)
		if j := listStoredJobs(t, store)[0]; isNew || err != nil || (j.AttemptCount == 1) != replace {
			t.Errorf("putJob(replace=%t) = %t, %v; stored %+v", replace, isNew, err, j)
		}
	}
}

func TestListJobsSortsByAgeAndDeletesExpiredJobs(t *testing.T) {
	daysAgo := func(days int) time.Time { return time.Now().AddDate(0, 0, -days) }
	store := newJobStore(t,
		&job{Key: "recent", Added: daysAgo(29), Done: true},
		&job{Key: "old", Added: daysAgo(31), Done: true},
		&job{Key: "unfinished", Added: daysAgo(32)},
		&job{Key: "watched", Added: daysAgo(33), Done: true, Watch: &retestState{}},
	)
	var keys []string
	for _, j := range listStoredJobs(t, store) {
		keys = append(keys, j.Key)
	}
	testutil.CheckEqual(t, keys, []string{"watched", "unfinished", "recent"})
	if isNew, err := store.putJob(&job{Key: "old"}, false); !isNew || err != nil {
		t.Errorf("the old job is still on disk: %v", err)
	}
}

func TestNewerFormatIsRejected(t *testing.T) {
	dir := t.TempDir()
	store, err := openJobStore(dir)
	testutil.Must(t, err)
	setFormat := func(tx *bolt.Tx) error { return tx.Bucket(metaBucket).Put([]byte("format"), []byte("2")) }
	testutil.Must(t, store.db.Update(setFormat))
	testutil.Must(t, store.db.Close())
	if _, err := openJobStore(dir); err == nil || !strings.Contains(err.Error(), "newer rbisect") {
		t.Errorf("got %v", err)
	}
}
