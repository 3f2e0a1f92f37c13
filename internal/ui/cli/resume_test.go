package cli

import (
	"strings"
	"testing"

	"github.com/rbisect/rbisect/bisect"
	"github.com/rbisect/rbisect/plugins"
)

func TestResumeCommand(t *testing.T) {
	stoppedFinding := plugins.Finding{Commit: &plugins.Commit{LastGood: "0123456789abcdef"}}
	report := &bisect.Report{Failures: []bisect.Failure{{Axes: map[string]plugins.Finding{"commit": stoppedFinding}}}}
	for args, expected := range map[string]string{
		"run r --budget 5s -q":                         "run r -q",
		"run r --budget=5s -- cc --budget 5":           "run r -- cc --budget 5",
		"run r --cluster-token s --cluster nats://t@h": "run r --cluster nats://h",
		"run r --library=https://me:s@example.org/a":   "run r --library=https://example.org/a",
		"run r --library ssh://git@example.org/a":      "run r --library ssh://git@example.org/a",
		"run r -DPASSWORD=made-up-4711":                `run r -DPASSWORD="${PASSWORD}"`,
		"run r -- make TOKEN=made-up-4711":             `run r -- make TOKEN="${TOKEN}"`,
		"run r --no-cache --good v1 --budget 5s -- cc": "run r --no-cache --good 0123456789ab -- cc",
	} {
		actual := formatResumeCommand(strings.Fields(args), report, !strings.Contains(args, "--no-cache"))
		if actual != "rbisect "+expected {
			t.Errorf("%s: actual %q, expected %q", args, actual, expected)
		}
	}
}
