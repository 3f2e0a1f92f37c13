package issue

import "strings"

const (
	plainC = "int f(int x) { return x; }\n"
	kernel = "#include <hip/hip_runtime.h>\n__global__ void k() {}\n"
	module = "define i32 @f() {\n  ret i32 0\n}\n"
)

type fileMap = map[string]string

func formatFence(info, text string) string { return "\n```" + info + "\n" + text + "```\n" }

var reports = []struct {
	name          string
	posts         []string
	attachedFiles fileMap

	files fileMap
	// builds lists the attempts in order, each with its run after "; ".
	builds         []string
	missingMessage string
}{
	{
		name: "an issue form, with Windows's line endings",
		posts: []string{strings.ReplaceAll("### GPU\n\nAMD Instinct MI300X, AMD Radeon RX 7900 XTX\n\n### Steps\n\n"+
			"**k.hip**"+formatFence("", kernel)+
			"Build it with `hipcc -O0 -c k.hip`.\n", "\n", "\r\n")},
		files:  fileMap{"k.hip": kernel},
		builds: []string{"hipcc -O0 -c k.hip --offload-arch=gfx942"},
	},
	{
		name: "a fence with no name and the wrong language",
		posts: []string{
			formatFence("python", plainC) + formatFence("", "/opt/llvm/bin/clang -O2 -c /home/me/bug/t.c -o /tmp/t.o\n"),
		},
		files:  fileMap{"t.c": plainC},
		builds: []string{"clang -O2 -c t.c -o t.o"},
	},
	{
		name: "old line endings, and no-break spaces",
		posts: []string{strings.NewReplacer("\n", "\r", " ", "\u00a0").Replace(formatFence("", plainC) +
			formatFence("", "$ clang -c t.c\n"))},
		files:  fileMap{"t.c": plainC},
		builds: []string{"clang -c t.c"},
	},
	{
		name:  "code with no command",
		posts: []string{"This crashes:" + formatFence("", module)},
		files: fileMap{"repro.ll": module},
	},
	{
		name: "a session with cat last, whose second run differs",
		posts: []string{formatFence("", "[me@box ~]$ clang -O0 a.c && ./a.out\n1\n[me@box bug]$ clang -O3 a.c\n"+
			"[me@box bug]$ ./a.out\n2\n[me@box bug]$ cat a.c\n"+plainC)},
		files:  fileMap{"a.c": plainC},
		builds: []string{"clang -O3 a.c; ./a.out", "clang -O0 a.c; ./a.out"},
	},
	{
		name: "a session whose first command fails",
		posts: []string{formatFence("", "➜  bug git:(main) cat a.c\n"+plainC+
			"➜  bug git:(main) clang -O1 -c a.c\na.c:1:1: error: no\n➜  bug git:(main) clang -O2 -c a.c\n")},
		files:  fileMap{"a.c": plainC},
		builds: []string{"clang -O1 -c a.c", "clang -O2 -c a.c"},
	},
	{
		name:   "root's prompt, with a source that has directives",
		posts:  []string{formatFence("", "# cat k.hip\n"+kernel+"# hipcc --offload-arch=gfx90a \\\n> -c k.hip\n")},
		files:  fileMap{"k.hip": kernel},
		builds: []string{"hipcc --offload-arch=gfx90a -c k.hip"},
	},
	{
		name:   "a here-document",
		posts:  []string{formatFence("sh", "cat > t.c <<'END'\n"+plainC+"END\nclang -c t.c\n")},
		files:  fileMap{"t.c": plainC},
		builds: []string{"clang -c t.c"},
	},
	{
		name:   "a RUN line",
		posts:  []string{formatFence("llvm", "; RUN: not --crash llc -O0 < %s 2>&1 | FileCheck %s\n"+module)},
		files:  fileMap{"repro.ll": "; RUN: not --crash llc -O0 < %s 2>&1 | FileCheck %s\n" + module},
		builds: []string{"llc -O0 <repro.ll"},
	},
	{
		name:   "a pipe from opt to llc",
		posts:  []string{formatFence("", module) + "Run `opt -O2 x.ll | llc -o /dev/null` to see it."},
		files:  fileMap{"x.ll": module},
		builds: []string{"opt -O2 x.ll | llc -o /dev/null"},
	},
	{
		name:   "a details element with no blank line after its summary",
		posts:  []string{"<details><summary>t.c</summary>" + formatFence("", plainC) + "</details>\n\nclang -O2 -c t.c"},
		files:  fileMap{"t.c": plainC},
		builds: []string{"clang -O2 -c t.c"},
	},
	{
		name: "a header that only an include names",
		posts: []string{formatFence("c", "#pragma once\nint g(void);\n") + formatFence("c", "#include \"lib/g.h\"\n"+plainC) +
			"`clang -c main.c`"},
		files:  fileMap{"lib/g.h": "#pragma once\nint g(void);\n", "main.c": "#include \"lib/g.h\"\n" + plainC},
		builds: []string{"clang -c main.c"},
	},
	{
		name: "a CMake project",
		posts: []string{formatFence("", "cmake_minimum_required(VERSION 3.21)\nadd_executable(t test.hip)\n") +
			formatFence("cpp", kernel) + formatFence("", "mkdir build && cd build\ncmake ..\nmake\n")},
		files: fileMap{"CMakeLists.txt": "cmake_minimum_required(VERSION 3.21)\nadd_executable(t test.hip)\n",
			"test.hip": kernel},
		builds: []string{""},
	},
	{
		name: "a repro in a later comment, and a correction after that",
		posts: []string{"`clang -c t.c` fails.", "t.c:" + formatFence("", "int old(void) {}\n"), "Sorry, t.c:" +
			formatFence("", plainC)},
		files:  fileMap{"t.c": plainC},
		builds: []string{"clang -c t.c"},
	},
	{
		name:          "an attachment",
		posts:         []string{"clang crashes on the attached file: `clang -O2 -c t.c`"},
		attachedFiles: fileMap{"t.c": plainC},
		files:         fileMap{"t.c": plainC},
		builds:        []string{"clang -O2 -c t.c"},
	},
	{
		name:   "a path outside the directory",
		posts:  []string{formatFence("", "$ cat ../../.git/t.c\n"+plainC+"$ clang -c ../../.git/t.c\n")},
		files:  fileMap{"t.c": plainC},
		builds: []string{"clang -c t.c"},
	},
	{
		name:           "a command whose source is missing",
		posts:          []string{formatFence("", "$ clang -c big.c\nbig.c:9:1: error: no\n")},
		builds:         []string{"clang -c big.c"},
		missingMessage: "needs big.c",
	},
	{
		name: "a numbered prompt, and a custom name for clang",
		posts: []string{formatFence("", "[8] % clangtk -v\nclang version 19.0.0\n[9] % clangtk -O2 t.c\n[10] % ./a.out\n"+
			"Aborted\n[11] % gcc-trunk t.c; ./a.out\n[12] % cat t.c\n"+plainC+"[13] %\n")},
		files:  fileMap{"t.c": plainC},
		builds: []string{"clang -O2 t.c; ./a.out", "gcc t.c; ./a.out"},
	},
	{
		name: "a session with no fence",
		posts: []string{"It is new.\n\n[1] % clang-trunk -O1 t.c\n[2] % ./a.out\nAborted\n[3] % cat t.c\n" +
			"#include <stdio.h>\n\nint *a, *b;\n\n" + plainC + "\nThanks for looking.\n"},
		files:  fileMap{"t.c": "#include <stdio.h>\n\nint *a, *b;\n\n" + plainC},
		builds: []string{"clang -O1 t.c; ./a.out"},
	},
	{
		name:   "a cat whose output is in a separate fence",
		posts:  []string{formatFence("", "% clang -c t.c\n% cat t.c\n") + formatFence("c", plainC)},
		files:  fileMap{"t.c": plainC},
		builds: []string{"clang -c t.c"},
	},
	{
		name:           "a cat that fails",
		posts:          []string{formatFence("", "$ cat t.c\ncat: t.c: No such file or directory\n$ clang -c t.c\n")},
		builds:         []string{"clang -c t.c"},
		missingMessage: "needs t.c",
	},
	{
		name: "conda's and zsh's prompts",
		posts: []string{formatFence("", "(base) me@mac bug % cat t.c\n"+plainC+"(ml) me@mac out % clang -O1 -c t.c\n"),
			formatFence("", "➜  ~ cd bug\n➜  bug git:(main) clang -O2 -c t.c\n➜  bug git:(main) ✗ clang -O3 -c t.c\n")},
		files:  fileMap{"t.c": plainC},
		builds: []string{"clang -O3 -c t.c", "clang -O2 -c t.c", "clang -O1 -c t.c"},
	},
	{
		name:   "a prompt with no space after it",
		posts:  []string{formatFence("", "$cat t.c\n"+plainC+"$clang -c t.c\n")},
		files:  fileMap{"t.c": plainC},
		builds: []string{"clang -c t.c"},
	},
	{
		name:   "a prompt that is a directory",
		posts:  []string{formatFence("", "~/a$ cat t.c\n"+plainC+"~/a$ cd b\n~/a/b$ $CC -c ../t.c\n")},
		files:  fileMap{"t.c": plainC},
		builds: []string{"clang -c t.c"},
	},
	{
		name:   "a prompt in a span",
		posts:  []string{formatFence("", plainC) + "`$ clang -c t.c`"},
		files:  fileMap{"t.c": plainC},
		builds: []string{"clang -c t.c"},
	},
	{
		name: "a hang under timeout",
		posts: []string{formatFence("", "% timeout -s 9 60 clang -O3 t.c\nKilled\n% clang -O1 t.c\n% timeout 5 ./a.out\n"+
			"% cat t.c\n"+plainC)},
		files:  fileMap{"t.c": plainC},
		builds: []string{"clang -O3 t.c", "clang -O1 t.c; ./a.out"},
	},
	{
		name: "an exit status that is echoed",
		posts: []string{formatFence("", plainC) +
			formatFence("", "$ clang -O2 t.c; ./a.out; echo $?\n139\n$ clang t.c; ./a.out\n$ echo $?\n0\n")},
		files:  fileMap{"t.c": plainC},
		builds: []string{"clang -O2 t.c; ./a.out", "clang t.c; ./a.out"},
	},
	{
		name: "two builds and then their runs",
		posts: []string{formatFence("", plainC) +
			formatFence("", "$ clang t.c -o good\n$ clang -O2 t.c -o bad\n$ ./good\n1\n$ ./bad\n2\n")},
		files:  fileMap{"t.c": plainC},
		builds: []string{"clang -O2 t.c -o bad; ./bad", "clang t.c -o good; ./good"},
	},
	{
		name:   "two runs of one program",
		posts:  []string{formatFence("", plainC) + formatFence("", "$ clang t.c -o t\n$ ./t 1\n$ ./t 2\nAborted\n")},
		files:  fileMap{"t.c": plainC},
		builds: []string{"clang t.c -o t; ./t 2", "clang t.c -o t; ./t 1"},
	},
	{
		name: "an object that two builds share",
		posts: []string{"t.c" + formatFence("", plainC) + "u.c" + formatFence("", plainC) +
			formatFence("", "clang -c u.c\nclang -c t.c\nclang t.o u.o\nclang -O2 -c t.c\nclang *.o\n")},
		files:  fileMap{"t.c": plainC, "u.c": plainC},
		builds: []string{"clang -c u.c && clang -O2 -c t.c && clang *.o", "clang -c u.c && clang -c t.c && clang t.o u.o"},
	},
	{
		name:   "a reduction of a missing source",
		posts:  []string{"`clang -c big.c` crashes.", formatFence("", module) + "`llc r.ll`"},
		files:  fileMap{"r.ll": module},
		builds: []string{"llc r.ll", "clang -c big.c"},
	},
	{
		name:   "two posts, each with its code and command",
		posts:  []string{formatFence("", plainC) + "`clang -c t.c`", formatFence("", "int main() {}\n") + "`clang -c u.c`"},
		files:  fileMap{"t.c": plainC, "u.c": "int main() {}\n"},
		builds: []string{"clang -c u.c", "clang -c t.c"},
	},
	{
		name: "a version before the command",
		posts: []string{formatFence("", "clang version 18.1.3\nTarget: x86_64-pc-linux-gnu\n") + formatFence("", plainC) +
			"`clang -c t.c`"},
		files:  fileMap{"t.c": plainC},
		builds: []string{"clang -c t.c"},
	},
	{
		name: "a command that only a crash shows",
		posts: []string{formatFence("", plainC) + "\nStack dump:\n0.\tProgram arguments: /b/bin/clang-19 -O2 -c /src/t.c\n" +
			"1.\tCode generation\n"},
		files:  fileMap{"t.c": plainC},
		builds: []string{"clang-19 -O2 -c t.c"},
	},
	{
		name: "a crash at Compiler Explorer",
		posts: []string{formatFence("c++", plainC) +
			formatFence("", "0. Program arguments: /opt/compiler-explorer/c/bin/clang++ -o /app/output.s -S "+
				"--gcc-toolchain=/opt/compiler-explorer/g -O1 <source>\n")},
		files:  fileMap{"repro.cpp": plainC},
		builds: []string{"clang++ -o output.s -S -O1 repro.cpp"},
	},
	{
		name: "a crash of a process that the driver started",
		posts: []string{
			formatFence("", plainC) + formatFence("", "Stack dump:\n0. Program arguments: /b/llc /tmp/t-1a2b3c.bc\n"),
		},
		files: fileMap{"repro.c": plainC},
	},
	{
		name:   "only flags",
		posts:  []string{"With `-O2 -mavx2` this crashes:" + formatFence("", plainC)},
		files:  fileMap{"repro.c": plainC},
		builds: []string{"clang -O2 -mavx2 -c repro.c"},
	},
	{
		name:   "a command that names no file",
		posts:  []string{formatFence("", module) + "Run `opt -passes=gvn -S`, not `opt --version`."},
		files:  fileMap{"repro.ll": module},
		builds: []string{"opt -passes=gvn -S repro.ll"},
	},
	{
		name:   "a command in a comment of the source",
		posts:  []string{formatFence("", "// Build: clang -O2 t.c\n// $ ./a.out\n"+plainC)},
		files:  fileMap{"t.c": "// Build: clang -O2 t.c\n// $ ./a.out\n" + plainC},
		builds: []string{"clang -O2 t.c; ./a.out"},
	},
	{
		name:  "a variable with a tool's name",
		posts: []string{formatFence("", "std::optional<int> opt = 1;\n")},
		files: fileMap{"repro.cpp": "std::optional<int> opt = 1;\n"},
	},
	{
		name:   "a source and a session in one fence",
		posts:  []string{formatFence("", plainC+"\n$ clang -c t.c\n")},
		files:  fileMap{"t.c": plainC},
		builds: []string{"clang -c t.c"},
	},
	{
		name:  "a brace on a separate line",
		posts: []string{formatFence("", "int main()\n{\n}\n")},
		files: fileMap{"repro.c": "int main()\n{\n}\n"},
	},
	{
		name:  "declarations, identified only by the fence label",
		posts: []string{formatFence("cpp", "int x = sizeof(void);\n")},
		files: fileMap{"repro.cpp": "int x = sizeof(void);\n"},
	},
	{
		name:  "output under the source's name",
		posts: []string{"t.c:" + formatFence("", plainC) + "What t.c prints:" + formatFence("console", "42\n")},
		files: fileMap{"t.c": plainC},
	},
	{
		name: "an excerpt under the source's name",
		posts: []string{
			"t.c:" + formatFence("", plainC) + "The fault is on this line of t.c:" + formatFence("c", "return x;\n"),
		},
		files: fileMap{"t.c": plainC},
	},
	{
		name: "input from cat, and from another directory",
		posts: []string{
			formatFence("", module) + formatFence("", "cat x.ll | llc -O0\nllc -O1 < /tmp/x.ll > /home/me/x.s\n"),
		},
		files:  fileMap{"x.ll": module},
		builds: []string{"llc -O1 <x.ll >x.s", "llc -O0 <x.ll"},
	},
	{
		name:   "a source from echo",
		posts:  []string{formatFence("", "$ echo 'int f(int x) { return x; }' > t.c\n$ clang -c t.c\n")},
		files:  fileMap{"t.c": plainC},
		builds: []string{"clang -c t.c"},
	},
	{
		name:   "a source piped from echo",
		posts:  []string{formatFence("", "$ echo 'int f(int x) { return x; }' | clang -xc -c -\n")},
		files:  fileMap{"input1.c": plainC},
		builds: []string{"clang -xc -c input1.c"},
	},
	{
		name:  "how the compiler was built",
		posts: []string{formatFence("", "cmake -DLLVM_ENABLE_ASSERTIONS=ON ../llvm\nninja\n") + formatFence("", plainC)},
		files: fileMap{"repro.c": plainC},
	},
	{
		name:           "an external project",
		posts:          []string{formatFence("", "git clone https://example.org/app\ncd app\nmake -j8\n")},
		missingMessage: "no source code",
	},
	{
		name:           "only a log",
		posts:          []string{formatFence("", "error: instruction not supported on this GPU\n")},
		missingMessage: "no source code",
	},
}
