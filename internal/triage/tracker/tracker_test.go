package tracker

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/testutil"
)

const (
	gitHubRepo = "/api/v3/repos/owner/lib"
	gitLabRepo = "/api/v4/projects/owner%2Flib"
	giteaRepo  = "/api/v1/repos/owner/lib"
)

// apis maps each service to its API routes for testRef, its comment 5 and the user "dev", whose ID is 3.
var apis = map[string]struct{ issue, comments, editComment, permission string }{
	"github": {
		gitHubRepo + "/issues/7", gitHubRepo + "/issues/7/comments",
		"PATCH " + gitHubRepo + "/issues/comments/5", gitHubRepo + "/collaborators/dev/permission",
	},
	"gitlab": {
		gitLabRepo + "/issues/7", gitLabRepo + "/issues/7/notes",
		"PUT " + gitLabRepo + "/issues/7/notes/5", gitLabRepo + "/members/all/3",
	},
	"gitea": {
		giteaRepo + "/issues/7", giteaRepo + "/issues/7/comments",
		"PATCH " + giteaRepo + "/issues/comments/5", giteaRepo + "/collaborators/dev/permission",
	},
}

func TestThreadReadsEveryPage(t *testing.T) {
	for _, c := range []struct {
		kind, issue string
		open        bool
	}{
		{"github", `"body": "text", "state": "open"`, true},
		{"github", `"body": "text", "state": "closed"`, false},
		{"gitlab", `"description": "text", "state": "opened"`, true},
		{"gitlab", `"description": "text", "state": "closed"`, false},
		{"gitea", `"body": "text", "state": "open"`, true},
		{"gitea", `"body": "text", "state": "closed"`, false},
	} {
		s := newFakeService(t)
		s.addResponse("GET "+apis[c.kind].issue, http.StatusOK, `{"id": 1, "title": "title", `+c.issue+`}`)
		s.respondInTwoPages("GET "+apis[c.kind].comments, `[{"id": 1, "body": "one"}]`, `[{"id": 2, "body": "two"}]`)
		actual, err := s.newClient(t, c.kind, testToken).FetchThread(t.Context(), testRef)
		expected := Thread{Title: "title", Body: "text", Open: c.open, Comments: []Comment{{1, "one"}, {2, "two"}}}
		if err != nil || !reflect.DeepEqual(actual, expected) {
			t.Errorf("%s, %s: got %+v, %v", c.kind, c.issue, actual, err)
		}
		for _, request := range s.listRequests() {
			if request.token != testToken {
				t.Errorf("%s: a request lacks the token: %+v", c.kind, request)
			}
		}
	}
}

func TestThreadFailsIfAPartIsMissing(t *testing.T) {
	for kind, api := range apis {
		s := newFakeService(t)
		client := s.newClient(t, kind, testToken)
		if _, err := client.FetchThread(t.Context(), testRef); err == nil {
			t.Errorf("%s: a missing issue returned no error", kind)
		}
		s.addResponse("GET "+api.issue, http.StatusOK, `{"id": 1}`)
		s.addResponse("GET "+api.comments, http.StatusUnauthorized, `{}`)
		if _, err := client.FetchThread(t.Context(), testRef); err == nil {
			t.Errorf("%s: unreadable comments returned no error", kind)
		}
	}
}

func TestGitLabThread(t *testing.T) {
	for name, c := range map[string]struct {
		status   int
		notes    string
		expected []Comment
	}{
		"system notes are omitted": {
			http.StatusOK, `[{"id": 1, "body": "closed", "system": true}, {"id": 2, "body": "two"}]`, []Comment{{2, "two"}},
		},
		"with no token the issue is read without its notes": {http.StatusUnauthorized, `{}`, nil},
	} {
		s := newFakeService(t)
		s.addResponse(apis["gitlab"].issue, http.StatusOK, `{"id": 1, "title": "title"}`)
		s.addResponse(apis["gitlab"].comments, c.status, c.notes)
		actual, err := s.newClient(t, "gitlab", "").FetchThread(t.Context(), testRef)
		if err != nil || actual.Title != "title" || !slices.Equal(actual.Comments, c.expected) {
			t.Errorf("%s: got %+v, %v", name, actual, err)
		}
	}
}

