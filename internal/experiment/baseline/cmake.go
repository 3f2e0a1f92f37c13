package baseline

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/input/cmake"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/plugins"
)

// inferCMakeOptions sets the recipe's options to those that the user's build directory was configured with. Package
// cmake describes the method.
func (c *candidate) inferCMakeOptions(ctx context.Context) error {
	const traceFile, cacheFile = probe.ScratchDir + "/declarations", probe.BuildDir + "/" + cmake.CacheFile
	settings := c.workspace.CMake
	if settings.Directory == nil || settings.IgnoreDirectoryOptions || c.hasUserOptions || !c.Recipe.IsProject {
		return nil
	}
	newConfigureStep := func(entries []cmake.Entry) probe.Step {
		step := c.Recipe.ApplyOptions(settings.FormatOptions(entries))[0]
		step.CMake = &probe.CMakeStep{MayFail: true}
		return step
	}
	r, userCache := c.newRunner(), settings.Directory.Cache
	traceStep := newConfigureStep(userCache.ListSettableEntries())
	// The step exits with a nonzero status intentionally, because a worker must not reuse a build directory that has
	// these options.
	filter := `"$@" 3>&1 >/dev/null 2>&1 | grep -E ` + shell.QuoteToken(cmake.DeclarationPattern) + ` >"$0"; false`
	traceStep.Args = slices.Concat([]string{"sh", "-c", filter, traceFile}, traceStep.Args,
		[]string{"--trace-expand", "--trace-format=json-v1", "--trace-redirect=/dev/fd/3"})
	outcome, trace, err := readStepOutput(ctx, r, traceStep, traceFile)
	if err != nil {
		return err
	}
	guessedEntries := userCache.GuessUserEntries(cmake.ParseDeclarations(trace))
	checkStep := newConfigureStep(guessedEntries)
	checkStep.Offline = !outcome.UsedNetwork
	_, cache, err := readStepOutput(ctx, r, checkStep, cacheFile)
	c.Recipe.Options, c.hasUserOptions = settings.FormatOptions(userCache.FindUserEntries(guessedEntries,
		cmake.ParseCache(cache))), true
	return err
}

// readStepOutput runs step instead of the baseline's steps. It returns the text of the file at path, or "" if the step
// did not write it.
func readStepOutput(
	ctx context.Context, r *trial.Runner, step probe.Step, path string,
) (*probe.Outcome, string, error) {
	p := r.Planner().PlanBaseline()
	p.Steps, p.Capture, p.Outputs = []probe.Step{step}, probe.CaptureOptions{}, []string{path}
	outcome, err := r.ExecuteProbe(ctx, p, probe.Blocking)
	if err != nil {
		return nil, "", err
	}
	var text []byte
	if artifact, exists := outcome.FindArtifact(path); exists {
		text, err = r.Workspace().Executor.ReadArtifact(artifact)
	}
	return outcome, string(text), err
}

// restrictToFailingObjects sets FailingObjects, if building only those objects shows all of the candidate's failures.
func (c *candidate) restrictToFailingObjects(ctx context.Context) error {
	objectList, isListed := c.Outcome.FindArtifact(probe.ObjectsFile)
	if !isListed || !c.newRunner().Policy().FailingObjectsOnly {
		return nil
	}
	text, err := c.workspace.Executor.ReadArtifact(objectList)
	allObjects := strings.Split(strings.TrimSpace(string(text)), "\n")
	paths := selectFailingObjects(c.Failures, c.Outcome, allObjects)
	if err != nil || len(paths) == 0 {
		return err
	}
	objectList.Path = probe.BaselineObjectsFile
	restrictedBaseline := c.Baseline
	restrictedBaseline.FailingObjects = trial.FailingObjects{Paths: paths, List: objectList}
	r := c.root.WithBaseline(restrictedBaseline)
	build, err := r.Build(ctx, r.Planner().PlanBaseline())
	isAbsent := func(failure verdict.Failure) bool {
		_, isPresent := verdict.FailureMatcher{Failure: failure}.FindFailure(build)
		// One sample of a noisy metric may be within the threshold.
		hasNoisySample := failure.Kind == plugins.KindMetric && c.Metric.IsNoisy() && len(build.Measurement.Samples) > 0
		return !isPresent && !hasNoisySample
	}
	if err != nil || slices.ContainsFunc(c.Failures, isAbsent) {
		return err
	}
	build.SampledEstimate = c.SampledEstimate
	restrictedBaseline.Build = r.AnalyzeRecord(build.BuildRecord, c.Metric)
	c.Baseline = restrictedBaseline
	if len(paths) < len(allObjects) {
		c.workspace.Log.AddNote(fmt.Sprintf(
			"After the first build, rbisect built only %s. With --no-shortcuts, it builds everything each time.",
			english.TruncateText(english.JoinAnd(paths), 300)))
	}
	return nil
}

// maxObjectsPerFailure limits the objects that are built for one failure. An error in a header can occur in hundreds of
// objects.
const maxObjectsPerFailure = 3

// selectFailingObjects returns up to maxObjectsPerFailure objects for each of failures. It returns nil if a failure
// does not occur in the compilation of one of allObjects.
func selectFailingObjects(failures []verdict.Failure, outcome *probe.Outcome, allObjects []string) []string {
	var paths []string
	for _, failure := range failures {
		jobs := failure.FindJobs(outcome)
		if len(jobs) == 0 || failure.Missing {
			return nil
		}
		for _, job := range jobs[:min(len(jobs), maxObjectsPerFailure)] {
			object := strings.TrimPrefix(job.Product, probe.BuildDir+"/")
			if !slices.Contains(allObjects, object) {
				return nil
			}
			paths = append(paths, object)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(paths)))
}
