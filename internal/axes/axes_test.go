package axes

import (
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/plugins"
)

type compilerAxis struct{ plugins.Axis }

func (compilerAxis) Name() string { return Compiler }

func TestSelectAddsDependencies(t *testing.T) {
	compiler := compilerAxis{}
	for _, test := range []struct {
		options         Options
		names, expected string
	}{
		{Options{}, "", "opt arch flags pass toolchain commit"},
		{Options{}, "commit opt", "opt commit"},
		{Options{}, "compiler", ""},
		{Options{Compiler: compiler}, "", "opt arch flags pass toolchain commit compiler"},
		{Options{Compiler: compiler}, "opt", "opt"},
		{Options{Compiler: compiler}, "compiler", "pass toolchain compiler"},
		{Options{Compiler: compiler, HasCompilerRange: true}, "compiler", "pass compiler"},
	} {
		var selectedNames []string
		for _, entry := range SelectEntries(NewTable(test.options), strings.Fields(test.names)) {
			selectedNames = append(selectedNames, entry.Name())
		}
		testutil.CheckEqual(t, strings.Join(selectedNames, " "), test.expected)
	}
}

func TestCompareNames(t *testing.T) {
	sortedNames := slices.SortedFunc(slices.Values([]string{Compiler, Commit, "zeta", Opt, "alpha"}), CompareNames)
	testutil.CheckEqual(t, sortedNames, []string{"alpha", "zeta", Opt, Commit, Compiler})
}
