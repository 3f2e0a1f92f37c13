package shell

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzJoinRoundTrip(f *testing.F) {
	f.Add("-DA='b c'", "$(x) `y` \\ {a,b} ~ #")
	f.Fuzz(func(t *testing.T, a, b string) {
		if !utf8.ValidString(a) || !utf8.ValidString(b) || strings.ContainsAny(a+b, "\x00\r\u00a0") {
			return // the parser reads only text, treats CRLF as a line ending, and rejects a no-break space
		}
		expected := []string{"clang", a, b}
		actual, err := ParseCommand(JoinArgs(expected))
		if err != nil || !slices.Equal(actual, expected) && !slices.Equal(actual[1:], []string{"-c", JoinArgs(expected)}) {
			t.Errorf("%s is parsed as %q, %v", JoinArgs(expected), actual, err)
		}
	})
}

func FuzzCommand(f *testing.F) {
	f.Add("CC=clang make -j4 && ./a.out >\"$OUT\" <<EOF\nx\nEOF")
	f.Add(`/rbisect --run "a \" b" 'c'd $'\t'`)
	f.Fuzz(func(t *testing.T, command string) {
		_, _ = SplitTokens(command)
		ListPrograms(command)
		if args, err := ParseCommand(command); err == nil && len(args) == 0 {
			t.Errorf("it is parsed as %q, %v", args, err)
		}
	})
}
