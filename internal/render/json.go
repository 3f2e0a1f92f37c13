package render

import (
	"bytes"
	"fmt"
	"io"
	"unicode"
)

// EscapeJSONControls returns a writer that copies JSON to w, and escapes the control characters that encoding/json
// leaves in strings: DEL, the C1 range and the bidirectional controls. Each write must consist of whole characters.
func EscapeJSONControls(w io.Writer) io.Writer { return controlEscaper{w} }

type controlEscaper struct{ destination io.Writer }

func (e controlEscaper) Write(data []byte) (int, error) {
	var escapedJSON bytes.Buffer
	for _, char := range string(data) {
		if char > '~' && (unicode.IsControl(char) || unicode.Is(unicode.Bidi_Control, char)) {
			fmt.Fprintf(&escapedJSON, `\u%04x`, char)
		} else {
			escapedJSON.WriteRune(char)
		}
	}
	if _, err := e.destination.Write(escapedJSON.Bytes()); err != nil {
		return 0, err
	}
	return len(data), nil
}
