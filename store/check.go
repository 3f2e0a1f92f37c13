package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/rbisect/rbisect/internal/base/proc"
)

// recover cannot catch all corruption. A page that is its own ancestor overflows bbolt's stack, and a page with a huge
// length makes bbolt exhaust memory. Tx.Check itself can fault, on a goroutine that bbolt starts. So Tx.Check runs in a
// child process, which is this executable with checkArg as its first argument.
const checkArg = "--rbisect-check-cache"

// exitCorrupt is the child's exit code for a corrupt file. The Go runtime uses the same code after a fatal error.
const exitCorrupt = 2

// errNotChecked indicates that the child failed for a reason other than the file's content.
var errNotChecked = errors.New("the cache could not be checked")

// Any program that links this package can be the child, including tests and users of the Go API.
func init() {
	if len(os.Args) != 3 || os.Args[1] != checkArg {
		return
	}
	err := checkFile(os.Args[2])
	if err == nil {
		syscall.Exit(0)
	}
	fmt.Printf("%.200s", err)
	if isSystemError(err) {
		syscall.Exit(1)
	}
	syscall.Exit(exitCorrupt)
}

// checkInChild returns nil if the database at path is valid, or else errCorrupt or errNotChecked.
func checkInChild(path string) error {
	executablePath, err := proc.FindExecutable()
	if err != nil {
		return errors.Join(errNotChecked, err)
	}
	child := exec.Command(executablePath, checkArg, path)
	child.Env = append(os.Environ(), "GOTRACEBACK=none") // "crash" would turn exitCorrupt into a signal
	output, err := child.Output()
	if exitErr, ok := errors.AsType[*exec.ExitError](err); ok && exitErr.ExitCode() == exitCorrupt {
		firstLine, _, _ := strings.Cut(string(bytes.TrimSpace(output)), "\n")
		return fmt.Errorf("%w (%s)", errCorrupt, cmp.Or(firstLine, "bbolt crashes on it"))
	} else if err != nil {
		return errors.Join(errNotChecked, err)
	}
	return nil
}

// checkFile returns the first error that bbolt finds in path. It leaves the database open and the check running, so
// only a process that is about to exit may call it.
func checkFile(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	// Checking a valid file needs far less memory than the file's size: one map entry for each page.
	limit := measureMemoryUse() + 16<<20 + uint64(info.Size())
	result := make(chan error)
	go func() { result <- readAllPages(path) }()
	for ticks := time.Tick(10 * time.Millisecond); measureMemoryUse() < limit; {
		select {
		case err := <-result:
			return err
		case <-ticks:
		}
	}
	return errors.New("bbolt runs out of memory on it")
}

func readAllPages(path string) error {
	db, err := bolt.Open(path, 0o600, &bolt.Options{ReadOnly: true, Timeout: lockTimeout})
	if err != nil {
		return err
	}
	tx, err := db.Begin(false)
	if err != nil {
		return err
	}
	// Check reports a page that it reaches twice, and blocks until the error is received, before it follows the cycle.
	if err := <-tx.Check(); err != nil {
		return err
	}
	// Check skips values and inline buckets. Reading them triggers any remaining fault.
	return tx.ForEach(func(_ []byte, bucket *bolt.Bucket) error {
		return bucket.ForEach(func(key, value []byte) error {
			crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, value)
			return nil
		})
	})
}

func measureMemoryUse() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapInuse + stats.StackInuse
}
