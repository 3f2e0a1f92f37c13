//go:build amd64 || arm64

package trace

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A thread is the ID of a traced thread.
type thread int

func (t thread) procDir() string { return "/proc/" + strconv.Itoa(int(t)) }

func wrapInspectionError(err error) error {
	return fmt.Errorf("a program could not be inspected: %w", err)
}

func newIovecs(buffer []byte, address uint64) ([]unix.Iovec, []unix.RemoteIovec) {
	return []unix.Iovec{{Base: &buffer[0], Len: uint64(len(buffer))}},
		[]unix.RemoteIovec{{Base: uintptr(address), Len: len(buffer)}}
}

// readMemory fills buffer from address in the memory of t. An invalid address leaves zeros, since the call will fail.
func (t thread) readMemory(buffer []byte, address uint64) error {
	localIovecs, remoteIovecs := newIovecs(buffer, address)
	if _, err := unix.ProcessVMReadv(int(t), localIovecs, remoteIovecs, 0); err != nil && !errors.Is(err, unix.EFAULT) {
		return wrapInspectionError(err)
	}
	return nil
}

func (t thread) readUint64(address uint64) (uint64, error) {
	var buffer [8]byte
	err := t.readMemory(buffer[:], address)
	return binary.NativeEndian.Uint64(buffer[:]), err
}

// readString returns the C string at address, or "" if it is longer than PATH_MAX.
func (t thread) readString(address uint64) (string, error) {
	const chunkSize = 512 // divides the page size, so no read crosses into an unmapped page
	var text []byte
	var buffer [chunkSize]byte
	for address != 0 && len(text) < unix.PathMax {
		chunk := buffer[address%chunkSize:]
		clear(chunk)
		if err := t.readMemory(chunk, address); err != nil {
			return "", err
		}
		part, _, isTerminated := bytes.Cut(chunk, []byte{0})
		text = append(text, part...)
		if isTerminated {
			return string(text), nil
		}
		address += uint64(len(chunk))
	}
	return "", nil
}

// resolveDescriptor returns the path of fd, or of the working directory for AT_FDCWD. It returns "" for a pipe or a
// closed descriptor.
func (t thread) resolveDescriptor(fd int32) (string, error) {
	name := "/cwd"
	if fd != unix.AT_FDCWD {
		name = "/fd/" + strconv.Itoa(int(fd))
	}
	path, err := os.Readlink(t.procDir() + name)
	if err != nil && (fd == unix.AT_FDCWD || !errors.Is(err, os.ErrNotExist)) {
		return "", wrapInspectionError(err)
	} else if !strings.HasPrefix(path, "/") {
		return "", nil
	}
	return path, nil
}

// readProcessIDs returns the PID and parent PID of the process of t, or zeros if t has exited.
func (t thread) readProcessIDs() (process, parent thread) {
	status, _ := os.ReadFile(t.procDir() + "/status")
	parseField := func(name string) thread {
		_, fieldText, _ := bytes.Cut(status, []byte("\n"+name+":\t"))
		digits, _, _ := bytes.Cut(fieldText, []byte("\n"))
		id, _ := strconv.Atoi(string(digits))
		return thread(id)
	}
	return parseField("Tgid"), parseField("PPid")
}

// readProgramName returns the base name of the executable of t, or "" if t has exited.
func (t thread) readProgramName() string {
	path, _ := os.Readlink(t.procDir() + "/exe")
	return path[strings.LastIndexByte(path, '/')+1:]
}

func (t thread) writeUint64(address, value uint64) {
	localIovecs, remoteIovecs := newIovecs(binary.NativeEndian.AppendUint64(nil, value), address)
	_, _ = unix.ProcessVMWritev(int(t), localIovecs, remoteIovecs, 0)
}
