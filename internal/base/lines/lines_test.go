package lines

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// writeInChunks writes text in chunks of random sizes up to maxChunkSize, and returns the lines.
func writeInChunks(t *testing.T, r *rand.Rand, text string, maxChunkSize int) []string {
	t.Helper()
	var actual []string
	w := Writer{Line: func(line []byte) { actual = append(actual, string(line)) }}
	for text != "" {
		size := min(len(text), 1+r.IntN(maxChunkSize))
		if n, err := w.Write([]byte(text[:size])); n != size || err != nil {
			t.Fatalf("wrote %d of %d: %v", n, size, err)
		}
		text = text[size:]
	}
	w.Flush()
	w.Flush() // must not repeat the last line
	return actual
}

func TestLinesAreIndependentOfChunkSize(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 1000 {
		text := make([]byte, r.IntN(40))
		for i := range text {
			text[i] = "ab\r\n"[r.IntN(4)]
		}
		var expected []string
		for line := range strings.Lines(string(text)) {
			expected = append(expected, strings.TrimSuffix(line, "\n"))
		}
		if actual := writeInChunks(t, r, string(text), 10); !slices.Equal(actual, expected) {
			t.Fatalf("%q: got %q", text, actual)
		}
	}
}

func TestLongLineIsSplitWithoutLoss(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	longLine := strings.Repeat("0123456", maxLineBytes/3)
	expected := []string{
		longLine[:maxLineBytes], longLine[maxLineBytes : 2*maxLineBytes], longLine[2*maxLineBytes:], "next",
	}
	for _, maxChunkSize := range []int{4096, 100 * maxLineBytes} {
		if actual := writeInChunks(t, r, longLine+"\nnext\n", maxChunkSize); !slices.Equal(actual, expected) {
			t.Errorf("in writes of up to %d bytes: %d lines, expected %d", maxChunkSize, len(actual), len(expected))
		}
	}
}

func TestExcerptKeepsFullLinesFromBothEnds(t *testing.T) {
	for _, n := range []int{0, 1, 2000, 5000, 100_000} {
		var e Excerpt
		var all strings.Builder
		for i := range n {
			e.Add(fmt.Appendf(nil, "line %d", i))
			fmt.Fprintf(&all, "line %d\n", i)
		}
		head, tail, isTruncated := strings.Cut(e.String(), "[...]\n")
		hasBothEnds := strings.HasPrefix(all.String(), head) && strings.HasSuffix(all.String(), "\n"+tail) &&
			min(len(head), len(tail)) > 4<<10
		if len(e.String()) > 32<<10 || isTruncated && !hasBothEnds || !isTruncated && head != all.String() {
			t.Errorf("%d lines: kept %d bytes of the start and %d of the end", n, len(head), len(tail))
		}
	}
}

func TestExcerptIsShortAndValidText(t *testing.T) {
	var e Excerpt
	e.Add([]byte("\xff" + strings.Repeat("é", 1<<20)))
	if actual := e.String(); actual != "?"+strings.Repeat("é", 1023)+"?\n" {
		t.Errorf("got %d bytes: %.20q", len(actual), actual)
	}
}
