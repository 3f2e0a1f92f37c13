package baseline

import (
	"context"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/verdict"
)

// extendRecipe adds the steps whose absence caused one of the candidate's failures. It reports whether it changed the
// recipe.
func (c *candidate) extendRecipe(ctx context.Context) (isExtended bool, err error) {
	for _, failure := range c.Failures {
		header := family.FindMissingHeader(failure.Problem)
		if header != "" && c.removeObjectSearchSteps() {
			return true, nil
		}
		if template := findHeaderTemplate(c.newRunner(), header); template != "" {
			if isExtended, err := c.addHeaderGeneration(ctx, header, template); isExtended || err != nil {
				return isExtended, err
			}
		}
	}
	isUndefinedSymbol := func(failure verdict.Failure) bool {
		return failure.Stage == probe.StageLink && strings.HasPrefix(failure.Problem.Message, "undefined")
	}
	if c.workspace.Settings.Prepare == "" && slices.ContainsFunc(c.Failures, isUndefinedSymbol) {
		c.Recipe, isExtended = c.Recipe.AddLibraryLinkSteps()
	}
	return isExtended, nil
}

// removeObjectSearchSteps makes a CMake project build in its dependency order instead of object by object, because a
// header may be missing only for an undeclared dependency on its generator. It reports whether it removed a step.
func (c *candidate) removeObjectSearchSteps() (isRemoved bool) {
	stepCount := len(c.Recipe.Steps)
	c.Recipe.Steps = slices.DeleteFunc(slices.Clone(c.Recipe.Steps), func(step probe.Step) bool {
		return step.CMake != nil && step.CMake.Search
	})
	return len(c.Recipe.Steps) < stepCount
}

// addHeaderGeneration makes the recipe configure the library first, if the library's CMake generates header from
// template. It reports whether it changed the recipe.
func (c *candidate) addHeaderGeneration(ctx context.Context, header, template string) (isExtended bool, err error) {
	extendedRecipe, canConfigure := c.Recipe.AddLibraryConfigureStep(template)
	if !canConfigure {
		return false, nil
	}
	findStep := probe.Step{Role: probe.Tool, Dir: probe.ReproDir, Args: []string{
		"find", probe.BuildDir, probe.LibraryDir, "-path", "*/" + path.Clean(header),
	}}
	r := c.newRunner()
	p := r.Planner().PlanBaseline()
	p.Steps, p.Capture = []probe.Step{
		extendedRecipe.ApplyOptions(extendedRecipe.Options)[0], findStep,
	}, probe.CaptureOptions{}
	outcome, err := r.ExecuteProbe(ctx, p, probe.Blocking)
	if err != nil {
		return false, err
	}
	findResult, _ := outcome.Step(probe.Tool)
	file, _, _ := strings.Cut(findResult.Output, "\n")
	dir, isGenerated := strings.CutSuffix(file, "/"+path.Clean(header))
	if !isGenerated || slices.Contains(c.generatedHeaderDirs, dir) {
		return false, nil
	}
	c.generatedHeaderDirs = append(slices.Clip(c.generatedHeaderDirs), dir)
	extendedRecipe.Env = []string{"CPATH=" + strings.Join(c.generatedHeaderDirs, ":")}
	if userPath := os.Getenv("CPATH"); userPath != "" {
		extendedRecipe.Env[0] += ":" + userPath
	}
	c.Recipe = extendedRecipe
	c.workspace.Log.AddNote("The library's own CMake generates " + header + " at each revision.")
	return true, nil
}
