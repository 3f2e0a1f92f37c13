package packed

import (
	"bufio"
	"compress/gzip"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/rbisect/rbisect/internal/testutil"
)

func compressText[W io.WriteCloser](t *testing.T, newWriter func(io.Writer) (W, error)) string {
	t.Helper()
	var stream strings.Builder
	w, err := newWriter(&stream)
	if err == nil {
		_, err = io.WriteString(w, "text")
		err = errors.Join(err, w.Close())
	}
	testutil.Must(t, err)
	return stream.String()
}

func TestDecompressReadsEachFormat(t *testing.T) {
	for format, stream := range map[string]string{
		"plain": "text",
		"gzip":  compressText(t, func(w io.Writer) (*gzip.Writer, error) { return gzip.NewWriter(w), nil }),
		"xz":    compressText(t, xz.NewWriter),
		"zstd":  compressText(t, func(w io.Writer) (*zstd.Encoder, error) { return zstd.NewWriter(w) }),
		// Go has no bzip2 writer.
		"bzip2": "\x42\x5a\x68\x39\x31\x41\x59\x26\x53\x59\xcb\x28\xd3\x2d\x00\x00\x00\x81\x80\x02" +
			"\x00\x04\x40\x20\x00\x21\x98\x19\x83\x2c\x2e\xe4\x8a\x70\xa1\x21\x96\x51\xa6\x5a",
	} {
		r, err := DecompressStream(bufio.NewReader(strings.NewReader(stream)))
		if err != nil {
			t.Fatalf("%s: %v", format, err)
		}
		if actual, err := io.ReadAll(r); err != nil || string(actual) != "text" {
			t.Errorf("%s: got %q, %v", format, actual, err)
		}
	}
}

func TestHasMagic(t *testing.T) {
	r := bufio.NewReader(strings.NewReader("abcd"))
	for offset, expected := range []bool{false, false, true, false, false, false} {
		if HasMagic(r, offset, "cd") != expected {
			t.Errorf("offset %d: expected %t", offset, expected)
		}
	}
}
