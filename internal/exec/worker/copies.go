package worker

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/input/git"
)

// maxTotalCopySize limits the total size of the workers' copies of the library. The first copy may exceed it.
var maxTotalCopySize = git.Size{Files: 1_000_000, Bytes: 16e9}

// A copyBudget limits the number of workers that have a copy of the library.
type copyBudget struct {
	limit int
	cost  time.Duration // the estimated time to create one copy
}

// computeCopyBudget returns the budget for a library of the given size, based on the free space in dir.
func computeCopyBudget(size, freeSpace git.Size, dir string) (copyBudget, error) {
	const blockSize, timePerFile, timePerByte = 4096, 50 * time.Microsecond, 2 * time.Nanosecond
	files, bytes := max(1, size.Files), max(1, size.Bytes+size.Files*blockSize/2)
	if files > freeSpace.Files || bytes > freeSpace.Bytes {
		availableSpace := humanize.Bytes(uint64(freeSpace.Bytes))
		if files > freeSpace.Files {
			availableSpace = humanize.Comma(freeSpace.Files) + " files"
		}
		return copyBudget{}, hint.New(
			fmt.Sprintf("builds need a copy of the checkout, which has %s files and takes %s, and %s has space for %s",
				humanize.Comma(files), humanize.Bytes(uint64(bytes)), dir, availableSpace),
			"set TMPDIR to a directory on a disk with more free space")
	}
	// Half of the free space is reserved for build outputs.
	limit := min(min(maxTotalCopySize.Files, freeSpace.Files/2)/files,
		min(maxTotalCopySize.Bytes, freeSpace.Bytes/2)/bytes)
	cost := time.Duration(files)*timePerFile + time.Duration(bytes)*timePerByte
	return copyBudget{limit: max(1, int(limit)), cost: cost}, nil
}

// countCopies returns the number of copies to use after steps have run for buildTime. Another copy of a large library
// is created only when buildTime reaches the cost of the copy, because short builds finish sooner if they wait for an
// existing copy.
func (b copyBudget) countCopies(buildTime time.Duration) int {
	if b.cost < time.Second {
		return b.limit
	}
	return min(b.limit, 1+int(buildTime/b.cost))
}

// readFreeSpace returns the free inodes and bytes in dir. A value that the file system does not report is unlimited.
func readFreeSpace(dir string) git.Size {
	freeSpace := git.Size{Files: math.MaxInt64, Bytes: math.MaxInt64}
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil {
		return freeSpace
	}
	if stat.Blocks > 0 {
		freeSpace.Bytes = int64(min(stat.Bavail*uint64(stat.Bsize), math.MaxInt64))
	}
	if stat.Files > 0 {
		freeSpace.Files = int64(min(stat.Ffree, math.MaxInt64))
	}
	return freeSpace
}

// planCopies returns the pool's budget for the library's size at revision.
func (p *Pool) planCopies(revision string) (copyBudget, error) {
	if p.isolator.inPlace {
		return copyBudget{limit: len(p.slots)}, nil
	}
	size, err := p.config.Project.Library.MeasureCommit(revision)
	untrackedFiles, untrackedErr := p.config.Project.ListUntracked()
	if err := errors.Join(err, untrackedErr); err != nil {
		return copyBudget{}, err
	}
	for _, file := range untrackedFiles {
		size.Files++
		if !file.Large && !p.config.Project.IsRemote {
			size.Bytes += file.Size
		}
	}
	return computeCopyBudget(size, readFreeSpace(p.config.Dir), p.config.Dir)
}
