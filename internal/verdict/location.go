package verdict

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/verdict/signature"
	"github.com/rbisect/rbisect/plugins"
)

// A location is the source position of a diagnostic.
type location struct {
	file         string // absolute, or beginning with a placeholder
	line, column int
}

// parseLocations parses locations such as "a.c:3:14". Relative paths are resolved against dir.
func parseLocations(texts []string, dir string) []location {
	var locations []location
	for _, text := range texts {
		var numbers []int
		for len(numbers) < 2 {
			prefix, suffix, hasColon := strings.CutLast(text, ":")
			number, err := strconv.Atoi(suffix)
			if !hasColon || err != nil {
				break
			}
			text, numbers = prefix, slices.Insert(numbers, 0, number)
		}
		if len(numbers) == 0 || strings.HasPrefix(text, "<") { // a pseudo-file, such as <inline asm> or <command line>
			continue
		}
		if dir != "" && !path.IsAbs(text) && !strings.HasPrefix(text, "{") {
			text = dir + "/" + text
		}
		locations = append(locations, location{text, numbers[0], append(numbers, 0)[1]})
	}
	return locations
}

func mergeLocations(oldLocations, newLocations []location) []location {
	for _, p := range newLocations {
		if len(oldLocations) < probe.MaxLocations && !slices.Contains(oldLocations, p) {
			oldLocations = append(slices.Clip(oldLocations), p)
		}
	}
	return oldLocations
}

// A SourceComparison relates the source files of a build to those of the baseline. The zero value means that all files
// are identical.
type SourceComparison struct {
	// Resolve returns the canonical name of file, and whether its content is known to be the same as in the baseline.
	Resolve func(file string) (name string, isUnchanged bool)
	// MayReword is true if the compiler or library differs from the baseline, so the message of an error may differ.
	MayReword bool
	// OtherFamily is true if one build uses gcc and the other clang. They report the same defect at different
	// locations, and different defects at the same location, so only messages are compared.
	OtherFamily bool
}

// isSameFailure reports whether candidate is the failure baseline. For a source file that is identical in both builds,
// the location takes precedence over the message.
func (s SourceComparison) isSameFailure(baseline, candidate Failure) bool {
	if s.OtherFamily && baseline.Kind == plugins.KindCrash && baseline.Stage < probe.StageLink {
		return false // the two compilers share no code, so equal signals are a coincidence
	} else if baseline.hasSameSignature(candidate) {
		return !s.isFromDifferentLine(baseline, candidate)
	}
	return s.MayReword && !s.OtherFamily && s.isReworded(baseline, candidate)
}

// hasExactLocation reports whether f is reported at the erroneous code itself.
func (f Failure) hasExactLocation() bool {
	return f.Kind == plugins.KindError && len(f.locations) > 0 &&
		(f.Stage == probe.StageFrontEnd || f.Problem.AtInlineAsm || f.Problem.AtStatement)
}

// isFromDifferentLine reports whether two failures with the same signature are known to refer to different code.
func (s SourceComparison) isFromDifferentLine(baseline, candidate Failure) bool {
	if !baseline.hasExactLocation() || !candidate.hasExactLocation() {
		return false
	}
	// An error in a modified header is identified by the line that instantiates its template.
	for _, pair := range [][2][]location{
		{baseline.locations, candidate.locations}, {baseline.instantiations, candidate.instantiations},
	} {
		a, b := s.filterUnchanged(pair[0]), s.filterUnchanged(pair[1])
		if len(a) > 0 && len(b) > 0 {
			allKnown := len(a) == len(pair[0]) && len(b) == len(pair[1]) && max(len(a), len(b)) < probe.MaxLocations
			return allKnown && !hasMatchingPair(a, b, mayBeSameLine)
		}
	}
	// Without comparable lines, both the message and the quoted code must differ.
	return len(baseline.locations) == 1 && len(candidate.locations) == 1 &&
		baseline.Problem.SourceLine != "" && candidate.Problem.SourceLine != "" &&
		baseline.Problem.SourceLine != candidate.Problem.SourceLine && baseline.Problem.Message != candidate.Problem.Message
}

// mayBeSameLine reports whether a and b may be the same line. Line numbers in two copies of one header are not
// comparable.
func mayBeSameLine(a, b location) bool {
	return a.file == b.file && a.line == b.line || a.file != b.file && path.Base(a.file) == path.Base(b.file)
}

// isReworded reports whether two failures with different signatures refer to the same code.
func (s SourceComparison) isReworded(baseline, candidate Failure) bool {
	// An undeclared name masks any error in its use.
	if !baseline.hasExactLocation() || !candidate.hasExactLocation() || baseline.Stage != candidate.Stage ||
		!mayMatch(baseline, candidate) ||
		signature.IsUndeclaredName(candidate.Problem.Message) && !isSameUndeclaredName(baseline, candidate) {
		return false
	}
	a, b := s.filterUnchanged(baseline.locations), s.filterUnchanged(candidate.locations)
	if len(a) > 0 && len(b) > 0 {
		return hasMatchingPair(a, b, func(a, b location) bool { return a == b })
	}
	// For a modified file, the quoted line must be identical and the messages may differ only in names.
	return baseline.Problem.SourceLine != "" && baseline.Problem.SourceLine == candidate.Problem.SourceLine &&
		signature.ComputeWithoutNames(baseline.Problem.Message) == signature.ComputeWithoutNames(candidate.Problem.Message) &&
		!s.isFromDifferentLine(baseline, candidate)
}

// mayMatch is a fast filter that skips the full comparison for most pairs in a build with hundreds of errors.
func mayMatch(baseline, candidate Failure) bool {
	return baseline.Problem.SourceLine == candidate.Problem.SourceLine ||
		hasMatchingPair(baseline.locations, candidate.locations, func(a, b location) bool { return a.line == b.line })
}

// isSameUndeclaredName reports whether baseline is about the same undeclared name as candidate.
func isSameUndeclaredName(baseline, candidate Failure) bool {
	_, name, _ := strings.Cut(candidate.Problem.Message, "'")
	name, _, _ = strings.Cut(name, "'")
	_, baselineName, _ := strings.Cut(baseline.Problem.Message, "'")
	return signature.IsUndeclaredName(baseline.Problem.Message) && strings.HasPrefix(baselineName, name+"'")
}

// filterUnchanged returns the locations in files that are identical to those of the baseline.
func (s SourceComparison) filterUnchanged(locations []location) []location {
	if s.Resolve == nil {
		return locations
	}
	var unchangedLocations []location
	for _, p := range locations {
		if name, isUnchanged := s.Resolve(p.file); isUnchanged {
			unchangedLocations = append(unchangedLocations, location{name, p.line, p.column})
		}
	}
	return unchangedLocations
}

func hasMatchingPair(a, b []location, isMatch func(a, b location) bool) bool {
	return slices.ContainsFunc(a, func(x location) bool {
		return slices.ContainsFunc(b, func(y location) bool { return isMatch(x, y) })
	})
}
