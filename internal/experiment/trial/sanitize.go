package trial

import (
	"context"
	"regexp"
	"slices"

	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/plugins"
)

// SanitizerReportPattern matches a sanitizer's report. It excludes a plain SEGV, because old sanitizer runtimes crash
// with one on kernels that use more address randomization bits than they support.
const SanitizerReportPattern = `runtime error: |ERROR: AddressSanitizer: [a-z]`

var addressPattern = regexp.MustCompile(`==\d+==ERROR: |( on (unknown )?address)? 0x[0-9a-f]+( at pc .*)?`)

// RunSanitizers runs the program under UBSan and ASan, and returns their first report or plugins.SanitizersClean.
// It returns "" if no installed toolchain can build and run the program with them.
func (r *Runner) RunSanitizers(ctx context.Context) (string, error) {
	baseline := r.planner.baseline.Toolchain
	otherToolchains := toolchain.RemoveDuplicates(r.workspace.Releases.Toolchains.ListFamily(baseline.Family), baseline)
	slices.Reverse(otherToolchains)
	otherToolchains = slices.DeleteFunc(otherToolchains,
		func(t toolchain.Toolchain) bool { return t.Name == baseline.Name })
	for _, t := range slices.Insert(otherToolchains, 0, baseline) {
		p := r.planner.PlanChange(NewSanitizerChange(t.Name))
		p.Capture = probe.CaptureOptions{Output: []string{SanitizerReportPattern}}
		outcome, err := r.ExecuteProbe(ctx, p, probe.Blocking)
		if err != nil {
			return "", err
		}
		run, hasRun := outcome.Step(probe.Run)
		if len(run.Matches) > 0 {
			return r.ExpandPlaceholders(addressPattern.ReplaceAllString(run.Matches[0].Line, "")), nil
		}
		if hasRun && run.Status.OK() {
			return plugins.SanitizersClean, nil
		}
	}
	return "", nil
}

// NewSanitizerChange returns the change that builds with UBSan and ASan. It uses -O0, because the optimizer may remove
// the invalid access.
func NewSanitizerChange(toolchainName string) plugins.Change {
	return plugins.Change{
		Toolchain: toolchainName, Level: "O0", AddFlags: []string{"-g", "-fsanitize=undefined,address"},
		Env: []string{"ASAN_OPTIONS=detect_leaks=0:symbolize=0:handle_segv=0"},
	}
}
