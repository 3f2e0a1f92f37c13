package model

// A Change is a modification of the baseline build. The zero value is the baseline.
type Change struct {
	Level     string            `wire:"level"`      // an optimization level, such as "O2"
	Arch      string            `wire:"arch"`       // the only GPU target to build for
	Toolchain string            `wire:"toolchain"`  // a toolchain name; a release in a range is fetched on demand
	Revision  string            `wire:"revision"`   // a commit of the library
	Choices   map[string]string `wire:"choices"`    // maps a choice in rbisect.yaml to the selected option
	AddFlags  []string          `wire:"add_flags"`  // arguments to append to the compiler command
	DropFlags []string          `wire:"drop_flags"` // entries of Failure.Flags to remove
	Env       []string          `wire:"env"`        // environment variables for the build, as NAME=value
	Limit     *PassLimit        `wire:"limit"`      // limits the pass runs of one compiler process
	// WithoutPass compiles the failing process with a custom pipeline that omits the pass named by Switch.Pass. The
	// value FullPipeline uses the custom pipeline and omits no pass.
	WithoutPass string `wire:"without_pass"`
	// Between classifies a metric by a threshold within this range instead of Metric.Threshold.
	Between *ValueRange `wire:"between"`

	Hints Hints `wire:"hints"`
}

// FullPipeline is the value of Change.WithoutPass that omits no pass.
const FullPipeline = "no pass"

// Hints control how a trial is run and displayed. The zero value requests a verdict that is reliable enough to report.
type Hints struct {
	// Name labels the trial in the progress display and the report. The default describes the change.
	Name string `wire:"name"`
	// Point is the trial's key in Finding.Points, if any.
	Point string `wire:"point"`
	// Extent is how much of the build must run.
	Extent Extent `wire:"extent"`
	// Urgent is true if the axis is blocked on this trial, which is then scheduled before sweeps.
	Urgent bool `wire:"urgent"`

	// Step is true if the verdict is an intermediate search step, and will be confirmed before it is reported. A flaky
	// failure then gets fewer runs, and Trial.Command is empty. Step implies Urgent.
	Step bool `wire:"step"`
	// Next lists the changes that may be requested after this step, most probable first. Idle workers build them.
	Next []Change `wire:"next"`
	// Left is the number of remaining points, for the progress display, or 0 if it is unknown.
	Left int `wire:"left"`
}

// An Extent is how much of the user's build a trial runs.
type Extent string

// The values of Extent.
const (
	// DefaultExtent runs the failing jobs, or the full build if the change could alter those jobs.
	DefaultExtent Extent = ""
	// Quick runs the minimum that can reproduce the failure. It is a shortcut: confirm a boundary without it.
	Quick Extent = "quick"
	// Proof runs the full build. If the build is one slow compiler command, it runs only the failing process.
	Proof Extent = "proof"
	// Preprocess only preprocesses the failing source, for Change.Level and Change.Arch. The trial has no verdict, and
	// Trial.Build is equal for equal preprocessed text. Trial.Build is "" if the failure may depend on more than that
	// text, if the change sets any other field, or if building is no slower than preprocessing.
	Preprocess Extent = "preprocess"
)

// A Process is one compiler or linker process of the build.
type Process struct {
	// File is the source that the process compiles or whose GPU code it links, or else the linker's output. It is an
	// identifier for rbisect, not a path to open.
	File string `wire:"file"`
	// Target is a GPU, or "host".
	Target string `wire:"target"`
	Linker bool   `wire:"linker"`

	// IsFailing is true if the failure occurs in this process.
	IsFailing bool `wire:"fails"`
	// HasShortcuts is true if PassInspector.PrepareShortcuts may return a shortcut for this process.
	HasShortcuts bool `wire:"has_shortcuts"`
}

// A PassLimit restricts Process to the first Runs runs of skippable passes.
type PassLimit struct {
	Process Process `wire:"process"`
	Runs    int     `wire:"runs"`
	// DisabledProcesses lists other processes, which run no skippable passes.
	DisabledProcesses []Process `wire:"off"`
	// Shortcut is a name from PassInspector.PrepareShortcuts, or "" for the original process, which compiles the
	// source.
	Shortcut string `wire:"shortcut"`
}

// NoLimit as PassLimit.Runs allows every run, and still counts them.
const NoLimit = -1

// A ValueRange is the two metric values between which a step is searched for.
type ValueRange struct {
	Better float64 `wire:"better"`
	Worse  float64 `wire:"worse"`
}
