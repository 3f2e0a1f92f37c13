package tracker

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"
)

func TestGitLabOmitsInternalNotes(t *testing.T) {
	s := newFakeService(t)
	s.addResponse(gitLabRepo+"/issues", http.StatusOK, `[{"id": 1, "iid": 7}]`)
	s.addResponse(apis["gitlab"].issue, http.StatusOK, `{"id": 1}`)
	s.addResponse(apis["gitlab"].comments, http.StatusOK, `[
		{"id": 1, "body": "public", "created_at": "2026-01-01T00:00:00Z"},
		{"id": 2, "body": "private", "created_at": "2026-01-01T00:00:00Z", "internal": true},
		{"id": 3, "body": "private", "created_at": "2026-01-01T00:00:00Z", "confidential": true}]`)
	client := s.newClient(t, "gitlab", testToken)
	thread, err := client.FetchThread(t.Context(), testRef)
	if err != nil || !slices.Equal(thread.Comments, []Comment{{1, "public"}}) ||
		!slices.Equal(thread.InternalCommentIDs, []int64{2, 3}) {
		t.Errorf("the thread is %+v (%v)", thread, err)
	}
	events, err := client.ListCommentsSince(t.Context(), testRef.Repo, time.Unix(0, 0))
	if err != nil || len(events) != 1 || events[0].Comment.ID != 1 {
		t.Errorf("the events are %+v (%v)", events, err)
	}
}

func TestGitLabIgnoresWebhooksOfInternalNotes(t *testing.T) {
	for _, test := range []struct {
		eventType, noteFields          string
		isIssueConfidential, isIgnored bool
	}{
		{"note", `, "internal": false`, false, false},
		{"confidential_note", `, "internal": true`, false, true},
		{"confidential_note", `, "internal": true`, true, true},
		{"confidential_note", `, "internal": false`, true, false},
		{"confidential_note", "", false, true},
	} {
		payload := fmt.Sprintf(`{"object_kind": "note", "event_type": %q, "issue": {"iid": 7, "confidential": %t},
			"object_attributes": {"id": 5, "noteable_type": "Issue"%s}}`,
			test.eventType, test.isIssueConfidential, test.noteFields)
		event, err := newFakeService(t).newClient(t, "gitlab", "").ParseEvent("", []byte(payload))
		if err != nil || (event == nil) != test.isIgnored {
			t.Errorf("%+v: the event is %+v (%v)", test, event, err)
		}
	}
}
