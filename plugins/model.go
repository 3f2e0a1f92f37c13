package plugins

import "github.com/rbisect/rbisect/internal/model"

// A Verdict classifies a trial with respect to one failure.
type Verdict = model.Verdict

// The verdicts. A search that treats Other as Good or Bad can report the wrong culprit.
const (
	Good       Verdict = model.Good       // the build passed the stage that reports the failure
	Bad        Verdict = model.Bad        // the failure reproduced
	Other      Verdict = model.Other      // a different failure occurred, which could mask the searched one
	Untestable Verdict = model.Untestable // this point cannot be tested
)

// A Kind is a category of failure.
type Kind = model.Kind

// The kinds of failure.
const (
	KindError  Kind = model.KindError  // a compiler or linker reports an error
	KindCrash  Kind = model.KindCrash  // a compiler crashes
	KindHang   Kind = model.KindHang   // a compiler exceeds the timeout
	KindRun    Kind = model.KindRun    // the program produces an incorrect result
	KindAsm    Kind = model.KindAsm    // a pattern is in the assembly, or missing from it
	KindIR     Kind = model.KindIR     // a pattern is in the LLVM IR, or missing from it
	KindOutput Kind = model.KindOutput // a pattern is in the build or program output, or missing from it
	KindScript Kind = model.KindScript // the user's script reports a failure
	KindMetric Kind = model.KindMetric // a metric exceeds its threshold
)

// A Stage is a part of a build.
type Stage = model.Stage

// The stages, in order. Later releases may add some.
const (
	StageSetUp    Stage = model.StageSetUp // a driver or CMake rejects the build
	StageFrontEnd Stage = model.StageFrontEnd
	StageBackEnd  Stage = model.StageBackEnd // optimization, code generation and assembly
	StageLink     Stage = model.StageLink
	StageRun      Stage = model.StageRun
)

// A Change is a modification of the baseline build. The zero value is the baseline.
//
// Its fields are Level, Arch, Toolchain, Revision, Choices, AddFlags, DropFlags, Env, Limit, WithoutPass, Between and
// Hints. See [model.Change].
type Change = model.Change

// FullPipeline is the value of Change.WithoutPass that omits no pass.
const FullPipeline = model.FullPipeline

// Hints control how a trial is run and displayed. The zero value requests a verdict that is reliable enough to report.
//
// Its fields are Name, Point, Extent, Urgent, Step, Next and Left. See [model.Hints].
type Hints = model.Hints

// An Extent is how much of the user's build a trial runs.
type Extent = model.Extent

// The values of Extent.
const (
	// DefaultExtent runs the failing jobs, or the full build if the change could alter those jobs.
	DefaultExtent Extent = model.DefaultExtent
	// Quick runs the minimum that can reproduce the failure. It is a shortcut: confirm a boundary without it.
	Quick Extent = model.Quick
	// Proof runs the full build. If the build is one slow compiler command, it runs only the failing process.
	Proof Extent = model.Proof
	// Preprocess only preprocesses the failing source, for Change.Level and Change.Arch. The trial has no verdict, and
	// Trial.Build is equal for equal preprocessed text. Trial.Build is "" if the failure may depend on more than that
	// text, if the change sets any other field, or if building is no slower than preprocessing.
	Preprocess Extent = model.Preprocess
)

// A Process is one compiler or linker process of the build.
//
// Its fields are File, Target, Linker, IsFailing and HasShortcuts. See [model.Process].
type Process = model.Process

// A PassLimit restricts Process to the first Runs runs of skippable passes.
//
// Its fields are Process, Runs, DisabledProcesses and Shortcut. See [model.PassLimit].
type PassLimit = model.PassLimit

// NoLimit as PassLimit.Runs allows every run, and still counts them.
const NoLimit = model.NoLimit

// A ValueRange is the two metric values between which a step is searched for.
//
// Its fields are Better and Worse. See [model.ValueRange].
type ValueRange = model.ValueRange

