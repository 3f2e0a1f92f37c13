package bisect

import "github.com/rbisect/rbisect/plugins"

// schemaVersion is the version of the report's JSON. Fields are added to it, and never changed or removed.
const schemaVersion = 1

// A Report holds the results of a run. docs/report.md describes its JSON, and which credentials are redacted.
type Report struct {
	Schema int    `json:"schema"`
	Status Status `json:"status"`
	Repro  string `json:"repro"`

	// Fix names the fix that Verify tested.
	Fix string `json:"fix,omitempty"`

	Baseline Baseline  `json:"baseline,omitzero"`
	Failures []Failure `json:"failures"`
	// Unsearched lists the messages of the failures that exceed the limit on searched failures.
	Unsearched []string `json:"unsearched,omitempty"`
	Notes      []string `json:"notes,omitempty"`
	// Resume is the command that resumes a stopped run. The command line sets it.
	Resume string `json:"resume,omitempty"`
	// CompilerCommand continues the search from a release to the compiler's commit, once the user has filled in its
	// placeholders. The command line sets it.
	CompilerCommand string  `json:"compiler_command,omitempty"`
	Stats           Stats   `json:"stats"`
	Trials          []Trial `json:"trials,omitempty"`
}

// A Status is the overall result of a run.
type Status string

// The values of Status.
const (
	Reproduced    Status = "reproduced"
	NotReproduced Status = "not-reproduced"
	Fixed         Status = "fixed" // the fix removes every failure and introduces none
	NotFixed      Status = "not-fixed"
	NoRepro       Status = "no-repro"     // an issue contains no repro
	Inconclusive  Status = "inconclusive" // an issue's symptom was not observed, and could not be ruled out
	Stopped       Status = "stopped"      // the budget expired or the context was canceled; results are partial
)

// A Baseline is the build in which the failures were searched for.
type Baseline struct {
	Toolchain string `json:"toolchain,omitempty"`
	Library   string `json:"library,omitempty"`
	Revision  string `json:"revision,omitempty"`
	// Assumed describes the detected build, if the settings name no build command.
	Assumed string `json:"assumed,omitempty"`
}

// A Failure is one distinct error or symptom, with each axis's finding.
type Failure struct {
	Kind    plugins.Kind `json:"kind"`
	Message string       `json:"message"`
	// Summary describes the findings in one sentence.
	Summary string   `json:"summary"`
	Places  []string `json:"places,omitempty"`
	Excerpt string   `json:"excerpt,omitempty"`
	// FollowOn lists the errors that no trial has shown separately from this one.
	FollowOn []string `json:"follow_on,omitempty"`
	// OtherWordings lists the messages of other releases or commits for the error at the same location.
	OtherWordings []string `json:"other_wordings,omitempty"`
	// OnlyIn is "host" or "device" for an error that the front end reports for only that side of a source.
	OnlyIn string `json:"only_in,omitempty"`
	// Command is the shell command that reproduces the failure, with the effective flags.
	Command string `json:"command,omitempty"`

	// Metric is set if the failure is a metric.
	Metric *Metric `json:"metric,omitempty"`

	Axes map[string]plugins.Finding `json:"axes"`
	// Reduced is set by Reduce, and by Run if the settings request it.
	Reduced *Reduced `json:"reduced,omitempty"`
	// Advice is the recommended next step. Only Run sets it.
	Advice Advice `json:"advice,omitzero"`
	// Outcome is set by Verify, with the command that builds the baseline with the fix.
	Outcome      Outcome `json:"outcome,omitempty"`
	FixedCommand string  `json:"fixed_command,omitempty"`
	// OutcomeText is the Summary of a verified failure, without the failure's message.
	OutcomeText string `json:"outcome_text,omitempty"`
}

// An Outcome is the effect of a fix on a failure.
type Outcome string

// The values of Outcome.
const (
	Gone    Outcome = "fixed"
	Remains Outcome = "remains"
	New     Outcome = "new"
	Hidden  Outcome = "hidden" // another error prevents its classification
)

// Stats holds the build counts and the duration of a run.
type Stats struct {
	Builds  int     `json:"builds"` // the number of builds executed in this run
	Cached  int     `json:"cached"` // the number of cached results reused from earlier runs
	Workers int     `json:"workers"`
	Seconds float64 `json:"seconds"`
}
