package prober

import (
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/probe"
)

func TestListNearbyIdentifiers(t *testing.T) {
	const source = "int before;\n\nvoid fence() {\n  wait(\"in quotes\", COUNT, 0x1f); // a comment\n}\n\nint after;\n"
	for _, test := range []struct {
		problem  probe.Problem
		line     int
		expected string
	}{
		{probe.Problem{Message: "a wrong operand"}, 4, "wait COUNT void fence"},
		{probe.Problem{Message: "no member named 'load' in 'ns::Tile'", SourceLine: "t.load();"}, 0, "load ns Tile t"},
		{probe.Problem{Message: "undefined symbol: helper(int)"}, 0, "helper int"},
		{probe.Problem{}, 99, ""},
	} {
		if got := strings.Join(listNearbyIdentifiers(test.problem, source, test.line), " "); got != test.expected {
			t.Errorf("%q at line %d: got %q, expected %q", test.problem.Message, test.line, got, test.expected)
		}
	}
}
