package worker

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/base/trace"
	"github.com/rbisect/rbisect/internal/exec/sandbox"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
)

// A usage is the accumulated file accesses of a sequence of steps.
type usage struct {
	paths         map[string]trace.Access
	unknownReason string // the reason why paths may be incomplete, or ""
	// variables contains the session variables that the steps mention.
	variables set
	// usedExternal is true if a step had an input other than a file, such as a GPU or, with usedNetwork, the network.
	usedExternal, usedNetwork bool
}

func (e *execution) newUsage(step probe.Step, stepTrace trace.Trace) usage {
	return usage{
		paths: stepTrace.Paths, unknownReason: stepTrace.Incomplete, variables: e.findMentionedVariables(step, stepTrace),
		usedExternal: stepTrace.External != "", usedNetwork: stepTrace.UsedNetwork,
	}
}

func (u *usage) add(laterUsage usage) {
	if u.paths == nil {
		u.paths = make(map[string]trace.Access, len(laterUsage.paths))
	}
	for path, use := range laterUsage.paths {
		u.paths[path] = u.paths[path].MergeAccess(use)
	}
	if u.variables == nil {
		u.variables = set{}
	}
	maps.Copy(u.variables, laterUsage.variables)
	u.unknownReason = cmp.Or(u.unknownReason, laterUsage.unknownReason)
	u.usedExternal, u.usedNetwork = u.usedExternal || laterUsage.usedExternal, u.usedNetwork || laterUsage.usedNetwork
}

// isOutput reports whether the steps created path or one of its ancestors before they accessed path.
func (u *usage) isOutput(path string) bool {
	for dir := filepath.Dir(path); dir != "/"; dir = filepath.Dir(dir) {
		if use := u.paths[dir]; use.Has(trace.Written) && !use.Has(trace.Present) {
			return true
		}
	}
	return u.paths[path].Has(trace.Created)
}

// usesDirectory reports whether dir or any path in it was accessed.
func (u *usage) usesDirectory(dir string) bool {
	for path := range u.paths {
		if files.ContainsPath(dir, path) {
			return true
		}
	}
	return false
}

// hasNVCC reports whether nvcc ran. nvcc reads nvcc.profile at startup, and a PATH lookup does not.
func (u *usage) hasNVCC() bool {
	for path, use := range u.paths {
		if strings.HasSuffix(path, "/nvcc.profile") && use.Has(trace.Read) {
			return true
		}
	}
	return false
}

// A readCollector classifies the paths that an execution used as belonging to the library, the host or rbisect.
type readCollector struct {
	*workspace
	reads probe.Reads
}

// mergeUsage returns the combined usage of --prepare, the build directory and the steps so far.
func (e *execution) mergeUsage() usage {
	var all usage
	if e.probe.Prepare != "" {
		all.add(e.lastPreparation.usage)
	}
	if e.cmakeDirs.current != nil {
		all.add(e.cmakeDirs.current.fileUsage) // the outcome depends on the outputs of earlier probes
	}
	all.add(e.fileUsage)
	return all
}

// collectReads converts all, the merged file usage, to the dependencies of an outcome.
func (e *execution) collectReads(all usage) probe.Reads {
	r := readCollector{workspace: e.workspace, reads: probe.Reads{
		Unknown: all.unknownReason, Variables: all.variables.listSorted(),
		Volatile: all.usedExternal || e.wasDenied || e.probe.Prepare != "" && e.lastPreparation.reads.Volatile,
		// --prepare reads most of the library, so a list would be long and give no more cache hits.
		AllTracked: all.unknownReason != "" || e.probe.Prepare != "",
	}}
	for path, use := range all.paths {
		original, hasOriginal := e.view.toOriginal(path)
		switch {
		case all.isOutput(path) || files.ContainsPath(e.buildPath(), path) || e.providedPaths[path]:
		case e.isInProject(path) || hasOriginal && !e.view.inPlace:
			r.addProjectPath(path, original, use)
		case r.isHostInput(path, use):
			r.addHostPath(path, use)
		}
	}
	// The ROCm link directory reflects the release's entries at the time the links were created.
	if all.usesDirectory(e.wrappers.ROCm()) {
		for _, dir := range e.rocm.listedDirs {
			r.addHostPath(files.RealPath(dir), trace.Present|trace.Listed)
		}
	}
	reads := r.reads
	if reads.AllTracked {
		reads.Library = slices.DeleteFunc(reads.Library, e.isTracked)
	}
	for _, list := range []*[]string{&reads.Library, &reads.LibraryDirs, &reads.HostFiles, &reads.HostDirs} {
		slices.Sort(*list)
		*list = slices.Compact(*list)
	}
	for dir, names := range reads.HostAbsent {
		slices.Sort(names)
		reads.HostAbsent[dir] = slices.Compact(names)
	}
	return reads
}

