package worker

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/base/trace"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/exec/wrapper"
	"github.com/rbisect/rbisect/internal/input/cmake"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
)

// maxBuildDirs is the number of build directories that a worker caches: one for the baseline's toolchain, and one for
// any other.
const maxBuildDirs = 2

// A buildDir is a CMake build directory that a worker keeps between probes. It is inside the tree only while a probe
// that configures it runs, so that other probes cannot write to it.
//
// A probe must have the same outcome in a reused directory as in an empty one. Make and Ninja ensure most of that. The
// worker uses the traced reads of each step to remove the stale outputs that they cannot detect.
type buildDir struct {
	key         string // the inputs of CMake's compiler identification
	storagePath string // path of the directory between probes
	useCount    int

	// fileUsage is the file usage of all steps in the directory, and states maps those files to their states at that time.
	fileUsage usage
	states    map[string]string
	// wasInterrupted is true if a step was terminated, and so may have left a partially written file.
	wasInterrupted bool
	// isUnreliable is true if isolation has interfered with a step. The directory is then not reused.
	isUnreliable bool

	configuration configuration
	// jobs maps each output in the directory to the job that produced it.
	jobs map[string]cachedJob
}

// A configuration is the last run of CMake in a directory.
type configuration struct {
	args      []string
	fileUsage usage
	result    probe.StepResult
	rules     *cmake.Rules // nil if CMake failed
	isStale   bool
}

type cachedJob struct {
	wrapper.Record
	edits string
}

// buildPath returns the path of the build directory. It is the same for the worker and the trial, because no overlay
// covers the root directory.
func (s *slot) buildPath() string { return filepath.Join(s.tree.root, "rbisect-build") }

// A buildDirManager moves a slot's persistent build directories in and out of the tree, and removes their stale
// outputs.
type buildDirManager struct {
	*workspace
	current *buildDir // nil until a step has configured one
}

func (m *buildDirManager) computeBuildKey(step probe.Step) string {
	args := slices.DeleteFunc(slices.Clone(step.Args), func(arg string) bool { return !cmake.AffectsCompilers(arg) })
	return fmt.Sprintf("%q %q %q %q %q", m.probe.Toolchain, m.probe.Env, m.probe.Prepare, step.Env, args)
}

// openBuildDir moves the matching build directory for a Configure step into the tree, or creates an empty one.
func (m *buildDirManager) openBuildDir(step probe.Step) error {
	key, path := m.computeBuildKey(step), m.buildPath()
	m.tree.touchAll(path)
	if err := errors.Join(files.RemoveAll(path), os.MkdirAll(filepath.Dir(path), 0o700)); err != nil {
		return err
	}
	if i := slices.IndexFunc(m.buildDirs, func(b *buildDir) bool { return b.key == key }); i >= 0 {
		m.current = m.buildDirs[i]
		m.buildDirs = slices.Delete(m.buildDirs, i, i+1)
		m.current.useCount++
		return errors.Join(os.Rename(m.current.storagePath, path), m.removeStale())
	}
	m.buildDirCount++
	m.current = &buildDir{
		key: key, storagePath: filepath.Join(m.dir, fmt.Sprint("build-", m.buildDirCount)), jobs: map[string]cachedJob{},
	}
	return os.Mkdir(path, 0o700)
}

// closeBuildDir moves the build directory out of the tree. It deletes the directory unless all its inputs are known.
func (m *buildDirManager) closeBuildDir() error {
	b, path := m.current, m.buildPath()
	m.current = nil
	if b == nil {
		return nil
	}
	if b.configuration.args == nil || b.fileUsage.unknownReason != "" || b.isUnreliable || files.RealPath(path) != path {
		return files.RemoveAll(path)
	}
	b.states = map[string]string{}
	for file, use := range b.fileUsage.paths {
		_, isPrivate := m.view.toPrivate(file)
		mayDiffer := m.isInProject(file) || isPrivate && use.Has(trace.Written) || files.ContainsPath(m.tree.root, file)
		if mayDiffer && !files.ContainsPath(path, file) && !files.ContainsPath(m.view.scratchDir, file) {
			b.states[file] = m.describeTreePath(file, use)
		}
	}
	if err := os.Rename(path, b.storagePath); err != nil {
		return files.RemoveAll(path) // a step has removed the build directory
	}
	m.buildDirs = append(m.buildDirs, b)
	if len(m.buildDirs) <= maxBuildDirs {
		return nil
	}
	evictedDir := slices.MinFunc(m.buildDirs[:maxBuildDirs], func(a, b *buildDir) int { return a.useCount - b.useCount })
	m.buildDirs = slices.DeleteFunc(m.buildDirs, func(b *buildDir) bool { return b == evictedDir })
	return files.RemoveAll(evictedDir.storagePath)
}

// unknownContent is the state of a file that the tree does not manage, such as one in .git. It always counts as
// changed.
const unknownContent = "unknown"

