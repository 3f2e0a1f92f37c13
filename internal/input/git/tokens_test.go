package git

import "testing"

func TestMergeTokens(t *testing.T) {
	const base = "template <class T> f(a, b);\n"
	for _, c := range []struct{ a, b, expected string }{
		{"template <typename T> f(a, b);\n", "template <class T> f(a);\n", "template <typename T> f(a);\n"},
		{"template <class T> f(a, b); // c\n", "f(a, b);\n", "f(a, b); // c\n"},
		{"template <class T> f(a, c);\n", "template <class T> f(a);\n", ""},
		{"template <class T> g(a, b, c);\n", "template <class T> f(x, b);\n", ""},
	} {
		for _, sides := range [][2]string{{c.a, c.b}, {c.b, c.a}} {
			if actual, isClean := mergeTokens(base, sides[0], sides[1]); actual != c.expected || isClean != (c.expected != "") {
				t.Errorf("%q: got %q, expected %q", sides, actual, c.expected)
			}
		}
	}
}
