package isolation

import (
	"errors"
	"os"
	"slices"

	"github.com/landlock-lsm/go-landlock/landlock"
	access "github.com/landlock-lsm/go-landlock/landlock/syscall"
)

// ApplyToProcess applies the policy to this process, which must have been started with [Policy.SetAttributes]. The
// working directory still refers to the old mounts afterwards, so the caller must change to it again.
func (p Policy) ApplyToProcess() error {
	switch p.Method {
	case Namespace:
		return p.mountAll()
	case Landlock:
		return p.restrictWrites()
	}
	return nil
}

// restrictWrites leaves reading and executing unrestricted. Landlock does not govern a file's mode, owner, times or
// extended attributes; package trace rejects those changes.
func (p Policy) restrictWrites() error {
	// ABI 1 forbids every rename between directories, which breaks builds.
	if version, err := access.LandlockGetABIVersion(); err != nil || version < 2 {
		return errors.New("the kernel lacks Landlock ABI 2, which came with Linux 5.19")
	}
	const fileWrites = access.AccessFSWriteFile | access.AccessFSTruncate
	const allWrites = fileWrites | access.AccessFSRemoveDir | access.AccessFSRemoveFile | access.AccessFSMakeChar |
		access.AccessFSMakeDir | access.AccessFSMakeReg | access.AccessFSMakeSock | access.AccessFSMakeFifo |
		access.AccessFSMakeBlock | access.AccessFSMakeSym | access.AccessFSRefer
	return landlock.Config{HandledAccessFS: allWrites}.BestEffort().RestrictPaths(
		landlock.PathAccess(allWrites, p.Writable...),
		landlock.PathAccess(fileWrites,
			slices.Concat(listDevices(), p.Channels, []string{"/proc"})...).IgnoreIfMissing(),
	)
}

// listDevices returns the device files, and the directories of terminals and GPUs. All of /dev would include the user's
// files in /dev/shm.
func listDevices() []string {
	devices := []string{"/dev/pts", "/dev/dri"}
	entries, _ := os.ReadDir("/dev")
	for _, entry := range entries {
		if entry.Type()&os.ModeCharDevice != 0 {
			devices = append(devices, "/dev/"+entry.Name())
		}
	}
	return devices
}
