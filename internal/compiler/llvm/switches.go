package llvm

import (
	"strings"

	"github.com/rbisect/rbisect/internal/compiler"
	"github.com/rbisect/rbisect/internal/probe"
)

// A passSwitch disables one pass with a driver flag, an LLVM option, or both.
type passSwitch struct {
	pass, flag, option string
	backEnd, onlyGPU   bool
}

// passSwitches is ordered by how likely each pass is to be the culprit, which breaks ties. The inliner has no switch:
// disabling it would lower a kernel's metrics only by moving its code to other functions.
var passSwitches = []passSwitch{
	{pass: "SLPVectorizerPass", flag: "-fno-slp-vectorize"},
	// A linker that reruns the optimizer does not receive the driver flag.
	{pass: "SLPVectorizerPass", flag: "-fno-slp-vectorize", option: "-slp-threshold=1000000"},
	{pass: "LoopVectorizePass", flag: "-fno-vectorize"},
	{pass: "LoopUnrollPass", flag: "-fno-unroll-loops"},
	{pass: "AMDGPU Promote Alloca to vector", option: "-disable-promote-alloca-to-vector", backEnd: true, onlyGPU: true},
	{pass: "GPU Load and Store Vectorizer", option: "-amdgpu-load-store-vectorizer=0", backEnd: true, onlyGPU: true},
	{pass: "Loop Strength Reduction", option: "-disable-lsr", backEnd: true},
	{pass: "CodeGen Prepare", option: "-disable-cgp", backEnd: true},
	{pass: "Machine Loop Invariant Code Motion", option: "-disable-machine-licm", backEnd: true},
	{pass: "Machine Common Subexpression Elimination", option: "-disable-machine-cse", backEnd: true},
	{pass: "Machine code sinking", option: "-disable-machine-sink", backEnd: true},
	{pass: "Machine Instruction Scheduler", option: "-enable-misched=0", backEnd: true},
}

// ListSwitches implements compiler.PassSwitcher.
func (c Command) ListSwitches(target string) (switches []compiler.Switch) {
	for _, s := range passSwitches {
		var flags []string
		switch {
		case s.onlyGPU && target == probe.Host, c.Tool == Opt, c.Tool == LLC && !s.backEnd, c.IsCC1() && s.flag != "",
			s.flag != "" && s.option != "" && target == probe.Host:
			continue
		case c.Tool == LLC:
			flags = []string{s.option}
		case s.option != "":
			flags = append(strings.Fields(s.flag), "-mllvm", s.option)
		default:
			flags = []string{s.flag}
		}
		switches = append(switches, compiler.Switch{Pass: s.pass, Flags: flags})
	}
	return switches
}
