package trace

import "golang.org/x/sys/unix"

const nativeArch = unix.AUDIT_ARCH_AARCH64

// legacyCalls is empty, since ARM64 has only the calls that take a directory descriptor.
var legacyCalls map[uint32]call
