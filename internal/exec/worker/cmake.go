package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/base/lines"
	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/exec/wrapper"
	"github.com/rbisect/rbisect/internal/input/cmake"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
)

// A cmakeRunner runs the CMake steps of an execution in a persistent build directory.
type cmakeRunner struct {
	*workspace
	execution *execution
	dirs      *buildDirManager
}

// runStep runs a Configure or Build step, and adds its result and its jobs to the outcome.
func (r *cmakeRunner) runStep(ctx context.Context, step probe.Step) (result probe.StepResult, err error) {
	var records []wrapper.Record
	switch {
	case step.Role == probe.Configure:
		result, err = r.runConfigure(ctx, step)
	case r.dirs.current == nil || r.dirs.current.configuration.rules == nil:
		return result, errors.New("a build step has no configured build directory")
	default:
		result, records, err = r.buildConfigured(ctx, step)
	}
	if err == nil {
		r.execution.addStep(step, result, records)
	}
	return result, err
}

// runInBuildDir runs one command of step, and records its effects on the build directory.
func (r *cmakeRunner) runInBuildDir(ctx context.Context, step probe.Step) (commandResult, error) {
	run, err := r.execution.runCommand(ctx, step)
	dir, status := r.dirs.current, run.result.Status
	dir.wasInterrupted = dir.wasInterrupted || err != nil || status.TimedOut || status.Signal != ""
	dir.fileUsage.add(run.fileUsage)
	dir.isUnreliable = dir.isUnreliable || r.execution.wasDenied || errors.Is(err, errRetry)
	return run, errors.Join(err, r.dirs.cacheJobs(run.records))
}

// runConfigure runs CMake, unless no file that it read has changed since it last ran in the directory.
func (r *cmakeRunner) runConfigure(ctx context.Context, step probe.Step) (probe.StepResult, error) {
	if err := errors.Join(r.dirs.closeBuildDir(), r.dirs.openBuildDir(step), r.linkBuildDir(step)); err != nil {
		return probe.StepResult{}, err
	}
	c := &r.dirs.current.configuration
	if r.execution.outcome.Untestable != "" {
		return probe.StepResult{Role: step.Role}, nil
	}
	if c.isStale || !slices.Equal(c.args, step.Args) {
		if err := r.runCMake(ctx, step); err != nil {
			return probe.StepResult{}, err
		}
	} else {
		r.execution.outcome.UsedToolchain, c.result.Elapsed = true, 0
	}
	r.execution.fileUsage.add(c.fileUsage)
	result := c.result
	if step.CMake.MayFail && result.Status.Exit != 0 {
		result.Status = proc.Status{}
	}
	if c.rules == nil || r.execution.wasDenied {
		return result, nil
	}
	for _, target := range step.CMake.Targets {
		if !c.rules.HasTarget(target) {
			r.execution.outcome.Untestable = fmt.Sprintf("the project has no target %q", target)
		}
	}
	var list strings.Builder
	for _, object := range c.rules.ListObjects(step.CMake.Targets) {
		list.WriteString(object.Path + "\n")
	}
	return result, r.writeFile(r.placeholders.expandText(probe.ObjectsFile), list.String())
}

func (r *cmakeRunner) linkBuildDir(step probe.Step) error {
	linkPath := r.placeholders.expandText(step.CMake.LinkAs)
	if linkPath == "" {
		return nil
	} else if _, isPrivate := r.view.resolvePrivate(linkPath); !isPrivate || slices.Contains(r.view.overlays, linkPath) {
		r.execution.outcome.Untestable = "the build directory " + step.CMake.LinkAs +
			" is too far from the project to be replaced"
		return nil
	}
	file, err := r.replaceFile(linkPath)
	if err != nil {
		return err
	}
	return os.Symlink(r.buildPath(), file)
}

