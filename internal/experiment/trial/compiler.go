package trial

import (
	"path"
	"runtime"
	"slices"
	"strings"

	compileraxis "github.com/rbisect/rbisect/internal/axes/compiler"
	"github.com/rbisect/rbisect/internal/experiment/compilers"
	"github.com/rbisect/rbisect/internal/probe"
)

// PlanCompilerBuild returns how to build a compiler that can run jobs. It enables assertions only if the baseline's
// compiler was built from source with them.
func (r *Runner) PlanCompilerBuild(jobs []probe.Job) compilers.Plan {
	w, baseline := r.workspace, &r.planner.baseline
	release := baseline.Toolchain
	if release.Built != "" {
		return baseline.CompilerPlan
	}
	plan, edits := compilers.Plan{Source: w.Compilers, Release: release}, r.planner.PlanBaseline().Edits
	programs := slices.Clone(baseline.Recipe.Compilers.Tools)
	var targetText strings.Builder // all text that may name a target
	for _, job := range jobs {
		programs = append(programs, release.ResolveCompiler(job.Name, edits))
		targetText.WriteString(" " + job.Name + " " + strings.Join(job.Args, " "))
		for _, process := range job.Processes {
			targetText.WriteString(" " + process.Target)
			plan.NeedsLinker = plan.NeedsLinker || process.IsLinker() && process.GeneratesCode
		}
	}
	for _, file := range w.Project.Repro(w.Project.Digest) {
		if path.Ext(file.Name) == ".ll" {
			targetText.WriteString("\n" + string(file.Data))
		}
	}
	plan.Needs.Tools = compilers.ListRequiredTools(programs, release)
	plan.Needs.Targets = compileraxis.FindTargets(targetText.String())
	if len(plan.Needs.Targets) == 0 || plan.BuildsClang() { // HIP has host code too
		plan.Needs.Targets = append(plan.Needs.Targets, compileraxis.LookupTarget(runtime.GOARCH))
		plan.Needs.Targets = slices.Compact(slices.Sorted(slices.Values(plan.Needs.Targets)))
	}
	return plan
}
