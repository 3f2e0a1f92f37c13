package model

// A Step is a release or a commit at which a metric gets worse.
type Step struct {
	At string `json:"at"`
	// Subject and Date are set for a commit.
	Subject string  `json:"subject,omitempty"`
	Date    string  `json:"date,omitempty"`
	From    float64 `json:"from"`
	To      float64 `json:"to"`
	// Share is the step's fraction of the total regression, from 0 to 1.
	Share float64 `json:"share"`
}

// A Switch disables one pass: with Flags, or if Flags is empty, with Change.WithoutPass.
type Switch struct {
	Pass  string   `json:"pass"`
	Flags []string `json:"flags,omitempty"`
}

// A Gain is the change in a metric when one pass is disabled.
type Gain struct {
	Switch `wire:"switch"`
	From   float64 `json:"from"`
	To     float64 `json:"to"`
}

// A PassTime is the total duration of all runs of one pass, and its fraction of the compile job's duration, from 0 to
// 1.
type PassTime struct {
	Pass    string  `json:"pass"`
	Seconds float64 `json:"seconds"`
	Share   float64 `json:"share"`
}
