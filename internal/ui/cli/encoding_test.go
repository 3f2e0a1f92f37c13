package cli

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/rbisect/rbisect/internal/triage"

	"github.com/rbisect/rbisect/internal/testutil"
)

// forEachEncoding writes text in each encoding that an editor or PowerShell may use, and calls checkFile with the file.
func forEachEncoding(t *testing.T, text string, checkFile func(t *testing.T, file string)) {
	for name, e := range map[string]encoding.Encoding{
		"UTF-8":            unicode.UTF8,
		"UTF-8 with a BOM": unicode.UTF8BOM,
		"UTF-16LE":         unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":         unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		t.Run(name, func(t *testing.T) {
			file := filepath.Join(t.TempDir(), "saved")
			data, err := e.NewEncoder().Bytes([]byte(text))
			testutil.Must(t, errors.Join(err, os.WriteFile(file, data, 0o600)))
			checkFile(t, file)
		})
	}
}

func TestIssueInAnyEncoding(t *testing.T) {
	const text = "```\n➜  bug cat t.c\nint größe; // 🐛\n➜  bug clang -c t.c\n```\n"
	forEachEncoding(t, text, func(t *testing.T, file string) {
		request := triage.Request{Name: file}
		if err := readIssueFile(&request, true); err != nil || !slices.Equal(request.Posts, []string{text}) {
			t.Errorf("unexpected result: %q, %v", request.Posts, err)
		}
	})
}

func TestReportInAnyEncoding(t *testing.T) {
	const report = `{"schema": 1, "status": "not-reproduced", "repro": "größe 🐛", "failures": []}` + "\r\n"
	forEachEncoding(t, report, func(t *testing.T, file string) {
		if actual := runMain(t, "report", file); !strings.Contains(actual, "größe 🐛") {
			t.Errorf("unexpected output %q", actual)
		}
	})
}
