package project

import (
	"bytes"
	"path"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// decodeText removes a byte-order mark, and converts UTF-16 that follows one to UTF-8. Other bytes are unchanged.
func decodeText(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // replaces invalid UTF-16; never fails
	return text
}

// normalizeEncoding removes the encodings that tools cannot parse: byte-order marks, UTF-16, and CRLF in scripts. It
// changes only sources and build scripts. Any other file may be program input, whose exact bytes matter.
func (f File) normalizeEncoding() File {
	text := f
	text.Data = decodeText(f.Data)
	switch {
	case text.IsBuildScript():
		text.Data = bytes.ReplaceAll(text.Data, []byte("\r\n"), []byte("\n"))
		text.Executable = f.Executable || bytes.HasPrefix(text.Data, []byte("#!")) || path.Ext(f.Name) == ".sh"
		return text
	case codeFilePattern.MatchString(f.Name):
		return text
	}
	return f
}
