package reducer

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sourcegraph/conc/iter"

	"github.com/rbisect/rbisect/internal/compiler/driver"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/reduce"
	"github.com/rbisect/rbisect/internal/reduce/syntax"
)

// maxSources limits the number of source files in a linked program, because each candidate compiles all of them.
const maxSources = 500

// A unit is one translation unit of the baseline build.
type unit struct {
	job    probe.Job
	source string
	// target is the GPU, or probe.Host, that the source is compiled for. If it is empty, all targets of job apply.
	target string
}

// A plan is a subset of the baseline build that may reproduce the failure standalone.
type plan struct {
	units []unit
	link  *probe.Job
}

// A sourceForm is a method of making a source file standalone. The constants are in order of preference.
type sourceForm int

const (
	withSystemIncludes sourceForm = iota
	asWritten
	fullyPreprocessed
)

// findInitialProgram returns the first standalone program that reproduces the failure, and sets r.checker.
func (r *reduction) findInitialProgram(ctx context.Context) (reduce.Program, reduce.Result, error) {
	reason := "its sources are not known"
	for _, plan := range r.listPlans() {
		if len(plan.units) > maxSources {
			return reduce.Program{}, reduce.Result{}, UnreducibleError(fmt.Sprintf(
				"the program has %d sources, and the limit is %d; name a smaller one with --target",
				len(plan.units), maxSources))
		}
		texts, err := iter.Mapper[unit, sourceTexts]{MaxGoroutines: r.runner.Workspace().Settings.Jobs}.MapErr(plan.units,
			func(u *unit) (sourceTexts, error) { return r.readSource(ctx, *u) })
		if err != nil {
			return reduce.Program{}, reduce.Result{}, err
		}
		for form := range fullyPreprocessed + 1 {
			program, ok := r.buildProgram(plan, texts, form)
			if !ok {
				continue
			}
			r.checker = newChecker(r, plan)
			result, outcomeReason, err := r.checker.buildInitialProgram(ctx, program)
			if err != nil || result.Interesting {
				return program, result, err
			} else if form == withSystemIncludes || isIR(program) {
				reason = outcomeReason
			}
		}
	}
	return reduce.Program{}, reduce.Result{}, UnreducibleError("the failure does not reproduce outside its build: " +
		reason)
}

// listPlans returns the subsets of the build to try, smallest first.
func (r *reduction) listPlans() (plans []plan) {
	outcome := r.runner.Baseline().Outcome
	for _, job := range r.trialCase.FindJobs(outcome) {
		for _, process := range job.Processes {
			if id := job.FindOwner(process); len(plans) == 0 && !id.Linker && slices.Contains(r.trialCase.Processes, id) {
				units := slices.DeleteFunc(listUnits(job), func(u unit) bool {
					return path.Base(u.source) != path.Base(id.File)
				})
				for _, u := range units[:min(1, len(units))] {
					plans = append(plans, plan{units: []unit{{job, u.source, id.Target}}})
				}
			}
		}
	}
	link := r.findLinkJob()
	if link == nil {
		// An output pattern is not attributed to a single process.
		for _, job := range r.trialCase.ListJobs() {
			if units := listUnits(job); len(units) == 1 && len(plans) < maxSources/10 {
				plans = append(plans, plan{units: units})
			}
		}
		return plans
	}
	// direct lists the units of the inputs of link. all adds the library units, which no other program links directly.
	directUnits, all := listUnits(*link), listUnits(*link)
	for _, job := range outcome.Jobs {
		linksProduct := func(otherJob probe.Job) bool { return linksProgram(otherJob) && hasInput(otherJob, job.Product) }
		switch {
		case job.Role == probe.Configure || linksProgram(job) || job.Dialect != nil:
		case hasInput(*link, job.Product):
			directUnits, all = append(directUnits, listUnits(job)...), append(all, listUnits(job)...)
		case !slices.ContainsFunc(outcome.Jobs, linksProduct) && job.Product != link.Product:
			all = append(all, listUnits(job)...)
		}
	}
	if len(all) > len(directUnits) && r.trialCase.Stage == probe.StageLink {
		// Without the libraries, their symbols would be undefined for a reason unrelated to the original failure.
		return append(plans, plan{all, link})
	}
	plans = append(plans, plan{directUnits, link})
	if len(all) > len(directUnits) {
		plans = append(plans, plan{all, link})
	}
	return plans
}

func listUnits(job probe.Job) (units []unit) {
	for _, source := range family.ParseJobCommand(job).Sources() {
		units = append(units, unit{job: job, source: source})
	}
	return units
}

func linksProgram(job probe.Job) bool {
	command := family.ParseJobCommand(job)
	return command.RunsLinker() && !command.IsQuery() && !slices.Contains(job.Args, "-shared")
}

func hasInput(job probe.Job, file string) bool {
	return slices.ContainsFunc(family.ParseJobCommand(job).Inputs(), func(input string) bool {
		return resolveJobPath(job, input) == file
	})
}

// resolveJobPath resolves file relative to the working directory of job.
func resolveJobPath(job probe.Job, file string) string {
	if path.IsAbs(file) || strings.HasPrefix(file, "{") {
		return file
	}
	return job.Dir + "/" + path.Clean(file)
}

