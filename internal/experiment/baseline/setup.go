package baseline

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/internal/verdict/signature"
	"github.com/rbisect/rbisect/plugins"
)

// findSetupError returns a setup error if the baseline of r fails because of its environment, such as a missing header.
func findSetupError(ctx context.Context, r *trial.Runner) (*verdict.SetupError, error) {
	failures := r.Baseline().Failures
	if len(failures) == 0 {
		return r.Baseline().SetupError, nil
	}
	for _, failure := range failures {
		if template := findHeaderTemplate(r, family.FindMissingHeader(failure.Problem)); template != "" {
			return &verdict.SetupError{
				Reason: fmt.Sprintf("%s; the library makes it from %s", failure.Problem.Message, template),
				Hint: "give the options that the library's CMake needs with -D; or give the command that configures it " +
					"with --prepare, and put the directory that it writes on the include path",
			}, nil
		}
	}
	header := family.FindMissingHeader(failures[0].Problem)
	if header == "" {
		return checkToolchainHeaders(ctx, r, failures[0])
	}
	if setupError := checkSubmodules(r, header); setupError != nil {
		return setupError, nil
	}
	if mayExist, err := mayHeaderExist(ctx, r, header); mayExist || err != nil {
		return nil, err
	}
	return &verdict.SetupError{
		Reason: fmt.Sprintf("'%s' is not found, and no toolchain or commit has it", header),
		Hint: "install the package that has the header, put its directory on the include path, " +
			"or name its library with --library",
	}, nil
}

// checkSubmodules returns a setup error if header may be in a submodule that is not checked out.
func checkSubmodules(r *trial.Runner, header string) *verdict.SetupError {
	b, library := r.Baseline(), r.Workspace().Project.Library
	if b.Revision == "" {
		return nil
	}
	submodules := library.ListUnfetchedSubmodules(b.Revision)
	if len(submodules) == 0 {
		return nil
	}
	// If an earlier library commit has header, a commit may have removed it, unless the build refers to the submodule.
	references := []string{"/" + header}
	for _, job := range b.Outcome.Jobs {
		references = append(references, job.Args...)
	}
	text := strings.Join(references, " ")
	i := slices.IndexFunc(submodules, func(dir string) bool { return strings.Contains(text, "/"+path.Base(dir)) })
	if hasExisted, _ := library.HasFileInHistory(b.Revision, path.Base(header)); hasExisted && i < 0 {
		return nil
	}
	return &verdict.SetupError{
		Reason: fmt.Sprintf("'%s' is not found, and the submodule %s is not checked out", header, submodules[max(0, i)]),
		Hint:   "run git submodule update --init --recursive in " + library.Dir,
	}
}

// findHeaderTemplate returns the library file from which header is generated. It returns "" if there is none, or if
// --prepare or the CMake project should have generated header.
func findHeaderTemplate(r *trial.Runner, header string) string {
	w, b := r.Workspace(), r.Baseline()
	if header == "" || b.Revision == "" || w.Settings.Prepare != "" || b.Recipe.IsProject {
		return ""
	}
	files, _ := w.Project.Library.DiffCommits("", b.Revision)
	for _, file := range files {
		for _, suffix := range []string{".in", ".cmake", ".cmakein"} {
			if path.Base(file.Path) == path.Base(header)+suffix {
				return file.Path
			}
		}
	}
	return ""
}

// mayHeaderExist reports whether another commit, choice or toolchain may provide header.
func mayHeaderExist(ctx context.Context, r *trial.Runner, header string) (bool, error) {
	w, revision := r.Workspace(), r.Baseline().Revision
	if len(w.Settings.Choices) > 0 || w.Settings.Prepare != "" {
		return true, nil
	}
	if revision != "" {
		// The history of submodules is not scanned, so any header may have existed in one.
		gitmodules, _ := w.Project.Library.LookupEntry(revision, ".gitmodules")
		hasExisted, err := w.Project.Library.HasFileInHistory(revision, path.Base(header))
		if mayExist := hasExisted || gitmodules.ID != ""; mayExist || err != nil {
			return mayExist, err
		}
	}
	isSameError := func(failure verdict.Failure) bool { return family.FindMissingHeader(failure.Problem) == header }
	for _, t := range r.ListToolchains() {
		build, err := r.Build(ctx, r.Planner().PlanChange(plugins.Change{Toolchain: t.Name}))
		if err != nil {
			return false, err
		}
		if !slices.ContainsFunc(build.Failures, isSameError) && (len(build.Failures) > 0 || build.SetupError == nil) {
			return true, nil
		}
	}
	return false, nil
}

// checkToolchainHeaders returns a setup error if failure is in a toolchain header, and also occurs without the repro.
func checkToolchainHeaders(
	ctx context.Context, r *trial.Runner, failure verdict.Failure,
) (setupError *verdict.SetupError, err error) {
	jobs, locations := failure.FindJobs(r.Baseline().Outcome), failure.Problem.Locations
	isOutsideRepro := len(locations) > 0 &&
		(path.IsAbs(locations[0]) || strings.HasPrefix(locations[0], probe.ToolchainDir))
	if !isOutsideRepro || failure.Stage != probe.StageFrontEnd || len(jobs) == 0 {
		return setupError, nil
	}
	test, hasTest := family.ParseJobCommand(jobs[0]).BuildSelfTest()
	if !hasTest {
		return setupError, nil
	}
	source, err := r.Workspace().Executor.PutArtifact(probe.ScratchDir+"/"+test.File, []byte(test.Source))
	if err != nil {
		return nil, err
	}
	step := probe.Step{Role: probe.Build, Args: slices.Concat([]string{jobs[0].Name}, test.Args, []string{source.Path})}
	outcome, err := r.ExecuteProbe(ctx, r.Planner().PlanStandalone([]probe.Artifact{source}, step), probe.Blocking)
	isSameError := func(problem probe.Problem) bool { return signature.IsSameFailure(failure.Problem, problem) }
	if err == nil && len(outcome.Jobs) > 0 && slices.ContainsFunc(outcome.Jobs[0].Problems(), isSameError) {
		setupError = &verdict.SetupError{
			Reason: "it cannot compile its own " + test.Subject + " headers: " + failure.Problem.Excerpt,
			Hint:   "pick another toolchain with --toolchain",
		}
	}
	return setupError, err
}
