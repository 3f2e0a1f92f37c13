package tracker

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rbisect/rbisect/internal/testutil"
)

const testToken = "token-of-the-bot"

var testRef = Ref{Repo: "owner/lib", Number: 7}

// A fakeService is a loopback HTTP server that records each request.
type fakeService struct {
	*http.ServeMux
	url string

	mu               sync.Mutex
	receivedRequests []receivedRequest
}

type receivedRequest struct{ method, path, body, token string }

func newFakeService(t *testing.T) *fakeService {
	s := &fakeService{ServeMux: http.NewServeMux()}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		credentials := r.Header.Get("Authorization") + r.Header.Get("Private-Token")
		token := credentials[strings.LastIndex(credentials, " ")+1:]
		s.mu.Lock()
		s.receivedRequests = append(s.receivedRequests,
			receivedRequest{r.Method, r.URL.Path, strings.TrimSpace(string(body)), token})
		s.mu.Unlock()
		w.Header().Set("Content-Type", "application/json")
		s.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *fakeService) listRequests() []receivedRequest {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.receivedRequests)
}

func (s *fakeService) addResponse(pattern string, status int, body string) {
	s.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	})
}

// respondInTwoPages serves a two-page response, with the pagination headers of GitHub, Gitea and GitLab.
func (s *fakeService) respondInTwoPages(pattern, firstPage, secondPage string) {
	s.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("page") == "2" {
			_, _ = io.WriteString(w, secondPage)
			return
		}
		w.Header().Set("Link", "<"+s.url+r.URL.EscapedPath()+`?page=2>; rel="next"`)
		w.Header().Set("X-Next-Page", "2")
		_, _ = io.WriteString(w, firstPage)
	})
}

func (s *fakeService) newClient(t *testing.T, kind, token string) Tracker {
	t.Helper()
	client, err := New(Config{Kind: kind, URL: s.url, Token: token})
	testutil.Must(t, err)
	return client
}
