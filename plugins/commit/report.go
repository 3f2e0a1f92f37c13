package commit

import (
	"fmt"
	"slices"
	"time"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/plugins"
)

// A findingBuilder records the results of a commitSearch in a finding, and formats its summary and notes.
type findingBuilder struct {
	plugins.Finding
	library *repository
}

func (f *findingBuilder) addNote(format string, args ...any) {
	f.Notes = append(f.Notes, fmt.Sprintf(format, args...))
}

// setBoundary sets the fields that a culprit and a fixing commit share. It returns the public hash of found.Bad, or ""
// if found is ambiguous.
func (f *findingBuilder) setBoundary(found boundary) (hash string, err error) {
	f.Status, f.Repeat, f.Candidates = found.Status, found.repeat, nil
	for i, candidate := range found.Candidates {
		if i == 0 { // only the newest candidate can be the uncommitted changes
			candidate = f.library.getPublicHash(candidate)
		}
		f.Candidates = append(f.Candidates, candidate)
	}
	if found.Status == plugins.Ambiguous {
		return "", nil
	}
	revision, err := f.library.Describe(found.Bad)
	f.Before, f.Subject, f.Uncommitted = found.parentVerdict, revision.Subject, revision.Uncommitted
	if !f.Uncommitted {
		f.Date = revision.Date.Format(time.DateOnly)
	}
	return f.library.getPublicHash(found.Bad), err
}

func (f *findingBuilder) setCulprit(culprit boundary) (err error) {
	f.FirstBad, err = f.setBoundary(culprit)
	f.Before = culprit.parentVerdict
	switch {
	case culprit.Status == plugins.Ambiguous:
		f.Summary = "began with one of " + english.FormatCount(len(f.Candidates), "commit") +
			", between which the repro cannot be judged"
	case culprit.Status == plugins.Found:
		f.Summary = "began with " + f.library.formatCommit(culprit.Bad)
	case f.library.describeCommit(culprit.Bad).Shallow:
		f.Status, f.FirstBad, f.Subject, f.Date = plugins.Inconclusive, "", "", ""
		f.Summary, f.Candidates = "is older than this shallow clone's history", []string{}
		f.addNote("The oldest commit of this shallow clone, %s, has the failure. git fetch --unshallow fetches the rest.",
			f.library.formatCommit(culprit.Bad))
	case culprit.parentVerdict == "":
		f.Summary = "shows as far back as the library's first commit, " + f.library.formatCommit(culprit.Bad)
	default:
		f.Summary = "has been there at least since " + f.library.formatCommit(culprit.Bad) +
			", before which the repro cannot be judged"
		f.addNote("Older commits could not be tested: %s", culprit.reason)
	}
	if f.Status == plugins.NeverWorked && culprit.Untried > 0 {
		f.addNote("No good commit was found in a sample of the history. If you know of one, name it with --good.")
	}
	return err
}

// setRemainingRange records the range that a canceled search had reached.
func (f *findingBuilder) setRemainingRange(remainingRange boundary) {
	if remainingRange.Good != "" && len(remainingRange.Candidates) > 0 {
		f.LastGood, f.Candidates = remainingRange.Good, remainingRange.Candidates
		f.Candidates[0] = f.library.getPublicHash(remainingRange.Candidates[0])
	} else if remainingRange.Bad != "" && remainingRange.Bad != f.library.Bad {
		f.addNote("No good commit was found yet. The oldest bad one is %s.", f.library.formatCommit(remainingRange.Bad))
	}
}

func (f *findingBuilder) addBoundaryNote(culprit boundary) {
	if culprit.Status == plugins.Ambiguous {
		f.addNote("The last good commit is %s, and the next that is bad is %s.",
			f.library.formatCommit(culprit.Good), f.library.formatCommit(culprit.Bad))
	} else if parents, _ := f.library.Parents(culprit.Bad); len(parents) > 1 && culprit.parentVerdict == plugins.Good {
		f.addNote("The commit is a merge, and each of its parents is good by itself.")
	}
}

// setRevertResult records the trial of the failing revision with the cause reverted.
func (f *findingBuilder) setRevertResult(revertTrial plugins.Trial) {
	f.VerdictAfterRevert = revertTrial.Verdict
	switch f.VerdictAfterRevert {
	case plugins.Good:
		if revertTrial.Works() {
			f.Workarounds = []string{"revert the change to " + english.JoinAnd(summarizeFiles(f.Hunks))}
		} else if revertTrial.NewFailure != "" {
			f.addNote("With the change reverted, the failing revision has another failure: %s", revertTrial.NewFailure)
		}
		f.Repeat = append(f.Repeat, plugins.Repeat{
			Point: "the failing revision with the change reverted", Verdict: plugins.Good, Command: revertTrial.Command,
		})
	case "":
		f.addNote("The commit's lines have changed since, so rbisect could not revert them at the failing revision.")
	case plugins.Other, plugins.Untestable:
		f.addNote("With the change reverted, the failing revision cannot be judged: %s", revertTrial.Reason)
	case plugins.Bad:
	}
}

func (f *findingBuilder) setLibraryUnused() {
	f.Status, f.Summary = plugins.None, "depends on no tracked file of the library"
	f.addNote("The build reads no tracked file of %s.", f.library.Dir)
	f.addUntrackedNote()
}

func (f *findingBuilder) addUntrackedNote() {
	if file := f.library.UntrackedFile; file != "" {
		f.addNote("The build reads %s, which git does not track, so it was the same at every commit. "+
			"If it is generated, make it with --prepare.", file)
	}
}

// summarizeFiles returns the paths that hunks change, or their count if there are more than three.
func summarizeFiles(hunks []plugins.Hunk) []string {
	var files []string
	for _, hunk := range hunks {
		files = append(files, hunk.File)
	}
	if files = slices.Compact(files); len(files) > 3 {
		return []string{english.FormatCount(len(files), "file")}
	}
	return files
}