// listIgnoredPaths lists rbisect's own files and the content-addressed object stores.
func (w *workspace) listIgnoredPaths() []string {
	executablePath, _ := proc.FindExecutable()
	paths := []string{executablePath, w.config.Dir}
	for dir := w.config.Dir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if strings.HasPrefix(filepath.Base(dir), runDirPrefix) {
			paths = append(paths, dir)
			break
		}
	}
	if library := w.config.Project.Library; library != nil {
		paths = append(paths, library.ObjectDirs()...)
	}
	for i, path := range paths {
		paths[i] = files.RealPath(path)
	}
	return paths
}

func (r *readCollector) isHostInput(path string, use trace.Access) bool {
	containsPath := func(dir string) bool { return files.ContainsPath(dir, path) }
	if slices.ContainsFunc(r.ignoredPaths, containsPath) || use == trace.Present && files.ContainsPath(path, r.dir) {
		return false
	}
	// Any other path is private to the sandbox, and the same for every build.
	return r.config.Sandbox == nil || sandbox.IsSystemPath(path) || slices.ContainsFunc(r.toolchainPaths, containsPath)
}

// addProjectPath records a path in the repro or the library or, in a copy, among their siblings. original is the
// corresponding path outside the trial. The probe's digest covers the repro's files.
func (r *readCollector) addProjectPath(path, original string, use trace.Access) {
	proj := r.config.Project
	servesUserFile := r.view.inPlace && r.view.locateFile(path) == path
	name, inLibrary := r.toLibraryName(path)
	switch {
	case inLibrary && isGitFile(name):
		// The files in .git identify the commit and give access to its history. The refs and configuration are mutable too.
		r.reads.AllTracked = true
		if servesUserFile && mutableGitFile.MatchString(name) {
			r.addHostPath(path, use)
		}
	case r.view.inPlace && !r.isHostInput(path, use|trace.Read):
	case inLibrary:
		r.addLibraryPath(name, original, use)
	case r.tree.reproPaths[original] || r.config.Sandbox != nil || proj.IsRemote:
	case !proj.SharesDirectory && files.ContainsPath(proj.ReproDir, original):
		if servesUserFile && use.Has(trace.Read) { // a CMake build directory, which the digest excludes
			r.addHostPath(path, use)
		}
	case r.isHostInput(original, use):
		r.addSiblingPath(original, use)
	}
}

var mutableGitFile = regexp.MustCompile(`(^|/)\.git/(HEAD|config|packed-refs|refs(/.*)?)$`)

func (r *readCollector) addLibraryPath(name, original string, use trace.Access) {
	r.reads.Library = append(r.reads.Library, name)
	if use.Has(trace.Listed) {
		r.reads.LibraryDirs = append(r.reads.LibraryDirs, name)
	}
	// The cache reads an untracked file's stamp only once in a run.
	if proj := r.config.Project; use.Has(trace.Read) && !proj.IsRemote && !r.isTracked(name) {
		info, err := os.Lstat(original)
		r.reads.Volatile = r.reads.Volatile || err == nil && project.ChangedAfter(info, proj.SnapshotTime)
	}
}

// addSiblingPath records a path outside the repro. It depends on the host's files, although a copy links to only some
// of them.
func (r *readCollector) addSiblingPath(original string, use trace.Access) {
	info, err := os.Lstat(original)
	if err != nil {
		r.addHostPath(original, trace.Absent)
		return
	}
	r.addHostPath(original, trace.Present|use&trace.Listed)
	isNewerThanCheckout := use.Has(trace.Absent) && project.ChangeTime(info).After(r.checkoutTime)
	r.reads.Volatile = r.reads.Volatile || isNewerThanCheckout
}

func (r *readCollector) addHostPath(path string, use trace.Access) {
	if use.Has(trace.Absent) {
		if r.reads.HostAbsent == nil {
			r.reads.HostAbsent = map[string][]string{}
		}
		dir := filepath.Dir(path)
		r.reads.HostAbsent[dir] = append(r.reads.HostAbsent[dir], filepath.Base(path))
		return
	}
	r.reads.HostFiles = append(r.reads.HostFiles, path)
	if use.Has(trace.Listed) {
		r.reads.HostDirs = append(r.reads.HostDirs, path)
	}
}
