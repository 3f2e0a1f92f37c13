package llvm

import (
	"slices"

	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/probe"
)

// A flagRouter determines which process of a job each entry of Edits.ProcessFlags applies to.
type flagRouter struct{ *compiler.Run }

// selectCompilerFlags returns the process flags that apply to a compiler process of command.
func (r flagRouter) selectCompilerFlags(command Command) []probe.ProcessFlags {
	if len(command.Sources()) == 0 && !command.IsDriver() {
		return r.SelectProcessFlags([]string{"-"})
	}
	return r.SelectProcessFlags(command.Sources())
}

// applyToLinker returns command with the process flags that apply to the linker of the job's output.
func (r flagRouter) applyToLinker(command Command) Command {
	for _, flags := range r.Edits.ProcessFlags {
		linksOutput := flags.Process.Linker && flags.Process.File == r.Job.Product
		if linksOutput && command.IsDriver() && !r.linksOneSource(command, flags.Process) {
			command = addLinkerFlags(command, flags.Process.Target, flags.Flags)
		}
	}
	return command
}

// linksOneSource reports whether id is the linker of the GPU code of a single source file of command.
func (r flagRouter) linksOneSource(command Command, id probe.ProcessID) bool {
	return id.Linker && id.Target != probe.Host && command.IsDriver() && command.IsHIP() && !command.Has("-fgpu-rdc") &&
		slices.ContainsFunc(command.Sources(), func(source string) bool { return r.Abs(source) == id.File })
}

// selectDeviceLinkerFlags returns the process flags that apply to the linker of a single source file's GPU code.
func (r flagRouter) selectDeviceLinkerFlags(command Command) []probe.ProcessFlags {
	return slices.DeleteFunc(slices.Clone(r.Edits.ProcessFlags), func(flags probe.ProcessFlags) bool {
		return !r.linksOneSource(command, flags.Process)
	})
}

// collectFlags returns the concatenated flags of the entries of processFlags for the process id.
func collectFlags(processFlags []probe.ProcessFlags, id probe.ProcessID) []string {
	var matchingFlags []string
	for _, flags := range processFlags {
		if flags.Process == id {
			matchingFlags = append(matchingFlags, flags.Flags...)
		}
	}
	return matchingFlags
}

// findLinkedTarget returns the only GPU whose linker the probe tests, or "". If several linkers have flags, the last is
// the one being searched.
func (r flagRouter) findLinkedTarget(command Command) string {
	if flags := r.selectDeviceLinkerFlags(command); len(flags) > 0 {
		return flags[len(flags)-1].Process.Target
	}
	selectedIDs := r.Edits.Only
	isOther := func(id probe.ProcessID) bool { return id.Target != selectedIDs[0].Target || id.Target == probe.Host }
	if len(selectedIDs) == 0 || r.Edits.FrontEndOnly || slices.ContainsFunc(selectedIDs, isOther) {
		return ""
	}
	return selectedIDs[0].Target
}
