// Package install installs multiple toolchains into the user's data directory, without root privileges.
package install

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/toolchain"
)

const defaultAptURL = "https://repo.radeon.com/rocm/apt"

// Config specifies the sources of toolchains and their installation directory. New replaces an empty field with its
// default value.
type Config struct {
	Dir      string
	MaxBytes int64

	AptURL, AptKey string
	// TarballURL and NightlyURL are comma-separated lists of index URLs.
	TarballURL, NightlyURL string
	// GPUFamily, such as gfx94X-dcgpu, selects among the tarballs of one release.
	GPUFamily    string
	CondaChannel string
}

// An Installer manages one directory of toolchains. Any number of processes may share the directory.
type Installer struct {
	Config
	// Progress receives progress messages about downloads.
	Progress func(message string)
}

// New returns an installer for config, with defaults applied.
func New(config Config, progress func(string)) *Installer {
	config.MaxBytes = cmp.Or(config.MaxBytes, 50e9)
	config.AptURL = strings.TrimSuffix(cmp.Or(config.AptURL, defaultAptURL), "/")
	config.CondaChannel = cmp.Or(config.CondaChannel, "conda-forge")
	return &Installer{config, progress}
}

// A Source is a location to install one toolchain from.
type Source interface {
	fmt.Stringer
	// Size returns the download size in bytes, or 0 if it is unknown.
	Size(ctx context.Context) (int64, error)
	// unpackToolchain extracts the toolchain into the empty stagingDir, and returns the toolchain's root directory within
	// it, and its record.
	unpackToolchain(ctx context.Context, stagingDir string) (string, toolchain.Record, error)
}

// ErrNotFound indicates that a source does not have the requested file or release.
var ErrNotFound = errors.New("not found")

var validNamePattern = regexp.MustCompile(`^\w[\w.+-]*$`)

func (in *Installer) newLock(name string) (*flock.Flock, error) {
	if !validNamePattern.MatchString(name) || strings.Contains(name, "..") {
		return nil, hint.New(fmt.Sprintf("%q cannot be a toolchain's name", name),
			"use letters, digits, dots and dashes, and give its source with --from")
	}
	if err := os.MkdirAll(filepath.Join(in.Dir, ".locks"), 0o755); err != nil {
		return nil, hint.WrapError(err, "give --data-dir a directory that you can write to")
	}
	return flock.New(filepath.Join(in.Dir, ".locks", name)), nil
}

// Has reports whether the toolchain name is installed.
func (in *Installer) Has(name string) bool {
	_, err := os.Stat(filepath.Join(in.Dir, name))
	return err == nil
}

// hasRecord distinguishes a toolchain that Install wrote from a directory that the user put in Dir.
func (in *Installer) hasRecord(name string) bool {
	_, err := os.Lstat(filepath.Join(in.Dir, name, toolchain.RecordFile))
	return err == nil
}

