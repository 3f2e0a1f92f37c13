// Package isolation uses the kernel to prevent a process and its descendants from modifying the user's files.
//
// With [Namespace], every file keeps its path. Some directories have a copy-on-write overlay, and all other mounts are
// read-only. With [Landlock], a write outside the writable directories fails with EACCES. Neither method needs
// privileges. Both protect against accidental writes; package sandbox confines hostile code.
package isolation

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/base/hint"
)

// A Method is a kernel mechanism that enforces a [Policy].
type Method string

// The values of Method, in order of preference.
const (
	Namespace Method = "namespace"
	Landlock  Method = "landlock"
	None      Method = "none"
)

// ParseMethod returns the method called name. An empty name returns the empty Method.
func ParseMethod(name string) (Method, error) {
	if !slices.Contains([]Method{"", Namespace, Landlock, None}, Method(name)) {
		return "", hint.New(fmt.Sprintf("%q is not an isolation method", name), "write namespace, landlock or none")
	}
	return Method(name), nil
}

// A Policy specifies where a process may write. All paths are absolute and contain no symbolic link.
type Policy struct {
	Method Method
	// Writable lists the directories in which writes take effect.
	Writable []string
	// Channels lists the Unix sockets and named pipes that the process may use for IPC. Through an overlay, such a file
	// would have no peer.
	Channels []string

	// The remaining fields apply to Namespace only.

	// Overlays lists the directories whose writes go to the same path beneath UpperRoot. None contains another one, or
	// a mount point. WorkRoot holds the overlayfs work directories, and is on the same file system as UpperRoot.
	Overlays            []string
	UpperRoot, WorkRoot string
}

// AllowsWrite reports whether a write to path succeeds under the policy, if the file's permissions allow it.
func (p Policy) AllowsWrite(path string) bool {
	containsPath := func(dir string) bool { return files.ContainsPath(dir, path) }
	return p.Method == None || slices.ContainsFunc(p.Writable, containsPath) ||
		slices.ContainsFunc(p.Overlays, containsPath)
}

// AllowSharedMemory makes /dev/shm writable, where POSIX semaphores and the OpenMP runtime create files, unless it
// contains one of protectedDirs. It is for Landlock, which cannot mount an overlay there.
func (p *Policy) AllowSharedMemory(protectedDirs ...string) {
	const sharedMemory = "/dev/shm"
	isShared := func(dir string) bool { return files.ContainsPath(sharedMemory, dir) }
	if _, err := os.Stat(sharedMemory); err == nil && !slices.ContainsFunc(protectedDirs, isShared) {
		p.Writable = append(p.Writable, sharedMemory)
	}
}

// serviceSockets are the sockets of services that run commands outside the caller's mount namespace: Docker, Podman,
// containerd, and MUNGE, through which srun authenticates. Such a command would read and write the user's real files.
var serviceSockets = []string{
	"/run/docker.sock", "/run/user/*/docker.sock", "/run/podman/podman.sock", "/run/user/*/podman/podman.sock",
	"/run/containerd/containerd.sock", "/run/munge/munge.socket.2",
}

// IsServiceSocket reports whether Namespace disconnects the socket at path, because its service ignores the overlays.
func IsServiceSocket(path string) bool {
	return slices.ContainsFunc(serviceSockets, func(pattern string) bool {
		isMatch, _ := filepath.Match(pattern, path)
		return isMatch
	})
}