// describeTreePath returns the part of the state of path that the access mode use can observe.
func (m *buildDirManager) describeTreePath(path string, use trace.Access) string {
	file := m.view.locateFile(path)
	info, err := os.Lstat(file)
	recordedState, isManaged := m.tree.files[strings.TrimPrefix(file, m.tree.root)]
	switch {
	case err != nil:
		return absentState
	case info.IsDir() && use.Has(trace.Listed):
		return strings.Join(m.view.listDirectory(path), "/")
	case info.IsDir() || !use.Has(trace.Read):
		return info.Mode().Type().String()
	case info.Mode()&fs.ModeSymlink != 0:
		target, _ := os.Readlink(file)
		return "link to " + target
	case !files.ContainsPath(m.tree.root, file) || isManaged && recordedState.matches(info) &&
		recordedState.id == managedOutputID:
		return project.ComputeStamp(info)
	case isManaged && recordedState.matches(info):
		return recordedState.id
	}
	return unknownContent
}

// removeStale removes the outputs of the jobs whose inputs or edits have changed, and marks the configuration as stale
// if CMake must run again.
func (m *buildDirManager) removeStale() (err error) {
	b, changedFiles, mayShadow := m.current, set{}, false
	for file, before := range b.states {
		if now := m.describeTreePath(file, b.fileUsage.paths[file]); now == before && now != unknownContent {
			continue
		}
		changedFiles[file] = true
		// CMake only checks that each source file exists.
		use, inConfiguration := b.configuration.fileUsage.paths[file]
		existenceChanged := (before == absentState) != (m.describeTreePath(file, use) == absentState)
		if use.Has(trace.Read|trace.Listed) || inConfiguration && existenceChanged {
			b.configuration.isStale = true
		}
		mayShadow = mayShadow || before == absentState
	}
	for output, job := range b.jobs {
		readsChanged := slices.ContainsFunc(job.Read, func(file string) bool { return changedFiles[file] })
		if mayShadow || readsChanged || job.edits != m.encodeEdits(job.Record) {
			delete(b.jobs, output)
			err = errors.Join(err, m.removePrivate(output))
		}
	}
	if b.wasInterrupted {
		b.wasInterrupted, err = false, errors.Join(err, m.removeUntrackedOutputs())
	}
	return err
}

// encodeEdits returns the JSON encoding of the probe's edits that apply to job.
func (m *buildDirManager) encodeEdits(job wrapper.Record) string {
	edits, command := m.expandEdits(), family.ParseJobCommand(job.Job)
	edits.ToLibrary, edits.ReproFlags = false, 0
	edits.Drop = slices.DeleteFunc(edits.Drop, func(flag string) bool { return !slices.Contains(command.Flags(), flag) })
	edits.ProcessFlags = slices.DeleteFunc(edits.ProcessFlags, func(flags probe.ProcessFlags) bool {
		return !slices.ContainsFunc(job.Processes,
			func(p probe.Process) bool { return job.IdentifyProcess(p).IsSameJob(flags.Process) })
	})
	captureOptions := m.probe.Capture
	captureOptions.FileAccess, captureOptions.Output, captureOptions.NumberPattern = false, nil, ""
	summary := probe.Probe{Edits: edits, Capture: captureOptions}
	if captureOptions.Cost {
		summary.Sample = m.probe.Sample // each measurement needs a separate run
	}
	encodedEdits, _ := json.Marshal(summary) //nolint:errchkjson // all of it can be encoded
	return string(encodedEdits)
}

// removeUntrackedOutputs removes the possible build outputs that belong to neither a cached job nor CMake.
func (m *buildDirManager) removeUntrackedOutputs() error {
	return filepath.WalkDir(m.buildPath(), func(path string, entry fs.DirEntry, err error) error {
		_, isJobProduct := m.current.jobs[path]
		_, isCMakeOutput := m.current.configuration.fileUsage.paths[path]
		if err != nil || !entry.Type().IsRegular() || isJobProduct || isCMakeOutput {
			return err
		}
		start, _ := project.ReadPrefix(os.DirFS(filepath.Dir(path)), entry.Name(), 64)
		isMetadata := strings.Contains(path, "/CMakeFiles/") || strings.HasPrefix(entry.Name(), ".ninja")
		if project.IsBuildArtifact(start) || filepath.Ext(path) == ".o" || !isMetadata {
			return os.Remove(path)
		}
		return nil
	})
}

// cacheJobs records the outputs of the jobs in records, and removes the outputs of those that failed.
func (m *buildDirManager) cacheJobs(records []wrapper.Record) (err error) {
	for _, record := range records {
		delete(m.current.jobs, record.Product)
		if family.ParseJobCommand(record.Job).Output() == "" {
			continue
		}
		if record.HasFailed() {
			err = errors.Join(err, m.removePrivate(record.Product))
		} else if files.ContainsPath(m.buildPath(), record.Product) {
			m.current.jobs[record.Product] = cachedJob{record, m.encodeEdits(record)}
		}
	}
	return err
}
