package install

import (
	"testing"

	"github.com/rbisect/rbisect/internal/base/hint"
)

func TestSpanKey(t *testing.T) {
	for _, c := range []struct{ span, family, version, expected string }{
		{"rocm-5.7..rocm-6.4", "rocm", "5.7.0", "5.7.0"},
		{"rocm-5.7..6.4", "rocm", "6.4.3", "6.4.3"},
		{"rocm-5.7..6.4", "rocm", "5.6.1", ""},
		{"rocm-5.7..6.4", "rocm", "6.40", ""},
		{"rocm-5.7..6.4", "clang", "6", ""},
		{"rocm-7.9..7.11", "rocm", "7.10.0a20251102", ""},
		{"clang-9..clang-20", "clang", "15", "15"},
		{"2025-11-01..2025-11-24", "rocm", "7.10.0a20251124", "20251124"},
		{"nightly-20251101..rocm-7.10.0a20251124", "rocm", "7.10.0a20251125", ""},
		{"2025-11-01..2025-11-24", "rocm", "7.10.0", ""},
		{"rocm-7.2..10.1", "rocm", "7.14.1", "7.14.1"},
		{"rocm-7.9..10", "rocm", "10.1.0", "10.1.0"},
		{"rocm-7.9..10.0", "rocm", "7.2.4", ""},
		{"rocm-7.0..7.9", "rocm", "7.9.0rc1", "7.9.0rc1"},
		{"rocm-7.0..7.9", "rocm", "7.9.0rc20251008", ""},
		{"rocm-7.9.0rc20251001..2025-10-31", "rocm", "7.9.0rc20251008", "20251008"},
	} {
		span, err := ParseSpan(c.span)
		if actual := span.Key(c.family, c.version); err != nil || actual != c.expected || !IsSpan(c.span) {
			t.Errorf("%+v: got %q, %v", c, actual, err)
		}
	}
}

func TestBadSpans(t *testing.T) {
	for _, argument := range []string{
		"5.7..6.4", "rocm-5.7..clang-20", "rocm-6.4..", "rocm-6.4..5.7", "20251124..20251101",
	} {
		if _, err := ParseSpan(argument); hint.ExtractFromError(err) == "" {
			t.Errorf("%s: got %v", argument, err)
		}
	}
	if IsSpan("../llvm") {
		t.Error("a path is taken for a range")
	}
}
