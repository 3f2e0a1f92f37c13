package bot

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/repro"
)

func TestParseCommand(t *testing.T) {
	for line, expected := range map[string]command{
		"/rbisect":        {},
		"/rbisect verify": {isVerify: true},
		"/rbisect verify #12 --axes opt": {
			isVerify: true, pullNumber: "12", settings: []setting{{"axes", "opt"}},
		},
		"/rbisect verify origin/develop~":               {isVerify: true, fixRevision: "origin/develop~"},
		"/rbisect verify https://github.com/a/b/pull/7": {isVerify: true, pullNumber: "7"},
		`/rbisect --flaky --run "./a.out $x"`:           {settings: []setting{{"flaky", "true"}, {"run", "./a.out $x"}}},
	} {
		if actual, err := parseCommand(line); err != nil || !reflect.DeepEqual(actual, expected) {
			t.Errorf("%s returned %+v, %v", line, actual, err)
		}
	}
}

func FuzzCommentSetsOnlyAllowedFlags(f *testing.F) {
	for _, rest := range []string{
		"--library /etc", "--toolchain ../x", "--good=--output=x", "verify -x", "--budget 9h",
		"verify v1 --toolchains a,b --bad-asm 'x'",
	} {
		f.Add("Please:\n/rbisect " + rest)
	}
	f.Fuzz(func(t *testing.T, comment string) {
		cmd, err := parseCommand(findCommand(comment))
		var s repro.Settings
		if err != nil || cmd.applyTo(&s) != nil {
			return
		}
		paths, revisions := s.Toolchain+s.FixToolchain+strings.Join(s.Toolchains,
			""), " "+s.Good+" "+s.Bad+" "+cmd.fixRevision
		isSet := func(value string) bool { return value != "" }
		setsForbidden := slices.ContainsFunc([]string{s.Library, s.Patch, s.Prepare, s.Build, s.Script}, isSet) ||
			s.Budget != 0 || s.Timeout != 0
		if setsForbidden || strings.Contains(paths, "/") || strings.Contains(revisions, " -") {
			t.Errorf("forbidden settings: %+v", s)
		}
	})
}

func TestParseCommandRejectsInvalidInput(t *testing.T) {
	for _, rest := range []string{
		"--library /etc", "--toolchain ../llvm", "--good=-x", "--budget 9h", "please", "verify a b", "--run 'x",
	} {
		if actual, err := parseCommand("/rbisect " + rest); !strings.Contains(hint.ExtractFromError(err), "the flags are") {
			t.Errorf("%s returned %+v, %v", rest, actual, err)
		}
	}
}

func TestFindCommand(t *testing.T) {
	for comment, expected := range map[string]string{
		"Thanks.\r\n/rbisect verify \r\n": "/rbisect verify",
		"```\n/rbisect a\n```\n/rbisect":  "/rbisect",
		"> /rbisect":                      "",
		"Try /rbisect":                    "",
		"/rbisection":                     "",
	} {
		if actual := findCommand(comment); actual != expected {
			t.Errorf("%q returned %q", comment, actual)
		}
	}
}
