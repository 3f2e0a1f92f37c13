package repeat

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// searchPathVariable matches the environment variables that give compilers and build systems their search paths.
var searchPathVariable = regexp.MustCompile(`^(CPATH|\w+_INCLUDE_PATH|(LD_)?LIBRARY_PATH|CMAKE_PREFIX_PATH|` +
	`PKG_CONFIG_PATH|(C|CXX|CPP|HIP|LD)FLAGS)$`)

// exportVariables exports Probe.Env, and the user's environment variables whose paths it redirects to the copies.
func (w *stepWriter) exportVariables() {
	var env []string
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		isUsed := searchPathVariable.MatchString(name) ||
			w.mentions.tokens[name] && !slices.Contains([]string{"PWD", "OLDPWD", "HOME", "PATH", "TMPDIR", "_"}, name)
		if isUsed && !w.inPlace && !w.Untrusted && w.mirror.RedirectPaths(entry) != entry {
			env = append(env, entry)
		}
	}
	if !w.runsOnlyCompilers() {
		env = append(env, "TMPDIR="+scratchDir)
		if w.toolchain.Family == toolchain.ROCm {
			isSetUp := func(entry string) bool { return slices.Contains(w.toolchain.SetupEnv, entry) }
			env = append(env, slices.DeleteFunc(slices.Clone(w.toolchain.Env), isSetUp)...)
		}
		if w.needsLibrary() {
			env = append(env, "RBISECT_LIBRARY="+probe.LibraryDir)
		}
	}
	if w.bundle == nil {
		env = append(env, w.toolchain.SetupEnv...) // SetupEnv is machine-specific, and may contain a license key
	}
	env = w.expandAll(append(env, w.Probe.Env...))
	if len(env) > 0 {
		w.expandedArgs = append(w.expandedArgs, env...)
		w.script.addShellText("export " + strings.TrimSpace(formatAssignments(env)))
	}
}

func (w *stepWriter) changeDirectory(dir string) {
	expandedDir := w.expandPaths(dir)
	if expandedDir == w.dir {
		return
	}
	if !w.isKnownDirectory(dir) && dir != probe.BuildDir {
		w.writesFiles = true
		w.mayWriteAnywhere = w.mayWriteAnywhere || !strings.HasPrefix(expandedDir, scratchDir)
		w.script.makeDirectory(expandedDir)
	}
	w.dir = expandedDir
	w.script.addCommand("cd", expandedDir)
}

// isInScratch reports whether a write to file, a name in the working directory or a path that expand has returned, is
// certain to stay in the scratch directory.
func (w *stepWriter) isInScratch(file string) bool {
	isLink := func(file project.File) bool { return file.Link != "" }
	isInWorkingDir := filepath.Base(file) == file || filepath.Dir(file) == w.dir
	return file == os.DevNull || filepath.Dir(file) == scratchDir ||
		isInWorkingDir && strings.HasPrefix(w.dir, scratchDir) && !slices.ContainsFunc(w.Project.Repro(w.Probe.Repro), isLink)
}
