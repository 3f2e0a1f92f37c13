package pluginhost

import (
	"bytes"
	"io"
	"strings"
	"sync"

	"github.com/rbisect/rbisect/internal/base/english"
)

// maxLineBytes limits the length of each line that is kept from a plugin's output.
const maxLineBytes = 4096

// A handshakeWriter receives a plugin's standard output. It forwards the first line, which should be the handshake, to
// go-plugin, and discards all subsequent output.
type handshakeWriter struct {
	reader   *io.PipeReader
	writer   *io.PipeWriter
	line     []byte
	isClosed bool
}

func newHandshakeWriter() *handshakeWriter {
	reader, writer := io.Pipe()
	return &handshakeWriter{reader: reader, writer: writer}
}

func (w *handshakeWriter) Write(data []byte) (int, error) {
	if !w.isClosed {
		line, _, hasNewline := bytes.Cut(data, []byte("\n"))
		w.line = append(w.line, line[:min(len(line), maxLineBytes-len(w.line))]...)
		if hasNewline || len(w.line) == maxLineBytes {
			w.close()
		}
	}
	return len(data), nil
}

func (w *handshakeWriter) close() {
	if !w.isClosed {
		w.isClosed = true
		_, _ = w.writer.Write(w.line)
		_ = w.writer.Close()
	}
}

// A crashRecorder receives a plugin's standard error, and records the line to include in the error message of a crash.
type crashRecorder struct {
	mu          sync.Mutex
	partialLine []byte
	lastLine    string
	// panicLine is the first line of a Go panic. It takes precedence over the stack trace that follows.
	panicLine string
	inTrace   bool
}

func (r *crashRecorder) Write(data []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for chunk := range bytes.Lines(data) {
		r.partialLine = append(r.partialLine, chunk[:min(len(chunk), maxLineBytes-len(r.partialLine))]...)
		if bytes.HasSuffix(chunk, []byte("\n")) {
			r.finishLine()
		}
	}
	return len(data), nil
}

func (r *crashRecorder) finishLine() {
	line := strings.TrimSpace(string(r.partialLine))
	r.partialLine = r.partialLine[:0]
	switch {
	case line == "" || r.inTrace:
	case r.panicLine != "" && strings.HasPrefix(line, "goroutine "):
		r.lastLine, r.inTrace = r.panicLine, true
	case r.panicLine == "" && (strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ")):
		r.lastLine, r.panicLine = line, line
	default:
		r.lastLine = line
	}
}

// formatSuffix returns the recorded line as a suffix for an error message, or "" if there is none.
func (r *crashRecorder) formatSuffix() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.finishLine()
	if r.lastLine == "" {
		return ""
	}
	return ": " + collapseToLine(r.lastLine)
}

func collapseToLine(text string) string {
	return english.TruncateText(strings.Join(strings.Fields(text), " "), 300)
}
