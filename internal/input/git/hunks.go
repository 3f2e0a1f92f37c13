package git

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A HunkEditor splits changes into hunks, and applies, reverts and formats them.
type HunkEditor struct{ *TreeStore }

// A Hunk is the smallest unit of a Change: a range of a file's lines and their replacement, or the entire Change.
type Hunk struct {
	Change
	// Start and End are the half-open range of the old lines, from 0. IsEntireFile is set if the change cannot be split.
	Start, End   int
	Lines        []string
	IsEntireFile bool
}

// conflictsWith reports whether h and other, which apply to one version of a file, cannot both be applied.
func (h Hunk) conflictsWith(other Hunk) bool {
	overlaps := h.Start < other.End && other.Start < h.End
	return h.IsEntireFile || other.IsEntireFile || overlaps || h.Start == other.Start && h.End == other.End
}

var hunkHeader = regexp.MustCompile(`(?m)^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@`)

// diffOptions make the output of git diff independent of the user's configuration.
var diffOptions = []string{
	"diff", "--no-ext-diff", "--no-textconv", "--no-color", "--histogram", "--inter-hunk-context=0",
}

func (e Entry) isText() bool { return e.Mode == File || e.Mode == Executable }

// SplitChange splits change into hunks with no context lines.
func (r *HunkEditor) SplitChange(change Change) ([]Hunk, error) {
	entireFileHunks := []Hunk{{Change: change, IsEntireFile: true}}
	if !change.From.isText() || change.From.Mode != change.To.Mode {
		return entireFileHunks, nil
	}
	out, err := r.runGit(append(slices.Clone(diffOptions), "--unified=0", change.From.ID, change.To.ID)...)
	if err != nil {
		return nil, err
	}
	lines, err := r.readLines(change.To)
	var hunks []Hunk
	for _, match := range hunkHeader.FindAllStringSubmatch(out, -1) {
		hunk := Hunk{Change: change}
		hunk.Start, hunk.End = parseLineRange(match[1], match[2])
		if start, end := parseLineRange(match[3], match[4]); end <= len(lines) {
			hunk.Lines = lines[start:end]
		}
		hunks = append(hunks, hunk)
	}
	if len(hunks) == 0 {
		return entireFileHunks, err // git diff prints no hunks for a binary file
	}
	return hunks, err
}

// parseLineRange parses a line range of a hunk header. For an empty range, first is the number of the preceding line.
func parseLineRange(first, count string) (start, end int) {
	start, _ = strconv.Atoi(first)
	length, err := strconv.Atoi(count)
	if err != nil {
		length = 1
	}
	if length > 0 {
		start--
	}
	return start, start + length
}

func (r *HunkEditor) readLines(file Entry) ([]string, error) {
	if file.ID == "" {
		return nil, nil
	}
	content, err := r.Read(file.ID)
	return slices.Collect(strings.Lines(string(content))), err
}

// ReadHunkLines returns the lines that h removes and the lines that it adds.
func (r *HunkEditor) ReadHunkLines(h Hunk) (removedLines, addedLines []string, err error) {
	if removedLines, err = r.readLines(h.From); err != nil || !h.IsEntireFile {
		return removedLines[min(h.Start, len(removedLines)):min(h.End, len(removedLines))], h.Lines, err
	}
	addedLines, err = r.readLines(h.To)
	return removedLines, addedLines, err
}

// ApplyHunks creates a child of commit with hunks applied. hunks must be relative to commit, and sorted by line.
func (r *HunkEditor) ApplyHunks(commit string, hunks []Hunk) (string, error) {
	edits := map[string]Entry{}
	texts := map[string][]string{}
	for _, hunk := range slices.Backward(hunks) {
		edits[hunk.Path] = hunk.To
		if hunk.IsEntireFile {
			continue
		}
		lines, isLoaded := texts[hunk.Path]
		if !isLoaded {
			var err error
			if lines, err = r.readLines(hunk.From); err != nil {
				return "", err
			}
		}
		if hunk.Start < 0 || hunk.End < hunk.Start || hunk.End > len(lines) {
			return "", fmt.Errorf("%s has no lines %d to %d", hunk.Path, hunk.Start, hunk.End)
		}
		texts[hunk.Path] = slices.Replace(lines, hunk.Start, hunk.End, hunk.Lines...)
	}
	for path, lines := range texts {
		var err error
		if edits[path], err = r.WriteFile([]byte(strings.Join(lines, "")), edits[path].Mode, commit); err != nil {
			return "", err
		}
	}
	return r.CommitEdits(commit, "Some hunks", edits)
}

