package repeat

import (
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/exec/rocmpath"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// A layout maps the paths of one trial to the paths that its command uses. It writes no commands.
type layout struct {
	Printer
	Trial
	toolchain toolchain.Toolchain
	rocm      rocmpath.Redirector
	mirror    project.Mirror
	replacer  *strings.Replacer
	locator   *locator
	// mentions indexes the names in commandText, which is the probe's commands, and in the repro's files.
	mentions    *mentionIndex
	commandText string
	// inPlace is true if the command runs in the user's directories. Otherwise base maps to the scratch directory.
	inPlace bool
	base    string
	// bundle is set if the command is for another machine.
	bundle *Bundle
}

func (pr Printer) newLayout(trial Trial, inPlace bool, bundle *Bundle) *layout {
	l, p := &layout{Printer: pr, Trial: trial, inPlace: inPlace, bundle: bundle}, trial.Probe
	l.toolchain, _ = pr.Toolchains.Get(p.Toolchain)
	l.locator = &locator{toolchain: l.toolchain, bundle: bundle}
	l.mirror = pr.Project.NewMirror(probe.MirrorDir, append([]string{l.toolchain.Root}, l.toolchain.BinDirs...)...)
	if l.toolchain.Family == toolchain.ROCm {
		explicitRoots := rocmpath.FindRoots(slices.Concat(l.toolchain.SetupEnv, p.Env, p.Edits.Add)...)
		l.rocm = rocmpath.Redirector{To: l.toolchain.Root, ExcludedDirs: append(explicitRoots, pr.Project.OriginalReproDir)}
		if library := pr.Project.Library; library != nil {
			l.rocm.ExcludedDirs = append(l.rocm.ExcludedDirs, library.Dir)
		}
	}
	l.readMentions()
	l.findBase()
	l.replacer = l.newReplacer()
	return l
}

// readMentions indexes the names in the probe's commands and in the repro's files.
func (l *layout) readMentions() {
	m := *l.getReproState().mentions
	m.names, m.parentNames, m.tokens = maps.Clone(m.names), maps.Clone(m.parentNames), maps.Clone(m.tokens)
	args := slices.Concat([]string{l.Probe.Prepare}, l.Probe.Env, l.Probe.Edits.Add)
	for _, step := range l.Probe.Steps {
		args = slices.Concat(args, step.Args, step.Env)
	}
	for _, job := range l.StandaloneJobs {
		args = append(args, job.Args...)
	}
	l.commandText = l.mirror.RedirectPaths(strings.Join(args, " "))
	m.add(l.commandText, true)
	for _, file := range l.listLibraryScripts() {
		if l.Project.IsLibraryProject() && path.Dir(file.Name) == "." { // file runs in the build's working directory
			m.addSource(file.Data, true)
		}
	}
	l.mentions = &m
}

// findBase sets base to an ancestor of the repro and the library from which no relative path of the build escapes.
func (l *layout) findBase() {
	l.base = l.Project.ReproDir
	for range max(1, l.mentions.parentDepth) {
		l.base = filepath.Dir(l.base)
	}
	for _, mapping := range l.mirror.Mappings {
		for l.base != "/" && !files.ContainsPath(l.base, filepath.Dir(mapping.Copy)) {
			l.base = filepath.Dir(l.base)
		}
	}
}

// mapPath returns the path that the command uses for the user's path.
func (l *layout) mapPath(path string) string {
	switch library := l.Project.Library; {
	case l.inPlace && files.ContainsPath(l.Project.ReproDir, path):
		return l.getOriginalReproDir() + path[len(l.Project.ReproDir):]
	case l.inPlace:
		return path
	case l.URL != "" && files.ContainsPath(library.Dir, path):
		return scratchDir + "/library" + path[len(library.Dir):]
	}
	relativePath, _ := filepath.Rel(l.base, path)
	return filepath.Join(scratchDir, relativePath)
}

func (l *layout) getOriginalReproDir() string {
	if l.needsUserSuppliedFiles() {
		return "."
	}
	return l.Project.OriginalReproDir
}

// newReplacer returns the replacer for a probe's placeholders. A directory precedes its ancestors.
func (l *layout) newReplacer() *strings.Replacer {
	repro := l.mapPath(l.Project.ReproDir)
	pairs := []string{
		probe.BuildDir, scratchDir + "/rbisect-build", probe.ReproDir, repro, probe.ScratchDir, scratchDir,
		probe.ToolchainDir, l.toolchain.Root, probe.WrapperDir + "/bin/", "",
	}
	if library := l.Project.Library; library != nil {
		pairs = append(pairs, probe.LibraryDir, l.mapPath(library.Dir))
	}
	switch {
	case l.inPlace:
		pairs = append(pairs, probe.MirrorDir+l.Project.ReproDir, repro)
	case l.URL != "":
		pairs = append(pairs, probe.MirrorDir+l.Project.Library.Dir, l.mapPath(l.Project.Library.Dir))
	default:
		pairs = append(pairs, probe.MirrorDir+strings.TrimSuffix(l.base, "/")+"/", scratchDir+"/")
	}
	return strings.NewReplacer(append(pairs, probe.MirrorDir, "")...)
}

// expandPaths rewrites the paths in text, a command or script, to point to the scratch copies and the probe's
// toolchain.
func (l *layout) expandPaths(text string) string {
	return l.locator.replaceROCmRoot(l.replacer.Replace(l.mirror.RedirectPaths(l.rocm.RedirectPaths(text))))
}

func (l *layout) expandAll(args []string) []string {
	expandedArgs := make([]string, len(args))
	for i, arg := range args {
		expandedArgs[i] = l.expandPaths(arg)
	}
	return expandedArgs
}

// isKnownDirectory reports whether the probe's directory dir exists before any build.
func (l *layout) isKnownDirectory(dir string) bool {
	if dir == probe.ReproDir || dir == probe.LibraryDir || dir == probe.ScratchDir {
		return true
	}
	path := l.ExpandPlaceholders(dir)
	if library := l.Project.Library; l.Probe.Revision != "" && files.ContainsPath(library.Dir, path) {
		name := strings.TrimPrefix(path, library.Dir+"/")
		if entry, _ := library.LookupEntry(l.Probe.Revision, name); entry.IsDir() && !l.Project.IsInReproDir(name) {
			return true
		}
	}
	return slices.ContainsFunc(l.Project.Repro(l.Probe.Repro), func(file project.File) bool {
		return files.ContainsPath(path, filepath.Join(l.Project.OriginalReproDir, file.Name))
	})
}

// listSiblings returns the files and directories outside the repro that the build mentions, such as ../common.
func (l *layout) listSiblings() []string {
	p, m := l.Project, l.mentions
	if l.Untrusted || l.URL != "" {
		return nil
	}
	containsProject := func(path string) bool {
		return slices.ContainsFunc(l.mirror.Mappings, func(mapping project.PathMapping) bool {
			return files.ContainsPath(path, mapping.Copy)
		})
	}
	var found []string
	for dir := p.ReproDir; files.ContainsPath(l.base, dir) && dir != "/"; dir = filepath.Dir(dir) {
		if dir == p.ReproDir && !p.SharesDirectory || p.Library != nil && files.ContainsPath(p.Library.Dir, dir) {
			continue
		}
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			name, path := entry.Name(), filepath.Join(dir, entry.Name())
			isMentioned := m.parentNames[name] || m.names[name] &&
				(dir == p.ReproDir || m.searchesParent || strings.Contains(l.commandText, probe.MirrorDir+path))
			belongsToRepro := dir == p.ReproDir &&
				slices.ContainsFunc(p.Repro(l.Probe.Repro), func(file project.File) bool { return file.Name == name })
			if !isMentioned || belongsToRepro || containsProject(path) || files.ContainsPath(path, l.toolchain.Root) {
				continue
			}
			if info, err := os.Stat(path); err == nil && (info.IsDir() || project.IsBuildInput(name)) {
				found = append(found, path)
			}
		}
	}
	return found
}

