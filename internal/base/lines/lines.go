// Package lines processes the output of a program line by line, in bounded memory.
package lines

import (
	"bytes"
	"strings"
)

// maxLineBytes is the length at which a line is split. Mangled names of template kernels reach tens of kilobytes.
const maxLineBytes = 1 << 20

// A Writer calls Line for each line written to it, without the newline. The bytes are valid only during the call.
type Writer struct {
	Line        func(line []byte)
	partialLine []byte
}

func (w *Writer) Write(data []byte) (int, error) {
	for remainingData := data; len(remainingData) > 0; {
		line, afterNewline, hasNewline := bytes.Cut(remainingData, []byte("\n"))
		remainingData = afterNewline
		if hasNewline && len(w.partialLine) == 0 && len(line) < maxLineBytes {
			w.Line(line)
			continue
		}
		w.partialLine = append(w.partialLine, line...)
		splitOffset := 0
		for ; len(w.partialLine)-splitOffset >= maxLineBytes; splitOffset += maxLineBytes {
			w.Line(w.partialLine[splitOffset : splitOffset+maxLineBytes])
		}
		if splitOffset > 0 {
			w.partialLine = append(w.partialLine[:0], w.partialLine[splitOffset:]...)
		}
		if hasNewline {
			w.Line(w.partialLine)
			w.partialLine = w.partialLine[:0]
		}
	}
	return len(data), nil
}

// Flush calls Line for a final line that has no newline.
func (w *Writer) Flush() {
	if len(w.partialLine) > 0 {
		w.Line(w.partialLine)
		w.partialLine = nil
	}
}

// An Excerpt keeps the start and the end of an output.
type Excerpt struct {
	head, tail  []byte
	isTruncated bool
}

// Add appends line, truncated to maxExcerptLineBytes.
func (e *Excerpt) Add(line []byte) {
	const sectionBytes, maxExcerptLineBytes = 8 << 10, 2 << 10
	line = line[:min(len(line), maxExcerptLineBytes)]
	if len(e.head) < sectionBytes {
		e.head = append(append(e.head, line...), '\n')
		return
	}
	e.tail = append(append(e.tail, line...), '\n')
	if len(e.tail) > 2*sectionBytes {
		_, retainedTail, _ := bytes.Cut(e.tail[len(e.tail)-sectionBytes:], []byte("\n"))
		e.tail, e.isTruncated = append(e.tail[:0], retainedTail...), true
	}
}

func (e *Excerpt) String() string {
	gap := ""
	if e.isTruncated {
		gap = "[...]\n"
	}
	return strings.ToValidUTF8(string(e.head)+gap+string(e.tail), "?")
}
