package probe

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"hash"

	"github.com/rbisect/rbisect/internal/base/lines"
)

// A Digester hashes a program's output, ignoring trailing white space on each line and at the end of the output.
type Digester struct {
	sum             hash.Hash
	pendingNewlines int
}

// NewDigester returns a Digester that has read no output.
func NewDigester() *Digester { return &Digester{sum: sha256.New()} }

// Add hashes line, which must not include its newline.
func (d *Digester) Add(line []byte) {
	if line = bytes.TrimRight(line, " \t\r"); len(line) > 0 {
		for ; d.pendingNewlines > 0; d.pendingNewlines-- {
			d.sum.Write([]byte("\n"))
		}
		d.sum.Write(line)
	}
	d.pendingNewlines++
}

func (d *Digester) String() string { return hex.EncodeToString(d.sum.Sum(nil)) }

// ComputeDigest returns the digest of a program whose output is text.
func ComputeDigest(text string) string {
	digester := NewDigester()
	writer := lines.Writer{Line: digester.Add}
	_, _ = writer.Write([]byte(text))
	writer.Flush()
	return digester.String()
}
