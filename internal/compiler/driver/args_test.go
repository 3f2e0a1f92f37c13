package driver

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/testutil"
)

func parseArgs(line string) Args { return strings.Fields(line) }

func TestOptionsGroupFlagsWithValues(t *testing.T) {
	for line, expected := range map[string]string{
		"-I inc -Iother a.c":             `["-I inc" "-Iother" "a.c"]`,
		"-Xarch_device -O3 -O1":          `["-Xarch_device -O3" "-O1"]`,
		"-Xclang -mllvm -Xclang -f -g":   `["-Xclang -mllvm -Xclang -f" "-g"]`,
		"-Xclang -first -Xclang -second": `["-Xclang -first" "-Xclang -second"]`,
		"a.c -o":                         `["a.c" "-o"]`,
	} {
		testutil.CheckEqual(t, fmt.Sprintf("%q", parseArgs(line).Options()), expected)
	}
}

func TestLastValue(t *testing.T) {
	for line, expected := range map[string]string{
		"-mcpu=a -mcpu b":  "b",
		"-mcpu a --mcpu=b": "b",
		"-o -mcpu=a":       "",
		"-mcpu":            "",
	} {
		if actual := parseArgs(line).LastValue("-mcpu", "--mcpu"); actual != expected {
			t.Errorf("%s: got %q, expected %q", line, actual, expected)
		}
	}
}

func TestEditsReturnCopies(t *testing.T) {
	const line = "-c src/a.c b.c -o out -mcpu=x"
	args := parseArgs(line)
	for expected, edited := range map[string]Args{
		line + " -g":            args.WithArgs("-g"),
		"-c src/a.c b.c":        args.WithoutFlags("-o", "-mcpu"),
		"-c -o out -mcpu=x":     args.WithoutOptions(Option.IsInput),
		"-c b.c -o out -mcpu=x": args.WithOnlyInput("/repro/b.c"),
	} {
		testutil.CheckEqual(t, strings.Join(edited, " "), expected)
	}
	testutil.CheckEqual(t, args, parseArgs(line))
}

func TestClassifyArguments(t *testing.T) {
	isSource := func(file string) bool { return strings.HasSuffix(file, ".c") }
	setsLevel := func(o Option) bool { return ParseLevel(o[0]) != "" }
	for _, test := range []struct {
		line            string
		sources, flags  []string
		stopsBeforeLink bool
	}{
		{"-O2 -g -I inc -g a.c b.o -o c.c", []string{"a.c"}, []string{"-g", "-I inc"}, false},
		{"-c -x c generated -x assembler b.c -x none d.c", []string{"generated", "d.c"}, nil, true},
		{"-fsyntax-only -xc -", []string{"-"}, []string{"-fsyntax-only"}, true},
		{"--mtriple=amdgcn -MF -c a.o", nil, nil, false},
	} {
		t.Run(test.line, func(t *testing.T) {
			args := parseArgs(test.line)
			testutil.CheckEqual(t, args.Sources(isSource), test.sources)
			testutil.CheckEqual(t, args.Flags(setsLevel), test.flags)
			testutil.CheckEqual(t, args.StopsBeforeLink(), test.stopsBeforeLink)
		})
	}
}

func TestParseLevel(t *testing.T) {
	for flag, expected := range map[string]string{"-O": "O1", "-O3": "O3", "-Ofast": "Ofast", "-ObjC": "", "-o": ""} {
		testutil.CheckEqual(t, ParseLevel(flag), expected)
	}
}

func TestListLevelsIncludesBaselineLevel(t *testing.T) {
	const defaultLevels = "O0 O1 O2 O3 Os"
	for level, expected := range map[string]string{"": defaultLevels, "O2": defaultLevels, "Og": defaultLevels + " Og"} {
		testutil.CheckEqual(t, strings.Join(ListLevels(level), " "), expected)
	}
}
