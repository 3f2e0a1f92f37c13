package worker

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"

	"github.com/rbisect/rbisect/internal/base/isolation"
	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/probe"
)

// An isolator decides how the trials of one pool are isolated.
type isolator struct {
	method isolation.Method
	// inPlace is true if trials see the project at its original paths. Otherwise they run in a copy.
	inPlace bool
	mounts  isolation.MountPoints
	// projectOverlays cover the repro and the library. commonOverlays cover the other directories that builds often write.
	projectOverlays, commonOverlays []string

	mu          sync.Mutex
	adjustments adjustments
}

// adjustments are the isolation settings that earlier attempts have shown to be necessary. An attempt that detects a
// missing adjustment adds it, and the probe runs again. The slices are never modified.
type adjustments struct {
	overlays, channels []string
	// copiedPaths lists the user's files and directories that the worker copies into the tree: those that overlayfs
	// cannot copy up, and the object files that need a stale modification time.
	copiedPaths []string
	// editedFiles lists, by their names in the library, the tracked files that the user has changed during the run.
	editedFiles []string
	// untracedRoles lists the roles of the steps whose results the tracer could change.
	untracedRoles []probe.Role
}

// errRetry ends an attempt that has added an adjustment.
var errRetry = errors.New("the trial must run again")

func newIsolator(ctx context.Context, config *Config) (*isolator, error) {
	i := &isolator{method: isolation.None}
	if config.Sandbox != nil {
		return i, nil
	}
	err := os.MkdirAll(config.Dir, 0o700)
	if err == nil {
		i.method, err = config.ChooseIsolation(ctx)
	}
	if err != nil || i.method != isolation.Namespace {
		return i, err
	}
	if i.mounts, err = isolation.ReadMountPoints(); err != nil {
		return nil, err
	}
	var projectDirs []string
	if proj := config.Project; !proj.IsRemote {
		projectDirs = append(projectDirs, proj.ReproDir)
		if proj.Library != nil {
			projectDirs = append(projectDirs, proj.Library.Dir)
		}
	}
	roots := i.mounts.FindOverlayRoots(append(isolation.ListCommonWriteTargets(), projectDirs...)...)
	usableRoots := proc.SelectOverlays(ctx, config.Dir, roots)
	i.inPlace = len(projectDirs) > 0 && !slices.ContainsFunc(projectDirs, func(dir string) bool {
		return !slices.Contains(usableRoots, i.mounts.FindOverlayRoot(dir))
	})
	i.commonOverlays = usableRoots
	if i.inPlace {
		i.projectOverlays = i.mounts.FindOverlayRoots(projectDirs...)
	}
	return i, context.Cause(ctx)
}

func (i *isolator) getAdjustments() adjustments {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.adjustments
}

// addAdjustments merges additions into i.adjustments.
func (i *isolator) addAdjustments(additions adjustments) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.adjustments = adjustments{
		overlays:      mergeSorted(i.adjustments.overlays, additions.overlays),
		channels:      mergeSorted(i.adjustments.channels, additions.channels),
		copiedPaths:   mergeSorted(i.adjustments.copiedPaths, additions.copiedPaths),
		editedFiles:   mergeSorted(i.adjustments.editedFiles, additions.editedFiles),
		untracedRoles: mergeSorted(i.adjustments.untracedRoles, additions.untracedRoles),
	}
}

func (a adjustments) countEntries() int {
	return len(a.overlays) + len(a.channels) + len(a.copiedPaths) + len(a.editedFiles) + len(a.untracedRoles)
}

func mergeSorted[T ~string](lists ...[]T) []T {
	all := slices.Concat(lists...)
	slices.Sort(all)
	return slices.Compact(all)
}
