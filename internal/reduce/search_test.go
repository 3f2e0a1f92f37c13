package reduce

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rbisect/rbisect/internal/reduce/syntax"
)

func formatSource(text string) string { return syntax.Format(syntax.Lex(text)) }

func newProgram(text string) Program {
	return Program{Files: []File{{Name: "t.cpp", Text: formatSource(text)}}}
}

func TestRewriteCandidates(t *testing.T) {
	for _, c := range []struct {
		findEdits      editFinder
		text, expected string
	}{
		{removeFunctionBodies, "S::S() : a(1) { go(); }", "S::S();"},
		{unwrapBlocks, "namespace n { int f(); } using namespace n; int x = n::f();", "int f(); int x = f();"},
		{unwrapBlocks, "void f() { if (a) { b(); } else c(); }", "void f() { c(); }"},
		{unwrapBlocks, "void f() { for (;;) { a(); b(); } }", "void f() { a(); b(); }"},
		{unwrapNamespaces, "namespace n { int f(); } namespace n { int g(); } int x = n::f();",
			"int f(); int g(); int x = f();"},
		{inlineLambdas, "void f() { each<2>{}([&](auto i) { g(i); }); }", "void f() { g(0); }"},
		{removeParameters, "int f(int a, int b) { return a + b; } int x = f(1, 2);",
			"int f(int a) { return a + 2; } int x = f(1);"},
		{removeParameters, "void k(int a, int b) {} void h() { k<<<1, 2>>>(3, 4); }",
			"void k(int b) {} void h() { k<<<1, 2>>>(4); }"},
		{removeParameters, "template <class T> struct S { T x; }; S<long> s;", "struct S { long x; }; S s;"},
		{inlineCalls, "int f() { return a + b; } int x = n::f();", "int x = (a + b);"},
		{inlineNames, "using I = long; n::I x;", "long x;"},
		{inlineNames, "constexpr int N = 4; int a[N];", "int a[4];"},
		{replaceClassesWithInt, "struct S { int x; }; struct S a;", "int a;"},
		{makeFunctionsVoid, "int *f() { return g(); }", "void f() { g(); }"},
		{removeListElements, `void f() { asm("a" : : "n"(x), "s"(y)); }`, `void f() { asm("a" : : "s"(y)); }`},
		{removeListElements, "int a, b;", "int b;"},
		{removeInitializers, "struct S : B { int x; };", "struct S { int x; };"},
		{removeOperands, "int x = a.b(1) * c[2];", "int x = c[2];"},
		{removeOperands, "int x = a ? b : c;", "int x = b;"},
		{replaceCallsWithArguments, "int x = f(a, b + 1);", "int x = b + 1;"},
		{replaceValuesWith("0"), "int x = g(n::f<int>(a));", "int x = g(0);"},
		{replaceTypesWithInt, "void f(n::V<int> *v);", "void f(int *v);"},
		{removeSmallConstructs, "static __attribute__((used)) int x;", "static int x;"},
		{restoreGPUMacros, "__attribute__((global)) void k();", "__global__ void k();"},
	} {
		source := syntax.Parse(syntax.Lex(c.text))
		var candidates []string
		for _, e := range c.findEdits(source) {
			if e.computeGain(source) > 0 {
				candidates = append(candidates, syntax.Format(applyEdits(source, []edit{e})))
			}
		}
		if !slices.Contains(candidates, formatSource(c.expected)) {
			t.Errorf("%s: got %q, expected %q among them", c.text, candidates, c.expected)
		}
	}
}

// generateLibrary returns functions f0 to f(n-1), each of which calls up to two earlier ones. One of them contains BUG.
func generateLibrary(r *rand.Rand, n int) string {
	var text strings.Builder
	text.WriteString("namespace lib {\n")
	bug := r.IntN(n)
	for i := range n {
		fmt.Fprintf(&text, "inline int f%d(int a) { int b = a * 2;", i)
		for range min(i, 2) {
			fmt.Fprintf(&text, " b += f%d(b);", i-1-r.IntN(min(i, 3))*r.IntN(i/3+1))
		}
		if i == bug {
			text.WriteString(" BUG;")
		}
		text.WriteString(" return b; }\n")
	}
	return fmt.Sprintf("%s}\nvoid kernel() { lib::f%d(1); }\n", &text, bug)
}

