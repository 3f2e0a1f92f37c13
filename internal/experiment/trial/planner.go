package trial

import (
	"cmp"
	"slices"

	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/verdict"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/repro"
)

// A Point is a change to the baseline, with the extent of the build to run.
type Point struct {
	// The planner ignores the Limit and Hints of Change. Package prober translates them to the fields below.
	plugins.Change
	// Repro is the digest of another version of the repro's files.
	Repro        string
	ProcessFlags []probe.ProcessFlags

	// FullBuild runs the user's build, even if the failing jobs could replace it.
	FullBuild bool
	// Partial runs only the processes that reproduce the baseline's failures, if that saves enough time.
	Partial bool
	// Sliced restricts a Partial build's code generation to the functions that can reproduce those failures, if
	// possible.
	Sliced bool
	// RunToCompletion prevents the termination of a compiler that has printed the baseline's errors.
	RunToCompletion bool
}

// A Planner returns the probes for points, relative to one baseline.
type Planner struct {
	settings    repro.Settings
	reproDigest string
	baseline    Baseline
	policy      Policy
	// isSameFile reports whether a library file is identical at two revisions.
	isSameFile func(file, revision, otherRevision string) bool
}

// PlanFullBuild returns the probe that runs the user's build at point.
func (pl *Planner) PlanFullBuild(point Point) probe.Probe {
	b := &pl.baseline
	isDropped := func(option string) bool { return slices.Contains(point.DropFlags, option) }
	p := pl.CaptureSymptoms(probe.Probe{
		Repro:     cmp.Or(point.Repro, pl.reproDigest),
		Revision:  cmp.Or(point.Revision, b.Revision),
		Prepare:   pl.settings.Prepare,
		Toolchain: cmp.Or(point.Toolchain, b.Toolchain.Name),
		Steps:     b.Recipe.ApplyOptions(slices.DeleteFunc(slices.Clone(b.Recipe.Options), isDropped)),
		Env:       slices.Clone(b.Recipe.Env),
		Edits: probe.Edits{
			Level: cmp.Or(point.Level, b.Level), Arch: point.Arch, Drop: point.DropFlags, ProcessFlags: point.ProcessFlags,
			ClangForGCC: b.Recipe.Compilers.AcceptsAnyCompiler(),
		},
		Timeout: pl.settings.Timeout, PrepareTimeout: pl.settings.PrepareTimeout,
	})
	for _, choice := range pl.settings.Choices {
		isSelected := func(option repro.Option) bool { return option.Name == point.Choices[choice.Name] }
		option := choice.Options[max(0, slices.IndexFunc(choice.Options, isSelected))]
		p.Env, p.Edits.Add = append(p.Env, option.Env...), append(p.Edits.Add, option.Flags...)
	}
	if p.Prepare != "" {
		p.Edits.ToLibrary, p.Edits.ReproFlags = true, len(p.Edits.Add)
	}
	p.Env, p.Edits.Add = append(p.Env, point.Env...), append(p.Edits.Add, point.AddFlags...)
	// A dropped CMake option may be the one that disables a download.
	isOffline := slices.ContainsFunc(b.Recipe.Options, isDropped) && b.Outcome != nil && !b.Outcome.UsedNetwork
	for i, step := range p.Steps {
		p.Steps[i].Offline = isOffline && step.CMake != nil
		if step.Role == probe.Run {
			p.Steps[i].Timeout = b.ExpectedRun.Timeout
		}
	}
	// Only the baseline needs its file accesses, but the build with any toolchain may become the baseline.
	isAtBaselineRevision := p.Revision != "" && p.Revision == b.Revision && len(point.ProcessFlags) == 0
	p.Capture.FileAccess = isAtBaselineRevision && !family.RunsOnlyCompilers(p)
	if b.Recipe.IsProject {
		return restrictToObjects(p, b.FailingObjects)
	}
	return p
}

// PlanChange returns the probe that runs the user's build with change.
func (pl *Planner) PlanChange(change plugins.Change) probe.Probe {
	return pl.PlanFullBuild(Point{Change: change})
}

// PlanBaseline returns the probe that runs the user's build unchanged.
func (pl *Planner) PlanBaseline() probe.Probe { return pl.PlanFullBuild(Point{}) }

// PlanStandalone returns a probe that runs steps on inputs, with the baseline's toolchain and without the repro.
func (pl *Planner) PlanStandalone(inputs []probe.Artifact, steps ...probe.Step) probe.Probe {
	for i := range steps {
		steps[i].Dir = cmp.Or(steps[i].Dir, probe.ScratchDir)
	}
	return probe.Probe{Toolchain: pl.baseline.Toolchain.Name, Inputs: inputs, Steps: steps, Timeout: pl.settings.Timeout}
}

// PlanPoint returns the cheapest probe that decides the failure of scope at point.
func (pl *Planner) PlanPoint(scope Scope, point Point) probe.Probe {
	// Omit the edit for a value that the build already uses, so that the probe matches the baseline's cache entry.
	if point.Level == scope.FindLevel() {
		point.Level = ""
	}
	if archs := scope.ListArchs(); len(archs) == 1 && point.Arch == archs[0] {
		point.Arch = ""
	}
	p := pl.PlanFullBuild(point)
	if scope.Stage < probe.StageLink {
		p = ExcludeLibraryFromEdits(p)
	}
	isSingleJob := len(p.Steps) == 1 && family.RunsOnlyCompilers(p)
	if !point.FullBuild && scope.hasStandaloneJobs() && !scope.Missing && !isSingleJob && pl.preservesJobs(point, p) {
		p = replaceStepsWithJobs(p, pl.baseline.failingJobs)
	}
	return pl.applyPartialBuild(p, point)
}