func TestGiteaThreadLinksAttachments(t *testing.T) {
	s := newFakeService(t)
	s.addResponse(apis["gitea"].issue, http.StatusOK, `{"body": "text"}`)
	s.addResponse(apis["gitea"].issue+"/assets", http.StatusOK, `[{"name": "a.c", "uuid": "1"}]`)
	s.addResponse(apis["gitea"].comments, http.StatusOK,
		`[{"id": 1, "body": "b", "assets": [{"name": "b.h", "uuid": "2"}]}]`)
	actual, err := s.newClient(t, "gitea", testToken).FetchThread(t.Context(), testRef)
	expected := Thread{
		Body:     "text\n\n[a.c](" + s.url + "/attachments/1)",
		Comments: []Comment{{1, "b\n\n[b.h](" + s.url + "/attachments/2)"}},
	}
	if err != nil || !reflect.DeepEqual(actual, expected) {
		t.Errorf("got %+v, %v", actual, err)
	}
}

func TestCanWrite(t *testing.T) {
	for _, c := range []struct {
		kind          string
		status        int
		body          string
		expected      bool
		expectedError string
	}{
		{"github", http.StatusOK, `{"permission": "admin"}`, true, ""},
		{"github", http.StatusOK, `{"permission": "write"}`, true, ""},
		{"github", http.StatusOK, `{"permission": "read"}`, false, ""},
		{"github", http.StatusNotFound, `{}`, false, ""},
		{"github", http.StatusUnauthorized, `{}`, false, "401"},
		{"gitlab", http.StatusOK, `{"access_level": 30}`, true, ""},
		{"gitlab", http.StatusOK, `{"access_level": 20}`, false, ""},
		{"gitlab", http.StatusNotFound, `{}`, false, ""},
		{"gitlab", http.StatusUnauthorized, `{}`, false, "401"},
		{"gitea", http.StatusOK, `{"permission": "owner"}`, true, ""},
		{"gitea", http.StatusOK, `{"permission": "write"}`, true, ""},
		{"gitea", http.StatusOK, `{"permission": "read"}`, false, ""},
		{"gitea", http.StatusForbidden, `{}`, false, "make the bot's user an administrator"},
	} {
		s := newFakeService(t)
		s.addResponse("GET "+apis[c.kind].permission, c.status, c.body)
		actual, err := s.newClient(t, c.kind, testToken).CanWrite(t.Context(), testRef.Repo, User{Name: "dev", ID: 3})
		if actual != c.expected || !hasMessage(err, c.expectedError) {
			t.Errorf("%s, %d %s: got %t, %v", c.kind, c.status, c.body, actual, err)
		}
	}
}

// hasMessage reports whether the message of err contains text. If text is "", it reports whether err is nil.
func hasMessage(err error, text string) bool {
	if text == "" {
		return err == nil
	}
	return err != nil && strings.Contains(err.Error(), text)
}

func TestPostCreatesAndThenEdits(t *testing.T) {
	for kind, api := range apis {
		s := newFakeService(t)
		client := s.newClient(t, kind, testToken)
		s.addResponse("POST "+api.comments, http.StatusCreated, `{"id": 5}`)
		s.addResponse(api.editComment, http.StatusOK, `{"id": 5}`)
		for i, comment := range []Comment{{0, "working"}, {5, "done"}} {
			id, err := client.PostComment(t.Context(), testRef, comment)
			if id != 5 || err != nil {
				t.Fatalf("%s: %+v returned %d, %v", kind, comment, id, err)
			}
			sentRequest := s.listRequests()[i]
			if sentRequest.body != `{"body":"`+comment.Body+`"}` ||
				(sentRequest.method == http.MethodPost) != (comment.ID == 0) {
				t.Errorf("%s: %+v is sent as %+v", kind, comment, sentRequest)
			}
		}
		if _, err := client.PostComment(t.Context(), testRef, Comment{6, "deleted"}); err == nil {
			t.Errorf("%s: editing a deleted comment returned no error", kind)
		}
	}
}

