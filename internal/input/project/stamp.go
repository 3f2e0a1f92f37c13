package project

import (
	"fmt"
	"io/fs"
	"os"
	"time"
)

// ComputeStamp returns a string that changes whenever the content of the file may have changed.
func ComputeStamp(info fs.FileInfo) string {
	return fmt.Sprint(info.Size(), info.Mode(), info.ModTime().UnixNano(), readChangeTime(info))
}

// ChangeTime returns the time at which a file was last written or renamed. Programs cannot reset it.
func ChangeTime(info fs.FileInfo) time.Time { return time.Unix(0, readChangeTime(info)) }

// ChangedAfter reports whether a file has changed since start. A change time in the future does not count, because a
// file server's clock may be ahead.
func ChangedAfter(info fs.FileInfo, start time.Time) bool {
	changeTime := ChangeTime(info)
	return changeTime.After(start) && !changeTime.After(time.Now())
}

// ComputeUntrackedStamp returns the stamp of the untracked file at path, "directory" for a directory, or "" if it is
// missing.
func ComputeUntrackedStamp(path string) string {
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		return ""
	case info.IsDir():
		return "directory"
	case info.Size() == 0:
		return "empty" // for example, the redirection target that the shell created for this run's report
	}
	return ComputeStamp(info)
}
