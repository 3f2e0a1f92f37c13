package bot

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/internal/triage/tracker"
)

func TestSchedulerIsFairBetweenRepositories(t *testing.T) {
	// The jobs are named by repository and issue, oldest first.
	for maxConcurrentJobs, expected := range map[int]string{1: "a1 b1 c1 a1 b2 a2 a3", 4: "a1 b1 c1 a2 b2 a1 a3"} {
		var pendingJobs []*job
		for name := range strings.FieldsSeq("a1 a1 a2 a3 b1 b2 c1") {
			ref := tracker.Ref{Repo: name[:1], Number: int64(name[1] - '0')}
			pendingJobs = append(pendingJobs, &job{Key: name, Event: tracker.Event{Ref: ref}})
		}
		var startedJobs []string
		for s := (&scheduler{lastStart: map[string]int{}}); len(pendingJobs) > 0; s.finishJob(s.runningIssues[0]) {
			for len(s.runningIssues) < maxConcurrentJobs {
				j := s.startNextJob(pendingJobs, func(*job) bool { return true })
				if j == nil {
					break
				} else if slices.Contains(s.runningIssues[:len(s.runningIssues)-1], j.Event.Ref) {
					t.Fatalf("%s runs twice concurrently", j.Key)
				}
				startedJobs = append(startedJobs, j.Key)
				pendingJobs = slices.DeleteFunc(pendingJobs, func(other *job) bool { return other == j })
			}
		}
		if actual := strings.Join(startedJobs, " "); actual != expected {
			t.Errorf("%d concurrent jobs: got %s, expected %s", maxConcurrentJobs, actual, expected)
		}
	}
}

func TestMissedCommandsBecomeJobsOnce(t *testing.T) {
	store, err := openJobStore(t.TempDir())
	testutil.Must(t, err)
	defer func() { testutil.Must(t, store.db.Close()) }()
	b, f := newBot(store, "")
	newComment := func(id int64, text string) tracker.Event {
		return tracker.Event{Ref: testRef, Comment: tracker.Comment{ID: id, Body: text}}
	}
	processedEvent := newComment(2, "/rbisect")
	processedEvent.Repo = strings.ToUpper(processedEvent.Repo)
	testutil.Must(t, b.saveJob(&job{Key: newJob(processedEvent).Key, Event: processedEvent, Added: time.Now(),
		Done: true}))
	shutdownTime := time.Now().Add(-time.Hour)
	f.missedEvents = map[time.Time]tracker.Event{
		shutdownTime.Add(-time.Hour):      newComment(1, "/rbisect"),
		shutdownTime.Add(-time.Second):    newComment(2, "/rbisect"),
		shutdownTime.Add(time.Minute):     newComment(3, "Any news?"),
		shutdownTime.Add(2 * time.Minute): newComment(4, "/rbisect verify"),
	}
	testutil.Must(t, b.enqueueMissedCommands(t.Context(), store, shutdownTime))
	testutil.Must(t, b.enqueueMissedCommands(t.Context(), store, shutdownTime))
	var actual []string
	for _, j := range listStoredJobs(t, store) {
		actual = append(actual, fmt.Sprint(j.Event.Comment.ID, j.Done))
	}
	testutil.CheckEqual(t, actual, []string{"2 true", "4 false"})
}
