package tracker

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// stores maps each service to the directory in an attachment's link, the directory that serves the file, and the
// expected token.
var stores = map[string]struct{ linkDir, servedDir, token string }{
	"github": {"/user-attachments/files/1/", "/user-attachments/files/1/", ""},
	"gitea":  {"/attachments/", "/attachments/", testToken},
	"gitlab": {gitLabUploads, gitLabRepo + gitLabUploads, testToken},
}

const gitLabUploads = "/uploads/0123456789abcdef0123456789abcdef/"

func TestAttachment(t *testing.T) {
	for kind, store := range stores {
		t.Run(kind, func(t *testing.T) {
			s, otherService := newFakeService(t), newFakeService(t)
			addRedirect := func(name, to string) { s.Handle(store.servedDir+name, http.RedirectHandler(to, http.StatusFound)) }
			s.addResponse(store.servedDir+"t.c", http.StatusOK, "source")
			addRedirect("renamed.c", store.servedDir+"t.c")
			addRedirect("loop.c", store.servedDir+"loop.c")
			otherSite := otherService.url
			if kind == "gitlab" { // GitLab may redirect to object storage, but not to a URL with a password
				otherSite = strings.Replace(otherService.url, "//", "//user:password@", 1)
			}
			addRedirect("to-other-site.c", otherSite+store.servedDir+"t.c")
			addRedirect("to-other-directory.c", "/private/t.c")
			client, directory, rejectionMessage := s.newClient(t, kind,
				testToken), s.url+store.linkDir, errOutsideTracker.Error()

			for link, expectedError := range map[string]string{
				directory + "t.c":                        "",
				store.linkDir + "t.c":                    "",
				directory + "renamed.c":                  "",
				directory + "absent.c":                   "404",
				directory + "loop.c":                     rejectionMessage,
				directory + "to-other-site.c":            rejectionMessage,
				directory + "to-other-directory.c":       rejectionMessage,
				directory + "../../../private/t.c":       rejectionMessage,
				directory + "..%2F..%2Fprivate":          rejectionMessage,
				s.url + "/private/t.c":                   rejectionMessage,
				otherService.url + store.linkDir + "t.c": rejectionMessage,
			} {
				content, err := client.FetchAttachment(t.Context(), testRef, link)
				if !hasMessage(err, expectedError) || err == nil && string(content) != "source" {
					t.Errorf("%s returned %q, %v", link, content, err)
				}
			}
			for _, request := range s.listRequests() {
				if request.token != store.token || strings.Contains(request.path, "private") {
					t.Errorf("the service got %+v", request)
				}
			}
			if actual := otherService.listRequests(); len(actual) > 0 {
				t.Errorf("another site got %+v", actual)
			}
		})
	}
}

func TestAttachmentSizeLimit(t *testing.T) {
	s := newFakeService(t)
	s.addResponse("/attachments/large", http.StatusOK, strings.Repeat("x", MaxAttachmentBytes+1))
	_, err := s.newClient(t, "gitea", "").FetchAttachment(t.Context(), testRef, "/attachments/large")
	if !hasMessage(err, "larger than 25 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestDownloadSendsTheTokenOnlyToTheFirstHost(t *testing.T) {
	s, contentHost := newFakeService(t), newFakeService(t)
	s.Handle("/files/t.c", http.RedirectHandler(contentHost.url+"/t.c", http.StatusFound))
	contentHost.addResponse("/t.c", http.StatusOK, "source")
	baseURL, _ := url.Parse(s.url)
	contentSite, _ := url.Parse(contentHost.url)
	inStore := allowDirectories(baseURL, "/files/")
	onContentHost := func(_, to *url.URL) bool { return isSameOrigin(to, contentSite) }
	content, err := downloadFile(t.Context(), baseURL, "/files/t.c", "token "+testToken, inStore, onContentHost)
	if string(content) != "source" || err != nil {
		t.Fatalf("got %q, %v", content, err)
	}
	firstRequest, secondRequest := s.listRequests()[0], contentHost.listRequests()[0]
	if firstRequest.token != testToken || secondRequest.token != "" {
		t.Errorf("the requests are %+v and %+v", firstRequest, secondRequest)
	}
}

func TestGitLabUploadInObjectStorage(t *testing.T) {
	s, storage, otherService := newFakeService(t), newFakeService(t), newFakeService(t)
	uploads := stores["gitlab"].servedDir
	for _, name := range []string{"t.c", "onward.c", "back.c", "expired.c"} {
		s.Handle(uploads+name, http.RedirectHandler(storage.url+"/bucket/"+name+"?signature=secret", http.StatusFound))
	}
	storage.HandleFunc("/bucket/t.c", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "signed with "+r.FormValue("signature"))
	})
	storage.Handle("/bucket/onward.c", http.RedirectHandler(otherService.url+"/t.c", http.StatusFound))
	storage.Handle("/bucket/back.c", http.RedirectHandler(s.url+uploads+"t.c", http.StatusFound))
	storage.addResponse("/bucket/expired.c", http.StatusForbidden, "")

	client, rejectionMessage := s.newClient(t, "gitlab", testToken), errOutsideTracker.Error()
	for link, expectedError := range map[string]string{
		gitLabUploads + "t.c":               "",
		gitLabUploads + "expired.c":         "403",
		gitLabUploads + "onward.c":          rejectionMessage,
		gitLabUploads + "back.c":            rejectionMessage,
		storage.url + "/bucket/t.c":         rejectionMessage,
		storage.url + gitLabUploads + "t.c": rejectionMessage,
	} {
		content, err := client.FetchAttachment(t.Context(), testRef, link)
		if !hasMessage(err, expectedError) || hasMessage(err, "secret") ||
			err == nil && string(content) != "signed with secret" {
			t.Errorf("%s returned %q, %v", link, content, err)
		}
	}
	hasToken := func(request receivedRequest) bool { return request.token != "" }
	actual := storage.listRequests()
	if len(actual) != 4 || slices.ContainsFunc(actual, hasToken) || len(otherService.listRequests()) > 0 {
		t.Errorf("the storage got %+v, and another site got %+v", actual, otherService.listRequests())
	}
}

