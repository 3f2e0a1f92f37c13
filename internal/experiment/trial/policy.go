package trial

import (
	"github.com/rbisect/rbisect/internal/metric"
	"github.com/rbisect/rbisect/repro"
)

// A Policy lists the shortcuts that are valid for one baseline. No other code reads the NoShortcuts setting.
type Policy struct {
	// AllowShortcuts is false with --no-shortcuts. It controls the shortcuts that have no other condition, such as
	// terminating a compiler at its first error.
	AllowShortcuts bool
	// FailingObjectsOnly builds only the failing objects of a CMake project.
	FailingObjectsOnly bool
	// FailingProcessesOnly runs only the failing processes of a compiler driver.
	FailingProcessesOnly bool
	// PartialProofs allows FailingProcessesOnly for the trials that confirm a result, and for other toolchains.
	PartialProofs bool
	// ReuseFrontEnd derives verdicts from the preprocessed source or the IR of an earlier build.
	ReuseFrontEnd bool

	// PrefetchAxes starts the first trials of the axes while the baseline is being built.
	PrefetchAxes bool
	// PrefetchRepeat starts the flakiness check while the baseline is being built.
	PrefetchRepeat bool
	// PrefetchCompilers builds the compiler commits that a search may need next.
	PrefetchCompilers bool
	// PrefetchSteps builds the points that a search may need next.
	PrefetchSteps bool
}

func newPolicy(settings repro.Settings, baseline Baseline, verifiesFix bool) Policy {
	isAllowed := !settings.NoShortcuts
	// A flaky failure's builds bypass the cache, and one build does not decide a verdict.
	isRepeatable := isAllowed && !baseline.IsFlaky
	// A noisy metric must be measured on an idle machine.
	mayLoadMachine := isAllowed && !baseline.Metric.IsNoisy()
	runsProgram := settings.Run != "" || settings.Script != ""
	// With any of these settings, the axes' probes depend on the baseline's outcome.
	probesDependOnOutcome := runsProgram || settings.Flaky || settings.Prepare != "" ||
		baseline.Recipe.UsesDefaultOptLevel || baseline.Recipe.IsProject
	return Policy{
		AllowShortcuts: isAllowed,
		// A fix may break another part of the build.
		FailingObjectsOnly: isRepeatable && !verifiesFix && baseline.Metric.Source != metric.Program,
		// A metric covers all processes of a job.
		FailingProcessesOnly: isRepeatable && settings.Metric == "",
		PartialProofs:        !verifiesFix,
		ReuseFrontEnd:        isRepeatable,

		PrefetchAxes:      isAllowed && !verifiesFix && !probesDependOnOutcome,
		PrefetchRepeat:    isAllowed && runsProgram && settings.Metric == "",
		PrefetchCompilers: mayLoadMachine,
		PrefetchSteps:     mayLoadMachine && isRepeatable,
	}
}
