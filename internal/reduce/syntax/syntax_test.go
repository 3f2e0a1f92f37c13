package syntax

import (
	"slices"
	"strings"
	"testing"
)

func getTokenTexts(tokens []Token) (texts []string) {
	for _, token := range tokens {
		texts = append(texts, token.Text)
	}
	return texts
}

func TestLex(t *testing.T) {
	for text, expected := range map[string]string{
		"a<b<c>>d; // x\n/* y */ e":      "a|<|b|<|c|>|>|d|;|e",
		`f<<<1, 2>>>(u8"a\"b", L'\'')`:   `f|<<<|1|,|2|>|>|>|(|u8"a\"b"|,|L'\''|)`,
		`R"x(a")b)x" 1'000 1e-3f .5 a.b`: `R"x(a")b)x"|1'000|1e-3f|.5|a|.|b`,
		"#define A \\\r\n 1\r\nint é;":   "#define A \\\r\n 1|int|é|;",
		"a # b\n  # pragma x":            "a|#|b|# pragma x",
	} {
		if actual := strings.Join(getTokenTexts(Lex(text)), "|"); actual != expected {
			t.Errorf("%q: got %q, expected %q", text, actual, expected)
		}
	}
}

func TestItems(t *testing.T) {
	for _, c := range []struct {
		text  string
		kind  ItemKind
		names string
	}{
		{"int a = 1, *b;", Other, "a b"},
		{"struct S { int x; } s;", Class, "S s"},
		{"struct S make(void) { return s; }", Function, "make"},
		{"enum class E : int { A = 1, B };", Class, "E A B"},
		{"template <class T = int> struct __attribute__((packed)) S<T*> : Base<T> { T x; };", Class, "S"},
		{"template <int N> inline __attribute__((device)) auto f(int x) -> int { return x; }", Function, "f"},
		{"S::S() : a{1}, b(2) { go(); }", Function, "S"},
		{"bool operator==(S a, S b) { return true; }", Function, "=="},
		{"auto lambda = [](int x) { return x; };", Other, "lambda"},
		{"typedef void (*Handler)(int);", Other, "Handler"},
		{"typedef struct { int x; } T;", Class, "T"},
		{"using A = B<int>;", Alias, "A"},
		{"using ns::name;", Alias, "name"},
		{"namespace ns { int x; }", Namespace, "ns"},
		{`extern "C" { int x; }`, Namespace, ""},
		{"if (a < b) { f(); } else if (c) g(); else { h(); }", Control, ""},
		{"do { f(); } while (x);", Control, ""},
		{"for (int i = 0; i<n; i++) { a[i] = 0; }", Control, ""},
		{"case 1:", Other, ""},
	} {
		source := Parse(Lex(c.text + " int next;"))
		items := source.SplitItems(source.FullSpan())
		if len(items) != 2 || items[1].Len() != 3 {
			t.Errorf("%s: got the items %+v", c.text, items)
		} else if names := strings.Join(source.ListDeclaredNames(items[0]), " "); items[0].Kind != c.kind ||
			names != c.names {
			t.Errorf("%s: got kind %d and the names %q", c.text, items[0].Kind, names)
		}
	}
}

func TestFormat(t *testing.T) {
	const text = "#include <a>\nnamespace n { struct S{int x ;int y;}; int f( int a ,int b ){\nreturn a + b ;}\n" +
		"void g() { int v[] = {1,2}; if (v[0]) { f(1, - -2); }\n#pragma unroll\nfor (;;) {} } }"
	const expected = `#include <a>
namespace n {
struct S {
  int x;
  int y;
};
int f(int a, int b) { return a + b; }
void g() {
  int v[] = {1, 2};
  if (v[0]) { f(1, - -2); }
#pragma unroll
  for (;;) {}
}
}
`
	if actual := Format(Lex(text)); actual != expected {
		t.Errorf("got\n%s", actual)
	}
}

func FuzzFormatPreservesTokens(f *testing.F) {
	for _, text := range []string{"a<b<c>>d; x+ +y; a / *p;", "}}{{ ((( ;", "struct",
		"operator", "using", "template <", "{;}{"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		tokens := Lex(text)
		source := Parse(tokens)
		source.WalkItems(func(item Item, _ Span, _ int) { source.ListDeclaredNames(item) })
		formattedText := Format(tokens)
		// A compiler rejects an unterminated literal, and a stray # or backslash.
		if strings.ContainsAny(text, "\"'#\\") {
			return
		} else if actual := getTokenTexts(Lex(formattedText)); !slices.Equal(actual, getTokenTexts(tokens)) {
			t.Errorf("%q became %q", text, formattedText)
		}
	})
}

func TestFlatten(t *testing.T) {
	const preprocessedText = `# 1 "/tmp/x/t.c"
# 1 "<built-in>" 1
#define __STDC__ 1
#include "wrapper.h" /* clang -E -dI */
# 1 "/sys/wrapper.h" 1 3
int wrapper;
# 2 "<built-in>" 2
# 1 "/tmp/x/t.c" 2
#define _GNU_SOURCE 1
#define LOCAL 1
#include "lib.h" /* clang -E -dI */
# 1 "/tmp/x/lib.h" 1
#include <stdio.h> /* clang -E -dI */
# 1 "/sys/stdio.h" 1 3 4
#include <bits.h> /* clang -E -dI */
# 1 "/sys/bits.h" 1 3 4
#pragma pack()
int bits;
# 2 "/sys/stdio.h" 2 3 4
# 2 "/tmp/x/lib.h" 2
int lib =
# 3 "/tmp/x/lib.h" 3 4
 0
# 3 "/tmp/x/lib.h"
;
# 4 "/tmp/x/t.c" 2
char *file = "/tmp/x/t.c";
`
	const userCode = "int lib = 0;\nchar *file = \"t.c\";\n"
	for keepIncludes, expected := range map[bool]string{
		true:  "#define _GNU_SOURCE 1\n#include <stdio.h>\n" + userCode,
		false: "int wrapper;\n#pragma pack()\nint bits;\n" + userCode,
	} {
		if actual := FlattenPreprocessed(preprocessedText, keepIncludes); actual != expected {
			t.Errorf("keeping includes %t: got\n%s", keepIncludes, actual)
		}
	}
}
