package project

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/hint"
)

// These constants limit the size of a repro. Larger inputs must be supplied as a library.
const (
	MaxFiles = 20_000
	MaxBytes = 256 << 20
)

// ErrTooLarge is the error for a repro that exceeds MaxFiles or MaxBytes.
var ErrTooLarge = hint.New(fmt.Sprintf("the repro has more than %d files or %d MB", MaxFiles, MaxBytes>>20),
	"keep only the failing sources in its directory; a library belongs in a git checkout, named by --library")

// A File is one file of a repro.
type File struct {
	Name       string `json:"Name"` // slash-separated, relative to the repro directory
	Data       []byte `json:"Data"`
	Executable bool   `json:"Executable"`
	Link       string `json:"Link"` // the target, if it is a symbolic link
	// Withheld is true if Data was not sent to this worker.
	Withheld bool `json:"Withheld,omitempty"`
}

var (
	buildScriptPattern = regexp.MustCompile(`^(CMakeLists\.txt|(GNUm|M|m)akefile|build\.ninja|.*\.(sh|bash|mk|cmake))$`)
	codeFilePattern    = regexp.MustCompile(`\.(c|cc|cpp|cxx|C|cu|hip|cl|h|hh|hpp|hxx|cuh|inc|inl|ipp|tpp|def|` +
		`i|ii|hipi|ll|bc|jl|sh|patch|cmake|json|yaml)$`)
	headerPattern  = regexp.MustCompile(`\.(h|hh|hpp|hxx|cuh|inc|inl|ipp|tpp|def)$`)
	shebangPattern = regexp.MustCompile(`^#!\s*\S*/(env +)?(ba|da|z)?sh\b`)
)

// IsBuildScript reports whether f is a shell, Make, Ninja or CMake file, which may select a compiler.
func (f File) IsBuildScript() bool {
	return buildScriptPattern.MatchString(path.Base(f.Name)) || shebangPattern.Match(f.Data)
}

var dataFilePattern = regexp.MustCompile(`\.(sh|bash|json|yaml|patch)$|(^|/)\.`)

// IsSentOnDemand reports whether f is sent to a cluster only if a build reads it. That applies to all files except
// sources and Make and CMake files, since data files, scripts and hidden files may contain credentials.
func (f File) IsSentOnDemand() bool {
	isCode := codeFilePattern.MatchString(f.Name) || buildScriptPattern.MatchString(path.Base(f.Name))
	return f.Link == "" && (!isCode || dataFilePattern.MatchString(f.Name))
}

// artifactMagic has the magic numbers of ELF, ar, plain and compressed offload bundles, LLVM bitcode, and Mach-O.
var artifactMagic = []string{
	"\x7fELF", "!<arch>\n", "__CLANG_OFFLOAD_BUNDLE__", "CCOB", "BC\xc0\xde", "\xcf\xfa\xed\xfe",
}

// IsBuildArtifact reports whether data is an object file, an executable or an archive of objects.
func IsBuildArtifact(data []byte) bool {
	return slices.ContainsFunc(artifactMagic, func(magic string) bool {
		return bytes.HasPrefix(data, []byte(magic))
	})
}

// TrimAttachmentSuffix removes the .txt that users append to a source file name so that an issue tracker accepts it.
func TrimAttachmentSuffix(name string) string {
	trimmedName, ok := strings.CutSuffix(name, ".txt")
	if ok && (codeFilePattern.MatchString(trimmedName) || buildScriptPattern.MatchString(path.Base(trimmedName))) {
		return trimmedName
	}
	return name
}

// ReadPrefix reads the first limit bytes of the file name. It must be a regular file, since reading a pipe could block.
func ReadPrefix(files fs.FS, name string, limit int64) ([]byte, error) {
	if info, err := fs.Stat(files, name); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", name)
	}
	file, err := files.Open(name)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(file, limit))
	return data, errors.Join(err, file.Close())
}

// readFiles reads a repro directory. If main is set, it reads only that file, the headers in the same directory, and
// the sources that commands mention. If main is a script, its text counts as commands.
func readFiles(files fs.FS, main, commands string, shouldSkip func(name string, isDir bool) bool) ([]File, error) {
	prefix, _ := ReadPrefix(files, main, 1<<20)
	if mainFile := (File{Name: TrimAttachmentSuffix(main), Data: prefix}).normalizeEncoding(); mainFile.IsBuildScript() {
		commands += string(mainFile.Data)
	}
	skipsDirectory := func(name string) bool {
		return main != "" || path.Base(name) == ".git" || isBuildDirectory(files, name) || shouldSkip(name, true)
	}
	isRelatedToMain := func(name string) bool {
		return headerPattern.MatchString(name) || codeFilePattern.MatchString(name) && strings.Contains(commands, name)
	}
	var result []File
	var size int64
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && skipsDirectory(name):
			return fs.SkipDir
		case entry.IsDir() || entry.Name() == ".git" || entry.Name() == "CMakeCache.txt":
			return nil
		case name != main && (shouldSkip(name, false) || main != "" && !isRelatedToMain(TrimAttachmentSuffix(name))):
			return nil
		}
		info, err := entry.Info()
		if name == main {
			info, err = fs.Stat(files, name) // the main file may be a symbolic link, which is followed
		}
		if err != nil {
			return err
		}
		size += info.Size()
		if size > MaxBytes || len(result) >= MaxFiles {
			return ErrTooLarge
		}
		file := File{Name: name, Executable: info.Mode()&0o100 != 0}
		switch {
		case info.Mode()&fs.ModeSymlink != 0:
			file.Link, err = fs.ReadLink(files, name)
		case info.Mode().IsRegular():
			file.Data, err = fs.ReadFile(files, name)
		default:
			return nil
		}
		if _, err := fs.Stat(files, TrimAttachmentSuffix(name)); err != nil {
			file.Name = TrimAttachmentSuffix(name)
		}
		result = append(result, file.normalizeEncoding())
		return err
	})
	return result, err
}

// isBuildDirectory reports whether CMake generated dir. Such a directory contains absolute paths, so a copy is
// unusable.
func isBuildDirectory(files fs.FS, dir string) bool {
	_, err := fs.Stat(files, path.Join(dir, "CMakeCache.txt"))
	return err == nil || path.Base(dir) == "CMakeFiles"
}

func computeDigest(files []File) string {
	sum := sha256.New()
	for _, file := range files {
		_, _ = fmt.Fprintf(sum, "%q %t %q %d\n", file.Name, file.Executable, file.Link, len(file.Data))
		sum.Write(file.Data)
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// IsBuildInput reports whether name is that of a file that builds read and do not write.
func IsBuildInput(name string) bool {
	isSource := codeFilePattern.MatchString(name) && !compilerOutputPattern.MatchString(name)
	return isSource || buildScriptPattern.MatchString(path.Base(name))
}

var compilerOutputPattern = regexp.MustCompile(`\.(i|ii|hipi|ll|bc|json)$`)
