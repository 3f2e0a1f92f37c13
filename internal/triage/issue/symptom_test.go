package issue

import (
	"regexp"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/probe"
)

const (
	program   = "#include <stdio.h>\nint n;\n\nint main(void) {\n  printf(\"%d\\n\", n);\n\n  return 0;\n}\n"
	addIR     = "define i8 @f(i8 %x) {\nentry:\n  %y = add i8 %x, %x\n\n  ret i8 %y\n}\n"
	shiftIR   = "define i8 @f(i8 %x) {\nentry: ; no preds\n  %y = shl nuw i8 %x, 1, !dbg !3\n  ret i8 %y\n}\n"
	assertLog = "opt: /src/llvm/lib/IR/Value.cpp:9: void llvm::Value::f(): Assertion `New && \"no value\"' failed.\n"
	dumpLog   = "Stack dump:\n0.\tProgram arguments: /opt/compiler-explorer/bin/opt -o /app/out.s " +
		"-S -passes=gvn <source>\n" +
		"1.\tRunning pass \"gvn<>\" on function \"f\"\n #0 0x00005555 llvm::f(std::vector<int>) (/bin/opt+0x12)\n"
)

func TestSymptomsAndCommands(t *testing.T) {
	for name, c := range map[string]struct {
		post    string
		symptom Symptom
		// firstAttempt is the first attempt, with its run command after "; ". An inferred command ends in "?".
		firstAttempt string
	}{
		"a backtrace with C++ in it": {
			"Bug" + formatFence("", addIR) + formatFence("", dumpLog), Crash, "opt -o out.s -S -passes=gvn repro.ll",
		},
		"an assertion": {
			"[GVN] Bug" + formatFence("", addIR) + formatFence("", assertLog), Assertion, "opt -passes=gvn repro.ll -S?",
		},
		"flags in a sentence": {
			"Crash\n\nRun opt (with -passes licm -licm-limit=-2) on this." + formatFence("", addIR), Crash,
			"opt -passes=licm -licm-limit=-2 repro.ll -S",
		},
		"a target in the title": {
			"[AMDGPU] Cannot select" + formatFence("", addIR), Crash, "llc -mtriple=amdgcn-amd-amdhsa -mcpu=gfx90a repro.ll?",
		},
		"levels in the title": {"clang hangs at -O{s,2}" + formatFence("", plainC), Hang, "clang -Os -c repro.c?"},
		"flags in a block": {
			"ICE" + formatFence("", plainC) + formatFence("", "-O3 \\\n  -funroll-loops\n"),
			Crash, "clang -O3 -funroll-loops -c repro.c",
		},
		"a result in prose": {
			"Bug\n\nIt should print 1, as at -O0, and at -O3 prints 2." + formatFence("", program), WrongResult,
			"clang -O3 repro.c; ./a.out?",
		},
		"a command with no run": {
			"Miscompile" + formatFence("", program) + formatFence("", "clang -O2 t.c -o t\n"),
			WrongResult, "clang -O2 t.c -o t; ./t",
		},
		"an assertion in the test program": {
			"Bug" + formatFence("", "$ cat t.c\n"+program+"$ clang t.c\n$ ./a.out\na.out: t.c:3: main: Assertion `n' failed.\n"),
			WrongResult, "clang t.c; ./a.out",
		},
		"C with its generated IR": {
			"Bug" + formatFence("", program) + formatFence("", addIR) + formatFence("", dumpLog),
			Crash, "opt -o out.s -S -passes=gvn repro.ll",
		},
		"a file under another name": {
			"Crash" + formatFence("llvm small.ll", addIR) + formatFence("", "$ llc reduced.ll\n"), Crash, "llc reduced.ll",
		},
		"an assertion on macOS": {
			"Bug" + formatFence("", addIR) +
				formatFence("", "$ llc t.ll\nAssertion failed: (N), function f, file Tree.h, line 4.\n"),
			Assertion, "llc t.ll",
		},
		"only Alive2's output": {
			"[InstCombine] Bug" + formatFence("", addIR+"=>\n"+shiftIR+"ERROR: Value mismatch\n"), WrongIR,
			"opt -passes=instcombine repro.ll -S" + joinInstructionsPipeline + "?",
		},
		"a pipeline with no quotes": {
			"Crash" + formatFence("", "; bin/opt -passes=gvn<pre> t.ll -S\n"+addIR), Crash, "opt -passes='gvn<pre>' t.ll -S",
		},
		"spills": {
			"More spills since 6.4" + formatFence("", plainC) + "`clang -c t.c`", MetricRegression, "clang -c t.c",
		},
		"a request": {"Please add a warning" + formatFence("", plainC), Unknown, ""},
	} {
		d, actual := ExtractDraft([]string{c.post}, nil), ""
		if len(d.Attempts) > 0 {
			actual = strings.TrimSuffix(d.Attempts[0].Build+"; "+d.Attempts[0].Run, "; ")
			if !d.HasReporterCommand {
				actual += "?"
			}
		}
		if d.Symptom != c.symptom || actual != c.firstAttempt || d.DescribeMissing() != "" {
			t.Errorf("%s: got %q and %q; %s", name, d.Symptom, actual, d.DescribeMissing())
		}
	}
}

