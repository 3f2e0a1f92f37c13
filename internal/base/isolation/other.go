//go:build !linux

package isolation

import (
	"errors"
	"io/fs"
	"syscall"
)

// SetAttributes does nothing, since only Linux has namespaces.
func (Policy) SetAttributes(*syscall.SysProcAttr) {}

// ApplyToProcess fails for every method but None.
func (p Policy) ApplyToProcess() error {
	if p.Method == None {
		return nil
	}
	return errors.New("it needs Linux")
}

// DropCapabilities does nothing, since only Linux has capabilities.
func (Policy) DropCapabilities() error { return nil }

// HasUnmappedOwner is false, since only Linux has user namespaces.
func HasUnmappedOwner(fs.FileInfo) bool { return false }