// A Finding is the result of searching one axis for one failure. docs/report.md describes its JSON.
//
// Its fields are Status, Stopped, Summary, Condition, Points, PointsBefore, Working, Values, Steps, Gains, Times,
// FirstBad, FirstFixed, FirstBadCandidates, FirstFixedCandidates, DefaultStandard, CommitRanges, Culprits,
// SufficientFlagSets, Suspects, Pass, Evidence, Commit, Confidence, Notes, Workarounds and Repeat. See [model.Finding].
type Finding = model.Finding

// A CommitRange is the commits of one repository after From, up to To.
//
// Its fields are Name, URL, From and To. See [model.CommitRange].
type CommitRange = model.CommitRange

// A Suspect is a compiler commit that matches the failure's symptoms. No trial has confirmed it as the culprit.
//
// Its fields are Commit, Subject, Date, Reason and Fix. See [model.Suspect].
type Suspect = model.Suspect

// A Status is the outcome of a search.
type Status = model.Status

// The outcomes of a search.
const (
	Found        Status = model.Found
	None         Status = model.None         // this axis has no culprit
	Inconclusive Status = model.Inconclusive // the search could not be finished
	NeverWorked  Status = model.NeverWorked  // no earlier commit is good
	Ambiguous    Status = model.Ambiguous    // the commits between good and bad are untestable
)

// A Repeat is a command that reproduces one side of a boundary.
//
// Its fields are Point, Verdict and Command. See [model.Repeat].
type Repeat = model.Repeat

// A Point is a named value of an axis, with its verdict.
//
// Its fields are Name and Verdict. See [model.Point].
type Point = model.Point

// Points is encoded as a JSON object that maps names to verdicts and preserves their order.
type Points = model.Points

// A Role is the effect of a pass on a failure.
type Role = model.Role

// The roles of a pass.
const (
	Breaks     Role = model.Breaks     // the failure reproduces after the pass has run
	Required   Role = model.Required   // the failure disappears after the pass has run
	Introduces Role = model.Introduces // the pass cannot be skipped, and the pattern first appears in its output
	Slow       Role = model.Slow       // the pass accounts for most of a slow compilation
)

// A Pass is one run of an LLVM pass. For gcc it is an option, such as -ftree-pre, and has no unit, index or source.
//
// Its fields are Role, Name, Unit, Index, Total, Level, Source, Target, Function and IsDiagnosticOnly. See
// [model.Pass].
type Pass = model.Pass

// Evidence holds the results of inspecting the compiler or the program. Paths refer to files that rbisect saved.
//
// Its fields are IRBefore, IRAfter, Diff, Reproducer, Reduced, VerdictWithoutRun, InvalidAfter, Invalid, Sanitizers,
// StrictAliasing and InexactMath. See [model.Evidence].
type Evidence = model.Evidence

// A Commit holds the details of a search through the library's history.
//
// Its fields are Candidates, Before, Subject, Date, Author, URL, LastGood, Uncommitted, Hunks, Submodule,
// VerdictAfterRevert, AlsoCausedBy, Renames, EarlierCulprits and Branches. See [model.Commit].
type Commit = model.Commit

// A BranchResult records whether the failure is fixed on a branch.
//
// Its fields are Name, Tip, Verdict, FirstFixed, Subject, Date, Author, URL and Candidates. See [model.BranchResult].
type BranchResult = model.BranchResult

// A Hunk is one section of a unified diff.
//
// Its fields are File and Patch. See [model.Hunk].
type Hunk = model.Hunk

// A Submodule identifies the culprit commit in a submodule's history.
//
// Its fields are Path, FirstBad, Subject and Date. See [model.Submodule].
type Submodule = model.Submodule

// A Step is a release or a commit at which a metric regresses.
//
// Its fields are At, Subject, Date, From, To and Share. See [model.Step].
type Step = model.Step

// A Switch disables one pass: with Flags, or if Flags is empty, with Change.WithoutPass.
//
// Its fields are Pass and Flags. See [model.Switch].
type Switch = model.Switch

// A Gain is the change in a metric when one pass is disabled.
//
// Its fields are Switch, From and To. See [model.Gain].
type Gain = model.Gain

// A PassTime is the total duration of all runs of one pass, and its fraction of the compile job's duration, from 0 to
// 1.
//
// Its fields are Pass, Seconds and Share. See [model.PassTime].
type PassTime = model.PassTime