func TestUnfencedTextYieldsSameRepro(t *testing.T) {
	fences := regexp.MustCompile("(?m)^```.*\n|`")
	for _, post := range []string{
		"Crash in GVN\n\nThis is what I have left:\n" + formatFence("llvm", "; ModuleID = 'a'\n\n"+addIR) +
			"\n" + formatFence("", dumpLog),
		"Wrong code\n\nWith `-O2` this prints 2:\n" + formatFence("c", program) + "\nIt should print 0; it did before.\n",
		"Crash\n\nk.hip:" + formatFence("", kernel) + formatFence("", "$ hipcc -c k.hip\nStack dump:\n"),
		"Crash\n\nI ran `opt -passes=gvn t.ll` on:" + formatFence("", addIR) + "Thanks!\n",
	} {
		expected, unfencedPost := ExtractDraft([]string{post}, nil), fences.ReplaceAllString(post, "")
		for _, text := range []string{unfencedPost, "> " + strings.ReplaceAll(unfencedPost, "\n", "\n> ")} {
			actual := ExtractDraft([]string{text}, nil)
			if len(actual.Files) != 1 || getOnlyFile(actual) != getOnlyFile(expected) || actual.Symptom != expected.Symptom ||
				len(
					actual.Attempts,
				) == 0 || stripSourceName(actual.Attempts[0].Build) != stripSourceName(expected.Attempts[0].Build) {
				t.Errorf("%s\ngives %q and %+v", text, actual.Files, actual.Attempts)
			}
		}
	}
}

func getOnlyFile(d Draft) (text string) {
	for _, text = range d.Files {
		break
	}
	return text
}

func stripSourceName(build string) string {
	return regexp.MustCompile(`\w+\.ll`).ReplaceAllString(build, "")
}

func TestSnippetsAreCompleted(t *testing.T) {
	const unfencedPost = "__global__ void k(int *p) { p[threadIdx.x] = 1; }\n"
	for _, c := range []struct{ code, command, expected string }{
		{unfencedPost, "hipcc -c t.hip", "#include <hip/hip_runtime.h>\n#line 1\n" + unfencedPost},
		{unfencedPost, "clang -nogpuinc -c t.hip", unfencedPost},
		{plainC, "clang t.c", plainC + "int main() { return 0; }\n"},
		{plainC, "clang -shared t.c", plainC},
	} {
		d := ExtractDraft([]string{"Crash" + formatFence("", c.code) + formatFence("", "$ "+c.command+"\n")}, nil)
		hasAssumption := strings.Contains(strings.Join(d.Assumptions, ""), "was added")
		if getOnlyFile(d) != c.expected || hasAssumption != (c.expected != c.code) {
			t.Errorf("%s: got %q, with %q", c.command, d.Files, d.Assumptions)
		}
	}
}

