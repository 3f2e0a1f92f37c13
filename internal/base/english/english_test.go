package english

import "testing"

func TestFormatting(t *testing.T) {
	for _, c := range []struct{ actual, expected string }{
		{JoinAnd(nil), ""},
		{JoinAnd([]string{"a"}), "a"},
		{JoinAnd([]string{"a", "b", "c"}), "a, b and c"},
		{JoinOr([]string{"a", "b"}), "a or b"},
		{FormatCount(0, "commit"), "0 commits"},
		{FormatCount(1, "commit"), "1 commit"},
		{TruncateText("ééééé", 5), "ééééé"},
		{TruncateText("éééééé", 5), "éé..."},
		{FormatLastLines(" \n", 2), ""},
		{FormatLastLines("a\nb\nc\n", 2), "\n    b\n    c"},
		{FormatSentence("écrit"), "Écrit."},
		{FormatSentence("done."), "Done."},
	} {
		if c.actual != c.expected {
			t.Errorf("got %q, expected %q", c.actual, c.expected)
		}
	}
}
