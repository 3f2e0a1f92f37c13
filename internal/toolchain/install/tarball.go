package install

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/base/packed"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// A tarball is a toolchain in one archive. checksum is its SHA-256, or "" if the user specified none.
type tarball struct {
	in                   *Installer
	archiveURL, checksum string
}

func (t tarball) String() string { return redactURL(t.archiveURL) }

func (t tarball) Size(ctx context.Context) (int64, error) {
	return retryTransfer(ctx, func() (int64, error) {
		response, err := sendRequest(ctx, http.MethodHead, t.archiveURL, nil)
		if err != nil {
			return 0, err
		}
		return max(0, response.ContentLength), response.Body.Close()
	})
}

var sha256Text = regexp.MustCompile(`^[0-9a-fA-F]{64}\b`)

func (t tarball) unpackToolchain(ctx context.Context, stagingDir string) (string, toolchain.Record, error) {
	if t.checksum == "" && !strings.Contains(t.archiveURL, "?") {
		publishedChecksum, _ := readURL(ctx, t.archiveURL+".sha256")
		t.checksum = string(sha256Text.Find(publishedChecksum))
	}
	remainingBytes := t.in.MaxBytes
	err := t.in.downloadFile(ctx, t.archiveURL, t.checksum, func(archive io.Reader) error {
		t.in.Progress("unpacking " + path.Base(t.String()))
		return t.in.extractTar(ctx, archive, stagingDir, &remainingBytes, func(name string) string { return name })
	})
	if err != nil && hint.ExtractFromError(err) == "" && !errors.Is(err, ErrNotFound) && ctx.Err() == nil {
		err = hint.WrapError(fmt.Errorf("%s: %w", t, err), "a tarball may be plain, or in gzip, bzip2, xz or zstd")
	}
	if entries, _ := os.ReadDir(stagingDir); len(entries) == 1 && entries[0].IsDir() && entries[0].Name() != "bin" {
		stagingDir = filepath.Join(stagingDir, entries[0].Name())
	}
	return stagingDir, toolchain.Record{}, err
}

// extractTar extracts archive under dir, and never outside it. It subtracts each entry's size from remainingBytes.
// mapDestination maps a name in the archive to a path relative to dir, or to "" to skip the entry.
func (in *Installer) extractTar(
	ctx context.Context, archive io.Reader, dir string, remainingBytes *int64, mapDestination func(name string) string,
) (err error) {
	tarStream, err := packed.DecompressStream(bufio.NewReaderSize(archive, 1<<20))
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, root.Close()) }()
	mapName := func(name string) string { return mapDestination(path.Clean(strings.TrimLeft(name, "/"))) }
	for reader := tar.NewReader(tarStream); ctx.Err() == nil; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		name := mapName(header.Name)
		if name == "" || name == "." || header.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		*remainingBytes -= max(header.Size, 512)
		if *remainingBytes < 0 {
			return in.newSizeLimitError()
		}
		// An absolute link into the package's default prefix, such as /opt/rocm, becomes a relative link.
		target := mapName(header.Linkname)
		isRelocated := target != "" && target != strings.TrimLeft(path.Clean(header.Linkname), "/")
		if header.Typeflag == tar.TypeLink {
			header.Linkname = target
		} else if path.IsAbs(header.Linkname) && isRelocated {
			header.Linkname, _ = filepath.Rel(path.Dir(name), target)
		}
		if err := packed.ExtractEntry(root, name, header, reader); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}
