package llvmir

import (
	"context"
	"fmt"

	"github.com/rbisect/rbisect/internal/compiler/llvm"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/plugins"
)

// FindOrigin finds the first pass whose output matches the failure's pattern, for passes that no limit skips.
func (in *Inspector) FindOrigin(ctx context.Context) (plugins.Finding, error) {
	reportNoPass := func(note string) (plugins.Finding, error) { return plugins.Finding{Notes: []string{note}}, nil }
	c, pattern := in.Case, in.runner.Workspace().Settings.BadIR
	if c.Missing || c.Kind != plugins.KindAsm && c.Kind != plugins.KindIR {
		return plugins.Finding{}, nil
	} else if pattern == "" {
		return reportNoPass("A pass that cannot be skipped may introduce the pattern. " +
			"To find that pass, give --bad-ir a pattern for the same code in the IR.")
	}
	origin, err := in.findFirstDump(ctx, in.PlanWithFlags(llvm.OriginFlags...), pattern)
	switch {
	case err != nil:
		return plugins.Finding{}, err
	case origin == nil && in.HasLinker() && !in.ID.Linker:
		linker := *in.Pipeline
		linker.ID, linker.DisabledProcesses = in.ID.DeviceLinker(), []probe.ProcessID{in.ID}
		return New(&linker).FindOrigin(ctx)
	case origin == nil:
		return reportNoPass(fmt.Sprintf("/%s/ does not appear in the IR after any pass.", pattern))
	case !origin.After:
		return reportNoPass(fmt.Sprintf("/%s/ is in the IR already, so no pass introduces it.", pattern))
	}
	pass, function := in.DescribeLastPass(probe.Passes{}), llvm.DemangleSymbol(origin.Function)
	pass.Role, pass.Name, pass.Unit, pass.Function = plugins.Introduces, origin.Pass, function, function
	command := c.FormatPointCommand(in.BuildFlagsPoint(append([]string{llvm.FormatLimitFlag(0)}, llvm.DumpFlags...)...))
	note := fmt.Sprintf("This pass cannot be skipped. Its output is the first IR that has /%s/.", pattern)
	return plugins.Finding{
		Pass:   &pass,
		Notes:  []string{note},
		Repeat: []plugins.Repeat{{Point: "the IR around each pass", Verdict: plugins.Bad, Command: command}},
	}, nil
}

// findFirstDump executes dumpProbe, and returns the first IR dump that matches pattern, or nil.
func (in *Inspector) findFirstDump(
	ctx context.Context, dumpProbe probe.Probe, pattern string,
) (origin *probe.Dump, err error) {
	dumpProbe.Capture = probe.CaptureOptions{Origin: pattern}
	outcome, err := in.runner.ExecuteProbe(ctx, dumpProbe, probe.Blocking)
	for i := 0; err == nil && origin == nil && i < len(outcome.Jobs); i++ {
		origin = outcome.Jobs[i].Origin
	}
	return origin, err
}
