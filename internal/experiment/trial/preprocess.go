package trial

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/plugins"
)

// HashPreprocessedSource returns a hash of the source that the failure's front ends parse at level and for arch. It
// returns "" if equal sources would not imply equal verdicts, or if the build is too fast for this to save time.
func (c *Case) HashPreprocessedSource(ctx context.Context, level, arch string) (string, error) {
	const outputFile = probe.ScratchDir + "/preprocessed"
	r, commands := c.runner, c.ListCommands()
	if c.Stage != probe.StageFrontEnd || c.Kind != plugins.KindError || !c.hasStandaloneJobs() || len(commands) != 1 ||
		!r.Policy().ReuseFrontEnd || !r.Baseline().IsSlow() {
		return "", nil
	}
	preprocessor, canPreprocess := commands[0].(compiler.Preprocessor)
	if !canPreprocess {
		return "", nil
	}
	var flags []string
	// A follow-on error that is absent for some GPU is a separate failure, which only a build can show.
	for _, failure := range c.Group() {
		if flags = preprocessor.BuildPreprocessFlags(failure.Problem, outputFile, probe.MirrorDir); flags == nil {
			return "", nil
		}
	}
	p := r.planner.PlanChange(plugins.Change{Level: level, Arch: arch, AddFlags: flags})
	p = replaceStepsWithJobs(ExcludeLibraryFromEdits(p), c.ListJobs())
	p.Capture, p.Outputs = probe.CaptureOptions{}, []string{outputFile}
	outcome, err := r.ExecuteProbe(ctx, p, probe.Immediate)
	if err != nil {
		return "", err
	}
	source, isWritten := outcome.FindArtifact(outputFile)
	if !isWritten || len(outcome.Jobs) != 1 || outcome.Jobs[0].HasFailed() {
		return "", nil
	}
	hash := sha256.New()
	err = r.workspace.Executor.ReadLines(source, func(line []byte) {
		// The only remaining comments are those in which the driver names each target.
		if !bytes.HasPrefix(line, []byte("//")) {
			_, _ = fmt.Fprintf(hash, "%s\n", line)
		}
	})
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}
