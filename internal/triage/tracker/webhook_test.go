package tracker

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"testing"
)

func TestVerifyWebhook(t *testing.T) {
	const payload = `{"action": "opened"}`
	signPayload := func(secret, payload string) string {
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write([]byte(payload))
		return fmt.Sprintf("sha256=%x", mac.Sum(nil))
	}
	type webhookCase struct {
		name, credential, secret string
		isValid                  bool
	}
	signatureCases := []webhookCase{
		{"a valid signature", signPayload("secret", payload), "secret", true},
		{"another secret", signPayload("other", payload), "secret", false},
		{"another payload", signPayload("secret", payload+" "), "secret", false},
		{"no algorithm", strings.TrimPrefix(signPayload("secret", payload), "sha256="), "secret", false},
		{"no signature", "", "secret", false},
		{"an empty secret", signPayload("", payload), "", false},
	}
	withToken := []webhookCase{
		{"a valid token", "secret", "secret", true},
		{"a prefix of the token", "secre", "secret", false},
		{"no token", "", "secret", false},
		{"an empty secret", "", "", false},
	}
	for _, service := range []struct {
		kind, kindHeader, credentialHeader string
		cases                              []webhookCase
	}{
		{"github", "X-GitHub-Event", "X-Hub-Signature-256", signatureCases},
		{"gitea", "X-GitHub-Event", "X-Hub-Signature-256", signatureCases},
		{"gitlab", "X-Gitlab-Event", "X-Gitlab-Token", withToken},
	} {
		client := newFakeService(t).newClient(t, service.kind, "")
		for _, h := range service.cases {
			header := http.Header{}
			header.Set(service.kindHeader, "issues")
			header.Set(service.credentialHeader, h.credential)
			kind, err := client.VerifyWebhook(header, []byte(payload), h.secret)
			if h.isValid && (kind != "issues" || err != nil) || !h.isValid && !errors.Is(err, ErrInvalidSignature) {
				t.Errorf("%s, %s: got %q, %v", service.kind, h.name, kind, err)
			}
		}
	}
}

func TestParseEvent(t *testing.T) {
	newGitHubJSON := func(action, pullRequest string) string {
		return fmt.Sprintf(`{"action": %q, "repository": {"full_name": "owner/lib"},
			"issue": {"number": 7, "user": {"login": "reporter"}, "pull_request": %s},
			"comment": {"id": 5, "body": "text", "user": {"login": "dev"}}}`, action, pullRequest)
	}
	newGitLabJSON := func(kind, attributes string) string {
		return fmt.Sprintf(`{"object_kind": %q, "user": {"id": 3, "username": "dev"}, "issue": {"iid": 7},
			"project": {"path_with_namespace": "owner/lib"}, "object_attributes": {"id": 5, %s}}`, kind, attributes)
	}
	const gitLabNote = `"note": "text", "noteable_type": `
	comment := Comment{5, "text"}
	for _, c := range []struct {
		services, kind, payload string
		expected                *Event
	}{
		{"github gitea", "issues", newGitHubJSON("opened", "null"), &Event{Ref: testRef, Author: User{Name: "reporter"}}},
		{"github gitea", "issue_comment", newGitHubJSON("created", "null"), &Event{testRef, User{Name: "dev"}, comment}},
		{"github gitea", "issues", newGitHubJSON("closed", "null"), nil},
		{"github gitea", "issue_comment", newGitHubJSON("edited", "null"), nil},
		{"github gitea", "issue_comment", newGitHubJSON("created", "{}"), nil},
		{"github gitea", "push", newGitHubJSON("created", "null"), nil},
		{"gitlab", "", newGitLabJSON("issue", `"iid": 7, "action": "open"`), &Event{Ref: testRef, Author: User{"dev", 3}}},
		{"gitlab", "", newGitLabJSON("note", gitLabNote+`"Issue"`), &Event{testRef, User{"dev", 3}, comment}},
		{"gitlab", "", newGitLabJSON("issue", `"iid": 7, "action": "close"`), nil},
		{"gitlab", "", newGitLabJSON("note", gitLabNote+`"Issue", "action": "update"`), nil},
		{"gitlab", "", newGitLabJSON("note", gitLabNote+`"MergeRequest"`), nil},
	} {
		for service := range strings.FieldsSeq(c.services) {
			actual, err := newFakeService(t).newClient(t, service, "").ParseEvent(c.kind, []byte(c.payload))
			if err != nil || !reflect.DeepEqual(actual, c.expected) {
				t.Errorf("%s, %s %s: got %#v, %v", service, c.kind, c.payload, actual, err)
			}
		}
	}
	for service := range apis {
		if _, err := newFakeService(t).newClient(t, service, "").ParseEvent("issues", []byte("a=form")); err == nil {
			t.Errorf("%s: a payload that is not JSON returned no error", service)
		}
	}
}
