package plugins

import (
	"time"

	"github.com/rbisect/rbisect/internal/base/sealed"
)

// A Library is the git checkout that contains the repro, or the one that --library names. File paths are relative to
// its root.
type Library struct {
	History
	Dir string `wire:"dir"`
	// Bad is the commit at which the failure reproduces.
	Bad string `wire:"bad"`
	// Good is the commit that --good resolves to, and GoodName is the flag's value. Both may be empty.
	Good     string `wire:"good"`
	GoodName string `wire:"good_name"`

	// AffectsBuild is true if the build reads, or may read, a tracked file.
	AffectsBuild bool `wire:"matters"`
	// ReadFiles lists the files that the baseline build read, and DiagnosticFiles those that the failure's diagnostic
	// names.
	ReadFiles       []string `wire:"reads"`
	DiagnosticFiles []string `wire:"diagnosed"`
	// File and Line are where the failure is first reported, if that is in the library.
	File string `wire:"file"`
	Line int    `wire:"line"`
	// Identifiers lists the identifiers that the failure's diagnostic and the code around its line use.
	Identifiers []string `wire:"names"`
	// UntrackedFile is an untracked file that the build reads. It is identical at every commit.
	UntrackedFile string `wire:"untracked"`
	// PinnedFile is a tracked file that the sources include by its absolute path, so that no other commit can replace it.
	PinnedFile string `wire:"pinned"`
	// Branches lists the checkout's upstream branch and its default branches, as they were last fetched.
	Branches []Branch `wire:"branches"`
}

// A Branch is a branch's short name, such as origin/main, and its newest commit.
type Branch struct {
	Name string `wire:"name"`
	Tip  string `wire:"tip"`
}

// A History reads a library's commits, and creates commits for trials. It never writes to the user's repository. The
// files and commits of a submodule are treated as part of the library.
//
// Only rbisect implements this interface, and later releases may add methods.
type History interface {
	sealed.Interface

	// Describe returns the metadata of commit.
	Describe(commit string) (Revision, error)
	// Parents lists a commit's parents, first parent first.
	Parents(commit string) ([]string, error)
	// Path returns a chain of parents from base to tip, oldest first, and prefers first parents. base is an ancestor of
	// tip, or "" for the root commit.
	Path(base, tip string) ([]string, error)
	// MergeBase returns a newest common ancestor of a and b, or "".
	MergeBase(a, b string) (string, error)
	// Between lists the ancestors of tip, itself included, that are not ancestors of base, newest first.
	Between(base, tip string) ([]string, error)
	// FindTouches lists the commits after base, on the path to tip, that change any of files, newest first. It sets each
	// Touch.Texts to the entries of texts that match; an entry does not match part of a longer identifier. A file in a
	// submodule is represented by the submodule's path.
	FindTouches(base, tip string, files, texts []string) ([]Touch, error)
	// Blame returns the commit after base that last modified line of file, or "". base may be "".
	Blame(base, tip, file string, line int) (string, error)

	// Diff returns one edit for each file that differs between the commits from and to, except the repro's files. If
	// from is "", it lists the files of to.
	Diff(from, to string) ([]Edit, error)
	// Split divides a full-file edit into the smallest possible line edits.
	Split(edit Edit) ([]Edit, error)
	// Show formats a full-file edit as the hunks of a git diff.
	Show(edit Edit) ([]Hunk, error)
	// ListChangedLines returns the lines that the full-file edits remove and add.
	ListChangedLines(edits []Edit) (removed, added []string, err error)
	// Apply creates a child of commit by applying edits, which are relative to commit, in order.
	Apply(commit string, edits []Edit) (string, error)
	// Revert creates a child of commit by reverting earlier full-file edits. It returns "" if they conflict with later
	// changes.
	Revert(commit string, edits []Edit) (string, error)

	// FindSubmodule returns the path and the commit of the outermost submodule that contains file at commit. Both are ""
	// if there is none.
	FindSubmodule(commit, file string) (path, submoduleCommit string, err error)
	// UpdateSubmodule creates a child of commit in which the submodule at path points to submoduleCommit.
	UpdateSubmodule(commit, path, submoduleCommit string) (string, error)
}

// A Revision describes a commit.
type Revision struct {
	Subject string    `wire:"subject"`
	Date    time.Time `wire:"date"`
	// Uncommitted is true if rbisect created the commit from the uncommitted changes of the working tree.
	Uncommitted bool `wire:"uncommitted"`
	// Shallow is true if the commit's parents are missing because the clone is shallow.
	Shallow bool `wire:"shallow"`
}

// A Touch is a commit, with the requested files that differ from its first parent.
type Touch struct {
	Commit string   `wire:"commit"`
	Files  []string `wire:"files"`
	// Texts lists the texts passed to FindTouches that occur in a line that the commit adds to or removes from Files.
	Texts []string `wire:"texts"`
}

// An Edit is a change to one file, or a part of that change.
type Edit struct {
	File string `wire:"file"`
	// Before and After are opaque IDs of the file's two versions, and are empty if the file does not exist. Equal IDs
	// imply equal contents, which only a History can read.
	Before string `wire:"before"`
	After  string `wire:"after"`
	// IsFullFile is true if the edit is the file's entire change. Otherwise the edit replaces the old lines in the
	// zero-based range [Start, End).
	IsFullFile bool     `wire:"whole"`
	Start      int      `wire:"start"`
	End        int      `wire:"end"`
	Lines      []string `wire:"lines"`
}
