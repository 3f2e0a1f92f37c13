package model

// A Role is the effect of a pass on a failure.
type Role string

// The values of Role.
const (
	Breaks     Role = "breaks"     // the failure reproduces after the pass has run
	Required   Role = "required"   // the failure disappears after the pass has run
	Introduces Role = "introduces" // the pass cannot be skipped, and the pattern first appears in its output
	Slow       Role = "slow"       // the pass accounts for most of a slow compilation
)

// A Pass is one run of an LLVM pass. For gcc it is an option, such as -ftree-pre, and has no unit, index or source.
type Pass struct {
	Role  Role   `json:"role"`
	Name  string `json:"name"`
	Unit  string `json:"unit,omitempty"`  // the IR unit that it ran on, demangled
	Index int    `json:"index,omitempty"` // its number for -opt-bisect-limit
	Total int    `json:"total,omitempty"` // the number of pass runs in the process
	Level string `json:"level,omitempty"` // the optimization level of the searched build

	Source   string `json:"source,omitempty"`   // the file that the process compiles
	Target   string `json:"target,omitempty"`   // the GPU that it compiles for, or "host"
	Function string `json:"function,omitempty"` // the affected function, demangled

	// IsDiagnosticOnly is true if the pass only prints a diagnostic and changes no code, so it is not the cause.
	IsDiagnosticOnly bool `json:"-" wire:"only_reports"`
}

// Evidence holds the results of inspecting the compiler or the program. Paths refer to files that rbisect saved.
type Evidence struct {
	IRBefore string `json:"ir_before,omitempty"`
	IRAfter  string `json:"ir_after,omitempty"`
	// Diff is the change that the pass made to the affected function.
	Diff string `json:"diff,omitempty"`
	// Reproducer is a tested shell command that reproduces the failure, or the pass's change, with only opt or llc.
	Reproducer string `json:"reproducer,omitempty"`
	// Reduced is the equivalent command for IR that llvm-reduce has reduced.
	Reduced string `json:"reduced,omitempty"`
	// VerdictWithoutRun is the verdict when only this pass run is skipped.
	VerdictWithoutRun Verdict `json:"skipped_alone,omitempty"`
	// InvalidAfter is the first pass whose output LLVM's verifiers reject. Invalid is the verifier's message.
	InvalidAfter string `json:"invalid_after,omitempty"`
	Invalid      string `json:"invalid,omitempty"`
	// Sanitizers is SanitizersClean, or the undefined behaviour that UBSan or ASan found in the program itself.
	Sanitizers string `json:"sanitizers,omitempty"`
	// StrictAliasing is true if the program is correct with -fno-strict-aliasing, so the bug may be in the program.
	StrictAliasing bool `json:"strict_aliasing,omitempty"`
	// InexactMath is true if the program is correct when the reordering and fusing of floating-point operations, which
	// the build permits, are disabled.
	InexactMath bool `json:"inexact_math,omitempty"`
}
