package packed

import (
	"archive/tar"
	"errors"
	"io"
	"os"
	"path"
	"syscall"
)

// ExtractEntry writes one entry of a tar archive to name beneath root.
func ExtractEntry(root *os.Root, name string, header *tar.Header, content io.Reader) error {
	if header.Typeflag == tar.TypeDir {
		return root.MkdirAll(name, 0o755)
	}
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	_ = root.Remove(name)
	switch header.Typeflag {
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, name)
	case tar.TypeLink:
		return root.Link(header.Linkname, name)
	case tar.TypeReg, tar.TypeGNUSparse:
		// A concurrently forked process would inherit the writable descriptor, and executing the file would then fail.
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
		mode := header.FileInfo().Mode().Perm()&0o755 | 0o600
		file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		// A cluster's fingerprint of a toolchain includes the modification times of its files.
		return errors.Join(err, file.Close(), root.Chtimes(name, header.ModTime, header.ModTime))
	}
	return nil
}
