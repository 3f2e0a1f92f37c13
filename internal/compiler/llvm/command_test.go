package llvm

import (
	"slices"
	"strings"
	"testing"
)

func parseCommand(line string) Command {
	tokens := strings.Fields(line)
	tool, _ := ParseToolName(tokens[0])
	return Command{Tool: tool, Args: tokens[1:]}
}

func TestEdits(t *testing.T) {
	edits := map[string]func(Command) Command{
		"Os":      func(c Command) Command { return replaceLevel(c, "Os") },
		"arch":    func(c Command) Command { return ReplaceArch(c, "gfx942:xnack+") },
		"limit":   func(c Command) Command { return c.WithLLVMFlags(FormatLimitFlag(3)) },
		"output":  func(c Command) Command { return c.WithOutput("b") },
		"from IR": func(c Command) Command { return SetIRInput(SetAction(c, "-S", "b"), "a.bc") },
		"log":     AddLogFlags,
	}
	for _, c := range []struct{ edit, originalLine, expected string }{
		{"Os", "clang -O -c a.c -Ofast -Xarch_device -O3 -Xlinker -O1 -o -O2", "-c a.c -Xlinker -O1 -o -O2 -Os"},
		{"Os", "llc -O0 a.ll", "a.ll -O2"},
		{"Os", "opt -passes=default<O2>,verify a.ll", "-passes=default<Os>,verify a.ll"},
		{"Os", "opt -passes=gvn a.ll", "-passes=gvn a.ll"},
		{"arch", "hipcc --offload-arch=gfx906,gfx908 --amdgpu-target=gfx90a a.cpp", "a.cpp --offload-arch=gfx942:xnack+"},
		{"arch", "clang++ -xhip a.cpp", "-xhip a.cpp --offload-arch=gfx942:xnack+"},
		{"arch", "clang -target amdgcn -mcpu=gfx906 a.cl", "-target amdgcn a.cl -mcpu=gfx942:xnack+"},
		{"arch", "clang -cc1 -target-cpu gfx906 -x hip a.hip", "-cc1 -x hip a.hip -target-cpu gfx942"},
		{"arch", "clang -cc1 -target-cpu x86-64 -x hip a.hip", "-cc1 -target-cpu x86-64 -x hip a.hip"},
		{"arch", "llc -mcpu gfx906 a.ll", "a.ll -mcpu=gfx942"},
		{"arch", "clang -mcpu=power9 a.c", "-mcpu=power9 a.c"},
		{"arch", "clang --target=amdgpu9.0a-amd-amdhsa a.cl", "--target=amdgcn-amd-amdhsa a.cl -mcpu=gfx942:xnack+"},
		{"arch", "clang -cc1 -triple amdgpu11-amd-amdhsa a.cl", "-cc1 -triple amdgcn-amd-amdhsa a.cl -target-cpu gfx942"},
		{"limit", "hipcc a.hip", "a.hip -Xclang -mllvm -Xclang -opt-bisect-limit=3"},
		{"limit", "clang -cc1 a.c", "-cc1 a.c -mllvm -opt-bisect-limit=3"},
		{"limit", "llc a.ll", "a.ll -opt-bisect-limit=3"},
		{"output", "llc -o=a.s a.ll", "a.ll -o b"},
		{"from IR", "clang -cc1 -emit-obj -include h.h -o a.o -x hip a.hip", "-cc1 -S -o b -x ir a.bc"},
		{"log", "clang -cc1 a.c", "-cc1 a.c -mllvm -debug-pass=Arguments -ferror-limit 0"},
		{"log", "clang a.o", "a.o"},
		{"log", "hipcc -parallel-jobs=8 --offload-jobs=jobserver a.o", "-parallel-jobs=1 --offload-jobs=1 a.o"},
	} {
		originalLine := parseCommand(c.originalLine)
		actual := strings.Join(edits[c.edit](originalLine).Args, " ")
		if actual != c.expected || !slices.Equal(originalLine.Args, parseCommand(c.originalLine).Args) {
			t.Errorf("%s of %q: got %q, expected %q", c.edit, c.originalLine, actual, c.expected)
		}
	}
}