// InstallToolchain installs the toolchain name from source atomically, and reports whether it already existed.
// extraFields contains the fields that the caller adds to the toolchain's record.
func (in *Installer) InstallToolchain(
	ctx context.Context, name string, source Source, extraFields toolchain.Record,
) (wasInstalled bool, err error) {
	lock, err := in.newLock(name)
	if err != nil {
		return false, err
	}
	for isLocked := false; !isLocked; {
		if in.Has(name) {
			return true, in.pinIfRequested(name, extraFields.Automatic)
		}
		// The lock's holder may be a run that uses the toolchain, or another install that is about to finish.
		isLocked, err = lock.TryLock()
		if err != nil || !isLocked && !sleepContext(ctx, 100*time.Millisecond) {
			return false, cmp.Or(err, context.Cause(ctx))
		}
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	if in.Has(name) {
		return true, nil
	}

	stagingDir := filepath.Join(in.Dir, ".stage", name)
	defer func() {
		err = errors.Join(err, files.RemoveAll(stagingDir))
		if !in.Has(name) {
			_ = files.RemoveAll(in.prefixDir(name))
		}
	}()
	err = errors.Join(files.RemoveAll(stagingDir), files.RemoveAll(in.prefixDir(name)), os.MkdirAll(stagingDir, 0o755))
	if err != nil {
		return false, err
	}
	dir, record, err := source.unpackToolchain(ctx, stagingDir)
	if err != nil {
		return false, err
	}
	record.Format, record.Source, record.Automatic = toolchain.RecordFormat, source.String(), extraFields.Automatic
	record.Version = cmp.Or(extraFields.Version, record.Version)
	record.Env, record.Path = append(record.Env, extraFields.Env...), append(extraFields.Path, record.Path...)
	record.Bytes = files.MeasureSize(dir) + files.MeasureSize(in.prefixDir(name))
	if _, ok := record.DescribeToolchain(dir); !ok && !hasPrograms(dir) {
		return false, hint.New(source.String()+" has no compiler",
			"a toolchain has bin/clang, bin/gcc, bin/hipcc or llvm/bin/clang, perhaps inside one top-level directory")
	}
	if err := errors.Join(in.evictToolchains(record.Bytes), writeRecord(dir, record)); err != nil {
		return false, err
	}
	return false, os.Rename(dir, filepath.Join(in.Dir, name))
}

// hasPrograms reports whether dir/bin has any entry. A toolchain of a plugin's family need not have clang.
func hasPrograms(dir string) bool {
	programs, _ := os.ReadDir(filepath.Join(dir, "bin"))
	return len(programs) > 0
}

func writeRecord(dir string, record toolchain.Record) error {
	data, err := json.MarshalIndent(record, "", "  ")
	if err != nil {
		return err
	}
	// The archive may have a symbolic link at this path. The rename replaces the link and does not follow it.
	path := filepath.Join(dir, toolchain.RecordFile)
	return renameio.WriteFile(path, append(data, '\n'), 0o644, renameio.WithTempDir(dir))
}

// pinIfRequested exempts an automatically fetched toolchain from eviction, once the user installs it explicitly.
func (in *Installer) pinIfRequested(name string, isAutomatic bool) error {
	dir := filepath.Join(in.Dir, name)
	if record, err := toolchain.ReadRecord(dir); err == nil && record.Automatic && !isAutomatic {
		record.Automatic = false
		return writeRecord(dir, record)
	}
	return nil
}

// prefixDir returns the directory for a toolchain that cannot be moved after installation, such as conda's.
func (in *Installer) prefixDir(name string) string { return filepath.Join(in.Dir, ".prefixes", name) }

// AcquireToolchain prevents the removal of the toolchain name until unlock is called.
func (in *Installer) AcquireToolchain(ctx context.Context, name string) (unlock func(), err error) {
	lock, err := in.newLock(name)
	if err != nil {
		return nil, err
	}
	if _, err := lock.TryRLockContext(ctx, 100*time.Millisecond); err != nil {
		return nil, err
	}
	_ = os.Chtimes(lock.Path(), time.Time{}, time.Now())
	return func() { _ = lock.Close() }, nil
}

// RemoveToolchain removes the installed toolchain name. If its record refers to a user's directory, that directory is
// kept.
func (in *Installer) RemoveToolchain(name string) (err error) {
	lock, err := in.newLock(name)
	if err != nil {
		return err
	}
	if !in.hasRecord(name) {
		return hint.New(fmt.Sprintf("%s was not installed by rbisect", name),
			"rbisect toolchain list shows where each toolchain is; only those that it installed in "+in.Dir+" can be removed")
	}
	if isLocked, err := lock.TryLock(); !isLocked {
		return hint.WrapError(cmp.Or(err, errors.New(name+" is in use")), "wait for the run that uses it")
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	stagingDir := filepath.Join(in.Dir, ".stage", name)
	// The rename uninstalls the toolchain atomically, even if the deletion of its files is interrupted.
	err = errors.Join(files.RemoveAll(stagingDir), os.MkdirAll(filepath.Dir(stagingDir), 0o755))
	if err := errors.Join(err, os.Rename(filepath.Join(in.Dir, name), stagingDir)); err != nil {
		return err
	}
	return errors.Join(files.RemoveAll(stagingDir), files.RemoveAll(in.prefixDir(name)))
}

// evictToolchains removes automatically fetched toolchains, least recently used first, until the total size plus
// requiredBytes is at most MaxBytes.
func (in *Installer) evictToolchains(requiredBytes int64) error {
	var evictableEntries []files.CacheEntry
	availableBytes := in.MaxBytes - requiredBytes
	for _, dir := range toolchain.ListEntries([]string{in.Dir}) {
		name := filepath.Base(dir)
		record, _ := toolchain.ReadRecord(dir)
		if info, err := os.Stat(filepath.Join(in.Dir, ".locks", name)); err == nil && record.Automatic {
			evictableEntries = append(evictableEntries, files.CacheEntry{
				Bytes: record.Bytes, LastUsed: info.ModTime(), Remove: func() bool { return in.RemoveToolchain(name) == nil },
			})
		} else {
			availableBytes -= record.Bytes
		}
	}
	if files.EvictEntries(evictableEntries, files.EvictionPolicy{MaxBytes: availableBytes}) > availableBytes {
		return in.newSizeLimitError()
	}
	return nil
}

func (in *Installer) newSizeLimitError() error {
	return hint.New("the toolchains would take more than "+humanize.Bytes(uint64(in.MaxBytes)),
		"remove one with rbisect toolchain remove, or raise --max-toolchain-size")
}

// sleepContext sleeps for d, and returns false if ctx is done first.
func sleepContext(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