// newFakeCompiler returns a test that passes if every called function is declared and the kernel reaches BUG.
func newFakeCompiler(buildCount *atomic.Int64) Test {
	return func(ctx context.Context, program Program) (Result, error) {
		buildCount.Add(1)
		source := syntax.Parse(syntax.Lex(program.Files[0].Text))
		declaredNames, reachesBug, result := syntax.Set{}, syntax.Set{"BUG": true}, Result{}
		isValid := true
		source.WalkItems(func(item syntax.Item, _ syntax.Span, _ int) {
			if item.Kind != syntax.Function || item.Name == item.Head || source.Text(item.Name-1) == "::" {
				return
			}
			name := source.Text(item.Name)
			declaredNames[name] = true
			for _, token := range source.Tokens[item.Name+1 : item.End] {
				reachesBug[name] = reachesBug[name] || reachesBug[token.Text]
				isValid = isValid && (token.Text[0] != 'f' || declaredNames[token.Text])
				if token.Text == "BUG" {
					result.DiagnosticLines = map[string][]int{"t.cpp": {token.Line}}
				}
			}
		})
		result.Interesting = isValid && reachesBug["kernel"]
		return result, ctx.Err()
	}
}

func TestLibraryReductionBuildCount(t *testing.T) {
	for seed := range uint64(12) {
		r := rand.New(rand.NewPCG(seed, 17))
		var buildCount atomic.Int64
		start, test := newProgram(generateLibrary(r, 400)), newFakeCompiler(&buildCount)
		result, _ := test(t.Context(), start)
		actual, err := Search{Test: test, Workers: 1 + int(seed%4)}.Run(t.Context(), start, result)
		if text := actual.Files[0].Text; err != nil || text != "void kernel() { BUG; }\n" || buildCount.Load() > 120 {
			t.Errorf("seed %d: after %d builds, got %v and\n%s", seed, buildCount.Load(), err, text)
		}
	}
}

func TestCanceledSearchReturnsInterestingProgram(t *testing.T) {
	var buildCount atomic.Int64
	start := newProgram(generateLibrary(rand.New(rand.NewPCG(1, 17)), 50))
	test, errStopped := newFakeCompiler(&buildCount), errors.New("stop")
	testUntilStopped := func(ctx context.Context, program Program) (Result, error) {
		if buildCount.Load() > 6 {
			return Result{}, errStopped
		}
		return test(ctx, program)
	}
	result, _ := test(t.Context(), start)
	actual, err := Search{Test: testUntilStopped, Workers: 2}.Run(t.Context(), start, result)
	result, _ = test(t.Context(), actual)
	if !errors.Is(err, errStopped) || !result.Interesting || actual.CountLines() >= start.CountLines() {
		t.Errorf("got %v and\n%s", err, actual.Files[0].Text)
	}
}

func TestUnneededFlagsAndFilesAreRemoved(t *testing.T) {
	command := Command{Options: []Option{
		{Args: []string{"-O2"}, Fixed: true}, {Args: []string{"-g"}}, {Args: []string{"-fbug"}},
	}}
	start := Program{}
	for _, name := range []string{"a", "b", "c"} {
		start.Files = append(start.Files, File{Name: name + ".c", Text: "int " + name + ";\n", Compile: command})
	}
	var usedTemporaryFlags atomic.Bool
	test := func(_ context.Context, p Program) (Result, error) {
		var all string
		for _, file := range p.Files {
			all += file.Text + strings.Join(file.Compile.Flags(), " ")
		}
		usedTemporaryFlags.CompareAndSwap(false, len(p.TemporaryFlags) > 0)
		return Result{Interesting: strings.Contains(all, "int a") && strings.Contains(all, "int c") &&
			strings.Contains(all, "-fbug")}, nil
	}
	actual, err := Search{
		Test: test, TemporaryFlags: [][]string{{"-fast"}},
	}.Run(t.Context(), start, Result{Interesting: true})
	if err != nil || len(actual.Files) != 1 || actual.Files[0].Text != "int a;\nint c;\n" ||
		len(actual.TemporaryFlags) > 0 ||
		!usedTemporaryFlags.Load() ||
		!slices.Equal(actual.Files[0].Compile.Flags(), []string{"-O2", "-fbug"}) {
		t.Errorf("got %v and %+v", err, actual)
	}
}

// No source, however malformed, may cause a panic or an infinite loop.
func FuzzSearchTerminates(f *testing.F) {
	for _, text := range []string{
		"template <class T, int N = 2> struct S { T f(T a) { return a ? a + N : (T)-a; } }; S<int> s; int x = s.f(1);",
		"}{ ) ( operator ; using ; typedef ; asm() ; a ? ; if else ; k<<< ; = ; struct {",
		"operator+(", "int f(){return", "typedef a;",
	} {
		f.Add(text, uint8(3))
	}
	f.Fuzz(func(t *testing.T, text string, threshold uint8) {
		test := func(_ context.Context, p Program) (Result, error) {
			return Result{Interesting: hashProgram(p)[0] < threshold}, nil
		}
		start := newProgram(text)
		actual, err := Search{Test: test}.Run(t.Context(), start, Result{Interesting: true})
		if err != nil || actual.computeWeight() > start.computeWeight() {
			t.Errorf("got %v and %q", err, actual.Files[0].Text)
		}
	})
}