func TestAddLabel(t *testing.T) {
	for _, c := range []struct{ kind, label, route, response, expected string }{
		{"github", "new", "POST " + gitHubRepo + "/issues/7/labels", `[]`, `{"labels":["new"]}`},
		{"gitlab", "new", "PUT " + gitLabRepo + "/issues/7", `{"id": 1}`, `{"add_labels":"new"}`},
		{"gitea", "on page two", "POST " + giteaRepo + "/issues/7/labels", `[]`, `{"labels":[2]}`},
		{"gitea", "new", "POST " + giteaRepo + "/issues/7/labels", `[]`, `{"labels":[3]}`},
	} {
		s := newFakeService(t)
		s.addResponse(c.route, http.StatusOK, c.response)
		s.respondInTwoPages("GET "+giteaRepo+"/labels", `[{"id": 1, "name": "bug"}]`, `[{"id": 2, "name": "on page two"}]`)
		s.addResponse("POST "+giteaRepo+"/labels", http.StatusCreated, `{"id": 3}`)
		err := s.newClient(t, c.kind, testToken).AddLabel(t.Context(), testRef, c.label)
		if sentRequest := s.listRequests(); err != nil || sentRequest[len(sentRequest)-1].body != c.expected {
			t.Errorf("%s, %s: sent %+v, %v", c.kind, c.label, sentRequest, err)
		}
	}
}

func TestGitHubAppGetsOneTokenForOneRepository(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	testutil.Must(t, err)
	s := newFakeService(t)
	s.addResponse("GET "+gitHubRepo+"/installation", http.StatusOK, `{"id": 9}`)
	s.addResponse("POST /api/v3/app/installations/9/access_tokens", http.StatusCreated,
		`{"token": "of-the-installation", "expires_at": "2999-01-01T00:00:00Z"}`)
	s.addResponse("POST "+apis["github"].comments, http.StatusCreated, `{"id": 5}`)
	block := &pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}
	client, err := New(Config{Kind: "github", URL: s.url, AppID: 4, AppKey: pem.EncodeToMemory(block)})
	testutil.Must(t, err)
	for range 2 {
		_, err := client.PostComment(t.Context(), testRef, Comment{Body: "text"})
		testutil.Must(t, err)
	}
	sentRequest := s.listRequests()
	if len(sentRequest) != 4 || sentRequest[1].body != `{"repositories":["lib"]}` ||
		sentRequest[3].token != "of-the-installation" {
		t.Errorf("sent %+v", sentRequest)
	}
}

func TestNewRejectsInvalidConfig(t *testing.T) {
	for _, c := range []struct {
		config       Config
		expectedHint string
	}{
		{Config{Kind: "jira"}, "--tracker is"},
		{Config{Kind: "gitea"}, "--tracker-url"},
		{Config{Kind: "gitlab", URL: "ftp://example.com"}, "--tracker-url"},
		{Config{Kind: "github", AppID: 4, AppKey: []byte("no key")}, "--github-app-key"},
	} {
		if _, err := New(c.config); !strings.Contains(hint.ExtractFromError(err), c.expectedHint) {
			t.Errorf("%+v returned %v", c.config, err)
		}
	}
}

func TestParseURL(t *testing.T) {
	for _, c := range []struct{ issueURL, kind, baseURL, repo string }{
		{"https://github.com/owner/lib/issues/7#issuecomment-1", "github", "https://github.com", "owner/lib"},
		{"https://example.com/group/sub/lib/-/issues/7", "gitlab", "https://example.com", "group/sub/lib"},
		{"https://example.com/group/lib/-/work_items/7/", "gitlab", "https://example.com", "group/lib"},
		{"http://example.com:3000/git/owner/lib/issues/7", "gitea", "http://example.com:3000/git", "owner/lib"},
	} {
		config, ref, err := ParseURL(c.issueURL)
		if err != nil || config.Kind != c.kind || config.URL != c.baseURL || ref != (Ref{c.repo, 7}) {
			t.Errorf("%s returned %+v, %v, %v", c.issueURL, config, ref, err)
		}
	}
	for _, issueURL := range []string{"https://example.com/owner/lib/pull/7", "https://example.com/issues/7", "://"} {
		if _, ref, err := ParseURL(issueURL); err == nil {
			t.Errorf("%s returned %v", issueURL, ref)
		}
	}
}
