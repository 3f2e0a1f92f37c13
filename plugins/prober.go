package plugins

import (
	"context"

	"github.com/sourcegraph/conc/pool"
)

// A Prober builds the repro with a change, and classifies the outcome for one failure. It is safe for concurrent use.
type Prober interface {
	Try(ctx context.Context, change Change) (Trial, error)
}

// A Trial is the result of one change.
type Trial struct {
	Verdict Verdict `wire:"verdict"`
	Reason  string  `wire:"reason"`  // for Other and Untestable, the cause
	Command string  `wire:"command"` // a shell command that repeats the trial

	// NewFailure is a later failure that the baseline does not have. It is set only for Good or for a measured value,
	// and means that the change is not a workaround.
	NewFailure string `wire:"new_failure"`
	// Build identifies the build. It is equal for trials that share one, such as commits that differ only in files that
	// the build does not read.
	Build string `wire:"build"`
	// Partial is true if some processes of a compiler command were skipped. Good does not cover those processes.
	Partial bool `wire:"partial"`
	// LastPass is the last pass that the process of Change.Limit ran. It has no Role and no Total.
	LastPass Pass `wire:"last_pass"`
	// Measured is the value of the failure's metric, if the build produced one.
	Measured *Measurement `wire:"measured"`
}

// Works reports whether the change is a workaround: it removes the failure and causes no new one.
func (t Trial) Works() bool { return t.Verdict == Good && t.NewFailure == "" && !t.Partial }

// TryAll tries changes concurrently, and returns their trials in the same order.
func TryAll(ctx context.Context, prober Prober, changes ...Change) ([]Trial, error) {
	trials := make([]Trial, len(changes))
	group := pool.New().WithErrors().WithFirstError()
	for i, change := range changes {
		group.Go(func() (err error) {
			trials[i], err = prober.Try(ctx, change)
			return err
		})
	}
	err := group.Wait()
	return trials, err
}
