package worker

import (
	"io/fs"

	"golang.org/x/sys/unix"
)

// In overlayfs's upper directory, a whiteout hides the lower file of the same name, and an opaque directory hides the
// lower directory's entries.

const (
	whiteoutMode    = fs.ModeDevice | fs.ModeCharDevice
	opaqueAttribute = "user.overlay.opaque"
)

// isWhiteout does not check the device number, since a trial cannot create any other device.
func isWhiteout(info fs.FileInfo) bool { return info.Mode().Type() == whiteoutMode }

func createWhiteout(path string) error {
	if err := unix.Mknod(path, unix.S_IFCHR, 0); err != nil {
		return &fs.PathError{Op: "mknod", Path: path, Err: err}
	}
	return nil
}

func isOpaque(dir string) bool {
	var value [1]byte
	_, err := unix.Lgetxattr(dir, opaqueAttribute, value[:])
	return err == nil && value[0] == 'y'
}

func makeOpaque(dir string) error { return unix.Lsetxattr(dir, opaqueAttribute, []byte("y"), 0) }
