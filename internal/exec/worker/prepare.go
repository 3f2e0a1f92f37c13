package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/exec/wrapper"
	"github.com/rbisect/rbisect/internal/probe"
)

// A preparation is a run of --prepare whose result is in a worker's tree.
type preparation struct {
	usage      usage
	jobs       []wrapper.Record
	reads      probe.Reads
	hostDigest string // the ComputeHostDigest of reads when the step ended
}

// isStale reports whether a host file that the step used has changed since it ran.
func (p preparation) isStale() bool {
	return p.hostDigest != "" && p.hostDigest != ComputeHostDigest(p.reads, DescribePath, ListEntries)
}

func (e *execution) checkOutAndPrepare(ctx context.Context) error {
	if e.contents == newTreeContents(e.probe) && e.lastPreparation.isStale() {
		e.contents = treeContents{}
	}
	builder := &treeBuilder{e.workspace}
	isPrepared, err := builder.checkOut()
	if failure, ok := errors.AsType[filterError](err); ok {
		e.markDenied("git could not check out this commit's files: "+english.FormatLastLines(failure.Error(), 2),
			"if they are stored in Git LFS, run git lfs fetch --all")
		err = nil
	}
	if err == nil && isPrepared && e.probe.Prepare != "" {
		e.addJobs(e.lastPreparation.jobs, false)
		return nil
	}
	e.lastPreparation = preparation{}
	if err != nil || e.probe.Revision == "" || e.outcome.Untestable != "" || family.RunsOnlyCompilers(e.probe) {
		return err
	}
	if err := builder.makeGitDir(e.probe.Revision); err != nil || e.probe.Prepare == "" {
		return err
	}
	return e.runPrepare(ctx)
}

func (e *execution) runPrepare(ctx context.Context) error {
	args, err := shell.ParseCommand(e.probe.Prepare)
	if err != nil {
		return err
	}
	start := time.Now()
	result, err := e.runStep(ctx, probe.Step{Role: probe.Prepare, Dir: probe.LibraryDir, Args: args})
	if err != nil || e.wasDenied {
		return err
	}
	if !result.Status.OK() {
		e.outcome.Untestable = fmt.Sprintf("--prepare %s%s", result.Status, english.FormatLastLines(result.Output, 12))
		return e.checkResources()
	}
	reads := e.collectReads(e.mergeUsage())
	reads.Volatile = reads.Volatile || HasChangedSince(reads, start)
	e.lastPreparation = preparation{usage: e.fileUsage, jobs: e.records, reads: reads}
	// A step that changes its own inputs would make the result of every other worker's step stale.
	if !reads.Volatile {
		e.lastPreparation.hostDigest = ComputeHostDigest(reads, DescribePath, ListEntries)
	}
	e.outcome.Steps, e.fileUsage, e.contents = nil, usage{}, newTreeContents(e.probe)
	return e.tree.adoptChanges()
}
