package wrapper

import "golang.org/x/sys/unix"

// growPipe enlarges the pipe's buffer, so that a compiler does not block while the reader sleeps.
func growPipe(fd int) { _, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, 1<<20) }
