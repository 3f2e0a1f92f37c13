package project

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/input/git"
)

// A PatchResult identifies a patched project. Repro is a digest and Revision a commit; each is "" if unchanged.
type PatchResult struct{ Repro, Revision string }

// A patchTarget is the repro file or library file that a path in a patch refers to.
type patchTarget struct {
	inRepro bool
	name    string
	File    // the file's state before the patch is applied
	exists  bool
}

// ApplyPatch applies the patch in file to the repro and to revision of the library. scratchDir is an empty directory.
func (p *Project) ApplyPatch(ctx context.Context, file, revision, scratchDir string) (PatchResult, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return PatchResult{}, hint.WrapError(err, "give --patch a file that git diff or diff -u wrote")
	}
	patch, dir := git.PatchFile{Path: filepath.Join(scratchDir, "fix.patch")}, filepath.Join(scratchDir, "files")
	err = errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(patch.Path, normalizePatch(text), 0o600))
	if err != nil {
		return PatchResult{}, err
	}
	targets, err := p.resolveTargets(ctx, &patch, dir, revision)
	if err != nil {
		return PatchResult{}, hint.WrapError(fmt.Errorf("%s: %w", file, err),
			"make it with git diff or diff -u, in the library or in the repro's directory")
	}
	for name, t := range targets {
		if t.exists {
			path := filepath.Join(dir, name)
			err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700),
				os.WriteFile(path, t.Data, selectFileMode(t.File)))
		}
	}
	if err = errors.Join(err, patch.ApplyToDir(ctx, dir)); err != nil {
		return PatchResult{}, hint.WrapError(fmt.Errorf("%s does not apply: %w", file, err),
			"name the revision that it was made against with --bad")
	}
	return p.storePatchedFiles(dir, targets, revision)
}

// normalizePatch reverts the encoding and line-ending changes of editors, which git apply cannot parse.
func normalizePatch(data []byte) []byte {
	text := decodeText(data)
	// A patch of CRLF files has CRLF in its hunks only. If a header line has it too, an editor converted every line.
	_, afterMarker, _ := bytes.Cut(text, []byte("\n+++ "))
	if header, _, _ := bytes.Cut(afterMarker, []byte("\n")); bytes.HasSuffix(header, []byte("\r")) {
		text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	}
	if !bytes.HasSuffix(text, []byte("\n")) {
		text = append(text, '\n')
	}
	return text
}

func selectFileMode(file File) os.FileMode {
	if file.Executable {
		return 0o700
	}
	return 0o600
}

// resolveTargets sets patch.Strip and returns the target of each path in the patch. It selects the first strip count at
// which some path exists. For a patch that only adds files, it selects the first strip count that git accepts.
func (p *Project) resolveTargets(
	ctx context.Context, patch *git.PatchFile, dir, revision string,
) (map[string]patchTarget, error) {
	var fallback map[string]patchTarget
	var firstErr error
	fallbackStrip := -1
	for _, locate := range []func(name, revision string) patchTarget{p.locateTarget, p.locateBySuffix} {
		for _, patch.Strip = range []int{1, 0, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12} {
			names, err := patch.ListFiles(ctx, dir)
			firstErr = cmp.Or(firstErr, err)
			if err != nil {
				continue
			}
			targets := map[string]patchTarget{}
			for _, name := range names {
				targets[name] = locate(name, revision)
			}
			if index := slices.IndexFunc(names, func(name string) bool { return targets[name].exists }); index >= 0 {
				// A new file gets the same directory prefix as the existing files.
				existingTarget := targets[names[index]]
				for name, t := range targets {
					directory, hasSuffix := strings.CutSuffix(existingTarget.name, names[index])
					if !t.exists && hasSuffix && !t.inRepro {
						targets[name] = patchTarget{inRepro: existingTarget.inRepro, name: directory + name}
					}
				}
				return targets, nil
			} else if fallbackStrip < 0 {
				fallback, fallbackStrip = targets, patch.Strip
			}
		}
	}
	text, _ := os.ReadFile(patch.Path)
	patch.Strip = fallbackStrip
	if fallback == nil {
		return nil, firstErr
	} else if !bytes.Contains(text, []byte("--- /dev/null")) {
		paths := slices.Sorted(maps.Keys(fallback))
		return nil, fmt.Errorf("neither the repro nor the library has %s", english.JoinOr(paths))
	}
	return fallback, nil
}

