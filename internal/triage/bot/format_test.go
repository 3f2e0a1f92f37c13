package bot

import (
	"os"
	"testing"

	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/internal/triage/tracker"
)

// A job's JSON is the record in jobs.db, which a later release must still read.
func TestJobFormatMatchesGolden(t *testing.T) {
	testutil.CheckJSONFormat[job](t, "testdata/golden/job.json")
}

// testdata/format-1 was written by the first release, and must never be regenerated.
func TestReadFormat1Jobs(t *testing.T) {
	dir := t.TempDir()
	testutil.Must(t, os.CopyFS(dir, os.DirFS("testdata/format-1")))
	jobs, err := openJobStore(dir)
	testutil.Must(t, err)
	defer func() { _ = jobs.db.Close() }()
	storedJobs, err := jobs.listJobs()
	if err != nil || len(storedJobs) != 1 {
		t.Fatalf("listJobs() = %+v, %v", storedJobs, err)
	}
	event := tracker.Event{
		Repo: "owner/lib", Number: 7,
		Author:  tracker.User{Name: "maintainer", ID: 3},
		Comment: tracker.Comment{ID: 9, Body: "/rbisect"},
	}
	if j := storedJobs[0]; j.Event != event || j.CommentID != 10 || !j.Done || j.Watch.Toolchain != "rocm-6.4.3" {
		t.Errorf("the job is %+v", j)
	}
}
