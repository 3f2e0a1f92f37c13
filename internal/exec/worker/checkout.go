package worker

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// A treeBuilder updates a slot's tree to the repro and the revision of a probe.
type treeBuilder struct{ *workspace }

// treeContents identifies the repro, revision and --prepare result in a worker's tree.
type treeContents struct{ repro, revision, prepareCommand, preparedWith string }

func newTreeContents(p probe.Probe) treeContents {
	c := treeContents{repro: p.Repro, revision: p.Revision, prepareCommand: p.Prepare}
	if p.Prepare != "" {
		c.preparedWith = p.Toolchain + "\x00" + fmt.Sprintf("%q %v", p.Env, p.Edits.SelectLibraryEdits())
	}
	return c
}

// treeFeatures describe how a tree differs from the user's files, apart from its treeContents. All except redirectsROCm
// stay enabled after a probe has needed them, because they do not affect other probes.
type treeFeatures struct {
	// runsBuildSystem marks the artifacts of earlier builds as stale, so that they are recompiled with the probe's edits.
	runsBuildSystem bool
	// configuresCMake hides the state of the user's CMake build directories, which pins the compilers.
	configuresCMake bool
	// keepsBuildDirectory sets a file's modification time to now whenever its content changes, even back to the user's
	// version.
	keepsBuildDirectory bool
	// redirectsROCm rewrites the ROCm paths in build scripts to the wrappers' ROCm directory.
	redirectsROCm bool
	// adjustmentCount and transferCount increase when the tree requires additional files.
	adjustmentCount, transferCount int
}

// cmakeCall matches a call of cmake, including any option that selects a mode other than configuration.
var cmakeCall = regexp.MustCompile(`(?i)(?:^|[\s/;&|"'(])cmake\)?"?\s+(--build|--install|--version|-E|-P)?`)

func configuresCMake(text string) bool {
	isConfigure := func(match []string) bool { return match[1] == "" }
	return slices.ContainsFunc(cmakeCall.FindAllStringSubmatch(text, -1), isConfigure)
}

func (b *treeBuilder) selectFeatures() treeFeatures {
	features, proj := b.features, b.config.Project
	features.redirectsROCm = b.toolchain.Family == toolchain.ROCm
	features.adjustmentCount, features.transferCount = b.adjustments.countEntries(), proj.TransferCount()
	if family.RunsOnlyCompilers(b.probe) {
		return features
	}
	commands := []string{b.probe.Prepare}
	for _, step := range b.probe.Steps {
		commands = append(commands, strings.Join(step.Args, " "))
		features.keepsBuildDirectory = features.keepsBuildDirectory || step.CMake != nil
	}
	if !features.runsBuildSystem && !proj.IsRemote {
		for _, file := range proj.ListRootFiles() {
			if file.IsBuildScript() && !strings.Contains(strings.ToLower(file.Name), "cmake") {
				commands = append(commands, string(file.Data))
			}
		}
	}
	features.runsBuildSystem = true
	features.configuresCMake = features.configuresCMake || slices.ContainsFunc(commands, configuresCMake)
	return features
}

// checkOut updates the tree to the probe's repro and revision, and removes the changes of earlier probes. It returns
// true if the tree still contains the result of --prepare.
func (b *treeBuilder) checkOut() (isPrepared bool, err error) {
	expected, features := newTreeContents(b.probe), b.selectFeatures()
	proj, t := b.config.Project, &b.tree
	if b.config.Sandbox != nil {
		t.touchAll(t.root) // an untrusted build can evade the trace
	}
	b.saveIndex()
	isIntact, err := t.removeChanges()
	if err != nil {
		b.contents = treeContents{}
		return false, err
	}
	if !isIntact || b.contents != expected || features != b.features {
		b.contents, b.checkoutTime = treeContents{}, time.Now()
		if err := b.populateTree(features); err != nil {
			return false, err
		}
	}
	isPrepared = b.contents == expected
	if b.probe.Prepare == "" {
		b.contents = expected
	}
	if !isPrepared || b.probe.Prepare == "" {
		err = files.RemoveAll(b.outsideWritesDir())
	}
	// A compiler writes only to its output paths. A script or a build system may write anywhere.
	b.mayBeDirtyOutsideRepro = !family.RunsOnlyCompilers(b.probe) || b.probe.Revision != "" && writesIntoLibrary(b.probe)
	err = errors.Join(err, t.restoreDirectories(), t.makeDirectory(proj.ReproDir))
	if !proj.SharesDirectory {
		t.touchAll(t.root + proj.ReproDir) // the repro is small, and an untraced program may write to it
	}
	return isPrepared, err
}

func writesIntoLibrary(p probe.Probe) bool {
	for _, step := range p.Steps {
		if !files.ContainsPath(probe.ReproDir, filepath.Clean(step.Dir)) {
			return true
		}
		for i, arg := range step.Args[1:] {
			leavesRepro := !filepath.IsLocal(arg) && arg != os.DevNull || strings.HasPrefix(arg, probe.LibraryDir)
			if step.Args[i] == "-o" && leavesRepro {
				return true
			}
		}
	}
	return false
}

// populateTree writes the probe's files to the tree. It visits only the library paths that may have to change.
func (b *treeBuilder) populateTree(features treeFeatures) error {
	t := &b.tree
	if features.redirectsROCm != b.features.redirectsROCm {
		if err := t.removeScripts(); err != nil {
			return err
		}
	}
	library := b.newLibraryLayout(features)
	extras, err := b.listExtraFiles(features)
	if err := errors.Join(err, library.markStale(b.features)); err != nil {
		return err
	}
	paths := slices.Collect(maps.Keys(extras))
	t.stalePaths.add(slices.Concat(t.extraPaths, paths)...)
	t.revision, t.extraPaths, b.features = b.probe.Revision, paths, features

	defer func() { _ = files.RemoveAll(library.convertedDir) }()
	if err := library.convertFiles(); err != nil {
		return filterError{err}
	}
	return t.updateStalePaths(func(path string) (fileSource, error) {
		if source, isExtra := extras[path]; isExtra || b.probe.Revision == "" {
			return source, nil
		}
		return library.findSource(path)
	})
}

// A filterError is a failure of git's checkout filters. It makes one revision untestable, and does not end the run.
type filterError struct{ error }
