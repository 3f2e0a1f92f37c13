package project

import (
	"io/fs"
	"syscall"
)

// readChangeTime returns the ctime of the inode in nanoseconds. Programs cannot reset it.
func readChangeTime(info fs.FileInfo) int64 {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return stat.Ctimespec.Nano()
	}
	return 0
}
