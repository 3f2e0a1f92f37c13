package baseline

import (
	"slices"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/internal/verdict"
)

// A FailureFilter selects the failure that a bug report describes. Without one, an old release's failure to parse the
// input could be mistaken for the reported bug.
type FailureFilter interface {
	// Matches reports whether failure, which occurs with t, is the reported one.
	Matches(t toolchain.Toolchain, failure verdict.Failure) bool
	// RecordPass records that the build with t completed with no failure.
	RecordPass(t toolchain.Toolchain)
}

// applyFilter discards the candidate's failures, and returns an error that describes them, if the filter matches none.
func (f *finder) applyFilter() *verdict.SetupError {
	filter := f.options.Filter
	switch {
	case filter == nil:
		return nil
	case len(f.Failures) == 0:
		filter.RecordPass(f.Toolchain)
		return nil
	case slices.ContainsFunc(f.Failures,
		func(failure verdict.Failure) bool { return filter.Matches(f.Toolchain, failure) }):
		return nil
	}
	message := english.TruncateText(f.Failures[0].Problem.Message, 160)
	f.Failures = nil
	return &verdict.SetupError{Reason: "it fails in another way than the issue reports: " + message}
}