func (r *cmakeRunner) runCMake(ctx context.Context, step probe.Step) error {
	c, cacheFile := &r.dirs.current.configuration, filepath.Join(r.buildPath(), cmake.CacheFile)
	// Otherwise an option would keep its value from another probe, and a feature check its result from another commit.
	if isRegular(cacheFile) && files.RealPath(cacheFile) == cacheFile {
		text, err := os.ReadFile(cacheFile)
		if err := errors.Join(err, r.writeFile(cacheFile, cmake.FilterCompilerEntries(string(text)))); err != nil {
			return err
		}
	}
	args, previousUsage := step.Args, c.fileUsage
	step.Args = append(slices.Clone(args), "-DCMAKE_SUPPRESS_REGENERATION=ON")
	c.isStale = true
	run, err := r.runInBuildDir(ctx, step)
	if err != nil {
		return err
	}
	hadCompilers := c.args != nil
	*c = configuration{fileUsage: run.fileUsage, result: run.result, isStale: run.result.Status.TimedOut}
	// The directory is not reused if CMake failed before it identified the compilers.
	if run.result.Status.OK() || hadCompilers || strings.Contains(run.result.Output, "compile features - done") {
		c.args = args
	}
	if run.result.Status.OK() {
		if c.rules, err = cmake.ReadRules(privateFiles{r.buildPath()}); err != nil {
			return fmt.Errorf("CMake wrote no rules for Make or Ninja: %w", err)
		}
	}
	return r.removeObsoleteSources(previousUsage)
}

// removeObsoleteSources removes the sources and headers that an earlier configuration or its build generated, and that
// the current configuration did not. Such a file could mask one that is now missing.
func (r *cmakeRunner) removeObsoleteSources(previousUsage usage) (err error) {
	if previousUsage.paths == nil {
		return nil
	}
	for file := range r.dirs.current.fileUsage.paths {
		_, isCurrent := r.dirs.current.configuration.fileUsage.paths[file]
		isGenerated := files.ContainsPath(r.buildPath(), file) && !strings.Contains(file, "/CMakeFiles/")
		if _, wasCMakeOutput := previousUsage.paths[file]; isGenerated && !isCurrent && project.IsBuildInput(file) &&
			(wasCMakeOutput || !strings.Contains(file, "/_deps/")) && isRegular(file) {
			err = errors.Join(err, r.removePrivate(file))
		}
	}
	return err
}

// buildConfigured runs a Build step. It returns the jobs that ran, and those whose outputs were up to date.
func (r *cmakeRunner) buildConfigured(
	ctx context.Context, step probe.Step,
) (probe.StepResult, []wrapper.Record, error) {
	var all []commandResult
	var err error
	objects := r.selectObjects(*step.CMake)
	switch {
	case step.CMake.Search:
		all, objects, err = r.searchObjects(ctx, step, objects)
	case len(step.CMake.Objects) == 0:
		step.Env = append(slices.Clone(step.Env), fmt.Sprint("CMAKE_BUILD_PARALLEL_LEVEL=", r.computeParallelism()))
		all = make([]commandResult, 1)
		all[0], err = r.runInBuildDir(ctx, step)
	case len(objects) > 0:
		all = make([]commandResult, 1)
		all[0], err = r.buildObjects(ctx, step, objects)
	}
	mergedResult := r.mergeResults(step, all)
	r.execution.fileUsage.add(mergedResult.fileUsage)
	if mergedResult.result.Status.OK() {
		mergedResult.records = r.appendCachedJobs(mergedResult.records, objects, len(step.CMake.Objects) == 0 &&
			!step.CMake.Search)
	}
	// Parallel jobs start in a nondeterministic order, which would change the numbering of failures.
	slices.SortStableFunc(mergedResult.records, func(a, b wrapper.Record) int {
		return cmp.Or(cmp.Compare(getBuildPhase(a), getBuildPhase(b)), cmp.Compare(a.Product, b.Product))
	})
	return mergedResult.result, mergedResult.records, err
}

// selectObjects returns the objects of the current configuration that step must build.
func (r *cmakeRunner) selectObjects(step probe.CMakeStep) []string {
	var all []string
	exists := set{}
	for _, object := range r.dirs.current.configuration.rules.ListObjects(step.Targets) {
		all, exists[object.Path] = append(all, object.Path), true
	}
	if len(step.Objects) == 0 {
		return all
	}
	requestedObjects := slices.DeleteFunc(slices.Clone(step.Objects), func(object string) bool { return !exists[object] })
	if step.Search || len(requestedObjects) == len(step.Objects) {
		return requestedObjects
	}
	baseline, _ := os.ReadFile(r.placeholders.expandText(probe.BaselineObjectsFile))
	return cmake.FindCorrespondingObjects(step.Objects, strings.Split(string(baseline), "\n"), all)
}

// computeParallelism returns the number of compilers that a step may run concurrently, given the other busy workers.
func (r *cmakeRunner) computeParallelism() int {
	return max(1, r.config.Jobs/max(1, int(r.config.busyCount.Load())))
}

