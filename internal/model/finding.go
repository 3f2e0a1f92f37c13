package model

// A Finding is the result of searching one axis for one failure. docs/report.md describes its JSON.
type Finding struct {
	Status Status `json:"status,omitempty"`
	// Stopped is set by rbisect if the run was stopped before the axis had finished.
	Stopped bool `json:"stopped,omitempty"`
	// Summary completes the sentence "It ...", as in "shows only at -O0".
	Summary string `json:"summary,omitempty"`
	// Condition is the condition passed to SetCondition.
	Condition string `json:"-" wire:"where"`

	Points Points `json:"points,omitempty"`
	// PointsBefore is set by verify. It holds the verdicts without the fix, and Points those with it.
	PointsBefore Points `json:"points_before,omitempty"`
	// Working is set by Sweep. It lists the names of the points whose trials are valid workarounds.
	Working []string `json:"-" wire:"working"`

	// Values is set by rbisect. It maps the name in Points, or the commit, of each built point to its metric value.
	Values map[string]float64 `json:"values,omitempty"`
	// Steps lists the releases or commits at which a metric gets worse, oldest first.
	Steps []Step `json:"steps,omitempty"`
	// Gains lists the passes whose removal improves a metric, largest improvement first. Times is set for a
	// compile-time metric.
	Gains []Gain     `json:"gains,omitempty"`
	Times []PassTime `json:"times,omitempty"`

	FirstBad   string `json:"first_bad,omitempty"`
	FirstFixed string `json:"first_fixed,omitempty"`
	// FirstBadCandidates lists the candidates for the release that introduced the failure: FirstBad, and the releases
	// directly before it that are neither good nor bad. FirstFixedCandidates is the equivalent for FirstFixed.
	FirstBadCandidates   []string `json:"new_in,omitempty"`
	FirstFixedCandidates []string `json:"gone_in,omitempty"`
	// DefaultStandard lists whichever of FirstBad and FirstFixed differ from the previous release only in their default
	// language standard.
	DefaultStandard []string `json:"default_standard,omitempty"`
	// CommitRanges lists the commits between the last good nightly build and the first bad one.
	CommitRanges []CommitRange `json:"commit_ranges,omitempty"`
	Culprits     []string      `json:"culprits,omitzero"`
	// SufficientFlagSets is set if several sets of flags each trigger the failure. If the sets share a flag that the
	// failure requires, Culprits is the first set. Otherwise it is their union.
	SufficientFlagSets [][]string `json:"sufficient,omitempty"`

	// Suspects is set by the compiler axis until it finds the culprit commit, in descending order of probability.
	Suspects []Suspect `json:"suspects,omitempty"`

	*Pass     `wire:"pass"`     // set by the pass axis if it identifies a pass
	*Evidence `wire:"evidence"` // set by the pass axis if it inspected the compiler
	*Commit   `wire:"commit"`   // set by the commit axis

	// Confidence is the probability that the finding is correct. It is set only for a flaky failure. The confidence for
	// a noisy metric is in the report's failure.
	Confidence  float64  `json:"confidence,omitempty"`
	Notes       []string `json:"notes,omitempty"`
	Workarounds []string `json:"workarounds,omitempty"` // each was tested, and removed the failure
	Repeat      []Repeat `json:"repeat,omitempty"`      // both sides of each boundary
}

// SetCondition sets Summary and Condition from the condition under which the failure reproduces, such as "only at
// -O0". A report joins these conditions into one clause.
func (f *Finding) SetCondition(condition string) {
	f.Summary, f.Condition = "shows "+condition, condition
}

// A CommitRange is the commits of one repository after From, up to To.
type CommitRange struct {
	Name string `json:"name"`
	URL  string `json:"url"`
	From string `json:"from"`
	To   string `json:"to"`
}

// A Suspect is a compiler commit that matches the failure's symptoms. No trial has confirmed it as the culprit.
type Suspect struct {
	Commit  string `json:"commit"`
	Subject string `json:"subject"`
	Date    string `json:"date"`
	Reason  string `json:"reason"`
	// Fix is true if the commit is suspected of fixing the failure rather than causing it.
	Fix bool `json:"fix,omitempty"`
}

// A Status is the outcome of a search.
type Status string

// The values of Status.
const (
	Found        Status = "found"
	None         Status = "none"         // this axis has no culprit
	Inconclusive Status = "inconclusive" // the search could not be finished
	NeverWorked  Status = "never-worked" // no earlier commit is good
	Ambiguous    Status = "ambiguous"    // the commits between good and bad are untestable
)

// A Repeat is a command that reproduces one side of a boundary.
type Repeat struct {
	Point   string  `json:"point"`
	Verdict Verdict `json:"verdict"`
	Command string  `json:"command"`
}
