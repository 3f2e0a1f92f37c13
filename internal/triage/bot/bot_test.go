package bot

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/internal/triage/tracker"
	"github.com/rbisect/rbisect/repro"
)

const (
	noRepro      = "Please add a feature."
	noReproReply = "has no source code"
)

func runNextJob(ctx context.Context, t *testing.T, b *Bot, store jobStore) {
	t.Helper()
	if j, run := b.selectWork(&scheduler{lastStart: map[string]int{}}, listStoredJobs(t, store)); j != nil {
		testutil.Must(t, run(ctx, j, store))
	}
}

func TestReceiveWebhook(t *testing.T) {
	command, newIssue := encodePayload(newCommentEvent("dev", "/rbisect")), encodePayload(tracker.Event{Ref: testRef})
	for name, c := range map[string]struct {
		payload      []byte
		secret       string
		repos        []string
		newIssues    bool
		status, jobs int
	}{
		"a command":                  {command, "secret", nil, false, http.StatusAccepted, 1},
		"a wrong secret":             {command, "other", nil, false, http.StatusUnauthorized, 0},
		"a listed repository":        {command, "secret", []string{"Owner/Lib"}, false, http.StatusAccepted, 1},
		"another repository":         {command, "secret", []string{"owner/app"}, false, http.StatusOK, 0},
		"a new issue":                {newIssue, "secret", nil, false, http.StatusOK, 0},
		"a new issue with NewIssues": {newIssue, "secret", nil, true, http.StatusAccepted, 1},
		"a plain comment": {
			encodePayload(newCommentEvent("dev", "Thanks.")), "secret", nil, true, http.StatusOK, 0,
		},
		"an unreadable payload": {[]byte("a=form"), "secret", nil, true, http.StatusOK, 0},
	} {
		store := newJobStore(t)
		b, _ := newBot(store, noRepro)
		b.Repos, b.NewIssues = c.repos, c.newIssues
		for range 2 { // a duplicate webhook delivery enqueues no job
			request := httptest.NewRequest(http.MethodPost, "/hook", bytes.NewReader(c.payload))
			request.Header.Set("Secret", c.secret)
			status := b.receiveWebhook(request, "secret", store)
			if jobs := listStoredJobs(t, store); status != c.status || len(jobs) != c.jobs {
				t.Errorf("%s returned the status %d and %d jobs", name, status, len(jobs))
			}
		}
	}
}

func TestAnswerOnce(t *testing.T) {
	for name, c := range map[string]struct {
		event           tracker.Event
		replies, labels []string
	}{
		"a command": {
			newCommentEvent("dev", "/rbisect"), []string{noReproReply}, []string{"rbisect: no-repro"},
		},
		"an unauthorized command": {event: newCommentEvent("outsider", "/rbisect")},
		"a rejected flag": {
			event: newCommentEvent("dev", "/rbisect --library x"), replies: []string{"unknown flag"},
		},
		"a new issue with no repro": {event: tracker.Event{Ref: testRef}},
	} {
		t.Run(name, func(t *testing.T) {
			b, f := newBot(jobStore{}, noRepro)
			b.NewIssues, b.Labels = true, true
			text, err := b.HandleEvent(t.Context(), "", encodePayload(c.event))
			testutil.Must(t, err)
			f.expectComments(t, c.replies...)
			if !slices.Equal(f.labels, c.labels) || (text == "") != (c.replies == nil) {
				t.Errorf("labels = %q, reply = %q", f.labels, text)
			}
		})
	}
}

func TestRetriedJobFindsItsReply(t *testing.T) {
	j := newJob(newCommentEvent("dev", "/rbisect"))
	store := newJobStore(t, j)
	b, f := newBot(store, noRepro)
	f.thread.Comments = []tracker.Comment{
		{ID: 1, Body: markerPrefix + "OTHER -->\nanother job's reply\n```c\nint main() {}\n```"},
		{ID: 2, Body: markerPrefix + j.Marker + " -->\nposted just before a crash"},
	}
	runNextJob(t.Context(), t, b, store)
	f.expectComments(t, "another job's reply", noReproReply) // code in a bot reply is not extracted
}

