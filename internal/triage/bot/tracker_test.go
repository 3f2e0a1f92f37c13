package bot

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/triage/tracker"
	"github.com/rbisect/rbisect/repro"
)

var testRef = tracker.Ref{Repo: "owner/lib", Number: 7}

// A fakeTracker holds one issue in memory. Only the user "dev" has write permission. A webhook payload is an Event's
// JSON.
type fakeTracker struct {
	thread tracker.Thread
	labels []string
	// missedEvents holds the comments that ListCommentsSince returns, keyed by creation time.
	missedEvents map[time.Time]tracker.Event
	// onRead, if set, is called when the issue is read, and may fail the call.
	onRead func() error
}

func (*fakeTracker) VerifyWebhook(header http.Header, _ []byte, secret string) (string, error) {
	if header.Get("Secret") != secret {
		return "", tracker.ErrInvalidSignature
	}
	return "", nil
}

func (*fakeTracker) ParseEvent(_ string, payload []byte) (event *tracker.Event, err error) {
	err = json.Unmarshal(payload, &event)
	return event, err
}

func (f *fakeTracker) FetchThread(context.Context, tracker.Ref) (tracker.Thread, error) {
	if f.onRead != nil {
		return f.thread, f.onRead()
	}
	return f.thread, nil
}

func (f *fakeTracker) ListCommentsSince(
	_ context.Context, _ string, since time.Time,
) (events []tracker.Event, _ error) {
	for createdAt, event := range f.missedEvents {
		if createdAt.After(since) {
			events = append(events, event)
		}
	}
	return events, nil
}

func (*fakeTracker) CanWrite(_ context.Context, _ string, user tracker.User) (bool, error) {
	return user.Name == "dev", nil
}

func (f *fakeTracker) PostComment(_ context.Context, _ tracker.Ref, comment tracker.Comment) (int64, error) {
	if comment.ID == 0 {
		f.thread.Comments = append(f.thread.Comments, comment)
		comment.ID = int64(len(f.thread.Comments))
	}
	f.thread.Comments[comment.ID-1] = comment
	return comment.ID, nil
}

func (f *fakeTracker) AddLabel(_ context.Context, _ tracker.Ref, label string) error {
	f.labels = append(f.labels, label)
	return nil
}

func (*fakeTracker) FetchAttachment(context.Context, tracker.Ref, string) ([]byte, error) {
	return nil, http.ErrMissingFile
}

func (*fakeTracker) FormatPullRef(number string) string { return "pull/" + number }

// expectComments checks that the issue's comments match one pattern each.
func (f *fakeTracker) expectComments(t *testing.T, patterns ...string) {
	t.Helper()
	matchesPattern := func(c tracker.Comment, pattern string) bool {
		return regexp.MustCompile(pattern).MatchString(c.Body)
	}
	if !slices.EqualFunc(f.thread.Comments, patterns, matchesPattern) {
		t.Fatalf("the comments do not match %q: %+v", patterns, f.thread.Comments)
	}
}

// newBot returns a bot for a tracker with one open issue. The bot saves its jobs in store.
func newBot(store jobStore, issueText string) (*Bot, *fakeTracker) {
	f := &fakeTracker{thread: tracker.Thread{Body: issueText, Open: true}}
	b := &Bot{Tracker: f, Log: slog.New(slog.DiscardHandler), Configure: func(*repro.Settings) error { return nil }}
	b.saveJob = func(j *job) error {
		_, err := store.putJob(j, true)
		return err
	}
	return b, f
}

func newCommentEvent(user, text string) tracker.Event {
	return tracker.Event{Ref: testRef, Author: tracker.User{Name: user}, Comment: tracker.Comment{ID: 100, Body: text}}
}

func encodePayload(event tracker.Event) []byte {
	payload, _ := json.Marshal(event)
	return payload
}
