package isolation

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// mountCapabilities are the capabilities required to mount overlayfs. They apply only in the user namespace.
var mountCapabilities = []uintptr{
	unix.CAP_SYS_ADMIN, unix.CAP_DAC_OVERRIDE, unix.CAP_DAC_READ_SEARCH,
	unix.CAP_FOWNER, unix.CAP_CHOWN, unix.CAP_FSETID,
}

// SetAttributes makes a new process start in the namespaces that [Policy.Enter] needs.
func (p Policy) SetAttributes(attributes *syscall.SysProcAttr) {
	if p.Method != Namespace {
		return
	}
	attributes.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS
	attributes.UidMappings, attributes.GidMappings = userIDs(), groupIDs()
	if os.Geteuid() == 0 {
		attributes.GidMappingsEnableSetgroups = allowsSetgroups()
	} else {
		attributes.AmbientCaps = mountCapabilities
	}
}

var (
	userIDs  = sync.OnceValue(func() []syscall.SysProcIDMap { return readIdentityMap("uid_map", os.Geteuid()) })
	groupIDs = sync.OnceValue(func() []syscall.SysProcIDMap { return readIdentityMap("gid_map", os.Getegid()) })

	allowsSetgroups = sync.OnceValue(func() bool {
		setgroupsMode, _ := os.ReadFile("/proc/self/setgroups")
		return strings.TrimSpace(string(setgroupsMode)) == "allow"
	})
)

// readIdentityMap returns an identity mapping of the IDs that this process may map: all IDs of its namespace for root,
// and otherwise effectiveID.
func readIdentityMap(procFile string, effectiveID int) []syscall.SysProcIDMap {
	if os.Geteuid() != 0 {
		return []syscall.SysProcIDMap{{ContainerID: effectiveID, HostID: effectiveID, Size: 1}}
	}
	var ranges []syscall.SysProcIDMap
	text, _ := os.ReadFile("/proc/self/" + procFile)
	for line := range strings.Lines(string(text)) {
		var firstID, outerFirst, size int
		if _, err := fmt.Sscan(line, &firstID, &outerFirst, &size); err == nil {
			ranges = append(ranges, syscall.SysProcIDMap{ContainerID: firstID, HostID: firstID, Size: size})
		}
	}
	return ranges
}

// HasUnmappedOwner reports whether the file's owner or group has no ID in the user namespace. overlayfs cannot copy up
// such a file, so a write to it, or beneath it, fails with EOVERFLOW.
func HasUnmappedOwner(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && os.Geteuid() != 0 && (int(stat.Uid) != os.Geteuid() || int(stat.Gid) != os.Getegid())
}

// A descriptorSet holds the descriptors that are opened before any mount, since an overlay may hide their paths.
type descriptorSet struct {
	openFDs []int
	err     error
}

func (d *descriptorSet) addDescriptor(path string, fd int, err error) int {
	if err != nil {
		d.err = errors.Join(d.err, &fs.PathError{Op: "open", Path: path, Err: err})
		return -1
	}
	d.openFDs = append(d.openFDs, fd)
	return fd
}

// openDirectory returns a name for dir that needs no escaping in mount options.
func (d *descriptorSet) openDirectory(dir string) string {
	fd, err := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	return fmt.Sprint("/proc/self/fd/", d.addDescriptor(dir, fd, err))
}

// cloneMount returns a detached bind mount of path.
func (d *descriptorSet) cloneMount(path string) int {
	fd, err := unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	return d.addDescriptor(path, fd, err)
}

func (d *descriptorSet) closeAll() {
	for _, fd := range d.openFDs {
		_ = unix.Close(fd)
	}
}

// mountAll sets up the mounts of a process that was started with SetAttributes.
func (p Policy) mountAll() error {
	// A mount that propagated from the host later would be writable.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("making the mounts private: %w", err)
	}
	var descriptors descriptorSet
	defer descriptors.closeAll()
	overlayOptions := make([]string, len(p.Overlays))
	for index, dir := range p.Overlays {
		// Without volatile, each unmount would sync the entire file system of the upper directory.
		overlayOptions[index] = fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,userxattr,volatile",
			descriptors.openDirectory(dir), descriptors.openDirectory(p.UpperRoot+dir),
			descriptors.openDirectory(p.formatWorkDir(index)))
	}
	var bindMounts []bindMount
	for _, dir := range p.Writable {
		bindMounts = append(bindMounts, bindMount{dir, descriptors.cloneMount(dir)})
	}
	for _, channel := range p.Channels {
		if IsChannel(channel) {
			bindMounts = append(bindMounts, bindMount{channel, descriptors.cloneMount(channel)})
		}
	}
	if descriptors.err != nil {
		return descriptors.err
	}

	for index, dir := range p.Overlays {
		if err := unix.Mount("overlay", dir, "overlay", 0, overlayOptions[index]); err != nil {
			return fmt.Errorf("mounting an overlay on %s: %w", dir, err)
		}
	}
	if err := p.makeOtherMountsReadOnly(); err != nil {
		return err
	}
	for _, bind := range bindMounts {
		err := unix.MoveMount(bind.source, "", unix.AT_FDCWD, bind.target, unix.MOVE_MOUNT_F_EMPTY_PATH)
		if err != nil {
			return fmt.Errorf("mounting %s: %w", bind.target, err)
		}
	}
	return disconnectServices()
}

type bindMount struct {
	target string
	source int // a descriptor from cloneMount
}

func (p Policy) makeOtherMountsReadOnly() error {
	readOnly := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}
	writableAttr := unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY}
	if err := unix.MountSetattr(unix.AT_FDCWD, "/", unix.AT_RECURSIVE, &readOnly); err != nil {
		return fmt.Errorf("making the mounts read-only: %w", err)
	}
	for _, dir := range p.Overlays {
		if err := unix.MountSetattr(unix.AT_FDCWD, dir, 0, &writableAttr); err != nil {
			return fmt.Errorf("making %s writable: %w", dir, err)
		}
	}
	// Debuggers and nested namespaces write to /proc/PID. This fails if /proc is read-only for the user as well.
	_ = unix.MountSetattr(unix.AT_FDCWD, "/proc", 0, &writableAttr)
	return nil
}

func disconnectServices() error {
	for _, pattern := range serviceSockets {
		sockets, _ := filepath.Glob(pattern)
		for _, socket := range sockets {
			if err := unix.Mount(os.DevNull, socket, "", unix.MS_BIND, ""); err != nil {
				return fmt.Errorf("disconnecting %s: %w", socket, err)
			}
		}
	}
	return nil
}

// DropCapabilities prevents the programs that the calling thread starts from inheriting the capability to change
// mounts. The caller must have locked its goroutine to the thread.
func (p Policy) DropCapabilities() error {
	switch {
	case p.Method != Namespace:
		return nil
	case os.Geteuid() == 0:
		return unix.Prctl(unix.PR_CAPBSET_DROP, unix.CAP_SYS_ADMIN, 0, 0, 0)
	}
	header, capabilitySets := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	return unix.Capset(&header, &capabilitySets[0]) // Capset also clears the ambient capability set
}
