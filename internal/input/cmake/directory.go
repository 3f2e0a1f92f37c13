package cmake

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rbisect/rbisect/internal/base/hint"
)

// A Directory is a build directory that the user created. It is never modified.
type Directory struct {
	Dir   string
	Cache Cache
}

// OpenDirectory reads the cache of the build directory dir.
func OpenDirectory(dir string) (*Directory, error) {
	text, err := os.ReadFile(filepath.Join(dir, CacheFile))
	directory := &Directory{Dir: dir, Cache: ParseCache(string(text))}
	if err != nil || directory.Cache.SourceDir() == "" {
		return nil, hint.New(fmt.Sprintf("%s is not a configured CMake build directory", dir),
			"name the directory that holds "+CacheFile)
	}
	return directory, nil
}

// IsConfiguredFor reports whether d was configured for the project in the directory source.
func (d *Directory) IsConfiguredFor(source string) bool {
	configuredInfo, configuredErr := os.Stat(d.Cache.SourceDir())
	sourceInfo, sourceErr := os.Stat(source)
	return configuredErr == nil && sourceErr == nil && os.SameFile(configuredInfo, sourceInfo)
}

// FindDirectory returns the most recently used build directory of the project in source, or nil. It searches the
// conventional locations: up to three levels below source, and the siblings of source.
func FindDirectory(source string) *Directory {
	var found []*Directory
	escapedSource := regexp.MustCompile(`[*?\[\\]`).ReplaceAllString(source, `\$0`)
	for _, pattern := range []string{".", "*", "build*/*", "out/*", "out/build/*", "../*build*", "../build*/*"} {
		files, _ := filepath.Glob(filepath.Join(escapedSource, pattern, CacheFile))
		for _, file := range files {
			if directory, err := OpenDirectory(filepath.Dir(file)); err == nil && directory.IsConfiguredFor(source) {
				found = append(found, directory)
			}
		}
	}
	if len(found) == 0 {
		return nil
	}
	return slices.MaxFunc(found, func(a, b *Directory) int { return a.readLastUseTime().Compare(b.readLastUseTime()) })
}

// readLastUseTime returns the latest modification time of the files that CMake, Make or Ninja write on each run.
func (d *Directory) readLastUseTime() (lastUseTime time.Time) {
	for _, name := range []string{CacheFile, ".ninja_log", ".ninja_deps", "CMakeFiles/Progress", "CMakeFiles"} {
		if info, err := os.Stat(filepath.Join(d.Dir, name)); err == nil && info.ModTime().After(lastUseTime) {
			lastUseTime = info.ModTime()
		}
	}
	return lastUseTime
}

// UsesNinja reports whether d uses a Ninja generator.
func (d *Directory) UsesNinja() bool {
	return strings.HasPrefix(d.Cache.Value("CMAKE_GENERATOR"), "Ninja")
}

// ReadCompiler returns the compiler for a language such as "CXX", and its CMake compiler ID, such as "GNU". The cache
// lacks a compiler that the project or a toolchain file sets.
func (d *Directory) ReadCompiler(language string) (program, compilerID string) {
	version := fmt.Sprintf("%s.%s.%s*", d.Cache.Value("CMAKE_CACHE_MAJOR_VERSION"),
		d.Cache.Value("CMAKE_CACHE_MINOR_VERSION"), d.Cache.Value("CMAKE_CACHE_PATCH_VERSION"))
	var text []byte
	pattern := "CMakeFiles/" + version + "/CMake" + language + "Compiler.cmake"
	if files, _ := fs.Glob(os.DirFS(d.Dir), pattern); len(files) > 0 {
		text, _ = os.ReadFile(filepath.Join(d.Dir, files[0]))
	}
	readVariable := func(name string) string {
		_, rest, _ := strings.Cut(string(text), "set("+name+` "`)
		value, _, _ := strings.Cut(rest, `"`)
		return value
	}
	name := "CMAKE_" + language + "_COMPILER"
	return cmp.Or(readVariable(name), d.Cache.Value(name)), readVariable(name + "_ID")
}

// ListUnbuiltObjects returns the objects of targets that are missing or older than their sources. Those whose
// compilation was started come first, then the rest in build order. hasRules is false if d has no rules, as after a
// failed configure step.
func (d *Directory) ListUnbuiltObjects(targets []string) (objects []string, hasRules bool) {
	rules, err := ReadRules(os.DirFS(d.Dir))
	if err != nil {
		return nil, false
	}
	modTimes := map[string]time.Time{}
	readModTime := func(file string) time.Time {
		if !filepath.IsAbs(file) {
			file = filepath.Join(d.Dir, file)
		}
		if _, ok := modTimes[file]; !ok {
			if info, err := os.Stat(file); err == nil {
				modTimes[file] = info.ModTime()
			}
		}
		return modTimes[file]
	}
	var startedObjects, rest []string
	for _, object := range rules.ListObjects(targets) {
		// A compiler writes the dependency file of an object even if the compilation fails.
		objectTime, depfileTime := readModTime(object.Path), readModTime(object.Path+".d")
		switch {
		case depfileTime.After(objectTime.Add(2 * time.Second)):
			startedObjects = append(startedObjects, object.Path)
		case objectTime.IsZero() || readModTime(object.Source).After(objectTime):
			rest = append(rest, object.Path)
		}
	}
	return append(startedObjects, rest...), true
}