// locateBySuffix resolves a path that is relative to a subdirectory of the library. Exactly one file must end in name.
func (p *Project) locateBySuffix(name, revision string) patchTarget {
	if p.Library != nil {
		files, _ := p.Library.DiffCommits("", revision)
		files = slices.DeleteFunc(files, func(f git.Change) bool { return !strings.HasSuffix(f.Path, "/"+name) })
		if len(files) == 1 {
			return p.lookUpInLibrary(files[0].Path, revision)
		}
	}
	return patchTarget{name: name}
}

// locateTarget resolves name, a path in a patch, to a file of the repro or of the library.
func (p *Project) locateTarget(name, revision string) patchTarget {
	relativeName, insideDirectory := strings.CutPrefix(name, filepath.Base(p.ReproDir)+"/")
	if p.Library != nil && p.IsInReproDir(name) {
		relativeName, insideDirectory = strings.TrimPrefix(filepath.Join(p.Library.Dir, name), p.ReproDir+"/"), true
	}
	files := p.Repro(p.Digest)
	for _, candidate := range []string{name, relativeName} {
		if i := slices.IndexFunc(files, func(f File) bool { return f.Name == TrimAttachmentSuffix(candidate) }); i >= 0 {
			reproTarget := patchTarget{inRepro: true, name: files[i].Name, File: files[i], exists: true}
			// The repro and the library may both contain name, such as CMakeLists.txt. A patch for the repro would more
			// likely include the repro directory in the path.
			inLibrary := p.lookUpInLibrary(name, revision)
			if inLibrary.exists && !insideDirectory && !p.SharesDirectory {
				return inLibrary
			}
			return reproTarget
		}
	}
	inLibrary := p.lookUpInLibrary(name, revision)
	if inLibrary.exists || p.Library != nil && !insideDirectory {
		return inLibrary
	}
	return patchTarget{inRepro: true, name: relativeName}
}

func (p *Project) lookUpInLibrary(name, revision string) patchTarget {
	t := patchTarget{name: name}
	if p.Library == nil {
		return t
	}
	if entry, _ := p.Library.LookupEntry(revision, name); entry.Mode == git.File || entry.Mode == git.Executable {
		data, err := p.Library.Read(entry.ID)
		t.File, t.exists = File{Data: data, Executable: entry.Mode == git.Executable}, err == nil
	}
	return t
}

// storePatchedFiles stores the patched files in dir as a new version of the repro and a new commit of the library.
func (p *Project) storePatchedFiles(
	dir string, targets map[string]patchTarget, revision string,
) (patchResult PatchResult, err error) {
	files, edits, modifiesRepro := slices.Clone(p.Repro(p.Digest)), map[string]git.Entry{}, false
	for path, t := range targets {
		info, statErr := os.Lstat(filepath.Join(dir, path))
		if statErr == nil && !info.Mode().IsRegular() {
			return PatchResult{}, hint.New("the patch makes "+path+" a link", "commit it, and name the commit with --fix")
		}
		data, _ := os.ReadFile(filepath.Join(dir, path))
		file, mode := File{Name: t.name, Data: data, Executable: statErr == nil && info.Mode()&0o100 != 0}, git.File
		if file.Executable {
			mode = git.Executable
		}
		switch {
		case t.inRepro:
			files, modifiesRepro = slices.DeleteFunc(files, func(f File) bool { return f.Name == t.name }), true
			if statErr == nil {
				files = append(files, file.normalizeEncoding())
			}
		case statErr != nil:
			edits[t.name] = git.Entry{}
		default:
			if edits[t.name], err = p.Library.WriteFile(data, mode, revision); err != nil {
				return PatchResult{}, err
			}
		}
	}
	if modifiesRepro {
		slices.SortFunc(files, func(a, b File) int { return strings.Compare(a.Name, b.Name) })
		patchResult.Repro = p.AddRepro(files)
	}
	if len(edits) > 0 {
		patchResult.Revision, err = p.Library.CommitEdits(revision, "The patch", edits)
	}
	return patchResult, err
}