func (r *cmakeRunner) buildObjects(ctx context.Context, step probe.Step, objects []string) (commandResult, error) {
	build := cmake.BuildRequest{
		Objects: objects, Jobs: r.computeParallelism(), RulesFile: filepath.Join(r.view.scratchDir, "objects.rules"),
	}
	for ; ; build.WithLibraries = true {
		args, rules := r.dirs.current.configuration.rules.GenerateCommand(build)
		if err := r.writeFile(build.RulesFile, rules); err != nil {
			return commandResult{}, err
		}
		step.Args, step.Dir = args, probe.BuildDir
		run, err := r.runInBuildDir(ctx, step)
		compilerFailed := slices.ContainsFunc(run.records, func(job wrapper.Record) bool { return !job.Status.OK() })
		// A code generator that fails may need one of the omitted libraries.
		if err != nil || run.result.Status.Exit == 0 || run.result.Status.TimedOut || compilerFailed || build.WithLibraries {
			return run, err
		}
	}
}

// objectSearchTimeout is how long searchObjects continues after the first failure, and the target duration of a batch.
const objectSearchTimeout = 10 * time.Second

// searchObjects builds objects in batches until objectSearchTimeout after the first failure. attemptedObjects lists the
// objects that it attempted to build.
func (r *cmakeRunner) searchObjects(
	ctx context.Context, step probe.Step, objects []string,
) (all []commandResult, attemptedObjects []string, err error) {
	var failedAt time.Time
	isTimedOut := func() bool { return !failedAt.IsZero() && time.Since(failedAt) >= objectSearchTimeout }
	for size := r.config.Jobs; len(attemptedObjects) < len(objects) && !isTimedOut(); {
		batch := objects[len(attemptedObjects):min(len(objects), len(attemptedObjects)+size)]
		run, err := r.buildObjects(ctx, step, batch)
		all, attemptedObjects = append(all, run), append(attemptedObjects, batch...)
		if err != nil || run.result.Status.TimedOut || r.execution.wasDenied {
			return all, attemptedObjects, err
		}
		isFast := run.result.Elapsed < objectSearchTimeout/2
		if !run.result.Status.OK() && failedAt.IsZero() {
			failedAt = time.Now().Add(-run.result.Elapsed)
		}
		if isFast || failedAt.IsZero() && size < 4*r.config.Jobs {
			size *= 2
		}
	}
	return all, attemptedObjects, nil
}

// mergeResults combines the results of the commands of step. The status is that of the first failure, or of a timeout.
func (r *cmakeRunner) mergeResults(step probe.Step, all []commandResult) commandResult {
	mergedResult := commandResult{result: probe.StepResult{Role: step.Role, Timeout: r.computeTimeout(step)}}
	var output lines.Excerpt
	for _, run := range all {
		if mergedResult.result.Status.OK() || run.result.Status.TimedOut {
			mergedResult.result.Status = run.result.Status
		}
		for line := range strings.Lines(run.result.Output) {
			output.Add([]byte(strings.TrimSuffix(line, "\n")))
		}
		mergedResult.result.Elapsed += run.result.Elapsed
		mergedResult.result.Matches = append(mergedResult.result.Matches, run.result.Matches...)
		mergedResult.records = append(mergedResult.records, run.records...)
		mergedResult.fileUsage.add(run.fileUsage)
	}
	mergedResult.result.Output = output.String()
	return mergedResult
}

// appendCachedJobs appends to records the up-to-date jobs that a successful step skipped: those for objects and, if
// withLinks is true, the link jobs.
func (r *cmakeRunner) appendCachedJobs(records []wrapper.Record, objects []string, withLinks bool) []wrapper.Record {
	requestedObjects := set{}
	for _, object := range objects {
		requestedObjects[filepath.Join(r.buildPath(), object)] = true
	}
	cachedJobs := maps.Clone(r.dirs.current.jobs)
	for _, record := range slices.Concat(r.execution.records, records) {
		delete(cachedJobs, record.Product)
	}
	for output, job := range cachedJobs {
		if requestedObjects[output] || withLinks && family.ParseJobCommand(job.Job).RunsLinker() {
			records = append(records, job.Record)
		}
	}
	return records
}

// getBuildPhase orders compile jobs before link jobs.
func getBuildPhase(record wrapper.Record) int {
	if family.ParseJobCommand(record.Job).RunsLinker() {
		return 1
	}
	return 0
}
