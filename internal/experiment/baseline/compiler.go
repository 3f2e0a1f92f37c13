package baseline

import (
	"context"

	compileraxis "github.com/rbisect/rbisect/internal/axes/compiler"
	"github.com/rbisect/rbisect/internal/experiment/releases"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// buildBadCompiler builds the compiler at its bad commit. A build with the first of candidates determines the tools and
// targets that it needs, and that release supplies the remaining programs.
func (c *candidate) buildBadCompiler(ctx context.Context, candidates releases.Candidates) (toolchain.Toolchain, error) {
	w, source := c.workspace, c.workspace.Compilers
	for c.Toolchain = range w.Releases.IterateBaselines(ctx, candidates) {
		break
	}
	if err := c.inferCMakeOptions(ctx); err != nil {
		return toolchain.Toolchain{}, err
	}
	r := c.newRunner()
	outcome, err := r.ExecuteProbe(ctx, r.Planner().PlanBaseline(), probe.Blocking)
	if err != nil {
		return toolchain.Toolchain{}, err
	}
	c.CompilerPlan = r.PlanCompilerBuild(outcome.Jobs)
	// The failure is not known yet, and may be an assertion. Assertions would distort a time measurement.
	c.CompilerPlan.Needs.Assertions = w.Metric.Name == "" || !w.Metric.IsNoisy()
	if source.Good != "" {
		commits, _ := source.Repo.Between(source.Good, source.Bad) // an error only affects the time estimate
		source.SetRemainingBuilds(compileraxis.EstimateBuildCount(len(commits)) + 1)
	}
	return c.CompilerPlan.Toolchain(ctx, source.Bad)
}