// preservesJobs reports whether the build of p would run the same compiler commands as the baseline. For another
// revision this is a heuristic, so a search must confirm its result with the full build.
func (pl *Planner) preservesJobs(point Point, p probe.Probe) bool {
	base, outcome := pl.baseline.Probe, pl.baseline.Outcome
	isCMakeOption := func(flag string) bool { return slices.Contains(pl.baseline.Recipe.Options, flag) }
	if p.Toolchain != base.Toolchain || p.Repro != base.Repro || !slices.Equal(p.Env, base.Env) ||
		slices.ContainsFunc(point.DropFlags, isCMakeOption) {
		return false
	}
	if p.Revision == base.Revision {
		// With no edit, the full build is the baseline, which is cached.
		return point.Level != "" || point.Arch != "" || len(point.ProcessFlags) > 0 || len(point.DropFlags) > 0 ||
			!slices.Equal(p.Edits.Add, base.Edits.Add)
	}
	isModified := func(file string) bool { return !pl.isSameFile(file, p.Revision, base.Revision) }
	return pl.policy.AllowShortcuts && !outcome.AccessUnknown && !slices.ContainsFunc(outcome.BuildFiles, isModified)
}

// CaptureSymptoms returns p with the capture options that the baseline's symptoms need, and no others.
func (pl *Planner) CaptureSymptoms(p probe.Probe) probe.Probe {
	p.Capture = probe.CaptureOptions{}
	for _, symptom := range pl.listSymptoms(pl.baseline.Metric) {
		symptom.ConfigureCapture(&p.Capture)
	}
	return p
}

// listSymptoms returns the symptoms of the run, with m as the metric, in the order in which a report lists failures.
func (pl *Planner) listSymptoms(m verdict.MetricSymptom) []verdict.Symptom {
	s := &pl.settings
	// With an assembly pattern, the corresponding IR pattern is not a symptom. It only locates the pass.
	badIR, goodIR := s.BadIR, s.GoodIR
	if s.BadAsm != "" {
		badIR = ""
	}
	if s.GoodAsm != "" {
		goodIR = ""
	}
	return []verdict.Symptom{
		verdict.PluginSymptom{},
		verdict.PatternSymptom{TextKind: probe.Asm, Expression: s.BadAsm},
		verdict.PatternSymptom{TextKind: probe.Asm, Expression: s.GoodAsm, Required: true},
		verdict.PatternSymptom{TextKind: probe.Output, Expression: s.BadOutput},
		verdict.PatternSymptom{TextKind: probe.Output, Expression: s.GoodOutput, Required: true},
		verdict.PatternSymptom{TextKind: probe.IR, Expression: badIR},
		verdict.PatternSymptom{TextKind: probe.IR, Expression: goodIR, Required: true},
		verdict.ScriptSymptom{},
		pl.baseline.ExpectedRun.WrongRun,
		m,
	}
}

// ExcludeLibraryFromEdits returns p with edits that do not apply to the library's prepare command. That is valid for
// a failure of the compiler, which cannot depend on the library's object code.
func ExcludeLibraryFromEdits(p probe.Probe) probe.Probe {
	if p.Edits.SelectLibraryEdits().ChangesCommands() {
		p.Edits.ToLibrary, p.Edits.ReproFlags = false, 0
	}
	return p
}

// restrictToObjects returns p, the probe of a CMake project, building only objects. If objects has no paths, the probe
// builds everything and lists the project's objects.
func restrictToObjects(p probe.Probe, objects FailingObjects) probe.Probe {
	if len(objects.Paths) == 0 {
		p.Outputs = []string{probe.ObjectsFile}
		return p
	}
	configureStep, build := p.Steps[0], p.Steps[1]
	build.CMake = &probe.CMakeStep{Targets: build.CMake.Targets, Objects: objects.Paths}
	p.Steps, p.Inputs = []probe.Step{configureStep, build}, []probe.Artifact{objects.List}
	return p
}

func replaceStepsWithJobs(p probe.Probe, jobs []probe.Job) probe.Probe {
	p.Steps, p.Inputs, p.Outputs, p.Capture.FileAccess = nil, nil, nil, false
	for _, job := range jobs {
		p.Steps, p.Inputs = append(p.Steps, job.AsStep()), append(p.Inputs, job.Generated...)
	}
	return p
}

// enableEveryFrontEnd returns p with compilers that parse each source for every target, even after an error.
func enableEveryFrontEnd(p probe.Probe) probe.Probe {
	p.Edits.EveryFrontEnd, p.Edits.Only, p.Edits.FrontEndOnly, p.Capture.StopAt = true, nil, false, nil
	return p
}

// isolateLastProcess returns a probe that runs the last process of job, which timed out in p, with exclusive use of
// the machine and the full timeout.
func isolateLastProcess(p probe.Probe, job probe.Job) probe.Probe {
	p.Steps, p.Inputs, p.Capture, p.Exclusive = []probe.Step{job.AsStep()}, job.Generated, probe.CaptureOptions{}, true
	if lastProcess := job.CurrentProcess(); lastProcess != nil && !job.FindOwner(*lastProcess).Linker &&
		job.Dialect == nil {
		p.Edits.Only = []probe.ProcessID{job.FindOwner(*lastProcess)}
	}
	return p
}
