package tracker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// retryTransport retries a rate-limited request after a delay. It also retries after a server error, except for a POST,
// which may have taken effect.
type retryTransport struct{}

func (retryTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	const maxAttempts = 6
	for attempt := 1; ; attempt++ {
		response, err := http.DefaultTransport.RoundTrip(request)
		if err != nil {
			return nil, err
		}
		delay, shouldRetry := computeRetryDelay(response, attempt)
		canResend := request.Body == nil || request.Body == http.NoBody || request.GetBody != nil
		if !shouldRetry || attempt == maxAttempts || !canResend {
			return response, nil
		}
		_ = response.Body.Close()
		select {
		case <-request.Context().Done():
			return nil, context.Cause(request.Context())
		case <-time.After(delay):
		}
		request = request.Clone(request.Context())
		if request.GetBody != nil {
			if request.Body, err = request.GetBody(); err != nil {
				return nil, err
			}
		}
	}
}

// computeRetryDelay returns the delay after response to the given attempt, and whether to retry.
func computeRetryDelay(response *http.Response, attempt int) (time.Duration, bool) {
	header, code := response.Header, response.StatusCode
	seconds, afterErr := strconv.Atoi(header.Get("Retry-After"))
	resetTime, resetErr := strconv.ParseInt(cmp.Or(header.Get("X-RateLimit-Reset"), header.Get("RateLimit-Reset")), 10, 64)
	remainingRequests := cmp.Or(header.Get("X-RateLimit-Remaining"), header.Get("RateLimit-Remaining"))
	isRateLimited := code == http.StatusTooManyRequests || code == http.StatusForbidden
	switch {
	case isRateLimited && afterErr == nil:
		return time.Duration(seconds) * time.Second, true
	case isRateLimited && resetErr == nil && remainingRequests == "0":
		return time.Until(time.Unix(resetTime+1, 0)), true
	case code == http.StatusTooManyRequests:
		return time.Minute << (attempt - 1), true
	}
	return 250 * time.Millisecond << attempt, code >= 500 && response.Request.Method != http.MethodPost
}

// MaxAttachmentBytes is the maximum size of an attachment in bytes. It equals GitHub's limit.
const MaxAttachmentBytes = 25 << 20

var errOutsideTracker = errors.New("it is not hosted by the issue tracker")

// An urlFilter reports whether a URL may be requested.
type urlFilter func(*url.URL) bool

// A redirectFilter reports whether a redirect may be followed to a URL outside the tracker's attachment store.
type redirectFilter func(from, to *url.URL) bool

// downloadFile downloads link, which must satisfy inStore. Each redirect must satisfy inStore or mayRedirect.
// authorization is sent only to the origin of link.
func downloadFile(
	ctx context.Context, baseURL *url.URL, link, authorization string, inStore urlFilter, mayRedirect redirectFilter,
) ([]byte, error) {
	targetURL, err := baseURL.Parse(link)
	if err != nil || !inStore(targetURL) || targetURL.User != nil || path.Clean(targetURL.Path) != targetURL.Path {
		return nil, errOutsideTracker
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, targetURL.String(), nil)
	if err != nil {
		return nil, err
	}
	if authorization != "" {
		request.Header.Set("Authorization", authorization)
	}
	checkRedirect := func(next *http.Request, via []*http.Request) error {
		if !isSameOrigin(next.URL, targetURL) {
			next.Header.Del("Authorization")
		}
		// Only the tracker may redirect into its attachment store, because that request carries the token.
		from := via[len(via)-1].URL
		if len(via) > 5 || (!inStore(from) || !inStore(next.URL)) && !mayRedirect(from, next.URL) {
			return errOutsideTracker
		}
		return nil
	}
	client := http.Client{Transport: retryTransport{}, CheckRedirect: checkRedirect}
	response, err := client.Do(request)
	if errors.Is(err, errOutsideTracker) {
		return nil, errOutsideTracker // the client's error would quote the redirect's signed URL
	} else if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(response.Status)
	}
	content, err := io.ReadAll(io.LimitReader(response.Body, MaxAttachmentBytes+1))
	if len(content) > MaxAttachmentBytes {
		return nil, fmt.Errorf("it is larger than %s", humanize.IBytes(MaxAttachmentBytes))
	}
	return content, err
}

// allowDirectories returns a filter that accepts the URLs under baseURL whose paths start with one of directories.
func allowDirectories(baseURL *url.URL, directories ...string) urlFilter {
	return func(targetURL *url.URL) bool {
		containsURL := func(directory string) bool { return strings.HasPrefix(targetURL.Path, baseURL.Path+directory) }
		return isSameOrigin(targetURL, baseURL) && slices.ContainsFunc(directories, containsURL)
	}
}

func denyRedirect(_, _ *url.URL) bool { return false }
