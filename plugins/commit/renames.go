package commit

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/plugins"
)

// maxRenameDepth limits how many consecutive renames are followed.
const maxRenameDepth = 5

// A rename is a change to the path of a file or directory. A directory's path ends in a slash, and the root is "".
type rename struct{ from, to string }

// String formats m as "files from <from> to <to>", because the commit may have renamed only some files of the
// directory.
func (m rename) String() string {
	formatDir := func(dir string) string { return cmp.Or(strings.TrimSuffix(dir, "/"), "the library's root") }
	return "files from " + formatDir(m.from) + " to " + formatDir(m.to)
}

// mapPath returns the path of file after the rename, or "" if the rename does not affect file.
func (m rename) mapPath(file string) string {
	isFile := m.from != "" && !strings.HasSuffix(m.from, "/")
	if rest, ok := strings.CutPrefix(file, m.from); ok && (!isFile || rest == "") {
		return m.to + rest
	}
	return ""
}

// followRenames continues the search past a culprit that renamed the build's input files and has an untestable parent.
// It builds older commits with those files copied to their later paths.
func (s *commitSearch) followRenames(ctx context.Context, base string, culprit boundary) (boundary, error) {
	for range maxRenameDepth {
		// A merge with a good first parent is ambiguous if its other parent forked before the rename.
		isUntestable := culprit.parentVerdict == plugins.Other || culprit.parentVerdict == plugins.Untestable ||
			culprit.Status == plugins.Ambiguous
		if !isUntestable || culprit.Status == plugins.Inconclusive {
			break
		}
		previousRenames := s.library.renames
		renames, err := s.library.findRenames(culprit.Bad)
		if err != nil || len(renames) == 0 {
			return culprit, err
		}
		s.library.renames = slices.Concat(previousRenames, renames)
		if base != "" && !s.library.isAncestor(base, culprit.Bad) {
			base = ""
		}
		earlierCulprit, err := s.newHistorySearch().findBoundary(ctx, base, culprit.Bad)
		isBetter := earlierCulprit.Status == plugins.Found || earlierCulprit.Bad != culprit.Bad
		if err != nil || earlierCulprit.Status == plugins.Inconclusive || !isBetter {
			s.library.renames = previousRenames
			return culprit, err
		}
		for _, m := range renames {
			from, to := path.Clean(m.from), path.Clean(m.to)
			s.finding.Renames = append(s.finding.Renames, from+" -> "+to)
			s.finding.addNote("%s moved %s, so older commits were built with them at both paths.",
				english.AbbreviateHash(culprit.Bad), m)
		}
		culprit = earlierCulprit
	}
	return culprit, nil
}

// findRenames returns the renames of the build's input files between commit and its parents.
func (r *repository) findRenames(commit string) ([]rename, error) {
	parents, err := r.Parents(commit)
	if err != nil {
		return nil, err
	}
	read := r.addFormerPaths(r.ReadFiles)
	var renames []rename
	for _, parent := range parents {
		edits, err := r.Diff(parent, commit)
		if err != nil {
			return nil, err
		}
		for _, addition := range edits {
			if addition.Before != "" || !slices.Contains(read, addition.File) {
				continue
			}
			deletion, found := findRenameSource(addition, edits)
			m := generalizeRename(deletion.File, addition.File)
			if found && !slices.Contains(renames, m) {
				renames = append(renames, m)
			}
		}
	}
	return renames, nil
}

// findRenameSource returns the deletion in edits that matches addition: by both content and base name, or else the only
// match by content, or else the only match by base name.
func findRenameSource(addition plugins.Edit, edits []plugins.Edit) (_ plugins.Edit, found bool) {
	var sameName, sameContent []plugins.Edit
	for _, edit := range edits {
		hasSameName, hasSameContent := path.Base(edit.File) == path.Base(addition.File), edit.Before == addition.After
		switch {
		case edit.After != "":
		case hasSameName && hasSameContent:
			return edit, true
		case hasSameName:
			sameName = append(sameName, edit)
		case hasSameContent:
			sameContent = append(sameContent, edit)
		}
	}
	for _, candidates := range [][]plugins.Edit{sameContent, sameName} {
		if len(candidates) == 1 {
			return candidates[0], true
		}
	}
	return plugins.Edit{}, false
}

// generalizeRename returns the outermost directory rename that maps from to to, because older commits may read other
// files in that directory.
func generalizeRename(from, to string) rename {
	for path.Base(from) == path.Base(to) && from != "" && to != "" {
		from, _ = path.Split(strings.TrimSuffix(from, "/"))
		to, _ = path.Split(strings.TrimSuffix(to, "/"))
	}
	return rename{from, to}
}

// addFormerPaths returns files and the paths that they had before each rename.
func (r *repository) addFormerPaths(files []string) []string {
	files = slices.Clone(files)
	for _, m := range r.renames {
		for _, file := range files {
			if formerPath := (rename{m.to, m.from}).mapPath(file); formerPath != "" {
				files = append(files, formerPath)
			}
		}
	}
	return files
}

// applyRenames returns commit with its files copied to the paths that later renames give them, unless those paths
// exist.
func (r *repository) applyRenames(commit string) (string, error) {
	if len(r.renames) == 0 {
		return commit, nil
	}
	files, err := r.Diff("", commit)
	if err != nil {
		return "", err
	}
	exists, originalCount := map[string]bool{}, len(files)
	for _, file := range files {
		exists[file.File] = true
	}
	for _, m := range slices.Backward(r.renames) {
		// A commit that has the directory m.to is newer than the rename, so files left in m.from are not copied.
		if m.to != "" && !strings.HasPrefix(m.from, m.to) && slices.ContainsFunc(r.addFormerPaths(r.ReadFiles),
			func(file string) bool { return exists[file] && strings.HasPrefix(file, m.to) }) {
			continue
		}
		for _, file := range files {
			file.File = m.mapPath(file.File)
			if file.File != "" && !exists[file.File] {
				files, exists[file.File] = append(files, file), true
			}
		}
	}
	if len(files) == originalCount {
		return commit, nil
	}
	return r.Apply(commit, files[originalCount:])
}
