package proc

import (
	"io/fs"
	"os"
	"syscall"
)

// WriteFile is os.WriteFile for a file that may be executed soon. A concurrently forked process would inherit the
// writable descriptor, and executing the file would fail with ETXTBSY.
func WriteFile(name string, data []byte, perm fs.FileMode) error {
	if perm&0o111 != 0 {
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
	}
	return os.WriteFile(name, data, perm)
}

// CreateFile is WriteFile for a new file whose content writeContent writes. writeContent may also read the file.
func CreateFile(name string, perm fs.FileMode, writeContent func(*os.File)) error {
	if perm&0o111 != 0 {
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
	}
	file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	writeContent(file)
	return file.Close()
}