func isLarge(dir string) (exceedsLimit bool) {
	const maxFiles, maxBytes = 20_000, 256 << 20
	var fileCount, totalBytes int64
	_ = fs.WalkDir(os.DirFS(dir), ".", func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fs.SkipDir
		}
		if info, err := entry.Info(); err == nil {
			fileCount, totalBytes = fileCount+1, totalBytes+info.Size()
		}
		exceedsLimit = fileCount > maxFiles || totalBytes > maxBytes
		if exceedsLimit {
			return fs.SkipAll
		}
		return nil
	})
	return exceedsLimit
}

func (l *layout) runsOnlyCompilers() bool {
	return len(l.StandaloneJobs) > 0 && l.Probe.Prepare == "" || family.RunsOnlyCompilers(l.Probe)
}

// canRunInPlace reports whether the probe runs only compilers, and the user's directories contain exactly its inputs.
func (l *layout) canRunInPlace() bool {
	onDisk := l.getReproState().onDisk
	isLacking := func(file project.File) bool {
		_, ok := onDisk[file.Name]
		return !ok && !file.IsBuildScript()
	}
	if !l.runsOnlyCompilers() || slices.ContainsFunc(l.Project.Repro(l.Probe.Repro), isLacking) {
		return false
	}
	return !l.needsLibrary() || l.Probe.Revision == l.Project.WorkTree.Commit && l.URL == "" && !l.Untrusted
}

// buildsProject reports whether the probe builds in a worker's persistent CMake build directory.
func (l *layout) buildsProject() bool {
	return len(l.StandaloneJobs) == 0 && slices.ContainsFunc(l.Probe.Steps, func(step probe.Step) bool {
		return step.CMake != nil && step.Role == probe.Build
	})
}
