package worker

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/trace"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/exec/rocmpath"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// A linkedROCm identifies the ROCm release that the symbolic links in a worker's wrapper directory point to.
type linkedROCm struct {
	name       string
	listedDirs []string // the release's directories that were read to create the links
}

// newROCmRedirector returns a redirector from every ROCm path to directory. It is a no-op unless the toolchain is a
// ROCm release.
func (w *workspace) newROCmRedirector(directory string) rocmpath.Redirector {
	if w.toolchain.Family != toolchain.ROCm {
		return rocmpath.Redirector{}
	}
	return rocmpath.Redirector{To: directory, ExcludedDirs: append(w.listProjectDirs(), w.config.Dir)}
}

// selectROCmRedirector returns the redirector for step. A step that may compile gets the directory that contains the
// wrappers.
func (w *workspace) selectROCmRedirector(step probe.Step) rocmpath.Redirector {
	if step.Role == probe.Run || step.Role == probe.Tool {
		return w.newROCmRedirector(w.toolchain.Root)
	}
	return w.newROCmRedirector(w.wrappers.ROCm())
}

// hasFinalPaths reports whether step is a subprocess of a compiler driver, or processes its output. Its paths are not
// redirected.
func hasFinalPaths(step probe.Step) bool {
	return step.Role == probe.Tool || strings.Contains(step.Args[0], "/") && family.IdentifyTool(step.Args[0]).Compiles
}

// listChosenROCmRoots returns the installations that Probe.Env or the added flags refer to. They are under test, so
// they are not redirected.
func (w *workspace) listChosenROCmRoots() []string {
	return rocmpath.FindRoots(slices.Concat(w.probe.Env, w.probe.Edits.Add)...)
}

func (e *execution) linkROCm() (err error) {
	if e.toolchain.Family == toolchain.ROCm && e.rocm.name != e.toolchain.Name {
		e.rocm = linkedROCm{}
		if e.rocm.listedDirs, err = e.wrappers.LinkROCm(e.toolchain); err == nil {
			e.rocm.name = e.toolchain.Name
		}
	}
	return err
}

// checkROCm marks the outcome as untestable if the steps read a file of a ROCm release other than the probe's.
func (e *execution) checkROCm() {
	if e.toolchain.Family != toolchain.ROCm {
		return
	}
	read := set{}
	for path, use := range e.mergeUsage().paths {
		if use.Has(trace.Read) && !use.Has(trace.Created) {
			read[path] = true
		}
	}
	if e.fileUsage.unknownReason != "" {
		resolvePath := e.view.newResolver()
		for _, record := range e.records {
			for _, file := range listReadFiles(record) {
				read[resolvePath(file)] = true
			}
		}
	}
	maps.DeleteFunc(read, func(path string, _ bool) bool { return e.isInProject(path) })
	allowedDirs := append(e.listChosenROCmRoots(), e.config.Dir)
	if file := rocmpath.FindForeignFile(e.toolchain, read.listSorted(), allowedDirs); file != "" {
		e.outcome.OtherROCm, e.outcome.NeedsGPU = file, nil
		e.outcome.Untestable = fmt.Sprintf("the build used %s, which is no part of %s", file, e.toolchain.Name)
	}
}