// RevertChanges creates a child of commit that reverts changes. It returns "" if later changes conflict with the
// revert.
func (r *HunkEditor) RevertChanges(commit string, changes []Change) (string, error) {
	edits := map[string]Entry{}
	for _, change := range changes {
		current, err := r.LookupEntry(commit, change.Path)
		switch {
		case err != nil:
			return "", err
		case current.ID == change.To.ID || current.ID == change.From.ID:
			edits[change.Path] = change.From
			continue
		case !current.isText() || !change.From.isText() || !change.To.isText():
			return "", nil
		}
		mergedContent, isClean, err := r.mergeFile(current, change.To, change.From)
		if err != nil || !isClean {
			return "", err
		}
		if edits[change.Path], err = r.WriteFile(mergedContent, current.Mode, commit); err != nil {
			return "", err
		}
	}
	return r.CommitEdits(commit, "Some hunks undone", edits)
}

// mergeFile applies the difference between base and other to current. Unlike git's merge, it does not treat changes to
// adjacent lines, or to different parts of one line, as a conflict.
func (r *HunkEditor) mergeFile(current, base, other Entry) (mergedContent []byte, isClean bool, err error) {
	appliedHunks, appliedErr := r.SplitChange(Change{From: Entry{Mode: File, ID: base.ID},
		To: Entry{Mode: File, ID: current.ID}})
	incomingHunks, incomingErr := r.SplitChange(Change{From: Entry{Mode: File, ID: base.ID},
		To: Entry{Mode: File, ID: other.ID}})
	lines, linesErr := r.readLines(base)
	if err := errors.Join(appliedErr, incomingErr, linesErr); err != nil {
		return nil, false, err
	}
	incomingHunks = slices.DeleteFunc(incomingHunks, func(hunk Hunk) bool { // drop the duplicates of applied
		return !hunk.IsEntireFile && slices.ContainsFunc(appliedHunks, func(appliedHunk Hunk) bool {
			return appliedHunk.Start == hunk.Start && appliedHunk.End == hunk.End && slices.Equal(appliedHunk.Lines, hunk.Lines)
		})
	})
	incomingHunks = mergeWithinLines(lines, appliedHunks, incomingHunks)
	if slices.ContainsFunc(incomingHunks,
		func(hunk Hunk) bool { return slices.ContainsFunc(appliedHunks, hunk.conflictsWith) }) {
		return nil, false, nil
	}
	// Applying the last hunk first keeps the line numbers of the others valid.
	all := slices.Concat(appliedHunks, incomingHunks)
	slices.SortFunc(all, func(a, b Hunk) int { return cmp.Or(b.Start-a.Start, b.End-a.End) })
	for _, hunk := range all {
		lines = slices.Replace(lines, hunk.Start, hunk.End, hunk.Lines...)
	}
	return []byte(strings.Join(lines, "")), true, nil
}

// FormatSections returns the unified diff of change, split at each "@@" header.
func (r *HunkEditor) FormatSections(change Change) ([]string, error) {
	ids := []string{change.From.ID, change.To.ID}
	for i := range ids {
		if ids[i] == "" {
			emptyBlob, err := r.WriteFile(nil, File, ids[1-i])
			if err != nil {
				return nil, err
			}
			ids[i] = emptyBlob.ID
		}
	}
	out, err := r.runGit(slices.Concat(diffOptions, []string{"--unified=3"}, ids)...)
	var sections []string
	headerOffsets := hunkHeader.FindAllStringIndex(out, -1)
	for i, header := range headerOffsets {
		end := len(out)
		if i+1 < len(headerOffsets) {
			end = headerOffsets[i+1][0]
		}
		sections = append(sections, out[header[0]:end])
	}
	return sections, err
}

// FormatPatch formats changes for git apply. It also returns the changes that a text patch cannot express: those of
// binary files, empty files, symbolic links and modes.
func (r *HunkEditor) FormatPatch(changes []Change) (patch string, unsupportedChanges []Change, err error) {
	var text bytes.Buffer
	for _, change := range changes {
		sections, err := r.FormatSections(change)
		if err != nil {
			return "", nil, err
		}
		from, to := cmp.Or(change.From.Mode, File), cmp.Or(change.To.Mode, change.From.Mode)
		if len(sections) == 0 || from != to || to == Symlink {
			unsupportedChanges = append(unsupportedChanges, change)
			continue
		}
		oldName, newName := formatPatchPath("a/", change.Path, change.From), formatPatchPath("b/", change.Path, change.To)
		fmt.Fprintf(&text, "--- %s\n+++ %s\n%s", oldName, newName, strings.Join(sections, ""))
	}
	return text.String(), unsupportedChanges, nil
}

func formatPatchPath(prefix, path string, file Entry) string {
	switch {
	case file.ID == "":
		return os.DevNull
	case strings.ContainsAny(path, "\"\\\t\n"):
		return strconv.Quote(prefix + path)
	case strings.Contains(path, " "):
		return prefix + path + "\t"
	}
	return prefix + path
}
