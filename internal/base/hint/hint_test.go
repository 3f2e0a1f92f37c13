package hint

import (
	"errors"
	"fmt"
	"io"
	"testing"
)

func TestOutermostHintSurvivesWrapping(t *testing.T) {
	err := fmt.Errorf("reading: %w", WrapError(WrapError(io.EOF, "inner"), "outer"))
	if ExtractFromError(err) != "outer" || !errors.Is(err, io.EOF) || err.Error() != "reading: EOF" {
		t.Errorf("got %v, with the hint %q", err, ExtractFromError(err))
	}
	if actual := ExtractFromError(io.EOF) + ExtractFromError(nil); actual != "" {
		t.Errorf("errors with no hint give %q", actual)
	}
}

func TestSuggestCorrection(t *testing.T) {
	for input, expected := range map[string]string{
		"jbos": `did you mean "jobs"? `, "arch": `did you mean "archs"? `, "axess": `did you mean "axes"? `,
		"timeout": "", "": "",
	} {
		if actual := SuggestCorrection(input, []string{"archs", "axes", "jobs"}); actual != expected {
			t.Errorf("%q: got %q", input, actual)
		}
	}
}
