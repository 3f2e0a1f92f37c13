package install

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// A Span is an inclusive range of releases.
type Span struct {
	Line     Line
	from, to string
}

var (
	versionBound = regexp.MustCompile(`^(?:(rocm|clang|gcc)-)?(\d+(?:\.\d+)*)$`)
	dateBound    = regexp.MustCompile(`^(?:nightly-|rocm-(?:[\d.]+(?:a|rc))?)?(20\d\d)-?(\d\d)-?(\d\d)$`)
)

// IsSpan reports whether argument, a value of --toolchains, is a range and not a path such as ../llvm.
func IsSpan(argument string) bool {
	return strings.Contains(argument, "..") && !strings.Contains(argument, "/")
}

// ParseSpan parses a range such as rocm-5.7..rocm-6.4, clang-15..clang-20 or 2025-11-01..2025-11-24.
func ParseSpan(argument string) (Span, error) {
	from, to, _ := strings.Cut(argument, "..")
	var span Span
	if a, b := dateBound.FindStringSubmatch(from), dateBound.FindStringSubmatch(to); a != nil && b != nil {
		span = Span{Nightly, strings.Join(a[1:], ""), strings.Join(b[1:], "")}
	} else if a, b := versionBound.FindStringSubmatch(from), versionBound.FindStringSubmatch(to); isSameFamily(a, b) {
		span = Span{Line(a[1]), a[2], b[2]}
	} else {
		return span, hint.New(fmt.Sprintf("%q is not a range of toolchains", argument),
			"write it as rocm-5.7..rocm-6.4, clang-15..clang-20, or for nightlies 2025-11-01..2025-11-24")
	}
	if !span.isWithinUpperBound(span.from) {
		return span, hint.New(fmt.Sprintf("the range %s runs backwards", argument), "put the older version first")
	}
	return span, nil
}

// isSameFamily compares two matches of versionBound. from must name a family, which to may omit.
func isSameFamily(from, to []string) bool {
	return from != nil && to != nil && from[1] != "" && (to[1] == "" || to[1] == from[1])
}

// isWithinUpperBound reports whether key, a version or date, is at most s.to. The bound 6.4 includes 6.4.3.
func (s Span) isWithinUpperBound(key string) bool {
	return toolchain.CompareVersions(key, s.to) <= 0 || strings.HasPrefix(key, s.to+".")
}

// Key returns the version or date by which a toolchain sorts within the span, or "" if it is outside the span.
func (s Span) Key(family, version string) string {
	date := toolchain.ParseNightlyDate(version)
	key := cmp.Or(date, version)
	inLine := family == string(s.Line) && date == "" || s.Line == Nightly && date != ""
	if !inLine || version == "" || toolchain.CompareVersions(key, s.from) < 0 || !s.isWithinUpperBound(key) {
		return ""
	}
	return key
}
