package driver

import (
	"strings"
	"testing"
)

func TestSuggestFlags(t *testing.T) {
	for _, c := range []struct{ message, target, expected string }{
		{"undefined hidden symbol: scale(float)", "gfx90a", "-fgpu-rdc"},
		{"undefined symbol: scale(float)", "host", ""},
		{"undefined symbol: __hip_fatbin", "host", "-fgpu-rdc --hip-link"},
		{"undefined symbol: powf", "host", "-lm"},
		{"undefined symbol: power", "host", ""},
		{"undefined symbol: vtable for std::exception", "host", "-lstdc++"},
		{"duplicate symbol: pthread_create", "host", ""},
	} {
		if actual := strings.Join(SuggestFlags(c.message, c.target), " "); actual != c.expected {
			t.Errorf("%s for %s: got %q, expected %q", c.message, c.target, actual, c.expected)
		}
	}
}
