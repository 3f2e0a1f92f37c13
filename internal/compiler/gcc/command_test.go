package gcc

import (
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/testutil"
)

func parseCommand(line string) Command {
	tokens := strings.Fields(line)
	return Command{tokens[0], tokens[1:]}
}

func formatCommand(c compiler.Command) string {
	tool, args := c.CommandLine()
	return tool + " " + strings.Join(args, " ")
}

func TestParseCommand(t *testing.T) {
	for line, expected := range map[string][3]string{ // expected holds the sources, the level and the flags
		"gcc -O2 -c a.c -O -o a.o -MD -MF a.d":     {"a.c", "O1", ""},
		"g++-12 -I inc a.cpp b.o start.S -Og -lm":  {"a.cpp", "Og", "-I inc,-lm"},
		"gcc -dumpbase x.c -x c gen -x none k.hip": {"gen", "", "-dumpbase x.c"},
	} {
		c := parseCommand(line)
		if actual := [3]string{strings.Join(c.Sources(), ","), c.Level(), strings.Join(c.Flags(), ",")}; actual != expected {
			t.Errorf("%s: got %q", line, actual)
		}
	}
}

func TestApplyEdits(t *testing.T) {
	edits := probe.Edits{Level: "O1", Drop: []string{"-D X"}, Add: []string{"-fno-inline"}, Arch: "gfx90a"}
	actual := formatCommand(parseCommand("g++-12 -O3 -D X -c a.cpp").ApplyEdits(edits))
	testutil.CheckEqual(t, actual, "g++ -c a.cpp -fno-inline -O1")
}

func TestBuildUserCommand(t *testing.T) {
	asm := probe.CaptureOptions{Asm: []string{"imul"}}
	for _, c := range []struct {
		line     string
		options  compiler.RepeatOptions
		expected string
	}{
		{"gcc -MD -MF a.d -c a.c -o a.o", compiler.RepeatOptions{}, "gcc -c a.c -o /dev/null"},
		{"gcc -c a.c -o a.o", compiler.RepeatOptions{KeepOutput: true}, "gcc -c a.c -o a.o"},
		{"gcc a.c b.c -o app", compiler.RepeatOptions{Capture: asm, Source: "/r/b.c"}, "gcc b.c -S -o -"},
	} {
		if actual, _ := parseCommand(c.line).BuildUserCommand(c.options); formatCommand(actual) != c.expected {
			t.Errorf("%s: got %s", c.line, formatCommand(actual))
		}
	}
}

func TestParseEnabledOptions(t *testing.T) {
	const output = `The following options control optimizations:
  -O<number>
  -falign-loops                         [enabled]
  -falign-loops=                        16:11:8
  -fmath-errno                          [enabled]
  -frtti                                [available in C++, D, ObjC++]
  -ftree-pre                            [enabled]
  -funroll-loops                        [disabled]
`
	if actual := (Command{}).ParseEnabledOptions(output); !slices.Equal(actual, []string{"-falign-loops", "-ftree-pre"}) {
		t.Errorf("got %q", actual)
	}
}

func TestLogFlagOutputIsNotRelayed(t *testing.T) {
	log := NewLogReader(&probe.Log{}, parseCommand("gcc -c a.c"))
	var relayedLines []string
	for _, line := range []string{
		"Using built-in specs.", " /usr/lib/gcc/x86_64-linux-gnu/12/cc1 -quiet -v -H a.c -o /tmp/ccABCDEF.s",
		"#include <...> search starts here:", " /usr/include", "End of search list.", ". a.h", ".. sub dir/b.h",
		"# Memory consumption before IPA #", "String pool", "a.c: In function 'f':", "a.c:1:2: warning: odd",
		"Multiple include guards may be useful for:", "a.h",
	} {
		if log.ReadLine([]byte(line)) {
			relayedLines = append(relayedLines, line)
		}
	}
	if !slices.Equal(relayedLines, []string{"a.c: In function 'f':", "a.c:1:2: warning: odd"}) ||
		!slices.Equal(log.Headers(), []string{"a.h", "sub dir/b.h"}) {
		t.Errorf("relayed %q, with the headers %q", relayedLines, log.Headers())
	}
}
