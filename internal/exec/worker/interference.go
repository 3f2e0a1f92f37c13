package worker

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/base/isolation"
	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/base/trace"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
)

// An interferenceChecker detects that isolation or tracing has changed the behavior of a command.
type interferenceChecker struct {
	*workspace
	// markDenied marks the outcome as untestable.
	markDenied func(reason, hint string)
}

// checkStep examines the result and the trace of step. It returns errRetry if an adjustment prevents the interference,
// and otherwise marks the outcome as untestable.
func (c *interferenceChecker) checkStep(
	ctx context.Context, step probe.Step, result probe.StepResult, stepTrace trace.Trace,
) error {
	var missingAdjustments adjustments
	if stepTrace.Interruptible {
		missingAdjustments.untracedRoles = []probe.Role{step.Role}
	}
	if step.Offline && stepTrace.UsedNetwork {
		c.markDenied("the build tried to use the network, which it does not with your options", "")
	}
	if c.policy.Method != isolation.None {
		c.checkWrites(ctx, slices.Sorted(maps.Keys(stepTrace.Changed)), result.Output, &missingAdjustments)
		c.checkChannels(stepTrace.Channels, &missingAdjustments)
	}
	if line := c.findDenialMessage(result); line != "" && stepTrace.Incomplete != "" &&
		missingAdjustments.countEntries() == 0 {
		c.markDenied("the build was denied a write: "+english.TruncateText(line, 300), c.formatDenialHint())
	}
	missingAdjustments.copiedPaths = append(missingAdjustments.copiedPaths, c.findEarlierObjects(step, stepTrace)...)
	missingAdjustments.editedFiles = c.findEditedFiles(maps.Keys(stepTrace.Paths))
	if missingAdjustments.countEntries() == 0 {
		return nil
	}
	c.isolator.addAdjustments(missingAdjustments)
	return errRetry
}

func (c *interferenceChecker) formatDenialHint() string {
	if c.policy.Method == isolation.Landlock {
		return "without user namespaces, a trial runs in a copy and can write only there and in $TMPDIR; " +
			"use a relative path inside the project, or allow user namespaces (see rbisect doctor)"
	}
	return "rbisect cannot put an overlay on that directory; have the build write inside the project or in $TMPDIR"
}

func (c *interferenceChecker) checkWrites(
	ctx context.Context, changedPaths []string, output string, missingAdjustments *adjustments,
) {
	for _, path := range changedPaths {
		switch {
		case c.view.isOverlaid(path):
			missingAdjustments.copiedPaths = append(missingAdjustments.copiedPaths, c.findUnmappedPaths(path)...)
		case c.policy.AllowsWrite(path) || !canUserChange(path):
		case c.policy.Method == isolation.Namespace && c.requestOverlay(ctx, path, missingAdjustments):
		case isOptionalCache(path) && !denialMessages[c.policy.Method].MatchString(output):
		default:
			c.markDenied(fmt.Sprintf("the build tried to change %s, and rbisect denied that", path), c.formatDenialHint())
		}
	}
}

// requestOverlay adds the overlay that would cover path to missingAdjustments, and reports whether such an overlay
// exists.
func (c *interferenceChecker) requestOverlay(ctx context.Context, path string, missingAdjustments *adjustments) bool {
	root := c.isolator.mounts.FindOverlayRoot(path)
	if root != "" && !slices.Contains(missingAdjustments.overlays, root) {
		missingAdjustments.overlays = append(missingAdjustments.overlays, proc.SelectOverlays(ctx, c.dir, []string{root})...)
	}
	return slices.Contains(missingAdjustments.overlays, root)
}

// canUserChange reports whether the user has permission to change path. If not, the write would also fail without
// isolation.
func canUserChange(path string) bool {
	return unix.Access(path, unix.W_OK) == nil || unix.Access(filepath.Dir(path), unix.W_OK) == nil
}

// isOptionalCache reports whether path is in a directory for caches and logs that programs do not require.
func isOptionalCache(path string) bool {
	cacheHome, _ := os.UserCacheDir()
	return strings.HasPrefix(path, filepath.Clean(os.Getenv("HOME"))+"/.") || files.ContainsPath(cacheHome, path) ||
		strings.Contains(path+"/", "/__pycache__/")
}

// denialMessages match the lines in which programs report the errors that each method causes.
var denialMessages = map[isolation.Method]*regexp.Regexp{
	isolation.Namespace: regexp.MustCompile(`(?im)^.*(Read-only file system|Value too large for defined data type).*$`),
	isolation.Landlock:  regexp.MustCompile(`(?im)^.*Permission denied.*$`),
}

// findDenialMessage returns the output line that reports a denied write, or "". It is the fallback for an incomplete
// trace.
func (c *interferenceChecker) findDenialMessage(result probe.StepResult) string {
	if pattern := denialMessages[c.policy.Method]; pattern != nil && !result.Status.OK() {
		return pattern.FindString(result.Output)
	}
	return ""
}

func (c *interferenceChecker) checkChannels(channels []string, missingAdjustments *adjustments) {
	for _, channel := range channels {
		switch {
		case c.policy.Method == isolation.Namespace && isolation.IsServiceSocket(channel):
			c.markDenied(fmt.Sprintf("the build delegates work to the service at %s, which would use your real files", channel),
				"run rbisect itself inside the container or the allocation; or use --isolation landlock, "+
					"with TMPDIR in a directory that the service can reach")
		case isolation.IsChannel(channel) && !files.ContainsPath(c.dir, channel) &&
			!slices.Contains(c.policy.Channels, channel):
			missingAdjustments.channels = append(missingAdjustments.channels, channel)
		}
	}
}

// findEarlierObjects returns the object files of the user's earlier builds that step found outside the project, as in a
// sibling build directory. The step may have treated them as up to date. CMake's objects are excluded, because the
// compilers in its rules are not wrapped.
func (c *interferenceChecker) findEarlierObjects(step probe.Step, stepTrace trace.Trace) (paths []string) {
	if !c.features.runsBuildSystem || step.Role == probe.Run || c.probe.Repro == "" {
		return nil
	}
	for path, use := range stepTrace.Paths {
		isCandidate := filepath.Ext(path) == ".o" && use.Has(trace.Present) && !use.Has(trace.Written) &&
			!strings.Contains(path, "/CMakeFiles/") && !slices.Contains(c.adjustments.copiedPaths, path)
		if isCandidate && c.view.isOverlaid(path) && !c.isInProject(path) && c.isUserCode(path) && isRegular(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// findEditedFiles returns the tracked files among a trial's paths that the trial read from the working tree, although
// the user has changed or removed them since the run began.
func (c *interferenceChecker) findEditedFiles(paths iter.Seq[string]) (names []string) {
	if !c.view.inPlace || c.probe.Revision == "" {
		return nil
	}
	layout := c.newLibraryLayout(c.features)
	for path := range paths {
		name, inLibrary := c.toLibraryName(path)
		if !inLibrary || slices.Contains(c.adjustments.editedFiles, name) {
			continue
		}
		info, err := os.Lstat(path)
		if err == nil && (info.IsDir() || !project.ChangedAfter(info, c.config.Project.SnapshotTime)) {
			continue
		}
		if _, inTree := c.tree.files[path]; !inTree && c.isTracked(name) && !layout.isExcluded(name) {
			names = append(names, name)
		}
	}
	return names
}
