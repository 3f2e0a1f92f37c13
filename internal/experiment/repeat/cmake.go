package repeat

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/input/cmake"
	"github.com/rbisect/rbisect/internal/probe"
)

// writeCMakeStep writes a step of a CMake project, in a new build directory. It reports whether the build ends with
// step.
func (w *stepWriter) writeCMakeStep(step probe.Step, jobs []probe.Job) (isLastStep bool) {
	compileJobs := slices.DeleteFunc(slices.Clone(jobs), func(job probe.Job) bool {
		return job.Role != probe.Build || family.ParseJobCommand(job).RunsLinker()
	})
	failedJobs := slices.DeleteFunc(slices.Clone(compileJobs), func(job probe.Job) bool { return !job.HasFailed() })
	switch {
	case step.Role == probe.Configure:
		w.configureProject(step)
	case len(failedJobs) > 0:
		w.buildObjects(failedJobs)
		return true
	case step.CMake.Search:
	case len(step.CMake.Objects) > 0:
		w.buildObjects(compileJobs)
	default:
		w.buildThenRecompile(step, jobs)
	}
	return false
}

// buildThenRecompile writes a build whose compilers are not wrapped. If the probe has edits, it recompiles the objects
// of jobs with them, and runs step again to link.
func (w *stepWriter) buildThenRecompile(step probe.Step, jobs []probe.Job) {
	w.runStep(step)
	if !w.Probe.Edits.ChangesCommands() {
		return
	}
	w.script.ignoreLastFailure()
	jobs = slices.DeleteFunc(slices.Clone(jobs), func(job probe.Job) bool { return job.Role != probe.Build })
	isLinkJob := func(job probe.Job) bool { return family.ParseJobCommand(job).RunsLinker() }
	w.recompileJobs(slices.DeleteFunc(slices.Clone(jobs), isLinkJob))
	w.runStep(step)
	// Edits also apply to link jobs, which matters with link-time optimization.
	jobs = slices.DeleteFunc(jobs, func(job probe.Job) bool { return !isLinkJob(job) })
	if len(jobs) > 0 {
		w.script.ignoreLastFailure()
		w.recompileJobs(jobs)
	}
}

func (w *stepWriter) configureProject(step probe.Step) {
	w.usesNinja = slices.Contains(step.Args, "Ninja")
	w.runStep(step)
	if step.CMake.MayFail {
		w.script.ignoreLastFailure()
	}
	// The user's commands refer to the build directory by its original path.
	if link := w.expandPaths(step.CMake.LinkAs); strings.HasPrefix(link, scratchDir+"/") {
		w.script.makeDirectory(filepath.Dir(link))
		w.script.addCommand("rm", "-rf", link)
		w.script.addCommand("ln", "-s", w.expandPaths(probe.BuildDir), link)
	}
}

func (w *stepWriter) buildObjects(jobs []probe.Job) {
	for _, job := range jobs {
		object := strings.TrimPrefix(job.Product, probe.BuildDir+"/")
		if target := cmake.ExtractTargetDir(object); w.usesNinja {
			w.script.addCommand("ninja", "-C", w.expandPaths(probe.BuildDir), object)
		} else {
			w.script.addCommand("make", "-s", "-C", w.expandPaths(probe.BuildDir), "-f", target+"/build.make", target+"/depend",
				object)
		}
		if w.Probe.Edits.ChangesCommands() {
			w.script.ignoreLastFailure()
			w.recompileJobs([]probe.Job{job})
		}
	}
}

func (w *stepWriter) recompileJobs(jobs []probe.Job) {
	for _, job := range jobs {
		w.compileStep(job.AsStep(), compiler.RepeatOptions{KeepOutput: true})
	}
}
