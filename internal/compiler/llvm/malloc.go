package llvm

import (
	"os"

	"github.com/rbisect/rbisect/internal/probe"
)

const (
	// hugePages makes glibc's malloc request transparent huge pages, which many systems enable for every program. That
	// reduces clang's run time by about 5%.
	hugePages = "GLIBC_TUNABLES=glibc.malloc.hugetlb=1"
	// retainFreedMemory also makes malloc grow the heap in large increments and not return freed memory to the system.
	retainFreedMemory = ":glibc.malloc.top_pad=0x1000000:glibc.malloc.mmap_threshold=0x2000000" +
		":glibc.malloc.trim_threshold=0x10000000:glibc.malloc.tcache_count=4096"
)

// buildMallocEnv returns the environment variables that speed up a compiler without affecting the data that capture
// requests.
func buildMallocEnv(capture probe.CaptureOptions) []string {
	switch {
	case capture.Cost || os.Getenv("GLIBC_TUNABLES") != "":
		return nil
	case len(capture.StopAt) == 0:
		return []string{hugePages} // a crash may depend on which freed memory is reused
	}
	return []string{hugePages + retainFreedMemory}
}
