package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/exec/wrapper"
	"github.com/rbisect/rbisect/internal/probe"
)

// An execution is one attempt at a probe in one slot. It runs the steps and accumulates their outcome.
type execution struct {
	*workspace
	commands  *commandBuilder
	cmakeDirs *buildDirManager

	outcome   probe.Outcome
	wasDenied bool // isolation has made the outcome untestable
	records   []wrapper.Record
	fileUsage usage // file accesses of the probe's steps, excluding --prepare
}

// startExecution creates the files that the steps of p need.
func (s *slot) startExecution(ctx context.Context, p probe.Probe) (*execution, error) {
	w := newWorkspace(s, p)
	e := &execution{workspace: w, commands: &commandBuilder{w}, cmakeDirs: &buildDirManager{workspace: w}}
	err := e.setUp(ctx)
	return e, cmp.Or(context.Cause(ctx), err)
}

// run attempts p until no adjustment is missing. Each retry adds an adjustment, so only a build that writes to
// different paths every time reaches maxAttempts.
func (s *slot) run(ctx context.Context, p probe.Probe) (*probe.Outcome, error) {
	const maxAttempts = 100
	s.config.busyCount.Add(1)
	defer s.config.busyCount.Add(-1)
	for range maxAttempts {
		if outcome, err := s.attemptProbe(ctx, p); !errors.Is(err, errRetry) {
			return outcome, err
		}
	}
	return nil, hint.New(fmt.Sprintf("a trial still could not be isolated after %d attempts", maxAttempts),
		"use --isolation landlock")
}

func (s *slot) attemptProbe(ctx context.Context, p probe.Probe) (_ *probe.Outcome, err error) {
	e, err := s.startExecution(ctx, p)
	if err != nil {
		return nil, err
	}
	defer func() { err = cmp.Or(e.cmakeDirs.closeBuildDir(), err) }()
	for _, step := range p.Steps {
		if e.outcome.Untestable != "" {
			break
		}
		result, err := e.runStep(ctx, step)
		if err != nil {
			return nil, err
		}
		if !result.Status.OK() && !step.Independent {
			break
		}
	}
	if !e.wasDenied {
		e.checkROCm()
		e.checkBuiltCompiler()
	}
	fileUsage := e.mergeUsage()
	reporter := &fileReporter{workspace: e.workspace, records: e.records, fileUsage: e.fileUsage, outcome: &e.outcome}
	e.outcome.UsedNVCC, e.outcome.UsedNetwork = e.fileUsage.hasNVCC(), fileUsage.usedNetwork
	e.outcome.Reads, e.outcome.DataFiles = e.collectReads(fileUsage), reporter.listDataFiles(fileUsage)
	if err := errors.Join(reporter.describeFiles(), e.storeOutputs(), e.checkResources()); err != nil {
		return nil, err
	}
	return e.placeholders.replacePaths(&e.outcome)
}

func (e *execution) setUp(ctx context.Context) error {
	if err := errors.Join(files.RemoveAll(e.view.scratchDir), os.MkdirAll(e.view.scratchDir, 0o700)); err != nil {
		return err
	}
	if !e.hasWrappers {
		if err := e.wrappers.InstallWrappers(e.config.Tools); err != nil {
			return err
		}
		e.hasWrappers = true
	}
	if d := e.toolchain.Dialect; d != nil && !e.wrappers.Has(d.Tool) {
		if err := e.wrappers.InstallWrappers([]string{d.Tool}); err != nil {
			return err
		}
	}
	if !family.RunsOnlyCompilers(e.probe) {
		if err := errors.Join(e.wrappers.LinkToolchainFiles(e.toolchain), e.linkROCm()); err != nil {
			return err
		}
	}
	if e.probe.Repro != "" {
		if err := e.checkOutAndPrepare(ctx); err != nil {
			return err
		}
	}
	for _, input := range e.probe.Inputs {
		path, err := e.replaceFile(e.placeholders.expandText(input.Path))
		if err != nil {
			return fmt.Errorf("the input %w", err)
		}
		file, err := os.Create(path)
		if err != nil {
			return err
		}
		if err := errors.Join(e.config.Store.ReadBlob(input.Hash, file), file.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (e *execution) storeOutputs() error {
	for _, path := range e.probe.Outputs {
		path = e.placeholders.expandText(path)
		artifact, err := e.storeArtifact(e.expandWildcard(path))
		if err == nil {
			artifact.Path = path
			e.outcome.Artifacts = append(e.outcome.Artifacts, artifact)
		} else if !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return nil
}

// checkResources returns ErrExhausted if a step was killed, or ran out of memory or disk.
func (e *execution) checkResources() error {
	for _, job := range e.outcome.Jobs {
		for _, problem := range job.Problems() {
			if problem.Exhausted {
				return fmt.Errorf("%w: %s", probe.ErrExhausted, problem.Message)
			}
		}
	}
	for _, step := range e.outcome.Steps {
		if step.Status.Exceeded != "" {
			return newLimitError(step.Status.Exceeded)
		} else if step.Status.Signal == "SIGKILL" {
			return fmt.Errorf("%w: the %s step %s", probe.ErrExhausted, step.Role, step.Status)
		}
		for _, message := range []string{"No space left on device", "Disk quota exceeded"} {
			if !step.Status.OK() && strings.Contains(step.Output, message) {
				return fmt.Errorf("%w: %s", probe.ErrExhausted, message)
			}
		}
	}
	return nil
}

// markDenied marks the outcome as untestable for reason, and as not reusable by later runs. Only the first call has an
// effect.
func (e *execution) markDenied(reason, hint string) {
	if !e.wasDenied {
		e.outcome.Untestable, e.outcome.Hint, e.wasDenied = reason, hint, true
	}
}
