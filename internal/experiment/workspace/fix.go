package workspace

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/input/project"
)

// A Fix is the change that rbisect verify tests. The zero value changes nothing.
type Fix struct {
	Name string
	// Commit is the library commit that the fix is based on, if that is not the baseline's.
	Commit string
	// CompilerCommit is set for a fix in the compiler. Toolchain is then empty until that commit is built.
	CompilerCommit string
	// Revision, Repro and Toolchain each replace the baseline's value, unless empty. Repro is the digest of the patched
	// repro.
	Revision, Repro, Toolchain string
}

// ChangesBuild reports whether a build with f differs from the baseline's.
func (f Fix) ChangesBuild() bool { return f.Revision != "" || f.Repro != "" || f.Toolchain != "" }

// resolveFix returns the fix in the settings. It may move the bad revision of the library or the compiler to a commit
// before the fix.
func (w *Workspace) resolveFix(ctx context.Context) (fix Fix, err error) {
	s := w.Settings
	namesFix := s.Fix != "" || s.Patch != "" || s.FixToolchain != ""
	isCompilerFix := s.Fix != "" && w.Compilers != nil
	var names []string
	switch {
	case !namesFix && s.Bad == "":
		err = hint.New("there is no fix to verify",
			"name it with --fix, --patch or --fix-toolchain; or name a failing revision with --bad, to verify the work tree")
	case isCompilerFix && s.FixToolchain != "":
		err = hint.New("with --compiler-source, --fix and --fix-toolchain each name the fixed compiler", "give one of them")
	case isCompilerFix:
		fix.CompilerCommit, err = w.resolveCompilerFix()
		names = append(names, s.Fix+" of the compiler")
	case s.Fix != "" || !namesFix:
		fix.Commit, err = w.resolveLibraryFix()
		fix.Revision, names = fix.Commit, append(names, cmp.Or(s.Fix, "the work tree"))
	}
	if err != nil {
		return fix, err
	}
	if s.Patch != "" {
		patchResult, err := w.ApplyPatch(ctx, s.Patch, cmp.Or(fix.Commit, w.BadRevision))
		if err != nil {
			return fix, err
		}
		fix.Repro, fix.Revision = patchResult.Repro, cmp.Or(patchResult.Revision, fix.Commit)
		names = append(names, filepath.Base(s.Patch))
	}
	if s.FixToolchain != "" {
		fixedToolchain, err := w.Releases.Toolchains.ResolveName(s.FixToolchain)
		if err != nil {
			return fix, err
		}
		fix.Toolchain, w.Releases.Fix, names = fixedToolchain.Name, fixedToolchain.Name, append(names, fixedToolchain.Name)
	}
	fix.Name = english.JoinAnd(names)
	return fix, nil
}

// ApplyPatch applies patchFile to a copy of the repro, or to revision of the library.
func (w *Workspace) ApplyPatch(ctx context.Context, patchFile, revision string) (project.PatchResult, error) {
	return w.Project.ApplyPatch(ctx, patchFile, revision, filepath.Join(w.runDir.Path, "patch"))
}

// parseFixRange splits the value of --fix, which is a revision or a range such as A..B, into the revision before
// the fix and the revision with it. An omitted endpoint is HEAD.
func parseFixRange(value string) (revisionBefore, revisionAfter string, isRange bool) {
	revisionBefore, revisionAfter, isRange = strings.Cut(strings.Replace(value, "...", "..", 1), "..")
	if !isRange {
		return value + "^", value, false
	}
	return cmp.Or(revisionBefore, "HEAD"), cmp.Or(revisionAfter, "HEAD"), true
}

func (w *Workspace) resolveLibraryFix() (commit string, err error) {
	s, library := w.Settings, w.Project.Library
	if library == nil {
		return "", hint.New("there is no library in which to find the fix", libraryHint)
	}
	if s.Fix == "" {
		return w.Project.WorkTree.Commit, nil
	}
	revisionBefore, revisionAfter, isRange := parseFixRange(s.Fix)
	if commit, err = library.ResolveRevision(revisionAfter); err != nil || s.Bad != "" {
		return commit, err
	}
	if isRange {
		w.BadRevision, err = library.ResolveRevision(revisionBefore)
		return commit, err
	}
	mergeBase, err := library.MergeBase(commit, w.BadRevision)
	if parents, _ := library.Parents(commit); mergeBase == commit && len(parents) > 0 {
		w.BadRevision = parents[0]
		w.Log.AddNote(fmt.Sprintf(
			"The checkout has the fix already, so the baseline is the fix's parent, %s. Use --bad to name another.",
			english.AbbreviateHash(w.BadRevision)))
	}
	return commit, err
}

// resolveCompilerFix resolves --fix in the compiler's repository. The commit before it is the default bad commit.
func (w *Workspace) resolveCompilerFix() (commit string, err error) {
	source := w.Compilers
	if !source.CanBuild() {
		return "", hint.New("a fix in the compiler must be built to be verified",
			"give the command that builds and installs the compiler, with --compiler-build")
	}
	revisionBefore, revisionAfter, isRange := parseFixRange(w.Settings.Fix)
	if commit, err = source.Repo.ResolveRevision(revisionAfter); err != nil || source.Bad != "" {
		return commit, err
	}
	if source.Bad, err = source.Repo.ResolveRevision(revisionBefore); err == nil && !isRange {
		w.Log.AddNote(fmt.Sprintf("The baseline is the fix's parent, %s. Use --compiler-bad to name another.",
			english.AbbreviateHash(source.Bad)))
	}
	source.SetRemainingBuilds(2)
	return commit, err
}

// VerifiesFix reports whether the run was started by rbisect verify.
func (w *Workspace) VerifiesFix() bool { return w.Fix.Name != "" }
