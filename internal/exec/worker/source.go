package worker

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/input/project"
)

// A fileSource describes how to create a file of a tree. The zero value means no file.
type fileSource struct {
	id   string      // content identifier; changes with the content
	mode fs.FileMode // whiteoutMode for a whiteout
	// copyFrom, if set, is a file to copy. loadContent returns the content if copyFrom is empty or has changed after
	// validUntil. For a symbolic link, it returns the target.
	copyFrom    string
	validUntil  time.Time
	loadContent func() ([]byte, error)
	// rewrite, if set, is applied to a build script.
	rewriteScript func(text string) string
	// modTime is the modification time, or zero for the current time. With keepsTime, it is that of copyFrom.
	modTime   time.Time
	keepsTime bool
}

var whiteout = fileSource{id: "whiteout", mode: whiteoutMode}

func newDataSource(id string, mode fs.FileMode, data []byte) fileSource {
	return fileSource{id: id, mode: mode, loadContent: func() ([]byte, error) { return data, nil }}
}

func newLinkSource(target string) fileSource {
	return newDataSource("link "+target, fs.ModeSymlink, []byte(target))
}

// newCopySource returns the source that copies the user's file at path. An unreadable file is copied as an empty file.
func newCopySource(path string, mode fs.FileMode) fileSource {
	if target, err := os.Readlink(path); err == nil {
		return newLinkSource(target)
	}
	source := newDataSource("copy "+project.ComputeUntrackedStamp(path), mode.Perm()|0o600, nil)
	source.copyFrom, source.keepsTime = path, true
	return source
}

// staleTime is older than any source, so that a build system rebuilds a product that has this time.
var staleTime = time.Unix(1e9, 0)

// isProduct reports whether a file may be a compiler output, given its name and its leading bytes, start.
func isProduct(name string, start []byte) bool {
	return project.IsBuildArtifact(start) || filepath.Ext(name) == ".s"
}

// writeTo creates the file at path.
func (s fileSource) writeTo(path string) (_ fileState, isScript bool, err error) {
	switch {
	case s.mode == whiteoutMode:
		err = createWhiteout(path)
	case s.mode&fs.ModeSymlink != 0:
		var target []byte
		if target, err = s.loadContent(); err == nil {
			err = os.Symlink(string(target), path)
		}
	default:
		isScript, err = s.writeRegular(path)
	}
	if err != nil {
		return fileState{}, false, err
	}
	info, err := os.Lstat(path)
	if err != nil {
		return fileState{}, false, err
	}
	return newFileState(s.id, info), isScript, nil
}

func (s fileSource) writeRegular(path string) (isScript bool, err error) {
	data, sourceTime, isCopied := s.copyTo(path)
	if !isCopied {
		if data, err = s.loadContent(); err != nil {
			return false, err
		}
	}
	isScript = project.File{Name: path, Data: data}.IsBuildScript()
	needsWrite := !isCopied
	if isScript && s.rewriteScript != nil {
		if isCopied {
			data, err = os.ReadFile(path)
		}
		data, needsWrite = []byte(s.rewriteScript(string(data))), true
	}
	if err == nil && needsWrite {
		err = proc.WriteFile(path, data, s.mode)
	}
	if isProduct(path, data) {
		s.modTime = staleTime
	} else if isCopied && s.keepsTime {
		s.modTime = sourceTime
	}
	if err == nil && !s.modTime.IsZero() {
		err = os.Chtimes(path, time.Time{}, s.modTime)
	}
	return isScript, err
}

// copyTo copies copyFrom to path, with a reflink if the file system supports it. start is a prefix that is long enough
// to detect the file type.
func (s fileSource) copyTo(path string) (start []byte, sourceTime time.Time, isCopied bool) {
	source, err := os.OpenFile(s.copyFrom, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, sourceTime, false
	}
	defer func() { _ = source.Close() }()
	var copyErr error
	err = proc.CreateFile(path, s.mode, func(file *os.File) {
		_, copyErr = io.Copy(file, source)
		start = make([]byte, 256)
		size, _ := file.ReadAt(start, 0)
		start = start[:size]
	})
	info, statErr := source.Stat()
	if errors.Join(err, copyErr, statErr) != nil || !s.validUntil.IsZero() && project.ChangedAfter(info, s.validUntil) {
		return nil, sourceTime, false
	}
	return start, info.ModTime(), true
}
