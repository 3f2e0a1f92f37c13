package bisect

import (
	"testing"

	"github.com/rbisect/rbisect/repro"
)

func TestUntrustedReproCannotProbeForPrefixes(t *testing.T) {
	t.Setenv("RBISECT_WEBHOOK_SECRET", "made-up-4711")
	const credentialPrefix = "made-up..."
	for _, test := range []struct {
		repro    repro.Repro
		options  Options
		expected string
	}{
		{repro.Repro{}, Options{}, "${RBISECT_WEBHOOK_SECRET}..."},
		{repro.Repro{}, Options{Untrusted: true}, credentialPrefix},
		{repro.Repro{}, Options{Sandbox: true}, credentialPrefix},
		{repro.Repro{Untrusted: true}, Options{}, credentialPrefix},
	} {
		if actual := newRedactor(&test.repro, test.options).RedactText(credentialPrefix); actual != test.expected {
			t.Errorf("%+v: Redact(%q) = %q, expected %q", test, credentialPrefix, actual, test.expected)
		}
	}
}
