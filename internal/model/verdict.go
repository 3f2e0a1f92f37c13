// Package model defines the data types that the core and the plugin SDK share. It imports only the standard library.
// Package plugins re-exports each type as an alias, and package wire converts them by their struct tags.
package model

// A Verdict classifies a trial with respect to one failure.
type Verdict string

// The values of Verdict. A search that treats Other as Good or Bad can report the wrong culprit.
const (
	Good       Verdict = "good"       // the build passed the stage that reports the failure
	Bad        Verdict = "bad"        // the failure reproduced
	Other      Verdict = "other"      // a different failure occurred, which could mask it
	Untestable Verdict = "untestable" // this point cannot be tested
)

// A Kind is a category of failure.
type Kind string

// The values of Kind.
const (
	KindError  Kind = "error"  // a compiler or linker reports an error
	KindCrash  Kind = "crash"  // a compiler crashes
	KindHang   Kind = "hang"   // a compiler exceeds the timeout
	KindRun    Kind = "run"    // the program produces an incorrect result
	KindAsm    Kind = "asm"    // a pattern is in the assembly, or missing from it
	KindIR     Kind = "ir"     // a pattern is in the LLVM IR, or missing from it
	KindOutput Kind = "output" // a pattern is in the build or program output, or missing from it
	KindScript Kind = "script" // the user's script reports a failure
	KindMetric Kind = "metric" // a metric exceeds its threshold
)

// A Stage is a part of a build.
type Stage string

// The values of Stage, in execution order. Later releases may add values.
const (
	StageSetUp    Stage = "set-up" // a driver or CMake rejects the build
	StageFrontEnd Stage = "front end"
	StageBackEnd  Stage = "back end" // from the optimizer through the assembler
	StageLink     Stage = "link"
	StageRun      Stage = "run"
)
