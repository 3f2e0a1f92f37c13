package install

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/dustin/go-humanize"
	"github.com/gofrs/flock"

	"github.com/rbisect/rbisect/internal/base/hint"
)

// downloadFile fetches fileURL, verifies it against the SHA-256 checksum unless that is "", and passes the file to
// consumeFile. An interrupted download leaves its partial file, which the next download resumes.
func (in *Installer) downloadFile(
	ctx context.Context, fileURL, checksum string, consumeFile func(io.Reader) error,
) (err error) {
	name := filepath.Join(in.Dir, ".downloads", fmt.Sprintf("%.8x", sha256.Sum256([]byte(fileURL))))
	if parsedURL, err := url.Parse(fileURL); err == nil && parsedURL.Scheme == "file" {
		return verifyAndConsume(parsedURL.Path, parsedURL.Path, checksum, consumeFile)
	}
	lock := flock.New(name + ".lock")
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	in.removeStaleDownloads()
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	if err := in.fetchWithRetries(ctx, fileURL, name); err != nil {
		return err
	}
	err = verifyAndConsume(name, redactURL(fileURL), checksum, consumeFile)
	return errors.Join(err, os.Remove(name), os.RemoveAll(name+".version"))
}

var partialDownloadName = regexp.MustCompile(`^[0-9a-f]{16}(\.version)?$`)

// removeStaleDownloads removes the partial files that no download has resumed for two days.
func (in *Installer) removeStaleDownloads() {
	files, _ := filepath.Glob(filepath.Join(in.Dir, ".downloads", "*"))
	for _, file := range files {
		info, err := os.Stat(file)
		if err == nil && time.Since(info.ModTime()) > 48*time.Hour && partialDownloadName.MatchString(filepath.Base(file)) {
			_ = os.Remove(file)
		}
	}
}

// verifyAndConsume passes the file at name to consumeFile, unless its SHA-256 differs from checksum. origin identifies
// the file in errors.
func verifyAndConsume(name, origin, checksum string, consumeFile func(io.Reader) error) (err error) {
	file, err := os.Open(name)
	if err != nil {
		return hint.WrapError(err, "give --from the path or URL of a tarball, or a directory")
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if checksum != "" {
		hash := sha256.New()
		if _, err := io.Copy(hash, io.NewSectionReader(file, 0, 1<<62)); err != nil {
			return err
		} else if actual := fmt.Sprintf("%x", hash.Sum(nil)); !strings.EqualFold(actual, checksum) {
			return hint.New(fmt.Sprintf("%s has the SHA-256 %s, not %s", origin, actual, checksum),
				"the file is damaged or has been replaced; nothing was installed")
		}
	}
	return consumeFile(file)
}

// fetchWithRetries completes the partial file at name. An attempt that reaches a higher offset than all earlier ones
// does not count as a failure, so that a large file tolerates any number of connection resets.
func (in *Installer) fetchWithRetries(ctx context.Context, fileURL, name string) error {
	var maxOffset int64
	for {
		isComplete, err := retryTransfer(ctx, func() (bool, error) {
			size, err := in.resumeDownload(ctx, fileURL, name)
			if err != nil && !isPermanent(err) && size > maxOffset {
				maxOffset = size
				return false, nil
			}
			return err == nil, err
		})
		if isComplete || err != nil {
			return err
		}
	}
}

// resumeDownload appends the remaining bytes to the partial file at name, or restarts if the server's file has changed.
// It returns the offset that the response reached.
func (in *Installer) resumeDownload(ctx context.Context, fileURL, name string) (size int64, err error) {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return 0, backoff.Permanent(err)
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	size, _ = file.Seek(0, io.SeekEnd)
	header := http.Header{}
	if version, _ := os.ReadFile(name + ".version"); size > 0 && len(version) > 0 {
		header = http.Header{"Range": {fmt.Sprintf("bytes=%d-", size)}, "If-Range": {string(version)}}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	response, err := sendRequest(ctx, http.MethodGet, fileURL, header)
	if err != nil {
		if failure, _ := errors.AsType[statusError](err); failure.code == http.StatusRequestedRangeNotSatisfiable {
			_ = file.Truncate(0)
		}
		return 0, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusPartialContent {
		size = 0
		version := cmp.Or(response.Header.Get("ETag"), response.Header.Get("Last-Modified"))
		if err := errors.Join(file.Truncate(0), os.WriteFile(name+".version", []byte(version), 0o644)); err != nil {
			return 0, backoff.Permanent(err)
		}
	}

	shortName, totalSuffix := path.Base(response.Request.URL.Path), ""
	if response.ContentLength >= 0 {
		totalSuffix = " of " + humanize.Bytes(uint64(size+response.ContentLength))
	}
	idleTimer := time.AfterFunc(idleTimeout, func() { cancel(errors.New(redactURL(fileURL) + " has stalled")) })
	defer idleTimer.Stop()
	for lastReport := (time.Time{}); ; idleTimer.Reset(idleTimeout) {
		if time.Since(lastReport) > 2*time.Second {
			lastReport = time.Now()
			in.Progress(fmt.Sprintf("downloading %s: %s%s", shortName, humanize.Bytes(uint64(size)), totalSuffix))
		}
		n, err := io.CopyN(file, response.Body, 64<<10)
		size += n
		switch {
		case size > in.MaxBytes:
			return 0, backoff.Permanent(errors.Join(in.newSizeLimitError(), file.Truncate(0)))
		case err == io.EOF: //nolint:errorlint // a truncated body returns another error
			return size, nil
		case err != nil:
			return size, cmp.Or(context.Cause(ctx), err)
		}
	}
}
