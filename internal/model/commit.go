package model

// A Commit holds the details of a search through the library's history.
type Commit struct {
	// Candidates lists the possible culprits. It has one entry if the culprit is known.
	Candidates []string `json:"candidates"`
	Before     Verdict  `json:"before,omitempty"` // the verdict of the first bad commit's parent
	Subject    string   `json:"subject,omitempty"`
	Date       string   `json:"date,omitempty"`
	// Author and URL are set by rbisect. URL is the commit's web page, if known.
	Author string `json:"author,omitempty"`
	URL    string `json:"url,omitempty"`
	// LastGood is set if the search was stopped. Candidates then lists the remaining commits, newest first.
	LastGood string `json:"last_good,omitempty"`
	// Uncommitted is true if the culprit is the uncommitted changes of the working tree. Their hash is all zeros, as in
	// git blame.
	Uncommitted bool `json:"uncommitted,omitempty"`

	// Hunks is a minimal subset of the change that causes the failure.
	Hunks []Hunk `json:"hunks,omitempty"`
	// Submodule is set if the commit causes the failure only by updating a submodule.
	Submodule *Submodule `json:"submodule,omitempty"`
	// VerdictAfterRevert is the verdict of the failing revision with Hunks reverted, if they can be reverted.
	VerdictAfterRevert Verdict `json:"undone,omitempty"`
	// AlsoCausedBy is a later commit that still causes the failure after Hunks are reverted.
	AlsoCausedBy string `json:"also_caused_by,omitempty"`
	// Renames lists the renames applied to build older commits, as "OLD -> NEW".
	Renames []string `json:"moved,omitempty"`
	// EarlierCulprits lists commits that caused the same failure before, and no longer do.
	EarlierCulprits []string `json:"earlier,omitempty"`
	// Branches holds the result for each branch that is ahead of the failing revision.
	Branches []BranchResult `json:"branches,omitempty"`
}

// A BranchResult records whether the failure is fixed on a branch.
type BranchResult struct {
	Name string `json:"name"`
	Tip  string `json:"tip"`
	// Verdict is the verdict of Tip: Bad, or Good if the branch has fixed the failure.
	Verdict Verdict `json:"verdict"`
	// FirstFixed is the commit that fixed the failure, if that is known. Otherwise Candidates may hold that commit.
	FirstFixed string   `json:"first_fixed,omitempty"`
	Subject    string   `json:"subject,omitempty"`
	Date       string   `json:"date,omitempty"`
	Author     string   `json:"author,omitempty"`
	URL        string   `json:"url,omitempty"`
	Candidates []string `json:"candidates,omitempty"`
}

// A Hunk is one contiguous section of a unified diff.
type Hunk struct {
	File  string `json:"file"`
	Patch string `json:"patch"`
}

// A Submodule identifies the culprit commit in a submodule's history.
type Submodule struct {
	Path     string `json:"path"`
	FirstBad string `json:"first_bad"`
	Subject  string `json:"subject"`
	Date     string `json:"date"`
}
