package worker

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/rbisect/rbisect/internal/base/isolation"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/probe"
)

// newPolicy returns the isolation policy, which applies to the probe's steps if there is no sandbox.
func (w *workspace) newPolicy() isolation.Policy {
	policy := isolation.Policy{Method: w.isolator.method, Writable: []string{w.dir}}
	switch policy.Method {
	case isolation.Namespace:
		policy.Overlays = mergeSorted(w.isolator.projectOverlays, w.adjustments.overlays)
		// A compiler rarely writes outside the project, and each overlay mount adds latency.
		if !family.RunsOnlyCompilers(w.probe) || w.needsPathOutsideProject() {
			policy.Overlays = mergeSorted(policy.Overlays, w.isolator.commonOverlays)
		}
		policy.UpperRoot, policy.WorkRoot = w.tree.root, filepath.Join(w.dir, "work")
		if !w.isolator.inPlace {
			policy.UpperRoot = w.outsideWritesDir()
		}
	case isolation.Landlock:
		policy.AllowSharedMemory(w.listProjectDirs()...)
	case isolation.None:
	}
	return policy
}

// needsPathOutsideProject reports whether the worker must create an input or a working directory outside the project.
func (w *workspace) needsPathOutsideProject() bool {
	return slices.ContainsFunc(w.probe.Inputs, func(input probe.Artifact) bool { return filepath.IsAbs(input.Path) }) ||
		slices.ContainsFunc(w.probe.Steps, func(step probe.Step) bool { return filepath.IsAbs(step.Dir) })
}

// outsideWritesDir is the upper directory of the overlays for a trial that runs in a copy.
func (s *slot) outsideWritesDir() string { return filepath.Join(s.dir, "upper") }

// listProjectDirs returns the user's paths of the repro and the library.
func (s *slot) listProjectDirs() []string {
	proj := s.config.Project
	if proj.Library == nil {
		return []string{proj.ReproDir}
	}
	return []string{proj.ReproDir, proj.Library.Dir}
}

func newLimitError(limit string) error {
	return fmt.Errorf("%w: it exceeded the sandbox's limit on %s", probe.ErrExhausted, limit)
}
