package trial

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/internal/verdict"
)

// compareSources returns the comparison of the source files of p with the baseline's.
func (r *Runner) compareSources(p probe.Probe) verdict.SourceComparison {
	w, baseline := r.workspace, &r.planner.baseline
	resolver := &sourceResolver{
		project: w.Project, reproDigest: p.Repro, revision: p.Revision, baselineRevision: baseline.Revision,
		isSameToolchain: p.Toolchain == baseline.Toolchain.Name, cache: map[string]resolvedSource{},
	}
	probeToolchain, _ := w.Releases.Toolchains.Get(p.Toolchain)
	return verdict.SourceComparison{
		OtherFamily: !resolver.isSameToolchain && !HasSameDiagnostics(probeToolchain, baseline.Toolchain),
		Resolve:     resolver.resolveFile,
		MayReword:   !resolver.isSameToolchain || p.Revision != baseline.Revision || p.Repro != w.Project.Digest,
	}
}

// HasSameDiagnostics reports whether a and b are both GCC, or both not GCC.
func HasSameDiagnostics(a, b toolchain.Toolchain) bool {
	return (a.Family == toolchain.GCC) == (b.Family == toolchain.GCC)
}

// A sourceResolver compares the files in a probe's diagnostics with the baseline's. It is safe for concurrent use.
type sourceResolver struct {
	project                                 *project.Project
	reproDigest, revision, baselineRevision string
	isSameToolchain                         bool

	mu    sync.Mutex
	cache map[string]resolvedSource
}

type resolvedSource struct {
	path        string
	isUnchanged bool
}

// resolveFile returns the path of file without placeholders, and whether its content is the same as in the baseline.
func (s *sourceResolver) resolveFile(file string) (path string, isUnchanged bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	cacheEntry, isCached := s.cache[file]
	if !isCached {
		cacheEntry = s.compareFile(file)
		s.cache[file] = cacheEntry
	}
	return cacheEntry.path, cacheEntry.isUnchanged
}

func (s *sourceResolver) compareFile(file string) resolvedSource {
	library, libraryDir := s.project.Library, ""
	if library != nil {
		libraryDir = library.Dir
	}
	path := filepath.Clean(strings.NewReplacer(
		probe.ReproDir, s.project.ReproDir, probe.LibraryDir, libraryDir, probe.MirrorDir, "").Replace(file))
	if !strings.HasPrefix(file, "{") || strings.HasPrefix(file, probe.ToolchainDir) {
		return resolvedSource{path, s.isSameToolchain} // another release may have other system headers at the same path
	}
	if baselineData, isInRepro := s.readReproFile(s.project.Digest, path); isInRepro {
		data, exists := s.readReproFile(s.reproDigest, path)
		return resolvedSource{path, exists && bytes.Equal(data, baselineData)}
	}
	relativePath, isInLibrary := strings.CutPrefix(path, libraryDir+"/")
	if !isInLibrary || s.revision == "" {
		return resolvedSource{path, false} // the build generated the file
	}
	entry, _ := library.LookupEntry(s.revision, relativePath)
	baselineEntry, _ := library.LookupEntry(s.baselineRevision, relativePath)
	return resolvedSource{path, entry.ID != "" && entry.ID == baselineEntry.ID}
}

func (s *sourceResolver) readReproFile(digest, path string) (data []byte, exists bool) {
	files := s.project.Repro(digest)
	name := strings.TrimPrefix(path, s.project.ReproDir+"/")
	if i := slices.IndexFunc(files, func(file project.File) bool { return file.Name == name }); i >= 0 {
		return files[i].Data, true
	}
	return nil, false
}
