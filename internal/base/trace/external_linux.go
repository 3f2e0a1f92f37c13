//go:build amd64 || arm64

package trace

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"regexp"
	"slices"

	"golang.org/x/sys/unix"
)

// externalInputs records the inputs of a command that are not files.
type externalInputs struct {
	description string
	usedNetwork bool
	channels    []string
}

var (
	statelessDevice = regexp.MustCompile(`^/dev/(null|zero|full|u?random|tty|ptmx|pts/.*)$`)
	// systemSocket matches the sockets through which the C library looks up users and writes logs.
	systemSocket = regexp.MustCompile(`^/(run/(nscd|systemd/(userdb|journal))/|var/lib/sss/|dev/log$)`)
)

func (e *externalInputs) recordDevice(path string) {
	if !statelessDevice.MatchString(path) {
		e.description = cmp.Or(e.description, "the device "+path)
	}
}

func (e *externalInputs) recordChannel(path string) {
	if !slices.Contains(e.channels, path) {
		e.description, e.channels = cmp.Or(e.description, path), append(e.channels, path)
	}
}

// recordConnection records a call of connect, and enforces Options.Offline.
func (t *tracer) recordConnection(n *notification) error {
	const pathOffset = 2 // byte offset of sun_path in struct sockaddr_un, which starts with sun_family
	caller, e := thread(n.thread), &t.external
	address := make([]byte, min(max(n.args[2], pathOffset+1), unix.SizeofSockaddrUnix))
	if err := caller.readMemory(address, n.args[1]); err != nil {
		return err
	}
	switch binary.NativeEndian.Uint16(address) {
	case unix.AF_INET, unix.AF_INET6:
		e.description, e.usedNetwork = cmp.Or(e.description, "the network"), true
		if t.options.Offline {
			return rejection(unix.ENETUNREACH)
		}
	case unix.AF_UNIX:
		name, _, _ := bytes.Cut(address[pathOffset:], []byte{0})
		if len(name) == 0 || name[0] != '/' {
			e.description = cmp.Or(e.description, "a Unix socket")
			return nil
		}
		socket := t.resolvePath(caller, string(name), true)
		if socket.kind != 0 && !systemSocket.MatchString(socket.path) {
			e.recordChannel(socket.path)
		}
	}
	return nil
}
