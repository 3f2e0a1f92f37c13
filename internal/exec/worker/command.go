package worker

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rbisect/rbisect/internal/base/isolation"
	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/exec/wrapper"
	"github.com/rbisect/rbisect/internal/probe"
)

// A commandBuilder resolves a step to the arguments, environment and isolation of a process.
type commandBuilder struct{ *workspace }

// createCommand configures the compiler wrappers for step, and returns the command to run.
func (b *commandBuilder) createCommand(step probe.Step) (proc.Command, error) {
	command := proc.Command{
		Dir: b.placeholders.expandText(step.Dir), Env: b.buildEnvironment(step), Timeout: b.computeTimeout(step),
	}
	rocm := b.selectROCmRedirector(step)
	for i, arg := range step.Args {
		arg = b.mirror.RedirectPaths(arg)
		isInstallPrefix := i > 0 && strings.HasSuffix(step.Args[i-1], "-prefix")
		if !hasFinalPaths(step) && !isInstallPrefix {
			arg = rocm.RedirectPaths(arg)
		}
		command.Args = append(command.Args, b.placeholders.expandText(arg))
	}
	if step.Role == probe.Configure && b.toolchain.HIPLangDir != "" {
		command.Args = append(command.Args, "-DCMAKE_HIP_COMPILER_ROCM_ROOT="+string(b.wrappers))
	}
	config := wrapper.Config{
		Toolchain: b.toolchain, Role: step.Role, Mirror: b.mirror, Watch: b.probe.Capture, Edits: b.expandEdits(),
		ROCm:        b.newROCmRedirector(b.toolchain.Root),
		PrivateDirs: append([]string{b.tree.root}, b.isolator.projectOverlays...),
	}
	if step.Role == probe.Prepare {
		config.Edits, config.Watch = config.Edits.SelectLibraryEdits(), probe.CaptureOptions{}
	}
	config.ROCm.ExcludedDirs = append(config.ROCm.ExcludedDirs, b.listChosenROCmRoots()...)
	return command, errors.Join(b.wrappers.BeginStep(config, command.Env), b.makeDirectory(command.Dir),
		b.routeThroughWrapper(&command), b.confineCommand(&command))
}

// routeThroughWrapper makes a command that calls a compiler directly use a wrapper, and creates the compiler's output
// directories.
func (b *commandBuilder) routeThroughWrapper(command *proc.Command) error {
	name := command.Args[0]
	var err error
	for _, dir := range compiler.ListTempDirs(command.Args, b.view.scratchDir) {
		err = errors.Join(err, b.makeDirectory(dir))
	}
	if family.IdentifyTool(name).Name == "" {
		return err
	}
	for _, output := range family.FindByProgram(name, nil).ParseCommand(name, command.Args[1:]).ListOutputFiles() {
		if !filepath.IsAbs(output) {
			output = filepath.Join(command.Dir, output)
		}
		err = errors.Join(err, b.makeDirectory(filepath.Dir(output)))
	}
	if strings.ContainsRune(name, filepath.Separator) {
		command.Args = append([]string{wrapper.AnyProgram}, command.Args...)
	} else if !b.wrappers.Has(name) {
		err = errors.Join(err, b.wrappers.InstallWrappers([]string{name}))
	}
	return err
}

// confineCommand configures command to run in the sandbox if there is one, and otherwise under the isolation policy.
func (b *commandBuilder) confineCommand(command *proc.Command) error {
	if box := b.config.Sandbox; box != nil {
		readablePaths := append([]string{string(b.wrappers)}, b.toolchainPaths...)
		if library := b.config.Project.Library; library != nil {
			readablePaths = append(readablePaths, library.ObjectDirs()...)
		}
		command.Jail = box.NewJail(command.Dir, readablePaths,
			[]string{b.tree.root, b.view.scratchDir, b.wrappers.RecordsDir()})
	} else if b.policy.Method != isolation.None {
		command.Isolation, b.policy.Channels = &b.policy, b.adjustments.channels
		if !family.RunsOnlyCompilers(b.probe) {
			b.policy.Channels = mergeSorted(b.policy.Channels, isolation.FindChannels(slices.Concat(command.Args, command.Env)))
		}
	}
	return os.MkdirAll(b.tree.root, 0o700)
}

// expandEdits returns a copy of the probe's edits with placeholders expanded.
func (w *workspace) expandEdits() probe.Edits {
	edits := w.probe.Edits
	edits.Add, edits.Drop = slices.Clone(edits.Add), slices.Clone(edits.Drop)
	edits.ProcessFlags = slices.Clone(edits.ProcessFlags)
	for i, flag := range edits.Add {
		edits.Add[i] = w.placeholders.expandText(w.mirror.RedirectPaths(flag))
	}
	for i, flag := range edits.Drop {
		edits.Drop[i] = w.placeholders.expandText(flag)
	}
	for i, flags := range edits.ProcessFlags {
		edits.ProcessFlags[i].Process.File = w.placeholders.expandText(flags.Process.File)
	}
	edits.Only = slices.Clone(edits.Only)
	for i, process := range edits.Only {
		edits.Only[i].File = w.placeholders.expandText(process.File)
	}
	return edits
}

func (w *workspace) computeTimeout(step probe.Step) time.Duration {
	limit := min(cmp.Or(step.Timeout, w.probe.Timeout), w.probe.Timeout)
	if step.IsLongRunning() {
		limit = cmp.Or(w.probe.PrepareTimeout, limit)
	}
	if box := w.config.Sandbox; box != nil {
		return min(cmp.Or(limit, box.Time), box.Time)
	}
	return limit
}
