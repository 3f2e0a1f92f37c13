package install

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/testutil"
)

const digits = "0123456789"

func respondWithStatus(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

// truncateAfter responds with the correct headers for content, and closes the connection after n bytes of the body.
func truncateAfter(n int, content string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		recorder := httptest.NewRecorder()
		serveContent(recorder, r, []byte(content))
		maps.Copy(w.Header(), recorder.Header())
		w.WriteHeader(recorder.Code)
		_, _ = w.Write(recorder.Body.Bytes()[:n])
	}
}

// truncateWithoutETag is truncateAfter for a server whose downloads cannot be resumed.
func truncateWithoutETag(n int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "10")
		_, _ = io.WriteString(w, digits[:n])
	}
}

func (s *server) downloadDigits(ctx context.Context) (string, error) {
	var actual strings.Builder
	fileURL := s.addFile("/file", []byte(digits))
	err := s.in.downloadFile(ctx, fileURL, computeChecksum([]byte(digits)), func(file io.Reader) error {
		_, err := io.Copy(&actual, file)
		return err
	})
	return actual.String(), err
}

func TestDownloadRecovers(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		faults []http.HandlerFunc
		ranges []string
	}{
		"no fault":       {nil, []string{""}},
		"a busy server":  {[]http.HandlerFunc{respondWithStatus(503), respondWithStatus(429)}, []string{"", "", ""}},
		"a cut":          {[]http.HandlerFunc{truncateAfter(4, digits)}, []string{"", "bytes=4-"}},
		"a changed file": {[]http.HandlerFunc{truncateAfter(4, "older file")}, []string{"", "bytes=4-"}},
		"no ETag":        {[]http.HandlerFunc{truncateWithoutETag(4)}, []string{"", ""}},
		"a bad range": {
			[]http.HandlerFunc{truncateAfter(4, digits), respondWithStatus(416)}, []string{"", "bytes=4-", ""},
		},
		"more cuts than tries": {
			slices.Repeat([]http.HandlerFunc{truncateAfter(1, digits)}, 5),
			[]string{"", "bytes=1-", "bytes=2-", "bytes=3-", "bytes=4-", "bytes=5-"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newServer(t, c.faults...)
			actual, err := s.downloadDigits(t.Context())
			if err != nil || actual != digits || !slices.Equal(s.requestedRanges(), c.ranges) {
				t.Errorf("got %q, %v, with the ranges %q", actual, err, s.requestedRanges())
			}
			if remainingFiles, _ := filepath.Glob(s.in.Dir + "/.downloads/*"); len(remainingFiles) != 1 {
				t.Errorf("more than the lock file is left: %q", remainingFiles)
			}
		})
	}
}

func TestDownloadFailures(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		faults       []http.HandlerFunc
		requestCount int
		message      string
		isNotFound   bool
		hasHint      bool
	}{
		"404": {faults: []http.HandlerFunc{respondWithStatus(404)}, requestCount: 1, message: "404", isNotFound: true},
		"403": {faults: []http.HandlerFunc{respondWithStatus(403)}, requestCount: 1, message: "403", isNotFound: true},
		"401": {faults: []http.HandlerFunc{respondWithStatus(401)}, requestCount: 1, message: "401"},
		"500": {
			faults:       slices.Repeat([]http.HandlerFunc{respondWithStatus(500)}, 9),
			requestCount: maxAttempts, message: "500", hasHint: true,
		},
		"cuts that get no further": {
			faults:       slices.Repeat([]http.HandlerFunc{truncateWithoutETag(6), truncateWithoutETag(3)}, 9),
			requestCount: 1 + maxAttempts, message: "unexpected EOF", hasHint: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newServer(t, c.faults...)
			_, err := s.downloadDigits(t.Context())
			if err == nil || !strings.Contains(err.Error(), c.message) || len(s.requestedRanges()) != c.requestCount {
				t.Fatalf("got %v after %d requests", err, len(s.requestedRanges()))
			}
			if errors.Is(err, ErrNotFound) != c.isNotFound || (hint.ExtractFromError(err) != "") != c.hasHint {
				t.Errorf("got %v, with the hint %q", err, hint.ExtractFromError(err))
			}
		})
	}
}

func TestInterruptedDownloadIsResumedByTheNext(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	errInterrupted := errors.New("interrupted")
	s := newServer(t, truncateAfter(4, digits), func(w http.ResponseWriter, _ *http.Request) {
		cancel(errInterrupted)
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	if _, err := s.downloadDigits(ctx); !errors.Is(err, errInterrupted) {
		t.Fatalf("got %v", err)
	}
	actual, err := s.downloadDigits(t.Context())
	if ranges := s.requestedRanges(); err != nil || actual != digits || ranges[len(ranges)-1] != "bytes=4-" {
		t.Errorf("got %q, %v, with the ranges %q", actual, err, ranges)
	}
}

func TestDownloadStopsAtTheSizeLimit(t *testing.T) {
	s := newServer(t)
	s.in.MaxBytes = 9
	if _, err := s.downloadDigits(t.Context()); !strings.Contains(hint.ExtractFromError(err), "--max-toolchain-size") {
		t.Errorf("got %v", err)
	}
}

func TestRedirectToLocalFileIsRejected(t *testing.T) {
	file := filepath.Join(t.TempDir(), "local")
	testutil.Must(t, os.WriteFile(file, nil, 0o600))
	s := newServer(t, http.RedirectHandler("file://"+file, http.StatusFound).ServeHTTP)
	_, err := sendRequest(t.Context(), http.MethodGet, s.url, nil)
	if err == nil || !strings.Contains(err.Error(), "is rejected") {
		t.Errorf("got %v", err)
	}
}

func TestErrorsRedactPassword(t *testing.T) {
	_, err := readURL(t.Context(), strings.Replace(newServer(t).url, "//", "//user:secret@", 1))
	if !errors.Is(err, ErrNotFound) || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
}
