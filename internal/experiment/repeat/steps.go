package repeat

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/exec/wrapper"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/plugins"
)

// A stepWriter writes the commands that run a probe's steps with its toolchain and edits.
type stepWriter struct {
	*layout
	script   *script
	wrappers *wrapperWriter

	dir          string   // the working directory of the last command
	expandedArgs []string // the arguments and environment variables of the compiler commands
	writesFiles  bool
	// mayWriteAnywhere is true if a command may write outside the scratch directory.
	mayWriteAnywhere bool
	// usesNinja is true once the script has configured a project with the Ninja generator.
	usesNinja bool
}

func newStepWriter(l *layout, s *script) *stepWriter {
	w := &stepWriter{
		layout: l, script: s, wrappers: &wrapperWriter{layout: l, script: s, commandsByCompiler: map[string]string{}},
	}
	if l.inPlace && l.needsUserSuppliedFiles() {
		w.dir = "."
	}
	return w
}

// writeSteps writes the commands that follow the copying of the sources.
func (w *stepWriter) writeSteps() {
	w.exportVariables()
	if args, _ := shell.ParseCommand(w.Probe.Prepare); w.Probe.Prepare != "" {
		w.wrappers.wrapCompilers(w.Probe.Edits.SelectLibraryEdits(), probe.Prepare)
		w.runStep(probe.Step{Role: probe.Prepare, Dir: probe.LibraryDir, Args: args})
	}
	if len(w.StandaloneJobs) > 0 {
		w.compileStandalone(w.StandaloneJobs)
		return
	}
	w.writeBuild()
	if w.Probe.Capture.InspectsCode() &&
		slices.Contains([]plugins.Kind{plugins.KindAsm, plugins.KindIR, plugins.KindMetric}, w.Symptom.Kind) {
		// The build does not print the generated assembly or IR, so compile the inspected jobs standalone.
		w.compileStandalone(slices.DeleteFunc(slices.Clone(w.Outcome.Jobs), func(job probe.Job) bool {
			return len(job.Inspected) == 0 || job.NeedsBuild
		}))
	}
}

// compileStandalone writes jobs without the build system, to capture their printed output. Their output files are
// discarded.
func (w *stepWriter) compileStandalone(jobs []probe.Job) {
	for _, job := range jobs {
		step := job.AsStep()
		if len(w.StandaloneJobs) > 0 {
			step = w.detachFromBuildDirectory(step)
		}
		generatesCode := func(process probe.Process) bool { return process.GeneratesCode }
		w.compileStep(step, compiler.RepeatOptions{
			LinkerGeneratesCode: slices.ContainsFunc(job.Processes, generatesCode), Source: findRelevantSource(w.Probe, job),
		})
	}
}

// detachFromBuildDirectory makes step, which reads no generated file, independent of its build directory if its paths
// allow that.
func (w *stepWriter) detachFromBuildDirectory(step probe.Step) probe.Step {
	isRelative := func(path string) bool { return !strings.HasPrefix(path, "{") && !filepath.IsAbs(path) }
	refersToParent := func(arg string) bool { return strings.HasPrefix(strings.TrimPrefix(arg, "-I"), "..") }
	inputs := family.FindByProgram(step.Args[0], nil).ParseCommand(step.Args[0], step.Args[1:]).Inputs()
	if !w.isKnownDirectory(step.Dir) && !slices.ContainsFunc(inputs, isRelative) &&
		!slices.ContainsFunc(step.Args, refersToParent) {
		step.Dir = probe.ReproDir
	}
	step.Args = slices.DeleteFunc(step.Args, func(arg string) bool { return strings.HasPrefix(arg, "-I"+probe.BuildDir) })
	return step
}

