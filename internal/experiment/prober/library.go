package prober

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/sealed"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/input/git"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/plugins"
)

// describeLibrary returns nil if the repro has no library.
func describeLibrary(c *trial.Case) *plugins.Library {
	w, baseline := c.Runner().Workspace(), c.Runner().Baseline()
	if baseline.Revision == "" {
		return nil
	}
	outcome, repo := baseline.Outcome, w.Project.Library
	library := &plugins.Library{
		History: history{project: w.Project, repo: repo}, Dir: repo.Dir,
		Bad: baseline.Revision, Good: w.GoodRevision, GoodName: w.Settings.Good, AffectsBuild: c.Runner().ReadsLibrary(),
		ReadFiles: slices.Concat(outcome.Compiled, outcome.BuildFiles), PinnedFile: outcome.Unmirrored,
	}
	branches, _ := repo.ListMainBranches() // after an error, no fix on a branch is reported
	for _, branch := range branches {
		library.Branches = append(library.Branches, plugins.Branch(branch))
	}
	library.File, library.Line = c.FindLibraryLocation()
	var source []byte
	if entry, _ := repo.LookupFile(baseline.Revision, library.File); entry.ID != "" {
		source, _ = repo.Read(entry.ID)
	}
	library.Identifiers = listNearbyIdentifiers(c.Problem, string(source), library.Line)
	diagnostic := c.Problem.Excerpt + " " + strings.Join(c.Problem.Locations, " ")
	for _, file := range outcome.Compiled {
		if strings.Contains(diagnostic, path.Base(file)+":") {
			library.DiagnosticFiles = append(library.DiagnosticFiles, file)
		}
		if w.Project.IsUntracked(file) {
			library.UntrackedFile = cmp.Or(library.UntrackedFile, file)
		}
	}
	return library
}

// history implements plugins.History.
type history struct {
	sealed.Implementation
	project *project.Project
	repo    *git.Repo
}

func (h history) Describe(commit string) (plugins.Revision, error) {
	info, err := h.repo.ReadCommit(commit)
	parents, parentsErr := h.repo.Parents(commit)
	tree := h.project.WorkTree
	return plugins.Revision{
		Subject: info.Subject, Date: info.Date,
		Uncommitted: commit == tree.Commit && commit != tree.Head, Shallow: len(parents) == 0 && h.repo.IsShallow(),
	}, cmp.Or(err, parentsErr)
}

func (h history) Parents(commit string) ([]string, error)    { return h.repo.Parents(commit) }
func (h history) Path(base, tip string) ([]string, error)    { return h.repo.Path(base, tip) }
func (h history) MergeBase(a, b string) (string, error)      { return h.repo.MergeBase(a, b) }
func (h history) Between(base, tip string) ([]string, error) { return h.repo.Between(base, tip) }

func (h history) FindTouches(base, tip string, files, texts []string) ([]plugins.Touch, error) {
	found, err := h.repo.SearchChangedLines(base, tip, files, texts)
	touches := make([]plugins.Touch, len(found))
	for i, touch := range found {
		touches[i] = plugins.Touch(touch)
	}
	return touches, err
}

func (h history) Blame(base, tip, file string, line int) (string, error) {
	return h.repo.BlameLine(base, tip, file, line), nil
}

func (h history) Diff(from, to string) ([]plugins.Edit, error) {
	changes, err := h.repo.DiffCommits(from, to)
	var edits []plugins.Edit
	for _, change := range changes {
		if !h.project.IsInReproDir(change.Path) {
			edits = append(edits, convertToEdit(git.Hunk{Change: change, IsEntireFile: true}))
		}
	}
	return edits, err
}

func (h history) Split(edit plugins.Edit) ([]plugins.Edit, error) {
	hunks, err := h.repo.SplitChange(convertToHunk(edit).Change)
	edits := make([]plugins.Edit, len(hunks))
	for i, hunk := range hunks {
		edits[i] = convertToEdit(hunk)
	}
	return edits, err
}

func (h history) Show(edit plugins.Edit) ([]plugins.Hunk, error) {
	sections, err := h.repo.FormatSections(convertToHunk(edit).Change)
	if len(sections) == 0 {
		sections = []string{""} // the file is binary, or only its mode changes
	}
	var hunks []plugins.Hunk
	for _, section := range sections {
		hunks = append(hunks, plugins.Hunk{File: edit.File, Patch: strings.ToValidUTF8(section, "?")})
	}
	return hunks, err
}

func (h history) ListChangedLines(edits []plugins.Edit) (removedLines, addedLines []string, err error) {
	for _, edit := range edits {
		hunks, err := h.repo.SplitChange(convertToHunk(edit).Change)
		if err != nil {
			return nil, nil, err
		}
		for _, hunk := range hunks {
			hunkRemoved, hunkAdded, err := h.repo.ReadHunkLines(hunk)
			if err != nil {
				return nil, nil, err
			}
			removedLines, addedLines = append(removedLines, hunkRemoved...), append(addedLines, hunkAdded...)
		}
	}
	return removedLines, addedLines, nil
}

func (h history) Apply(commit string, edits []plugins.Edit) (string, error) {
	hunks := make([]git.Hunk, len(edits))
	for i, edit := range edits {
		hunks[i] = convertToHunk(edit)
	}
	return h.repo.ApplyHunks(commit, hunks)
}

func (h history) Revert(commit string, edits []plugins.Edit) (string, error) {
	changes := make([]git.Change, len(edits))
	for i, edit := range edits {
		changes[i] = convertToHunk(edit).Change
	}
	return h.repo.RevertChanges(commit, changes)
}

func (h history) FindSubmodule(commit, file string) (path, submoduleCommit string, err error) {
	if path = h.repo.FindSubmodule(commit, file); path == "" {
		return "", "", nil
	}
	entry, err := h.repo.LookupEntry(commit, path)
	return path, entry.ID, err
}

func (h history) UpdateSubmodule(commit, path, submoduleCommit string) (string, error) {
	return h.repo.CommitEdits(commit, "Another commit of a submodule",
		map[string]git.Entry{path: git.NewRootEntry(submoduleCommit)})
}

func convertToEdit(hunk git.Hunk) plugins.Edit {
	formatEntry := func(entry git.Entry) string { return strings.TrimSpace(string(entry.Mode) + " " + entry.ID) }
	return plugins.Edit{
		File: hunk.Path, Before: formatEntry(hunk.From), After: formatEntry(hunk.To),
		IsFullFile: hunk.IsEntireFile, Start: hunk.Start, End: hunk.End, Lines: hunk.Lines,
	}
}

func convertToHunk(edit plugins.Edit) git.Hunk {
	parseEntry := func(version string) git.Entry {
		mode, id, _ := strings.Cut(version, " ")
		if id == "" {
			return git.Entry{}
		}
		return git.Entry{Name: path.Base(edit.File), Mode: git.Mode(mode), ID: id}
	}
	return git.Hunk{
		Path: edit.File, From: parseEntry(edit.Before), To: parseEntry(edit.After),
		IsEntireFile: edit.IsFullFile, Start: edit.Start, End: edit.End, Lines: edit.Lines,
	}
}
