package worker

import (
	"fmt"
	"slices"

	"github.com/rbisect/rbisect/internal/base/files"
)

// checkBuiltCompiler marks the outcome as untestable if a job did not run the compiler that was built from source.
// hipcc may always run the clang of its own release, whose verdict would then be attributed to the commit.
func (e *execution) checkBuiltCompiler() {
	if e.toolchain.Built == "" {
		return
	}
	prefix := files.RealPath(e.toolchain.Built)
	isBuilt := func(path string) bool {
		return files.ContainsPath(e.toolchain.Built, path) || files.ContainsPath(prefix, path)
	}
	for _, record := range e.records {
		usedPaths := append([]string{record.Program}, record.Read...)
		for _, process := range record.Processes {
			usedPaths = append(usedPaths, process.Program)
		}
		if e.toolchain.IsCompilerProvider(record.Job) && record.Program != "" && !slices.ContainsFunc(usedPaths, isBuilt) {
			e.outcome.Untestable = fmt.Sprintf("%s did not run the compiler that was built from source; "+
				"have the build call clang++ or amdclang++ by that name", record.Name)
		}
	}
}
