package worker

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/base/trace"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/exec/wrapper"
	"github.com/rbisect/rbisect/internal/probe"
)

type set map[string]bool

func (s set) listSorted() []string { return slices.Sorted(maps.Keys(s)) }

func (s set) add(members ...string) {
	for _, member := range members {
		s[member] = true
	}
}

// A fileReporter populates the file lists of an outcome.
type fileReporter struct {
	*workspace
	records   []wrapper.Record
	fileUsage usage // file accesses of the probe's steps, excluding --prepare
	outcome   *probe.Outcome
}

// describeFiles records in the outcome which of the library's files the steps read, and which files each job needs.
func (r *fileReporter) describeFiles() error {
	compiledFiles, resolvePath := set{}, r.view.newResolver()
	for index, record := range r.records {
		// A trace contains the real path of each file, and the symbolic links that were followed to reach it.
		paths := slices.Clone(record.Read)
		if len(paths) == 0 || r.fileUsage.unknownReason != "" {
			for _, file := range listReadFiles(record) {
				paths = append(paths, filepath.Clean(file), resolvePath(file))
			}
		}
		generatedFiles := set{}
		for _, path := range paths {
			r.checkUnmirrored(path)
			if name, ok := r.toLibraryName(path); ok {
				compiledFiles[name] = true
			}
			if r.isGenerated(path) && resolvePath(path) == path {
				generatedFiles[path] = true
			}
		}
		if err := r.storeGenerated(&r.outcome.Jobs[index], record, generatedFiles.listSorted()); err != nil {
			return err
		}
	}
	r.outcome.Compiled = compiledFiles.listSorted()

	// Even a single compiler command has build files: the wrapper inlines a response file's flags in the job's command.
	if r.probe.Revision == "" || !r.probe.Capture.FileAccess && !family.RunsOnlyCompilers(r.probe) {
		return nil
	}
	r.outcome.AccessUnknown = r.probe.Capture.FileAccess && r.fileUsage.unknownReason != ""
	for path, use := range r.fileUsage.paths {
		if !use.Has(trace.Read) || !use.Has(trace.Present) {
			continue
		}
		r.checkUnmirrored(path)
		name, inLibrary := r.toLibraryName(path)
		if inLibrary && !compiledFiles[name] && !isGitFile(name) && (!r.isGenerated(path) || r.isTracked(name)) {
			r.outcome.BuildFiles = append(r.outcome.BuildFiles, name)
		}
	}
	slices.Sort(r.outcome.BuildFiles)
	return nil
}

// listReadFiles returns the files that a job's compiler read. Its inputs and headers are known even without a trace.
func listReadFiles(record wrapper.Record) []string {
	paths := slices.Concat(record.Read, record.Headers, family.ParseJobCommand(record.Job).Inputs())
	for index, path := range paths {
		if !filepath.IsAbs(path) {
			paths[index] = record.Dir + "/" + path // not cleaned, because ".." after a symbolic link is not lexical
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func isGitFile(name string) bool { return strings.Contains("/"+name+"/", "/.git/") }

// checkUnmirrored records a tracked file that a trial in a copy has read in the user's checkout.
func (r *fileReporter) checkUnmirrored(path string) {
	if r.view.inPlace || r.probe.Revision == "" || files.ContainsPath(r.dir, path) {
		return
	}
	if name, inCheckout := strings.CutPrefix(path, r.config.Project.Library.Dir+"/"); inCheckout && r.isTracked(name) {
		r.outcome.Unmirrored = max(r.outcome.Unmirrored, path)
	}
}

// listDataFiles returns the value of Outcome.DataFiles.
func (r *fileReporter) listDataFiles(fileUsage usage) (paths []string) {
	proj := r.config.Project
	isRead := func(path string) bool {
		return fileUsage.paths[path].Has(trace.Read) && !fileUsage.paths[path].Has(trace.Created)
	}
	for _, file := range proj.Repro(r.probe.Repro) {
		path := filepath.Join(r.view.prefix()+proj.ReproDir, file.Name)
		if file.IsSentOnDemand() && (isRead(path) || fileUsage.unknownReason != "" && r.mentionsFile(file.Name)) {
			paths = append(paths, path)
		}
	}
	if !proj.IsRemote || r.probe.Revision == "" {
		return paths
	}
	untrackedFiles, _ := proj.ListUntracked() // a remote project already has the list
	for name, file := range untrackedFiles {
		path := filepath.Join(r.view.prefix()+proj.Library.Dir, name)
		if file.Mode.IsRegular() && (isRead(path) || fileUsage.unknownReason != "" && r.mentionsFile(name)) {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

// mentionsFile reports whether the base name of name occurs in a command, in the output, or among a compiler's headers.
// It is the fallback for an incomplete trace.
func (r *fileReporter) mentionsFile(name string) bool {
	base := filepath.Base(name)
	hasName := func(text string) bool { return strings.Contains(text, base) }
	return hasName(r.probe.Prepare) ||
		slices.ContainsFunc(r.probe.Steps, func(step probe.Step) bool { return slices.ContainsFunc(step.Args, hasName) }) ||
		slices.ContainsFunc(r.outcome.Steps, func(step probe.StepResult) bool { return hasName(step.Output) }) ||
		slices.ContainsFunc(r.records, func(record wrapper.Record) bool {
			return slices.ContainsFunc(record.Args, hasName) || slices.ContainsFunc(record.Headers, hasName)
		})
}

// storeGenerated stores the generated files that a failed or inspected job read, so that the job can run again without
// the rest of the build.
func (r *fileReporter) storeGenerated(job *probe.Job, record wrapper.Record, generatedFiles []string) error {
	const maxGeneratedFiles = 200
	inputs := family.ParseJobCommand(record.Job).Inputs()
	job.NeedsBuild = slices.Contains(inputs, "-") || len(inputs) == 0 || len(generatedFiles) > maxGeneratedFiles
	mayRunAgain := job.HasFailed() || len(job.Inspected) > 0
	generatedFiles = slices.DeleteFunc(generatedFiles, func(file string) bool { return isJobOutput(record, file) })
	for _, file := range generatedFiles {
		if slices.ContainsFunc(r.records, func(other wrapper.Record) bool { return isJobOutput(other, file) }) {
			job.NeedsBuild = true
		}
	}
	if job.NeedsBuild || !mayRunAgain || family.RunsOnlyCompilers(r.probe) {
		return nil
	}
	for _, file := range generatedFiles {
		artifact, err := r.storeArtifact(file)
		if err != nil {
			return err
		}
		job.Generated = append(job.Generated, artifact)
	}
	return nil
}

// isJobOutput reports whether file is an output of record. If the command specifies no output, the compiler derives one
// output name from each source file.
func isJobOutput(record wrapper.Record, file string) bool {
	command := family.ParseJobCommand(record.Job)
	if command.Output() != "" {
		return record.Product == file
	}
	getStem := func(path string) string { return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)) }
	isOutput := slices.Contains([]string{".o", ".s", ".bc", ".ll"}, filepath.Ext(file))
	return isOutput && slices.ContainsFunc(command.Sources(), func(source string) bool {
		return getStem(source) == getStem(file) && filepath.Ext(source) != filepath.Ext(file)
	})
}