// findRelevantSource returns the source file of job that p has process flags for, or in which a pattern matched, or "".
func findRelevantSource(p probe.Probe, job probe.Job) string {
	var ids []probe.ProcessID
	for _, flags := range slices.Backward(p.Edits.ProcessFlags) {
		ids = append(ids, flags.Process)
	}
	for _, match := range job.Matches {
		ids = append(ids, match.Process)
	}
	for _, id := range ids {
		if slices.ContainsFunc(job.Processes, func(process probe.Process) bool { return process.File == id.File }) {
			return id.File
		}
	}
	return ""
}

// writeBuild writes the probe's steps. Compiler wrappers apply the edits inside a build system. CMake gets the real
// compilers, because it searches their directories for files, so the edited jobs run after its build.
func (w *stepWriter) writeBuild() {
	jobs := w.Outcome.Jobs
	hasConfigureScript := slices.ContainsFunc(w.Probe.Steps, func(step probe.Step) bool {
		return step.Role == probe.Configure && step.CMake == nil
	})
	isWrapped := false
	for _, step := range w.Probe.Steps {
		switch name := step.Args[0]; {
		case step.CMake != nil:
			if isLastStep := w.writeCMakeStep(step, jobs); isLastStep {
				return
			}
		case step.Role != probe.Script && (family.IdentifyTool(name).Compiles || w.toolchain.FindDialect(name) != nil):
			if family.IdentifyTool(name).Name == "hipcc" {
				step.Args = slices.Concat(step.Args, strings.Fields(os.Getenv(wrapper.HipccFlags)))
			}
			w.compileStep(step, compiler.RepeatOptions{KeepOutput: true})
		case step.Role == probe.Build && hasConfigureScript:
			hasConfigureScript, isWrapped = false, true
			w.buildThenRecompile(step, jobs)
		default:
			if step.Role == probe.Script {
				w.wrappers.wrapCompilers(w.Probe.Edits, probe.Script)
			} else if step.Role == probe.Build && !isWrapped && !w.buildsProject() {
				w.wrappers.wrapCompilers(w.Probe.Edits, probe.Build)
				isWrapped = true
			}
			w.runStep(step)
		}
	}
}

// runStep writes a step that is not a compiler command. An environment variable that names a compiler wrapper gets the
// real compiler.
func (w *stepWriter) runStep(step probe.Step) {
	w.changeDirectory(step.Dir)
	env := w.expandAll(step.Env)
	for i, entry := range step.Env {
		if name, tool, ok := strings.Cut(entry, "="+probe.WrapperDir+"/bin/"); ok {
			tool = w.toolchain.ResolveCompiler(tool, w.Probe.Edits)
			env[i] = name + "=" + cmp.Or(w.locator.formatProgram(w.toolchain.FindProgram(family.IdentifyTool(tool).Name)), tool)
		}
	}
	command := formatAssignments(env)
	isChecked := step.Role == probe.Run || step.Role == probe.Script
	if root := w.toolchain.Root; isChecked && w.toolchain.Family == toolchain.ROCm && root != "/usr" {
		command += "LD_LIBRARY_PATH=" + quoteArg(w.locator.replaceROCmRoot(root+"/lib")) +
			`"${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" `
	}
	if step.Timeout > 0 && w.bundle != nil {
		command += fmt.Sprintf("timeout %.0f ", step.Timeout.Seconds())
	}
	w.script.addShellText(command + joinArgs(w.expandAll(step.Args)...) + w.formatRedirection(step))
	w.writesFiles, w.mayWriteAnywhere = true, true
}

// writesSideFile matches the flags with which a compiler writes more than its output, or may do so.
var writesSideFile = regexp.MustCompile(`^@|^--?(save-(temps|stats)|ftime-trace|coverage|ftest-coverage|` +
	`fprofile-arcs|g?split-dwarf|f(save-)?optimization-record|opt-record-file|pass-remarks-output|fdump-|` +
	`fstack-usage|fcallgraph|` +
	`M[DFJ]|MMD|Wp,-M|Wl,-+Map|dependency-file|serialize-diag|fcrash-diag|fmodule|fopt-info.*=|dump|aux-info|` +
	`fproc-stat|stats-file|info-output-file|ir-dump-directory|keep)`)

