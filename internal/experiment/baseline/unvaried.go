package baseline

import (
	"path"
	"slices"

	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/probe"
)

// ListUnvariedCompilers returns a note for each kind of compiler in b that some or all axes do not vary.
func ListUnvariedCompilers(b trial.Baseline) (notes []string) {
	if b.Outcome == nil {
		return nil
	}
	if i := slices.IndexFunc(b.Outcome.Jobs,
		func(job probe.Job) bool { return !b.Toolchain.IsCompilerProvider(job) }); i >= 0 {
		notes = append(notes, "The build runs "+b.Outcome.Jobs[i].Name+", which is not part of the toolchain. "+
			"That compiler's release was not varied.")
	}
	isNVCC := func(program string) bool { return path.Base(program) == "nvcc" }
	if b.Outcome.UsedNVCC || slices.ContainsFunc(b.Recipe.Compilers.Programs, isNVCC) {
		notes = append(notes, "The build uses nvcc, which was not varied: every trial ran the same nvcc and the same host "+
			"compiler for it, at the build's own level and with the build's own flags.")
	}
	return notes
}
