package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"
)

func newFakeGitLab(t *testing.T) *fakeTracker {
	f := newFakeTracker(t, func(r *http.Request, _ *httptest.ResponseRecorder) {
		hasToken := r.Header.Get("Private-Token") == botToken || r.Header.Get("Authorization") == "Bearer "+botToken
		if r.PathValue("project") != "group/sub/lib" || !hasToken {
			t.Errorf("%s %s has unexpected headers %q", r.Method, r.URL, r.Header)
		}
	})
	addRoute := func(method, path string, handler func(http.ResponseWriter, *http.Request) string) {
		f.HandleFunc(method+" /api/v4/projects/{project}"+path, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, handler(w, r))
		})
	}
	addRoute("GET", "/issues/{issue}", func(_ http.ResponseWriter, r *http.Request) string {
		return fmt.Sprintf(`{"id": 1, "state": "opened", "description": %s}`,
			encodeJSON(f.issues[parsePathInt(r, "issue")-1]))
	})
	addRoute("GET", "/issues", func(_ http.ResponseWriter, r *http.Request) string {
		if _, err := time.Parse(time.RFC3339, r.FormValue("updated_after")); err != nil {
			t.Error(err)
		}
		return `[{"id": 1, "iid": 1}]`
	})
	addRoute("PUT", "/issues/{issue}", func(_ http.ResponseWriter, r *http.Request) string {
		change, _ := io.ReadAll(r.Body)
		f.labels = append(f.labels, string(change))
		return `{"id": 1}`
	})
	addRoute("GET", "/issues/{issue}/notes", func(w http.ResponseWriter, r *http.Request) string {
		notes, nextPage := f.paginateComments(r)
		if nextPage != 0 {
			w.Header().Set("X-Next-Page", fmt.Sprint(nextPage))
		}
		encodedNotes := []rawJSON{}
		for _, note := range notes {
			encodedNotes = append(encodedNotes, overrideFields(encodeJSON(note), object{
				"created_at": encodeJSON(time.Now()), "author": rawJSON(`{"id": 30, "username": "someone"}`),
			}))
		}
		return string(encodeJSON(encodedNotes))
	})
	handleNoteWrite := func(_ http.ResponseWriter, r *http.Request) string {
		return string(encodeJSON(f.upsertComment(r)))
	}
	addRoute("POST", "/issues/{issue}/notes", handleNoteWrite)
	addRoute("PUT", "/issues/{issue}/notes/{comment}", handleNoteWrite)
	// The mock uses a user's ID as the access level.
	addRoute("GET", "/members/all/{user}", func(_ http.ResponseWriter, r *http.Request) string {
		return fmt.Sprintf(`{"access_level": %d}`, parsePathInt(r, "user"))
	})
	addRoute("GET", "/uploads/{secret}/stage.c.txt", func(http.ResponseWriter, *http.Request) string {
		return stageSource
	})
	return f
}

func TestBotOnGitLab(t *testing.T) {
	const reporterLevel, developerLevel = 20, 30
	p := newProject(t)
	f := newFakeGitLab(t)
	bot := p.startBot("--tracker", "gitlab", "--tracker-url", f.url, "--labels")
	issue := f.openIssue(stageLog)
	attachment := "[stage.c.txt](/uploads/" + strings.Repeat("a", 32) + "/stage.c.txt)"
	for _, text := range []string{"Same here.", "Is there a repro?", attachment} {
		f.addComment(issue, text)
	}
	// The bot must not use this newer version of the file, with which the issue does not reproduce.
	internalNote := f.addComment(issue, "stage.c:\n```c\nint internal_only;\n```")
	f.runLocked(func() { f.comments[internalNote-1].Internal = true })
	for _, user := range []int{reporterLevel, developerLevel} {
		note := f.addComment(issue, "/rbisect")
		payload := fmt.Sprintf(`{"object_kind": "note", "user": {"id": %d, "username": "someone"},
			"project": {"path_with_namespace": "group/sub/lib"},
			"object_attributes": {"id": %d, "note": "/rbisect", "noteable_type": "Issue", "action": "create"},
			"issue": {"iid": %d}}`, user, note, issue)
		bot.deliverWebhook(http.StatusUnauthorized, payload,
			"X-Gitlab-Event", "Note Hook", "X-Gitlab-Token", "another secret")
		bot.deliverWebhook(http.StatusAccepted, payload, "X-Gitlab-Event", "Note Hook", "X-Gitlab-Token", hookSecret)
		bot.waitForJob(issue, note)
	}
	bot.deliverWebhook(http.StatusOK, `{"object_kind": "push"}`,
		"X-Gitlab-Event", "Push Hook", "X-Gitlab-Token", hookSecret)
	f.expectReplies(issue, "Cause.*commit "+p.culprit[:9])
	f.runLocked(func() {
		if !regexp.MustCompile(`"add_labels":"rbisect: reproduced"`).MatchString(strings.Join(f.labels, "")) {
			t.Errorf("the labels are %q", f.labels)
		}
	})

	bot.killProcess()
	undeliveredComment := f.addComment(issue, "/rbisect")
	p.startBot("--tracker", "gitlab", "--tracker-url", f.url).waitForJob(issue, undeliveredComment)
	f.expectReplies(issue, p.culprit[:9], p.culprit[:9])
}
