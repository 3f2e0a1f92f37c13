package worker

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
)

// absentState is the state of a path that does not exist.
const absentState = "absent"

// DescribePath returns the state of a path on this machine. A directory's state excludes its entries.
func DescribePath(path string) string {
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		return absentState
	case info.IsDir():
		return info.Mode().String()
	case info.Mode()&fs.ModeSymlink == 0:
		return project.ComputeStamp(info)
	}
	// A sandbox mounts a link's target at the link's path.
	state, _ := os.Readlink(path)
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		state += " " + project.ComputeStamp(info)
	}
	return "link to " + state
}

// ListEntries returns the names in dir, except rbisect's run directories.
func ListEntries(dir string) []string {
	entries, _ := os.ReadDir(dir)
	var names []string
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), runDirPrefix) {
			names = append(names, entry.Name())
		}
	}
	return names
}

// ComputeHostDigest hashes the state of the host paths in reads. describePath and listEntries are DescribePath and
// ListEntries, or memoized versions of them.
func ComputeHostDigest(reads probe.Reads, describePath func(string) string, listEntries func(string) []string) string {
	sum := sha256.New()
	for _, path := range slices.Concat(reads.HostFiles, reads.AbsentPaths()) {
		_, _ = fmt.Fprintf(sum, "%s\x00%s\x00", path, describePath(path))
	}
	for _, dir := range reads.HostDirs {
		_, _ = fmt.Fprintf(sum, "%s\x00%s\x00", dir, strings.Join(listEntries(dir), string(filepath.Separator)))
	}
	return string(sum.Sum(nil))
}

// HasChangedSince reports whether a host path in reads may have changed since start, the time at which the build began.
func HasChangedSince(reads probe.Reads, start time.Time) bool {
	return slices.ContainsFunc(reads.HostFiles, func(path string) bool {
		info, err := os.Lstat(path)
		return err != nil || project.ChangedAfter(info, start) && (!info.IsDir() || slices.Contains(reads.HostDirs, path))
	}) || slices.ContainsFunc(reads.AbsentPaths(), func(path string) bool { return DescribePath(path) != absentState })
}