func TestFailingJobIsRetriedLaterAndThenDropped(t *testing.T) {
	store := newJobStore(t, newJob(newCommentEvent("dev", "/rbisect")))
	b, f := newBot(store, noRepro)
	readCount := 0
	f.onRead = func() error {
		readCount++
		return io.ErrUnexpectedEOF
	}
	for attempt := 1; attempt <= maxAttempts; attempt++ {
		runNextJob(t.Context(), t, b, store)
		runNextJob(t.Context(), t, b, store) // NotBefore has not passed
		j := listStoredJobs(t, store)[0]
		if j.Done || readCount != attempt {
			t.Fatalf("after attempt %d and %d reads the job is %+v", attempt, readCount, j)
		}
		j.NotBefore = time.Time{}
		testutil.Must(t, b.saveJob(j))
	}
	runNextJob(t.Context(), t, b, store)
	if j := listStoredJobs(t, store)[0]; !j.Done || readCount != maxAttempts {
		t.Errorf("after %d reads the job is %+v", readCount, j)
	}
}

func TestShutdownDoesNotCountAsAttempt(t *testing.T) {
	store := newJobStore(t, newJob(newCommentEvent("dev", "/rbisect")))
	b, f := newBot(store, noRepro)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	f.onRead = func() error {
		stop()
		return nil
	}
	runNextJob(ctx, t, b, store)
	if j := listStoredJobs(t, store)[0]; j.Done || j.AttemptCount != 0 {
		t.Fatalf("the job is %+v", j)
	}
	runNextJob(t.Context(), t, b, store)
	f.expectComments(t, noReproReply)
}

func TestAnIssueHasOneWatch(t *testing.T) {
	otherIssue := tracker.Event{Repo: testRef.Repo, Number: 8}
	store := newJobStore(t,
		&job{Key: "earlier", Event: tracker.Event{Ref: testRef}, Watch: &retestState{}},
		&job{Key: "other issue", Event: otherIssue, Watch: &retestState{}},
	)
	b, _ := newBot(store, noRepro)
	testutil.Must(t, b.saveWithWatch(&job{Key: "later", Event: tracker.Event{Ref: testRef}, Watch: &retestState{}}, store))
	for _, j := range listStoredJobs(t, store) {
		if (j.Watch == nil) != (j.Key == "earlier") {
			t.Errorf("the job %q has the watch %v", j.Key, j.Watch)
		}
	}
}

func TestRetestEndsWhenTheIssueIsClosed(t *testing.T) {
	store := newJobStore(t, &job{Key: "key", Added: time.Now(), Done: true, Watch: &retestState{}})
	b, f := newBot(store, noRepro)
	f.thread.Open = false
	for _, b.RetestInterval = range []time.Duration{0, time.Hour} {
		runNextJob(t.Context(), t, b, store)
		if j := listStoredJobs(t, store)[0]; (j.Watch == nil) != (b.RetestInterval > 0) {
			t.Errorf("with Retest %v the watch is %v", b.RetestInterval, j.Watch)
		}
	}
}

func TestCommandOverridesOperatorSettings(t *testing.T) {
	b, f := newBot(jobStore{}, noRepro)
	b.Configure = func(s *repro.Settings) error {
		s.Library, s.Toolchain = "https://example.com/{repo}", "clang-16"
		return nil
	}
	cmd, err := parseCommand("/rbisect verify #12 --toolchain clang-19")
	testutil.Must(t, err)
	var s repro.Settings
	testutil.Must(t, b.newTriageRequest(testRef, f.thread, cmd).Configure(&s))
	if s.Library != "https://example.com/owner/lib" || s.Toolchain != "clang-19" || s.Fix != "pull/12" {
		t.Errorf("the settings are %+v", s)
	}
}

