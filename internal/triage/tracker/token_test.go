package tracker

import (
	"net/http"
	"testing"
)

func TestIsTokenOrigin(t *testing.T) {
	for _, test := range []struct {
		config     Config
		trackerURL string
		expected   bool
	}{
		{Config{Token: "ghp_1"}, "https://github.com", true},
		{Config{Token: "github_pat_1"}, "https://GitHub.com:443", true},
		{Config{Token: "ghp_1"}, "http://github.com", false},
		{Config{Token: "ghp_1"}, "https://github.com.example.invalid", false},
		{Config{Token: "ghp_1", Kind: "gitlab"}, "https://gitlab.com", false},
		{Config{Token: "glpat-1"}, "https://gitlab.com", true},
		{Config{Token: "glpat-1"}, "https://github.com", false},
		{Config{Token: "opaque"}, "https://github.com", false},
		{Config{Token: "opaque", Kind: "github"}, "https://github.com", true},
		{Config{Token: "opaque", Kind: "gitea"}, "https://git.invalid", false},
		{Config{Token: "opaque", URL: "https://git.invalid/"}, "https://git.invalid", true},
		{Config{Token: "opaque", URL: "https://git.invalid"}, "https://git.invalid:8443", false},
		{Config{Token: "ghp_1", URL: "https://git.invalid"}, "https://github.com", false},
	} {
		if test.config.IsTokenOrigin(test.trackerURL) != test.expected {
			t.Errorf("%+v: IsTokenOrigin(%q) is not %t", test.config, test.trackerURL, test.expected)
		}
	}
}

func TestNewRejectsATokenOverPlainHTTP(t *testing.T) {
	for _, test := range []struct {
		url, token string
		isAccepted bool
	}{
		{"http://git.invalid", testToken, false},
		{"http://localhost.invalid", testToken, false},
		{"http://git.invalid", "", true},
		{"https://git.invalid", testToken, true},
		{"http://localhost:3000", testToken, true},
		{"http://[::1]:3000", testToken, true},
	} {
		for kind := range apis {
			if _, err := New(Config{Kind: kind, URL: test.url, Token: test.token}); (err == nil) != test.isAccepted {
				t.Errorf("%s, %+v: the error is %v", kind, test, err)
			}
		}
	}
}

func TestRedirectToAnotherOriginHasNoToken(t *testing.T) {
	for kind, api := range apis {
		origin, otherService := newFakeService(t), newFakeService(t)
		origin.Handle(api.issue, http.RedirectHandler(otherService.url+"/moved", http.StatusFound))
		origin.Handle(api.comments, http.RedirectHandler("/renamed", http.StatusFound))
		origin.addResponse("/renamed", http.StatusOK, `[]`)
		otherService.addResponse("/moved", http.StatusOK, `{"id": 1}`)
		if _, err := origin.newClient(t, kind, testToken).FetchThread(t.Context(), testRef); err != nil {
			t.Errorf("%s: %v", kind, err)
		}
		if requests := otherService.listRequests(); len(requests) != 1 || requests[0].token != "" {
			t.Errorf("%s: the other origin received %+v", kind, requests)
		}
		for _, request := range origin.listRequests() {
			if request.token != testToken {
				t.Errorf("%s: a request to the tracker lacks the token: %+v", kind, request)
			}
		}
	}
}
