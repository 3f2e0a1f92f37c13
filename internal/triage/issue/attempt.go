package issue

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/gpu"
	"github.com/rbisect/rbisect/internal/compiler/llvm"
)

// A build is a compiler or build system command, its prerequisite commands, and an optional run of its output.
type build struct {
	steps []command
	run   command
	// isIncludedInLaterBuild is true if a later build contains these steps.
	isIncludedInLaterBuild bool
	// exitStatus is the output of the reporter's "echo $?".
	exitStatus string
}

// groupBuilds groups e.commands into builds.
func (e *extractor) groupBuilds() []*build {
	var builds []*build
	var exports []command
	var generatedFiles []string
	lastBuild := &build{} // the build of the previous command
	for i, c := range e.commands {
		generatedFiles = append(generatedFiles, c.listOutputs()...)
		c = e.adaptCommand(c, generatedFiles)
		c.index = i
		isPiped := i > 0 && e.commands[i-1].isPiped && len(lastBuild.steps) > 0 && lastBuild.lastStep().index == i-1
		switch {
		case c.args[0] == "export":
			exports = append(exports, c)
		case c.echoesStatus():
			lastBuild.exitStatus = strings.TrimSpace(c.output)
		case c.isBuildSystem() && (!e.hasBuildFile() || slices.Contains(c.args, "--version")):
			// Skip c: it builds the compiler, or a project that the report does not contain.
		case c.isBuildSystem() && lastBuild.isContinuedBy(c):
			lastBuild.steps = append(lastBuild.steps, c)
		case c.isBuildSystem() || c.compilesFile() || c.isCompiler() && isPiped:
			steps := slices.Concat(exports, findPrerequisiteSteps(c, builds), []command{c})
			if isPiped {
				steps, lastBuild.isIncludedInLaterBuild = append(steps, lastBuild.steps...), true
			}
			slices.SortFunc(steps, func(a, b command) int { return a.index - b.index })
			lastBuild = &build{steps: slices.CompactFunc(steps, func(a, b command) bool { return a.index == b.index })}
			builds = append(builds, lastBuild)
		case isPiped:
			lastBuild.lastStep().isPiped = false // the pipe's consumer is FileCheck or grep
		default:
			if producer := findProgramBuild(c, builds); producer != nil {
				lastBuild, producer.isIncludedInLaterBuild = &build{steps: producer.steps, run: c}, true
				builds = append(builds, lastBuild)
			}
		}
	}
	return slices.DeleteFunc(builds, func(b *build) bool { return b.isIncludedInLaterBuild && len(b.run.args) == 0 })
}

// findPrerequisiteSteps returns the steps of the most recent build that produced each input file of c.
func findPrerequisiteSteps(c command, builds []*build) (steps []command) {
	var found []string
	for _, b := range slices.Backward(builds) {
		for _, file := range b.lastStep().listOutputs() {
			if len(b.run.args) == 0 && c.readsFile(file) && !slices.Contains(found, file) {
				steps, found, b.isIncludedInLaterBuild = append(steps, b.steps...), append(found, file), true
			}
		}
	}
	return steps
}

// findProgramBuild returns the most recent build that produced the executable that c runs, or nil.
func findProgramBuild(c command, builds []*build) *build {
	for _, b := range slices.Backward(builds) {
		isProgram := func(file string) bool { return path.Base(file) == c.program() }
		isNamedOutput := slices.ContainsFunc(b.lastStep().listOutputs(), isProgram)
		isBuildSystemOutput := b.lastStep().isBuildSystem() && !path.IsAbs(c.args[0]) && path.Ext(c.args[0]) == ""
		if len(b.run.args) == 0 && strings.Contains(c.args[0], "/") && (isNamedOutput || isBuildSystemOutput) {
			return b
		}
	}
	return nil
}

func (d Draft) hasBuildFile() bool { return d.hasFile(buildFile.MatchString) }

var buildFile = regexp.MustCompile(`(^|/)(CMakeLists\.txt|(GNUm|M|m)akefile[\w.]*|build\.ninja|[^/]*\.mk)$`)

func (e *extractor) listAttempts() []Attempt {
	var attempts []Attempt
	for _, b := range e.groupBuilds() {
		e.addRun(b)
		if attempt := b.toAttempt(); !slices.Contains(attempts, attempt) {
			attempts = append(attempts, attempt)
		}
	}
	// Sort attempts with failure output first, then in reverse order, because reporters list passing commands first.
	slices.Reverse(attempts)
	slices.SortStableFunc(
		attempts,
		func(a, b Attempt) int { return cmp.Compare(scoreFailureOutput(b), scoreFailureOutput(a)) },
	)
	return attempts
}

