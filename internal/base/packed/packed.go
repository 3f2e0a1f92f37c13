// Package packed reads compressed streams and archive entries. It detects the format by magic bytes, not by file name.
package packed

import (
	"bufio"
	"compress/bzip2"
	"compress/gzip"
	"io"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

// HasMagic reports whether r has the bytes magic at offset from its current position. It consumes no input.
func HasMagic(r *bufio.Reader, offset int, magic string) bool {
	start, _ := r.Peek(offset + len(magic))
	return len(start) > offset && string(start[offset:]) == magic
}

// DecompressStream returns a reader that decompresses gzip, bzip2, xz or zstd. For any other format it returns r.
func DecompressStream(r *bufio.Reader) (io.Reader, error) {
	switch {
	case HasMagic(r, 0, "\x1f\x8b"):
		return gzip.NewReader(r)
	case HasMagic(r, 0, "BZh"):
		return bzip2.NewReader(r), nil
	case HasMagic(r, 0, "\xfd7zXZ"):
		return xz.NewReader(r)
	case HasMagic(r, 0, "\x28\xb5\x2f\xfd"):
		return zstd.NewReader(r, zstd.WithDecoderConcurrency(1))
	}
	return r, nil
}