func TestServe(t *testing.T) {
	b, f := newBot(jobStore{}, noRepro)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	logReader, logWriter := io.Pipe()
	b.Log = slog.New(slog.NewJSONHandler(logWriter, nil))
	serveErrors, dir := make(chan error, 1), t.TempDir()
	go func() {
		serveErrors <- b.ServeWebhooks(ctx, "127.0.0.1:0", "secret", dir)
		_ = logWriter.Close()
	}()

	statuses := make(chan int, 1)
	deliverWebhook := func(address string) {
		defer close(statuses)
		body := bytes.NewReader(encodePayload(newCommentEvent("dev", "/rbisect")))
		request, _ := http.NewRequest(http.MethodPost, "http://"+address+"/hook", body)
		request.Header.Set("Secret", "secret")
		if response, err := http.DefaultClient.Do(request); err == nil && response.Body.Close() == nil {
			statuses <- response.StatusCode
		}
	}
	for log := json.NewDecoder(logReader); log.More(); {
		var entry struct{ Msg, Address string }
		testutil.Must(t, log.Decode(&entry))
		switch entry.Msg {
		case "listening":
			go deliverWebhook(entry.Address)
		case "job":
			stop()
		}
	}
	testutil.Must(t, <-serveErrors)
	if status := <-statuses; status != http.StatusAccepted {
		t.Errorf("the hook got %d", status)
	}
	f.expectComments(t, noReproReply)
}

func TestServeNeedsASecret(t *testing.T) {
	b, _ := newBot(jobStore{}, noRepro)
	ctx, stop := context.WithCancel(t.Context())
	stop()
	if err := b.ServeWebhooks(ctx, "127.0.0.1:0", "", t.TempDir()); err == nil ||
		!strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
}

func TestReproducedIssueIsRetestedUntilFixed(t *testing.T) {
	testutil.RequirePrograms(t, "clang-19", "bwrap", "git")
	library := t.TempDir()
	runGit := func(args ...string) string {
		options := []string{"-C", library, "-c", "user.name=Test", "-c", "user.email=test@example.com"}
		out, err := exec.Command("git", append(options, args...)...).Output()
		testutil.Must(t, err)
		return string(out)
	}
	commitHeader := func(text string) (revision string) {
		testutil.WriteFiles(t, library, testutil.Files{"include/lib.h": text})
		runGit("add", "--all")
		runGit("commit", "-m", "Change the header")
		return runGit("rev-parse", "HEAD")[:9]
	}
	runGit("init")
	badRevision := commitHeader("int f(void) { return undeclared; }\n")

	store := newJobStore(t, newJob(newCommentEvent("dev", "/rbisect --axes commit")))
	b, f := newBot(store, "```\n$ cat t.c\n#include \"lib.h\"\n$ clang-19 -c t.c\n"+
		"error: use of undeclared identifier 'undeclared'\n```")
	b.Labels, b.RetestInterval, b.Options.CacheDir = true, time.Nanosecond, t.TempDir()
	b.Configure = func(s *repro.Settings) error { return s.Set("library", "file://"+library) }
	runNextJob(t.Context(), t, b, store)
	f.expectComments(t, "undeclared")
	if actual := findReproducedRevision(f.thread); actual != badRevision {
		t.Errorf("the reply names the revision %q, not %s", actual, badRevision)
	}

	runNextJob(t.Context(), t, b, store)
	f.expectComments(t, "undeclared")

	fixedRevision := commitHeader("int f(void) { return 0; }\n")
	runNextJob(t.Context(), t, b, store)
	f.expectComments(t, "undeclared", "is fixed by .*"+fixedRevision)
	j := listStoredJobs(t, store)[0]
	if j.Watch != nil || !slices.Equal(f.labels, []string{"rbisect: reproduced", "rbisect: fixed"}) {
		t.Errorf("the watch is %v, and the labels are %q", j.Watch, f.labels)
	}
}

func TestCommandInAnInternalNoteGetsNoReply(t *testing.T) {
	b, f := newBot(newJobStore(t), noRepro)
	event := newCommentEvent("dev", "/rbisect")
	f.thread.InternalCommentIDs = []int64{event.Comment.ID}
	if reply, err := b.HandleEvent(t.Context(), "", encodePayload(event)); reply != "" || err != nil {
		t.Errorf("the reply is %q, and the error %v", reply, err)
	}
	f.expectComments(t)
}