// compileStep writes a compiler command with the probe's edits.
func (w *stepWriter) compileStep(step probe.Step, options compiler.RepeatOptions) {
	edits := w.Probe.Edits
	name := w.toolchain.ResolveCompiler(step.Args[0], edits)
	dialect := w.toolchain.FindDialect(name)
	options.KeepOutput = options.KeepOutput || dialect != nil
	options.ProcessFlags, options.Capture = edits.ProcessFlags, w.Probe.Capture
	options.Capture.Kernels = options.Capture.Kernels && w.Symptom.Kind == plugins.KindMetric
	if w.Symptom.Kind == plugins.KindIR {
		options.Capture.Asm = nil
	}
	command, env := family.FindByProgram(name, dialect).ParseCommand(name,
		step.Args[1:]).ApplyEdits(edits).BuildUserCommand(options)
	program, args := command.ResolveInvocation(w.toolchain.ToCompilerToolchain())
	if program == "" || strings.Contains(name, "/") {
		program = w.expandPaths(name)
	} else {
		program = w.locator.formatProgram(program)
	}
	w.changeDirectory(step.Dir)
	printsOnly := command.Output() == os.DevNull || command.Output() == "-" || slices.Contains(args, "-fsyntax-only")
	hasUnknownOutputs := dialect != nil || slices.ContainsFunc(args, writesSideFile.MatchString)
	w.writesFiles = w.writesFiles || !printsOnly || hasUnknownOutputs
	w.mayWriteAnywhere = w.mayWriteAnywhere || hasUnknownOutputs
	for _, file := range command.ListOutputFiles() {
		w.mayWriteAnywhere = w.mayWriteAnywhere || !w.isInScratch(w.expandPaths(file))
		file = w.expandPaths(file)
		if !strings.HasPrefix(file, scratchDir) && !filepath.IsAbs(file) {
			file = filepath.Join(w.dir, file)
		}
		if dir := filepath.Dir(file); strings.HasPrefix(dir, scratchDir) && dir != w.dir && !w.buildsProject() {
			w.script.makeDirectory(dir)
		}
	}
	args = w.expandAll(args)
	for i, arg := range args {
		args[i] = w.shortenPath(arg)
	}
	isPath := func(entry string) bool { return strings.HasPrefix(entry, "PATH=") }
	env = w.expandAll(slices.DeleteFunc(slices.Concat(step.Env, env), isPath))
	if family.IdentifyTool(name).Name == "hipcc" && os.Getenv(wrapper.HipccFlags) != "" {
		env = append(env, wrapper.HipccFlags+"=") // the command already contains these flags, before the edits
	}
	w.expandedArgs = slices.Concat(w.expandedArgs, env, args)
	commandLine := joinArgs(append([]string{program}, args...)...)
	w.script.addShellText(formatAssignments(env) + commandLine + w.formatRedirection(step))
}

// formatRedirection returns, in a bundle's script, the redirection that captures the standard output of a Run or Script
// step.
func (w *stepWriter) formatRedirection(step probe.Step) string {
	if w.bundle == nil || step.Role != probe.Run && step.Role != probe.Script {
		return ""
	}
	return ` >"$stdout"`
}

// shortenPath makes the path in arg relative, if it is inside the working directory or its parent.
func (w *stepWriter) shortenPath(arg string) string {
	path := strings.TrimPrefix(arg, "-I")
	if !filepath.IsAbs(path) && !strings.HasPrefix(path, scratchDir) {
		return arg
	}
	relativePath, err := filepath.Rel(w.dir, path)
	if err != nil || strings.HasPrefix(relativePath, "../..") || strings.HasPrefix(relativePath, "-") ||
		len(relativePath) >= len(path) || !w.inPlace && !strings.HasPrefix(path, scratchDir) {
		return arg
	}
	return arg[:len(arg)-len(path)] + relativePath
}
