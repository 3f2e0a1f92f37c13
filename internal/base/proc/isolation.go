package proc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/base/isolation"
)

// CheckIsolation returns an error if method does not work on this machine. It tests method in a subdirectory of
// tempDir, whose file system must support the upper directory of an overlay.
func CheckIsolation(ctx context.Context, method isolation.Method, tempDir string) (err error) {
	dir, err := os.MkdirTemp(tempDir, "isolation")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, files.RemoveAll(dir)) }()
	lowerDir := filepath.Join(dir, "lower")
	if err := os.MkdirAll(filepath.Join(lowerDir, "replaced/entry"), 0o700); err != nil {
		return err
	}
	policy := isolation.Policy{Method: method, Writable: []string{lowerDir}}
	if method == isolation.Namespace {
		policy = isolation.Policy{
			Method: method, Overlays: []string{lowerDir}, UpperRoot: dir + "/upper", WorkRoot: dir + "/work",
		}
	}
	// Replacing a directory needs a whiteout and an extended attribute, which some file systems lack.
	var output strings.Builder
	status, err := Run(ctx, Command{
		Args: []string{"/bin/sh", "-c", "rm -r replaced && mkdir replaced"}, Dir: lowerDir,
		Env:    append(os.Environ(), "PATH=/usr/bin:/bin:"+os.Getenv("PATH")),
		Stderr: &output, Timeout: time.Minute, Isolation: &policy,
	})
	if errors.Is(err, ErrIsolation) {
		return errors.New(strings.TrimPrefix(err.Error(), ErrIsolation.Error()+": "))
	} else if err == nil && !status.OK() {
		return fmt.Errorf("a test command %s: %s", status, strings.TrimSpace(output.String()))
	}
	return err
}

// DetectIsolation returns the most preferred method that passes CheckIsolation. failureReasons has the error of each
// method that failed before it.
func DetectIsolation(ctx context.Context, tempDir string) (method isolation.Method, failureReasons []string) {
	for _, method := range []isolation.Method{isolation.Namespace, isolation.Landlock} {
		err := CheckIsolation(ctx, method, tempDir)
		if err == nil {
			return method, failureReasons
		}
		failureReasons = append(failureReasons, fmt.Sprintf("%s: %v", method, err))
	}
	return isolation.None, failureReasons
}

// SelectOverlays returns the elements of dirs that the kernel accepts as the lower layer of an overlay. It rejects some
// network file systems. tempDir is as for CheckIsolation.
func SelectOverlays(ctx context.Context, tempDir string, dirs []string) []string {
	canOverlay := func(dirs ...string) bool {
		dir, err := os.MkdirTemp(tempDir, "overlay")
		if err != nil {
			return false
		}
		defer func() { _ = files.RemoveAll(dir) }()
		policy := isolation.Policy{
			Method: isolation.Namespace, Overlays: dirs, UpperRoot: dir + "/upper", WorkRoot: dir + "/work",
		}
		_, err = Run(ctx, Command{
			Args: []string{"/bin/sh", "-c", ":"}, Dir: "/", Env: os.Environ(), Timeout: time.Minute, Isolation: &policy,
		})
		return err == nil
	}
	if canOverlay(dirs...) {
		return dirs
	}
	return slices.DeleteFunc(slices.Clone(dirs), func(dir string) bool { return !canOverlay(dir) })
}

// An Isolator runs single commands whose writes must not persist.
type Isolator struct {
	Method isolation.Method
	// TempDir holds the writes of a command until it exits.
	TempDir string
	// Writable lists the directories in which writes persist. ExtraOverlays lists the directories, in addition to the
	// common write targets and the working directory, in which Namespace discards a write instead of denying it.
	Writable, ExtraOverlays []string
}

// Run runs c under isolation, with a private TMPDIR.
func (i Isolator) Run(ctx context.Context, c Command) (_ Status, err error) {
	dir, err := os.MkdirTemp(i.TempDir, "isolated")
	if err != nil {
		return Status{}, err
	}
	defer func() { err = errors.Join(err, files.RemoveAll(dir)) }()
	policy := isolation.Policy{
		Method: i.Method, Writable: []string{dir + "/tmp"}, UpperRoot: dir + "/upper", WorkRoot: dir + "/work",
	}
	if err := os.Mkdir(policy.Writable[0], 0o700); err != nil {
		return Status{}, err
	}
	c.Env = append(slices.Clone(c.Env), "TMPDIR="+policy.Writable[0])
	for _, writable := range i.Writable {
		absolutePath, err := filepath.Abs(writable)
		if err != nil {
			return Status{}, err
		}
		policy.Writable = append(policy.Writable, files.RealPath(absolutePath))
	}
	switch i.Method {
	case isolation.Namespace:
		mounts, err := isolation.ReadMountPoints()
		if err != nil {
			return Status{}, err
		}
		writeTargets := slices.Concat(isolation.ListCommonWriteTargets(), i.ExtraOverlays, []string{c.Dir})
		roots := mounts.FindOverlayRoots(writeTargets...)
		policy.Overlays = SelectOverlays(ctx, dir, roots)
	case isolation.Landlock:
		policy.AllowSharedMemory(c.Dir)
	case isolation.None:
		return Run(ctx, c)
	}
	c.Isolation, policy.Channels = &policy, isolation.FindChannels(slices.Concat(c.Args, c.Env))
	return Run(ctx, c)
}