func TestParseCommand(t *testing.T) {
	for _, c := range []struct{ line, level, archs, sources, flags string }{
		{"clang++-16 -O1 -O3 -Wall -I inc -Wall -c a.cpp b.o -o c.c", "O3", "", "a.cpp", "-Wall,-I inc"},
		{
			"hipcc -O2 -Xarch_device -O0 --offload-arch=gfx90a,gfx942 --offload-arch=gfx90a a.hip",
			"", "gfx90a,gfx942", "a.hip", "",
		},
		{
			"/opt/amdclang -x hip a.txt -x assembler b.s -x none c.c d.a -Xclang -mllvm -Xclang -f",
			"", "", "a.txt,c.c", "-Xclang -mllvm -Xclang -f",
		},
		{"llc-19 --mtriple=amdgcn -mcpu=gfx1100 -global-isel -O0 a.ll", "O0", "gfx1100", "a.ll", "-global-isel"},
	} {
		parsedCommand := parseCommand(c.line)
		joinList := func(list []string) string { return strings.Join(list, ",") }
		actual := []string{
			parsedCommand.Level(), joinList(parsedCommand.Archs()), joinList(parsedCommand.Sources()),
			joinList(parsedCommand.Flags()),
		}
		if expected := []string{c.level, c.archs, c.sources, c.flags}; !slices.Equal(actual, expected) {
			t.Errorf("%s: got %q, expected %q", c.line, actual, expected)
		}
	}
}

func FuzzParseCommandLine(f *testing.F) {
	f.Add(` "/usr/bin/clang" "-DNAME=\"a b\"" "" "c:\\d" "\$x"`)
	f.Add(` "unclosed`)
	escaper := strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`)
	f.Fuzz(func(t *testing.T, text string) {
		tokens, ok := ParseCommandLine(text)
		if ok != (len(tokens) > 0) {
			t.Errorf("got %q, %t", tokens, ok)
		}
		tokens = append(tokens, text)
		var line strings.Builder
		for _, token := range tokens {
			line.WriteString(` "` + escaper.Replace(token) + `"`)
		}
		if actual, _ := ParseCommandLine(line.String()); !slices.Equal(actual, tokens) {
			t.Errorf("%q was parsed as %q", tokens, actual)
		}
	})
}

func FuzzEdits(f *testing.F) {
	f.Add("-O2 -Xarch_device -O3 --offload-arch=gfx906 -x hip a.cpp -o a.o", uint8(0))
	f.Add("-cc1 -target-cpu gfx906 -Xclang -mllvm -Xclang -f a.hip", uint8(1))
	f.Add("-mcpu gfx906 -O0 a.ll", uint8(2))
	f.Add("-passes=default<O2> a.ll", uint8(3))
	f.Fuzz(func(t *testing.T, args string, tool uint8) {
		c := parseCommand([]string{Hipcc, Clang, LLC, Opt}[tool%4] + " " + args)
		if !slices.Equal(slices.Concat(c.Options()...), Option(c.Args)) {
			t.Errorf("grouped as %q", c.Options())
		}
		lacksValue := !slices.Contains(c.WithArgs("last.c").Inputs(), "last.c") || slices.Contains(c.Args, "last.c")
		if lacksValue || slices.Index(c.Args, "-cc1") > 0 || slices.Contains(c.Args, "-Xclang") && !c.IsDriver() {
			return // skip a command line that no compiler accepts
		}
		editedCommand := replaceLevel(c, "O1")
		if c.Tool != Opt && editedCommand.Level() != "O1" || !slices.Equal(editedCommand.Inputs(), c.Inputs()) {
			t.Errorf("at O1: %q", editedCommand.Args)
		}
		editedCommand = ReplaceArch(c, "gfx942")
		if len(c.Archs()) > 0 && !slices.Equal(editedCommand.Archs(), []string{"gfx942"}) {
			t.Errorf("for gfx942: %q", editedCommand.Args)
		}
		editedCommand = AddLogFlags(c.WithOutput("out"))
		if editedCommand.Output() != "out" || !slices.Equal(editedCommand.Sources(), c.Sources()) {
			t.Errorf("with log flags: %q", editedCommand.Args)
		}
	})
}