func TestWrongIRPatternMatchesFullFunction(t *testing.T) {
	d := ExtractDraft([]string{"InstCombine is wrong" + formatFence("", addIR) + "becomes" + formatFence("", shiftIR)},
		nil)
	if d.Symptom != WrongIR || getOnlyFile(d) != addIR || len(d.Attempts) == 0 || d.Attempts[0].BadOutput == "" {
		t.Fatalf("got %+v", d)
	}
	for _, post := range []string{
		"InstCombine is wrong" + formatFence("", addIR) + "I expected:" + formatFence("", shiftIR),
		"InstCombine misses a fold" + formatFence("", addIR) + "and" + formatFence("", shiftIR),
	} {
		if draft := ExtractDraft([]string{post}, nil); draft.Attempts[0].BadOutput != "" {
			t.Errorf("the expected IR is classified as wrong IR in\n%s", post)
		}
	}
	for printed, expected := range map[string]bool{
		shiftIR: true, strings.ReplaceAll(shiftIR, "%y", "%0"): true,
		addIR: false, strings.Replace(shiftIR, "nuw ", "", 1): false,
	} {
		if regexp.MustCompile(d.Attempts[0].BadOutput).MatchString(joinInstructions(printed)) != expected {
			t.Errorf("for %s the pattern does not give %t", printed, expected)
		}
	}
}

func TestIsReportedCrash(t *testing.T) {
	crashInPass := func(pass string) probe.Problem {
		return probe.Problem{Message: "SIGSEGV", Signal: "SIGSEGV", Pass: pass, Stage: probe.StageBackEnd}
	}
	parserCrash := probe.Problem{
		Message: "SIGSEGV", Signal: "SIGSEGV", Phase: probe.PhaseParser, Stage: probe.StageFrontEnd,
	}
	fatalError := probe.Problem{Message: "no libcall for this"}
	for name, c := range map[string]struct {
		log      string
		crash    probe.Problem
		expected bool
	}{
		"the same pass":                      {dumpLog, crashInPass("GVNPass"), true},
		"another pass":                       {dumpLog, crashInPass("LICMPass"), false},
		"another stage":                      {dumpLog, parserCrash, false},
		"an unreported message":              {dumpLog, fatalError, false},
		"the same message":                   {"LLVM ERROR: no libcall for this\n", fatalError, true},
		"no message":                         {"LLVM ERROR: no libcall for this\n", crashInPass(""), false},
		"the pass of the assertion":          {assertLog + dumpLog, crashInPass("GVNPass"), true},
		"an unknown pass after an assertion": {assertLog + dumpLog, crashInPass(""), false},
	} {
		if actual := ExtractDraft([]string{"Crash" + formatFence("", c.log)},
			nil).IsReportedCrash(c.crash); actual != c.expected {
			t.Errorf("%s: got %t", name, actual)
		}
	}
}

func TestFindRelease(t *testing.T) {
	for text, expected := range map[string]string{
		"Debian clang version 19.1.7": "19", "My LLVM version is 20.1.7.": "20", "no version": "",
		"clang version 21.0.0git": "unreleased", "Only trunk fails, and LLVM 19 works.": "unreleased",
		"It began in " + strings.Repeat("a1", 20):  "unreleased",
		"ROCm 6.4 has AMD clang version 19.0.0git": "",
	} {
		d := ExtractDraft([]string{text}, nil)
		if d.IsUnreleased {
			d.LLVM += "unreleased"
		}
		if d.LLVM != expected {
			t.Errorf("%s: got %q", text, d.LLVM)
		}
	}
}

func TestBuildIRPattern(t *testing.T) {
	for shown, printed := range map[string]string{
		" %r = call i32 @llvm.ctpop.i32(i32 %x)":      " %0 = call i32 @llvm.ctpop.i32(i32 %x.1)",
		" %r = fadd float nofpclass(3) %a, -0.000000": " %r = fadd float %a, -0.000000e+00",
		" %r = fadd float %a, 1.000000e+00 ret i1 1":  " %r = fadd float %a, 1.000000e+00 ret i1 true",
		" %r = shufflevector %a, <i32 0, i32 poison>": " %r = shufflevector %a, <i32 0, i32 undef>",
	} {
		if !regexp.MustCompile("^" + buildIRPattern(shown) + "$").MatchString(printed) {
			t.Errorf("%s does not match %s", buildIRPattern(shown), printed)
		}
	}
}