// findLinkJob returns the first link job that fails or whose output --run names, or else the last link job. It returns
// nil if there is no link job.
func (r *reduction) findLinkJob() *probe.Job {
	var found *probe.Job
	for _, job := range r.runner.Baseline().Outcome.Jobs {
		command := family.ParseJobCommand(job)
		if job.Role == probe.Configure || !command.RunsLinker() || command.IsQuery() {
			continue
		} else if job.HasFailed() || compileProgramPattern(job).MatchString(r.runner.Workspace().Settings.Run) {
			return &job
		}
		found = &job
	}
	return found
}

// compileProgramPattern returns a pattern that matches a command argument that names the output of link.
func compileProgramPattern(link probe.Job) *regexp.Regexp {
	name := path.Base(cmp.Or(family.ParseJobCommand(link).Output(), programName))
	return regexp.MustCompile(`(^|\s)(\S*/)?` + regexp.QuoteMeta(name) + `($|[\s;|])`)
}

// sourceTexts holds the original and the preprocessed text of a source file. Either may be empty.
type sourceTexts struct{ originalText, preprocessedText string }

// resolveJobCommand returns the tool and the arguments of job with the baseline edits applied, restricted to target.
func (r *reduction) resolveJobCommand(job probe.Job, target string) (string, driver.Args) {
	edits := r.runner.Baseline().Probe.Edits
	if job.Role == probe.Prepare {
		edits = edits.SelectLibraryEdits()
	}
	name := r.runner.Baseline().Toolchain.ResolveCompiler(path.Base(job.Name), edits)
	command := family.FindByProgram(name, nil).ParseCommand(name, job.Args).ApplyEdits(edits)
	tool, args := restrictToTarget(command, target).CommandLine()
	return tool, args
}

func (r *reduction) readSource(ctx context.Context, u unit) (texts sourceTexts, err error) {
	const output = probe.ScratchDir + "/preprocessed"
	originalText := resolveJobPath(u.job, u.source)
	tool, args := r.resolveJobCommand(u.job, u.target)
	step := u.job.AsStep()
	step.Args = buildPreprocessCommand(tool, args, u, output)
	p := r.runner.Baseline().Probe
	p.Steps, p.Inputs, p.Outputs = []probe.Step{step}, u.job.Generated, []string{output, originalText}
	p.Edits, p.Capture = probe.Edits{ClangForGCC: p.Edits.ClangForGCC}, probe.CaptureOptions{}
	outcome, err := r.runner.ExecuteProbe(ctx, p, probe.Blocking)
	for file, destination := range map[string]*string{output: &texts.preprocessedText, originalText: &texts.originalText} {
		if err != nil {
			break
		} else if artifact, ok := outcome.FindArtifact(file); ok {
			var content []byte
			content, err = r.runner.Workspace().Executor.ReadArtifact(artifact)
			*destination = string(content)
		}
	}
	return texts, err
}

// renderSource returns the text of the source file name in the given form, or "" if that form is unavailable.
func (t sourceTexts) renderSource(form sourceForm, name string) string {
	switch {
	case isIRFile(name) && form == withSystemIncludes && path.Ext(name) == ".ll" && t.originalText != "":
		return strings.TrimRight(t.originalText, "\n") + "\n"
	case isIRFile(name) && form == withSystemIncludes:
		return t.preprocessedText
	case isIRFile(name):
		return ""
	case form == asWritten:
		return syntax.Format(syntax.Lex(strings.TrimPrefix(t.originalText, "\ufeff")))
	}
	return syntax.FlattenPreprocessed(t.preprocessedText, form == withSystemIncludes)
}

var unsafeNamePattern = regexp.MustCompile(`^-|[^\w.+-]`)

func (r *reduction) buildProgram(plan plan, texts []sourceTexts, form sourceForm) (program reduce.Program, ok bool) {
	stems := map[string]int{}
	for i, u := range plan.units {
		tool, args := r.resolveJobCommand(u.job, u.target)
		text := texts[i].renderSource(form, u.source)
		if text == "" {
			continue
		}
		stem := unsafeNamePattern.ReplaceAllString(strings.TrimSuffix(path.Base(u.source), path.Ext(u.source)), "_")
		stems[stem]++
		if stems[stem] > 1 {
			stem += fmt.Sprint("-", stems[stem])
		}
		command := makeStandaloneCommand(tool, args)
		if form == fullyPreprocessed {
			command = disableGPUHeaders(command, args)
		}
		program.Files = append(program.Files,
			reduce.File{Name: stem + inferSuffix(tool, args, u.source), Text: text, Compile: command})
	}
	if plan.link != nil {
		program.Link = makeStandaloneCommand(r.resolveJobCommand(*plan.link, ""))
		program.Link.Options = slices.DeleteFunc(program.Link.Options, r.isProjectLibraryOption)
	}
	return program, len(program.Files) > 0
}

// isProjectLibraryOption reports whether option links a non-system library. The program includes the sources of such a
// library instead.
func (r *reduction) isProjectLibraryOption(option reduce.Option) bool {
	name, isLibrary := strings.CutPrefix(strings.Join(option.Args, ""), "-l")
	return isLibrary && !systemLibraries[name] &&
		slices.ContainsFunc(r.runner.Baseline().Outcome.Jobs, func(job probe.Job) bool {
			return slices.ContainsFunc(driver.Args(job.Args).Options(), func(o driver.Option) bool {
				dir, isSearched := strings.CutPrefix(strings.Join(o, ""), "-L")
				return isSearched && isProjectPath(dir)
			})
		})
}

var systemLibraries = driver.NewSet("m c dl rt pthread atomic gcc gcc_s stdc++ c++ gomp omp amdhip64 cudart z")