// The test only passes these URLs to the redirect filter, and sends no request.
func TestRedirectToObjectStorageKeepsTLS(t *testing.T) {
	baseURL := &url.URL{Scheme: "https", Host: "gitlab.example"}
	mayRedirect, upload := allowObjectStorage(allowDirectories(baseURL, "/uploads/")), *baseURL
	upload.Path = "/uploads/t.c"
	for scheme, expected := range map[string]bool{"https": true, "http": false, "file": false} {
		if actual := mayRedirect(&upload, &url.URL{Scheme: scheme, Host: "storage.example"}); actual != expected {
			t.Errorf("a redirect to %s is followed: %t", scheme, actual)
		}
	}
}

func TestComputeRetryDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // time.Now is constant under synctest's fake clock
		type headers = map[string]string
		resetTime := strconv.FormatInt(time.Now().Unix()+59, 10)
		for _, c := range []struct {
			method   string
			status   int
			headers  headers
			expected time.Duration // 0 for no retry
		}{
			{"POST", 403, headers{"Retry-After": "7"}, 7 * time.Second},
			{"GET", 403, headers{"X-RateLimit-Reset": resetTime, "X-RateLimit-Remaining": "0"}, time.Minute},
			{"GET", 429, headers{"RateLimit-Reset": resetTime, "RateLimit-Remaining": "0"}, time.Minute},
			{"GET", 403, headers{"X-RateLimit-Reset": resetTime, "X-RateLimit-Remaining": "9"}, 0},
			{"POST", 429, nil, 2 * time.Minute},
			{"PATCH", 502, nil, time.Second},
			{"POST", 502, nil, 0},
			{"GET", 404, nil, 0},
			{"GET", 200, headers{"Retry-After": "7"}, 0},
		} {
			response := &http.Response{StatusCode: c.status, Header: http.Header{}, Request: &http.Request{Method: c.method}}
			for name, value := range c.headers {
				response.Header.Set(name, value)
			}
			delay, shouldRetry := computeRetryDelay(response, 2)
			if shouldRetry != (c.expected > 0) || shouldRetry && delay != c.expected {
				t.Errorf("%+v returned %v, %t", c, delay, shouldRetry)
			}
		}
	})
}

func TestRateLimitedPostIsRetried(t *testing.T) {
	for kind, api := range apis {
		for rateLimitedCount, expectedRequests := range map[int]int{2: 3, 100: 6} {
			s := newFakeService(t)
			s.HandleFunc("POST "+api.comments, func(w http.ResponseWriter, _ *http.Request) {
				if len(s.listRequests()) <= rateLimitedCount {
					w.Header().Set("Retry-After", "0")
					w.WriteHeader(http.StatusTooManyRequests)
				}
				_, _ = io.WriteString(w, `{"id": 5}`)
			})
			_, err := s.newClient(t, kind, testToken).PostComment(t.Context(), testRef, Comment{Body: "text"})
			sentRequests := s.listRequests()
			if len(sentRequests) != expectedRequests || sentRequests[len(sentRequests)-1] != sentRequests[0] ||
				(err == nil) != (rateLimitedCount < expectedRequests) {
				t.Errorf("%s, limited %d times: sent %+v, %v", kind, rateLimitedCount, sentRequests, err)
			}
		}
	}
}

func TestCancellationInterruptsRateLimitDelay(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s := newFakeService(t)
	s.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Retry-After", "86400")
		w.WriteHeader(http.StatusTooManyRequests)
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done() // the client closes the response just before it waits
		cancel()
	})
	if _, err := s.newClient(t, "github", "").FetchThread(ctx, testRef); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
