package reducer

import (
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/reduce"
)

func TestExtractPreamble(t *testing.T) {
	newProgram := func(name, command, text string) reduce.Program {
		argv := strings.Fields(command)
		file := reduce.File{Name: name, Text: text, Compile: reduce.Command{Tool: argv[0]}}
		for _, arg := range argv[1:] {
			file.Compile.Options = append(file.Compile.Options, reduce.Option{Args: []string{arg}})
		}
		return reduce.Program{Files: []reduce.File{file}}
	}
	const includeVector = "#include <vector>\n"
	bestPreamble := extractPreamble(newProgram("t.cpp", "clang++ -O2", includeVector+"int a;\n"))
	for _, test := range []struct {
		name, command, text       string
		hasPreamble, sharesHeader bool
	}{
		{"t.cpp", "clang++ -O2 -Wall", includeVector + "int b;\n", true, true},
		{"t.cpp", "clang++ -O2 -std=c++20", includeVector, true, false},
		{"t.cpp", "clang++ -O2", includeVector + "#include <map>\n", true, false},
		{"t.cpp", "clang++ -O2", "int a;\n", false, false},
		{"t.cpp", "clang++ -O2", "#if A\n" + includeVector + "#endif\n", false, false},
		{"t.cpp", "g++ -O2", includeVector, false, false},
		{"t.hip", "hipcc --offload-arch=gfx90a --cuda-device-only", "int a;\n", true, false},
		{"t.hip", "hipcc --offload-arch=gfx90a", includeVector, false, false},
	} {
		actual := extractPreamble(newProgram(test.name, test.command, test.text))
		if (actual != preamble{}) != test.hasPreamble || (actual == bestPreamble) != test.sharesHeader {
			t.Errorf("%s on %q: got %+v, expected hasPreamble=%t, sharesHeader=%t", test.command, test.text, actual,
				test.hasPreamble, test.sharesHeader)
		}
	}
}
