package isolation

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/rbisect/rbisect/internal/base/files"
)

// MountPoints lists the mount points of this process.
type MountPoints []string

// ReadMountPoints reads the mount table.
func ReadMountPoints() (MountPoints, error) {
	mounts, err := mountinfo.GetMounts(nil)
	var points MountPoints
	for _, mount := range mounts {
		points = append(points, mount.Mountpoint)
	}
	return points, err
}

// FindOverlayRoot returns the highest directory that contains path and can be the lower layer of an overlay, or "" if
// there is none. In a user namespace, the kernel rejects a lower layer that has a mount point beneath it.
func (m MountPoints) FindOverlayRoot(path string) string {
	root := ""
	for dir := path; filepath.IsAbs(dir) && dir != "/" && !m.hasMountBeneath(dir); dir = filepath.Dir(dir) {
		if info, err := os.Lstat(dir); err == nil && info.IsDir() {
			root = dir
		}
	}
	firstComponent, _, _ := strings.Cut(strings.TrimPrefix(root, "/"), "/")
	if firstComponent == "proc" || firstComponent == "sys" {
		return ""
	}
	return root
}

func (m MountPoints) hasMountBeneath(dir string) bool {
	return slices.ContainsFunc(m, func(point string) bool { return point != dir && files.ContainsPath(dir, point) })
}

// FindOverlayRoots returns the distinct overlay roots of paths. It omits a path that has none.
func (m MountPoints) FindOverlayRoots(paths ...string) []string {
	var roots []string
	for _, path := range paths {
		if root := m.FindOverlayRoot(files.RealPath(path)); root != "" {
			roots = append(roots, root)
		}
	}
	slices.Sort(roots)
	return slices.Compact(roots)
}

// ListCommonWriteTargets returns the directories outside a project that builds commonly write to.
func ListCommonWriteTargets() []string {
	return []string{os.Getenv("HOME"), os.Getenv("XDG_CACHE_HOME"), os.TempDir(), "/tmp", "/var/tmp", "/dev/shm"}
}

var absolutePath = regexp.MustCompile(`(?:^|[^\w./-])(/[^\s"':;,<>|&()]+)`)

// FindChannels returns the Unix sockets and named pipes whose paths occur in texts, which are arguments or environment
// variables such as SSH_AUTH_SOCK.
func FindChannels(texts []string) []string {
	var channels []string
	for _, text := range texts {
		if name, _, _ := strings.Cut(text, "="); strings.HasSuffix(name, "PATH") {
			continue // skip search path variables, which are long lists of directories
		}
		for _, match := range absolutePath.FindAllStringSubmatch(text, -1) {
			if path := files.RealPath(match[1]); IsChannel(path) && !IsServiceSocket(path) {
				channels = append(channels, path)
			}
		}
	}
	return channels
}

// IsChannel reports whether there is a Unix socket or a named pipe at path.
func IsChannel(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode()&(fs.ModeSocket|fs.ModeNamedPipe) != 0
}

// CreateUpperDirectory creates upperRoot+dir and its missing parents. Each gets the mode of the corresponding lower
// directory, because a process in the overlay sees the mode of the upper directory.
func CreateUpperDirectory(upperRoot, dir string) error {
	if dir == "/" {
		return os.MkdirAll(upperRoot, 0o700)
	}
	if info, err := os.Lstat(upperRoot + dir); err == nil && info.IsDir() {
		return nil
	}
	if err := CreateUpperDirectory(upperRoot, filepath.Dir(dir)); err != nil {
		return err
	}
	err := os.Mkdir(upperRoot+dir, 0o700)
	if info, statErr := os.Lstat(upperRoot + dir); statErr != nil || !info.IsDir() {
		return errors.Join(err, statErr)
	}
	return os.Chmod(upperRoot+dir, ReadUpperMode(dir))
}

// ReadUpperMode returns the mode for the upper directory that corresponds to dir.
func ReadUpperMode(dir string) fs.FileMode {
	if info, err := os.Lstat(dir); err == nil && info.IsDir() {
		return info.Mode()&(fs.ModePerm|fs.ModeSticky) | 0o700
	}
	return 0o755
}

// CreateOverlayDirs creates the directories that the overlays need. Call it before each process that enters the policy.
func (p Policy) CreateOverlayDirs() error {
	if p.Method != Namespace {
		return nil
	}
	// overlayfs does not reuse the work directory of a volatile mount.
	err := files.RemoveAll(p.WorkRoot)
	for index, dir := range p.Overlays {
		err = errors.Join(err, CreateUpperDirectory(p.UpperRoot, dir), os.MkdirAll(p.formatWorkDir(index), 0o700))
	}
	return err
}

func (p Policy) formatWorkDir(overlayIndex int) string {
	return filepath.Join(p.WorkRoot, strconv.Itoa(overlayIndex))
}
