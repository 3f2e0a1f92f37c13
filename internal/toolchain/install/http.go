package install

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/rbisect/rbisect/internal/base/hint"
)

const (
	// idleTimeout is the maximum time to wait for data from a server.
	idleTimeout = time.Minute
	maxAttempts = 4
)

// client uses the standard proxy environment variables, and also reads file URLs.
var client = func() *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DisableCompression, transport.ResponseHeaderTimeout = true, idleTimeout
	transport.RegisterProtocol("file", http.NewFileTransport(http.Dir("/")))
	return &http.Client{Transport: transport, CheckRedirect: checkRedirect}
}()

// checkRedirect rejects a redirect to a local file, or from https to http.
func checkRedirect(request *http.Request, previousRequests []*http.Request) error {
	scheme := request.URL.Scheme
	if scheme != previousRequests[0].URL.Scheme && scheme != "https" || len(previousRequests) > 10 {
		return errors.New("a redirect to " + request.URL.Redacted() + " is rejected")
	}
	return nil
}

// redactURL returns rawURL without its password.
func redactURL(rawURL string) string {
	if parsedURL, err := url.Parse(rawURL); err == nil {
		return parsedURL.Redacted()
	}
	return rawURL
}

// A statusError is an HTTP response that reports a failure.
type statusError struct {
	rawURL, status string
	code           int
}

func (e statusError) Error() string { return redactURL(e.rawURL) + ": " + e.status }

// sendRequest sends one request. It marks an error as permanent if a retry would also fail.
func sendRequest(ctx context.Context, method, rawURL string, header http.Header) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, rawURL, nil)
	if err != nil {
		return nil, backoff.Permanent(err)
	}
	if header != nil {
		req.Header = header
	}
	response, err := client.Do(req)
	if err != nil || response.StatusCode < http.StatusMultipleChoices {
		return response, err
	}
	_ = response.Body.Close()
	err = statusError{rawURL, response.Status, response.StatusCode}
	switch response.StatusCode {
	case http.StatusNotFound, http.StatusForbidden: // S3 returns 403 for a missing file
		return nil, backoff.Permanent(fmt.Errorf("%w: %w", err, ErrNotFound))
	case http.StatusTooManyRequests, http.StatusRequestTimeout, http.StatusRequestedRangeNotSatisfiable:
		return nil, err
	}
	if response.StatusCode < http.StatusInternalServerError {
		return nil, backoff.Permanent(err)
	}
	return nil, err
}

func isPermanent(err error) bool { return errors.Is(err, backoff.ErrPermanent) }

// retryTransfer retries the entire transfer and not only its request, because most connection errors occur while the
// response body is read.
func retryTransfer[T any](ctx context.Context, runTransfer func() (T, error)) (T, error) {
	const hintText = "check the network and HTTPS_PROXY; if the address has moved, docs/toolchains.md names its setting"
	transferWithHint := func() (T, error) {
		result, err := runTransfer()
		if err != nil && !isPermanent(err) {
			err = hint.WrapError(err, hintText)
		}
		return result, err
	}
	delays := backoff.NewExponentialBackOff()
	delays.InitialInterval, delays.Multiplier = 200*time.Millisecond, 2
	result, err := backoff.Retry(ctx, transferWithHint,
		backoff.WithBackOff(delays), backoff.WithMaxTries(maxAttempts), backoff.WithMaxElapsedTime(0))
	return result, backoff.LastError(err)
}

// readURL returns the content of a small file, such as an index.
func readURL(ctx context.Context, rawURL string) ([]byte, error) {
	const maxIndexBytes = 64 << 20
	return retryTransfer(ctx, func() ([]byte, error) {
		ctx, cancel := context.WithTimeout(ctx, 5*idleTimeout)
		defer cancel()
		response, err := sendRequest(ctx, http.MethodGet, rawURL, nil)
		if err != nil {
			return nil, err
		}
		content, err := io.ReadAll(io.LimitReader(response.Body, maxIndexBytes))
		return content, errors.Join(err, response.Body.Close())
	})
}
