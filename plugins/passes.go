package plugins

import (
	"context"

	"github.com/rbisect/rbisect/internal/base/sealed"
)

// Passes lets an axis limit the passes that a compiler runs, through Change.Limit, and inspect their effects.
type Passes struct {
	PassInspector
	// Isolated is true if the failure occurs in a single compiler process that can run without the rest of the build.
	Isolated bool `wire:"isolated"`
	// ByOptions is true if the compiler, like gcc, cannot limit pass runs, so ListProcesses returns nothing. Its
	// optimizations are disabled by the names that ListOptions lists.
	ByOptions bool `wire:"by_options"`
}

// A PassInspector inspects the compiler's passes. Each Change argument sets only Level and Limit.
//
// Only rbisect implements this interface, and later releases may add methods.
type PassInspector interface {
	sealed.Interface

	// ListProcesses lists the processes that run passes in the build at level, or at the baseline level if level is "".
	// For an isolated failure it lists only the failing process, if it exists at that level, followed by the linker that
	// generates its code, if any.
	ListProcesses(ctx context.Context, level string) ([]Process, error)
	// ListOptions lists the optimization options, such as "-ftree-pre", that are enabled at level, or at the baseline
	// level if level is "". The list is empty unless Passes.ByOptions is set.
	ListOptions(ctx context.Context, level string) ([]string, error)
	// ListSwitches lists the ways to disable a single pass, most probable culprit first.
	ListSwitches(ctx context.Context) ([]Switch, error)
	// MeasurePassTimes lists the slowest passes of the failing compile job, in descending order of duration.
	MeasurePassTimes(ctx context.Context) ([]PassTime, error)

	// PrepareShortcuts prepares cheaper variants of a process that may still reproduce the failure, such as a slice of its
	// IR. It returns their names, cheapest first.
	PrepareShortcuts(ctx context.Context, change Change) ([]string, error)
	// MapRunToSource maps the last pass run of a shortcut to its index in the original process, or returns 0.
	MapRunToSource(ctx context.Context, change Change) (int, error)
	// ComputeWeights returns the relative probability that each pass run of a shortcut is the culprit, in the format of
	// a search.Line's weights. It returns nil if all runs are equally probable.
	ComputeWeights(ctx context.Context, change Change) ([]float64, error)

	// Inspect collects evidence. pass is the culprit run at change.Limit; the finding returns it with additional
	// details. If pass is nil, change is ignored and the evidence covers only the failure.
	Inspect(ctx context.Context, change Change, pass *Pass) (Finding, error)
	// FindOrigin finds the unskippable pass in whose output the failure's pattern first appears. If there is none, the
	// finding has only notes.
	FindOrigin(ctx context.Context, change Change) (Finding, error)
	// Sanitize runs the program under UBSan and ASan. It returns their first report, or SanitizersClean, or "" if no
	// installed toolchain can build and run the program with sanitizers.
	Sanitize(ctx context.Context) (string, error)
}

// SanitizersClean is the result of Sanitize if the sanitizers report nothing.
const SanitizersClean = "clean"