var failureKeywords = regexp.MustCompile(`(?i)segmentation fault|abort|core dumped|exception|\bfail|mismatch|wrong|` +
	`killed|illegal instruction|bus error|access fault|exit (status|code):? [1-9]`)

func scoreFailureOutput(a Attempt) int {
	if isLog(a.PastedOutput) || failureKeywords.MatchString(a.PastedOutput) {
		return 1
	}
	return 0
}

func (b *build) lastStep() *command { return &b.steps[len(b.steps)-1] }

// isContinuedBy reports whether the build system command c is the next step of b rather than the start of a new build.
func (b *build) isContinuedBy(c command) bool {
	isConfigureStep := c.program() == "cmake" && !slices.Contains(c.args, "--build")
	return len(b.steps) > 0 && b.lastStep().isBuildSystem() && len(b.run.args) == 0 && !isConfigureStep &&
		b.lastStep().program() != "make"
}

func (b *build) toAttempt() Attempt {
	var attempt Attempt
	for _, step := range b.steps {
		attempt.PastedOutput += step.output
	}
	attempt.PastedOutput += b.run.output
	if b.exitStatus != "" {
		attempt.PastedOutput += "exit status " + b.exitStatus + "\n"
	}
	if len(b.run.args) > 0 {
		attempt.Run = b.run.String()
	}
	if !b.run.isPiped {
		attempt.RunOutput = b.run.output
	}
	usesCMake := slices.ContainsFunc(b.steps, func(step command) bool { return step.program() == "cmake" })
	for _, step := range b.steps {
		switch separator := map[bool]string{true: " | ", false: " && "}[step.isPiped]; {
		case step.program() == "cmake" && !slices.Contains(step.args, "--build"):
			// The reporter's directories do not exist locally, so keep only the -D arguments.
			isOther := func(arg string) bool { return !strings.HasPrefix(arg, "-D") || arg == "-D" }
			definitions := slices.DeleteFunc(slices.Clone(step.args), isOther)
			if len(definitions)+len(step.assignments) > 0 {
				configureArgs := slices.Concat(step.assignments, []string{"cmake -S . -B build"}, definitions)
				// Symlink the executables into the root directory, where the run command most likely expects them.
				const linkPrograms = "find build -maxdepth 1 -type f -perm -100 -exec ln -sf {} . ';'"
				attempt.Build += strings.Join(configureArgs, " ") + " && cmake --build build -- -k && " + linkPrograms + " && "
			}
		case usesCMake && step.isBuildSystem():
		default:
			attempt.Build += step.String() + separator
		}
	}
	attempt.Build = strings.TrimRight(attempt.Build, " &|")
	if usesCMake && !strings.Contains(attempt.Build, "cmake") {
		attempt.Build = "" // select rbisect's default CMake recipe
	}
	return attempt
}

// adaptCommand rewrites the paths in c relative to the repro's directory, and adds a GPU target to a HIP command that
// has none. generatedFiles lists the output files of the commands up to c.
func (e *extractor) adaptCommand(c command, generatedFiles []string) command {
	if !c.isCompiler() {
		return c
	}
	c = forceTextOutput(c)
	c.args = slices.Clone(c.args)
	c.args[0] = c.program()
	toLocalPath := func(arg string) string {
		name := toLocalName(strings.Trim(arg, `"'`))
		if _, exists := e.Files[name]; exists {
			return name
		} else if _, exists := e.Files[path.Base(arg)]; exists || slices.Contains(generatedFiles, arg) && arg != "/dev/null" {
			return path.Base(arg)
		}
		return arg
	}
	for i, arg := range c.args {
		if !strings.HasPrefix(arg, "-") {
			c.args[i] = toLocalPath(arg)
		}
	}
	c.redirects = slices.Clone(c.redirects)
	for i, redirect := range c.redirects {
		c.redirects[i] = redirect[:1] + toLocalPath(redirect[1:])
	}
	compiler := c.compiler()
	namesNoGPU := len(compiler.Archs()) == 0 || slices.Contains(compiler.Archs(), "native")
	if compiler.IsDriver() && compiler.IsHIP() && namesNoGPU {
		arch := cmp.Or(e.GPU, gpu.DefaultTarget)
		c.args = append([]string{c.args[0]}, llvm.ReplaceArch(compiler, arch).Args...)
		e.addAssumption(fmt.Sprintf("The command names no GPU, so it was built for %s.", arch))
	}
	return c
}
