package wrapper

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/exec/rocmpath"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// ROCm returns the directory that replaces every ROCm installation path in a build. It contains links to the files of
// the release under test, and wrappers instead of its compilers.
func (d Dir) ROCm() string { return filepath.Join(string(d), "rocm") }

// compilerDirectories lists the directories in which releases have compilers. Each entry is listed after its parent
// directory.
var compilerDirectories = []string{".", "bin", "llvm", "llvm/bin", "lib", "lib/llvm", "lib/llvm/bin", "hip", "hip/bin"}

// standardCompilers lists the paths that builds expect in any release, even one with a distribution's layout.
var standardCompilers = []string{
	"bin/hipcc", "bin/amdclang", "bin/amdclang++",
	"llvm/bin/clang", "llvm/bin/clang++", "llvm/bin/amdclang", "llvm/bin/amdclang++",
}

var rocmProgram = regexp.MustCompile(`^(hip|roc|amd)`)

// LinkROCm populates the ROCm directory for release t. It returns the directories of t that it listed.
func (d Dir) LinkROCm(t toolchain.Toolchain) (listedDirs []string, err error) {
	if err := os.RemoveAll(d.ROCm()); err != nil {
		return nil, err
	}
	links := map[string]string{}
	wrapper := filepath.Join(d.Bin(), AnyProgram)
	for _, directory := range compilerDirectories {
		source := filepath.Join(t.Root, directory)
		entries, err := os.ReadDir(source)
		if err != nil {
			continue
		}
		delete(links, directory)
		listedDirs = append(listedDirs, source)
		for _, entry := range entries {
			switch name := entry.Name(); {
			case source == "/usr/bin" && !rocmProgram.MatchString(name):
			case filepath.Base(directory) == "bin" && family.IdentifyTool(name).Compiles &&
				t.IsCompilerProvider(probe.Job{Name: name}):
				links[filepath.Join(directory, name)] = wrapper
			default:
				links[filepath.Join(directory, name)] = filepath.Join(source, name)
			}
		}
	}
	for _, compiler := range standardCompilers {
		delete(links, filepath.Dir(compiler))
		delete(links, filepath.Dir(filepath.Dir(compiler)))
		links[compiler] = wrapper
	}
	for name, target := range links {
		path := filepath.Join(d.ROCm(), name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.Symlink(target, path))
	}
	return listedDirs, err
}

// A releaseRedirector rewrites a compiler's arguments and environment variables to the real directory of the release
// under test.
type releaseRedirector struct {
	linkDir    string // the ROCm directory
	redirector rocmpath.Redirector
}

func (d Dir) newReleaseRedirector(config Config, program string) releaseRedirector {
	paths := releaseRedirector{linkDir: d.ROCm(), redirector: config.ROCm}
	// A program that is called by its path is a subprocess of a driver, so its paths are already correct.
	if strings.ContainsRune(program, filepath.Separator) {
		paths.redirector.ExcludedDirs = []string{"/"}
	}
	return paths
}

func (p releaseRedirector) redirectText(text string) string {
	if p.redirector.To == "" {
		return text
	}
	return strings.ReplaceAll(p.redirector.RedirectPaths(text), p.linkDir, p.redirector.To)
}

// redirectArgs redirects each of args. It drops -isystem for a release's headers if those are in /usr/include, where
// the flag would break the C++ library's #include_next.
func (p releaseRedirector) redirectArgs(args []string) []string {
	var redirectedArgs []string
	for _, arg := range args {
		rewrittenArg, lastIndex := p.redirectText(arg), len(redirectedArgs)-1
		switch dir := filepath.Clean(rewrittenArg); {
		case rewrittenArg != arg && dir == "-isystem/usr/include":
		case rewrittenArg != arg && dir == "/usr/include" && lastIndex >= 0 && redirectedArgs[lastIndex] == "-isystem":
			redirectedArgs = slices.Delete(redirectedArgs, lastIndex, lastIndex+1)
		default:
			redirectedArgs = append(redirectedArgs, rewrittenArg)
		}
	}
	return redirectedArgs
}

// redirectEnvironment changes this process's variables, so that hipcc runs the real clang and not its wrapper.
func (p releaseRedirector) redirectEnvironment() (err error) {
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); name != "HOME" && p.redirectText(value) != value {
			err = errors.Join(err, os.Setenv(name, p.redirectText(value)))
		}
	}
	return err
}
