package cluster

import (
	"os"
	"slices"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/exec/sandbox"
	"github.com/rbisect/rbisect/internal/probe"
)

// splitByFingerprint partitions paths into the files that the system and toolchain fingerprints cover, and the others.
// It omits directories from otherPaths.
func (inv *inventory) splitByFingerprint(paths []string) (fingerprintedPaths, otherPaths []string) {
	for _, path := range paths {
		containsPath := func(dir string) bool { return files.ContainsPath(dir, path) }
		if sandbox.IsSystemPath(path) || containsPath("/etc") || slices.ContainsFunc(inv.toolchainPaths, containsPath) {
			fingerprintedPaths = append(fingerprintedPaths, path)
		} else if info, err := os.Stat(path); err != nil || !info.IsDir() {
			otherPaths = append(otherPaths, path)
		}
	}
	return fingerprintedPaths, otherPaths
}

// mayLackDependency reports whether outcome may be caused by a missing tool, header or library. That dependency could
// be installed in a location that no fingerprint covers, or before the next inventory refresh.
func mayLackDependency(outcome *probe.Outcome) bool {
	isMissingDependency := func(p probe.Problem) bool {
		return p.IsSetUp() || p.Stage == probe.StageLink && !p.Crash || family.FindMissingHeader(p) != ""
	}
	jobFailed := false
	for _, job := range outcome.Jobs {
		jobFailed = jobFailed || job.HasFailed()
		if slices.ContainsFunc(job.Problems(), isMissingDependency) {
			return true
		}
	}
	return outcome.Untestable != "" || slices.ContainsFunc(outcome.Steps, func(step probe.StepResult) bool {
		const cannotExecute, notFound = 126, 127
		isVerdict := step.Role == probe.Run || step.Role == probe.Script || jobFailed || step.Status.TimedOut
		exitCode := step.Status.Exit
		return exitCode == cannotExecute || exitCode == notFound || !step.Status.OK() && !isVerdict
	})
}
